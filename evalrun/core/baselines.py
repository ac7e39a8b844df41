"""A baseline: how each case did on a known good run, without its answers."""

from msgspec import Struct

from evalrun.core.calls import Record


class BaselineCase(Struct, frozen=True, gc=False):
    input_hash: str
    grading_hash: str
    passed: int  # Of the `asked` ordinary repeats. Extra asks only settle `stable`.
    asked: int
    stable: bool
    served_by: str = ""
    # For each named check: its own passed, asked and stable.
    checks: dict[str, tuple[int, int, bool]] = {}


class Baseline(Record, frozen=True, kw_only=True):
    cases: dict[tuple[str, str], dict[str, BaselineCase]]  # By suite and target, then case id.
    source: str = ""  # As the user named it.
    settled: bool = True  # False for a plain run, which knows no stable cases but recorded ones.
