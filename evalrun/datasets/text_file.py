"""Opening a text file so that wrong bytes and endless lines are errors with a place."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TextIO

from evalrun.core.errors import UsageError
from evalrun.datasets.limits import MAX_ROW, megabytes
from evalrun.datasets.source import Source


@contextmanager
def opened(source: Source, newline: str | None = None) -> Iterator[TextIO]:
    try:
        with _open(source, newline, "strict") as file:
            yield file
    except UnicodeError:
        raise _wrong_encoding(source) from None


def lines(source: Source, newline: str | None = None) -> Iterator[str]:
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


def _open(source: Source, newline: str | None, errors: str) -> TextIO:
    try:
        return source.path.open(encoding=source.encoding or "utf-8", newline=newline, errors=errors)
    except (LookupError, ValueError):
        hint = "common ones are utf-8, cp1252, utf-16, shift_jis and gb18030"
        raise UsageError(f"unknown encoding '{source.encoding}'", source.place(), hint) from None


def _wrong_encoding(source: Source) -> UsageError:
    with source.path.open("rb") as file:
        start = file.read(4)
    problem = f"this file is not {source.encoding or 'UTF-8'} text"
    if start == b"PK\x03\x04":
        return UsageError(problem, source.place(), "if it is a workbook, end its name in .xlsx")
    wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in start
    likely = "utf-16" if wide else "cp1252"
    hint = f"save it as UTF-8, or name its encoding beside its path, such as `encoding: {likely}`"
    return UsageError(problem, source.place(*_first_bad_character(source)), hint)


def _first_bad_character(source: Source) -> tuple[int, int]:
    try:
        with _open(source, None, "replace") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_ROW), ""), 1):
                if (column := line.find("\ufffd")) >= 0:
                    return number, column + 1
    except UnicodeError:  # UTF-16 with no byte-order mark.
        pass
    return 1, 0
