"""Rows on their way into the store, which takes them a batch at a time."""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any

from evalrun.core.errors import StoreError
from evalrun.store import journal
from evalrun.store.checkpoints import Checkpoints
from evalrun.store.database import PAGE, explained, insert, transaction

# A batch is written when it is this large, so that other runs on the store never wait long.
_ROWS = 1024
_BYTES = 1 << 20
_ROW_OVERHEAD = 100  # Bytes.


class Batch:
    """Append rows to one of its lists, then call `added`. Rows that cannot be written stay.

    `with_each` runs in the transaction of every batch.
    """

    def __init__(
        self, connection: sqlite3.Connection, path: Path, with_each: Callable[[], None]
    ) -> None:
        self.cases: list[tuple[Any, ...]] = []
        self.answers: list[journal.Row] = []
        self.results: list[tuple[Any, ...]] = []
        self.on_pending: Callable[[], object] = lambda: None  # It has its first row.
        self.on_failure: Callable[[StoreError], object] | None = None  # In place of raising.
        self._connection, self._path, self._with_each = connection, path, with_each
        self.checkpoints = Checkpoints(connection, path)
        self._rows = self._bytes = 0
        self._failed = False

    def added(self, size: int, rows: int = 1) -> None:
        self._rows += rows
        self._bytes += size
        if self._rows < _ROWS and self._bytes < _BYTES:
            if self._rows == rows:
                self.on_pending()
        elif not self._failed:
            try:
                self.write()
            except StoreError as error:
                if not self.on_failure:
                    raise
                self._failed = True
                self.on_failure(error)

    def write(self) -> None:
        if not self._rows:
            return
        connection = self._connection
        with explained(self._path), transaction(connection):
            insert(connection, "INSERT OR IGNORE INTO cases", self.cases)
            insert(connection, journal.INSERT, self.answers)
            insert(connection, "INSERT OR REPLACE INTO results", self.results)
            self._with_each()
        # Each answer changes a page of the journal's index, and each commit a few more.
        size = self._bytes + _ROW_OVERHEAD * self._rows + PAGE * (len(self.answers) + 4)
        self.cases, self.answers, self.results = [], [], []
        self._rows = self._bytes = 0
        self.checkpoints.committed(size)
