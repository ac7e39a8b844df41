"""The journal of paid answers, which is both the cache and what a resume goes on from."""

import sqlite3
import time
from functools import cached_property
from pathlib import Path

from msgspec.json import Decoder
from msgspec.structs import replace

from evalrun.core.calls import Answer
from evalrun.core.codec import encode
from evalrun.store.database import connect, explained

INSERT = "INSERT INTO answers VALUES (?, ?, ?, ?)"
NO_RUN = 0

_answer = Decoder(Answer).decode


def look_up(
    connection: sqlite3.Connection, key: str, max_age: float | None, run: int, *, resumed: bool
) -> Answer | None:
    """The answer of `run` itself if it was resumed, else another run's within `max_age`."""
    since = float("inf") if max_age is None else time.time() - max_age
    found = connection.execute(
        "SELECT answer, run = :run AS own FROM answers WHERE key = :key"
        " AND CASE WHEN run = :run THEN :resumed ELSE at >= :since END"
        " ORDER BY own DESC, at DESC LIMIT 1",
        {"key": key, "run": run, "since": since, "resumed": resumed},
    ).fetchall()
    return replace(_answer(found[0][0]), cached=not found[0][1]) if found else None


class LooseJournal:
    """For calls outside any run. It opens the store just before the first one."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def record(self, key: str, answer: Answer) -> None:
        with explained(self._path):
            self._connection.execute(INSERT, (NO_RUN, key, time.time(), encode(answer)))

    def recall(self, key: str, max_age: float | None) -> Answer | None:
        with explained(self._path):
            return look_up(self._connection, key, max_age, NO_RUN - 1, resumed=False)

    def close(self) -> None:
        if "_connection" in vars(self):
            self._connection.close()

    @cached_property
    def _connection(self) -> sqlite3.Connection:
        return connect(self._path, write=True)
