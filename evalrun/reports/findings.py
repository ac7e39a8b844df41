"""Which cases a gate is about, and the failures and errors that a report shows.

A suite may fail cases and still hold its gates. Reports lead with the cases that turned it red.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from evalrun.analysis.causes import Cause, Causes, why
from evalrun.analysis.records import (
    BaselineChanges,
    Cases,
    Gate,
    GateStatus,
    Regression,
    Report,
    Score,
)
from evalrun.core.results import CaseInfo, CaseRow, Outcome, Result, RunRows
from evalrun.core.text import plural, some
from evalrun.gates.rules import RULES
from evalrun.gates.suite_gates import covers, lifted_by
from evalrun.reports import cases
from evalrun.reports.literal import line
from evalrun.reports.tables import painted

WORST_FIRST: tuple[GateStatus, ...] = ("fail", "undecided", "pass", "skipped")


class Blame:
    """The gates and baseline changes of one suite on one target."""

    def __init__(self, report: Report, suite: str, target: str) -> None:
        self.gates = report.gates_of(suite, target)
        self.undecided = [gate for gate in self.gates if gate.status == "undecided"]
        changes = report.changes_of(suite, target)
        self._failed = [(g, _about(g, changes)) for g in self.gates if g.status == "fail"]
        self.any_failed = bool(self._failed)
        self.confirmed = {each.case: each for gate in self.gates for each in gate.regressions}
        # Failures that leave a gate undecided, each with why.
        self.doubted: dict[str, str] = {}
        if changes and self.undecided:
            self.doubted |= dict.fromkeys(changes.unsettled.ids, "could not be asked again")
            self.doubted |= dict.fromkeys(changes.rerouted.ids, "a member of the combo was down")
            self.doubted |= dict.fromkeys(changes.regraded.ids, "the baseline graded it otherwise")

    def gate_for(self, row: CaseRow) -> Gate | None:
        """A failed gate that this case counts against."""
        for gate, is_about in self._failed:
            if (
                not row.case.known_failure
                and any(
                    fails(outcome, gate.check) for outcome in _evidence(row, gate.cases.count > 0)
                )
                and selects(gate, row)
                and is_about(row.case.id)
                and (not gate.label or _mistakes_class(gate, row))
                and not (gate.default and not row.case.planted and self._lifted(gate, row))
            ):
                return gate
        return None

    def _lifted(self, default: Gate, row: CaseRow) -> bool:
        """Whether a written threshold takes the place of a default gate for this case."""
        lifts = RULES[default.rule].lifts
        return any(
            not gate.default
            and lifted_by(RULES[gate.rule], gate.check, row.case.beyond_class) == lifts
            for gate in self.gates
            if selects(gate, row)
        )


def fails(outcome: Outcome, check_name: str = "") -> bool:
    if check_name:
        return any(check.name == check_name and check.status == "fail" for check in outcome.checks)
    return outcome.status == "fail"


def selects(gate: Gate, row: CaseRow) -> bool:
    case, is_variant = row.case, bool(row.case.planted)
    if gate.default:
        return is_variant == (gate.rule == "no_injection")
    is_tagged = not gate.tags or not set(gate.tags).isdisjoint(case.tags)
    return is_tagged and covers(RULES[gate.rule], gate.tags, bool(case.classes), is_variant)


def _mistakes_class(gate: Gate, row: CaseRow) -> bool:
    """Missing its class lowers recall, and claiming it wrongly lowers precision.

    A precision of 0 is also for want of a right answer, so there both count.
    """
    label, is_recall = gate.label.casefold(), gate.rule == "min_recall"
    for outcome in row.outcomes:
        for check, expected, given in outcome.classes:
            wanted, claimed = expected.casefold() == label, given.casefold() == label
            counts = wanted if is_recall else claimed or not gate.value
            if counts and wanted != claimed and gate.check in ("", check):
                return True
    return False


def worst(gates: Iterable[Gate]) -> GateStatus | None:
    statuses = {gate.status for gate in gates}
    return next((status for status in WORST_FIRST if status in statuses), None)


def _evidence(row: CaseRow, with_extras: bool) -> tuple[Outcome, ...]:
    """A case that is listed may have failed only its extra asks."""
    return row.outcomes + row.extras if with_extras else row.outcomes


def _about(gate: Gate, changes: BaselineChanges | None) -> Callable[[str], bool]:
    """Which failing cases, by id, the gate holds against the run."""
    blames = RULES[gate.rule].blames
    if blames == "listed" or (gate.default and changes):
        return _among(gate.cases)
    return lambda _: blames == "failures"


def _among(*lists: Cases) -> Callable[[str], bool]:
    """A list that was cut short rules no case out."""
    if any(cases.count > len(cases.ids) for cases in lists):
        return lambda _: True
    return {case for cases in lists for case in cases.ids}.__contains__


class Failure(NamedTuple):
    case: CaseInfo
    result: Result
    check_name: str  # The check that its gate watches, if any.
    confirmed: bool
    note: str
    before: Result | None = None  # An answer of the old version that passed.

    def lines(self, stored: RunRows) -> Iterator[str]:
        word = "REGRESSED" if self.confirmed else "FAIL"
        yield cases.heading(word, "fail", self.case, self.result, self.note)
        place = self.case.place
        # A check written in the case leads to it. A suite's check says nothing of a data set's row.
        if place and all(not c.place or c.place.file != place.file for c in self.result.checks):
            yield f"  case:   {line(str(place))}"
        asked = stored.case_input(self.result.suite, self.case.position)
        yield from cases.explain(asked, self.result, self.check_name, self.before)


def error_title(group: Cause) -> str:
    return f"{cases.subject(group.suite, group.target)}, {plural(group.count, 'result')}"


def error_lines(group: Cause) -> Iterator[str]:
    yield f"{painted('ERROR', 'error', bold=True)} {line(error_title(group))}"
    yield f"  error: {cases.remark(group.example)}"
    yield f"  cases: {line(some([*map(cases.case_label, group.cases)], group.case_count, 5))}"


def failures(report: Report, stored: RunRows, most: int) -> list[Failure]:
    """Confirmed regressions, then other cases behind failed gates; with no gates, any failure.

    Suites and targets take turns, so that one with many failures hides no other.
    """
    found: list[Failure] = []
    for confirmed in (True, False):
        streams = [_failures(report, stored, score, confirmed) for score in report.scores]
        in_turn = filter(None, chain.from_iterable(zip_longest(*streams)))
        found += islice(in_turn, most - len(found))
    order = {(score.suite, score.target): index for index, score in enumerate(report.scores)}
    return sorted(found, key=lambda f: (not f.confirmed, order[f.result.suite, f.result.target]))


def failure(stored: RunRows, row: CaseRow, blame: Blame) -> Failure | None:
    """The first failed result of a case."""
    gate, worse = blame.gate_for(row), blame.confirmed.get(row.case.id)
    check_name = gate.check if gate else ""
    evidence = _evidence(row, bool(worse or (gate and gate.cases.count)))
    failed = [outcome for outcome in evidence if fails(outcome, check_name)]
    if not failed:
        return None
    at = row.suite, row.target, row.case.position
    result = stored.result(*at, failed[0].repeat)
    note = blame.doubted.get(row.case.id, "")
    if worse:
        note = both_sides(worse)
    elif (row.repeats > 1 or len(evidence) > 1) and not note:
        asks = "repeats" if evidence == row.outcomes else "asks"
        note = f"failed {len(failed)} of {max(row.repeats, len(evidence))} {asks}"
    passed = (each for each in row.old if each.status != "error" and not fails(each, check_name))
    before = next((stored.result(*at, ~each.repeat) for each in passed), None)
    return Failure(row.case, result, check_name, bool(worse), note, before) if result else None


def both_sides(worse: Regression) -> str:
    return (
        f"passed {worse.passed_before:,} of {worse.asked_before:,} before, "
        f"{worse.passed:,} of {worse.asked:,} now"
    )


def error_groups(report: Report, stored: RunRows) -> list[Cause]:
    """By cause, the largest group first."""
    groups = []
    for score in report.scores:
        found = Causes(score.suite, score.target)
        for row in stored.rows(score.suite, score.target) if score.errors > score.missing else ():
            for repeat in [each.repeat for each in row.outcomes if each.status == "error"]:
                if result := stored.result(row.suite, row.target, row.case.position, repeat):
                    found.add(row.case, result)
        if any(gate.lacks_asks for gate in report.gates_of(score.suite, score.target)):
            for case, result in _errored_extras(stored, score):
                who = "the old version" if result.old else "an extra ask"
                found.add(case, replace(result, error=f"{who}: {why(result)}", checks=()))
        groups += found.largest_first()
    return sorted(groups, key=lambda group: -group.count)


def _errored_extras(stored: RunRows, score: Score) -> Iterator[tuple[CaseInfo, Result]]:
    for row in stored.rows(score.suite, score.target):
        repeats = [each.repeat for each in row.extras if each.status == "error"]
        for repeat in repeats + [~each.repeat for each in row.old if each.status == "error"]:
            if result := stored.result(score.suite, score.target, row.case.position, repeat):
                yield row.case, result


def _failures(report: Report, stored: RunRows, score: Score, confirmed: bool) -> Iterator[Failure]:
    blame = Blame(report, score.suite, score.target)
    worth_reading = (blame.any_failed or blame.doubted) if report.gates else score.failed
    if not worth_reading or (confirmed and not blame.confirmed):
        return
    for row in stored.rows(score.suite, score.target):
        if (row.case.id in blame.confirmed) != confirmed:
            continue
        worth_showing = not report.gates or row.case.id in blame.doubted or blame.gate_for(row)
        if worth_showing and (found := failure(stored, row, blame)):
            yield found
