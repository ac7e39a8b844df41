"""Writing one run: its cases first, then answers and results in small, frequent batches."""

import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from evalrun.core.calls import Answer
from evalrun.core.codec import encode, well_formed
from evalrun.core.errors import StoreError, UsageError
from evalrun.core.results import CaseInfo, CaseInput, Result, Run
from evalrun.core.secrets import MASK, encode_masked
from evalrun.store import journal
from evalrun.store.database import connect, explained, transaction
from evalrun.store.liveness import Claim
from evalrun.store.reader import StoredRun

# A batch is written when it is this large, or sooner if `on_pending` sees to it.
_BATCH_ROWS = 500
_BATCH_BYTES = 1 << 20
_MASK = MASK.encode()  # Without it in a result, its outcome needs no search of its own.
_blob = bytearray  # sqlite3 binds one at once, but first looks for an adapter for bytes.


class RunWriter:
    """The one writer of a run, and its journal. All that it stores has secrets masked.

    It has a connection of its own: one that also streams rows could not begin to write
    once another process had.
    """

    def __init__(self, path: Path, run: Run, *, resume: bool = False) -> None:
        self._path = path
        self.resumed = resume
        self._results: list[tuple[Any, ...]] = []
        self._answers: list[journal.Row] = []
        self._reserve: journal.Reserve | None = None
        self._failed = False
        self._pending_bytes = 0
        self.tally: Counter[str] = Counter()
        self.on_pending: Callable[[], object] = lambda: None  # A batch has its first row.
        self.on_failure: Callable[[StoreError], object] | None = None  # In place of raising.
        self._connection = connect(path, write=True)
        try:
            with explained(path):
                self._claim = _claim(path, run.id)
                try:
                    journal.take_in(self._connection, path)
                    with transaction(self._connection):
                        key = self._reopen(run) if resume else self._insert(run)
                        self.stored = StoredRun(self._connection, path, key, run)
                        self._save(run)
                except BaseException:
                    self._claim.release()
                    raise
        except BaseException:
            self._connection.close()
            raise

    def add_cases(self, suite: str, cases: Iterable[tuple[CaseInfo, CaseInput]]) -> int:
        """Store the cases that the run does not have yet, and return how many those were."""
        before = self._connection.total_changes
        prefix = self.stored.key, self.stored.suite_numbers[suite]
        rows = (
            (
                *prefix,
                info.position,
                well_formed(info.id),
                _blob(encode_masked(info)),
                _blob(encode_masked(asked)),
            )
            for info, asked in cases
        )
        # In batches, so that other runs on this store are never kept waiting.
        while batch := _batch_of_cases(rows):
            with explained(self._path), transaction(self._connection):
                self._connection.executemany(
                    "INSERT OR IGNORE INTO cases VALUES (?, ?, ?, ?, ?, ?)", batch
                )
        return self._connection.total_changes - before

    def add(self, result: Result) -> None:
        stored = self.stored
        body = encode_masked(result)
        if not result.extra:
            self.tally[result.status] += 1
        self._results.append(
            (
                stored.key,
                stored.suite_numbers[result.suite],
                result.position,
                stored.target_numbers[result.target],
                ~result.repeat if result.old else result.repeat,
                int(result.extra),
                result.status,
                _blob((encode_masked if body.find(_MASK) >= 0 else encode)(result.outcome())),
                _blob(body),
            )
        )
        self._added(len(body))

    def reserve_space(self) -> None:
        """Before the first paid call, so that a disk that fills costs no answer."""
        with explained(self._path):
            self._reserve = self._reserve or journal.Reserve(self._path)

    def record(self, key: str, answer: Answer) -> None:
        body = encode_masked(answer)
        self._answers.append((self.stored.key, key, time.time(), body))
        self._added(len(body))

    def recall(self, key: str, max_age: float | None, *, own: bool = False) -> Answer | None:
        own = own or self.resumed
        if max_age is None and not own:
            return None
        if own and (unwritten := [row[3] for row in self._answers if row[1] == key]):
            return journal.decode(unwritten[-1])
        with explained(self._path):
            run = self.stored.key
            return journal.look_up(self._connection, key, max_age, run, resumed=own)

    def flush(self) -> None:
        if not (self._results or self._answers):
            return
        connection = self._connection
        with explained(self._path), transaction(connection):
            connection.executemany(journal.INSERT, self._answers)
            connection.executemany(
                "INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", self._results
            )
            self._save_tally()
        self._results.clear()
        self._answers.clear()
        self._pending_bytes = 0

    def cancel_requested(self) -> bool:
        with explained(self._path):
            asked = "SELECT 1 FROM runs WHERE key = ? AND cancel"
            return bool(self._connection.execute(asked, [self.stored.key]).fetchall())

    def save(self, run: Run, report: object = None, verdict: str | None = None) -> None:
        """Write what is pending, then the run's record and, once it has ended, its report."""
        self.flush()
        with explained(self._path), transaction(self._connection):
            if self.resumed and run.finished:
                self._count(self.stored.key)
            self._save(run, report, verdict)
        self.stored.run = run

    def close(self) -> None:
        self._connection.close()
        if self._reserve:
            self._reserve.close()
        if self._answers:
            journal.set_aside(self._path, self.stored.run.id, self._answers)
            self._answers.clear()
        self._claim.release()

    def _insert(self, run: Run) -> int:
        key = self._connection.execute(
            "INSERT INTO runs (id, status, started, label) VALUES (?, ?, ?, '')",
            (run.id, run.status, run.started),
        ).lastrowid
        assert key is not None
        names = [(well_formed(suite.name), key) for suite in run.suites if not suite.skipped]
        self._connection.executemany("INSERT INTO run_suites VALUES (?, ?)", names)
        return key

    def _reopen(self, run: Run) -> int:
        execute = self._connection.execute
        execute("UPDATE runs SET cancel = 0 WHERE id = ?", [run.id])
        key = int(execute("SELECT key FROM runs WHERE id = ?", [run.id]).fetchall()[0][0])
        self._count(key)
        if run.status == "queued":
            del self.tally["error"]  # Each is about to be asked again.
        return key

    def _count(self, key: int) -> None:
        by_status = "SELECT status, count(*) FROM results WHERE run = ? AND NOT extra GROUP BY 1"
        self.tally = Counter(dict(self._connection.execute(by_status, [key])))

    def _save(self, run: Run, report: object = None, verdict: str | None = None) -> None:
        self._connection.execute(
            "UPDATE runs SET status = ?, label = ?, verdict = ? WHERE key = ?",
            (run.status, well_formed(run.label), verdict, self.stored.key),
        )
        self._connection.execute(
            "INSERT OR REPLACE INTO records VALUES (?, ?, ?)",
            (
                self.stored.key,
                encode_masked(run),
                report and encode_masked(report),
            ),
        )
        self._save_tally()

    def _save_tally(self) -> None:
        self._connection.execute(
            "UPDATE runs SET passed = ?, failed = ?, errors = ? WHERE key = ?",
            (self.tally["pass"], self.tally["fail"], self.tally["error"], self.stored.key),
        )

    def _added(self, size: int) -> None:
        self._pending_bytes += size
        pending = len(self._results) + len(self._answers)
        if self._failed:
            return
        if pending >= _BATCH_ROWS or self._pending_bytes >= _BATCH_BYTES:
            try:
                self.flush()
            except StoreError as error:
                if not self.on_failure:
                    raise
                self._failed = True
                self.on_failure(error)
        elif pending == 1:
            self.on_pending()


def _batch_of_cases(rows: Iterator[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += len(row[-1])
        if len(batch) >= _BATCH_ROWS or size >= _BATCH_BYTES:
            break
    return batch


def _claim(path: Path, run_id: str) -> Claim:
    try:
        return Claim(path, run_id)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname != "SQLITE_BUSY":
            raise
        hint = f"wait for it, or stop it with `evalrun cancel {run_id}`"
        raise UsageError(f"run {run_id} is still running", hint=hint) from None
