"""How many calls at once are of use to a server that queues the rest."""

from math import sqrt

START = 4
MOST = 200  # Each is a socket, and macOS allows a process 256 open files by default.
NEAR_DEADLINE = 0.5  # Of the timeout.

_SHORTEST_ROUND = 8  # Calls; fewer say little when the lengths of answers vary.
_AWAITED = 0.75  # Of a round's calls. The slowest would delay the verdict, and blur it.
_UNQUEUED = 1.4  # A round up to this much slower than usual counts as not queued.
_ROUNDS_BETWEEN_DIPS = 8


class Throughput:
    """Keeps `limit` at twice the calls that the server works on at a time, as TCP BBR does.

    A round of calls that is no slower than usual doubles the limit. One that takes twice as long
    had half its calls in a queue, or else longer answers; a round at a third of the limit,
    a dip, tells which.
    """

    def __init__(self) -> None:
        self.limit = START
        self._round = 0
        self._members = 0
        self._peak = 0
        self._latencies: list[float] = []
        self._unqueued = 0.0  # Seconds,
        self._weight = 0.0  # and how many answers say so.
        self._dipping = False
        self._until_dip = 2

    def sent(self, load: int) -> int | None:
        """The round that a call belongs to, if any. `load` calls are now in flight."""
        self._peak = max(self._peak, load)
        if self._members >= self._size:
            return None
        self._members += 1
        return self._round

    def ended(self, round_: int | None, latency: float | None, timeout: float) -> None:
        """`latency` is None for a call that failed."""
        if round_ != self._round:
            return
        if latency is None:
            self._members -= 1
            return
        self._latencies.append(latency)
        if len(self._latencies) >= _AWAITED * self._size:
            before = self.limit
            self._judge(sum(self._latencies) / len(self._latencies), self._latencies)
            # Should every added call only queue, all must still end well within the deadline.
            bearable = int(self._peak * timeout * NEAR_DEADLINE / (max(self._latencies) or 1e-9))
            self.limit = min(self.limit, max(before, bearable))
            self._next_round()

    def overloaded(self, load: int) -> None:
        """A call came close to its deadline, which a queue at the server counts against."""
        self.limit = max(min(self.limit, START), min(self.limit, load) * 3 // 4)
        self._next_round()

    @property
    def _size(self) -> int:
        return max(_SHORTEST_ROUND, self.limit)

    def _next_round(self) -> None:
        self._round += 1
        self._members = self._peak = 0
        self._latencies.clear()

    def _judge(self, latency: float, latencies: list[float]) -> None:
        answers = len(latencies)
        if self._dipping:
            self._weight, self._dipping = 0.0, False
        # Where answers vary in length, two means of a few differ by chance.
        variation = sqrt(sum((each - latency) ** 2 for each in latencies) / answers) / (
            latency or 1
        )
        chance = variation * sqrt(1 / answers + 1 / (self._weight or 1))
        if not self._weight or latency <= self._unqueued * (_UNQUEUED + 2 * chance):
            self._weight = self._weight / 2 + answers
            self._unqueued += (latency - self._unqueued) * answers / self._weight
            self.limit = max(self.limit, min(2 * self._peak, MOST))
            return
        self._until_dip -= 1
        useful = round(2 * self._peak * self._unqueued / latency)
        if not self._until_dip:
            self._dipping, self._until_dip = True, _ROUNDS_BETWEEN_DIPS
            useful = self._peak // 3
        self.limit = max(2, min(useful, MOST))
