"""Moving a writer's commits from the write-ahead log into the file, while its run goes on.

Left to SQLite, that holds up the event loop for the disk, and so lengthens every call in flight.
"""

import sqlite3
import threading
from contextlib import closing, suppress
from pathlib import Path

_EVERY = 8 << 20  # Bytes of log, roughly.
_CHECKPOINT = "PRAGMA wal_checkpoint(PASSIVE)"


class Checkpoints:
    """One that fails loses nothing: its pages stay in the log, for the next."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection, self._path = connection, path
        self._logged = 0
        self._thread: threading.Thread | None = None
        connection.execute("PRAGMA wal_autocheckpoint = 0")

    def committed(self, size: int) -> None:
        """A checkpoint starts only here, on a log that has new pages. SQLite before 3.51.3 can
        lose a commit that begins a log anew just as a checkpoint starts."""
        self._logged += size
        if self._thread is None:
            if self._logged >= _EVERY:
                self._thread = threading.Thread(target=self._in_the_background)
                self._thread.start()
        elif not self._thread.is_alive() or self._logged >= 4 * _EVERY:
            self.finish()
            # The log is used again from its start only once it is moved to its very end.
            with suppress(sqlite3.OperationalError):
                self._connection.executescript(_CHECKPOINT)
            self._logged = 0

    def finish(self) -> None:
        if self._thread:
            self._thread.join()
            self._thread = None

    def _in_the_background(self) -> None:
        with suppress(sqlite3.DatabaseError):
            address = f"{self._path.as_uri()}?mode=rw"
            with closing(sqlite3.connect(address, uri=True, isolation_level=None)) as own:
                own.executescript(_CHECKPOINT)
