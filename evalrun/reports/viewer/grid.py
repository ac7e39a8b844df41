"""A row for each case and a cell for each target, without texts: what filters work on."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from evalrun.analysis.records import BaselineChanges, Gate, Report
from evalrun.core.calls import total_cost
from evalrun.core.codec import encode
from evalrun.core.results import CaseRow, Outcome, RunRows
from evalrun.reports import formats
from evalrun.reports.findings import Blame, selects

# What a case is called in the viewer, and the list of BaselineChanges that holds it.
MARKS = {
    "regressed": "confirmed",
    "unsettled": "unsettled",
    "regraded": "regraded",
    "rerouted": "rerouted",
    "suspected": "suspected",
    "flaky": "flaky",
    "fixed": "fixed",
    "added": "added",
    "changed": "changed",
}
# The rules that are not about grades: what they measure, and whether one result can be too high.
FIGURES = {
    "max_p95_latency": ("latency", True),
    "max_p95_first_token": ("first_token", True),
    "max_latency_increase": ("latency", False),
    "max_cost": ("cost", False),
    "max_cost_increase": ("cost", False),
}


def rows(report: Report, stored: RunRows) -> Iterator[bytes]:
    """A JSON list of [suite number, position, id, name, tags, cells in the run's target order].

    A cell is [status, passes, repeats, marks, gates]. The last holds the numbers of the gates that
    it counts against, each with why, where its status does not tell.
    """
    order = [target.name for target in stored.run.targets]
    numbers = {id(gate): number for number, gate in enumerate(report.gates)}
    yield b"["
    comma = b""
    for number, suite in enumerate(stored.run.suites):
        columns = [_Column(report, suite.name, target, numbers) for target in suite.targets]
        streams = [stored.rows(suite.name, target) for target in suite.targets if suite.cases]
        for across in zip(*streams, strict=True):
            cells = {row.target: c.cell(row) for c, row in zip(columns, across, strict=True)}
            case = across[0].case
            row = (number, case.position, case.id, case.name, case.tags, [*map(cells.get, order)])
            yield comma + encode(row)
            comma = b","
    yield b"]"


def marks_of(changes: BaselineChanges) -> list[str]:
    return [mark for mark, field in MARKS.items() if getattr(changes, field).count]


class _Column:
    """One suite on one target."""

    def __init__(self, report: Report, suite: str, target: str, numbers: dict[int, int]) -> None:
        self._unasked = "not asked" if report.run.is_finished and report.run.stopped else "missing"
        self._marks: dict[str, list[str]] = {}
        if changes := report.changes_of(suite, target):
            for mark, field in MARKS.items():
                for case in getattr(changes, field).ids:
                    self._marks.setdefault(case, []).append(mark)
        self._gates = [
            (numbers[id(gate)], _counts_against(report, gate))
            for gate in report.gates_of(suite, target)
            if gate.status in ("fail", "undecided")
        ]

    def cell(self, row: CaseRow) -> tuple[Any, ...]:
        statuses: list[str] = [outcome.status for outcome in row.outcomes]
        statuses += ["missing"] * (row.repeats - len(statuses))
        worst = next(each for each in ("fail", "error", "missing", "pass") if each in statuses)
        status = worst if row.outcomes else self._unasked
        passes = statuses.count("pass")
        marks = self._marks.get(row.case.id, [])
        if status == "fail" and passes and "flaky" not in marks and not row.case.planted:
            marks = [*marks, "flaky"]
        if status == "fail" and "error" in statuses:
            marks = [*marks, "error"]
        if row.case.known_failure:
            marks = [*marks, "known failure"]
        gates = {n: why for n, counts in self._gates if (why := counts(row)) is not None}
        return status, passes, row.repeats, marks, gates


def _counts_against(report: Report, gate: Gate) -> Callable[[CaseRow], str | None]:
    """For a case: None if it does not, else what to show in place of its status, if anything."""
    # Blame names a case's first failed gate, so for it this gate is the only one that failed.
    key = gate.suite, gate.target
    alone = tuple(g if g is gate else replace(g, status="pass") for g in report.gates_of(*key))
    changes = tuple(filter(None, [report.changes_of(*key)]))
    blame = Blame(replace(report, gates=alone, changes=changes), *key)

    def why(row: CaseRow) -> str | None:
        if not selects(gate, row):
            return None
        if gate.rule in FIGURES and (figure := _figure(gate, row.outcomes)):
            return figure
        if gate.status == "fail":
            return (gate.check and f"{gate.check} failed") if blame.gate_for(row) else None
        graded = sum(outcome.status != "error" for outcome in row.outcomes)
        return "" if graded < row.repeats or row.case.id in blame.doubted else None

    return why


def _figure(gate: Gate, outcomes: tuple[Outcome, ...]) -> str:
    field, has_limit = FIGURES[gate.rule]
    if field == "cost":
        cost = total_cost(c for o in outcomes for c in (o.target_cost, o.judge_cost, o.user_cost))
        return f"cost {formats.dollars(cost)}" if outcomes else ""
    slowest = max((getattr(outcome, field) or 0 for outcome in outcomes), default=0)
    if slowest <= (gate.limit if has_limit else 0):
        return ""
    return f"{'took' if field == 'latency' else 'first token'} {formats.duration(slowest)}"
