"""Which thresholds apply to which suites, and what a filter left out."""

from collections.abc import Iterator, Sequence

from evalrun.core.plan import Threshold
from evalrun.core.results import CaseRow, Run, RunRows, SuiteInfo


def applying(run: Run, thresholds: Sequence[Threshold]) -> dict[tuple[str, str], list[Threshold]]:
    """The thresholds of each suite and target, also of those that a filter left out."""
    targets = {suite.name: {*suite.targets, *suite.filtered_targets} for suite in run.suites}
    found: dict[tuple[str, str], list[Threshold]] = {
        (suite, target): [] for suite, names in targets.items() for target in names
    }
    for each in thresholds:
        for suite in targets.keys() & each.suites if each.suites else targets:
            for target in targets[suite] & {*each.targets} if each.targets else targets[suite]:
                found[suite, target].append(each)
    return found


def suites_and_targets(run: Run) -> list[tuple[str, str]]:
    """Each suite that the run has cases of, with each of its targets."""
    return [(suite.name, target) for suite in run.suites if suite.cases for target in suite.targets]


def graded_by_all(
    rows: RunRows, suite: SuiteInfo, targets: Sequence[str]
) -> Iterator[tuple[CaseRow, ...]]:
    """The cases on which targets can be weighed against each other: each has every grade."""
    for across in zip(*(rows.rows(suite.name, name) for name in targets), strict=True):
        graded = (sum(outcome.status != "error" for outcome in row.outcomes) for row in across)
        if all(count == suite.repeats for count in graded):
            yield across


def left_out(run: Run, suite: str, target: str) -> bool:
    """Whether a filter may be why the run lacks this suite on this target."""
    return _left_out(run, next((each for each in run.suites if each.name == suite), None), target)


def is_filtered(run: Run) -> bool:
    return any(_left_out(run, suite, "") for suite in (None, *run.suites)) or (
        any(suite.cases < suite.total or suite.filtered_targets for suite in run.suites)
    )


def _left_out(run: Run, suite: SuiteInfo | None, target: str) -> bool:
    chosen = run.selection
    if suite is None:
        return bool(
            chosen.suites or chosen.changed or chosen.tags or chosen.exclude_tags or chosen.cases
        )
    replaced = chosen.targets or chosen.models or chosen.combos or chosen.outputs
    return not suite.cases or target in suite.filtered_targets or bool(replaced)
