"""Making baselines from runs, and reading one as if it were a run."""

from collections.abc import Callable, Collection, Iterator
from itertools import chain, islice
from math import comb
from typing import NamedTuple

from msgspec.structs import replace

from evalrun.analysis.counting import narrowed
from evalrun.analysis.records import Regression
from evalrun.analysis.selecting import suites_and_targets
from evalrun.core.baselines import Baseline, BaselineCase, BaselineCheck
from evalrun.core.errors import UsageError, did_you_mean
from evalrun.core.results import (
    CaseInfo,
    CaseInput,
    CaseRow,
    Outcome,
    Result,
    Run,
    RunRows,
    SuiteInfo,
    TargetInfo,
)
from evalrun.gates.full_rounds import Depths, FullRounds
from evalrun.gates.rule import Want
from evalrun.stats.falls import Sides
from evalrun.store.baseline_file import collected

_PASSED, _FAILED = Outcome("pass", target_cost=None), Outcome("fail", target_cost=None)
_ERRORED = Outcome("error")
MEANS: dict[str, Callable[[Outcome], float | None]] = {
    "cost": lambda outcome: outcome.target_cost,
    "tokens": lambda outcome: outcome.tokens,
    "latency": lambda outcome: outcome.latency,
}
_LOOKS_WORSE = 0.05  # The p-value below which a fall is listed.


def depth_for(cases: int) -> int:
    """The asks to keep of each case. In a larger suite, the other cases help to show a fall."""
    return 16 if cases <= 200 else 10 if cases <= 1000 else 6


class Depth(NamedTuple):
    """How often a baseline asks each case of a run."""

    run: Run
    asks: int | None = None

    def wanted(self, rows: RunRows) -> Iterator[Want]:
        for suite, target in suites_and_targets(self.run):
            depths, passes, depth = Depths(), 0, self._of(suite)
            for row in self._random(rows, suite, target):
                depths.positions[len(_kept(row))].append(row.case.position)
                passes += any(each.status == "pass" for each in row.outcomes)
            for asks in FullRounds([depths]).up_to(depth, guarded=passes >= 3):
                yield Want(suite, target, "", asks)

    def unfinished(self, rows: RunRows) -> int:
        """How many cases keep a run from being saved: they have errors, or lack asks."""
        errors = sum(
            sum(each.status != "error" for each in row.outcomes) < row.repeats
            for key in suites_and_targets(self.run)
            for row in rows.rows(*key)
        )
        return errors or sum(len(want.asks.positions) for want in self.wanted(rows))

    def _of(self, suite: str) -> int:
        return self.asks or depth_for(next(s.total for s in self.run.suites if s.name == suite))

    def _random(self, rows: RunRows, suite: str, target: str) -> Iterator[CaseRow]:
        fixed = target in _deterministic(self.run)
        compared = (row for row in rows.rows(suite, target) if not row.case.planted)
        return (row for row in compared if row.case.judged or not fixed)


def require_whole(rows: RunRows) -> None:
    """Raises UsageError for a partial run."""
    run = rows.run
    for suite, target in suites_and_targets(run):
        if any(len(row.outcomes) < row.repeats for row in rows.rows(suite, target)):
            raise UsageError(
                f"run {run.id} lacks some of its results, so it cannot be a baseline",
                hint="merge its shards" if run.shard else f"finish it with --resume {run.id}",
            )


def from_run(
    rows: RunRows, *, settled: bool, source: str = "", means: Collection[str] = ()
) -> Baseline:
    """`settled`: cases were asked to a depth. `means`: what to keep of each beside its counts.

    Raises UsageError for a partial run.
    """
    require_whole(rows)
    cases = {
        key: collected((row.case.id, _case(row, means)) for row in rows.rows(*key))
        for key in suites_and_targets(rows.run)
    }
    random = frozenset(target for _, target in cases) - _deterministic(rows.run)
    return Baseline(cases=cases, source=source, unsettled=frozenset() if settled else random)


def merged(old: Baseline | None, new: Baseline, keep: Callable[[str, str, str], bool]) -> Baseline:
    """`new`, with those other cases of `old` that `keep` says, by suite, target and id."""
    cases = dict(new.cases)
    for key, records in old.cases.items() if old else ():
        kept = ((case, record) for case, record in records.items() if keep(*key, case))
        if both := collected(chain(kept, new.cases.get(key, {}).items())):
            cases[key] = both
    return Baseline(cases=cases)


def worse(old: Baseline, new: Baseline, whole: Baseline) -> Iterator[tuple[str, str, Regression]]:
    """The cases that `new` records as doing clearly worse, with their suites and targets.

    A case under a new name is held against the line with its input that `whole` has dropped.
    """
    dropped = {
        record.input_hash: record
        for key, records in old.cases.items()
        for case, record in records.items()
        if case not in whole.cases.get(key, ())
    }
    for key, records in new.cases.items():
        for case, record in records.items():
            then = old.cases.get(key, {}).get(case) or dropped.get(record.input_hash)
            if then and _is_worse(sides := Sides(*then.counts, *record.counts)):
                yield *key, Regression(case=case, **sides._asdict())


def _is_worse(sides: Sides) -> bool:
    passed_before, asked_before, passed, asked = sides
    if passed * asked_before >= passed_before * asked:
        return False
    broke = not passed and passed_before == asked_before
    passes = passed_before + passed
    ways = sum(comb(asked, n) * comb(asked_before, passes - n) for n in range(passed + 1))
    return broke or ways / comb(asked + asked_before, passes) <= _LOOKS_WORSE


def picked(baseline: Baseline, target: str | None) -> Baseline:
    """For REF@target: the baseline with every target of a run compared with this one."""
    known = dict.fromkeys(name for _, name in baseline.cases)
    if target and target not in known:
        message = f"the baseline {baseline.source} has no target '{target}'"
        raise UsageError(message, hint=did_you_mean(target, known))
    return replace(baseline, picked=target) if target else baseline


class BaselineRows:
    """A baseline as one side of a diff. It holds grades, but no inputs or answers."""

    def __init__(self, baseline: Baseline) -> None:
        self._cases = baseline.cases
        suites = []
        for suite, names in baseline.targets.items():
            parts = {name: self._cases[suite, name] for name in names}
            size = max(map(len, parts.values()))
            asked = (case.asked for cases in parts.values() for case in cases.values())
            repeats = max(asked, default=1) or 1
            suites.append(
                SuiteInfo(name=suite, targets=tuple(parts), cases=size, total=size, repeats=repeats)
            )
        targets = dict.fromkeys(name for _, name in self._cases)
        self.run = Run(
            id=baseline.source,
            status="completed",
            started="",
            suites=tuple(suites),
            targets=tuple(TargetInfo(name=name, provider="") for name in targets),
        )

    def rows(
        self, suite: str, target: str, *, by_id: bool = False, start: int = 0
    ) -> Iterator[CaseRow]:
        """Always sorted by id, as a baseline keeps no other order."""
        cases = self._cases.get((suite, target), {})
        for position, (case_id, case) in islice(enumerate(cases.items()), start, None):
            outcomes = (_PASSED,) * case.passed + (_FAILED,) * (case.asked - case.passed)
            info = CaseInfo(case_id, position, case.input_hash, case.grading_hash)
            yield CaseRow(suite, target, info, case.asked or 1, outcomes or (_ERRORED,))

    def result(self, suite: str, target: str, position: int, repeat: int = 0) -> Result | None:
        return None

    def case_input(self, suite: str, position: int) -> CaseInput:
        return CaseInput()


def _case(row: CaseRow, means: Collection[str]) -> BaselineCase:
    kept = _kept(row)
    checks = (
        BaselineCheck(name, *_counts(_kept(narrowed(row, name))))
        for name in sorted(set(row.case.check_names))
    )
    case = BaselineCase(
        row.case.input_hash, row.case.grading_hash, *_counts(kept), checks=tuple(checks)
    )
    for name in means:
        known = [value for value in map(MEANS[name], kept) if value is not None]
        if known and len(known) == len(kept):
            case = replace(case, **{name: float(f"{sum(known) / len(known):.4g}")})
    return case


def _kept(row: CaseRow) -> list[Outcome]:
    """The asks with a grade, but for those that were made because of how others came out."""
    in_rounds = (each for each in row.extras if each.full_round and each.counts)
    return [*(each for each in row.outcomes if each.status != "error"), *in_rounds]


def _counts(outcomes: list[Outcome]) -> tuple[int, int]:
    return sum(each.status == "pass" for each in outcomes), len(outcomes)


def _deterministic(run: Run) -> frozenset[str]:
    return frozenset(target.name for target in run.targets if target.deterministic)
