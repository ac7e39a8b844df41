"""Reading a history in OpenAI's form (Chat or Responses) or Anthropic's, and the steps in it."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalrun.core.calls import Message, Step, ToolCall, Usage
from evalrun.core.errors import TargetError
from evalrun.core.steps import tool_step
from evalrun.core.text import as_text, shorten
from evalrun.providers.replies import as_list, at, tool_call, usage_in

_ROLES = {
    **{role: role for role in ("system", "user", "assistant", "tool")},
    "developer": "system",
    "function": "tool",
    "human": "user",
    "ai": "assistant",
}
_OTHER_FORMS = ("parts", "toolCalls", "toolInvocations", "functionCall", "tool_call")
_NAME_KEYS = ("name", "toolName", "tool_name", "tool")
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters", "kwargs", "tool_input", "action")
_ID_KEYS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "id")


class Entry(Struct, frozen=True):
    """A message, with what its record says beside its words."""

    message: Message
    failed: bool | None = None  # Of a tool's result.
    model: str = ""
    usage: Usage | None = None


def read_history(given: Any) -> list[Entry]:
    """Raises TargetError for what it cannot read, since that might be a tool call."""
    if not isinstance(given, list):
        raise TargetError("it is not a list of messages")
    entries: list[Entry] = []
    loose = False  # Responses lists the text and each call of one reply as items of their own.
    for number, item in enumerate(given, 1):
        try:
            read = list(_entries(item))
        except TargetError as error:
            raise TargetError(f"message {number}: {error}") from None
        was_loose, loose = loose, "role" not in item and as_text(item.get("type")) not in _ROLES
        for entry in read:
            last = entries[-1].message if entries else None
            if (loose or was_loose) and last and last.role == entry.message.role == "assistant":
                text = "\n\n".join(filter(None, (last.content, entry.message.content)))
                calls = last.tool_calls + entry.message.tool_calls
                whole = replace(last, content=text, tool_calls=calls)
                entries[-1] = replace(entries[-1], message=whole)
            else:
                entries.append(entry)
    return entries


def after(entries: list[Entry], sent: Sequence[Message]) -> list[Entry]:
    """The entries that are new. A history may start with the replies that it was sent."""
    if not any(message.role == "assistant" for message in sent):
        return entries
    asked = [n for n, message in enumerate(sent) if message.role == "user"]
    users = [n for n, entry in enumerate(entries) if entry.message.role == "user"]
    if not asked:
        return entries
    question = sent[asked[-1]].content
    # The app may have wrapped the question in a prompt, and the user may have said it before.
    found = [n for n in users if question in entries[n].message.content]
    if found:
        start = found[min(len(found), sum(question in sent[n].content for n in asked)) - 1]
    elif len(users) >= len(asked):
        start = users[len(asked) - 1]
    else:
        return entries
    rest = entries[start:]
    for message in sent[asked[-1] + 1 :]:  # The calls that evalrun ran, and their results.
        if rest[1:] and rest[1].message.role == message.role:
            del rest[1]
    return rest


def steps_in(entries: Sequence[Entry]) -> list[Step]:
    """A model step for each reply, followed by its tool calls, each with its result."""
    steps: list[Step] = []
    waiting: dict[int, ToolCall] = {}  # By their place in `steps`.
    said: list[str] = []
    for entry in entries:
        message = entry.message
        if message.role == "user":
            said.append(message.content)
        elif message.role == "assistant":
            steps.append(
                Step(
                    kind="model",
                    name=entry.model,
                    input="\n\n".join(said) or None,
                    output=message.content,
                    usage=entry.usage,
                )
            )
            said = []
            for call in message.tool_calls:
                waiting[len(steps)] = call
                steps.append(tool_step(call))
        elif message.role == "tool":
            place = _answered(message, waiting)
            if place is not None:
                steps[place] = tool_step(waiting.pop(place), message.content, entry.failed)
            elif message.tool_name:
                call = ToolCall(name=message.tool_name, id=message.tool_call_id)
                steps.append(tool_step(call, message.content, entry.failed))
            else:
                raise TargetError(f"the tool result '{message.tool_call_id}' answers no call")
    return steps


def _answered(result: Message, waiting: dict[int, ToolCall]) -> int | None:
    by_id = (n for n, call in waiting.items() if call.id == result.tool_call_id)
    by_name = (n for n, call in waiting.items() if result.tool_name in ("", call.name))
    return next(by_id, next(by_name, None))


def read_call(item: Any, position: int) -> ToolCall:
    """A call as `{name, arguments}`, in OpenAI's or Anthropic's form, or as a bare name."""
    call = {"name": item} if isinstance(item, str) else at(item, "function") or item
    if not isinstance(name := _first(call, _NAME_KEYS), str):
        raise TargetError("a tool call has no name")
    return tool_call(name, _first(call, _ARGUMENT_KEYS), call_id(item), position)


def names_only(item: Any) -> bool:
    """Whether the record of a call says nothing of its arguments, not even that there were none."""
    return _first(at(item, "function") or item, _ARGUMENT_KEYS) is None


def call_id(item: Any) -> str:
    return as_text(_first(item, _ID_KEYS))


def says_failed(result: dict[str, Any]) -> bool | None:
    """What the record of a tool's result says of it, if anything."""
    if result.get("error") or result.get("status") in ("error", "failed"):
        return True
    said = _first(result, ("is_error", "isError"))
    return None if said is None else bool(said)


def result_text(content: Any) -> str:
    """A tool's result: the text of its blocks, or else its JSON."""
    if isinstance(content, list) and content and all(at(b, "type") == "text" for b in content):
        return "\n".join(as_text(block.get("text")) for block in content)
    return as_text(content)


def _first(fields: Any, keys: Sequence[str]) -> Any:
    return next((found for key in keys if (found := at(fields, key)) is not None), None)


def _entries(item: Any) -> Iterator[Entry]:
    if not isinstance(item, dict):
        raise TargetError(f"it is not a mapping with a 'role': {shorten(as_text(item), 60)}")
    kind = as_text(item.get("type"))
    role = _ROLES.get(as_text(item.get("role")).strip().lower() or kind)
    if other := next((key for key in _OTHER_FORMS if item.get(key)), None):
        raise TargetError(f"'{other}' is in neither OpenAI's nor Anthropic's form")
    if role == "tool":
        yield _result(item, item.get("content"))
    elif role:
        yield from _spoken(role, item)
    elif kind.endswith("_call_output"):
        yield _result(item, item.get("output"))
    elif kind.endswith("_call"):  # A function, or one of OpenAI's own tools such as web_search.
        call = read_call({"name": kind.removesuffix("_call"), **item}, 0)
        yield Entry(Message(role="assistant", tool_calls=(call,)))
        if (result := _first(item, ("output", "results", "error"))) is not None:
            yield _result(item, result)
    elif kind not in ("reasoning", "mcp_list_tools", "compaction"):
        named = as_text(item.get("role")) or kind
        raise TargetError(f"'{named}' is not a role" if named else "it has no 'role'")


def _result(record: dict[str, Any], content: Any) -> Entry:
    message = Message(
        role="tool",
        content=result_text(content),
        tool_call_id=call_id(record),
        tool_name=as_text(record.get("name")),
    )
    failed = as_text(at(content, "type")).endswith("_error") or says_failed(record)
    return Entry(message, failed)


def _spoken(role: str, item: dict[str, Any]) -> Iterator[Entry]:
    content = item.get("content") or item.get("refusal") or []
    keys = ("tool_calls", "function_call")
    places = (item, item.get("additional_kwargs"))  # Where LangChain keeps the vendor's own form.
    listed: Any = next(filter(None, (at(place, key) for place in places for key in keys)), [])
    calls = [read_call(call, n) for n, call in enumerate(as_list(listed))]
    texts, results = [], []
    images = [as_text(url) for url in as_list(item.get("images") or [])]
    for block in as_list(content):
        kind = as_text(at(block, "type"))
        if kind.endswith("tool_use"):
            if (call := read_call(block, len(calls))) not in calls:
                calls.append(call)
        elif kind.endswith("tool_result"):
            results.append(_result(block, block.get("content")))
        elif "tool" in (words := kind or " ".join(block) if isinstance(block, dict) else "") or (
            "function" in words
        ):
            raise TargetError(f"a '{words}' block is in neither OpenAI's nor Anthropic's form")
        elif "image" in kind:
            images += filter(None, [_image(block)])
        elif kind in ("text", "input_text", "output_text", "refusal"):
            texts.append(as_text(_first(block, ("text", "refusal"))))
        elif not kind:
            texts.append(as_text(at(block, "text") or block))
    text = ("" if role == "assistant" else "\n").join(texts)
    message = Message(role=role, content=text, images=tuple(images), tool_calls=tuple(calls))
    entry = Entry(message, None, as_text(item.get("model")), usage_in(item.get("usage")))
    if role == "assistant":
        yield from (entry, *results)
    else:
        yield from (*results, entry) if text or images or not results else results


def _image(block: dict[str, Any]) -> str:
    if data := at(block, "source", "data"):
        return f"data:{at(block, 'source', 'media_type')};base64,{data}"
    url = at(block, "image_url", "url") or at(block, "source", "url") or block.get("image_url")
    return as_text(url)
