"""A baseline's cases of one suite and target, on disk once they are many."""

import sqlite3
import weakref
from collections.abc import ItemsView, Iterable, Iterator, Mapping, ValuesView
from itertools import chain, islice

from msgspec.json import Decoder

from evalrun.core.baselines import BaselineCase
from evalrun.core.codec import encode
from evalrun.core.errors import UsageError

MOST_IN_MEMORY = 5000

_decode = Decoder(BaselineCase).decode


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
