"""Cases kept as bytes, on disk once they are many, so that memory does not grow with a suite."""

import io
import threading
import weakref
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import IO, overload

import msgspec

from evalrun.core.codec import encode_row
from evalrun.core.errors import UsageError
from evalrun.core.plan import Case

_IN_MEMORY_BYTES = 1 << 20
_AT_ONCE = 1 << 16  # Bytes.

_decode = msgspec.json.Decoder(Case).decode_lines


class Spool(Sequence[Case]):
    """Append every case, then read them."""

    def __init__(self) -> None:
        self._file: IO[bytes] = io.BytesIO()
        self._ends = array("Q", [0])
        self._unwritten = bytearray()
        self._kept: Sequence[int] | None = None
        self._lock = threading.Lock()

    def append(self, case: Case) -> None:
        data = encode_row(case)
        self._ends.append(self._ends[-1] + len(data))
        self._unwritten += data
        if len(self._unwritten) > _AT_ONCE:
            self._write()

    def _write(self) -> None:
        try:
            self._file.seek(self._ends[-1] - len(self._unwritten))  # A read may have moved it.
            self._file.write(self._unwritten)
            if self._ends[-1] > _IN_MEMORY_BYTES and isinstance(self._file, io.BytesIO):
                import tempfile

                written, self._file = self._file.getvalue(), tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, _discard, self._file)
                self._file.write(written)
            self._file.flush()  # Or a full disk would show only at the next read.
            self._unwritten.clear()
        except OSError as error:
            hint = "free some space, or point TMPDIR elsewhere"
            message = f"the cases do not fit in a temporary file: {error.strerror}"
            raise UsageError(message, hint=hint) from None

    def keep(self, indexes: Iterable[int]) -> None:
        self._kept = array("Q", indexes)

    def __len__(self) -> int:
        return len(self._ends) - 1 if self._kept is None else len(self._kept)

    def __iter__(self) -> Iterator[Case]:
        return chain.from_iterable(self._blocks()) if self._kept is None else super().__iter__()

    def _blocks(self) -> Iterator[list[Case]]:
        first, ends = 0, self._ends
        while first < len(ends) - 1:
            count = max(1, bisect_right(ends, ends[first] + _AT_ONCE) - 1 - first)
            yield self._read(first, count)
            first += count

    @overload
    def __getitem__(self, index: int) -> Case: ...

    @overload
    def __getitem__(self, index: slice) -> list[Case]: ...

    def __getitem__(self, index: int | slice) -> Case | list[Case]:
        kept = range(len(self._ends) - 1) if self._kept is None else self._kept
        if isinstance(index, slice):
            return [self._read(number)[0] for number in kept[index]]
        return self._read(kept[index])[0]

    def _read(self, number: int, count: int = 1) -> list[Case]:
        start = self._ends[number]
        with self._lock:
            if self._unwritten:
                self._write()
            self._file.seek(start)
            return _decode(self._file.read(self._ends[number + count] - start))


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # Closing tries again to write what did not fit.
        file.close()
