"""How many calls at once are of use to a server that queues the rest."""

START = 4
MOST = 200  # Each is a socket, and macOS allows a process 256 open files by default.

_SHORTEST_ROUND = 8  # Answers; fewer say little when their lengths vary.
_UNQUEUED = 1.4  # A round up to this much slower than usual counts as not queued.
_ROUNDS_BETWEEN_DIPS = 8


class Throughput:
    """Keeps `limit` at twice the calls that the server works on at a time, as TCP BBR does.

    That number is the rate of answers times the unqueued latency, so the limit doubles each
    round until the rate stops rising. A slower round may mean longer answers and no queue at
    all; a round at a third of the limit, a dip, tells which.
    """

    def __init__(self) -> None:
        self.limit = START
        self._load = 0
        self._changed = 0.0
        self._busy = 0.0  # Call-seconds in this round.
        self._answers = 0
        self._began = 0.0
        self._unqueued = 0.0  # Seconds an answer,
        self._weight = 0.0  # and how many answers say so.
        self._dipping = False
        self._until_dip = 2

    def load_changed(self, change: int, now: float) -> None:
        self._busy += self._load * (now - self._changed)
        self._load += change
        self._changed = now
        if not self._busy and not self._answers:
            self._began = now

    def answered(self, now: float) -> None:
        if self._load >= self.limit:  # Still draining from a higher limit.
            self._begin_round(now)
            return
        self._answers += 1
        if self._answers >= max(_SHORTEST_ROUND, self.limit) and now > self._began:
            # Little's law. Timing single calls would favour the quick ones, which end first.
            self._end_round(self._busy / self._answers, self._answers / (now - self._began))
            self._begin_round(now)

    def overloaded(self) -> None:
        """A call came close to its deadline, which a queue at the server counts against."""
        self.limit = max(min(self.limit, START), min(self.limit, self._load + 1) * 3 // 4)

    def _begin_round(self, now: float) -> None:
        self._busy, self._answers, self._began = 0.0, 0, now

    def _end_round(self, latency: float, rate: float) -> None:
        if self._dipping:
            self._weight, self._dipping = 0.0, False
        queued = self._weight and latency > self._unqueued * _UNQUEUED
        if not queued:
            self._weight = self._weight / 2 + self._answers
            self._unqueued += (latency - self._unqueued) * self._answers / self._weight
        useful = round(2 * rate * self._unqueued)
        if queued:
            self._until_dip -= 1
            if not self._until_dip:
                self._dipping, self._until_dip = True, _ROUNDS_BETWEEN_DIPS
                useful = self.limit // 3
            self.limit = max(2, min(useful, MOST))
        else:
            self.limit = max(self.limit, min(useful, 2 * self.limit, MOST))
