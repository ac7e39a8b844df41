"""The journal of paid answers, which is both the cache and what a resume goes on from."""

import sqlite3
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec import DecodeError, msgpack
from msgspec.json import Decoder
from msgspec.structs import replace

from evalrun.core.calls import Answer
from evalrun.core.codec import encode
from evalrun.store.database import connect, explained, insert, transaction

# With the usual ABORT, SQLite first copies each page of the index that changes to a temporary file,
# so that it could undo this statement alone. We undo the whole transaction.
INSERT = "INSERT OR FAIL INTO answers"
NO_RUN = 0
Row = tuple[int, str, float, bytes | bytearray]

_RESERVE = 2 << 20  # Bytes: compressed, some 30 KB for each of 200 calls in flight.

decode = Decoder(Answer).decode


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
    return replace(decode(found[0][0]), cached=not found[0][1]) if found else None


class Reserve:
    """Disk space that is held back, for the answers that arrive once the disk is full."""

    def __init__(self, path: Path) -> None:
        import shutil
        import tempfile

        # It has no name, so the space is given back however the process ends.
        self._file = tempfile.TemporaryFile(dir=path.parent, buffering=0)  # noqa: SIM115
        self._file.write(bytes(min(_RESERVE, shutil.disk_usage(path.parent).free // 4)))

    def close(self) -> None:
        self._file.close()


def set_aside(path: Path, run_id: str, rows: Iterable[Row]) -> None:
    """Keep beside the store the answers that it could not take, or as many as fit."""
    partial, packer = Path(f"{path}-{run_id}.partial"), zlib.compressobj()
    with suppress(OSError), partial.open("wb", buffering=0) as file:
        for row in rows:
            data = msgpack.encode(row)
            file.write(packer.compress(len(data).to_bytes(4) + data))
        file.write(packer.flush())
    with suppress(OSError):
        partial.rename(f"{path}-{run_id}-{time.time_ns()}.unsaved")


def take_in(connection: sqlite3.Connection, path: Path) -> None:
    """Add to the journal whatever was set aside."""
    for file in path.parent.iterdir():
        if file.suffix != ".unsaved" or not file.name.startswith(f"{path.name}-"):
            continue
        rows, at = [], 0
        # It may be cut short, or another run may have taken it in just now.
        with suppress(FileNotFoundError, zlib.error, DecodeError):
            data = zlib.decompressobj().decompress(file.read_bytes())
            while at < len(data):
                start, at = at + 4, at + 4 + int.from_bytes(data[at : at + 4])
                rows.append(msgpack.decode(data[start:at], type=tuple[int, str, float, bytes]))
        with transaction(connection):
            of_stored_run = "INSERT INTO answers SELECT key, ?, ?, ? FROM runs WHERE key = ?"
            connection.executemany(of_stored_run, [(*row[1:], row[0]) for row in rows])
        file.unlink(missing_ok=True)


class LooseJournal:
    """For calls outside any run. It opens the store just before the first one."""

    resumed = False

    def __init__(self, path: Path) -> None:
        self._path = path

    def record(self, key: str, answer: Answer) -> None:
        with explained(self._path):
            insert(self._connection, INSERT, [(NO_RUN, key, time.time(), encode(answer))])

    def recall(self, key: str, max_age: float | None, *, own: bool = False) -> Answer | None:
        with explained(self._path):
            return look_up(self._connection, key, max_age, NO_RUN - 1, resumed=False)

    def close(self) -> None:
        if "_connection" in vars(self):
            self._connection.close()

    @cached_property
    def _connection(self) -> sqlite3.Connection:
        return connect(self._path, write=True)
