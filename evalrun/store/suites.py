"""Suites kept in the store, by `suites create` and the HTTP API."""

import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from evalrun.core.codec import encode, well_formed
from evalrun.store.database import explained


class StoredSuites(Mapping[str, dict[str, Any]]):
    """Suite documents by name, read on demand."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection = connection
        self._path = path

    def __getitem__(self, name: str) -> dict[str, Any]:
        found = self._all("SELECT document FROM suites WHERE name = ?", well_formed(name))
        if not found:
            raise KeyError(name)
        with explained(self._path):
            return msgspec.json.decode(found[0][0], type=dict[str, Any])

    def __iter__(self) -> Iterator[str]:
        return (name for (name,) in self._all("SELECT name FROM suites ORDER BY name"))

    def __len__(self) -> int:
        return int(self._all("SELECT count(*) FROM suites")[0][0])

    def dates(self, name: str) -> tuple[str, str]:
        """When the suite was created, and when last replaced."""
        ((created, updated),) = self._all(
            "SELECT created, updated FROM suites WHERE name = ?", name
        )
        return created, updated

    def put(self, name: str, document: dict[str, Any], now: str) -> None:
        self._all(
            "INSERT INTO suites VALUES (?, ?, ?, ?) ON CONFLICT (name)"
            " DO UPDATE SET updated = excluded.updated, document = excluded.document",
            well_formed(name),
            now,
            now,
            encode(document),
        )

    def delete(self, name: str) -> None:
        self._all("DELETE FROM suites WHERE name = ?", well_formed(name))

    def _all(self, query: str, *values: Any) -> list[Any]:
        with explained(self._path):
            return self._connection.execute(query, values).fetchall()
