"""A run's verdict, gates and scores, in the words that `check` prints."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from evalrun.analysis.causes import Cause, Explanation
from evalrun.analysis.records import Gate, Report, Score
from evalrun.core.codec import digest
from evalrun.core.results import RunRows
from evalrun.core.text import plural
from evalrun.reports import cases, findings, formats, scores, sweeps, wording
from evalrun.reports.explanation import (
    cause_table,
    leads,
    no_pattern,
    part_title,
    pattern_table,
    repeated,
)
from evalrun.reports.tables import Column, Row
from evalrun.reports.viewer import details, grid
from evalrun.store.runs import UNDER_WAY

_MOST_FAILURES = 6
_MOST_ERROR_GROUPS = 50
_MOST_CAUSES = 8
_LONGEST_CAUSE = 300
# By the name of a table's third column.
_TITLES = {"class": "By class", "expected_and_given_class": "What each class was taken for"}


def document(report: Report, stored: RunRows, command_suffix: str) -> dict[str, Any]:
    run = report.run
    live = run.status in UNDER_WAY
    word, sentence = (
        (run.status.upper(), wording.so_far(report)) if live else wording.verdict(report)
    )
    status = "undecided" if word == "INCOMPLETE" else report.verdict
    notes = [wording.receipt(report), *wording.circumstances(report, command_suffix)]
    errors = findings.error_groups(report, stored)
    return {
        "id": run.id,
        "label": run.label,
        "started": run.started,
        "commit": run.git_commit[:8],
        "live": live,
        "done": sum(score.total - score.missing for score in report.scores),
        "expected": run.expected,
        "failed": sum(score.failed for score in report.scores),
        "verdict": {
            "status": "neutral" if live or word == "DONE" else status,
            "word": word,
            "sentence": sentence,
        },
        "notes": [] if live else notes,
        "commandSuffix": command_suffix,
        "oldVersion": report.baseline if report.against and report.changes else "",
        "gates": [*_gates(report)],
        "failures": [
            _failure(found, stored) for found in findings.failures(report, stored, _MOST_FAILURES)
        ],
        "errors": [_cause(group) for group in errors[:_MOST_ERROR_GROUPS]],
        "otherErrors": _others(errors[_MOST_ERROR_GROUPS:]),
        "scores": _progress(report.scores)
        if live
        else table(*scores.for_people(report, sweeps.unswept(report))),
        "sweeps": [*_sweeps(report)],
        "breakdowns": [] if live else [*_breakdowns(sweeps.detailed(report))],
        "changes": [*_changes(report)],
        "suites": [{"name": suite.name, "targets": suite.targets} for suite in run.suites],
        "targets": [{"name": t.name, "model": t.model or t.provider} for t in run.targets],
        "casesInABlock": details.CASES_IN_A_BLOCK,
    }


def explanation(found: Explanation) -> list[dict[str, Any]]:
    """What `explain` prints, for each suite and target that has failures."""
    parts = []
    for part in (each for each in found.parts if each.failed):
        groups = [group for group in part.own(found.groups) if group.status == "fail"]
        patterns = part.own(found.patterns)
        notes = [] if patterns else [no_pattern(part)]
        parts.append(
            {
                "suite": part.suite,
                "target": part.target,
                "title": part_title(part),
                "causes": [*map(_cause, groups[:_MOST_CAUSES])],
                "causeTable": table(*cause_table(groups, _MOST_CAUSES, _LONGEST_CAUSE)),
                "patterns": patterns,
                "patternTable": table(*pattern_table(patterns)),
                "notes": [*notes, *repeated(part), *leads(part.own(found.leads))],
            }
        )
    return parts


def table(columns: Sequence[Column], rows: Sequence[Row]) -> dict[str, Any]:
    """Each cell as the terminal shows it, beside the raw values that links and bars need."""
    return {
        "columns": [{"name": c.name, "title": c.heading, "numeric": bool(c.show)} for c in columns],
        "rows": [
            {
                "texts": [
                    column.show(value) if column.show else value or ""
                    for column, value in zip(columns, row, strict=True)
                ],
                "values": {column.name: value for column, value in zip(columns, row, strict=True)},
            }
            for row in rows
        ],
    }


def _progress(found: Sequence[Score]) -> dict[str, Any]:
    """No rates yet: they would count every case that is still to come as an error."""
    columns = [Column("suite"), Column("target"), *scores.COUNTS, Column("to_come", formats.count)]
    rows = [[s.suite, s.target, s.passed, s.failed, s.errors - s.missing, s.missing] for s in found]
    return table(columns, rows)


def _gates(report: Report) -> Iterator[dict[str, Any]]:
    """The worst first, as the terminal groups them."""
    numbers = {gate: number for number, gate in enumerate(report.gates)}
    calm = [g for status in ("pass", "skipped") for g in report.gates if g.status == status]
    for gate in (*wording.bad_gates(report), *calm):
        # Two that are shown as one have both rules in their name.
        yield _gate(numbers[replace(gate, rule=gate.rule.split()[0])], gate)


def _gate(number: int, gate: Gate) -> dict[str, Any]:
    return {
        "number": number,
        "status": gate.status,
        "word": wording.GATE_WORDS[gate.status],
        "suite": gate.suite,
        "target": gate.target,
        "tags": gate.tags,
        "check": gate.check,
        "subject": cases.subject(gate.suite, gate.target),
        "name": wording.gate_name(gate),
        "reason": wording.gate_reason(gate),
        "place": str(gate.place or ""),
    }


def _failure(failure: findings.Failure, stored: RunRows) -> dict[str, Any]:
    result, before = failure.result, failure.before
    asked = stored.case_input(result.suite, failure.case.position)
    return {
        "mark": "regressed" if failure.confirmed else "fail",
        "suite": result.suite,
        "case": failure.case.id,
        "title": cases.case_label(failure.case),
        "note": failure.note,
        "check": failure.check_name,
        "input": details.shown_input(asked),
        "result": details.shown_result(asked, result),
        "before": before and details.shown_result(asked, before),
        "steps": before and details.steps_beside(before, result),
    }


def _cause(group: Cause) -> dict[str, Any]:
    """Its key stays the same while a live run's causes change places."""
    return {
        "key": digest(group.suite, group.target, group.status, group.check, group.example)[:8],
        "title": findings.error_title(group),
        "status": group.status,
        "suite": group.suite,
        "target": group.target,
        "check": group.check,
        "cause": group.cause,
        "example": group.example,
        "positions": group.positions,
    }


def _others(groups: Sequence[Cause]) -> str:
    results = plural(sum(group.count for group in groups), "more result")
    return f"{results}, with {plural(len(groups), 'other cause')}" if groups else ""


def _sweeps(report: Report) -> Iterator[dict[str, Any]]:
    for sweep in report.sweeps if report.run.status not in UNDER_WAY else ():
        shown = table(*sweeps.table(report, sweep))
        for row, score in zip(shown["rows"], sweeps.best_first(report, sweep), strict=True):
            row["values"] |= {"suite": score.suite, "target": score.target}
        yield {"title": sweeps.title(sweep), "lines": [*sweeps.findings(sweep)], "table": shown}


def _breakdowns(found: Sequence[Score]) -> Iterator[tuple[str, dict[str, Any]]]:
    for columns, rows in scores.breakdowns(found):
        yield _TITLES.get(columns[2].name, f"By {columns[2].name}"), table(columns, rows)
    tags = [
        [s.suite, s.target, t.name, t.passed, t.failed, t.errors, *scores.rate_of(t)]
        for s in found
        for t in s.tags
    ]
    if tags:
        where = map(Column, ("suite", "target", "tag"))
        yield "By tag", table([*where, *scores.COUNTS, *scores.RATE], tags)


def _changes(report: Report) -> Iterator[dict[str, Any]]:
    for found in report.changes:
        lines, marks = [*wording.changes(report, found)], grid.marks_of(found)
        yield {"suite": found.suite, "target": found.target, "lines": lines, "marks": marks}
    for score in report.scores:
        if score.repeats > 1 and report.run.status not in UNDER_WAY:
            lines, marks = [*wording.repeats(score)], ["flaky"] if score.flaky.count else []
            yield {"suite": score.suite, "target": score.target, "lines": lines, "marks": marks}
