"""A run as JUnit XML: a test suite for each suite and target, a test for each gate and case.

It is red exactly when the verdict is. A case that failed or errored without turning a gate is
marked skipped, with its story, so that a suite allowed 10% of failures does not break the build.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple
from xml.sax.saxutils import escape, quoteattr

import click

from evalrun.analysis import causes
from evalrun.analysis.records import Gate, Report
from evalrun.core.results import CaseRow, RunRows
from evalrun.core.text import printable, shorten
from evalrun.reports import cases, classes, findings, tables, wording
from evalrun.reports.findings import Blame, selects

_GATE_ELEMENTS = {"pass": "", "fail": "failure", "undecided": "error", "skipped": "skipped"}
_NOT_XML = re.compile("[\ufffe\uffff]")


class _Group(NamedTuple):
    suite: str
    target: str
    blame: Blame
    ran: bool
    skipped_cases: dict[str, str]


def render(report: Report, stored: RunRows) -> Iterator[str]:
    ran = dict.fromkeys(((score.suite, score.target) for score in report.scores), True)
    keys = dict.fromkeys(chain(ran, ((gate.suite, gate.target) for gate in report.gates)))
    marked = {suite.name: suite.skipped_cases for suite in report.run.suites}
    groups = [_Group(*key, Blame(report, *key), key in ran, marked[key[0]]) for key in keys]
    # The counts come first in the file, so the light rows are read twice rather than held.
    tallies = [_tally(group, stored) for group in groups]
    named = {group.suite for group in groups}
    skipped = [suite for suite in report.run.suites if suite.skipped and suite.name not in named]
    total = sum((count for count, _ in tallies), Counter(skipped=len(skipped)))
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    seconds = max(0.0, report.run.seconds or 0.0)
    yield f'<testsuites name="evalrun" {_totals(total)} time="{seconds:.3f}">\n'
    for group, (count, took) in zip(groups, tallies, strict=True):
        name = cases.subject(group.suite, group.target)
        yield from _suite(
            report, name, count, took, chain(_tests(group, stored), _classes(report, group))
        )
    for suite in skipped:
        test = _test(suite.name, "all cases", "skipped", suite.skipped)
        yield from _suite(report, suite.name, Counter(skipped=1), 0, [test])
    yield "</testsuites>\n"


def _suite(
    report: Report, name: str, count: Counter[str], seconds: float, tests: Iterable[str]
) -> Iterator[str]:
    yield (
        f'  <testsuite name={_attribute(name)} {_totals(count)} skipped="{count["skipped"]}"'
        f' time="{seconds:.3f}" timestamp={_attribute(report.run.started[:19])}>\n'
        f'    <properties><property name="run" value={_attribute(report.run.id)}/></properties>\n'
    )
    yield from tests
    yield "  </testsuite>\n"


def _classes(report: Report, group: _Group) -> Iterator[str]:
    own = [s for s in report.scores if (s.suite, s.target) == (group.suite, group.target)]
    shown = tables.paragraphs(tables.render(*table, "table") for table in classes.tables(own))
    if text := click.unstyle("".join(shown)):
        yield f"    <system-out>{escape(_legal(text))}</system-out>\n"


def _totals(count: Counter[str]) -> str:
    return f'tests="{count.total()}" failures="{count["failure"]}" errors="{count["error"]}"'


def _rows(group: _Group, stored: RunRows) -> Iterable[CaseRow]:
    return stored.rows(group.suite, group.target) if group.ran else ()


def _tally(group: _Group, stored: RunRows) -> tuple[Counter[str], float]:
    """Its tests by element, and the sum of their times."""
    count, seconds = Counter(_GATE_ELEMENTS[gate.status] for gate in group.blame.gates), 0.0
    for row in _rows(group, stored):
        count[_element(group.blame, row)] += 1
        seconds += _seconds(row)
    return count + Counter(skipped=len(group.skipped_cases)), seconds


def _seconds(row: CaseRow) -> float:
    return sum(outcome.latency or 0 for outcome in row.outcomes)


def _element(blame: Blame, row: CaseRow) -> str:
    """The child that marks this case's test, or "" for a pass."""
    if blame.gate_for(row):
        return "failure"
    statuses = [outcome.status for outcome in row.outcomes]
    if statuses.count("pass") == row.repeats:
        return ""
    if "error" in statuses and any(selects(gate, row) for gate in blame.undecided):
        return "error"
    return "skipped"


def _tests(group: _Group, stored: RunRows) -> Iterator[str]:
    # Viewers split a class name at its last dot, into package and class.
    owner = ".".join(name.replace(".", "_") for name in (group.suite, group.target) if name)
    seen: Counter[str] = Counter()
    for gate in group.blame.gates:
        name = f"gate: {wording.gate_name(gate)}"
        seen[name] += 1  # GitLab keeps only the first test of a name.
        yield _gate_test(owner, name if seen[name] == 1 else f"{name} #{seen[name]}", gate)
    for row in _rows(group, stored):
        element = _element(group.blame, row)
        message, lines = _story(group.blame, stored, row, element) if element else ("", [])
        yield _test(owner, cases.case_label(row.case), element, message, lines, _seconds(row))
    for case, reason in group.skipped_cases.items():
        yield _test(owner, case, "skipped", reason)


def _gate_test(owner: str, name: str, gate: Gate) -> str:
    lines = [gate.reason, *([f"Set at {gate.place}"] if gate.place else [])]
    return _test(owner, name, _GATE_ELEMENTS[gate.status], gate.reason, lines)


def _story(blame: Blame, stored: RunRows, row: CaseRow, element: str) -> tuple[str, list[str]]:
    tolerated = element == "skipped"
    failure = findings.failure(stored, row, blame)
    if failure and element != "error":
        why = causes.why(failure.result, failure.check_name)
        message = f"failed, but no gate fails for it: {why}" if tolerated else why
        if tolerated and row.case.known_failure:
            message = f"known failure ({row.case.known_failure}): {why}"
        return message, [click.unstyle(line) for line in failure.lines(stored)]
    repeat = next((outcome.repeat for outcome in row.outcomes if outcome.status == "error"), None)
    if repeat is None or not (
        result := stored.result(row.suite, row.target, row.case.position, repeat)
    ):
        return "not asked in this run", []
    why = causes.why(result)
    lines = cases.explain(stored.case_input(row.suite, row.case.position), result)
    return f"errored, but no gate depends on it: {why}" if tolerated else why, list(lines)


def _test(
    owner: str, name: str, element: str, message: str, lines: Iterable[str] = (), seconds: float = 0
) -> str:
    opening = (
        f'    <testcase classname={_attribute(owner)} name={_attribute(name)} time="{seconds:.3f}"'
    )
    if not element:
        return opening + "/>\n"
    text = escape(_legal("\n".join(lines)))
    child = f"<{element} message={_attribute(shorten(message, 300))}>{text}</{element}>"
    return f"{opening}>\n      {child}\n    </testcase>\n"


def _attribute(text: str) -> str:
    return quoteattr(_legal(text))


def _legal(text: str) -> str:
    """Without the characters that XML 1.0 cannot hold, even as references."""
    return _NOT_XML.sub("\ufffd", printable(text))
