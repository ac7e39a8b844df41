"""The committed baseline: JSON with one case a line, laid out so that it diffs and merges well."""

import re
import sqlite3
import weakref
from codecs import BOM_UTF8
from collections.abc import ItemsView, Iterable, Iterator, Mapping, ValuesView
from contextlib import closing
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import msgspec
from msgspec.json import Decoder

from evalrun.core.baselines import Baseline, BaselineCase, BaselineCheck
from evalrun.core.codec import digest, encode
from evalrun.core.errors import Place, UsageError, shown_path
from evalrun.core.files import write_file

MOST_IN_MEMORY = 5000

_decode = Decoder(BaselineCase).decode

FORMAT = 2

_MARK = re.compile(
    rb'"evalrun_baseline"|\A\W*"(suites|cases)"'
)  # A formatter may reorder the keys.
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


class _Format1(_Header, forbid_unknown_fields=True):
    suites: dict[str, dict[str, msgspec.Raw]]  # By suite, target and case id.


class _Format2(_Header, forbid_unknown_fields=True):
    cases: msgspec.Raw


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
        doubled: frozenset[tuple[str, str, str]] = frozenset()
        if version < FORMAT:
            cases = _format_1(data)
        else:
            cases, doubled = _format_2(memoryview(msgspec.json.decode(data, type=_Format2).cases))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _damaged(path, data, error) from None
    return Baseline(cases=cases, source=shown_path(path), is_file=True, doubled=doubled)


def write(path: Path, baseline: Baseline) -> None:
    """Replaces the file whole or not at all."""
    write_file(path, _chunks(baseline))


_Cases = dict[tuple[str, str], Mapping[str, BaselineCase]]


def _format_1(data: bytes) -> _Cases:
    return {
        (suite, target): collected(
            (case_id, _checked(case, suite, case_id))
            for piece in _pieces(memoryview(text), b"{}")
            for case_id, case in msgspec.json.decode(piece, type=dict[str, BaselineCase]).items()
        )
        for suite, targets in msgspec.json.decode(data, type=_Format1).suites.items()
        for target, text in targets.items()
    }


def _format_2(text: memoryview) -> tuple[_Cases, frozenset[tuple[str, str, str]]]:
    cases: _Cases = {}
    count = 0

    def counting(lines: Iterable[tuple[Any, str, BaselineCase]]) -> Iterator[Any]:
        nonlocal count
        for _, case_id, case in lines:
            count += 1
            yield case_id, case

    for key, lines in groupby(_lines(text), lambda line: line[0]):
        cases[key] = collected(chain(cases.get(key, {}).items(), counting(lines)))
    if count == sum(map(len, cases.values())):
        return cases, frozenset()
    differing = ((*key, name) for key, name, case in _lines(text) if cases[key][name] != case)
    return cases, frozenset(differing)


def _lines(text: memoryview) -> Iterator[tuple[tuple[str, str], str, BaselineCase]]:
    for piece in _pieces(text, b"[]"):
        for fields in filter(None, msgspec.json.decode(piece, type=list[dict[str, Any]])):
            names = [fields.pop(name, None) for name in ("suite", "target", "id")]
            suite, target, case_id = msgspec.convert(names, tuple[str, str, str])
            case = msgspec.convert(fields, BaselineCase)
            yield (suite, target), case_id, _checked(case, suite, case_id)


def _checked(case: BaselineCase, suite: str, case_id: str) -> BaselineCase:
    if not _possible(case) or not all(map(_possible, case.checks)):
        raise msgspec.ValidationError(f"case '{case_id}' of '{suite}' has impossible counts")
    return case


def _pieces(text: memoryview, brackets: bytes) -> Iterator[bytes]:
    """Many cases as several small documents, so that they are never all in memory."""
    opening, start = b"", 0
    while cut := _END_OF_CASE.search(text, start + _BYTES_AT_ONCE):
        yield opening + text[start : cut.start()] + b"}" + brackets[1:]
        opening, start = brackets[:1], cut.end()
    yield opening + text[start:]


def _chunks(baseline: Baseline) -> Iterator[bytes]:
    """Laid out for git. Every line stands alone and ends alike, blank lines keep edits apart, and
    the order is by a hash, or cases added with like ids would all want the same place."""
    yield b'{"evalrun_baseline": %d, "cases": [\n\n' % FORMAT
    for suite, target in sorted(baseline.cases):
        with closing(sqlite3.connect("")) as sorter:
            sorter.execute("CREATE TABLE lines (place, line)")
            lines = (
                (digest(name), _line({"suite": suite, "target": target, "id": name}, case))
                for name, case in baseline.cases[suite, target].items()
            )
            sorter.executemany("INSERT INTO lines VALUES (?, ?)", lines)
            yield from (line for (line,) in sorter.execute("SELECT line FROM lines ORDER BY place"))
    yield b"{}]}\n"


def _line(names: dict[str, str], case: BaselineCase) -> bytes:
    fields = names | msgspec.to_builtins(case)
    if case.checks:
        fields["checks"] = [
            [part for part in each if part is not None] for each in fields["checks"]
        ]
    return encode(fields) + b",\n\n"


def _possible(record: BaselineCase | BaselineCheck) -> bool:
    return 0 < record.passed == record.asked if record.stable else record.passed <= record.asked


def _damaged(path: Path, data: bytes, error: Exception) -> UsageError:
    def place_at(offset: int) -> Place:
        return Place(str(path), data.count(b"\n", 0, offset) + 1)

    if conflict := _CONFLICT.search(data):
        hint = "keep the lines of both sides, then run `evalrun baseline update`"
        return UsageError("the baseline holds a merge conflict", place_at(conflict.start()), hint)
    if not _MARK.search(data):
        hint = "a baseline is UTF-8 JSON that `evalrun baseline save` writes"
        return UsageError("this is not a baseline file", Place(str(path)), hint)
    offset = re.search(r"\(byte (\d+)\)", str(error))
    place = place_at(int(offset[1])) if offset else Place(str(path))
    return UsageError(f"the baseline is damaged: {error}", place, _SAVE_AGAIN)
