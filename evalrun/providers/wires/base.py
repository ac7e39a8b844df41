"""What a wire protocol does, and the parts that several share."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalrun.core.calls import Answer, Message, Request, Tool, ToolCall
from evalrun.core.errors import TargetError
from evalrun.core.text import as_text
from evalrun.providers.events import Splitter
from evalrun.providers.replies import at, count, load, shaped, stated_cost, usage_of
from evalrun.providers.vendors import Vendor

Json = dict[str, Any]

SYSTEM_ROLES = ("system", "developer")
NOTHING = "(empty)"  # Stands for a text that was blank, where a server refuses blank ones.
_DATA_URL = re.compile(r"data:([^;,]+)[^,]*;base64,")


class Stream:
    """Joins server-sent events into the reply that would have come whole."""

    ended = False  # The last event has come, whether or not the server closes the connection.

    def __init__(self) -> None:
        self._splitter = Splitter()

    def events(self, chunk: bytes) -> Iterator[Any]:
        """The events that `chunk` completes. An empty chunk is the end of the body."""
        for _, text in self._splitter.feed(chunk) if chunk else self._splitter.end(retry=True):
            if (data := text.strip()) == "[DONE]":
                self.ended = True
            elif data:
                yield load(data.encode())

    def add(self, event: Any) -> bool:
        """Take in one event, and say whether it held a token."""
        raise NotImplementedError

    def reply(self) -> Json | None:
        """None when the stream broke off."""
        raise NotImplementedError


class Wire:
    name: str
    stream: type[Stream]

    def __init__(self, vendor: Vendor, own_host: bool) -> None:
        self.vendor = vendor
        self.own_host = own_host

    def request(self, request: Request, stream: bool) -> tuple[str, Json]:
        """The route and the body."""
        raise NotImplementedError

    def answer(self, reply: Any) -> Answer:
        raise NotImplementedError

    def embedding(self, request: Request) -> tuple[str, Json]:
        raise TargetError(f"the {self.name} API has no embeddings", fatal=True)

    def vectors(self, reply: Any) -> Answer:
        raise NotImplementedError

    def echo(self, blocks: Any) -> Json:
        """Marked with the protocol, since a combo may hand the next turn to another member."""
        return {self.name: blocks}

    def echoed(self, message: Message) -> Any:
        return message.echo.get(self.name) if isinstance(message.echo, dict) else None


def renamed(params: Mapping[str, Any], names: Mapping[str, str]) -> Json:
    """`params` under a protocol's own names. A dotted name is nested; `stop` becomes a list."""
    portable: Json = {}
    for key, value in params.items():
        if key in names:
            group, _, name = names[key].rpartition(".")
            place = portable.setdefault(group, {}) if group else portable
            place[name] = [value] if key == "stop" and isinstance(value, str) else value
    return merged(portable, {key: value for key, value in params.items() if key not in names})


def merged(ours: Json, theirs: Mapping[str, Any]) -> Json:
    """A body with the user's parameters laid over it. Groups merge, and tools add up."""
    for key, value in theirs.items():
        known = ours.get(key)
        if isinstance(known, dict) and isinstance(value, dict) and not key.endswith("format"):
            value = known | value
        elif key == "tools" and isinstance(known, list) and isinstance(value, list):
            value = known + value
        ours[key] = value
    return ours


def declared(tool: Tool, schema_key: str) -> Json:
    described = {"description": tool.description} if tool.description else {}
    schema = tool.parameters or {"type": "object", "properties": {}}
    return {"name": tool.name, **described, schema_key: schema}


def arguments_object(call: ToolCall) -> Json:
    """For protocols that cannot carry the malformed arguments of an earlier turn."""
    return call.arguments if isinstance(call.arguments, dict) else {}


def arguments_text(call: ToolCall) -> str:
    return as_text(call.arguments) or "{}"


def inline_image(url: str) -> tuple[str, str] | None:
    """The media type and base64 data of a data URL."""
    found = _DATA_URL.match(url)
    return (found[1], url[found.end() :]) if found else None


def is_pdf(url: str) -> bool:
    if url.startswith("data:"):
        return url.startswith("data:application/pdf")
    return url.partition("?")[0].lower().endswith(".pdf")


def system_texts(messages: Iterable[Message]) -> list[str]:
    return [m.content for m in messages if m.role in SYSTEM_ROLES and m.content]


def not_blank(message: Message) -> Message:
    """A blank reply stays a turn of its own, or the questions around it would become one."""
    if message.role != "assistant" or message.content.strip():
        return message
    return replace(message, content="" if message.tool_calls or message.images else NOTHING)


def without_blanks(blocks: Iterable[Json]) -> list[Json]:
    """Models write blank text before a tool call, which their own API then refuses."""
    return [block for block in blocks if "text" not in block or as_text(block["text"]).strip()]


def alternating(
    messages: Iterable[Message], blocks_of: Callable[[Message], list[Json]]
) -> list[tuple[str, list[Json]]]:
    """User and assistant turns. The results of parallel tool calls must share one user turn."""
    turns: list[tuple[str, list[Json]]] = []
    for message in messages:
        if message.role not in SYSTEM_ROLES:
            role = "user" if message.role == "tool" else message.role
            if not turns or turns[-1][0] != role:
                turns.append((role, []))
            turns[-1][1].extend(blocks_of(not_blank(message)))
    return turns


class _Vector(Struct):
    embedding: tuple[float, ...]
    index: int = 0


class _Vectors(Struct):
    data: list[_Vector]
    model: str | None = None


class OpenAIWire(Wire):
    def embedding(self, request: Request) -> tuple[str, Json]:
        return "/embeddings", {**request.params, "model": request.model, "input": request.embed}

    def vectors(self, reply: Any) -> Answer:
        read = shaped(reply, _Vectors)
        return Answer(
            vectors=tuple(item.embedding for item in sorted(read.data, key=lambda v: v.index)),
            usage=usage_of(count(reply, "usage", "prompt_tokens"), 0),
            cost=stated_cost(at(reply, "usage")),
            model=read.model or "",
        )


def named_schema(schema: Json) -> Json:
    return {"name": "reply", "schema": schema, "strict": _is_closed(schema)}


def _is_closed(schema: Any) -> bool:
    """Strict mode takes only objects that require all their properties and allow no others."""
    if isinstance(schema, list):
        return all(map(_is_closed, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object" and (
        schema.get("additionalProperties") is not False
        or set(schema.get("required", ())) != set(schema.get("properties", ()))
    ):
        return False
    return all(map(_is_closed, schema.values()))
