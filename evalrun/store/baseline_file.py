"""The committed baseline: JSON, sorted, with one case a line, so that it diffs and merges well."""

import re
import sqlite3
import weakref
from codecs import BOM_UTF8
from collections.abc import ItemsView, Iterable, Iterator, Mapping, ValuesView
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.json import Decoder

from evalrun.core.baselines import Baseline, BaselineCase, BaselineCheck
from evalrun.core.codec import encode
from evalrun.core.errors import Place, UsageError, shown_path
from evalrun.core.files import write_file

MOST_IN_MEMORY = 5000

_decode = Decoder(BaselineCase).decode

T = TypeVar("T")

FORMAT = 1

_MARK = re.compile(rb'"evalrun_baseline"|\A\W*"suites"')  # A formatter may reorder the keys.
_CONFLICT = re.compile(rb"^(<{7}|={7}|>{7})", re.MULTILINE)
# No string holds a line break and no case holds an object, so this can only be a case's end.
_END_OF_CASE = re.compile(rb"\},\r?\n")
_BYTES_AT_ONCE = 1 << 18
_SAVE_AGAIN = "restore it from git, or delete it and run `evalrun baseline save`"


def collected(cases: Iterable[tuple[str, BaselineCase]]) -> Mapping[str, BaselineCase]:
    """By id, in the order of the ids. Of two with one id, the later counts."""
    cases = iter(cases)
    first = list(islice(cases, MOST_IN_MEMORY + 1))
    if len(first) > MOST_IN_MEMORY:
        return _OnDisk(chain(first, cases))
    return dict(sorted(dict(first).items()))


class _OnDisk(Mapping[str, BaselineCase]):
    def __init__(self, cases: Iterable[tuple[str, BaselineCase]]) -> None:
        # A database with no name is a temporary file that SQLite itself removes.
        connection = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, connection.close)
        self._execute = connection.execute
        try:
            self._execute("CREATE TABLE cases (id TEXT PRIMARY KEY, record BLOB) WITHOUT ROWID")
            rows = ((case_id, encode(case)) for case_id, case in cases)
            with connection:
                connection.executemany("INSERT OR REPLACE INTO cases VALUES (?, ?)", rows)
        except sqlite3.OperationalError as error:
            hint = "free some space, or point TMPDIR elsewhere"
            message = f"the baseline does not fit in a temporary file: {error}"
            raise UsageError(message, hint=hint) from None
        self._count: int = self._execute("SELECT count(*) FROM cases").fetchone()[0]

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, case_id: str) -> BaselineCase:
        found = self._execute("SELECT record FROM cases WHERE id = ?", [case_id]).fetchone()
        if found is None:
            raise KeyError(case_id)
        return _decode(found[0])

    def __iter__(self) -> Iterator[str]:
        return (case_id for (case_id,) in self._execute("SELECT id FROM cases ORDER BY id"))

    def scan(self) -> Iterator[tuple[str, BaselineCase]]:
        rows = self._execute("SELECT id, record FROM cases ORDER BY id")
        return ((case_id, _decode(record)) for case_id, record in rows)

    # Mapping's own would make a query for each case.
    def items(self) -> ItemsView[str, BaselineCase]:
        return _Items(self)

    def values(self) -> ValuesView[BaselineCase]:
        return _Values(self)


class _Items(ItemsView[str, BaselineCase]):
    _mapping: _OnDisk

    def __iter__(self) -> Iterator[tuple[str, BaselineCase]]:
        return self._mapping.scan()


class _Values(ValuesView[BaselineCase]):
    _mapping: _OnDisk

    def __iter__(self) -> Iterator[BaselineCase]:
        return (case for _, case in self._mapping.scan())


class _Header(msgspec.Struct):
    evalrun_baseline: int


class _Document(_Header, forbid_unknown_fields=True):
    suites: dict[str, dict[str, msgspec.Raw]]  # By suite, target and case id.


def is_baseline(path: Path) -> bool:
    """Whether the file starts like a baseline. It may still be damaged."""
    try:
        with path.open("rb") as file:
            return bool(_MARK.search(file.read(256)))
    except OSError:
        return False


def read(path: Path) -> Baseline:
    place = Place(str(path))
    try:
        data = path.read_bytes().removeprefix(BOM_UTF8)
    except FileNotFoundError:
        message = f"the baseline {shown_path(path)} does not exist"
        raise UsageError(message, hint="run `evalrun baseline save`, and commit it") from None
    except OSError as error:
        raise UsageError(f"cannot read the baseline: {error.strerror}", place) from None
    try:
        if (version := msgspec.json.decode(data, type=_Header).evalrun_baseline) > FORMAT:
            message = f"this baseline has format {version}, and this evalrun reads up to {FORMAT}"
            raise UsageError(message, place, "upgrade evalrun")
        suites = msgspec.json.decode(data, type=_Document).suites
        cases = {
            (suite, target): collected(_cases(memoryview(text), suite, place))
            for suite, targets in suites.items()
            for target, text in targets.items()
        }
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _damaged(path, data, error) from None
    return Baseline(cases=cases, source=shown_path(path))


def write(path: Path, baseline: Baseline) -> None:
    """Replaces the file whole or not at all."""
    write_file(path, _chunks(baseline))


def _cases(text: memoryview, suite: str, place: Place) -> Iterator[tuple[str, BaselineCase]]:
    for piece in _pieces(text):
        for case_id, case in msgspec.json.decode(piece, type=dict[str, BaselineCase]).items():
            if not _possible(case) or not all(map(_possible, case.checks)):
                message = (
                    f"the baseline is damaged: case '{case_id}' of '{suite}' has impossible counts"
                )
                raise UsageError(message, place, _SAVE_AGAIN)
            yield case_id, case


def _pieces(text: memoryview) -> Iterator[bytes]:
    """An object of cases as several small ones, so that they are never all in memory."""
    opening, start = b"", 0
    while cut := _END_OF_CASE.search(text, start + _BYTES_AT_ONCE):
        yield opening + text[start : cut.start()] + b"}}"
        opening, start = b"{", cut.end()
    yield opening + text[start:]


def _chunks(baseline: Baseline) -> Iterator[str]:
    yield f'{{\n  "evalrun_baseline": {FORMAT},\n  "suites": {{'
    for opening, suite, targets in _members(sorted(baseline.targets.items()), 2):
        yield opening + "{"
        parts = ((target, baseline.cases[suite, target]) for target in sorted(targets))
        for opening, _, cases in _members(parts, 3):
            yield opening + "{"
            for opening, _, case in _members(cases.items(), 4):
                yield opening + encode(case).decode()
            yield "\n      }"
        yield "\n    }"
    yield "\n  }\n}\n"


def _members(items: Iterable[tuple[str, T]], depth: int) -> Iterator[tuple[str, str, T]]:
    """Each name and value, after the text that comes before the value."""
    for index, (name, value) in enumerate(items):
        yield f"{',' if index else ''}\n{'  ' * depth}{encode(name).decode()}: ", name, value


def _possible(record: BaselineCase | BaselineCheck) -> bool:
    return 0 < record.passed == record.asked if record.stable else record.passed <= record.asked


def _damaged(path: Path, data: bytes, error: Exception) -> UsageError:
    def place_at(offset: int) -> Place:
        return Place(str(path), data.count(b"\n", 0, offset) + 1)

    if conflict := _CONFLICT.search(data):
        hint = "keep one side, then run `evalrun baseline save`"
        return UsageError("the baseline holds a merge conflict", place_at(conflict.start()), hint)
    if not _MARK.search(data):
        hint = "a baseline is UTF-8 JSON that `evalrun baseline save` writes"
        return UsageError("this is not a baseline file", Place(str(path)), hint)
    offset = re.search(r"\(byte (\d+)\)", str(error))
    place = place_at(int(offset[1])) if offset else Place(str(path))
    return UsageError(f"the baseline is damaged: {error}", place, _SAVE_AGAIN)
