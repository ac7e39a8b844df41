"""Moving a writer's commits from the write-ahead log into the file, while its run goes on.

Left to SQLite, that holds up the event loop for the disk, and so lengthens every call in flight.
"""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from evalrun.store.database import CHECKPOINT_BY_ITSELF, PAGE

_EVERY = 16 << 20  # Bytes of log, roughly.
_LONG_LOG = 2 * _EVERY // PAGE  # Pages: it is not being used again from its start.
_PATIENCE = 50  # Milliseconds, for other writers and for readers.
_NOT_BY_ITSELF = "PRAGMA wal_autocheckpoint = 0"


class Checkpoints:
    """One that fails loses nothing: its pages stay in the log, for the next."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection, self._path = connection, path
        self._logged = 0
        self._thread: threading.Thread | None = None
        connection.execute(_NOT_BY_ITSELF)

    def committed(self, size: int) -> None:
        """A checkpoint starts only here, on a log that has new pages. SQLite before 3.51.3 can
        lose a commit that begins a log anew just as a checkpoint starts."""
        self._logged += size
        if self._thread is None:
            if self._logged >= _EVERY:
                self._thread = threading.Thread(target=self._move_most)
                self._thread.start()
        elif not self._thread.is_alive() or self._logged >= 2 * _EVERY:
            self.finish()
            if self._move_rest():
                self._thread, self._logged = None, 0

    @contextmanager
    def left_to_sqlite(self) -> Iterator[None]:
        """For a rare commit. SQLite counts the whole log, to which runs that are too small for a
        checkpoint of their own add for as long as anyone has the store open."""
        self.finish()
        self._connection.execute(CHECKPOINT_BY_ITSELF)
        try:
            yield
        finally:
            self._connection.execute(_NOT_BY_ITSELF)

    def finish(self) -> None:
        if self._thread:
            self._thread.join()

    def _move_most(self) -> None:
        with suppress(sqlite3.DatabaseError):
            address = f"{self._path.as_uri()}?mode=rw"
            with closing(sqlite3.connect(address, uri=True, isolation_level=None)) as own:
                own.executescript("PRAGMA wal_checkpoint(PASSIVE)")  # One call, without the GIL.

    def _move_rest(self) -> bool:
        """Only a log that is moved to its very end is used again from its start.

        False if another run's checkpoint was in the way.
        """
        execute, pages = self._connection.execute, 0
        with suppress(sqlite3.OperationalError):
            ((_, pages, _),) = execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            if pages > _LONG_LOG:  # Other runs' commits keep its end out of reach, so they wait.
                ((usual,),) = execute("PRAGMA busy_timeout").fetchall()
                execute(f"PRAGMA busy_timeout = {_PATIENCE}")
                try:
                    ((_, pages, _),) = execute("PRAGMA wal_checkpoint(RESTART)").fetchall()
                finally:
                    execute(f"PRAGMA busy_timeout = {usual}")
        return pages >= 0
