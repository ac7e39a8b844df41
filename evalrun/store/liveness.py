"""Telling a run that is under way from one whose process died.

A run's process holds a lock on a small file, and the system frees it however the process ends.
SQLite takes the lock, because it does so alike on every system and within one process too.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path


class Claim:
    """The right to write one run. Raises sqlite3.OperationalError when another process has it."""

    def __init__(self, store: Path, run_id: str) -> None:
        self._file = _lock_file(store, run_id)
        # Wait out a reader that is only looking.
        self._lock = sqlite3.connect(self._file, timeout=0.5, check_same_thread=False)
        self._lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")

    def release(self) -> None:
        self._lock.close()
        with suppress(OSError):
            self._file.unlink()


def is_claimed(store: Path, run_id: str) -> bool:
    address = f"{_lock_file(store, run_id).as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(address, uri=True, timeout=0)) as probe:
            probe.execute("PRAGMA schema_version")
    except sqlite3.OperationalError as error:
        return error.sqlite_errorname == "SQLITE_BUSY"
    return False


def forget(store: Path, run_id: str) -> None:
    _lock_file(store, run_id).unlink(missing_ok=True)


def _lock_file(store: Path, run_id: str) -> Path:
    return store.with_name(f"{store.name}-{run_id}.lock")
