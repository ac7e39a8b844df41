"""A baseline: how each case did on a known good run, without its answers."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct, field

from evalrun.core.calls import Record

Count = Annotated[int, Meta(ge=0, le=1_000_000)]
Amount = Annotated[float, Meta(ge=0)]

_STABLE_ASKS = 5


def _counts(passed: int, asked: int, stable: bool | None) -> tuple[int, int]:
    """Format 1 counted the ordinary asks, and said whether five in a row had passed."""
    if stable:
        return max(passed, _STABLE_ASKS), max(asked, _STABLE_ASKS)
    return passed, asked + (stable is False and 0 < passed == asked)


class BaselineCheck(Struct, frozen=True, array_like=True, gc=False):
    """A named check's own record on one case."""

    name: str
    passed: Count
    asked: Count
    stable: bool | None = None

    @property
    def counts(self) -> tuple[int, int]:
        return _counts(self.passed, self.asked, self.stable)


class BaselineCase(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    input_hash: str = field(name="input")
    grading_hash: str = field(name="grading")
    passed: Count  # Of the `asked` asks that got a grade.
    asked: Count
    stable: bool | None = None  # Only in what format 1 saved,
    served_by: tuple[str, ...] = ()  # as are the combo members that answered.
    checks: tuple[BaselineCheck, ...] = ()
    # The means of one ask, kept only where a rule compares them.
    cost: Amount | None = None
    tokens: Amount | None = None
    latency: Amount | None = None

    @property
    def counts(self) -> tuple[int, int]:
        """How many asks passed, and of how many."""
        return _counts(self.passed, self.asked, self.stable)


class Baseline(Record, frozen=True, kw_only=True):
    # By suite and target, then by case id, in the order of the ids.
    cases: dict[tuple[str, str], Mapping[str, BaselineCase]]
    source: str = ""  # As the user named it.
    # The rest describes how it was made or chosen, and is not saved.
    is_file: bool = False
    doubled: frozenset[tuple[str, str, str]] = frozenset()  # Cases with two lines that differ.
    unsettled: frozenset[str] = frozenset()  # Random targets whose cases got no extra asks.
    picked: str = ""  # REF@target: every target of the run is compared with this one.

    @property
    def targets(self) -> dict[str, list[str]]:
        """Those of each suite."""
        targets: dict[str, list[str]] = {}
        for suite, target in self.cases:
            targets.setdefault(suite, []).append(target)
        return targets
