"""A case file to read: its settings, its limits, and its text with wrong bytes placed.

docs/case-files.md states the same limits.
"""

import base64
import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, TextIO, cast

from msgspec import Struct

from evalrun.core.errors import Place, UsageError

MEGABYTE = 1024 * 1024

MAX_ROW = 16 * MEGABYTE  # Characters in one row.
MAX_COLUMNS = 16_384
MAX_DEPTH = 100  # Of lists and objects in a row.
MAX_JSON_FILE = 64 * MEGABYTE  # It is the one format that is read whole.
MAX_UNPACKED = 256 * MEGABYTE  # Of a workbook, or of one Parquet row group.
MAX_PACKING = 500  # Unpacked over packed size of a big part of a workbook. Real ones are near 10.
MAX_SHEET_ROWS = 1_048_576  # Excel's own.
HEADER_ROWS = 50  # How far down the header may stand.

Row = dict[str, Any]
Rows = Iterator[tuple[Row, Place]]

_EITHER_WAY = re.compile(r"[^\d.,]*[1-9]\d{0,2}[.,]\d{3}\D*")
_MEDIA_TYPES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}


def data_url(content: bytes, name: str = "") -> str:
    """An image or PDF as a URL, else "". Its content gives the type before its name does."""
    ending = Path(name).suffix.lower().replace(".jpg", ".jpeg").replace(".", "/")
    kinds = [kind for kind, start in _MEDIA_TYPES.items() if re.match(start, content)]
    kinds += [kind for kind in _MEDIA_TYPES if ending and content and kind.endswith(ending)]
    return f"data:{kinds[0]};base64,{base64.b64encode(content).decode()}" if kinds else ""


def megabytes(size: int) -> str:
    return f"{size // MEGABYTE:,} MB"


def row_too_long(place: Place, hint: str = "") -> UsageError:
    return UsageError(f"this row is longer than the limit of {megabytes(MAX_ROW)}", place, hint)


class CaseFile(Struct, frozen=True, kw_only=True):
    path: Path
    wanted: frozenset[str]
    encoding: str | None
    key: str | None
    sheet: str | None
    separator: str | None

    def place(self, line: int = 0, column: int = 0) -> Place:
        return Place(str(self.path), line, column)


def format_of(name: str | Path) -> str:
    """The ending that says how to read a file: `.csv` for `Cases.CSV.gz`."""
    return Path(str(name).lower().removesuffix(".gz")).suffix


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    if path.suffix.lower() != ".gz":
        with path.open("rb") as file:
            yield file
        return
    import gzip
    import zlib

    try:
        with gzip.open(path) as packed:
            yield cast(IO[bytes], packed)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        hint = "fetch it again; if it is unpacked already, drop the .gz from its name"
        raise UsageError(
            f"this is not a whole gzip file: {error}", Place(str(path)), hint
        ) from None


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


@contextmanager
def opened(source: CaseFile, newline: str | None = None) -> Iterator[TextIO]:
    try:
        with _open(source, newline, "strict") as file:
            yield file
    except UnicodeError:
        raise _wrong_encoding(source) from None


def lines(source: CaseFile, newline: str | None = None) -> Iterator[str]:
    """Only CR and LF end a line. Joined files have a byte-order mark at each seam."""
    with opened(source, newline) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_ROW + 1), ""), 1):
            if len(line) > MAX_ROW:
                # No line in the place, or the message would load all of it to show its start.
                problem = f"line {number:,} is longer than the limit of {megabytes(MAX_ROW)}"
                raise UsageError(problem, source.place())
            if number == 1 and "\0" in line:
                raise _wrong_encoding(source)
            yield line.removeprefix("\ufeff")


@contextmanager
def _open(source: CaseFile, newline: str | None, errors: str) -> Iterator[TextIO]:
    with unpacked(source.path) as file:
        try:
            text = io.TextIOWrapper(file, source.encoding or "utf-8", errors, newline)
        except (LookupError, ValueError):
            hint = "common ones are utf-8, cp1252, utf-16, shift_jis and gb18030"
            problem = f"unknown encoding '{source.encoding}'"
            raise UsageError(problem, source.place(), hint) from None
        with text:
            yield text


def _wrong_encoding(source: CaseFile) -> UsageError:
    with unpacked(source.path) as file:
        start = file.read(4)
    problem = f"this file is not {source.encoding or 'UTF-8'} text"
    if start == b"PK\x03\x04":
        return UsageError(problem, source.place(), "if it is a workbook, end its name in .xlsx")
    if start.startswith(b"\x1f\x8b"):
        return UsageError(problem, source.place(), "it is gzipped: add .gz to its name")
    wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in start
    likely = "utf-16" if wide else "cp1252"
    hint = f"save it as UTF-8, or name its encoding beside its path, such as `encoding: {likely}`"
    return UsageError(problem, source.place(*_first_bad_character(source)), hint)


def _first_bad_character(source: CaseFile) -> tuple[int, int]:
    try:
        with _open(source, None, "replace") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_ROW), ""), 1):
                if (column := line.find("\ufffd")) >= 0:
                    return number, column + 1
    except UnicodeError:  # UTF-16 with no byte-order mark.
        pass
    return 1, 0
