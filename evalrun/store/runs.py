"""Finding, listing and removing runs, and the suites kept beside them."""

import os
import re
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from evalrun.core.calls import Record
from evalrun.core.codec import encode, well_formed
from evalrun.core.errors import UsageError, shown_path
from evalrun.core.results import Run
from evalrun.store import journal, liveness
from evalrun.store.database import connect, explained, transaction
from evalrun.store.reader import StoredRun, decode_run

UNDER_WAY = ("queued", "running")

_LATEST = re.compile(r"latest(?:~(\d{1,9}))?")


class RunEntry(Record, frozen=True, kw_only=True):
    """A run with its counts so far. `run.expected` is the whole."""

    run: Run
    passed: int
    failed: int
    errors: int
    verdict: str | None  # None when no gates were applied.

    @property
    def done(self) -> int:
        return self.passed + self.failed + self.errors


def new_run_id() -> str:
    return os.urandom(6).hex()


def timestamp(moment: datetime | None = None) -> str:
    """UTC in a form whose text sorts as time does."""
    utc = (moment or datetime.now(UTC)).astimezone(UTC)
    return utc.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Store:
    """The runs of one project. Without `write`, a missing file is an empty store."""

    def __init__(self, path: Path, *, write: bool = False) -> None:
        self.path = path.absolute()
        self._connection = connect(self.path, write=write)
        self.suites = StoredSuites(self._connection, self.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def find(self, ref: str) -> StoredRun | None:
        """The run with this id, label (its newest) or id prefix, or `latest~N`."""
        ref = well_formed(ref)
        if latest := _LATEST.fullmatch(ref):
            back = int(latest[1] or 0)
            keys = self._all("SELECT key FROM runs ORDER BY key DESC LIMIT 1 OFFSET ?", [back])
        else:
            keys = (
                self._all("SELECT key FROM runs WHERE id = ?", [ref])
                or self._all("SELECT key FROM runs WHERE label = ? ORDER BY 1 DESC LIMIT 1", [ref])
                or self._all("SELECT key FROM runs WHERE id > ? AND id < ?", [ref, ref + "~"])
            )
        if len(keys) > 1 and ref:
            raise UsageError(f"several run ids start with '{ref}'", hint="give more of the id")
        return self._open(keys[0][0]) if keys and ref else None

    def get(self, ref: str) -> StoredRun:
        if found := self.find(ref):
            return found
        hint = "`evalrun list` shows the runs" if self.find("latest") else "it has no runs yet"
        raise UsageError(f"there is no run '{ref}' in {shown_path(self.path)}", hint=hint)

    def entry(self, stored: StoredRun) -> RunEntry:
        return self._entry(stored.key)

    def list_runs(
        self,
        *,
        suite: str | None = None,
        statuses: Collection[str] = (),
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> Iterator[RunEntry]:
        """Newest first, read as they are asked for."""
        conditions = {
            "key IN (SELECT run FROM run_suites WHERE name = ?)": suite and well_formed(suite),
            "started >= ?": since and timestamp(since),
            "started < ?": until and timestamp(until),
        }
        given = {condition: value for condition, value in conditions.items() if value}
        where = " AND ".join(given) or "1"
        query = f"SELECT key, status FROM runs WHERE {where} ORDER BY key DESC"
        for key, status in self._all(query, list(given.values())):
            if not statuses or status in statuses or status in UNDER_WAY:
                entry = self._entry(key)
                if not statuses or entry.run.status in statuses:
                    yield entry

    def request_cancel(self, stored: StoredRun) -> None:
        """Ask the run's own process, which looks several times a second, to stop it."""
        self._all("UPDATE runs SET cancel = 1 WHERE key = ?", [stored.key])

    def cancel_requests(self) -> set[str]:
        """The ids of queued runs that someone has asked to stop."""
        asked = self._all("SELECT id FROM runs WHERE cancel AND status = 'queued'", [])
        return {run_id for (run_id,) in asked}

    def delete(self, run_ids: Collection[str], *, compact: bool) -> None:
        """Remove runs with their answers. `compact` gives the space back to the disk."""
        with explained(self.path):
            if compact and not any(self.list_runs(statuses=UNDER_WAY)):
                # Some builds write zeros over every freed page, which compacting drops anyway.
                self._connection.execute("PRAGMA secure_delete = FAST")
            with transaction(self._connection):
                self._connection.execute("CREATE TEMP TABLE doomed (key INTEGER PRIMARY KEY)")
                self._connection.executemany(
                    "INSERT INTO doomed SELECT key FROM runs WHERE id = ?", [[i] for i in run_ids]
                )
                for table in ("results", "cases", "answers", "records", "run_suites"):
                    self._connection.execute(f"DELETE FROM {table} WHERE run IN doomed")
                if compact:  # Answers of no run go once they are as old as a run that goes.
                    self._connection.execute(
                        "DELETE FROM answers WHERE run = ?"
                        " AND strftime('%Y-%m-%dT%H:%M:%f', at, 'unixepoch')"
                        " < (SELECT max(started) FROM runs WHERE key IN doomed)",
                        [journal.NO_RUN],
                    )
                self._connection.execute("DELETE FROM runs WHERE key IN doomed")
                self._connection.execute("DROP TABLE doomed")
            for run_id in run_ids:
                liveness.forget(self.path, run_id)
            # Compacting locks the whole file for as long as it takes.
            if compact and not any(self.list_runs(statuses=UNDER_WAY)):
                self._connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")

    def _open(self, key: int) -> StoredRun:
        return StoredRun(self._connection, self.path, key, self._entry(key).run)

    def _entry(self, key: int) -> RunEntry:
        entry = self._read(key)
        if entry.run.status in UNDER_WAY and not liveness.is_claimed(self.path, entry.run.id):
            entry = self._read(key)  # It may have just ended in good order.
            if entry.run.status in UNDER_WAY:
                died = replace(entry.run, status="interrupted", stopped="its process died")
                return replace(entry, run=died)
        return entry

    def _read(self, key: int) -> RunEntry:
        found = self._all(
            "SELECT record, passed, failed, errors, verdict FROM runs"
            " JOIN records ON run = key WHERE key = ?",
            [key],
        )
        if not found:
            raise UsageError("a run was pruned while it was being read")
        record, passed, failed, errors, verdict = found[0]
        with explained(self.path):
            run = decode_run(record)
        return RunEntry(run=run, passed=passed, failed=failed, errors=errors, verdict=verdict)

    def _all(self, query: str, values: Sequence[Any]) -> list[Any]:
        with explained(self.path):
            return self._connection.execute(query, values).fetchall()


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
