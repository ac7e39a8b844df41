"""Which cases a gate that does not hold is about.

A suite may fail cases and still hold its gates. Reports lead with the cases that turned it red.
"""

from collections.abc import Iterable

from evalrun.analysis.records import BaselineChanges, Gate, GateStatus, Report
from evalrun.core.results import CaseRow, Outcome


class Blame:
    """The gates and baseline changes of one suite on one target."""

    def __init__(self, report: Report, suite: str, target: str) -> None:
        key = (suite, target)
        self.gates = [gate for gate in report.gates if (gate.suite, gate.target) == key]
        self.changes = next((c for c in report.changes if (c.suite, c.target) == key), None)
        self.failed = [gate for gate in self.gates if gate.status == "fail"]
        self.undecided = [gate for gate in self.gates if gate.status == "undecided"]
        changes = self.changes or BaselineChanges(suite=suite, target=target, paired=0)
        self.confirmed = frozenset(changes.confirmed.ids)
        self._worse = self.confirmed or frozenset(changes.flaky.ids + changes.unsettled.ids)
        self._new = frozenset(changes.added.ids + changes.changed.ids)

    def gate_for(self, row: CaseRow) -> Gate | None:
        """A failed gate that this case counts against."""
        return next((gate for gate in self.failed if self._counts_against(gate, row)), None)

    def _counts_against(self, gate: Gate, row: CaseRow) -> bool:
        failures = sum(fails(outcome, gate.check) for outcome in row.outcomes)
        if not failures or not selects(gate, row):
            return False
        if gate.rule == "max_regressions":
            return row.case.id in self.confirmed
        if gate.rule == "max_drop":
            return row.case.id in self._worse
        if (
            gate.rule == "min_case_pass_rate"
            and (row.repeats - failures) / row.repeats >= gate.limit
        ):
            return False
        if gate.default:
            return (not self.changes or row.case.id in self._new) and not any(
                _is_minimum(other) and not other.default and not other.check and selects(other, row)
                for other in self.gates
            )
        return _is_minimum(gate)


def fails(outcome: Outcome, check_name: str = "") -> bool:
    if check_name:
        return any(check.name == check_name and check.status == "fail" for check in outcome.checks)
    return outcome.status == "fail"


def selects(gate: Gate, row: CaseRow) -> bool:
    return not gate.tags or not set(gate.tags).isdisjoint(row.case.tags)


def worst(gates: Iterable[Gate]) -> GateStatus | None:
    statuses = {gate.status for gate in gates}
    return next((status for status in WORST_FIRST if status in statuses), None)


def _is_minimum(gate: Gate) -> bool:
    return gate.rule.startswith("min_")


WORST_FIRST: tuple[GateStatus, ...] = ("fail", "undecided", "pass", "skipped")
