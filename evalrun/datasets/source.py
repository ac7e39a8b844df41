"""A file to read, with the settings for reading it, and the rows that come out."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from evalrun.core.errors import Place

Row = dict[str, Any]
Rows = Iterator[tuple[Row, Place]]

_EITHER_WAY = re.compile(r"[^\d.,]*[1-9]\d{0,2}[.,]\d{3}\D*")


class Source(Struct, frozen=True, kw_only=True):
    path: Path
    wanted: frozenset[str]
    encoding: str | None
    key: str | None
    sheet: str | None
    separator: str | None

    def place(self, line: int = 0, column: int = 0) -> Place:
        return Place(str(self.path), line, column)


class SemicolonRow(dict[str, Any]):
    """Spreadsheets separate with semicolons where the comma is the decimal mark."""


def number_doubt(row: Row, number: str) -> str:
    """Why `number`, taken from a row that `read_rows` gave, has two readings; else ""."""
    if not isinstance(row, SemicolonRow) or not _EITHER_WAY.fullmatch(number):
        return ""
    mark = "comma" if "," in number else "point"
    return (
        f"in a file with semicolons, the {mark} in '{number}' may mark decimals or thousands; "
        'give the number check decimal_mark: "," or decimal_mark: "."'
    )
