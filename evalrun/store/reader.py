"""Reading one stored run, as streams, so that memory stays flat however large it is."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec.json import Decoder
from msgspec.structs import replace

from evalrun.core.errors import UsageError, did_you_mean
from evalrun.core.results import CaseInfo, CaseInput, CaseRow, Outcome, Result, Run, SuiteInfo
from evalrun.store.database import explained

decode_run = Decoder(Run).decode
_case_info = Decoder(CaseInfo).decode
_case_input = Decoder(CaseInput).decode
_outcome = Decoder(Outcome).decode
_result = Decoder(Result).decode

_NONE: tuple[Outcome, ...] = ()
_END: Any = (None, None, None)


class StoredRun:
    """A run in the store. `run` is its record as it stood when this was made."""

    def __init__(self, connection: sqlite3.Connection, path: Path, key: int, run: Run) -> None:
        self._connection = connection
        self.path = path
        self.key = key
        self.picked: str | None = None  # The one target that this view shows.
        self.run = run
        self.suite_numbers = {suite.name: n for n, suite in enumerate(run.suites)}
        self.target_numbers = {target.name: n for n, target in enumerate(run.targets)}
        self._indexed: set[str] = set()  # The suites that `find_case` has met.

    def only(self, target: str) -> "StoredRun":
        """The run as if it had been given `--target`."""
        view = copy(self)
        view.picked = target
        view.run = replace(
            self.run,
            targets=tuple(each for each in self.run.targets if each.name == target),
            suites=tuple(_only(suite, target) for suite in self.run.suites),
        )
        return view

    def refreshed(self) -> "StoredRun":
        """The whole run, with its record as it is stored now."""
        with explained(self.path):
            record = self._one("SELECT record FROM records WHERE run = ?", [self.key])
            run = decode_run(record)
        # A run that was found dead is still stored as running.
        if not run.finished:
            run = replace(run, status=self.run.status, stopped=self.run.stopped)
        return StoredRun(self._connection, self.path, self.key, run)

    def require(self, *, suite: str | None, target: str | None) -> None:
        """Raise UsageError for a name that the run lacks."""
        if suite is not None:
            self._suite(suite)
        if target is not None:
            self._target(target)

    def rows(
        self, suite: str, target: str, *, by_id: bool = False, start: int = 0
    ) -> Iterator[CaseRow]:
        """A row for each selected case, answered or not: in case order, or sorted by id."""
        order = "c.id" if by_id else "c.position"
        return self._rows(suite, target, f"AND c.position >= ? ORDER BY {order}, r.repeat", start)

    def row(self, suite: str, target: str, position: int) -> CaseRow:
        (row,) = self._rows(suite, target, "AND c.position = ? ORDER BY r.repeat", position)
        return row

    def _rows(self, suite: str, target: str, tail: str, *values: Any) -> Iterator[CaseRow]:
        number = self._suite(suite)
        repeats = self.run.suites[number].repeats
        with explained(self.path):
            found = self._connection.execute(
                "SELECT c.info, CASE WHEN r.repeat < 0 THEN 2 ELSE r.extra END, r.outcome"
                " FROM cases c LEFT JOIN results r"
                " ON (r.run, r.suite, r.position, r.target) = (c.run, c.suite, c.position, ?)"
                f" WHERE c.run = ? AND c.suite = ? {tail}",
                (self._target(target), self.key, number, *values),
            )
            last, outcomes, extras, old = b"", _NONE, _NONE, _NONE
            for info, kind, outcome in chain(found, [_END]):
                if info != last:
                    if last:
                        yield CaseRow(
                            suite, target, _case_info(last), repeats, outcomes, extras, old
                        )
                    last, outcomes, extras, old = info, _NONE, _NONE, _NONE
                if kind == 0:
                    outcomes += (_outcome(outcome),)
                elif kind == 1:
                    extras += (_outcome(outcome),)
                elif kind == 2:
                    old = (_outcome(outcome), *old)

    def last_repeat(self) -> int:
        """The highest repeat number of any result, of either version."""
        with explained(self.path):
            query = "SELECT max(max(repeat, ~repeat)) FROM results WHERE run = ?"
            return int(self._one(query, [self.key]) or 0)

    def results(
        self,
        *,
        suite: str | None = None,
        target: str | None = None,
        position: int | None = None,
        cases: Collection[str] = (),
        statuses: Collection[str] = (),
        extras: bool = False,
        limit: int | None = None,
        offset: int = 0,
    ) -> Iterator[tuple[CaseInfo, Result]]:
        """Results in case order, then by target and repeat. Re-asks come only with `extras`."""
        target = target or self.picked
        wanted: dict[str, Collection[Any]] = {
            "r.run": [self.key],
            "r.suite": [] if suite is None else [self._suite(suite)],
            "r.target": [] if target is None else [self._target(target)],
            "r.position": [] if position is None else [position],
            "c.id": cases,
            "r.status": statuses,
            "r.extra": [] if extras else [0],
        }
        where = " AND ".join(
            f"{column} IN ({', '.join('?' * len(values))})"
            for column, values in wanted.items()
            if values
        )
        with explained(self.path):
            for info, result in self._connection.execute(
                "SELECT c.info, r.result FROM results r CROSS JOIN cases c"
                f" USING (run, suite, position) WHERE {where}"
                " ORDER BY r.suite, r.position, r.target, r.repeat LIMIT ? OFFSET ?",
                (
                    *(v for vs in wanted.values() for v in vs),
                    -1 if limit is None else limit,
                    offset,
                ),
            ):
                yield _case_info(info), _result(result)

    def result(self, suite: str, target: str, position: int, repeat: int = 0) -> Result | None:
        """The old version's is under `~repeat`."""
        with explained(self.path):
            found = self._one(
                "SELECT result FROM results"
                " WHERE run = ? AND suite = ? AND position = ? AND target = ? AND repeat = ?",
                (self.key, self._suite(suite), position, self._target(target), repeat),
            )
            return found and _result(found)

    def cases(self, suite: str) -> Iterator[tuple[CaseInfo, CaseInput]]:
        with explained(self.path):
            for info, asked in self._connection.execute(
                "SELECT info, input FROM cases WHERE run = ? AND suite = ? ORDER BY position",
                (self.key, self._suite(suite)),
            ):
                yield _case_info(info), _case_input(asked)

    def case_count(self, suite: str) -> int:
        """How many are stored, which is fewer than the record says if storing them broke off."""
        with explained(self.path):
            query = "SELECT count(*) FROM cases WHERE run = ? AND suite = ?"
            return int(self._one(query, (self.key, self._suite(suite))))

    def case_input(self, suite: str, position: int) -> CaseInput:
        with explained(self.path):
            found = self._one(
                "SELECT input FROM cases WHERE run = ? AND suite = ? AND position = ?",
                (self.key, self._suite(suite), position),
            )
            return _case_input(found) if found else CaseInput()

    def find_case(self, suite: str, case_id: str) -> int | None:
        """The position of a case. The first call indexes the suite's ids, on disk."""
        where = (self.key, self._suite(suite))
        with explained(self.path):
            if suite not in self._indexed:
                self._connection.execute(
                    "CREATE TEMP TABLE IF NOT EXISTS ids"
                    " (run, suite, id, position, PRIMARY KEY (run, suite, id)) WITHOUT ROWID"
                )
                self._connection.execute(
                    "INSERT OR IGNORE INTO ids SELECT run, suite, id, position FROM cases"
                    " WHERE run = ? AND suite = ? ORDER BY id",
                    where,
                )
                self._indexed.add(suite)
            position: int | None = self._one(
                "SELECT position FROM ids WHERE run = ? AND suite = ? AND id = ?", (*where, case_id)
            )
            return position

    def saved_report(self) -> bytes | None:
        """What the run came to when it ended, as JSON."""
        with explained(self.path):
            report: bytes | None = self._one("SELECT report FROM records WHERE run = ?", [self.key])
            return report

    def _one(self, query: str, values: Sequence[Any]) -> Any:
        rows = self._connection.execute(query, values).fetchall()
        return rows[0][0] if rows else None

    def _suite(self, name: str) -> int:
        return self._number("suite", name, self.suite_numbers)

    def _target(self, name: str) -> int:
        return self._number("target", name, self.target_numbers)

    def _number(self, kind: str, name: str, numbers: dict[str, int]) -> int:
        if name not in numbers:
            hint = did_you_mean(name, numbers)
            raise UsageError(f"run {self.run.id} has no {kind} '{name}'", hint=hint)
        return numbers[name]


def _only(suite: SuiteInfo, target: str) -> SuiteInfo:
    others = (*suite.filtered_targets, *(name for name in suite.targets if name != target))
    if target in suite.targets:
        return replace(suite, targets=(target,), filtered_targets=others)
    skipped = suite.skipped or "none of its targets is selected"
    return replace(suite, targets=(), filtered_targets=others, cases=0, skipped=skipped)
