"""An observed app's model calls: each is paced, kept within the budget and paid for, or replayed.

The app always runs, so nothing of it can be stale. Only a request that is the same, byte for byte,
in the same case and repeat, gets an earlier reply.
"""

import asyncio
import math
import re
from collections.abc import Awaitable, Callable, Hashable

from msgspec import Struct
from msgspec.structs import replace

from evalrun import workers
from evalrun.core.calls import Answer, Request, Usage
from evalrun.core.errors import Stopped, TargetError, UsageError
from evalrun.core.plan import TargetSpec
from evalrun.core.secrets import holds_secret, remember_if_secret
from evalrun.observe.calls import KEY_IN_QUERY, Call, Reply
from evalrun.observe.relay import Refusal, relay_of
from evalrun.observe.watch import Observer, Shared, Watch
from evalrun.providers.access import SIGN_IN_HEADERS
from evalrun.targets.ledger import Context
from evalrun.targets.pace import Pace
from evalrun.targets.prices import CHARACTERS_PER_TOKEN, PriceList
from evalrun.targets.reuse import max_age
from evalrun.workers.commands import environment_in, folders_of

Ending = tuple[Answer | TargetError, float]  # With the seconds that it took.

_REPLAYED_HEADERS = ("content-type", "x-request-id", "request-id")
_INLINE_DATA = re.compile(rb"[A-Za-z0-9+/]{1000,}")


class ObservedApp:
    """Asks one target's app, and watches it."""

    def __init__(self, spec: TargetSpec, pace: Pace, context: Context) -> None:
        if workers.current().remote:
            why = f"'{spec.name}' cannot be observed on a Dask cluster: the relay is on loopback"
            raise UsageError(why, spec.place, "run it without --dask, or in shards")
        self.spec, self.pace, self.context = spec, pace, context
        self.max_age = max_age(spec, context, is_app=False)
        self.usual_output = 0
        self._prices: dict[str | None, PriceList] = {}
        if context.observer is None:
            context.observer = Observer(
                relay_of(workers.current()),
                self._payer_of_no_case,
                lambda text: context.say(text, text, quiet_for=math.inf),
            )
        self.observer: Observer = context.observer
        self.shared: Shared | None = None
        if "function" in spec.settings:
            self.shared = self.observer.workers
        elif "url" in spec.settings:
            self.shared = self.observer.service(self._payer_of_no_case)

    def _payer_of_no_case(self, starting: bool) -> "_Payer":
        return _Payer(self, None, starting=starting)

    def variables(self) -> dict[str, str]:
        """For the service that `start` names."""
        assert self.shared
        folder = self.spec.folder
        folders = folders_of(self.spec.settings["start"], folder)
        return self.observer.variables(self.shared.token, environment_in(folder), folders)

    def prices(self, call: Call) -> PriceList:
        vendor = call.vendor.price_id if call.vendor else None
        if vendor not in self._prices:
            self._prices[vendor] = PriceList(self.spec.price, vendor)
            self._prices[vendor].prepare()
        return self._prices[vendor]

    async def ask(
        self, request: Request, send: Callable[[Request], Awaitable[Ending]]
    ) -> tuple[Answer | TargetError, float, bool]:
        """The ending, its seconds as if nothing had been replayed or held back, and whether its
        bill has been paid. Raises Stopped if the run's end cut the app short.
        """
        payer = _Payer(self, request)
        asked = tuple(each.content.strip() for each in request.messages if each.role == "user")
        async with self.observer.watching(payer, self.shared, asked) as watch:
            self.context.ledger.check()
            ending, latency = await send(replace(request, watch=watch))
            watch.is_down = isinstance(ending, TargetError) and ending.fatal
        if payer.stopped:
            raise Stopped(payer.stopped)
        latency = max(0.0, latency - watch.waited) + payer.replayed_seconds
        if watch.failure:
            ending = TargetError(watch.failure)
        paid = any(call.is_paid for call in watch.calls)
        if isinstance(ending, Answer):
            first = None if payer.replayed_seconds else ending.first_token
            return watch.seen(replace(ending, first_token=first)), latency, paid
        if paid:
            ending.billed = _bill(watch)
            # The app knows only that its connection was dropped.
            if (last := watch.calls[-1]).error.startswith("cannot connect") and not watch.failure:
                ending.args = (f"{ending}; the relay {last.error}",)
        return ending, latency, paid


def _bill(watch: Watch) -> Answer:
    return watch.seen(Answer(unreported=("tool_calls",)))


class _Ticket(Struct):
    """What was set aside for one call."""

    key: str = ""
    stored: Answer | None = None
    tokens: int = 0
    reserved: tuple[Hashable, float] | None = None
    buying: bool = False


class _Payer:
    """The calls of one ask. Without a `request` they are no case's, and are replayed only if the
    app is `starting`: any other may be some case's after all, whose repeats must not share a reply.
    """

    def __init__(
        self, app: ObservedApp, request: Request | None, *, starting: bool = False
    ) -> None:
        self._starting = starting
        self.stopped = ""
        self.replayed_seconds = 0.0
        self._app, self._request, self._context = app, request, app.context
        self._tickets: dict[Call, _Ticket] = {}
        self._keys: set[str] = set()
        self._busy_until = 0.0
        self._recalls_own = bool(app.context.paired)

    def start_over(self) -> None:
        self._keys.clear()
        self.replayed_seconds, self._recalls_own = 0.0, True

    @property
    def is_lenient(self) -> bool:
        app, ledger = self._app, self._context.ledger
        replays = self._recalls_own or app.max_age is not None or self._context.journal.resumed
        return not (replays or app.pace.is_spaced or ledger.budget is not None or ledger.stopped)

    def note(self, call: Call) -> None:
        self._tickets[call] = _Ticket(self._key(call))

    async def admit(self, call: Call) -> Reply | None:
        ticket = _Ticket(self._key(call))
        try:
            if ticket.key and (stored := await self._recall(ticket)):
                ticket.stored, call.reply = stored, Reply.stored_as(stored)
            elif self._context.options.get("offline"):
                name = self._app.spec.name
                raise Refusal(f"offline, and no reply to this model request of {name} is stored")
            elif call.is_paid:
                await self._wait_turn(call, ticket)
        except BaseException as error:
            self._release(ticket, answered=False)
            if isinstance(error, Stopped):
                self.stopped = str(error)
                raise Refusal(f"the run has stopped: {error}") from None
            raise
        self._tickets[call] = ticket
        return call.reply

    async def settle(self, call: Call) -> None:
        ticket = self._tickets.pop(call)
        reply = call.reply
        answered = bool(reply and reply.status == 200 and reply.whole and not call.error)
        try:
            _remember_keys(call)
            if stored := ticket.stored:
                assert stored.metadata
                self.replayed_seconds += stored.metadata["added"]
                self._context.ledger.cached += stored.cached and call.is_paid
                if call.answer:
                    call.answer = replace(call.answer, latency=stored.latency, cached=stored.cached)
            else:
                self._keep(call, ticket.key if answered else "")
            if call.answer:
                call.answer = await self._app.prices(call).priced(call.answer, call.model)
            if call.is_paid and call.sent and not stored:
                self._pay(call, ticket)
        finally:
            self._release(ticket, answered=answered)

    async def bill(self, call: Call, *, is_paid_for: bool) -> None:
        if call.answer:
            call.answer = await self._app.prices(call).priced(call.answer, call.model)
        if not is_paid_for:
            self._pay(call, _Ticket())

    def _key(self, call: Call) -> str:
        """An app that sends one request twice wants two replies, so each has its number."""
        if (request := self._request) is None or not call.is_repeatable:
            return call.key() if self._starting and call.is_repeatable else ""
        name = self._app.spec.name
        asked = call.key(
            self._context.paired.get(name, name) if request.old else name,
            (request.sample, request.suite, request.case_id, request.repeat, request.followups),
        )
        key = next(k for n in range(len(self._keys) + 1) if (k := f"{asked}-{n}") not in self._keys)
        self._keys.add(key)
        return key

    async def _recall(self, ticket: _Ticket) -> Answer | None:
        """The other half of a pair may have the reply, or be buying it just now."""
        context, key = self._context, ticket.key
        if context.paired:
            while key in context.buying:
                await context.buying[key].wait()
            context.buying[key], ticket.buying = asyncio.Event(), True
        age = None if self._request and self._request.fresh else self._app.max_age
        stored = context.unstorable.get(key)
        return stored or context.journal.recall(key, age, own=self._recalls_own)

    async def _wait_turn(self, call: Call, ticket: _Ticket) -> None:
        app, ledger = self._app, self._context.ledger
        ledger.check()
        if ledger.budget is None and not app.pace.is_spaced:
            return
        guess = len(_INLINE_DATA.sub(b"", call.body)) // CHARACTERS_PER_TOKEN
        ticket.tokens = guess + app.usual_output if app.pace.tpm else 0
        await app.pace.wait_turn(ticket.tokens, ledger)
        if ledger.budget is not None:
            least = await app.prices(call).cost(Usage(input=guess), call.model)
            buyer = app, call.model
            ticket.reserved = buyer, await ledger.reserve(buyer, least or 0.0)

    def _keep(self, call: Call, key: str) -> None:
        # Calls that overlap add to a case's time only once.
        added = max(0.0, call.ended - max(call.began, self._busy_until))
        self._busy_until = max(self._busy_until, call.ended)
        if not (key and call.reply):
            return
        headers = {name: value for name, value in call.reply.headers if name in _REPLAYED_HEADERS}
        record = Answer(
            text=call.reply.body.decode(errors="replace"),
            metadata={"headers": headers, "added": added},
            latency=call.ended - call.began,
        )
        # No secret is stored, and the app must get what the model said.
        if not holds_secret(record):
            self._context.journal.record(key, record)
        elif self._context.paired:
            self._context.unstorable[key] = record

    def _pay(self, call: Call, ticket: _Ticket) -> None:
        app, ledger, answer = self._app, self._context.ledger, call.answer
        if answer is None and "cost" not in call.hidden:
            ledger.failed()
            return
        ledger.bought((app, call.model), answer or Answer())
        if answer and (usage := answer.usage):
            app.usual_output = (app.usual_output + usage.output) // 2
            app.pace.use_tokens(usage.input + usage.output - ticket.tokens)
        if answer and answer.cost is None and ledger.budget is not None:
            who = f"{app.spec.name} calls {call.model or 'a model'}, which"
            ledger.stop_for_unknown_cost(who, answer)

    def _release(self, ticket: _Ticket, *, answered: bool) -> None:
        if ticket.reserved:
            self._context.ledger.release(*ticket.reserved)
        if ticket.buying:
            self._context.buying.pop(ticket.key).set()
        if not answered:  # The app's next attempt is the same call.
            self._keys.discard(ticket.key)


def _remember_keys(call: Call) -> None:
    """A server may echo a key, and the app may have it from where evalrun does not look."""
    sent = [call.header(name).rpartition(" ")[2] for name in SIGN_IN_HEADERS]
    for key in filter(None, (*sent, *KEY_IN_QUERY.findall(call.url))):
        remember_if_secret(key, "api_key")
