"""Workflow commands that make GitHub Actions mark failures at their lines."""

import os
from collections.abc import Iterator
from pathlib import Path

import click

from evalrun.analysis.records import Report
from evalrun.core.errors import Place
from evalrun.core.results import RunRows
from evalrun.core.text import printable, shorten
from evalrun.reports import cases, findings, wording

# GitHub keeps ten errors and ten warnings a step, and adds an error of its own for the exit code.
_MOST_ERRORS = 9
_MOST_WARNINGS = 10
_MOST_GATES = 4
_LONGEST_MESSAGE = 4096


def annotations(report: Report, stored: RunRows) -> Iterator[str]:
    """Errors for the gates that do not hold and the cases behind them; warnings for errors."""
    bad = wording.bad_gates(report)
    if not bad:
        return
    failures = findings.failures(report, stored, _MOST_ERRORS - min(len(bad), _MOST_GATES))
    for gate in bad[: _MOST_ERRORS - len(failures)]:
        title = f"Gate {wording.GATE_WORDS[gate.status]}: {cases.subject(gate.suite, gate.target)}"
        yield _command("error", gate.place, title, f"{wording.gate_name(gate)}: {gate.reason}")
    for failure in failures:
        title, *lines = map(click.unstyle, failure.lines(stored))
        message = "\n".join(line.removeprefix("  ") for line in lines)
        yield _command("error", failure.case.place, title, message or title)
    for group in findings.error_groups(report, stored)[:_MOST_WARNINGS]:
        yield _command(
            "warning", group.cases[0].place, f"ERROR {findings.error_title(group)}", group.example
        )


def _command(level: str, place: Place | None, title: str, message: str) -> str:
    properties = {**_position(place), "title": shorten(title, 255)}
    written = ",".join(
        f"{name}={_escaped(value).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
    )
    return f"::{level} {written}::{_escaped(shorten(message, _LONGEST_MESSAGE))}\n"


def _position(place: Place | None) -> dict[str, str]:
    """Nothing for a file outside the repository, such as a built-in suite."""
    if place is None:
        return {}
    file, workspace = Path(place.file).resolve(), Path(os.getenv("GITHUB_WORKSPACE", ".")).resolve()
    if not file.is_relative_to(workspace):
        return {}
    line = {"line": str(place.line)} if place.line else {}
    return {"file": file.relative_to(workspace).as_posix(), **line}


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")
