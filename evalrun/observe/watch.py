"""Whose call is whose: the cases that are being watched, and the processes that they share."""

import asyncio
import os
import re
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from evalrun.core.calls import Answer
from evalrun.core.templates import strings_in
from evalrun.core.text import shorten
from evalrun.observe import conventions, traces
from evalrun.observe.calls import Call, Reply, with_calls
from evalrun.observe.otlp import Span
from evalrun.observe.relay import OFFLINE, STARTING, Refusal, Relay, in_dotenv_files, new_token
from evalrun.observe.server import Visit

_TRACE_ID = re.compile(r"[\da-f]{2}-([\da-f]{32})-")
_SHORTEST_QUESTION = 8  # A shorter one may stand in any text by chance.
_LAST_CALLS = 1.0  # Seconds for the relay to finish with calls that the app is done with.


class Payer(Protocol):
    """Pays for calls, or replays them."""

    @property
    def is_lenient(self) -> bool:
        """Whether no call could be held back, refused or replayed. Any thread may ask."""

    def note(self, call: Call) -> None:
        """In place of `admit`, if it `is_lenient`."""

    async def admit(self, call: Call) -> Reply | None:
        """Raises Refusal."""

    async def settle(self, call: Call) -> None:
        """`call` has been read. This prices its answer."""

    async def bill(self, call: Call, *, is_paid_for: bool) -> None:
        """Price a call that only a trace has shown, and count it unless it `is_paid_for`."""

    def start_over(self) -> None:
        """The calls so far are about to be made again."""


StrayPayer = Callable[[bool], Payer]  # For a call of no case, given whether the app is starting.


class Watch:
    """All that is seen of one ask of the app. Everything here runs on the run's own loop."""

    def __init__(self, observer: "Observer", payer: Payer, asked: tuple[str, ...] = ()) -> None:
        self.loop, self.asked = observer.loop, asked  # The user's messages, from the first.
        self._observer, self._payer = observer, payer
        self.shared: Shared | None = None
        self._idle = asyncio.Event()
        self._begin()

    def _begin(self) -> None:
        self.token = new_token()
        self.trace = traces.Trace(self.token)
        self.traceparent = f"00-{self.trace.id}-{self.trace.parent}-01"
        self.unseen = 0  # Model calls that a worker saw go past the relay.
        self.is_down = False  # The app can send no more spans.
        self.calls: list[Call] = []  # In the order of their coming.
        self.complete = True  # No call that may be this case's went unseen or untied.
        self.is_mixed = False  # Some of its calls may be another case's.
        self.failure = ""  # Why the app's answer cannot stand, whatever it made of that.
        self.waited = 0.0  # Seconds for which evalrun held calls back.
        self._open: set[Call] = set()
        self._waited_until = 0.0

    def start_over(self) -> str:
        """The ask is made again in another process, and its steps so far are void."""
        observer = self._observer
        del observer.relay.listeners[self.token], observer.by_trace[self.trace.id]
        observer.workers.sender.traces.discard(self.trace)
        self._begin()
        observer.relay.listeners[self.token] = observer.by_trace[self.trace.id] = self
        observer.workers.sender.traces.add(self.trace)
        self._payer.start_over()
        return self.token

    def variables(self, known: Mapping[str, str], folders: tuple[Path, ...]) -> dict[str, str]:
        """For a process that serves this case alone, and whose code lies in `folders`."""
        added = self._observer.variables(self.token, known, folders)
        return added | {"TRACEPARENT": self.traceparent}

    @property
    def has_begun_spans(self) -> bool:
        """A model call has named a span of the app's own as its parent."""
        return any(call.header("traceparent") not in ("", self.traceparent) for call in self.calls)

    def waves_through(self, call: Call) -> bool:
        if lenient := self._payer.is_lenient:
            self.loop.call_soon_threadsafe(self.note, call)
        return lenient

    def note(self, call: Call) -> None:
        self._observer.workers.check_token(call, self)
        self._open.add(call)
        self.calls.append(call)
        self._payer.note(call)

    async def admit(self, call: Call) -> Reply | None:
        self._observer.workers.check_token(call, self)
        self._open.add(call)
        self.calls.append(call)
        began = time.perf_counter()
        try:
            return await self._payer.admit(call)
        except Exception as error:
            why = str(error) if isinstance(error, Refusal) else f"the relay failed: {error!r}"
            self.failure = self.failure or why
            self.calls = [other for other in self.calls if other is not call]
            self._close(call)
            raise Refusal(why) from None
        finally:
            now = time.perf_counter()
            self.waited += now - max(began, self._waited_until)
            self._waited_until = now

    def settle(self, call: Call) -> None:
        self._observer.spawn(self._settle(call))

    async def finish(self) -> None:
        """Wait for the calls that are still open. Those that go on are not this answer's."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_CALLS):
                while self._open:
                    self._idle.clear()
                    await self._idle.wait()
        while any(call.reply and call.reply.whole for call in self._open):
            self._idle.clear()
            await self._idle.wait()  # For its price alone.
        self.complete &= not self._open
        self.calls = [call for call in self.calls if call not in self._open]
        if not self._observer.relay.serving:
            self.failure = "the relay failed: it has stopped"

    async def add_traced_calls(self) -> None:
        traced = self.trace.calls_beside(self.calls)
        for call in traced:
            # Where the relay saw calls that it could not tie, it has counted them.
            await self._payer.bill(call, is_paid_for=not self.complete)
        if len(traced) < self.unseen:
            self._observer.say(
                "your app calls a model at an address that the relay does not stand for, so those"
                " steps are unknown: give it the address in OPENAI_BASE_URL or the like"
            )
        may_lack = (traced and self.trace.lost) or self.trace.hides_calls(self.calls)
        self.complete &= len(traced) >= self.unseen and not may_lack
        self.calls = sorted([*self.calls, *traced], key=lambda call: call.arrived)

    def seen(self, answer: Answer) -> Answer:
        """`answer` with its steps and its bill. If nothing was seen, it stays as it is."""
        if self.is_mixed:
            return answer
        called = with_calls(answer, self.calls, complete=self.complete)
        return self.trace.added_to(called, self.calls, told="tool_calls" not in answer.unreported)

    async def _settle(self, call: Call) -> None:
        try:
            try:
                call.read()
            finally:
                await self._payer.settle(call)
        except Exception as error:
            call.error, call.relay_broke = repr(error), True
        finally:
            if call.relay_broke:
                self.failure = self.failure or f"the relay failed: {call.error}"
            self._close(call)

    def _close(self, call: Call) -> None:
        self._open.discard(call)
        self._idle.set()


class _Dispatcher:
    """Listens for calls that bring no case's token, and hands each to a watch that pays for it."""

    def __init__(self, watch_for: Callable[[Call], Watch]) -> None:
        self.loop = asyncio.get_running_loop()
        self._watch_for = watch_for
        self._watches: dict[Call, Watch] = {}

    def waves_through(self, call: Call) -> bool:
        return False

    async def admit(self, call: Call) -> Reply | None:
        watch = self._watch_for(call)
        reply = await watch.admit(call)
        self._watches[call] = watch
        return reply

    def settle(self, call: Call) -> None:
        self._watches.pop(call).settle(call)

    def pay_for(self, made: deque[Call]) -> None:
        while made:
            watch = self._watch_for(call := made.popleft())
            watch.note(call)
            watch.settle(call)


class Shared(_Dispatcher):
    """Processes that serve many cases at one address: the workers, or a service.

    A call that comes with no case's token is tied by its trace context, or else to the only case
    that is there. If there are several it is nobody's, and from then on they go in one at a time.
    """

    def __init__(
        self, observer: "Observer", token: str, stray_payer: StrayPayer, *, alone: bool
    ) -> None:
        super().__init__(self.owner_of)
        self.is_starting = True  # No case has been there yet.
        self._stray_payer = stray_payer
        self.token = token
        self.alone = alone
        self.watches: set[Watch] = set()
        self.sender = traces.Sender()
        self._observer = observer
        self._proven_blind = False
        self.misleads = False  # A call has come with the token of another case.
        self._ended: deque[int] = deque(maxlen=1024)  # Hashes of what the latest cases asked.
        self._changed = asyncio.Event()
        observer.relay.listeners[token] = self

    @asynccontextmanager
    async def serving(self, watch: Watch) -> AsyncIterator[None]:
        while self.alone and self.watches:
            self._changed.clear()
            await self._changed.wait()
        self.is_starting = False
        self.watches.add(watch)
        watch.shared = self
        self.sender.traces.add(watch.trace)
        watch.trace.began = time.time()
        try:
            yield
        finally:
            self.watches.discard(watch)
            self._ended.append(hash(watch.asked))
            self._changed.set()

    def check_token(self, call: Call, named: Watch | None) -> None:
        """A queue of jobs may run one case's job in the context of another, and so with its token.

        That shows when a call asks another case's question. `named` is None if it has ended.
        """
        if len(self.watches) == (named in self.watches) or (named and named.shared is not self):
            return
        sent = _last_asked(call)
        if named and any(text in sent for text in named.asked):
            return
        for other in self.watches:
            question = other.asked[-1] if other.asked else ""
            is_quoted = len(question) >= _SHORTEST_QUESTION and question in sent
            # A repeat that is over may well have left work behind.
            if is_quoted and (named or hash(other.asked) not in self._ended):
                self.misleads = self.alone = self._proven_blind = True
                if named or len(self.watches) > 1:
                    for watch in filter(None, [*self.watches, named]):
                        watch.is_mixed = True
                    self._give_up("a model call came in the name of another case")
                return

    def _give_up(self, why: str) -> None:
        for watch in self.watches:
            watch.complete = False
        self._observer.say(
            f"{why}, so the steps of the cases under way are unknown; later ones go one at a time,"
            " as `concurrency: 1` makes all do"
        )

    def carries_traces(self) -> None:
        """The trace context has come through, so the cases can go in together."""
        self.alone = self._proven_blind
        self._changed.set()

    def owner_of(self, call: Call) -> Watch:
        traced = _TRACE_ID.match(call.header("traceparent"))
        if traced and (watch := self._observer.by_trace.get(traced[1])):
            self.carries_traces()
            return watch
        if call.is_paid and self.watches:
            self.alone = self._proven_blind = True
        if len(self.watches) == 1:
            return next(iter(self.watches))
        if call.is_paid and self.watches:
            self._give_up("a model call did not say which case it was for")
        return Watch(self._observer, self._stray_payer(self.is_starting))


def _last_asked(call: Call) -> str:
    """The last user message of a request to any API, without its instructions and examples."""
    request = call.request if isinstance(call.request, dict) else {}
    items = request.get("messages") or request.get("input") or request.get("contents")
    for item in reversed(items if isinstance(items, list) else [items]):
        if isinstance(item, str) or (isinstance(item, dict) and item.get("role") == "user"):
            return "\n".join(strings_in(item))
    return ""


class Observer:
    """What one run watches. `stray_payer` pays for the calls that are no case's."""

    def __init__(self, relay: Relay, stray_payer: StrayPayer, say: Callable[[str], None]) -> None:
        self.loop = asyncio.get_running_loop()
        self.relay, self.say = relay, say
        self.by_trace: dict[str, Watch] = {}
        self.workers = Shared(self, relay.workers_token, stray_payer, alone=False)
        self._stray_payer = stray_payer
        self._latecomers = _Dispatcher(self._watch_for_late)
        self._imports = _Dispatcher(lambda call: Watch(self, stray_payer(True)))
        self._tasks: set[asyncio.Task[None]] = set()
        self._dotenv = lru_cache(maxsize=None)(in_dotenv_files)
        relay.latecomers, relay.listeners[STARTING] = self._latecomers, self._imports
        relay.used = True
        relay.routes |= {"unseen": self._unseen, "traces": self._traces, "span": self._promised}
        relay.runs += 1
        self._imports.pay_for(relay.unbilled)

    async def aclose(self) -> None:
        self.relay.runs -= 1
        if self.relay.latecomers is self._latecomers:
            self.relay.latecomers = None
            self.relay.listeners.pop(self.workers.token, None)
            self.relay.listeners.pop(STARTING, None)
        self._imports.pay_for(self.relay.unbilled)
        await asyncio.gather(*self._tasks)

    def service(self, stray_payer: StrayPayer) -> Shared:
        """For a service that evalrun starts, with `variables` for its token."""
        return Shared(self, new_token(), stray_payer, alone=True)

    def variables(
        self, token: str, known: Mapping[str, str] | None, folders: tuple[Path, ...]
    ) -> dict[str, str]:
        """What to add to the environment `known` of a process whose code lies in `folders`."""
        known = known or os.environ
        tracing = traces.variables(self.relay.address(token, "traces"), known)
        if isinstance(shared := self.relay.listeners.get(token), Shared):
            shared.sender.silent = not tracing
        return self.relay.variables(token, {**self._dotenv(folders), **known}) | tracing

    @asynccontextmanager
    async def watching(
        self, payer: Payer, shared: Shared | None, asked: tuple[str, ...] = ()
    ) -> AsyncIterator[Watch]:
        """Ask the app within this block. On leaving it, the watch has all that it will get."""
        watch = Watch(self, payer, asked)
        self.relay.listeners[watch.token] = self.by_trace[watch.trace.id] = watch
        try:
            if shared:
                async with shared.serving(watch):
                    yield watch
            else:
                yield watch
            await self._wait_for_spans(watch, shared)
            await watch.finish()
            await watch.add_traced_calls()
        finally:
            del self.relay.listeners[watch.token], self.by_trace[watch.trace.id]
            if shared:
                shared.sender.traces.discard(watch.trace)

    async def _wait_for_spans(self, watch: Watch, shared: Shared | None) -> None:
        trace, sender = watch.trace, shared.sender if shared and not watch.is_down else None
        await trace.wait(sender, promises=shared is self.workers)
        if shared and trace.spans:
            shared.carries_traces()
        if trace.promised and sender and not sender.heard:
            self.say("your app's spans did not arrive: it needs an exporter for OTLP over HTTP")
        elif trace.lost and not watch.is_down:
            self.say("a case's spans did not all arrive, so some of its steps are unknown")
        elif sender and not (sender.silent or sender.heard or shared is self.workers):
            self.say(
                f"your service sent no spans in the {traces.PATIENCE:g}s that evalrun waited:"
                " if it has none, OTEL_SDK_DISABLED=true spares that wait"
            )
        elif not (shared or trace.spans) and watch.has_begun_spans:
            self.say(
                "your command began spans and sent none, so steps that only they show are missed:"
                " it must export them by OTLP over HTTP, and flush them before it exits"
            )

    def spawn(self, work: Awaitable[None]) -> None:
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._tasks.discard)

    def _watch_for_late(self, call: Call) -> Watch:
        self.workers.check_token(call, None)
        if self.workers.misleads:
            return self.workers.owner_of(call)
        return Watch(self, self._stray_payer(False))

    async def _unseen(self, visit: Visit, token: str, rest: str) -> None:
        """A worker's hook tells of a model call that is going past the relay."""
        if isinstance(watch := self.relay.listeners.get(token), Watch):
            watch.unseen += 1
            if self.relay.offline:  # The hook has stopped it.
                watch.failure = f"{OFFLINE}: it is for an address that the relay does not stand for"
        visit.reply(200, b"")

    async def _promised(self, visit: Visit, token: str, rest: str) -> None:
        """A worker's hook tells of a span that has begun, and so is worth waiting for."""
        if isinstance(watch := self.relay.listeners.get(token), Watch):
            self.loop.call_soon_threadsafe(watch.trace.promised.add, visit.body.decode("latin-1"))
        visit.reply(200, b"")

    async def _traces(self, visit: Visit, token: str, rest: str) -> None:
        """OTLP over HTTP. Metrics and logs are taken, lest the app complain, and dropped."""
        try:
            if visit.method != "POST" or rest not in ("/v1/traces", "/v1/metrics", "/v1/logs"):
                visit.refuse(404, "traces are posted to /v1/traces")
                return
            if rest == "/v1/traces":
                # In a thread, since this loop also passes on the tokens of streams.
                spans = await asyncio.to_thread(traces.spans_in, visit)
                self.loop.call_soon_threadsafe(self._take, token, spans)
        except traces.Unreadable as refusal:
            why = f"an export of traces is refused: {shorten(str(refusal), 300)}"
            self.loop.call_soon_threadsafe(self._take, token, None, why)
            visit.refuse(refusal.status, why)
            return
        form = visit.header("content-type")
        visit.reply(200, b"{}" if "json" in form else b"", [("content-type", form)])

    def _take(self, token: str, spans: list[Span] | None, refusal: str = "") -> None:
        """A span is that case's whose trace it is in, or else whose own address it came to."""
        listener, now, strays = self.relay.listeners.get(token), time.time(), []
        sender = listener.sender if isinstance(listener, Shared) else traces.Sender()
        own = listener if isinstance(listener, Watch) else None
        if refusal:
            self.say(refusal)
            if own:
                own.trace.lost = True
        for span in spans or ():
            if watch := self.by_trace.get(span.trace, own):
                watch.trace.add(span, now)
                sender.ties = True
            elif traces.Trace.is_a_cases(span.trace):
                sender.ties = True
            elif conventions.kind_of(span) not in ("", "agent"):
                strays.append(span)
        if any(conventions.kind_of(s) in ("tool", "retrieval") for s in strays) and sender.traces:
            self.say(
                "a span did not say which case it was for, so its step is unknown: let the service"
                " continue the trace that the traceparent header names"
            )
        sender.sent(spans, strays, now)
