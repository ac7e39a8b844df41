"""A run's verdict, gates and scores, in the words that `check` prints."""

from collections.abc import Iterator, Sequence
from typing import Any

from evalrun.analysis import causes
from evalrun.analysis.records import Gate, Report, Score
from evalrun.core.results import RunRows
from evalrun.core.text import plural
from evalrun.reports import cases, findings, formats, scores, sweeps, wording
from evalrun.reports.findings import WORST_FIRST
from evalrun.reports.tables import Column, Row
from evalrun.reports.viewer import details, grid
from evalrun.store.runs import UNDER_WAY

_MOST_FAILURES = 6
_MOST_ERROR_GROUPS = 5


def document(report: Report, stored: RunRows) -> dict[str, Any]:
    run = report.run
    live = run.status in UNDER_WAY
    word, sentence = _so_far(report) if live else wording.verdict(report)
    gates = sorted(enumerate(report.gates), key=lambda each: WORST_FIRST.index(each[1].status))
    return {
        "id": run.id,
        "label": run.label,
        "started": run.started,
        "commit": run.git_commit[:8],
        "live": live,
        "done": sum(score.total - score.missing for score in report.scores),
        "expected": run.expected,
        "verdict": {
            "status": "neutral" if live or word == "DONE" else report.verdict,
            "word": word,
            "sentence": sentence,
        },
        "notes": [] if live else [wording.receipt(report), *wording.circumstances(report)],
        "gates": [_gate(number, gate) for number, gate in gates],
        "failures": [
            _failure(found, stored) for found in findings.failures(report, stored, _MOST_FAILURES)
        ],
        "errors": [
            {
                "title": findings.error_title(g),
                "suite": g.suite,
                "target": g.target,
                "message": g.example,
            }
            for g in findings.error_groups(report, stored)[:_MOST_ERROR_GROUPS]
        ],
        "scores": _progress(report.scores)
        if live
        else table(*scores.for_people(report, report.scores)),
        "breakdowns": [] if live else [*_breakdowns(report)],
        "changes": [*_changes(report)],
        "suites": [{"name": suite.name, "targets": suite.targets} for suite in run.suites],
        "targets": [{"name": t.name, "model": t.model or t.provider} for t in run.targets],
        "casesInABlock": details.CASES_IN_A_BLOCK,
    }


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


def _so_far(report: Report) -> tuple[str, str]:
    done = sum(score.total - score.missing for score in report.scores)
    return report.run.status.upper(), f"{done:,} of {plural(report.run.expected, 'result')} so far."


def _progress(found: Sequence[Score]) -> dict[str, Any]:
    """No rates yet: they would count every case that is still to come as an error."""
    columns = [Column("suite"), Column("target"), *scores.COUNTS, Column("to_come", formats.count)]
    rows = [[s.suite, s.target, s.passed, s.failed, s.errors - s.missing, s.missing] for s in found]
    return table(columns, rows)


def _gate(number: int, gate: Gate) -> dict[str, Any]:
    return {
        "number": number,
        "status": gate.status,
        "word": wording.GATE_WORDS[gate.status],
        "suite": gate.suite,
        "target": gate.target,
        "tags": gate.tags,
        "subject": cases.subject(gate.suite, gate.target),
        "name": wording.gate_name(gate),
        "reason": wording.gate_reason(gate),
        "place": str(gate.place or ""),
    }


def _failure(failure: findings.Failure, stored: RunRows) -> dict[str, Any]:
    checks = causes.failed_checks(failure.result, failure.check_name)
    turn = checks[0].turn if checks else None
    result = cases.at_turn(failure.result, turn)
    asked = stored.case_input(result.suite, failure.case.position)
    return {
        "mark": "regressed" if failure.confirmed else "fail",
        "suite": result.suite,
        "case": failure.case.id,
        "title": cases.case_label(failure.case),
        "note": failure.note,
        "question": details.question(asked, result),
        "result": details.shown_result(asked, result),
        "checks": [details.shown_check(check) for check in checks if check.turn == turn],
    }


def _breakdowns(report: Report) -> Iterator[tuple[str, dict[str, Any]]]:
    for sweep in report.sweeps:
        yield sweeps.title(sweep), table(*sweeps.table(report, sweep))
    for columns, rows in scores.breakdowns(report.scores):
        yield f"By {columns[2].name.replace('_', ' ')}", table(columns, rows)
    tags = [
        [s.suite, s.target, t.name, t.passed, t.failed, t.errors, t.pass_rate, t.interval]
        for s in report.scores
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
