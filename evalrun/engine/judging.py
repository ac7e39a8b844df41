"""Calling judges outside a run, as `lint`, `calibrate` and `diff --prefer` do."""

from collections.abc import Callable, Iterable, Mapping

from evalrun import targets
from evalrun.core.calls import Answer
from evalrun.core.plan import TargetSpec
from evalrun.core.secrets import Secrets


class _NoJournal:
    """With no run to store them in, replies are kept nowhere."""

    def record(self, key: str, answer: Answer) -> None:
        pass

    def recall(self, key: str, max_age: float | None) -> None:
        return None


def open_judges(
    judges: Mapping[str, TargetSpec],
    secrets: Iterable[str],
    notify: Callable[[str], None],
    budget: float | None = None,
) -> tuple[targets.Targets, Secrets]:
    """The judges, for `async with`, and what to mask in their words. Raises UsageError."""
    targets.require_keys(judges.values())
    masked = Secrets([*secrets, *targets.secrets_of(judges.values())])
    pool = targets.Targets(
        (), journal=_NoJournal(), secrets=masked, notify=notify, judges=judges, budget=budget
    )
    return pool, masked
