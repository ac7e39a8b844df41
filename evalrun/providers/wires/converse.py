"""Amazon Bedrock Converse."""

import struct
import zlib
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from evalrun.core.calls import Answer, Message, Request
from evalrun.core.codec import digest
from evalrun.core.errors import TargetError
from evalrun.core.text import as_text
from evalrun.providers.replies import (
    at,
    count,
    load,
    parsed_arguments,
    rate_of,
    shaped,
    tool_call,
    unusable,
    usage_of,
)
from evalrun.providers.wires.base import (
    NOTHING,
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

_NAMES = {
    "max_tokens": "inferenceConfig.maxTokens",
    "temperature": "inferenceConfig.temperature",
    "top_p": "inferenceConfig.topP",
    "stop": "inferenceConfig.stopSequences",
}
# Every other parameter is the model's own, and goes in additionalModelRequestFields.
_TOP_LEVEL = {
    "inferenceConfig",
    "toolConfig",
    "guardrailConfig",
    "outputConfig",
    "performanceConfig",
    "serviceTier",
    "requestMetadata",
    "promptVariables",
    "projectIdentifier",
    "additionalModelRequestFields",
    "additionalModelResponseFieldPaths",
}
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "guardrail_intervened": "content_filter",
    "content_filtered": "content_filter",
}
_PRELUDE = struct.Struct(">III")  # The frame's size, its headers' size, and a checksum.
_STRING_HEADER = 7


class _Use(Struct, rename="camel"):
    name: str = ""
    tool_use_id: str | None = None
    input: Any = None


class _Block(Struct, rename="camel"):
    text: str = ""
    tool_use: _Use | None = None
    reasoning_content: Json = {}


class _Message(Struct):
    content: list[_Block]


class _Output(Struct):
    message: _Message


class _Reply(Struct, rename="camel"):
    output: _Output
    stop_reason: str
    usage: Any = None


class _Event(Struct, rename="camel"):
    content_block_index: int = 0
    start: _Block | None = None
    delta: _Block | None = None
    stop_reason: str | None = None
    usage: Any = None


class _ConverseStream(Stream):
    """It comes in AWS's binary frames, not as server-sent events."""

    def __init__(self) -> None:
        super().__init__()
        self._unread = bytearray()
        self._blocks: dict[int, dict[str, list[str]]] = {}
        self._rest: Json = {}

    def events(self, chunk: bytes) -> Iterator[Any]:
        self._unread += chunk
        while len(self._unread) >= _PRELUDE.size:
            size, headers_size, checksum = _PRELUDE.unpack_from(self._unread)
            _require_intact(self._unread[:8], checksum)
            if len(self._unread) < size:
                return
            frame = bytes(self._unread[:size])
            del self._unread[:size]
            _require_intact(frame[:-4], int.from_bytes(frame[-4:]))
            headers_end = _PRELUDE.size + headers_size
            headers = _frame_headers(frame[_PRELUDE.size : headers_end])
            payload = frame[headers_end:-4]
            if kind := headers.get(":exception-type") or headers.get(":error-code"):
                message = headers.get(":error-message") or at(load(payload), "message")
                yield {"error": {"type": kind, "message": message}}
            else:
                yield load(payload)

    def add(self, event: Any) -> bool:
        read = shaped(event, _Event)
        if read.stop_reason:
            self._rest["stopReason"] = read.stop_reason
        if read.usage:
            self._rest |= {"usage": read.usage, "serviceTier": event.get("serviceTier")}
        if not (block := read.delta or read.start):
            return False
        use = block.tool_use or _Use()
        pieces = {"text": block.text, "id": use.tool_use_id, "name": use.name, "input": use.input}
        pieces |= {f"reasoning {key}": value for key, value in block.reasoning_content.items()}
        known = self._blocks.setdefault(read.content_block_index, {})
        for field, piece in pieces.items():
            if piece:
                known.setdefault(field, []).append(as_text(piece))
        return any(pieces.values())

    def reply(self) -> Json | None:
        if "stopReason" not in self._rest:
            return None
        content = [
            _whole_block({field: "".join(pieces) for field, pieces in block.items()})
            for block in self._blocks.values()
            if block
        ]
        return {"output": {"message": {"content": content}}, **self._rest}


def _whole_block(fields: dict[str, str]) -> Json:
    if "name" in fields:
        given = parsed_arguments(fields.get("input", ""))
        return {"toolUse": {"toolUseId": fields.get("id"), "name": fields["name"], "input": given}}
    if "text" in fields:
        return {"text": fields["text"]}
    thought = {field.removeprefix("reasoning "): value for field, value in fields.items()}
    redacted = "redactedContent" in thought
    return {"reasoningContent": thought if redacted else {"reasoningText": {"text": ""} | thought}}


def _require_intact(data: bytes | bytearray, checksum: int) -> None:
    if not data or zlib.crc32(data) != checksum:
        raise TargetError("the stream is damaged: a checksum does not match", retry=True)


def _frame_headers(data: bytes) -> dict[str, str]:
    """A frame's headers, as far as they are text, which all of Bedrock's are."""
    headers = {}
    while data and data[data[0] + 1 : data[0] + 2] == bytes([_STRING_HEADER]):
        name, data = data[1 : data[0] + 1], data[data[0] + 2 :]
        end = 2 + int.from_bytes(data[:2])
        headers[name.decode(errors="replace")] = data[2:end].decode(errors="replace")
        data = data[end:]
    return headers


class Converse(Wire):
    name = "converse"
    stream = _ConverseStream

    def request(self, request: Request, stream: bool) -> tuple[str, Json]:
        turns = alternating(request.messages, self._blocks)
        body: Json = {"messages": [{"role": role, "content": blocks} for role, blocks in turns]}
        if system := system_texts(request.messages):
            body["system"] = [{"text": text} for text in system]
        if request.tools:
            specs = [declared(tool, "inputSchema") for tool in request.tools]
            tools = [{"toolSpec": s | {"inputSchema": {"json": s["inputSchema"]}}} for s in specs]
            body["toolConfig"] = {"tools": tools}
        if request.schema:
            structure = {"jsonSchema": {"name": "reply", "schema": as_text(request.schema)}}
            body["outputConfig"] = {"textFormat": {"type": "json_schema", "structure": structure}}
        params = renamed(request.params, _NAMES)
        if own := {key: value for key, value in params.items() if key not in _TOP_LEVEL}:
            body["additionalModelRequestFields"] = own
        merged(body, {key: value for key, value in params.items() if key in _TOP_LEVEL})
        model = quote(request.model, safe="", errors="replace")
        return f"/model/{model}/{'converse-stream' if stream else 'converse'}", body

    def _blocks(self, message: Message) -> list[Json]:
        if echoed := self.echoed(message):
            return without_blanks(echoed)
        if message.role == "tool":
            said = message.content if message.content.strip() else NOTHING
            result = {"toolUseId": message.tool_call_id, "content": [{"text": said}]}
            return [{"toolResult": result}]
        calls = [
            {"toolUse": {"toolUseId": call.id, "name": call.name, "input": arguments_object(call)}}
            for call in message.tool_calls
        ]
        text = [{"text": message.content}] if message.content else []
        return [*text, *map(_image, message.images), *calls]

    def answer(self, reply: Any) -> Answer:
        read = shaped(reply, _Reply)
        blocks = read.output.message.content
        calls = tuple(
            tool_call(use.name, use.input, use.tool_use_id, position)
            for position, block in enumerate(blocks)
            if (use := block.tool_use)
        )
        thoughts = (at(block.reasoning_content, "reasoningText", "text") for block in blocks)
        answer = Answer(
            text="".join(block.text for block in blocks),
            reasoning="\n".join(as_text(thought) for thought in thoughts if thought),
            tool_calls=calls,
            finish_reason=_FINISH_REASONS.get(read.stop_reason, read.stop_reason),
            usage=usage_of(
                count(read.usage, "inputTokens"),
                count(read.usage, "outputTokens"),
                cached=count(read.usage, "cacheReadInputTokens"),
                cache_write=count(read.usage, "cacheWriteInputTokens"),
                cache_is_extra=True,
            ),
            rate=rate_of(at(reply, "serviceTier", "type"), hour_writes=_hour_writes(read.usage)),
            echo=self.echo(reply["output"]["message"]["content"]) if calls else None,
        )
        if read.stop_reason.startswith("malformed"):
            raise unusable(f"the model gave no answer: {read.stop_reason}", answer)
        return answer


def _hour_writes(usage: Any) -> int:
    details = at(usage, "cacheDetails")
    listed = details if isinstance(details, list) else ()
    return sum(count(each, "inputTokens") or 0 for each in listed if at(each, "ttl") == "1h")


def _image(url: str) -> Json:
    if not (inline := inline_image(url)):
        raise TargetError("Converse takes an image only as a file or a data URL, not as a link")
    if is_pdf(url):
        # The documents of one request must differ in name.
        name = f"document-{digest(url)}"
        return {"document": {"format": "pdf", "name": name, "source": {"bytes": inline[1]}}}
    kind = inline[0].removeprefix("image/").replace("jpg", "jpeg")
    return {"image": {"format": kind, "source": {"bytes": inline[1]}}}
