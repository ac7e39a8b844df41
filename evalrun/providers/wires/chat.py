"""OpenAI Chat Completions, with the variations of the servers that copy it."""

from typing import Any

from msgspec import Struct

from evalrun.core.calls import Answer, Message, Request, ToolCall, Usage
from evalrun.core.errors import TargetError
from evalrun.core.text import as_text
from evalrun.providers.replies import (
    at,
    count,
    json_or_text,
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
    not_blank,
    renamed,
)

_FINISH_REASONS = {"eos": "stop", "function_call": "tool_calls", "model_length": "length"}
_FAILED = ("error", "insufficient_system_resource", "abort", "aborted")
_WHOLE_FIELDS = ("model", "usage", "service_tier")  # A stream does not send them in pieces.
_TEXT_FIELDS = ("content", "refusal", "reasoning", "reasoning_content")


class _Function(Struct):
    name: str | None = None
    arguments: Any = None


class _Call(Struct):
    function: _Function | None = None
    id: str | None = None
    index: int | None = None
    extra_content: Any = None  # Gemini's thought signature.


class _Part(Struct):
    text: str | None = None
    thinking: "str | list[_Part] | None" = None


class _Message(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[Any] | None = None
    tool_calls: list[_Call] | None = None
    function_call: _Function | None = None


class _Choice(Struct):
    message: _Message | None = None
    delta: _Message | None = None
    finish_reason: str | None = None
    index: int | None = None


class _Reply(Struct):
    choices: list[_Choice] | None = None
    model: str | None = None
    usage: Any = None


class _ChatStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._texts: dict[str, list[str]] = {name: [] for name in _TEXT_FIELDS}
        self._details: list[Any] = []
        self._calls: list[Json] = []
        self._at: dict[int | None, Json] = {}  # The latest call at each index.
        self._finish_reason: str | None = None
        self._rest: Json = {}

    def add(self, event: Any) -> bool:
        chunk = shaped(event, _Reply)
        self._rest |= {key: event[key] for key in _WHOLE_FIELDS if event.get(key)}
        choice = next((choice for choice in chunk.choices or () if not choice.index), None)
        if choice is None:
            return False
        self._finish_reason = choice.finish_reason or self._finish_reason
        if (delta := choice.delta) is None:
            return False
        text, thinking = _split_parts(delta.content)
        pieces = (text, delta.refusal, delta.reasoning or thinking, delta.reasoning_content)
        for name, piece in zip(_TEXT_FIELDS, pieces, strict=True):
            if piece:
                self._texts[name].append(piece)
        self._details += delta.reasoning_details or ()
        for call in delta.tool_calls or ():
            self._add_call(call)
        return any(pieces) or bool(delta.tool_calls)

    def _add_call(self, call: _Call) -> None:
        # Some servers give no index, or the same one to every call. Some give no id.
        known, name = self._at.get(call.index), call.function and call.function.name
        if known and call.id and known.get("id", call.id) != call.id:
            same = (c for c in self._calls if c.get("id") == call.id and c["index"] == call.index)
            known = next(same, None)
        if known and name and _is_another(known["function"], name, call):
            known = None
        if known is None:
            self._calls.append(known := {"index": call.index, "function": {"arguments": ""}})
        self._at[call.index] = self._at[None] = known
        if call.id:
            known["id"] = call.id
        if call.extra_content:
            known["extra_content"] = call.extra_content
        if call.function:
            known["function"]["name"] = call.function.name or known["function"].get("name")
            known["function"]["arguments"] += as_text(call.function.arguments)

    def reply(self) -> Json | None:
        message: Json = {name: "".join(pieces) for name, pieces in self._texts.items() if pieces}
        if not (self._finish_reason or (self.ended and (message or self._calls))):
            return None
        message |= {"tool_calls": self._calls, "reasoning_details": self._details}
        choice = {"message": message, "finish_reason": self._finish_reason}
        return {"choices": [choice], **self._rest}


def _is_another(known: Json, name: str, call: _Call) -> bool:
    """Whether a piece that names a tool starts a call, as some servers name it in every piece."""
    if known.get("name") not in (None, name):
        return True
    again = call.function and as_text(call.function.arguments).startswith("{")
    return bool(again) and isinstance(json_or_text(known["arguments"].encode()), dict)


class Chat(OpenAIWire):
    name = "chat"
    stream = _ChatStream

    def request(self, request: Request, stream: bool) -> tuple[str, Json]:
        body: Json = {"model": request.model, "messages": self._messages(request)}
        if request.tools:
            body["tools"] = [
                {"type": "function", "function": declared(tool, "parameters")}
                for tool in request.tools
            ]
        if request.schema:
            schema = named_schema(request.schema)
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if stream or self.vendor.streams_unasked:
            body["stream"] = stream
        if stream and not self.vendor.refuses_stream_options:
            body["stream_options"] = {"include_usage": True}
        if request.params:
            merged(body, renamed(request.params, self.vendor.renames if self.own_host else {}))
        return "/chat/completions", body

    def _messages(self, request: Request) -> list[Json]:
        said = request.messages
        sent = [
            *map(self._message, map(not_blank, said) if self.vendor.refuses_empty_turns else said)
        ]
        # DeepSeek's rule, also behind a gateway, where its reasoning in this field gives it away.
        if (request.tools or "tools" in request.params) and len(said) > 1:
            thoughts = [at(self.echoed(message), "reasoning_content") for message in said]
            if self.vendor.demands_reasoning or any(thoughts):
                for turn, thought in zip(sent, thoughts, strict=True):
                    if turn["role"] == "assistant":
                        turn["reasoning_content"] = thought or ""
        return sent

    def _message(self, message: Message) -> Json:
        sent: Json = {"role": message.role, "content": message.content}
        if message.images:
            text = [{"type": "text", "text": message.content}] if message.content else []
            sent["content"] = [*text, *map(_image, message.images)]
        if message.role == "tool":
            sent["tool_call_id"] = message.tool_call_id
        if message.tool_calls:
            echoed = dict(self.echoed(message) or {})
            extras = echoed.pop("extra_content", {})
            sent["content"] = message.content or None
            sent["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": arguments_text(call)},
                    **({"extra_content": extras[call.id]} if call.id in extras else {}),
                }
                for call in message.tool_calls
            ]
            sent |= echoed
        return sent

    def answer(self, reply: Any) -> Answer:
        read = shaped(reply, _Reply)
        choice = read.choices[0] if read.choices else _Choice()
        reason = choice.finish_reason or ""
        message = choice.message or (_Message() if reason == "content_filter" else None)
        if message is None or (not reason and message == _Message()):
            raise TargetError(f"the reply holds no message: {as_text(reply)}")
        text, thinking = _split_parts(message.content)
        calls = message.tool_calls or (
            [_Call(message.function_call)] if message.function_call else []
        )
        answer = Answer(
            text=text or message.refusal or "",
            reasoning=message.reasoning_content or message.reasoning or thinking,
            tool_calls=_tool_calls(calls) if calls else (),
            finish_reason="refusal" if message.refusal else _FINISH_REASONS.get(reason, reason),
            usage=self._usage(read.usage),
            cost=stated_cost(read.usage),
            rate=rate_of(at(reply, "service_tier")),
            model=read.model or "",
            echo=self._echo(message, calls) if calls or message.reasoning_content else None,
        )
        if reason in _FAILED:
            raise unusable(f"the server gave up on the reply: {reason}", answer, retry=True)
        return answer

    def _echo(self, message: _Message, calls: list[_Call]) -> Json | None:
        """What DeepSeek, OpenRouter and Gemini refuse a tool's result without."""
        kept = {
            "reasoning_content": message.reasoning_content,
            "reasoning_details": message.reasoning_details,
            "extra_content": {c.id: c.extra_content for c in calls if c.id and c.extra_content},
        }
        return self.echo({k: v for k, v in kept.items() if v}) if any(kept.values()) else None

    def _usage(self, usage: Any) -> Usage | None:
        return usage_of(
            count(usage, "prompt_tokens"),
            count(usage, "completion_tokens"),
            cached=count(usage, "prompt_tokens_details", "cached_tokens")
            or count(usage, "prompt_cache_hit_tokens"),
            cache_write=count(usage, "prompt_tokens_details", "cache_write_tokens"),
            reasoning=count(usage, "completion_tokens_details", "reasoning_tokens"),
            reasoning_is_extra=self.vendor.reasoning_is_extra,
        )


def _tool_calls(calls: list[_Call]) -> tuple[ToolCall, ...]:
    functions = [call.function or _Function() for call in calls]
    return tuple(
        tool_call(function.name or "", function.arguments, calls[n].id, n)
        for n, function in enumerate(functions)
    )


def _split_parts(content: str | list[_Part] | None) -> tuple[str, str]:
    """The text and the thinking. Mistral sends both as parts of the content."""
    if not isinstance(content, list):
        return content or "", ""
    thinking = "".join(_split_parts(part.thinking)[0] for part in content)
    return "".join(part.text or "" for part in content), thinking


def _image(url: str) -> Json:
    if is_pdf(url):
        return {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}
