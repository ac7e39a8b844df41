"""What passes between pytest and the process that works on one evalfile."""

from evalrun.analysis.records import GateStatus
from evalrun.core.calls import Record


class Job(Record, frozen=True, kw_only=True):
    evalfile: str
    output: str = ""  # The file that gets a list of GateTest, as JSON.
    run: bool = False  # Otherwise the gates are only listed.
    suites: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    baseline: str | None = None
    budget: float | None = None
    cache: bool = False


class GateTest(Record, frozen=True, kw_only=True):
    name: str
    suite: str
    target: str
    line: int  # Of its threshold; 0 for a default gate.
    status: GateStatus = "undecided"
    story: str = ""

    @property
    def key(self) -> tuple[str, str, str]:
        return self.suite, self.target, self.name
