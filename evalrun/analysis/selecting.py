"""Which thresholds, written or default, apply to which cases."""

from collections.abc import Sequence
from functools import lru_cache

from evalrun.core.plan import Threshold
from evalrun.core.results import Run, SuiteInfo

REGRESSION_RULES = ("max_regressions", "max_drop")

_MUST_PASS = Threshold(rule="min_pass_rate", limit=1.0)
_NO_REGRESSION = tuple(Threshold(rule=rule, limit=0) for rule in REGRESSION_RULES)


class Rules:
    """The thresholds of one suite and target: those written, then the default ones."""

    def __init__(self, written: Sequence[Threshold]) -> None:
        self.written = written
        self.all = (*self.written, _MUST_PASS, *_NO_REGRESSION)
        self.selecting = lru_cache(maxsize=4096)(self._selecting)

    def _selecting(
        self, tags: tuple[str, ...], check_names: tuple[str, ...], paired: bool
    ) -> tuple[int, ...]:
        """Indexes into `all`, for a case that the baseline has (`paired`) or not."""
        chosen = [
            index
            for index, each in enumerate(self.written)
            if (not each.tags or any(tag in tags for tag in each.tags))
            and (not each.check or each.check in check_names)
        ]
        lifting = [self.written[index].rule for index in chosen if not self.written[index].check]
        first_default = len(self.written)
        if paired and not any(rule in REGRESSION_RULES for rule in lifting):
            chosen += [first_default + 1, first_default + 2]
        if not paired and not any(rule.startswith("min_") for rule in lifting):
            chosen.append(first_default)
        return tuple(chosen)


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
