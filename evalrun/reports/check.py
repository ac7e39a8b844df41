"""What `check`, `run` and `get` print. A log is read from its end, so the verdict is last."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from evalrun.analysis import causes
from evalrun.analysis.records import Gate, Report
from evalrun.core.results import RunRows
from evalrun.reports import findings, scores, sweeps, tables, wording
from evalrun.reports.cases import remark, subject
from evalrun.reports.findings import WORST_FIRST
from evalrun.reports.formats import plain
from evalrun.reports.literal import json_document, line
from evalrun.reports.tables import painted, paragraphs

_MOST_FAILURES = 10
_MOST_FAILURES_UNGATED = 5
_MOST_ERROR_GROUPS = 5
_MOST_CALM_GATES = 6


def render(
    report: Report, stored: RunRows, format: str, *, command_suffix: str = "", quiet: bool = False
) -> Iterator[str]:
    """`command_suffix` ends each suggested command. `quiet` keeps only what is wrong."""
    if format == "json":
        return json_document(as_json(report))
    if format == "csv":
        return tables.render(*scores.for_programs(report), "csv")
    if format == "markdown":
        from evalrun.reports import markdown

        return markdown.render(report, stored, command_suffix=command_suffix)
    if quiet:
        why = report.run.stopped
        stopped = [line(f"Stopped: {wording.sentence(why)}")] if why else []
        ending = [*stopped, *_gates(report, calm=False), _verdict(report)]
        return paragraphs([[*_at_fault(report, stored), *ending]])
    ending = [*_gates(report, calm=True), _verdict(report)]
    return paragraphs(chain(sections(report, stored, command_suffix), [ending]))


def as_json(report: Report) -> dict[str, Any]:
    fields: dict[str, Any] = plain(report)
    return fields | {"exit_code": report.exit_code}


def sections(report: Report, stored: RunRows, suffix: str) -> Iterator[Iterable[str]]:
    """All that comes before the gates and the verdict."""
    most = _MOST_FAILURES if report.gates else _MOST_FAILURES_UNGATED
    failures = findings.failures(report, stored, most)
    yield from (failure.lines(stored) for failure in failures)
    groups = findings.error_groups(report, stored)[:_MOST_ERROR_GROUPS]
    yield from map(findings.error_lines, groups)

    unswept, detailed = sweeps.unswept(report), sweeps.detailed(report)
    if len(report.scores) == 1:
        yield map(line, scores.sentences(report.scores[0]))
    elif unswept:
        yield tables.render(*scores.for_people(report, unswept), "table")
    for sweep in report.sweeps:
        yield [line(sweeps.title(sweep)), *tables.render(*sweeps.table(report, sweep), "table")]
        yield map(line, sweeps.findings(sweep))
    yield from (tables.render(*table, "table") for table in scores.breakdowns(detailed))
    yield (line(text) for score in detailed for text in wording.repeats(score))
    yield (line(text) for found in report.changes for text in wording.changes(report, found))

    notes = [wording.receipt(report), *wording.circumstances(report, suffix)]
    if (failed := sum(score.failed for score in report.scores)) > len(failures):
        command = wording.results_command(report.run, "fail", suffix)
        notes.append(f"To see {wording.all_of(failed, 'failure')}: {command}")
    if failed > _MOST_FAILURES:
        notes.append(f"To see what they have in common: evalrun explain {report.run.id}{suffix}")
    errors = sum(score.errors - score.missing for score in report.scores)
    if errors > sum(group.count for group in groups):
        command = wording.results_command(report.run, "error", suffix)
        notes.append(f"To see {wording.all_of(errors, 'error')}: {command}")
    yield map(line, notes)


def _at_fault(report: Report, stored: RunRows) -> Iterator[str]:
    """A line for each of the first few cases that keep the run from passing."""
    if report.verdict == "pass":
        return
    for failure in findings.failures(report, stored, _MOST_FAILURES_UNGATED):
        why = remark(causes.why(failure.result, failure.check_name))
        yield f"{next(failure.lines(stored))}: {why}"
    for group in findings.error_groups(report, stored)[:_MOST_ERROR_GROUPS]:
        yield from findings.error_lines(group)


def _gates(report: Report, *, calm: bool) -> Iterator[str]:
    """The worst come last. With `calm`, also the written ones that hold, if they are few."""
    others = [g for g in report.gates if g.status in ("pass", "skipped") and not g.default]
    shown = wording.bad_gates(report) + (others if calm and len(others) <= _MOST_CALM_GATES else [])
    for gate in sorted(shown, key=lambda gate: -WORST_FIRST.index(gate.status)):
        yield from _gate(gate)


def _gate(gate: Gate) -> Iterator[str]:
    word = painted(f"Gate {wording.GATE_WORDS[gate.status]}:", gate.status)
    where = f"{subject(gate.suite, gate.target)}, {wording.gate_name(gate)}"
    if gate.status in ("pass", "skipped"):
        yield f"{word} {line(where)}: {line(wording.gate_reason(gate))}"
    else:
        yield f"{word} {line(f'{where} at {gate.place}' if gate.place else where)}"
        yield f"  {line(gate.reason)}"


def _verdict(report: Report) -> str:
    word, sentence = wording.verdict(report)
    status = "" if word == "DONE" else report.verdict
    return f"{painted(word + ':', status, bold=True)} {sentence}"
