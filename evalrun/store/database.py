"""The SQLite file: its tables, opening it, bringing it up to date, and explaining its failures.

A released migration is never edited: add the next one.
"""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, reduce
from operator import iadd
from pathlib import Path
from typing import Any

import msgspec

from evalrun.core.errors import StoreError, shown_path

# Suites and targets are numbered by their place in the run's record. Small columns come before
# large ones, so that reading outcomes never pages through answers.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE runs (
            key INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            status TEXT NOT NULL,
            started TEXT NOT NULL,
            label TEXT NOT NULL,
            verdict TEXT,
            passed INTEGER NOT NULL DEFAULT 0,
            failed INTEGER NOT NULL DEFAULT 0,
            errors INTEGER NOT NULL DEFAULT 0,
            cancel INTEGER NOT NULL DEFAULT 0
        )""",
        """CREATE TABLE records (
            run INTEGER PRIMARY KEY,
            record BLOB NOT NULL,
            report BLOB
        )""",
        """CREATE TABLE run_suites (
            name TEXT NOT NULL,
            run INTEGER NOT NULL,
            PRIMARY KEY (name, run)
        ) WITHOUT ROWID""",
        """CREATE TABLE cases (
            run INTEGER NOT NULL,
            suite INTEGER NOT NULL,
            position INTEGER NOT NULL,
            id TEXT NOT NULL,
            info BLOB NOT NULL,
            input BLOB NOT NULL,
            UNIQUE (run, suite, position)
        )""",
        """CREATE TABLE results (
            run INTEGER NOT NULL,
            suite INTEGER NOT NULL,
            position INTEGER NOT NULL,
            target INTEGER NOT NULL,
            repeat INTEGER NOT NULL,
            extra INTEGER NOT NULL,
            status TEXT NOT NULL,
            outcome BLOB NOT NULL,
            result BLOB NOT NULL,
            UNIQUE (run, suite, position, target, repeat)
        )""",
        """CREATE TABLE answers (
            run INTEGER NOT NULL,
            key TEXT NOT NULL,
            at REAL NOT NULL,
            answer BLOB NOT NULL
        )""",
        "CREATE INDEX answers_by_key ON answers (key)",
        """CREATE TABLE suites (
            name TEXT PRIMARY KEY,
            created TEXT NOT NULL,
            updated TEXT NOT NULL,
            document BLOB NOT NULL
        )""",
    ),
)

APPLICATION_ID = 0x45565255  # "EVRU"
PAGE = 8192  # Bytes, in a new store. Each page is two system calls when it is written.
# Each checkpoint holds up its writer for the disk, so there is one for every 16 MB.
CHECKPOINT_BY_ITSELF = f"PRAGMA wal_autocheckpoint = {(16 << 20) // PAGE}"
_LOCK_WAIT = 60.0
_ROWS_AT_ONCE = 64  # Older versions of SQLite bind at most 999 values.
_HINTS = {
    "SQLITE_FULL": "free some disk space; `evalrun prune` drops old runs",
    "SQLITE_IOERR_SHMSIZE": "free some disk space: even reading needs a little",
    "SQLITE_CORRUPT": "the file is damaged: move it aside, or name another with --db",
    "SQLITE_NOTADB": "name another file with --db",
}


def connect(path: Path, *, write: bool) -> sqlite3.Connection:
    """A connection to an up-to-date store. Reading a store that is not there creates nothing."""
    with explained(path):
        if write:
            _make_folder(path.parent)
            address = path.as_uri()
        elif not path.exists():
            address = "file::memory:"
        elif os.access(path.parent, os.W_OK) or Path(f"{path}-wal").exists():
            address = path.as_uri()
        else:
            # SQLite could not make the side files that it otherwise needs, even to read.
            address = f"{path.as_uri()}?immutable=1"
        connection = sqlite3.connect(
            address, uri=True, timeout=_LOCK_WAIT, isolation_level=None, check_same_thread=False
        )
        try:
            version = _version(connection, path)
            if not version:
                # An empty file has nothing to lose, and waiting for the disk is a tenth of a start.
                connection.execute("PRAGMA synchronous = OFF")
                connection.execute(f"PRAGMA page_size = {PAGE}")
                _use_write_ahead_log(connection)
            # With a write-ahead log this survives a killed process; only a power cut can cost the
            # last commits, and none corrupts the file.
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute(CHECKPOINT_BY_ITSELF)
            connection.execute("PRAGMA cache_size = -512")  # KB: rows come and go in order.
            if version < len(MIGRATIONS):
                _migrate(connection, path)
        except BaseException:
            connection.close()
            raise
        return connection


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


def insert(connection: sqlite3.Connection, head: str, rows: Sequence[tuple[Any, ...]]) -> None:
    """`head` is a statement up to its VALUES. `executemany` would give up the GIL at every row."""
    done, count = 0, _ROWS_AT_ONCE
    while done < len(rows):
        while count > len(rows) - done:  # By halves, so that few statements are ever compiled.
            count //= 2
        values: list[Any] = reduce(iadd, rows[done : done + count], [])
        connection.execute(_with_values(head, count, len(rows[0])), values)
        done += count


@cache
def _with_values(head: str, rows: int, columns: int) -> str:
    return f"{head} VALUES " + ",".join([f"({','.join('?' * columns)})"] * rows)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn what SQLite, the disk or a damaged row raises into a StoreError."""
    try:
        yield
    except (sqlite3.DatabaseError, OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
        if isinstance(error, sqlite3.ProgrammingError | sqlite3.IntegrityError):
            raise
        name = "SQLITE_CORRUPT" if isinstance(error, ValueError | msgspec.DecodeError) else ""
        hint = _HINTS.get(
            getattr(error, "sqlite_errorname", name),
            "name a writable place with --db or EVALRUN_DB",
        )
        cause = getattr(error, "strerror", None) or error
        raise StoreError(f"cannot use the store {shown_path(path)}: {cause}", hint=hint) from None


def _make_folder(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if folder.name == ".evalrun" and not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*\n", encoding="utf-8")


def _version(connection: sqlite3.Connection, path: Path) -> int:
    application, version, tables = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if version > len(MIGRATIONS) and application in (APPLICATION_ID, 0):
        raise StoreError(
            f"{shown_path(path)} was written by a newer evalrun (store version {version})",
            hint="upgrade evalrun, or name another file with --db",
        )
    if tables and application != APPLICATION_ID:
        raise StoreError(
            f"{shown_path(path)} is another program's database", hint="name another file with --db"
        )
    return int(version)


def _migrate(connection: sqlite3.Connection, path: Path) -> None:
    _use_write_ahead_log(connection)
    with transaction(connection):
        # Another process may have migrated while this one waited for the lock.
        for number in range(_version(connection, path), len(MIGRATIONS)):
            try:
                for statement in MIGRATIONS[number]:
                    connection.execute(statement)
            except sqlite3.Error as error:
                raise StoreError(
                    f"cannot upgrade {shown_path(path)} to store version {number + 1}: {error}",
                    hint="the file is left as it was",
                ) from None
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # SQLite does not wait for this one lock, which runs that start together all want.
    deadline = time.monotonic() + _LOCK_WAIT
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
