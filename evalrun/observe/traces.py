"""The spans of one case: taking them in, knowing when all have come, and the steps they add."""

import asyncio
import time
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from evalrun.core.calls import Answer, Step
from evalrun.core.errors import TargetError, missing_extra
from evalrun.core.steps import filled, open_calls, steps_of, tool_step, with_steps
from evalrun.observe import conventions, otlp
from evalrun.observe.calls import Call
from evalrun.observe.otlp import Span
from evalrun.observe.server import Visit
from evalrun.providers import histories
from evalrun.providers.replies import load
from evalrun.providers.vendors import Vendor

LARGEST_EXPORT = 32 << 20  # Unpacked.
MOST_SPANS = 10_000  # Of one case.
PATIENCE = 6.0  # Seconds. The SDKs send a batch every five, unless they heed our variables.

_MOMENT = 0.15  # For an export that is on its way.
_CLOCKS = 0.005  # By which an SDK's times may differ from ours.


class Unreadable(Exception):
    """An export that is refused, with the HTTP status for it."""

    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status


def variables(address: str, known: Mapping[str, str]) -> dict[str, str]:
    """What makes an OpenTelemetry SDK send all its spans to `address`, whole and soon."""
    protocols = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
    protocol = next(filter(None, map(known.get, protocols)), "http/protobuf")
    if protocol == "grpc" or known.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return {}
    unless_set = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": address,  # Some apps trace only if it is set.
        "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
        "OTEL_BSP_SCHEDULE_DELAY": "20",
        "OTEL_BSP_MAX_QUEUE_SIZE": "100000",
        "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": "100000",  # OpenInference takes several a message.
    }
    return {name: value for name, value in unless_set.items() if not known.get(name)} | {
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{address}/v1/traces",
        "OTEL_TRACES_SAMPLER": "always_on",
    }


def spans_in(visit: Visit) -> list[Span]:
    """Raises Unreadable."""
    body, packing = bytes(visit.body), visit.header("content-encoding").lower()
    form = visit.header("content-type").partition(";")[0].strip().lower()
    if packing not in ("", "identity", "gzip", "deflate"):
        raise Unreadable(415, "it is packed with neither gzip nor deflate")
    if form not in ("application/json", "application/x-protobuf"):
        raise Unreadable(415, "it is neither application/json nor application/x-protobuf")
    try:
        whole = True
        if packing in ("gzip", "deflate"):
            unpacker = zlib.decompressobj(zlib.MAX_WBITS + 32)
            body = unpacker.decompress(body, LARGEST_EXPORT + 1)
            whole = unpacker.eof and not unpacker.unused_data
        if visit.oversized or len(body) > LARGEST_EXPORT:
            raise Unreadable(413, f"it is over {LARGEST_EXPORT >> 20} MB")
        if not whole:
            raise ValueError(f"it is not one whole {packing} stream")
        return otlp.from_json(load(body)) if "json" in form else otlp.from_protobuf(body)
    except TargetError:
        raise Unreadable(400, "it is not JSON") from None
    except (ValueError, zlib.error) as error:
        raise Unreadable(400, str(error)) from None
    except ImportError:
        [lack] = missing_extra("protobuf", "traces").mistakes
        raise Unreadable(415, f"{lack.message}: {lack.hint}") from None


class Sender:
    """What is known of the way that some long-lived processes export their spans."""

    def __init__(self) -> None:
        self.traces: set[Trace] = set()  # Of the cases that are there, or that wait for spans.
        self.silent = False  # Its SDK was not told where to send.
        self.heard = False
        self.ties = False  # A span has carried a case's trace context.
        self.strays = False  # A step has come without one.
        self.refused = False  # An export could not be read.
        self.lag = 0.0  # The longest that a span has taken to come.
        self.first_reply = 0.0

    def sent(self, spans: Sequence[Span] | None, strays: Sequence[Span], now: float) -> None:
        """`spans` is None for an export that was refused, and so may have been any case's."""
        self.heard = True
        self.strays |= bool(strays)
        self.refused |= spans is None
        self.lag = max([self.lag, *(min(now - span.end, PATIENCE) for span in spans or ())])
        for trace in self.traces:
            trace.lost |= spans is None
            trace.strays += (s for s in strays if trace.began <= s.end and s.start <= trace.ended)
            del trace.strays[MOST_SPANS:]
            trace.changed.set()


class Trace:
    """The id is the case's token twice over, so that a latecomer is known for one of ours."""

    def __init__(self, token: str) -> None:
        self.id, self.parent = token * 2, token
        self.spans: dict[str, Span] = {}
        self.strays: list[Span] = []  # Steps of its time that did not say whose they were.
        self.promised: set[str] = set()  # The outermost spans that a worker has begun.
        self.lost = False
        self.began, self.ended = time.time(), float("inf")
        self.changed = asyncio.Event()
        self._last_came = 0.0

    @staticmethod
    def is_a_cases(trace_id: str) -> bool:
        return trace_id[:16] == trace_id[16:]

    def add(self, span: Span, now: float) -> None:
        self._last_came = now
        self.changed.set()
        if len(self.spans) >= MOST_SPANS:
            self.lost = True
        else:
            self.spans[span.id] = (
                span if conventions.kind_of(span) else replace(span, attributes={})
            )

    async def wait(self, sender: Sender | None, *, promises: bool) -> None:
        """Until all of its spans have come, or will not. A command has sent them as it ended."""
        self.ended = time.time()
        if sender and not sender.silent and (self.promised or not promises):
            sender.first_reply = sender.first_reply or self.ended
            while (left := self._deadline(sender, promises) - time.time()) > 0:
                self.changed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(left):
                        await self.changed.wait()
            self.lost |= (sender.ties or sender.refused) and not self.spans
        self.lost |= bool(self.spans) and not self._is_closed()

    def _is_closed(self) -> bool:
        """A span ends, and so is sent, after those within it."""
        parents = {span.parent for span in self.spans.values()} - {"", self.parent}
        return bool(self.spans) and self.spans.keys() >= parents | self.promised

    def _deadline(self, sender: Sender, promises: bool) -> float:
        usual = self.ended + _MOMENT + 2 * sender.lag
        if self._is_closed():
            if promises or any(
                s.is_server and s.parent == self.parent for s in self.spans.values()
            ):
                return 0.0
            # With no span for the whole request, another may follow the last.
            return self._last_came + _MOMENT if self._last_came > self.ended + _MOMENT else usual
        if self.lost or ((sender.strays or sender.refused) and not sender.ties):
            return usual
        if sender.ties:
            return self.ended + PATIENCE + sender.lag
        return max(sender.first_reply + PATIENCE, usual if sender.heard else 0.0)

    @cached_property
    def steps(self) -> list[Span]:
        return conventions.of_steps(self.spans.values())

    def calls_beside(self, relayed: Sequence[Call]) -> list["TracedCall"]:
        """The model calls that it shows and the relay did not see."""
        runs_tools = any(conventions.kind_of(span) == "tool" for span in self.steps)
        return [TracedCall(span, runs_tools) for span in _unmatched(self.steps, relayed)]

    def hides_calls(self, relayed: Sequence[Call]) -> bool:
        return bool(_unmatched(conventions.of_steps(self.strays), relayed))

    def added_to(self, answer: Answer, calls: Sequence[Call], *, told: bool) -> Answer:
        """`answer`, which has the steps of `calls`. `told`: the app reported its tool calls."""
        if not (self.spans or self.strays or self.lost):
            return answer
        steps, paid = list(steps_of(answer)), [call for call in calls if call.is_paid]
        models = [n for n, step in enumerate(steps) if step.kind == "model"]
        for n, call in zip(models, paid, strict=False):
            if isinstance(call, TracedCall) and not conventions.messages(call.span, "output"):
                steps[n] = replace(steps[n], output=None)
        whole = with_spans(
            with_steps(answer, steps) if steps else answer,
            self.steps,
            [_as_clock(call.arrived) for call in paid],
        )
        hidden, ids = set(whole.unreported), {call.id for call in whole.tool_calls} - {""}
        strays = {
            conventions.kind_of(span)
            for span in self.strays
            if conventions.kind_of(span) != "tool" or conventions.step_of(span).id not in ids
        }
        if not paid and any(conventions.kind_of(span) == "tool" for span in self.steps):
            hidden.discard("tool_calls")
        if not told and (self.lost or "tool" in strays):
            hidden.add("tool_calls")
        if answer.context is None and (self.lost or "retrieval" in strays):
            hidden.add("context")
        whole = replace(whole, unreported=tuple(sorted(hidden)))
        # The app has run these tools, though their results were not recorded.
        return replace(whole, finish_reason="stop") if open_calls(whole) and not told else whole


class TracedCall(Call):
    """A model call that went past the relay, as its span tells of it."""

    def __init__(self, span: Span, runs_tools: bool) -> None:
        super().__init__("POST", "", [], b"")
        self.span, self._reply = span, conventions.reply_of(span)
        self.arrived = self.began = span.start - _as_clock(0)
        self.ended = span.end - _as_clock(0)
        self.api = "embeddings" if conventions.kind_of(span) == "embedding" else "chat"
        self.vendor: Vendor | None = conventions.vendor_of(span)
        self.response_id, self.error = conventions.response_id(span), span.error
        if not span.error or self._reply.usage:
            self.answer = self._reply
            self.tool_steps = [tool_step(call) for call in self._reply.tool_calls]
            self.hidden = () if runs_tools else self._reply.unreported

    @property
    def model(self) -> str:
        return self._reply.model

    def new_messages(self) -> list[histories.Entry]:
        entries = conventions.messages(self.span, "input") or []
        replies = (n for n, entry in enumerate(entries) if entry.message.role == "assistant")
        return entries[max(replies, default=-1) + 1 :]


def with_spans(answer: Answer, spans: Sequence[Span], times: Sequence[float] = ()) -> Answer:
    """`answer` with the tools and retrievals among `spans`. A call that is in both counts once.

    `times` says when each of its model steps began.
    """
    own = [span for span in spans if conventions.kind_of(span) in ("tool", "retrieval")]
    if not own:
        return answer
    found = [conventions.passages(s) for s in own if conventions.kind_of(s) == "retrieval"]
    is_known = any(passages is not None for passages in found)
    steps = [step for step in steps_of(answer) if step.kind != "retrieval" or not is_known]
    traced = dict(enumerate(map(conventions.step_of, own)))
    # The latest first, as a history may hold the calls of earlier turns.
    free = [n for n, step in enumerate(steps) if step.kind == "tool"][:: 1 if times else -1]
    for is_same in (_same_id, _same_arguments, _same_tool):
        for key, step in list(traced.items())[:: 1 if times else -1]:
            named = (n for n in free if step.kind == "tool" and steps[n].name == step.name)
            if (n := next((n for n in named if is_same(steps[n], step)), None)) is not None:
                free.remove(n)
                steps[n] = filled(steps[n], traced.pop(key))
    models = [n for n, step in enumerate(steps) if step.kind == "model"]
    placed = [(n, 1, step) for n, step in enumerate(steps)]
    for key, step in traced.items():
        later = (n for n, at in zip(models, times, strict=False) if at >= own[key].start)
        placed.append((next(later, models[-1] if models and not times else len(steps)), 0, step))
    hidden = set(answer.unreported)
    if any(step.kind == "tool" and step.input is None for step in traced.values()):
        hidden.add("tool_arguments")
    if answer.context is None and is_known:
        answer = replace(answer, context=tuple(dict.fromkeys(p for f in found for p in f or ())))
        hidden |= {"context"} if None in found else set()
    ordered = [step for *_, step in sorted(placed, key=lambda each: each[:2])]
    return with_steps(replace(answer, unreported=tuple(sorted(hidden))), ordered)


def _same_id(known: Step, traced: Step) -> bool:
    return bool(traced.id) and known.id == traced.id


def _same_arguments(known: Step, traced: Step) -> bool:
    return bool(known.input == traced.input)


def _same_tool(known: Step, traced: Step) -> bool:
    """Libraries record arguments in forms of their own, or not at all."""
    if isinstance(known.input, dict) and isinstance(traced.input, dict):
        return all(known.input.get(key, value) == value for key, value in traced.input.items())
    return True


def _unmatched(spans: Sequence[Span], relayed: Sequence[Call]) -> list[Span]:
    """A span is a relayed call if it has its id, or was open as it came, or has its bill."""

    def has_id(span: Span, call: Call) -> bool:
        return bool(call.response_id) and ids[span.id] == call.response_id

    def was_open(span: Span, call: Call) -> bool:
        return span.start - _CLOCKS <= _as_clock(call.arrived) <= span.end + _CLOCKS

    def has_bill(span: Span, call: Call) -> bool:
        """For a span that was written down after the call."""
        usage = call.answer and call.answer.usage
        return bool(usage) and conventions.reply_of(span).usage == usage

    left = [span for span in spans if conventions.kind_of(span) in ("model", "embedding")]
    left.sort(key=lambda span: span.end)
    ids = {span.id: conventions.response_id(span) for span in left}
    free = [call for call in relayed if call.is_paid]
    for is_same in (has_id, was_open, has_bill):
        for span in list(left) if free else ():
            embeds = conventions.kind_of(span) == "embedding"
            alike = (call for call in free if (call.api == "embeddings") == embeds)
            if same := next((call for call in alike if is_same(span, call)), None):
                free.remove(same)
                left.remove(span)
    return left


def _as_clock(counted: float) -> float:
    """The time of day for one of `perf_counter`'s."""
    return counted + time.time() - time.perf_counter()
