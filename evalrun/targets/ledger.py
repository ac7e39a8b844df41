"""What all the targets of a run share: what it has bought, and whether it may buy more."""

import asyncio
import time
from collections.abc import Callable, Hashable
from itertools import count
from typing import TYPE_CHECKING

from evalrun.core.calls import Answer, Journal
from evalrun.core.errors import Stopped
from evalrun.core.numbers import dollars, limit_of
from evalrun.core.options import Calling
from evalrun.core.results import Spend
from evalrun.core.secrets import mask_message

if TYPE_CHECKING:
    from evalrun.observe.watch import Observer

_ROUNDING = 1e-12

_QUIET_SECONDS = 15.0


class Ledger:
    """Counts real calls, keeps them within the budget, and ends them when the run stops."""

    def __init__(self, budget: float | None) -> None:
        self.budget = budget
        self.stopped = ""
        self.cached = 0
        self.retries = 0
        self._calls = 0
        self._unpriced = 0
        self._cost = 0.0
        self._stopping = asyncio.Event()
        self._settled = asyncio.Event()
        self._dearest: dict[Hashable, float] = {}  # The most that one call has cost, by buyer.
        self._reserved: list[tuple[Hashable, float]] = []

    @property
    def spend(self) -> Spend:
        return Spend(
            calls=self._calls,
            cached=self.cached,
            retries=self.retries,
            cost=self._cost,
            unpriced=self._unpriced,
        )

    def stop(self, reason: str) -> None:
        self.stopped = self.stopped or reason
        self._stopping.set()
        self._settled.set()

    def check(self) -> None:
        if self.stopped:
            raise Stopped(self.stopped)

    async def sleep(self, seconds: float) -> None:
        """Wait, but raise Stopped as soon as the run stops."""
        try:
            async with asyncio.timeout(seconds):
                await self._stopping.wait()
        except TimeoutError:
            return
        self.check()

    async def reserve(self, buyer: Hashable, least: float) -> float:
        """Set aside what a call may cost: `least`, or as much as the buyer's dearest so far.

        Raises Stopped when that no longer fits the budget. Each buyer's first call goes alone,
        since nothing is known of its cost.
        """
        assert self.budget is not None
        while True:
            self.check()
            expected = max(least, self._dearest.get(buyer, 0.0))
            left = self.budget - self._cost - sum(amount for _, amount in self._reserved)
            scouting = any(other not in self._dearest for other, _ in self._reserved)
            fits = expected <= left + _ROUNDING
            if fits and not (scouting and buyer not in self._dearest):
                self._reserved.append((buyer, expected))
                return expected
            if self._reserved:
                self._settled.clear()
                await self._settled.wait()
            else:
                self.stop(f"the budget of {limit_of(dollars, self.budget)} allows no further call")

    def release(self, buyer: Hashable, amount: float) -> None:
        self._reserved.remove((buyer, amount))
        self._settled.set()

    def stop_for_unknown_cost(self, who: str, answer: Answer) -> None:
        why = "has no known price; set `price`" if answer.usage else "reports no token counts"
        self.stop(f"the budget cannot be kept: {who} {why}")

    def failed(self) -> None:
        """A call that ended with neither an answer nor a bill."""
        self._calls += 1

    def bought(self, buyer: Hashable, answer: Answer) -> None:
        self._calls += 1
        if answer.cost is None:
            self._unpriced += 1
        else:
            self._cost += answer.cost
        self._dearest[buyer] = max(self._dearest.get(buyer, 0.0), answer.cost or 0.0)


class Context:
    def __init__(
        self,
        journal: Journal,
        notify: Callable[[str], None],
        options: Calling,
    ) -> None:
        self.journal = journal
        self.ledger = Ledger(options.get("budget"))
        self.options = options
        self.paths_changed = 0.0  # See AppSources.
        self.call_numbers = count()
        self.resting = 0  # Calls that are waiting to be tried again.
        self.observer: Observer | None = None
        # Under --against: by the name of each old target, today's that it is compared with.
        self.paired: dict[str, str] = {}
        # Model calls that both halves of a pair get: those under way, and those that hold a secret.
        self.buying: dict[str, asyncio.Event] = {}
        self.unstorable: dict[str, Answer] = {}
        self._notify = notify
        self._quiet_until: dict[str, float] = {}

    def say(self, topic: str, message: str, *, quiet_for: float = _QUIET_SECONDS) -> None:
        """Tell the user, then keep quiet on that topic for a while."""
        now = time.monotonic()
        if now >= self._quiet_until.get(topic, 0.0):
            self._quiet_until[topic] = now + quiet_for
            self._notify(mask_message(message))
