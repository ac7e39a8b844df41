"""Servers of known capacity on a simulated clock, so that an hour of pacing takes a moment."""

import asyncio
import random
import selectors
from unittest import mock

from evalrun import providers
from evalrun.core.calls import Answer, Usage
from evalrun.core.errors import TargetError
from tests.targets.harness import model, open_targets, question

ROUND_TRIP = 0.02


class _SkippingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits on another"
        self.now += timeout
        return []


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.skipping = _SkippingSelector()
        super().__init__(self.skipping)

    def time(self):
        return self.skipping.now


class Simulated:
    """It refuses calls beyond `allows` at once or `rate` a second, and queues beyond `works_on`."""

    keeps_time = False

    def __init__(
        self,
        *,
        latency=1.0,
        spread=0.0,
        allows=None,
        works_on=None,
        rate=None,
        burst=1,
        retry_after=None,
        faults=(),
        seed=0,
    ):
        self.latency, self.spread, self.allows, self.rate = latency, spread, allows, rate
        self.burst, self.retry_after, self.faults = burst, retry_after, faults
        self.workers = asyncio.Semaphore(works_on or 10**6)
        self.random = random.Random(seed)
        self.allowance, self.refilled = burst, 0.0
        self.in_flight = self.most_in_flight = self.refused = 0
        self.arrivals, self.answers, self.waits = [], [], []

    async def ask(self, request):
        now = asyncio.get_running_loop().time()
        self.arrivals.append(now)
        await asyncio.sleep(ROUND_TRIP / 2 * self.random.uniform(0.8, 1.2))
        try:
            self._admit()
            await self._work()
        finally:
            await asyncio.sleep(ROUND_TRIP / 2)
        self.answers.append(asyncio.get_running_loop().time())
        return Answer(text=request.last_user_text, usage=Usage(input=10, output=90))

    async def aclose(self):
        pass

    def _admit(self):
        for share, flags in self.faults:
            if self.random.random() < share:
                raise TargetError("a fault", **flags)
        if self.rate:
            now = asyncio.get_running_loop().time()
            self.allowance = min(self.burst, self.allowance + (now - self.refilled) * self.rate)
            self.refilled = now
        if self.in_flight == self.allows or (self.rate and self.allowance < 1):
            self.refused += 1
            raise TargetError("HTTP 429", throttled=True, retry_after=self.retry_after)
        self.allowance -= 1

    async def _work(self):
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            clock = asyncio.get_running_loop().time
            came = clock()
            async with self.workers:
                self.waits.append(clock() - came)
                factor = self.random.lognormvariate(-(self.spread**2) / 2, self.spread)
                await asyncio.sleep(self.latency * factor)
        finally:
            self.in_flight -= 1


def simulate(server, cases, timing=None, **settings):
    """Ask `cases` questions as the engine would. Gives the seconds taken, and the errors."""
    spec = model("m", "http://127.0.0.1:9/v1", **settings)
    errors = []

    async def ask(target, number):
        try:
            await target.ask(question(str(number)))
        except TargetError as error:
            errors.append(error)

    async def run():
        async with open_targets([spec], timing=timing) as targets:
            running = set()
            for number in range(cases):
                while len(running) >= targets.width:
                    _, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                running.add(asyncio.create_task(ask(targets.get(spec), number)))
            await asyncio.gather(*running)
        return asyncio.get_running_loop().time()

    with (
        mock.patch.object(providers, "create", lambda spec: server),
        mock.patch("evalrun.targets.caller.random", random.Random(server.random.random())),
        asyncio.Runner(loop_factory=_Loop) as runner,
    ):
        return runner.run(run()), errors
