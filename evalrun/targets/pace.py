"""The limits on calls to one endpoint: those written, and those learnt from its replies."""

import asyncio
import heapq
from collections import Counter, defaultdict
from math import sqrt

from msgspec import Struct

from evalrun.core.plan import Plan
from evalrun.targets.ledger import Ledger

_PROBE_AFTER = 50  # Answers for each slot won back, so 2% of calls are refused at a steady limit.
_LIFTED_AFTER = 100  # Answers in a row; slots then reopen as fast as answers come.
_MOST_RANDOM = 0.45  # A greater share of refusals is taken for a real limit.
_RARE = 0.15
_MOST_EXCESS = 8

START = 4
MOST = 200  # Each is a socket, and macOS allows a process 256 open files by default.
NEAR_DEADLINE = 0.5  # Of the timeout.

_SHORTEST_ROUND = 8  # Calls; fewer say little when the lengths of answers vary.
_AWAITED = 0.75  # Of a round's calls. The slowest would delay the verdict, and blur it.
_UNQUEUED = 1.4  # A round up to this much slower than usual counts as not queued.
_ROUNDS_BETWEEN_DIPS = 8

_LATENCY_RULES = ("max_p95_latency", "max_p95_first_token", "max_latency_increase")
_RESULTS_FOR_A_SPARE = 40  # Half of what a 95th percentile leaves out.
_JITTER = 1.1  # While latency is judged, calls up to this much slower count as not queued.
_FIRST_ALONE = 4  # Calls that show how long an answer takes.
_ROUNDS_BETWEEN_PROBES = 16
_LEAST_QUEUE = 0.005  # Seconds. Less may be this machine's own doing.


class Refusals:
    """Each refusal closes a slot, which settles on a real limit at once. Slots reopen slowly.

    A server that refuses at random would close them all. It gives itself away by going on
    refusing some calls, yet accepting most, while the limit falls far: under a real limit, that
    much less ends the refusals. They are then ignored until they outnumber the accepted calls.
    """

    def __init__(self, most: int) -> None:
        self.limit = float(most)
        self.random = False
        self._most = most
        self._calm = _LIFTED_AFTER  # Answers since the last refusal.
        self._high = 0  # The limit before the refusals now being counted.
        self._sent = 0
        self._refused = 0
        self._proof = 4  # The fewest refusals to judge by.
        self._guessed = False  # They were judged random with no slot left to close.
        self._excess = 0  # Of refused calls over accepted ones, lately.

    @property
    def at_one_slot(self) -> bool:
        """No slot is left to close, so only waiting can slow the calls further."""
        return self.limit < 2 and not self.random

    def sent(self, slots: int) -> None:
        self._sent += 1
        self._excess = max(self._excess - 1, -slots)

    def answered(self) -> None:
        self._calm += 1
        step = 1 if self.random or self._calm > _LIFTED_AFTER else 1 / _PROBE_AFTER
        self.limit = min(self.limit + step, self._most)

    def renewed(self) -> None:
        """The refusals came from a spent quota, not from too many slots, so these reopen fast."""
        self._calm = _LIFTED_AFTER

    def refused(self, slots: int) -> None:
        """A call was refused while `slots` were allowed."""
        calm, self._calm = self._calm, 0
        if self.random:
            self._excess += 2
            if self._excess < _MOST_EXCESS + slots // 4:
                return
            self.random = False
            # At the floor, waiting makes a real limit look random too. Be slower to believe it.
            if self._guessed and slots < self._high + _MOST_EXCESS:
                self._proof, slots = self._proof * 4, 1
            self._count_from(slots)
        elif calm >= _PROBE_AFTER:
            self._count_from(slots)
        self._refused += 1
        self.limit = max(1.0, slots - 1.0)
        share = self._refused / max(self._sent, self._refused)
        fallen = self.limit <= max(1, self._high / (2 if share < _RARE else 3))
        if fallen and self._refused >= self._proof:
            self.random = share < _MOST_RANDOM
            if self.random:
                self._guessed, self._excess, self.limit = self.limit < 2, 0, float(self._high)
            else:
                self._count_from(slots)

    def _count_from(self, slots: int) -> None:
        self._high, self._sent, self._refused = slots, 0, 0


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


class Timing(Struct, frozen=True):
    """What a run's gates and checks on latency can bear."""

    limit: float  # Seconds: the strictest.
    spare: int  # Calls that may be slower, and still leave every verdict as it is.


def timing_of(plan: Plan) -> Timing | None:
    """None when no verdict depends on latency."""
    suites = [suite for suite in plan.suites if suite.cases]
    found = [Timing(s.latency_limit, 0) for s in suites if s.latency_limit is not None]
    for gate in plan.thresholds:
        gated = [s for s in suites if not gate.suites or s.name in gate.suites]
        if gated and gate.rule in _LATENCY_RULES:
            results = 0 if gate.tags else min(len(s.cases) * s.repeats for s in gated)
            limit = 0.0 if gate.rule == "max_latency_increase" else gate.limit
            found.append(Timing(limit, results // _RESULTS_FOR_A_SPARE))
    return Timing(min(t.limit for t in found), min(t.spare for t in found)) if found else None


class Unqueued:
    """Keeps `limit` at what the server works on at a time, for runs that judge latency.

    It starts at one call, and adds one for each round that is no slower than those before it.
    A call too many waits for at most one answer, and is tried only if that is harmless.
    """

    def __init__(self, timing: Timing) -> None:
        self.limit = 1
        self._timing = timing
        self._ceiling = MOST
        self._slowest = 0.0
        self._until_verdict = _FIRST_ALONE
        self._warm = False
        # Of latencies, by the limit under which their calls were sent.
        self._counts: Counter[int] = Counter()
        self._sums: defaultdict[int, float] = defaultdict(float)
        self._squares: defaultdict[int, float] = defaultdict(float)

    def sent(self, load: int) -> int | None:
        return self.limit if load >= self.limit else None

    def ended(self, round_: int | None, latency: float | None, timeout: float) -> None:
        if latency is None or round_ is None:
            return
        if not self._warm:  # The first call also connects, or loads a model.
            self._warm = True
            return
        self._slowest = max(self._slowest, latency)
        self._counts[round_] += 1
        self._sums[round_] += latency
        self._squares[round_] += latency**2
        if round_ == self.limit:
            self._until_verdict -= 1
            if not self._until_verdict:
                self._judge()

    def overloaded(self, load: int) -> None:
        self._ceiling = self.limit = max(1, self.limit - 1)

    def _judge(self) -> None:
        level, rounds = self.limit, 1
        lower = range(1, max(1, level * 3 // 4) + 1)
        count = sum(self._counts[each] for each in lower)
        usual = sum(self._sums[each] for each in lower) / count
        spread = sqrt(max(0.0, sum(self._squares[each] for each in lower) / count - usual**2))
        chance = spread * sqrt(1 / count + 1 / self._counts[level])
        excess = self._sums[level] / self._counts[level] - usual * _JITTER
        roomy = 2 * self._slowest <= self._timing.limit
        # Near the gate's limit, a doubt counts as a queue.
        if level > 1 and excess > (chance / 2 if roomy else -chance):
            self.limit, rounds = level - 1, _ROUNDS_BETWEEN_PROBES // (2 if roomy else 1)
            if excess > 3 * chance + _LEAST_QUEUE:
                self._ceiling = self.limit
        elif roomy or level < self._timing.spare:
            self.limit = min(level + 1, self._ceiling)
        self._until_verdict = rounds * self.limit


class Pace:
    """Slots for calls in flight, and their spacing in time.

    The slots adapt with no `cap`, and below it with a `timing`.
    """

    def __init__(
        self, cap: int | None, rpm: float | None, tpm: float | None, timing: Timing | None = None
    ) -> None:
        self.refusals = Refusals(cap or MOST)
        self._throughput = Unqueued(timing) if timing else None if cap else Throughput()
        self._rpm = rpm
        self.tpm = tpm
        self.is_spaced = bool(rpm or tpm)
        self._taken = 0
        self.in_flight = 0
        self._queue: list[tuple[int, asyncio.Future[None]]] = []
        self._turn = asyncio.Lock()
        self._next_call = 0.0
        self._tokens_due = 0.0  # When the tokens used so far will have been earned.

    @property
    def slots(self) -> int:
        accepted = int(self.refusals.limit)
        return min(accepted, self._throughput.limit) if self._throughput else accepted

    @property
    def idle(self) -> int:
        """The slots that nobody has, or waits for."""
        idle = self.slots - self._taken - len(self._queue)
        return idle if idle > 0 else 0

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
        if not self.is_spaced:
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
        self.in_flight += 1
        self.refusals.sent(self.slots)
        return self._throughput.sent(self.in_flight) if self._throughput else None

    def ended(self, round_: int | None, latency: float, timeout: float, *, answered: bool) -> None:
        if answered:
            self.refusals.answered()
        if self._throughput and latency > timeout * NEAR_DEADLINE:
            self._throughput.overloaded(self.in_flight)
        elif self._throughput:
            self._throughput.ended(round_, latency if answered else None, timeout)
        self.in_flight -= 1

    def refused(self) -> None:
        self.refusals.refused(self.slots)
