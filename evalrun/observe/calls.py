"""A call that passed the relay, what it says, and the steps that a case's calls add up to."""

import gzip
import hashlib
import re
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from evalrun.core.calls import Answer, Step, ToolCall, total_cost, total_usage
from evalrun.core.codec import digest
from evalrun.core.errors import TargetError
from evalrun.core.steps import filled, open_calls, steps_of, tool_step, with_steps
from evalrun.core.text import as_text, shorten
from evalrun.providers import faults, histories
from evalrun.providers.replies import MADE_UP_ID, as_list, at, json_or_text, load
from evalrun.providers.vendors import Vendor, vendor_at
from evalrun.providers.wires import wire_for

# The end of the path of a request for a model's reply, in any API.
GENERATING = (
    r"(/chat/completions|/responses|/v1/messages|:(streamG|g)enerateContent|:(streamR|r)awPredict"
    r"|/model/[^/ ]+/(converse|invoke)[\w-]*)"
)
_REPLIES = ("chat", "responses", "messages", "gemini")
_APIS = {
    "chat": r"/chat/completions",
    "responses": r"/responses",
    "messages": r"/v1/messages",
    "gemini": r":(streamG|g)enerateContent",
    "embeddings": r"/embeddings|:(batchE|e)mbedContents?",
    "free": r"/(count_tokens|input_tokens|moderations)|:countTokens",
    "media": r"/(images|audio)/\w+",  # Paid for, but no tool is called there.
    "storage": r"/(files|uploads|conversations|vector_stores|traces)(/[\w/-]*)?",
}
_API = re.compile("(?:" + "|".join(f"(?P<{k}>{v})" for k, v in _APIS.items()) + ")/?$")
_MODEL_IN_PATH = re.compile(r"/(?:models|deployments)/([^/:]+)")
_FACTS = ("tool_calls", "usage", "cost")
KEY_IN_QUERY = re.compile(r"(?<=[?&])(?:api[-_]?)?key=([^&]*)")
_BEARING_ON_REPLIES = ("anthropic-version", "anthropic-beta", "openai-beta")


class Reply(Struct):
    status: int
    headers: list[tuple[str, str]]
    chunks: list[bytes] = []
    whole: bool = False  # The body came to its end.

    @property
    def body(self) -> bytes:
        return b"".join(self.chunks)

    @classmethod
    def stored_as(cls, record: Answer) -> "Reply":
        assert record.metadata
        return cls(200, [*record.metadata["headers"].items()], [record.text.encode()], whole=True)


class Call:
    """The relay fills in what happened, and `read` what it means. Times are `perf_counter`'s."""

    def __init__(self, method: str, url: str, headers: list[tuple[str, str]], body: bytes) -> None:
        self.method, self.url, self.headers, self.body = method, url, headers, body
        self.arrived = self.began = self.ended = time.perf_counter()
        self.reply: Reply | None = None
        self.sent = True  # It may have reached the server.
        self.error = ""
        self.relay_broke = False
        self.answer: Answer | None = None  # With its latency, and its cost once that is known.
        self.response_id = ""  # The vendor's, by which a trace may name the same call.
        self.tool_steps: list[Step] = []
        self.hidden: tuple[str, ...] = ()  # The facts of which it may hold more than was read.

    def header(self, name: str) -> str:
        return next((value for key, value in self.headers if key == name), "")

    @cached_property
    def api(self) -> str:
        """A key of _APIS, or "" for a call of unknown meaning."""
        path = self.url.partition("?")[0]
        if self.method != "POST":
            return "free" if re.search(r"/models(/[^/]+)?$", path) else "storage"
        return (found.lastgroup or "") if (found := _API.search(path)) else ""

    @property
    def is_paid(self) -> bool:
        return self.api not in ("free", "storage")

    @property
    def is_repeatable(self) -> bool:
        """Whether its reply can stand for another's to the same request."""
        return self.api in (*_REPLIES, "embeddings", "free")

    def key(self, *asker: object) -> str:
        """The same for the same request, byte for byte. No `asker`: an app that is starting."""
        headers = [*map(self.header, _BEARING_ON_REPLIES)]
        sent = self.method, KEY_IN_QUERY.sub("", self.url), headers
        return digest(*asker, sent, hashlib.sha256(self.body).hexdigest())

    @cached_property
    def vendor(self) -> Vendor | None:
        return vendor_at(urlsplit(self.url).hostname or "")

    @cached_property
    def request(self) -> Any:
        with suppress(OSError, EOFError, zlib.error):
            if self.header("content-encoding") == "gzip":
                return json_or_text(gzip.decompress(self.body))
        return json_or_text(self.body) if self.is_repeatable else None

    @property
    def model(self) -> str:
        in_path = _MODEL_IN_PATH.search(self.url)
        return as_text(at(self.request, "model")) or (in_path[1] if in_path else "")

    def read(self) -> None:
        """Sets `answer`, or else `error`."""
        reply, latency = self.reply, self.ended - self.began
        if reply is None:
            self.error = self.error or "the app gave up waiting"
            self.hidden = ("usage", "cost") if self.sent and self.is_paid else ()
        elif not 200 <= reply.status < 300:
            headers = dict(reply.headers)
            self.error = str(faults.from_status(reply.status, headers, reply.body, self.url))
        elif self.api in (*_REPLIES, "embeddings"):
            try:
                self.answer = replace(self._decoded(reply), latency=latency, echo=None, vectors=())
                self.error = ""
            except TargetError as error:
                self.error, self.hidden = self.error or str(error), _FACTS
                if error.billed:
                    self.answer, self.hidden = replace(error.billed, latency=latency), _FACTS[:1]
        elif self.is_paid:
            self.answer = Answer(latency=latency)
            self.hidden = _FACTS[1:] if self.api else _FACTS

    def _decoded(self, reply: Reply) -> Answer:
        if self.api == "embeddings":
            is_gemini = "mbedContent" in self.url
            said = load(reply.body)
            # The vectors may be in base64, and are of no use here.
            bill = {**said, "data": []} if isinstance(said, dict) else said
            return Answer() if is_gemini else wire_for("chat").vectors(bill)
        vendor = self.vendor if self.vendor and not self.vendor.wires else None
        wire, body, headers = wire_for(self.api, vendor), reply.body, dict(reply.headers)
        if body.lstrip()[:1] == b"{":
            said = load(body)
            faults.raise_if_error(said, headers)
        else:
            stream = wire.stream()
            # Gemini streams a JSON list, unless it is asked for events.
            is_list = body.lstrip()[:1] == b"["
            for event in load(body) if is_list else [*stream.events(body), *stream.events(b"")]:
                faults.raise_if_error(event, headers)
                self.response_id = self.response_id or _id_in(event)
                stream.add(event)
            reply.whole |= stream.ended  # An SDK hangs up on the last event.
            if (said := stream.reply()) is None:
                raise TargetError("the stream was cut short")
        answer = wire.answer(said)
        self.response_id = self.response_id or _id_in(said)
        self.tool_steps = self._tools_in(said, answer)
        return answer

    def _tools_in(self, said: Any, answer: Answer) -> list[Step]:
        """With those that the vendor runs itself, such as a web search."""
        if at(said, "choices", 1) or at(said, "candidates", 1):  # The app chooses among them.
            self.hidden = _FACTS[:1] if at(self.request, "tools") else ()
        if self.api in ("responses", "messages"):
            items = at(said, "output") if self.api == "responses" else [{**said, "role": "ai"}]
            try:
                steps = histories.steps_in(histories.read_history(items))
                return [step for step in steps if step.kind == "tool"]
            except TargetError:
                self.hidden = _FACTS[:1]
        return [tool_step(call) for call in answer.tool_calls]

    @cached_property
    def history(self) -> list[Any]:
        given = at(self.request, "messages") or at(self.request, "input")
        if self.api == "gemini":
            return [*_from_gemini(at(self.request, "contents"))]
        if self.api not in _REPLIES or not isinstance(given, str | list):
            return []
        return [{"role": "user", "content": given}] if isinstance(given, str) else given

    def new_messages(self) -> list[histories.Entry]:
        """What the request holds after the model's last reply."""
        entries: list[histories.Entry] = []
        for item in reversed(self.history):
            with suppress(TargetError):
                read = histories.read_history([item])
                if entries and any(entry.message.role == "assistant" for entry in read):
                    break
                entries[:0] = read
        return entries


def _id_in(said: Any) -> str:
    found = (at(said, "id"), at(said, "responseId"), at(said, "response", "id"))
    return as_text(next(filter(None, found), at(said, "message", "id")))


def _from_gemini(contents: Any) -> Iterator[dict[str, Any]]:
    for content in as_list(contents):
        if at(content, "role") == "model":
            yield {"role": "assistant"}
            continue
        for part in as_list(at(content, "parts")):
            if result := at(part, "functionResponse") or at(part, "function_response"):
                said = at(result, "response")
                # The SDKs wrap what a function returns.
                if isinstance(said, dict) and list(said) in (["result"], ["output"]):
                    [said] = said.values()
                names = {"name": at(result, "name"), "id": at(result, "id")}
                yield {"role": "tool", "content": said, **names}
            elif text := at(part, "text"):
                yield {"role": "user", "content": text}


def steps_in(calls: Sequence[Call]) -> list[Step]:
    """A model step for each call, then the tools that it asked for, with the results that later
    requests brought.
    """
    steps: list[Step] = []
    waiting: list[int] = []  # Places in `steps`.
    for call in calls:
        if not call.is_paid:
            continue
        entries = call.new_messages()
        for entry in (entry for entry in entries if entry.message.role == "tool"):
            place = next((n for n in waiting if _answers(entry, steps[n])), None)
            if place is not None:
                waiting.remove(place)
                asked = ToolCall(name=(s := steps[place]).name, arguments=s.input, id=s.id)
                steps[place] = tool_step(asked, entry.message.content, entry.failed)
        if waiting:
            _fill_in(steps, waiting, call.history)
        answer = call.answer or Answer(latency=call.ended - call.began)
        said = (entry.message.content for entry in entries if entry.message.role == "user")
        steps.append(
            Step(
                kind="model",
                name=answer.model or call.model,
                id=call.response_id,
                input="\n\n".join(said) or None,
                output=None if call.error or call.api not in _REPLIES else answer.text,
                error=shorten(call.error, 600),
                latency=answer.latency,
                usage=answer.usage,
                cost=answer.cost,
            )
        )
        for step in call.tool_steps:
            waiting += [len(steps)] * (step.output is None)
            steps.append(step)
    return steps


def _fill_in(steps: list[Step], waiting: list[int], history: list[Any]) -> None:
    """Results from further up a history, where the app has put words of its own after them."""
    with suppress(TargetError):
        told = histories.steps_in(histories.read_history(history))
        for place in list(waiting):
            asked = steps[place]
            same = [s for s in told if replace(s, output=None, error="") == asked]
            if same and same[-1].output is not None:
                steps[place] = same[-1]
                waiting.remove(place)


def _answers(result: histories.Entry, step: Step) -> bool:
    message = result.message
    if message.tool_call_id and not step.id.startswith(MADE_UP_ID):
        return message.tool_call_id == step.id
    return message.tool_name in ("", step.name)


def with_calls(answer: Answer, calls: Sequence[Call], *, complete: bool = True) -> Answer:
    """The app's answer with what its calls show. Unless they are `complete`, there was more."""
    paid = [call for call in calls if call.is_paid]
    if not paid:
        return answer
    bills = [call.answer for call in paid if call.answer]
    replies = sum(call.api in _REPLIES and call.answer is not None for call in paid)
    hidden = {fact for call in paid for fact in call.hidden} | set(() if complete else _FACTS)
    hidden |= {"usage"} if any(bill.usage is None for bill in bills) else set()
    counted = bool(replies) and "tool_calls" not in hidden
    told = "tool_calls" not in answer.unreported  # By the app itself.
    hidden = hidden - {"tool_calls"} if told else hidden if replies else hidden | {"tool_calls"}
    usage = total_usage(bill.usage for bill in bills)
    cost = None if "cost" in hidden else total_cost(bill.cost for bill in bills)
    # The app may know of what the relay cannot, such as a tool that is paid for.
    if answer.cost is not None:
        cost, hidden = max(answer.cost, cost or 0.0), hidden - {"cost"}
    if answer.usage and ("usage" in hidden or not usage):
        usage, hidden = answer.usage, hidden - {"usage"}
    seen = replace(
        answer,
        usage=usage,
        cost=cost,
        model_calls=replies if counted else answer.model_calls,
        unreported=tuple(sorted(hidden.union(answer.unreported) - set(_FACTS) | hidden)),
        cached=bool(bills) and all(bill.cached for bill in bills),
    )
    seen = with_steps(seen, _merged(_less_the_answer(steps_in(paid), answer), answer))
    # A call whose result no request showed is the app's own business, and not evalrun's to run.
    return replace(seen, finish_reason="stop") if open_calls(seen) and not told else seen


def _less_the_answer(steps: list[Step], answer: Answer) -> list[Step]:
    """Frameworks get an answer of a given shape by offering that shape as a tool."""
    last = steps[-1]
    if last.kind != "tool" or last.output is not None or steps[-2].kind != "model":
        return steps
    if last.name.startswith("final_result") or (
        last.input and last.input == json_or_text(answer.text.encode())
    ):
        return [*steps[:-2], replace(steps[-2], output=as_text(last.input))]
    return steps


def _merged(seen: list[Step], answer: Answer) -> list[Step]:
    """With the retrievals and tool calls that the app reports. One that is in both counts once."""
    steps, unmatched = list(seen), [n for n, step in enumerate(seen) if step.kind == "tool"]
    retrievals, unasked = [], []
    for own in steps_of(answer):
        if own.kind == "retrieval":
            retrievals.append(own)
        elif own.kind == "tool":
            named = [n for n in unmatched if seen[n].name == own.name]
            by_id = (n for n in named if seen[n].id == own.id)
            alike = (n for n in named if not own.input or seen[n].input == own.input)
            if (same := next(by_id, next(alike, None))) is None:
                unasked.append(own)
                continue
            unmatched.remove(same)
            steps[same] = filled(seen[same], own)
    # What no model asked for goes before the last reply, unless it is yet to be run.
    last = max(n for n, step in enumerate(steps) if step.kind == "model")
    done = [step for step in unasked if step.output is not None or step.error]
    rest = [step for step in unasked if step not in done]
    return [*retrievals, *steps[:last], *done, *steps[last:], *rest]
