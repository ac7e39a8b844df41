"""Telling a run that is under way from one whose process died.

A run's process holds a lock on a small file, and the system frees it however the process ends.
SQLite takes the lock, because it does so alike on every system and within one process too.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path


class Claim:
    """The right to write one run. Raises sqlite3.OperationalError when another process has it.

    A `waiting` claim only vouches for a queued run, until another process comes to write it.
    """

    def __init__(self, store: Path, run_id: str, *, waiting: bool = False) -> None:
        self._file = _lock_file(store, run_id, waiting)
        # Wait out a reader that is only looking.
        self._lock = sqlite3.connect(self._file, timeout=0.5, check_same_thread=False)
        self._lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")

    def release(self) -> None:
        self._lock.close()
        with suppress(OSError):
            self._file.unlink()


def is_claimed(store: Path, run_id: str) -> bool:
    # The writer's lock is looked at twice, as the run may pass to it between two looks.
    return any(_is_locked(_lock_file(store, run_id, waiting)) for waiting in (False, True, False))


def _is_locked(file: Path) -> bool:
    address = f"{file.as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(address, uri=True, timeout=0)) as probe:
            probe.execute("PRAGMA schema_version")
    except sqlite3.OperationalError as error:
        return error.sqlite_errorname == "SQLITE_BUSY"
    return False


def forget(store: Path, run_id: str) -> None:
    for waiting in (False, True):
        _lock_file(store, run_id, waiting).unlink(missing_ok=True)


def _lock_file(store: Path, run_id: str, waiting: bool) -> Path:
    return store.with_name(f"{store.name}-{run_id}.{'wait' if waiting else 'lock'}")
