"""OpenAI Responses."""

from typing import Any

from msgspec import Struct

from evalrun.core.calls import Answer, Message, Request
from evalrun.providers.replies import (
    at,
    count,
    rate_of,
    shaped,
    stated_cost,
    tool_call,
    unusable,
    usage_of,
)
from evalrun.providers.wires.base import (
    Json,
    OpenAIWire,
    Stream,
    arguments_text,
    declared,
    is_pdf,
    merged,
    named_schema,
    renamed,
)

_NAMES = {"max_tokens": "max_output_tokens", "reasoning_effort": "reasoning.effort"}
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class _Part(Struct):
    text: str | None = None
    refusal: str | None = None


class _Item(Struct):
    type: str
    content: list[_Part] | None = None
    summary: list[_Part] | None = None
    phase: str | None = None
    name: str | None = None
    arguments: Any = None
    call_id: str | None = None


class _Incomplete(Struct):
    reason: str | None = None


class _Reply(Struct):
    output: list[_Item]
    status: str | None = None
    incomplete_details: _Incomplete | None = None
    model: str | None = None
    usage: Any = None


class _Event(Struct):
    type: str = ""
    response: Json | None = None


class _ResponsesStream(Stream):
    _reply: Json | None = None

    def add(self, event: Any) -> bool:
        read = shaped(event, _Event)
        if read.type in _LAST_EVENTS:
            self._reply, self.ended = read.response, True
        return read.type.endswith(".delta")

    def reply(self) -> Json | None:
        return self._reply


class Responses(OpenAIWire):
    name = "responses"
    stream = _ResponsesStream

    def request(self, request: Request, stream: bool) -> tuple[str, Json]:
        body: Json = {"model": request.model}
        messages = request.messages
        if messages[1:] and messages[0].role == "system":
            body["instructions"], messages = messages[0].content, messages[1:]
        body["input"] = [item for message in messages for item in self._items(message)]
        if request.tools:
            # Unlike Chat Completions, it makes every property required unless told not to.
            body["tools"] = [
                {"type": "function", **declared(tool, "parameters"), "strict": False}
                for tool in request.tools
            ]
        if request.schema:
            body["text"] = {"format": {"type": "json_schema", **named_schema(request.schema)}}
        if stream or self.vendor.streams_unasked:
            body["stream"] = stream
        return "/responses", merged(body, renamed(request.params, _NAMES))

    def _items(self, message: Message) -> list[Json]:
        if echoed := self.echoed(message):
            return list(echoed)
        if message.role == "tool":
            result = {"call_id": message.tool_call_id, "output": message.content}
            return [{"type": "function_call_output", **result}]
        content: Any = message.content
        if message.images:
            content = [{"type": "input_text", "text": content}] if content else []
            content += map(_image, message.images)
        said = [{"type": "message", "role": message.role, "content": content}]
        calls = [
            {
                "type": "function_call",
                "call_id": c.id,
                "name": c.name,
                "arguments": arguments_text(c),
            }
            for c in message.tool_calls
        ]
        return calls if calls and not content else said + calls

    def answer(self, reply: Any) -> Answer:
        read = shaped(reply, _Reply)
        said: list[_Part] = []
        thoughts: list[_Part] = []
        for item in read.output:
            if item.type == "message" and item.phase != "commentary":
                said += item.content or ()
            elif item.type in ("message", "reasoning"):
                thoughts += item.content or item.summary or ()
        refusal = "".join(part.refusal or "" for part in said)
        calls = tuple(
            tool_call(item.name or "", item.arguments, item.call_id, position)
            for position, item in enumerate(read.output)
            if item.type == "function_call"
        )
        answer = Answer(
            text="".join(part.text or "" for part in said) or refusal,
            reasoning="\n".join(part.text for part in thoughts if part.text),
            tool_calls=calls,
            finish_reason="refusal" if refusal else _finish_reason(read),
            usage=usage_of(
                count(read.usage, "input_tokens"),
                count(read.usage, "output_tokens"),
                cached=count(read.usage, "input_tokens_details", "cached_tokens"),
                cache_write=count(read.usage, "input_tokens_details", "cache_write_tokens"),
                reasoning=count(read.usage, "output_tokens_details", "reasoning_tokens"),
            ),
            cost=stated_cost(read.usage),
            rate=rate_of(at(reply, "service_tier")),
            model=read.model or "",
            echo=self.echo(reply["output"]) if calls else None,
        )
        if read.status not in (None, "completed", "incomplete"):
            raise unusable(f"the response is {read.status}, not completed", answer)
        if not (
            answer.text or calls or answer.finish_reason in ("stop", "length", "content_filter")
        ):
            raise unusable(f"the response ended with no answer: {answer.finish_reason}", answer)
        return answer


def from_chat(params: Json) -> Json:
    """Parameters that were written for Chat Completions, with the meaning that they have there."""
    moved = renamed(
        params, {"max_completion_tokens": "max_output_tokens", "verbosity": "text.verbosity"}
    )
    if "response_format" in moved:
        moved["text"] = {"format": _flat(moved.pop("response_format")), **moved.get("text", {})}
    if "tool_choice" in moved:
        moved["tool_choice"] = _flat(moved["tool_choice"])
    if isinstance(tools := moved.get("tools"), list):
        moved["tools"] = [{"strict": False, **_flat(t)} if at(t, "function") else t for t in tools]
    # Chat Completions keeps nothing unless asked to, so the reasoning must travel with the turns.
    return {"store": False, "include": ["reasoning.encrypted_content"], **moved}


def _flat(value: Any) -> Any:
    """Chat Completions nests the fields of a tool or a format under its type."""
    kind = at(value, "type")
    fields = at(value, kind) if isinstance(kind, str) else None
    return {"type": kind, **fields} if isinstance(fields, dict) else value


def _finish_reason(reply: _Reply) -> str:
    if reply.status != "incomplete":
        return "stop"
    reason = (reply.incomplete_details and reply.incomplete_details.reason) or "incomplete"
    return "length" if reason == "max_output_tokens" else reason


def _image(url: str) -> Json:
    if not is_pdf(url):
        return {"type": "input_image", "image_url": url, "detail": "auto"}
    if url.startswith("data:"):
        return {"type": "input_file", "filename": "document.pdf", "file_data": url}
    return {"type": "input_file", "file_url": url}
