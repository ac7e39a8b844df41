"""Finding a table's header, and giving its columns the names that the suite uses."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from msgspec import Struct

from evalrun.core.errors import Place, UsageError
from evalrun.core.text import plural
from evalrun.datasets.limits import HEADER_ROWS, MAX_COLUMNS
from evalrun.datasets.source import Row, Rows, Source

Line = tuple[int, list[str]]  # A row's line number and its cells.

_CASE_KEYS = ("id", "name", "tags", "input")
_GAPS = re.compile(r"[\s_\-\u200b\ufeff]+")
_LONGEST_NAME = 200


class Header(Struct, frozen=True):
    index: int  # Among the rows that were searched.
    matches: int  # How many wanted columns it holds.


def filled(lines: Iterable[Line]) -> Iterator[Line]:
    return (line for line in lines if any(map(str.strip, line[1])))


def find_header(top: Sequence[Line], wanted: frozenset[str]) -> Header:
    """The first row with the most wanted columns. A lone cell above wider rows is a title."""
    sought = {_fold(name) for name in wanted or ("input",)}
    wide = [sum(bool(cell.strip()) for cell in cells) > 1 for _, cells in top]
    mostly_wide = 2 * sum(wide) > len(wide)
    matches = [len(sought.intersection(map(_fold, cells))) for _, cells in top]
    index = max(range(len(top)), key=lambda i: (matches[i], wide[i] and mostly_wide, -i))
    return Header(index, matches[index])


def spellings(names: Iterable[str], wanted: frozenset[str], place: Place) -> list[str]:
    """`names`, with those that spell a wanted name another way replaced by it."""
    written = list(names)
    missing = {_fold(name): name for name in (*_CASE_KEYS, *sorted(wanted)) if name not in written}
    given = [name if name in wanted else missing.get(_fold(name), name) for name in written]
    for name, count in Counter(given).items():
        if name and count > 1:
            alike = [f"'{old}'" for old, new in zip(written, given, strict=True) if new == name]
            problem = (
                f"{' and '.join(alike[:2])} could both be '{name}'"
                if alike[0] != alike[1]
                else f"{count} columns are named {alike[0]}"
            )
            raise UsageError(problem, place, "rename or remove one")
    return given


def table_rows(source: Source, lines: Iterable[Line], kind: type[Row] = dict) -> Rows:
    """The rows under the header. Empty rows and columns with no name are left out."""
    body = filled(_bounded(source, lines))
    top = list(islice(body, HEADER_ROWS))
    if not top:
        return
    index = find_header(top, source.wanted).index
    header_line, header = top[index]
    names = spellings(map(str.strip, header), source.wanted, source.place(header_line))
    least = max(position for position, name in enumerate(names, 1) if name)
    file = str(source.path)
    for number, cells in chain(top[index + 1 :], body):
        if not least <= len(cells) <= len(names):
            raise _ragged(len(cells), least, len(names), header_line, Place(file, number))
        if cells == header and least > 1:  # Files that were joined repeat it.
            continue
        row = kind(zip(names, cells, strict=False))
        row.pop("", None)
        yield row, Place(file, number)


def _bounded(source: Source, lines: Iterable[Line]) -> Iterator[Line]:
    for line in lines:
        if len(line[1]) > MAX_COLUMNS:
            problem = f"this row has more than the limit of {MAX_COLUMNS:,} columns"
            raise UsageError(problem, source.place(line[0]))
        yield line


def _ragged(found: int, least: int, most: int, header_line: int, place: Place) -> UsageError:
    expected, hint = (
        (most, "put double quotes around a cell that holds the separator")
        if found > most
        else (least, "an empty cell needs its separator, and one with a line break needs quotes")
    )
    problem = f"this row has {plural(found, 'cell')}, but the header on line {header_line} has"
    return UsageError(f"{problem} {expected}", place, hint)


def _fold(name: str) -> str:
    return _GAPS.sub("", unicodedata.normalize("NFKC", name[:_LONGEST_NAME])).casefold()
