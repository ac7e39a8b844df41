"""The `sql` check: whether the answer's query gives the rows that the expected one gives."""

import os
import re
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from evalrun.checks.kinds.code import fenced
from evalrun.checks.records import (
    Check,
    CheckInput,
    CheckVerdict,
    Ungradable,
    quoted,
    refuse_blank,
    unclear,
)
from evalrun.core import threads
from evalrun.core.errors import shown_path
from evalrun.core.fragments import defined, typed
from evalrun.core.plan import CheckSpec
from evalrun.core.text import shorten

MOST_ROWS = 100_000
_MOST_BYTES = 64 << 20  # Of text and blobs in one result,
_LONGEST_VALUE = 1 << 20  # and in one value.
_TIMEOUT = 10.0
_READS = (
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
)
_QUERY = re.compile(r"^\s*+(?:select|with|values)\b", re.IGNORECASE | re.MULTILINE)
_TOKEN = re.compile(r"""--.*|/\*(?s:.*?)(?:\*/|\Z)|'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|\w+|[();]""")

Row = tuple[Any, ...]


class _Failed(Exception):
    """A query gave no rows to compare. Its text completes "the query ..."."""


async def sql(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    queries = [] if seen.extracted else fenced(seen.text)
    query = ([q for q in queries if _QUERY.search(q)] or queries or [seen.text])[-1].strip()
    if not seen.extracted and re.fullmatch("`[^`]+`", query):
        query = query[1:-1]
    timeout = spec.options.get("timeout", _TIMEOUT)
    try:
        # The deadline proper is in processor time, which a busy machine does not use up.
        verdict, raised = await threads.run(lambda: _compare(query, spec, timeout), timeout + 600)
    except TimeoutError:
        return CheckVerdict(None, "", "the machine was too busy to run the query")
    if raised:
        raise raised
    assert isinstance(verdict, CheckVerdict)
    return verdict


def _compare(query: str, spec: CheckSpec, timeout: float) -> CheckVerdict:
    expected = f"the rows of {quoted(spec.value)}"
    with _opened(spec.options["db"]) as db:
        try:
            width, wanted = _rows(db, spec.value, MOST_ROWS, timeout)
        except _Failed as error:
            raise Ungradable(f"the expected query {error}") from None
        if len(wanted) > MOST_ROWS:
            raise Ungradable(f"the expected query gives over {MOST_ROWS:,} rows")
        try:
            columns, given = _rows(db, query, len(wanted), timeout)
        except _Failed as error:
            return unclear(expected, f"the query {error}")
        reason = ""
        if columns != width:
            reason = f"it gives {columns} column{'s' * (columns != 1)}, not {width}"
        elif extra := Counter(given) - Counter(wanted):
            row = next(iter(extra))
            reason = f"it gives {_shown(row)}" + (" too often" if row in wanted else " wrongly")
        elif missing := Counter(wanted) - Counter(given):
            reason = f"it lacks {missing.total():,} of {len(wanted):,} rows, "
            reason += f"such as {_shown(next(iter(missing)))}"
        elif given != wanted and not _is_in_order(db, spec.value, wanted, given, timeout):
            reason = "it gives the right rows in another order"
    return CheckVerdict(not reason, expected, reason, actual=query)


@contextmanager
def _opened(name: str) -> Iterator[sqlite3.Connection]:
    """A connection that can do nothing but read this file."""
    # Even a reader leaves files beside a database in WAL mode, unless it is called immutable.
    mode = "mode=ro" if Path(f"{name}-wal").exists() else "mode=ro&immutable=1"
    try:
        with closing(sqlite3.connect(f"{Path(name).absolute().as_uri()}?{mode}", uri=True)) as db:
            if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise sqlite3.DatabaseError("it has no tables")
            db.execute("PRAGMA query_only = ON")
            db.text_factory = lambda data: data.decode(errors="surrogateescape")
            db.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
            db.set_authorizer(_authorize)
            yield db
    except sqlite3.Error as error:
        raise Ungradable(f"{Path(name).name} cannot be read as a SQLite file: {error}") from None


def _authorize(action: int, first: str | None, second: str | None, *_: str | None) -> int:
    # SQLite asks for these two itself as it opens json_each or a full-text table.
    is_inner = (action, first) in (
        (sqlite3.SQLITE_UPDATE, "sqlite_master"),
        (sqlite3.SQLITE_PRAGMA, "data_version"),
    )
    loads = action == sqlite3.SQLITE_FUNCTION and second in ("load_extension", "fts3_tokenizer")
    return (
        sqlite3.SQLITE_OK if is_inner or (action in _READS and not loads) else sqlite3.SQLITE_DENY
    )


def _rows(db: sqlite3.Connection, query: str, most: int, timeout: float) -> tuple[int, list[Row]]:
    """The number of columns, and the rows up to one more than `most`."""
    end, size, rows = time.thread_time() + timeout, 0, []
    db.set_progress_handler(lambda: time.thread_time() > end, 1000)
    try:
        with closing(db.execute(query)) as cursor:
            if cursor.description is None:
                raise _Failed("is empty")
            for row in islice(cursor, most + 1):
                size += sum(len(value) for value in row if isinstance(value, str | bytes))
                if size > _MOST_BYTES:
                    raise _Failed(f"gives over {_MOST_BYTES >> 20} MB")
                rows.append(tuple(map(_rounded, row)))
            return len(cursor.description), rows
    except (sqlite3.Error, ValueError) as error:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_IOERR", "SQLITE_BUSY", "SQLITE_FULL")):
            raise
        if name == "SQLITE_INTERRUPT":
            raise _Failed(f"was stopped after {timeout:g}s") from None
        raise _Failed("may only read" if name == "SQLITE_AUTH" else f"fails: {error}") from None


def _rounded(value: Any) -> Any:
    """The last digits of a sum depend on the order in which it was added up."""
    return float(f"{value:.11g}") if isinstance(value, float) and value % 1 else value


def _is_in_order(
    db: sqlite3.Connection, query: str, wanted: list[Row], given: list[Row], timeout: float
) -> bool:
    """Whether `given`, which has the wanted rows, differs only where `query` leaves order open."""
    if (at := _end_of_ordering(query)) is None:
        return True
    # Ties are broken one way and then the other. Where both have had the same rows, a tie ends.
    orders = []
    for way in ("ASC", "DESC"):
        more = "".join(f", {column + 1} {way}" for column in range(len(wanted[0])))
        try:
            orders.append(_rows(db, f"{query[:at]}\n{more} {query[at:]}", len(wanted), timeout)[1])
        except _Failed as error:
            raise Ungradable(f"the expected query {error}") from None
    start, unmatched = 0, dict[Row, int]()
    for index, pair in enumerate(zip(*orders, strict=True), 1):
        for row, step in zip(pair, (1, -1), strict=True):
            if count := unmatched.pop(row, 0) + step:
                unmatched[row] = count
        if not unmatched:
            if Counter(given[start:index]) != Counter(wanted[start:index]):
                return False
            start = index
    return True


def _end_of_ordering(query: str) -> int | None:
    """Where the terms of the outermost ORDER BY end, if there is one."""
    depth, is_ordered = 0, False
    for token in _TOKEN.finditer(query):
        word = token[0].upper()
        depth += (word == "(") - (word == ")")
        if not depth and is_ordered and word in ("LIMIT", ";"):
            return token.start()
        is_ordered |= not depth and word == "ORDER"
    return len(query) if is_ordered else None


def _shown(row: Row) -> str:
    return shorten(f"({', '.join('NULL' if value is None else repr(value) for value in row)})", 200)


def _refuse_unfit(spec: CheckSpec) -> str:
    if "db" not in spec.options:
        return "'sql' needs 'db', the SQLite file that the queries read"
    if not os.path.isfile(spec.options["db"]):  # noqa: PTH113 (Path raises on a long name.)
        return f"there is no file {quoted(shown_path(Path(spec.options['db'])))}"
    if not refuse_blank(spec):
        with _opened(spec.options["db"]) as db:
            try:
                _rows(db, f"EXPLAIN {spec.value}", 0, _TIMEOUT)
            except _Failed as error:
                return f"the expected query {error}"
    return refuse_blank(spec)


CHECKS = {
    "sql": Check(
        sql,
        _refuse_unfit,
        value=typed("string", "Passes when the answer's query gives the same rows as this one."),
        options={
            "db": typed(
                "string",
                "The SQLite file that both queries read. In a suite's check, a template.",
                minLength=1,
            ),
            "timeout": defined("duration", "The query fails when it takes longer. Default 10s."),
        },
        paths=("db",),
    ),
}
