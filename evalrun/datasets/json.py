"""JSON and JSONL: an object a row, with nothing lost or changed."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import msgspec

from evalrun.core.codec import encode
from evalrun.core.errors import Place, UsageError, did_you_mean
from evalrun.datasets import source as text_file
from evalrun.datasets.columns import spellings
from evalrun.datasets.source import (
    MAX_DEPTH,
    MAX_JSON_FILE,
    MAX_ROW,
    CaseFile,
    Row,
    Rows,
    megabytes,
    row_too_long,
)

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_SLIPS = {
    **dict.fromkeys("]}", "is there a comma too many before this?"),
    **dict.fromkeys("/#", "JSON has no comments"),
    "`": "remove the Markdown fence",
    "'": "JSON has only double quotes",
}
_KINDS = {list: "a list", str: "text", bool: "true or false", type(None): "null"}

_IF_LINES = "if each line is an object, end the file's name in .jsonl"
_SPACE = re.compile(r"[ \t\n\r]*")
_LIST_OF_OBJECTS = re.compile(r"\[\s*\{")
_PARTS_OF_A_CASE = frozenset({"input", "vars", "turns", "expect"})

# It finds where a value ends, and keeps none of its objects or numbers.
_skimmer = json.JSONDecoder(object_pairs_hook=lambda _: None, parse_int=len)


class Refused(ValueError):
    """Python's parser would take this, and lose or invent something."""


def parse_row(text: str, start: int, place: Place) -> tuple[Row, int]:
    """The object at `start`, and where it ends. The caller places a JSONDecodeError."""
    try:
        value, end = _decoder.raw_decode(text, start)
    except json.JSONDecodeError:
        raise
    except Refused as error:
        raise UsageError(str(error), place) from None
    except ValueError:
        raise UsageError("a number has too many digits", place, "put it in quotes") from None
    except RecursionError:
        raise too_deep(place) from None
    if end - start > MAX_ROW:
        raise row_too_long(place)
    if not isinstance(value, dict):
        kind = _KINDS.get(type(value), "a number")
        raise UsageError(f"a row must be an object, not {kind}", place, 'as in {"input": "Hello"}')
    if text.count("[", start, end) + text.count("{", start, end) > MAX_DEPTH:
        _check_depth(value, place)
    row = {key: cell.text if type(cell) is _Spelled else cell for key, cell in value.items()}
    if any(type(cell) in (list, dict) for cell in row.values()):
        row = _plain(row)
    return (json.loads(encode(row)) if _SURROGATE.search(text, start, end) else row), end


def too_deep(place: Place) -> UsageError:
    return UsageError(f"lists and objects nest deeper than the limit of {MAX_DEPTH}", place)


def not_json(error: json.JSONDecodeError, place: Place, hint: str = "") -> UsageError:
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    hint = hint or _SLIPS.get(error.doc[error.pos : error.pos + 1], "")
    return UsageError(f"this is not JSON: {cause[0].lower()}{cause[1:]}", place, hint)


def keeps_its_form(number: str) -> bool:
    return repr(float(number)) == number


class Keys:
    """Gives the keys of each row the names that the suite uses."""

    def __init__(self, wanted: frozenset[str]) -> None:
        self._wanted = wanted
        self._written: tuple[str, ...] = ()
        self._given: list[str] | None = None

    def rename(self, row: Row, place: Place) -> Row:
        if (written := tuple(row)) != self._written:
            given = spellings(written, self._wanted, place)
            self._written, self._given = written, None if tuple(given) == written else given
        return dict(zip(self._given, row.values(), strict=True)) if self._given else row


class _Spelled:
    """A number such as 2.50, which would print as something else."""

    def __init__(self, text: str) -> None:
        self.text = text


def _plain(value: Any) -> Any:
    """Inside lists and objects a number is data, to be compared by its value."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, _Spelled):
        return number if math.isfinite(number := float(value.text)) else value.text
    return value


def _check_depth(row: Row, place: Place) -> None:
    level: list[Any] = [row]
    for _ in range(MAX_DEPTH):
        inner = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for items in inner for item in items if isinstance(item, list | dict)]
        if not level:
            return
    raise too_deep(place)


def _object(pairs: list[tuple[str, Any]]) -> Row:
    if len(members := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise Refused(f"the key '{key}' appears twice in one object")
    return members


def _constant(name: str) -> NoReturn:
    raise Refused(f'{name} is not JSON: write null for a missing value, or "{name}" for the text')


_decoder = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_float=lambda text: float(text) if keeps_its_form(text) else _Spelled(text),
    parse_constant=_constant,
)


def read_lines(source: CaseFile) -> Rows:
    """Most lines take msgspec's fast path; any doubt goes to the parser that can explain it."""
    file, rename = str(source.path), Keys(source.wanted).rename
    decode = msgspec.json.Decoder(dict, float_hook=_plain_float).decode
    for number, line in enumerate(text_file.lines(source), 1):
        place = Place(file, number)
        try:
            row = decode(line)
        except (msgspec.MsgspecError, ValueError, RecursionError):
            if not line.strip():
                continue
            row = _parse(line, place)
        else:
            if _is_doubtful(line, row):
                row = _parse(line, place)
        yield rename(row, place), place


def _is_doubtful(line: str, row: Row) -> bool:
    """Whether it may repeat a key, which leaves the row a colon short, or may nest too deep."""
    colons = line.count(":")
    if colons != len(row) and colons != msgspec.json.encode(row).count(b":"):
        return True
    return len(line) > 2 * MAX_DEPTH and line.count("[") + line.count("{") > MAX_DEPTH


def _plain_float(text: str) -> float:
    if not keeps_its_form(text):
        raise Refused(text)
    return float(text)


def _parse(line: str, place: Place) -> Row:
    text = line.rstrip()
    try:
        row, end = parse_row(text, len(text) - len(text.lstrip()), place)
    except json.JSONDecodeError as error:
        hint = "if one value spans the file, end its name in .json" if len(text) == 1 else ""
        raise not_json(error, Place(place.file, place.line, error.pos + 1), hint) from None
    if end < len(text):
        after = Place(place.file, place.line, end + 1)
        raise UsageError("text follows the object", after, "write one object a line, with no comma")
    return row


def read_document(source: CaseFile) -> Rows:
    with text_file.opened(source) as file:
        text = file.read(MAX_JSON_FILE + 1).removeprefix("\ufeff")
    if len(text) > MAX_JSON_FILE:
        problem = f"this file is larger than the limit of {megabytes(MAX_JSON_FILE)} for JSON"
        raise UsageError(problem, source.place(), "JSONL, with a row on each line, has no limit")
    if text.strip():
        cursor = Cursor(text, str(source.path))
        with cursor.explaining():
            yield from _Document(source, cursor).rows()


class Cursor:
    """Steps through JSON text, since no JSON parser tells where a value stands."""

    def __init__(self, text: str, file: str) -> None:
        self.text, self.file = text, file
        self.at = self._counted = self._line_start = 0
        self._line = 1
        self.move(0)

    def move(self, to: int) -> None:
        """To the first thing at or after `to` that is not white space."""
        space = _SPACE.match(self.text, to)
        self.at = space.end() if space else to

    def is_at(self, mark: str | tuple[str, ...]) -> bool:
        return self.text.startswith(mark, self.at)

    def place(self, length: int = 1) -> Place:
        """Places are mostly asked for in file order, so each line break is counted once."""
        if self.at < self._counted:
            self._counted, self._line_start, self._line = 0, 0, 1
        if breaks := self.text.count("\n", self._counted, self.at):
            self._line += breaks
            self._line_start = self.text.rindex("\n", self._counted, self.at) + 1
        self._counted = self.at
        return Place(self.file, self._line, self.at - self._line_start + 1, length)

    def line(self) -> Place:
        return Place(self.file, self.place().line)

    def scalar(self) -> tuple[Any, str, Place]:
        """Step over a value, and give it with its spelling. Only text and null are decoded."""
        value, end = _skimmer.raw_decode(self.text, self.at)
        found = value, self.text[self.at : end], self.place(end - self.at)
        self.move(end)
        return found

    def skip(self) -> None:
        self.move(_skimmer.raw_decode(self.text, self.at)[1])

    def members(self) -> Iterator[tuple[str | None, Place]]:
        """Stop at each value of this object or list, with its key. The caller steps over it."""
        close = "}" if self.is_at("{") else "]"
        self.move(self.at + 1)
        more = not self.is_at(close)
        while more:
            yield self._key() if close == "}" else (None, self.line())
            if more := self.is_at(","):
                self.move(self.at + 1)
            elif not self.is_at(close):
                raise self._expecting(f"',' or '{close}'")
        self.move(self.at + 1)

    def expect_end(self, hint: str = "") -> None:
        if self.at < len(self.text):
            raise UsageError("text follows the end of the JSON", self.line(), hint)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except json.JSONDecodeError as error:
            raise not_json(error, Place(self.file, error.lineno, error.colno)) from None
        except RecursionError:
            raise too_deep(Place(self.file)) from None

    def _key(self) -> tuple[str, Place]:
        if not self.is_at('"'):
            raise self._expecting("property name enclosed in double quotes")
        key, _, place = self.scalar()
        if not self.is_at(":"):
            raise self._expecting("':' delimiter")
        self.move(self.at + 1)
        return key, place

    def _expecting(self, what: str) -> json.JSONDecodeError:
        return json.JSONDecodeError(f"Expecting {what}", self.text, self.at)


class _Document:
    """Finds the list of rows in a JSON file."""

    def __init__(self, source: CaseFile, cursor: Cursor) -> None:
        self.source, self.cursor = source, cursor
        self.keys = Keys(source.wanted)

    def rows(self) -> Rows:
        cursor, start = self.cursor, self.cursor.at
        if cursor.is_at("[") and not self.source.key:
            yield from self._list(start)
            cursor.expect_end(_IF_LINES)
            return
        cursor.skip()
        cursor.expect_end(_IF_LINES)
        if self.source.key:
            yield from self._list(self._follow(self.source.key, start))
        elif (found := self._only_list(start)) is not None:
            yield from self._list(found)
        else:
            yield self._row(self._line(start))

    def _list(self, start: int) -> Rows:
        self.cursor.move(start)
        for _, place in self.cursor.members():
            yield self._row(place)

    def _row(self, place: Place) -> tuple[Row, Place]:
        row, end = parse_row(self.cursor.text, self.cursor.at, place)
        self.cursor.move(end)
        return self.keys.rename(row, place), place

    def _follow(self, path: str, start: int) -> int:
        """Where the list at a dotted path starts. A key may hold dots itself."""
        members = self._members(start)
        first, _, rest = (path, "", "") if path in members else path.partition(".")
        if first not in members:
            hint = did_you_mean(first, members)
            raise UsageError(f"there is no key '{first}' here", self._line(start), hint)
        if rest:
            return self._follow(rest, members[first])
        if not self.cursor.text.startswith("[", members[first]):
            raise UsageError(f"'{self.source.key}' is not a list", self._line(members[first]))
        return members[first]

    def _only_list(self, start: int) -> int | None:
        """Where the one list of objects starts, or None if the whole file is one case."""
        place, members = self._line(start), self._members(start)
        parts = _PARTS_OF_A_CASE | self.source.wanted
        names = set(spellings(members, self.source.wanted, place))
        lists = dict(self._lists({k: at for k, at in members.items() if k not in parts}))
        holds_wanted = bool(self.source.wanted) and self.source.wanted <= names
        if names & _PARTS_OF_A_CASE or (names & parts and not lists):
            return None
        if len(lists) == 1 and not holds_wanted:
            return next(iter(lists.values()))
        if not lists:
            hint = 'write the cases as a list, as in [{"input": "Hello"}]'
            raise UsageError("this file holds no list of objects", place, hint)
        hint = f"name one, as in cases: {{file: {self.source.path.name}, key: {next(iter(lists))}}}"
        raise UsageError(f"the cases could be under {' or '.join(list(lists)[:8])}", place, hint)

    def _lists(self, members: dict[str, int], depth: int = 3) -> Iterator[tuple[str, int]]:
        for key, start in members.items():
            if _LIST_OF_OBJECTS.match(self.cursor.text, start):
                yield key, start
            elif depth > 1:
                for path, inner in self._lists(self._members(start), depth - 1):
                    yield f"{key}.{path}", inner

    def _members(self, start: int) -> dict[str, int]:
        """Where each value of an object starts."""
        starts: dict[str, int] = {}
        self.cursor.move(start)
        for key, place in self.cursor.members() if self.cursor.is_at("{") else ():
            if key in starts:
                raise UsageError(f"the key '{key}' appears twice in one object", place)
            starts[key or ""] = self.cursor.at
            self.cursor.skip()
        return starts

    def _line(self, at: int) -> Place:
        self.cursor.move(at)
        return self.cursor.line()
