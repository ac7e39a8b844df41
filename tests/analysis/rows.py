"""Runs held in memory, written as letters."""

from msgspec.structs import replace

from evalrun.core.plan import Threshold
from evalrun.core.results import CaseInfo, CaseRow, Outcome, Run, SuiteInfo, TargetInfo
from evalrun.gates.baselines import from_run

PASS, FAIL, ERROR = Outcome("pass", 1.0), Outcome("fail", 0.0), Outcome("error")
_LETTERS = {"P": PASS, "F": FAIL, "E": ERROR, "-": None}


def case(asks, extras="", *, suite="s", target="t", **info):
    """`asks` are Outcomes or letters: Pass, Fail, Error, and - for a missing result."""
    info = CaseInfo(**{"id": "", "position": 0, **info})
    return CaseRow(suite, target, info, len(asks), _outcomes(asks), _outcomes(extras))


def many(count, *arguments, **options):
    return [case(*arguments, **options)] * count


def rule(name, limit, **selectors):
    return Threshold(rule=name, limit=limit, **selectors)


def saved(cases, **options):
    """The baseline that `baseline save` makes of these cases."""
    return replace(from_run(Rows(cases, **options), settled=True, source="base.json"), is_file=True)


def stable(count=1, **options):
    return many(count, "P" * 16, **options)


class Rows:
    """RunRows. Cases are numbered in order, and get the ids c0, c1... unless they have one."""

    def __init__(self, cases, *, recorded=False, filtered=0, other_suites=(), **run):
        self.cases = {}
        for row in [case(each) if isinstance(each, str) else each for each in cases]:
            rows = self.cases.setdefault((row.suite, row.target), [])
            info = replace(row.case, position=len(rows), id=row.case.id or f"c{len(rows)}")
            rows.append(replace(row, case=info))
        suites = {
            suite: SuiteInfo(
                name=suite,
                targets=tuple(target for name, target in self.cases if name == suite),
                cases=len(rows),
                total=len(rows) + filtered,
                repeats=rows[0].repeats,
            )
            for (suite, _), rows in self.cases.items()
        }
        targets = tuple(
            TargetInfo(name=name, provider="any", deterministic=recorded)
            for name in dict.fromkeys(target for _, target in self.cases)
        )
        suites = (*suites.values(), *other_suites)
        self.run = Run(
            **{"id": "r1", "status": "completed", "started": "", **run},
            suites=suites,
            targets=targets,
        )

    def rows(self, suite, target, *, by_id=False, start=0):
        rows = self.cases[suite, target][start:]
        return iter(sorted(rows, key=lambda row: row.case.id) if by_id else rows)


def _outcomes(asks):
    outcomes = (_LETTERS[ask] if isinstance(ask, str) else ask for ask in asks)
    return tuple(outcome for outcome in outcomes if outcome)
