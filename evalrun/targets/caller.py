"""Buying one answer: a slot, the budget, a deadline, and further attempts."""

import asyncio
import math
import random
from collections import defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from evalrun import providers
from evalrun.core.calls import Answer, Request, Usage
from evalrun.core.errors import TargetError
from evalrun.core.plan import TargetSpec
from evalrun.core.steps import joined
from evalrun.targets.deadlines import Deadlines
from evalrun.targets.failures import Breaker, Failure, Overdue
from evalrun.targets.ledger import Context
from evalrun.targets.pace import Pace
from evalrun.targets.prices import PriceList, input_tokens
from evalrun.targets.specs import is_observed

FIRST_WAIT = 0.25  # Seconds; it doubles with each attempt.
LONGEST_WAIT = 8.0
LONGEST_RETRY_AFTER = 120.0
_THROTTLED = 3  # How much longer to wait for a rate limit than for a passing fault.
QUOTA_PERIOD = 62.0  # Seconds, after which a limit a minute has surely been renewed.
_PATIENT = 4  # Retries, as by default. A target that is given fewer is meant to fail soon.
_OUT_OF_QUOTA = 1.0  # Seconds of nothing but refusals, which a limit on slots would not cause.
_UNKNOWN_DEEDS = Answer(unreported=("tool_calls",))


class Caller:
    """Makes the real calls of one model API, service or function."""

    def __init__(
        self, spec: TargetSpec, description: providers.Description, pace: Pace, context: Context
    ) -> None:
        self.prices = PriceList(spec.price, description.vendor)
        self._spec = spec
        self._is_api = description.kind == "api"
        self._pace = pace
        self._context = context
        self._provider: providers.Provider | None = None
        # By model, since cases may name their own.
        self._breakers: defaultdict[str, Breaker] = defaultdict(Breaker)
        self._deadlines = Deadlines(spec.timeout)
        self._usual_output = 0
        self._ready = False
        self._observed = None
        if is_observed(spec):
            from evalrun.targets.observed import ObservedApp

            self._observed = ObservedApp(spec, pace, context)

    async def aclose(self) -> None:
        self._deadlines.close()
        if self._provider:
            await self._provider.aclose()

    async def buy(self, request: Request, keep: Callable[[Answer], None]) -> Answer:
        """The answer with its cost. `keep` gets it first, the moment it arrives."""
        context, pace, breaker = self._context, self._pace, self._breakers[request.model]
        number = next(context.call_numbers)
        attempts = timeouts = 0
        retries_left, answers = self._spec.retries, breaker.answers
        patient = retries_left >= _PATIENT
        failed: list[TargetError] = []
        while True:
            self._check(breaker)
            await pace.acquire(number)
            try:
                attempts += 1
                if not self._ready:
                    await self._prepare()
                if self._observed:
                    ending = await self._observe(request, breaker, keep, failed)
                else:
                    ending = await self._attempt(request, breaker, keep)
                if isinstance(ending, Answer):
                    return ending
                error, latency = ending
                failed.append(error)
                timeouts += isinstance(error, Overdue)
                if error.throttled and patient:
                    # Calls sent beside this one may have taken all that the limit had renewed.
                    while not retries_left and breaker.in_flight and breaker.answers == answers:
                        await context.ledger.sleep(FIRST_WAIT)
                    if breaker.answers > answers:  # It lets calls through, so this one will pass.
                        retries_left = max(retries_left, _PATIENT)
                answers = breaker.answers
                # A second timeout is rarely chance, and each one is slow and may be billed.
                if not error.retry or not retries_left or timeouts > 1:
                    raise self._give_up(failed, latency, breaker)
                retries_left -= 1
                since = breaker.throttled_since if patient and not retries_left else None
                wait = self._wait_before_retry(error, attempts, since)
                context.ledger.retries += 1
                if error.throttled and pace.refusals.at_one_slot:
                    await context.ledger.sleep(wait)  # In its slot, so that all others wait too.
                    continue
            finally:
                pace.release()
            context.resting += 1
            try:
                await context.ledger.sleep(wait)
            finally:
                context.resting -= 1

    async def _prepare(self) -> None:
        if self._provider is None:
            self._provider = providers.create(self._spec)
            self.prices.prepare()
        if "start" in self._spec.settings:
            await self._provider.start(self._observed.variables() if self._observed else {})
        self._ready = True

    async def _attempt(
        self, request: Request, breaker: Breaker, keep: Callable[[Answer], None]
    ) -> Answer | tuple[TargetError, float]:
        pace, ledger = self._pace, self._context.ledger
        self._check(breaker)
        tokens = input_tokens(request) + self._usual_output if pace.tpm else 0
        if pace.is_spaced:
            await pace.wait_turn(tokens, ledger)
        reserved = None
        if ledger.budget is not None:
            least = await self.prices.expected(Usage(input=input_tokens(request)), request)
            reserved = await ledger.reserve(self, least or 0.0)
        try:
            self._check(breaker)
            ending, latency = await self._send(request, breaker)
            if isinstance(ending, TargetError):
                if ending.billed:
                    ending.billed = await self._pay(ending.billed, request)
                return ending, latency
            answer = replace(ending, latency=latency)
            keep(answer)
            if answer.usage:
                self._usual_output = (self._usual_output + answer.usage.output) // 2
                pace.use_tokens(answer.usage.input + answer.usage.output - tokens)
            return await self._pay(answer, request)
        finally:
            if reserved is not None:
                ledger.release(self, reserved)

    async def _observe(
        self,
        request: Request,
        breaker: Breaker,
        keep: Callable[[Answer], None],
        failed: list[TargetError],
    ) -> Answer | tuple[TargetError, float]:
        """An attempt in which the app's model calls, and not the app, are paced and paid for."""
        assert self._observed
        self._check(breaker)
        ending, latency, paid = await self._observed.ask(request, lambda r: self._send(r, breaker))
        if isinstance(ending, TargetError):
            if ending.billed and not paid:
                ending.billed = await self._pay(ending.billed, request)
            return ending, latency
        answer = ending if paid else await self._pay(ending, request)
        if earlier := [error.billed for error in failed if error.billed]:
            answer = joined(answer, [*earlier, answer])
        keep(answer := replace(answer, latency=latency))
        return answer

    async def _send(self, request: Request, breaker: Breaker) -> tuple[Answer | TargetError, float]:
        assert self._provider
        pace, timeout, clock = self._pace, self._spec.timeout, asyncio.get_running_loop().time
        began = clock()
        round_ = pace.sent()
        attempt = breaker.sent()
        breaker.in_flight += 1
        ending: Answer | TargetError | None = None
        try:
            if self._provider.keeps_time:
                ending = await self._provider.ask(request)
            else:
                async with asyncio.timeout(None) as limit:
                    self._deadlines.set(limit, began)
                    try:
                        ending = await self._provider.ask(request)
                    finally:
                        self._deadlines.clear(limit)
        except TimeoutError:
            ending = Overdue(f"timed out after {timeout:g}s", retry=self._is_api)
        except TargetError as error:
            ending = error
        finally:
            breaker.in_flight -= 1
            latency = clock() - began
            if self._provider.keeps_time and isinstance(ending, Answer):
                latency = ending.latency or 0.0
            pace.ended(round_, latency, timeout, answered=isinstance(ending, Answer))
        if isinstance(ending, Answer):
            if began - (breaker.throttled_since or began) > _OUT_OF_QUOTA:
                pace.refusals.renewed()
            breaker.answered()
        else:
            breaker.failed(attempt)
            if ending.throttled:
                pace.refused()
                if breaker.throttled_since is None:
                    breaker.throttled_since = clock()
            if (ending.retry_after or 0) > LONGEST_RETRY_AFTER:
                asks = f"it asks for a wait of {ending.retry_after:,.0f}s, which is too long"
                ending = TargetError(f"{ending}; {asks}", fatal=True)
        return ending, latency

    async def _pay(self, answer: Answer, request: Request) -> Answer:
        answer = await self.prices.priced(answer, request.model)
        ledger, name = self._context.ledger, self._spec.name
        ledger.bought(self, answer)
        if answer.cost is None and ledger.budget is not None:
            if self._is_api:
                ledger.stop_for_unknown_cost(name, answer)
            else:
                unknown = f"{name} states no cost, so the budget does not cover it"
                self._context.say(f"cost of {name}", unknown, quiet_for=math.inf)
        return answer

    def _check(self, breaker: Breaker) -> None:
        self._context.ledger.check()
        if breaker.broken:
            raise Failure(breaker.broken, passing=breaker.passing)

    def _wait_before_retry(self, error: TargetError, attempts: int, since: float | None) -> float:
        """`since` is given before a last attempt, which must outlast the limit that began then."""
        wait = min(FIRST_WAIT * 2 ** min(attempts - 1, 16), LONGEST_WAIT) * random.uniform(0.5, 1.5)
        if error.retry_after is not None:
            wait = max(wait, error.retry_after * random.uniform(1, 1.1))
        elif error.throttled:
            wait *= 1 if self._pace.refusals.random else _THROTTLED
            if since is not None:
                wait = max(wait, since + QUOTA_PERIOD - asyncio.get_running_loop().time())
        name = self._spec.name
        self._context.say(f"retry of {name}", f"{name}: {error}; retrying in {wait:.1f}s")
        return wait

    def _give_up(self, failed: list[TargetError], latency: float, breaker: Breaker) -> Failure:
        error, attempts = failed[-1], len(failed)
        message = str(error)
        if not error.billed:
            self._context.ledger.failed()
        if not breaker.broken and breaker.trips_on(error):
            breaker.broken, breaker.passing = message, error.retry
            name = self._spec.name
            self._context.say(f"end of {name}", f"{name} is not called again: {message}")
        tried = f" ({attempts} attempts)" if attempts > 1 and not breaker.broken else ""
        # A model API refuses a request for what it holds. A key or a quota can be mended.
        lasting = self._is_api and getattr(error, "status", 0) in (400, 413, 422)
        lasting = lasting and not (error.retry or error.fatal)
        return Failure(
            message + tried,
            latency=latency,
            billed=error.billed,
            lasting=lasting,
            passing=error.retry,
            done=None if self._is_api else _done_before(failed),
        )


def _done_before(failed: list[TargetError]) -> Answer | None:
    """An app may have acted before it failed, unless it was not reached, or was too busy."""
    begun = [
        error for error in failed if error.billed or not (error.unreachable or error.throttled)
    ]
    parts = [e.billed if e.billed and e.billed.steps else _UNKNOWN_DEEDS for e in begun]
    return joined(Answer(finish_reason="stop"), parts) if parts else None
