"""Which cases a gate that does not hold is about.

A suite may fail cases and still hold its gates. Reports lead with the cases that turned it red.
"""

from collections.abc import Callable, Iterable

from evalrun.analysis.records import BaselineChanges, Cases, Gate, GateStatus, Report
from evalrun.analysis.selecting import REGRESSION_RULES
from evalrun.core.results import CaseRow, Outcome

WORST_FIRST: tuple[GateStatus, ...] = ("fail", "undecided", "pass", "skipped")


class Blame:
    """The gates and baseline changes of one suite on one target."""

    def __init__(self, report: Report, suite: str, target: str) -> None:
        self.gates = report.gates_of(suite, target)
        self.undecided = [gate for gate in self.gates if gate.status == "undecided"]
        changes = report.changes_of(suite, target)
        self._failed = [(g, _about(g, changes)) for g in self.gates if g.status == "fail"]
        self.any_failed = bool(self._failed)
        self.confirmed = frozenset(
            case for gate in self.gates if gate.rule in REGRESSION_RULES for case in gate.cases.ids
        )
        # Failures that leave a gate undecided, each with why.
        self.doubted: dict[str, str] = {}
        if changes and self.undecided:
            self.doubted |= dict.fromkeys(changes.unsettled.ids, "could not be asked again")
            self.doubted |= dict.fromkeys(changes.regraded.ids, "the baseline graded it otherwise")

    def gate_for(self, row: CaseRow) -> Gate | None:
        """A failed gate that this case counts against."""
        for gate, is_about in self._failed:
            if (
                any(fails(outcome, gate.check) for outcome in row.outcomes)
                and selects(gate, row)
                and is_about(row.case.id)
                and not (gate.default and self._lifted(gate, row))
            ):
                return gate
        return None

    def _lifted(self, default: Gate, row: CaseRow) -> bool:
        """Whether a written threshold takes the place of a default gate for this case."""
        return any(
            not gate.default and not gate.check and _family(gate) == _family(default)
            for gate in self.gates
            if selects(gate, row)
        )


def fails(outcome: Outcome, check_name: str = "") -> bool:
    if check_name:
        return any(check.name == check_name and check.status == "fail" for check in outcome.checks)
    return outcome.status == "fail"


def selects(gate: Gate, row: CaseRow) -> bool:
    return not gate.tags or not set(gate.tags).isdisjoint(row.case.tags)


def worst(gates: Iterable[Gate]) -> GateStatus | None:
    statuses = {gate.status for gate in gates}
    return next((status for status in WORST_FIRST if status in statuses), None)


def _family(gate: Gate) -> str:
    return "baseline" if gate.rule in REGRESSION_RULES else gate.rule.partition("_")[0]


def _about(gate: Gate, changes: BaselineChanges | None) -> Callable[[str], bool]:
    """Which failing cases, by id, the gate holds against the run."""
    if gate.rule == "max_drop" and changes and gate.cases.count <= gate.limit * changes.paired:
        return _among(gate.cases, changes.flaky, changes.unsettled, changes.rerouted)
    if gate.rule in (*REGRESSION_RULES, "min_case_pass_rate"):
        return _among(gate.cases)
    if gate.default and changes:
        return _among(changes.added, changes.changed)
    return lambda _: _family(gate) == "min"


def _among(*lists: Cases) -> Callable[[str], bool]:
    """A list that was cut short rules no case out."""
    if any(cases.count > len(cases.ids) for cases in lists):
        return lambda _: True
    return {case for cases in lists for case in cases.ids}.__contains__
