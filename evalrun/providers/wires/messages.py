"""Anthropic Messages."""

from typing import Any

from msgspec import Struct

from evalrun.core.calls import Answer, Message, Request
from evalrun.providers.replies import (
    at,
    count,
    parsed_arguments,
    rate_of,
    shaped,
    tool_call,
    unusable,
    usage_of,
)
from evalrun.providers.wires.base import (
    Json,
    Stream,
    Wire,
    alternating,
    arguments_object,
    declared,
    inline_image,
    is_pdf,
    merged,
    renamed,
    system_texts,
    without_blanks,
)

DEFAULT_MAX_TOKENS = 8192  # The protocol demands a limit.
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}
_UNFINISHED = ("pause_turn", "schema_enforcement_failed")


class _Block(Struct):
    type: str
    text: str = ""
    thinking: str = ""
    id: str | None = None
    name: str = ""
    input: Any = None


class _StopDetails(Struct):
    category: str | None = None
    explanation: str | None = None


class _Reply(Struct):
    content: list[_Block]
    stop_reason: str | None = None
    stop_details: _StopDetails | None = None
    model: str | None = None
    usage: Any = None


class _Event(Struct):
    type: str = ""
    index: int = 0
    message: Json = {}
    content_block: Json = {}
    delta: Json = {}
    usage: Json | None = None


class _MessagesStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._usage: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}

    def add(self, event: Any) -> bool:
        read = shaped(event, _Event)
        # Counts are running totals, so later ones replace earlier ones.
        usage = read.usage or shaped(read.message, _Event).usage or {}
        self._usage |= {name: value for name, value in usage.items() if value is not None}
        match read.type:
            case "message_start":
                self._message |= read.message
            case "message_delta":
                self._message |= read.delta
            case "message_stop":
                self.ended = True
            case "content_block_start":
                self._blocks[read.index] = read.content_block
            case "content_block_delta":
                for field in ("text", "thinking", "signature", "partial_json"):
                    if piece := shaped(read.delta.get(field, ""), str):
                        self._pieces.setdefault((read.index, field), []).append(piece)
                return True
        return False

    def reply(self) -> Json | None:
        if not self._message.get("stop_reason"):
            return None
        for (index, field), pieces in self._pieces.items():
            block = self._blocks.setdefault(index, {"type": "text"})
            if field == "partial_json":
                block["input"] = parsed_arguments("".join(pieces))
            else:
                block[field] = shaped(block.get(field) or "", str) + "".join(pieces)
        return self._message | {"content": list(self._blocks.values()), "usage": self._usage}


class Messages(Wire):
    name = "messages"
    stream = _MessagesStream

    def request(self, request: Request, stream: bool) -> tuple[str, Json]:
        thinking = count(request.params, "thinking", "budget_tokens") or 0
        turns = alternating(request.messages, self._blocks)
        body: Json = {
            "model": request.model,
            "max_tokens": DEFAULT_MAX_TOKENS + thinking,
            "messages": [{"role": role, "content": _simplest(blocks)} for role, blocks in turns],
        }
        if system := system_texts(request.messages):
            body["system"] = "\n\n".join(system)
        if request.tools:
            body["tools"] = [declared(tool, "input_schema") for tool in request.tools]
        if request.schema:
            body["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
        if stream:
            body["stream"] = True
        return "/messages", merged(body, renamed(request.params, {"stop": "stop_sequences"}))

    def _blocks(self, message: Message) -> list[Json]:
        if echoed := self.echoed(message):
            return without_blanks(echoed)
        if message.role == "tool":
            result = {"tool_use_id": message.tool_call_id, "content": message.content}
            return [{"type": "tool_result", **result}]
        text = [{"type": "text", "text": message.content}] if message.content else []
        calls = [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments_object(call)}
            for call in message.tool_calls
        ]
        return [*text, *map(_image, message.images), *calls]

    def answer(self, reply: Any) -> Answer:
        read = shaped(reply, _Reply)
        reason = read.stop_reason or ""
        calls = tuple(
            tool_call(block.name, block.input, block.id, position)
            for position, block in enumerate(read.content)
            if block.type == "tool_use"
        )
        details = read.stop_details or _StopDetails()
        why = ": ".join(filter(None, (details.category, details.explanation)))
        answer = Answer(
            text="".join(b.text for b in read.content if b.type == "text"),
            reasoning="\n".join(block.thinking for block in read.content if block.thinking),
            tool_calls=calls,
            finish_reason=_FINISH_REASONS.get(reason, reason),
            usage=usage_of(
                count(read.usage, "input_tokens"),
                count(read.usage, "output_tokens"),
                cached=count(read.usage, "cache_read_input_tokens"),
                cache_write=count(read.usage, "cache_creation_input_tokens"),
                reasoning=count(read.usage, "output_tokens_details", "thinking_tokens"),
                cache_is_extra=True,
            ),
            # Its `service_tier` is capacity that was paid for ahead.
            rate=rate_of(
                at(read.usage, "speed"),
                hour_writes=count(read.usage, "cache_creation", "ephemeral_1h_input_tokens"),
            ),
            metadata={"refusal": why} if why else None,  # The API's words, not the model's.
            model=read.model or "",
            echo=self.echo(reply["content"]) if calls else None,
        )
        if reason in _UNFINISHED:
            raise unusable(f"the reply is unfinished: {reason}", answer)
        return answer


def _simplest(blocks: list[Json]) -> str | list[Json]:
    if len(blocks) == 1 and blocks[0].keys() == {"type", "text"}:
        return str(blocks[0]["text"])
    return blocks or ""


def _image(url: str) -> Json:
    source = {"type": "url", "url": url}
    if inline := inline_image(url):
        source = {"type": "base64", "media_type": inline[0], "data": inline[1]}
    return {"type": "document" if is_pdf(url) else "image", "source": source}
