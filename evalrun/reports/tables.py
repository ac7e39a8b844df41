"""Rows as a terminal table, CSV or Markdown.

Rows hold raw values. CSV writes them as they are, for programs; the other two show each through
its column's `show`, for people.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import click

from evalrun.reports import literal

Row = Sequence[Any]

_COLOURS = {
    "pass": "green",
    "completed": "green",
    "fail": "red",
    "failed": "red",
    "error": "yellow",
    "undecided": "yellow",
    "interrupted": "yellow",
    "cancelled": "yellow",
}


class Column(NamedTuple):
    """With `show` (from `formats`) a column of numbers, without it one of users' text."""

    name: str  # The CSV header; with spaces for underscores, the default title.
    show: Callable[[Any], str] | None = None
    title: str = ""
    parts: tuple[str, ...] = ()  # For a tuple such as an interval: a CSV column for each part.

    @property
    def heading(self) -> str:
        return self.title or self.name.replace("_", " ")


Table = tuple[list[Column], list[Row]]


def render(columns: Sequence[Column], rows: Iterable[Row], format: str) -> Iterator[str]:
    """`format` is table, csv or markdown. The last two stream."""
    return {"table": _table, "csv": _csv, "markdown": _markdown}[format](columns, rows)


def without_blanks(
    columns: Sequence[Column], rows: Sequence[Row], optional: Iterable[str]
) -> tuple[list[Column], list[Row]]:
    """The same table without those `optional` columns that hold only None, 0 or ""."""
    names = set(optional)
    kept = [
        index
        for index, column in enumerate(columns)
        if column.name not in names or any(row[index] for row in rows)
    ]
    return [columns[index] for index in kept], [[row[index] for index in kept] for row in rows]


def painted(text: str, status: str, *, bold: bool = False) -> str:
    """`text` in the colour of a result's, gate's or run's status."""
    return click.style(text, fg=_COLOURS.get(status), bold=bold or None)


def paragraphs(sections: Iterable[Iterable[str]]) -> Iterator[str]:
    """Sections of lines, with a blank line between those that have any."""
    gap = ""
    for section in sections:
        if text := "".join(text.removesuffix("\n") + "\n" for text in section):
            yield gap + text
            gap = "\n"


def _shown(columns: Sequence[Column], row: Row, inert: Callable[[str], str]) -> list[str]:
    return [
        column.show(value) if column.show else inert("" if value is None else str(value))
        for column, value in zip(columns, row, strict=True)
    ]


def _table(columns: Sequence[Column], rows: Iterable[Row]) -> Iterator[str]:
    from tabulate import tabulate

    cells = [
        [
            painted(cell, cell.partition(" ")[0]) if column.name in ("status", "verdict") else cell
            for column, cell in zip(columns, _shown(columns, row, literal.line), strict=True)
        ]
        for row in rows
    ]
    # The heading goes in as a row: tabulate pads its own headers by two more spaces.
    heading, *lines = tabulate(
        [[column.heading for column in columns], *cells],
        tablefmt="plain",
        disable_numparse=True,
        colalign=["right" if column.show else "left" for column in columns],
    ).split("\n")
    yield click.style(heading, bold=True) + "\n"
    yield from (line + "\n" for line in lines)


def _markdown(columns: Sequence[Column], rows: Iterable[Row]) -> Iterator[str]:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"

    yield line(literal.markdown(column.heading) for column in columns)
    yield line("---:" if column.show else "---" for column in columns)
    for row in rows:
        yield line(_shown(columns, row, literal.markdown))


class _Echo:
    """A file for `csv.writer`, whose `writerow` returns what `write` does."""

    def write(self, text: str) -> str:
        return text


def _csv(columns: Sequence[Column], rows: Iterable[Row]) -> Iterator[str]:
    import csv

    writer = csv.writer(_Echo(), lineterminator="\n")
    yield writer.writerow(name for column in columns for name in column.parts or (column.name,))
    for row in rows:
        cells: list[Any] = []
        for column, value in zip(columns, row, strict=True):
            if column.parts:
                cells += value or [None] * len(column.parts)
            elif isinstance(value, str):
                cells.append(literal.spreadsheet(value))
            else:
                cells.append(str(value).lower() if isinstance(value, bool) else value)
        yield writer.writerow(cells)
