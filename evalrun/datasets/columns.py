"""A table's header and cells, as the names that the suite uses and the text that its user saw."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from itertools import chain, islice

from msgspec import Struct

from evalrun.core.errors import Place, UsageError
from evalrun.core.text import plural
from evalrun.datasets.source import HEADER_ROWS, MAX_COLUMNS, CaseFile, Row, Rows

Line = tuple[int, list[str]]  # A row's line number and its cells.

_CASE_KEYS = ("id", "name", "tags", "input")
_GAPS = re.compile(r"[\s_\-\u200b\ufeff]+")
_LONGEST_NAME = 200

_TOKEN = re.compile(
    r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|([0#.,]+|.)', re.DOTALL
)
_DIGITS = re.compile(r"([0#,]*[0#])?(?:\.(0*)(#*))?")
_NOT_DECIMAL = re.compile(r"\[[<>=]")
_WIDE = Context(prec=400, rounding=ROUND_HALF_UP)  # Excel rounds 2.5 to 3.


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


def table_rows(source: CaseFile, lines: Iterable[Line], kind: type[Row] = dict) -> Rows:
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


def _bounded(source: CaseFile, lines: Iterable[Line]) -> Iterator[Line]:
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


def cell_text(value: object) -> str:
    """Whole numbers have no `.0`, dates are ISO 8601, and an empty cell is ""."""
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case float() | Decimal():
            digits = format(Decimal(str(value)), "f")
            return digits.removesuffix(".0") if isinstance(value, float) else digits
        case datetime():
            midnight = value.time() == time() and value.tzinfo is None
            return value.date().isoformat() if midnight else value.isoformat(" ")
        case date() | time():
            return value.isoformat()
        case timedelta():
            minutes, seconds = divmod(abs(value), timedelta(minutes=1))
            clock = (datetime.min + seconds).time().isoformat()[5:]
            return f"{'-' * (value < timedelta())}{minutes // 60}:{minutes % 60:02}{clock}"
    return str(value)


def formatted_number(value: float, number_format: str) -> str:
    """A number under an Excel format: padding, decimals, grouping, percent and currency.

    Under any other format (fractions, exponents, conditions) it is the plain number.
    """
    number = Decimal(f"{value:.15g}").normalize()  # Excel shows 15 digits: 0.1 + 0.2 is 0.3.
    if isinstance(value, int) and abs(value) < 10**100:
        number = Decimal(value)
    layout = _layout(number_format)
    if layout is None or not number.is_finite():
        return format(number, "f")
    before, whole, fixed, optional, after, percent = layout
    places = Decimal(1).scaleb(-fixed - optional)
    rounded = _WIDE.quantize(_WIDE.multiply(number, 100 if percent else 1), places)
    left, _, right = format(rounded.copy_abs(), ",f" if "," in whole else "f").partition(".")
    right = right.rstrip("0").ljust(fixed, "0")
    digits = left.zfill(whole.count("0")) + ("." + right if right else "")
    return f"{'-' * (rounded < 0)}{before}{digits}{after}".strip()


@lru_cache(maxsize=256)
def _layout(number_format: str) -> tuple[str, str, int, int, str, bool] | None:
    """Text before, whole digits, fixed and optional decimals, text after, and percent."""
    if _NOT_DECIMAL.search(number_format):
        return None
    around, digits, percent = ["", ""], None, False
    for token in _TOKEN.finditer(number_format):
        bare = token[4] or ""
        if bare == ";":  # Only the first section is used, so a negative keeps its minus sign.
            break
        if bare and bare[0] in "0#.,":
            if digits or not (digits := _DIGITS.fullmatch(bare)):
                return None
        elif bare.isalpha() or bare in ("?", "@"):
            return None
        else:
            percent |= bare == "%"
            around[digits is not None] += "".join(token.groups(""))
    if digits is None:
        return None
    whole, fixed, optional = digits.groups("")
    if len(fixed + optional) > 30:  # Excel's own limit.
        return None
    return around[0].lstrip(), whole, len(fixed), len(optional), around[1], percent
