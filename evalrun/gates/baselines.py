"""Making baselines from runs, and reading one as if it were a run."""

from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from evalrun.analysis.counting import counted, narrowed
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
from evalrun.stats.confirmation import STABLE_ASKS
from evalrun.store.baseline_file import collected

_PASSED, _FAILED = Outcome("pass", target_cost=None), Outcome("fail", target_cost=None)
_ERRORED = Outcome("error")


def wants_another(row: CaseRow, deterministic: bool) -> bool:
    """Whether the case, or a named check of it, has only passed, but too few times to be stable.

    An ask without a grade ends the asking.
    """
    asks = (*row.outcomes, *row.extras)
    if deterministic or len(asks) >= STABLE_ASKS or _lacks_a_grade(row):
        return False
    views = (row, *(narrowed(row, name) for name in row.case.check_names))
    return any(_always_passed(view) for view in views)


def unfinished(rows: RunRows) -> int:
    """How many cases keep a run from being saved: they have errors, or lack asks."""
    deterministic = _deterministic(rows.run)
    return sum(
        _lacks_a_grade(row) or wants_another(row, target in deterministic)
        for suite, target in suites_and_targets(rows.run)
        for row in rows.rows(suite, target)
    )


def require_whole(rows: RunRows) -> None:
    """Raises UsageError for a partial run."""
    run = rows.run
    for suite, target in suites_and_targets(run):
        if any(len(row.outcomes) < row.repeats for row in rows.rows(suite, target)):
            raise UsageError(
                f"run {run.id} lacks some of its results, so it cannot be a baseline",
                hint="merge its shards" if run.shard else f"finish it with --resume {run.id}",
            )


def from_run(rows: RunRows, *, settled: bool, source: str = "") -> Baseline:
    """`settled`: passing cases were asked again. Raises UsageError for a partial run."""
    require_whole(rows)
    run = rows.run
    deterministic = _deterministic(run)
    cases = {}
    for suite, target in suites_and_targets(run):
        stable_after = 1 if target in deterministic else STABLE_ASKS if settled else None
        records = ((row.case.id, _case(row, stable_after)) for row in rows.rows(suite, target))
        cases[suite, target] = collected(records)
    return Baseline(
        cases=cases,
        source=source,
        unsettled=frozenset() if settled else frozenset(t for _, t in cases) - deterministic,
        partial=frozenset(suite.name for suite in run.suites if suite.cases < suite.total),
    )


def merged(old: Baseline | None, new: Baseline) -> Baseline:
    """`new`, with the suites and targets that it lacks, and the cases that a filter left out."""
    cases = dict(old.cases) if old else {}
    for key, records in new.cases.items():
        kept = cases.get(key) if key[0] in new.partial else None
        cases[key] = collected(chain(kept.items(), records.items())) if kept else records
    return replace(new, cases=cases)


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

    def rows(self, suite: str, target: str, *, by_id: bool = False) -> Iterator[CaseRow]:
        """Always sorted by id, as a baseline keeps no other order."""
        cases = self._cases.get((suite, target), {})
        for position, (case_id, case) in enumerate(cases.items()):
            outcomes = (_PASSED,) * case.passed + (_FAILED,) * (case.asked - case.passed)
            info = CaseInfo(case_id, position, case.input_hash, case.grading_hash)
            yield CaseRow(suite, target, info, case.asked or 1, outcomes or (_ERRORED,))

    def result(self, suite: str, target: str, position: int, repeat: int = 0) -> Result | None:
        return None

    def case_input(self, suite: str, position: int) -> CaseInput:
        return CaseInput()


def _case(row: CaseRow, stable_after: int | None) -> BaselineCase:
    asks = (*row.outcomes, *row.extras)
    return BaselineCase(
        row.case.input_hash,
        row.case.grading_hash,
        *_record(row, stable_after),
        served_by=tuple(sorted({each.served_by for each in asks if each.served_by})),
        checks=tuple(
            BaselineCheck(name, *_record(narrowed(row, name), stable_after))
            for name in sorted(set(row.case.check_names))
        ),
    )


def _record(row: CaseRow, stable_after: int | None) -> tuple[int, int, bool]:
    (passed, failed, _, _), _ = counted(row)
    enough = stable_after is not None and len(row.outcomes) + len(row.extras) >= stable_after
    return passed, passed + failed, enough and _always_passed(row)


def _always_passed(row: CaseRow) -> bool:
    return all(each.status == "pass" for each in (*row.outcomes, *row.extras))


def _lacks_a_grade(row: CaseRow) -> bool:
    asks = (*row.outcomes, *row.extras)
    return len(row.outcomes) < row.repeats or any(each.status == "error" for each in asks)


def _deterministic(run: Run) -> frozenset[str]:
    return frozenset(target.name for target in run.targets if target.deterministic)
