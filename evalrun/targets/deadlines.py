"""The deadlines of one target's calls, on one timer. A timer for each is a tenth of a call."""

import asyncio
from itertools import takewhile


class Deadlines:
    """All are as long, so they fall due in the order in which they were set."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._due: dict[asyncio.Timeout, float] = {}
        self._timer: asyncio.TimerHandle | None = None

    def set(self, limit: asyncio.Timeout, began: float) -> None:
        """`limit` has been entered with no time. `began` is on the event loop's clock."""
        self._due[limit] = began + self._seconds
        if self._timer is None:
            self._wait()

    def clear(self, limit: asyncio.Timeout) -> None:
        self._due.pop(limit, None)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _wait(self) -> None:
        if (first := next(iter(self._due.values()), None)) is None:
            self._timer = None
        else:
            self._timer = asyncio.get_running_loop().call_at(first, self._expire, first)

    def _expire(self, due: float) -> None:
        now = max(due, asyncio.get_running_loop().time())  # A timer may ring a tick early.
        for limit in list(takewhile(lambda each: self._due[each] <= now, self._due)):
            limit.reschedule(self._due.pop(limit))
        self._wait()
