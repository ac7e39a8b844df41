"""The limits on calls to one endpoint, shared by every target that uses it."""

import asyncio
import heapq

from evalrun.targets.ledger import Ledger
from evalrun.targets.refusals import Refusals
from evalrun.targets.throughput import MOST, NEAR_DEADLINE, Throughput


class Pace:
    """Slots for calls in flight, and their spacing in time. With no `cap` the slots adapt."""

    def __init__(self, cap: int | None, rpm: float | None, tpm: float | None) -> None:
        self.refusals = Refusals(cap or MOST)
        self._throughput = None if cap else Throughput()
        self._rpm = rpm
        self.tpm = tpm
        self._taken = 0
        self._in_flight = 0
        self._queue: list[tuple[int, asyncio.Future[None]]] = []
        self._turn = asyncio.Lock()
        self._next_call = 0.0
        self._tokens_due = 0.0  # When the tokens used so far will have been earned.

    @property
    def slots(self) -> int:
        accepted = int(self.refusals.limit)
        return min(accepted, self._throughput.limit) if self._throughput else accepted

    async def acquire(self, number: int) -> None:
        """Take a slot. The lowest `number` goes first, so a retry never waits behind new calls."""
        if self._taken < self.slots and not self._queue:
            self._taken += 1
            return
        granted = asyncio.get_running_loop().create_future()
        heapq.heappush(self._queue, (number, granted))
        try:
            await granted
        except asyncio.CancelledError:
            if not granted.cancelled():
                self.release()
            raise

    def release(self) -> None:
        self._taken -= 1
        while self._queue and self._taken < self.slots:
            _, granted = heapq.heappop(self._queue)
            if not granted.cancelled():
                self._taken += 1
                granted.set_result(None)

    async def wait_turn(self, tokens: int, ledger: Ledger) -> None:
        """Spread calls evenly: servers enforce a limit a minute over much shorter spans."""
        if not (self._rpm or self.tpm):
            return
        clock = asyncio.get_running_loop().time
        async with self._turn:
            while (wait := max(self._next_call, self._tokens_due) - clock()) > 0:
                await ledger.sleep(wait)
            self._next_call = clock() + (60 / self._rpm if self._rpm else 0)
            self._tokens_due = clock()
            self.use_tokens(tokens)

    def use_tokens(self, tokens: int) -> None:
        if self.tpm:
            self._tokens_due += 60 * tokens / self.tpm

    def sent(self) -> int | None:
        """Count a call that goes out now. What it returns goes to `ended`."""
        self._in_flight += 1
        self.refusals.sent(self.slots)
        return self._throughput.sent(self._in_flight) if self._throughput else None

    def ended(self, round_: int | None, latency: float, timeout: float, *, answered: bool) -> None:
        if answered:
            self.refusals.answered()
        if self._throughput and latency > timeout * NEAR_DEADLINE:
            self._throughput.overloaded(self._in_flight)
        elif self._throughput:
            self._throughput.ended(round_, latency if answered else None, timeout)
        self._in_flight -= 1

    def refused(self) -> None:
        self.refusals.refused(self.slots)
