"""Writing one run: its cases first, then answers and results in small, frequent batches."""

import sqlite3
import time
from collections.abc import Iterable
from pathlib import Path

from evalrun.core.blocks import blocks
from evalrun.core.calls import Answer
from evalrun.core.codec import encode_row, well_formed
from evalrun.core.errors import UsageError
from evalrun.core.results import CaseInfo, CaseInput, Result, Run
from evalrun.core.secrets import encode_masked, may_hold_secret
from evalrun.store import journal
from evalrun.store.batch import Batch
from evalrun.store.database import connect, explained, transaction
from evalrun.store.liveness import Claim
from evalrun.store.reader import StoredRun

_NONE = {"pass": 0, "fail": 0, "error": 0}


class RunWriter:
    """The one writer of a run, which masks its secrets, and its journal.

    It has a connection of its own: one that also streams rows could not begin to write
    once another process had.
    """

    def __init__(self, path: Path, run: Run, *, resume: bool = False) -> None:
        self._path = path
        self.resumed = resume
        self._reserve: journal.Reserve | None = None
        self.tally = dict(_NONE)  # By status, without extra asks.
        self._connection = connect(path, write=True)
        self.batch = Batch(self._connection, path, self._save_tally)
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

    @property
    def done(self) -> int:
        return sum(self.tally.values())

    def add_cases(self, suite: str, cases: Iterable[tuple[CaseInfo, CaseInput]]) -> None:
        """Store the cases that the run does not have yet."""
        run, number, batch = self.stored.key, self.stored.suite_numbers[suite], self.batch
        for block in blocks(cases):
            bodies = [encode_row(asked) for _, asked in block]
            is_doubtful = may_hold_secret(together := b"\n".join(bodies))
            for (info, asked), body in zip(block, bodies, strict=True):
                if is_doubtful and may_hold_secret(body):
                    body = encode_masked(asked)
                # Its other fields are names, which are never masked, and hashes are slow to search.
                has_text = info.known_failure or info.classes or info.planted
                head = encode_masked(info) if has_text else encode_row(info)
                batch.cases.append((run, number, info.position, well_formed(info.id), head, body))
            batch.added(len(together), len(block))
        self.flush()

    def add(self, *results: Result) -> None:
        stored, rows, bodies = self.stored, self.batch.results, [*map(encode_row, results)]
        is_doubtful = may_hold_secret(together := b"\n".join(bodies))
        for result, body in zip(results, bodies, strict=True):
            status, outcome = result.status, encode_row(result.outcome_fields())
            if is_doubtful and may_hold_secret(body):
                body, outcome = encode_masked(result), encode_masked(result.outcome())
            if not result.extra:
                self.tally[status] += 1
            rows.append(
                (
                    stored.key,
                    stored.suite_numbers[result.suite],
                    result.position,
                    stored.target_numbers[result.target],
                    ~result.repeat if result.old else result.repeat,
                    1 if result.extra else 0,
                    status,
                    outcome,
                    body,
                )
            )
        self.batch.added(len(together), len(results))

    def reserve_space(self) -> None:
        """Before the first paid call, so that a disk that fills costs no answer."""
        with explained(self._path):
            self._reserve = self._reserve or journal.Reserve(self._path)

    def record(self, key: str, answer: Answer) -> None:
        body = encode_row(answer)
        self.batch.answers.append((self.stored.key, key, time.time(), body))
        self.batch.added(len(body))

    def recall(self, key: str, max_age: float | None, *, own: bool = False) -> Answer | None:
        own = own or self.resumed
        if max_age is None and not own:
            return None
        pending = self.batch.answers
        if own and (unwritten := [row[3] for row in pending if row[1] == key]):
            return journal.decode(unwritten[-1])
        with explained(self._path):
            run = self.stored.key
            return journal.look_up(self._connection, key, max_age, run, resumed=own)

    def flush(self) -> None:
        self.batch.write()

    def cancel_requested(self) -> bool:
        with explained(self._path):
            asked = "SELECT 1 FROM runs WHERE key = ? AND cancel"
            return bool(self._connection.execute(asked, [self.stored.key]).fetchall())

    def save(self, run: Run, report: object = None, verdict: str | None = None) -> None:
        """Write what is pending, then the run's record and, once it has ended, its report."""
        self.flush()
        checkpoints = self.batch.checkpoints
        with explained(self._path), checkpoints.left_to_sqlite(), transaction(self._connection):
            if self.resumed and run.finished:
                self._count(self.stored.key)
            self._save(run, report, verdict)
        self.stored.run = run

    def close(self) -> None:
        self.batch.checkpoints.finish()
        self._connection.close()
        if self._reserve:
            self._reserve.close()
        if unwritten := self.batch.answers:
            journal.set_aside(self._path, self.stored.run.id, unwritten)
            unwritten.clear()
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
            self.tally["error"] = 0  # Each is about to be asked again.
        return key

    def _count(self, key: int) -> None:
        by_status = "SELECT status, count(*) FROM results WHERE run = ? AND NOT extra GROUP BY 1"
        self.tally = _NONE | dict(self._connection.execute(by_status, [key]))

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


def _claim(path: Path, run_id: str) -> Claim:
    try:
        return Claim(path, run_id)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname != "SQLITE_BUSY":
            raise
        hint = f"wait for it, or stop it with `evalrun cancel {run_id}`"
        raise UsageError(f"run {run_id} is still running", hint=hint) from None
