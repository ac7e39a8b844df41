"""What `lint` finds: cases that pass on an answer that they should reject."""

from typing import Literal

from evalrun.core.calls import Record
from evalrun.core.errors import Place

Probe = Literal["empty", "echo", "refusal", "other"]


class Finding(Record, frozen=True, kw_only=True):
    suite: str
    case: str
    passes_on: tuple[Probe, ...]
    place: Place | None = None


class Unlinted(Record, frozen=True, kw_only=True):
    """A check that gave no grade, in so many cases of a suite."""

    suite: str
    check: str
    cases: int
    reason: str


class Lint(Record, frozen=True, kw_only=True):
    cases: int
    findings: tuple[Finding, ...] = ()
    unlinted: tuple[Unlinted, ...] = ()
    undecided: bool = False  # A judge that was asked for gave no verdict where one was needed.

    @property
    def exit_code(self) -> int:
        return 1 if self.findings else 3 if self.undecided else 0
