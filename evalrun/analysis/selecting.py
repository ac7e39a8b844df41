"""Which thresholds, written or default, apply to which cases."""

from collections.abc import Sequence
from functools import lru_cache

from evalrun.core.plan import Threshold
from evalrun.core.results import Run

REGRESSION_RULES = ("max_regressions", "max_drop")

_MUST_PASS = Threshold(rule="min_pass_rate", limit=1.0)
_NO_REGRESSION = tuple(Threshold(rule=rule, limit=0) for rule in REGRESSION_RULES)


class Rules:
    """The thresholds of one suite and target: those written, then the default ones."""

    def __init__(self, thresholds: Sequence[Threshold], suite: str, target: str) -> None:
        self.written = tuple(each for each in thresholds if applies(each, suite, target))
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


def applies(threshold: Threshold, suite: str, target: str) -> bool:
    return (not threshold.suites or suite in threshold.suites) and (
        not threshold.targets or target in threshold.targets
    )


def suites_and_targets(run: Run) -> list[tuple[str, str]]:
    """Each suite that the run has cases of, with each of its targets."""
    return [(suite.name, target) for suite in run.suites if suite.cases for target in suite.targets]


def left_out(run: Run, suite: str, target: str) -> bool:
    """Whether a filter may be why the run lacks this suite on this target."""
    chosen = run.selection
    info = next((each for each in run.suites if each.name == suite), None)
    if info is None:
        return bool(chosen.suites or chosen.changed or chosen.tags or chosen.cases)
    replaced = chosen.targets or chosen.models or chosen.combos or chosen.outputs
    return not info.cases or target in info.filtered_targets or bool(replaced)


def is_filtered(run: Run) -> bool:
    return any(left_out(run, name, "") for name in ["", *(suite.name for suite in run.suites)]) or (
        any(suite.cases < suite.total or suite.filtered_targets for suite in run.suites)
    )
