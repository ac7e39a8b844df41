"""A baseline: how each case did on a known good run, without its answers."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct, field

from evalrun.core.calls import Record

Count = Annotated[int, Meta(ge=0, le=1_000_000)]


class BaselineCheck(Struct, frozen=True, array_like=True, gc=False):
    """A named check's own record on one case."""

    name: str
    passed: Count
    asked: Count
    stable: bool


class BaselineCase(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    input_hash: str = field(name="input")
    grading_hash: str = field(name="grading")
    passed: Count  # Of the `asked` ordinary repeats that got a grade.
    asked: Count
    stable: bool  # Extra asks settle only this.
    served_by: tuple[str, ...] = ()  # Every combo member that answered it.
    checks: tuple[BaselineCheck, ...] = ()


class Baseline(Record, frozen=True, kw_only=True):
    # By suite and target, then by case id, in the order of the ids.
    cases: dict[tuple[str, str], Mapping[str, BaselineCase]]
    source: str = ""  # As the user named it.
    # The rest describes how it was made or chosen, and is not saved.
    unsettled: frozenset[str] = frozenset()  # Targets whose stable cases are unknown.
    partial: frozenset[str] = frozenset()  # Suites of which a filter kept only some cases.
    picked: str = ""  # REF@target: every target of the run is compared with this one.

    @property
    def targets(self) -> dict[str, list[str]]:
        """Those of each suite."""
        targets: dict[str, list[str]] = {}
        for suite, target in self.cases:
            targets.setdefault(suite, []).append(target)
        return targets
