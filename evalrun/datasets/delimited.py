"""CSV and TSV."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from evalrun.core.errors import Place, UsageError
from evalrun.datasets import source as text_file
from evalrun.datasets.columns import Line, filled, find_header, table_rows
from evalrun.datasets.source import (
    HEADER_ROWS,
    MAX_COLUMNS,
    MAX_ROW,
    MEGABYTE,
    CaseFile,
    Rows,
    SemicolonRow,
    row_too_long,
)

_EXCEL_HINT = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*\s*', re.IGNORECASE)
_QUOTE_HINT = 'close the quote, and write a quote inside a quoted cell twice: "a ""big"" one"'


def read(source: CaseFile) -> Rows:
    csv.field_size_limit(max(MAX_ROW, csv.field_size_limit()))
    lines = text_file.lines(source, newline="")
    top = _first_lines(lines)
    separator = source.separator
    if top and (declared := _EXCEL_HINT.fullmatch(top[0])):
        separator, top[0] = separator or declared[1], "\n"
    if separator is None:
        usual = "," if text_file.format_of(source.path) == ".csv" else "\t"
        separator = max(",;\t", key=lambda mark: (_fit(source, top, mark), mark == usual))
    elif len(separator) != 1 or separator in '"\r\n':
        raise UsageError(f"{separator!r} cannot be a separator", source.place())
    padded = _is_padded(source, top, separator)
    cells = _split(source, chain(top, lines), separator, padded)
    return table_rows(source, cells, SemicolonRow if separator == ";" else dict)


def _first_lines(lines: Iterator[str]) -> list[str]:
    top, size = [], 0
    for line in lines:
        top.append(line)
        size += len(line)
        if size > MEGABYTE // 16:
            break
    return top


def _sample(top: list[str], separator: str) -> list[Line]:
    """The first rows, read leniently: faults are reported once the separator is settled."""
    sample: list[Line] = []
    with suppress(csv.Error):
        rows = csv.reader(top, delimiter=separator)
        sample.extend(islice(filled((0, cells[:MAX_COLUMNS]) for cells in rows), HEADER_ROWS))
    return sample


def _fit(source: CaseFile, top: list[str], separator: str) -> tuple[int, int, int]:
    """How well `separator` does: wanted columns found, rows as wide as the header, its width."""
    if not (sample := _sample(top, separator)):
        return 0, 0, 0
    header = find_header(sample, source.wanted)
    width = len(sample[header.index][1])
    even = sum(len(cells) == width > 1 for _, cells in sample[header.index :])
    return header.matches, even, width


def _is_padded(source: CaseFile, top: list[str], separator: str) -> bool:
    """Whether a space follows every separator, as in `a, b, c` typed by hand."""
    if separator == " " or not (sample := _sample(top, separator)):
        return False
    index = find_header(sample, source.wanted).index
    names = [name for name in sample[index][1][1:] if name]
    # A row's later cells say nothing: the sample has split them at commas inside quotes.
    second_cells = [cell for _, cells in sample[index + 1 :] for cell in cells[1:2]]
    in_rows = any(cell.startswith(" ") for cell in second_cells)
    return in_rows and bool(names) and all(name.startswith(" ") for name in names)


def _split(source: CaseFile, lines: Iterable[str], separator: str, padded: bool) -> Iterator[Line]:
    start, size = 1, 0

    def measured() -> Iterator[str]:
        nonlocal size
        for line in lines:
            size += len(line)
            if size > MAX_ROW:
                raise row_too_long(source.place(start), "is a quote in it never closed?")
            yield line

    reader = csv.reader(measured(), delimiter=separator, skipinitialspace=padded, strict=True)
    try:
        for cells in reader:
            yield start, cells
            start, size = reader.line_num + 1, 0
    except csv.Error as error:
        raise _bad_quoting(str(error), source.place(start), reader.line_num) from None


def _bad_quoting(cause: str, place: Place, reached: int) -> UsageError:
    if "end of data" in cause:
        return UsageError("a quote in this row is never closed", place, _QUOTE_HINT)
    if reached > place.line:
        problem = f"a quote in this row is not closed: its cell runs on into line {reached}"
        return UsageError(problem, place, _QUOTE_HINT)
    return UsageError("text follows the closing quote of a cell", place, _QUOTE_HINT)
