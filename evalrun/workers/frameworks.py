"""The result objects of agent frameworks, as the dict that a target may return.

The worker runs it in the app's own interpreter, so it imports no framework, uses the standard
library alone, and nothing that Python 3.9 lacks.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    Json = dict[str, Any]

_READ_FROM_STATE = ("output", "context", "cost", "usage", "tool_calls")


def as_answer(value: Any) -> Any:
    """Any other value stays as it is."""
    if _is(value, "pydantic_ai", "AgentRunResult"):
        return _of_pydantic_ai(value)
    if _is(value, "agents", "RunResultBase"):
        return _of_agents_sdk(value)
    if _is(value, "langchain_core", "AIMessage"):
        return {"messages": [_of_langchain(value)]}
    state = value.value if _is(value, "langgraph", "GraphOutput") else value
    messages = _field(state, "messages")
    if not isinstance(messages, list):
        return state
    if any(_is(each, "langchain_core", "BaseMessage") for each in messages):
        return _of_langgraph(state, messages)
    if isinstance(state, dict) and messages and _is(messages[0], "pydantic_ai", "ModelRequest"):
        return {**state, "messages": list(_pydantic_messages(messages, None))}
    return state


def _is(value: Any, package: str, name: str) -> bool:
    kinds = type(value).__mro__
    return any(k.__name__ == name and k.__module__.partition(".")[0] == package for k in kinds)


def _field(record: Any, name: str) -> Any:
    return record.get(name) if isinstance(record, dict) else getattr(record, name, None)


def _usage(given: Any, cached: Any, written: Any = None, reasoning: Any = None) -> Json | None:
    """The frameworks count zero where a server reports nothing."""
    counts = {"input": _field(given, "input_tokens"), "output": _field(given, "output_tokens")}
    parts = {"cached": cached, "cache_write": written, "reasoning": reasoning}
    return {**counts, **parts} if any(counts.values()) else None


def _of_pydantic_ai(result: Any) -> Json:
    # It was once a method, and warns if it is still called.
    usage = result.usage if hasattr(result.usage, "input_tokens") else result.usage()
    # An answer of a given shape comes as a call of this tool.
    answering = getattr(result, "_output_tool_name", None)
    return {
        "output": result.output,
        "messages": list(_pydantic_messages(result.new_messages(), answering)),
        "usage": _pydantic_usage(usage),
    }


def _pydantic_usage(usage: Any) -> Json | None:
    return _usage(usage, _field(usage, "cache_read_tokens"), _field(usage, "cache_write_tokens"))


def _pydantic_messages(messages: list[Any], answering: str | None) -> Iterator[Json]:
    for message in messages:
        parts = [(part.part_kind, part) for part in message.parts]
        calls = [part for kind, part in parts if kind.endswith("tool-call")]
        if message.kind == "response":
            texts = [part.content for kind, part in parts if kind == "text"]
            texts += [call.args_as_json_str() for call in calls if call.tool_name == answering]
            yield {
                "role": "assistant",
                "content": "".join(texts),
                "tool_calls": [
                    {"name": call.tool_name, "arguments": call.args, "id": call.tool_call_id}
                    for call in calls
                    if call.tool_name != answering
                ],
                "model": message.model_name,
                "usage": _pydantic_usage(message.usage),
            }
        for kind, part in parts:
            name = getattr(part, "tool_name", None)
            if kind == "user-prompt":
                said = part.content if isinstance(part.content, (list, tuple)) else [part.content]
                yield {"role": "user", "content": [each for each in said if isinstance(each, str)]}
            elif name not in (None, answering) and kind.endswith(("tool-return", "retry-prompt")):
                is_retry = kind == "retry-prompt"
                failed = is_retry or getattr(part, "outcome", "success") != "success"
                yield {
                    "role": "tool",
                    "name": name,
                    "tool_call_id": part.tool_call_id,
                    "content": part.model_response() if is_retry else part.model_response_str(),
                    "error": failed,
                }


def _of_agents_sdk(result: Any) -> Json:
    if not getattr(result, "is_complete", True):
        raise TypeError("its run is still streaming: read stream_events() to the end first")
    given = result.input
    asked = [{"role": "user", "content": given}] if isinstance(given, str) else given[-1:]
    # A call that waits for approval is listed twice.
    items = [item for item in result.new_items if item.type != "tool_approval_item"]
    usage = result.context_wrapper.usage
    return {
        "output": result.final_output,
        "messages": [
            *(each for each in asked if _field(each, "role") == "user"),
            *(item.to_input_item() for item in items),
        ],
        "usage": _usage(
            usage,
            _field(usage.input_tokens_details, "cached_tokens"),
            reasoning=_field(usage.output_tokens_details, "reasoning_tokens"),
        ),
    }


def _of_langgraph(state: Any, messages: list[Any]) -> Json:
    """A graph's state may hold anything else, which is none of the answer."""
    answer = {key: _field(state, key) for key in _READ_FROM_STATE if _field(state, key) is not None}
    if isinstance(metadata := _field(state, "metadata"), dict):
        answer["metadata"] = metadata
    answer.setdefault("output", _field(state, "structured_response"))
    return {**answer, "messages": [*map(_of_langchain, messages)]}


def _of_langchain(message: Any) -> Any:
    if not _is(message, "langchain_core", "BaseMessage"):
        return message
    if _is(message, "langchain_core", "ToolMessage"):
        fields = {name: getattr(message, name) for name in ("name", "tool_call_id", "status")}
        return {"role": "tool", "content": message.content, **fields}
    if not _is(message, "langchain_core", "AIMessage"):
        return {"role": getattr(message, "role", message.type), "content": message.content}
    content, usage, about = message.content, message.usage_metadata, message.response_metadata
    details = _field(usage, "input_token_details")
    calls = [*message.tool_calls, *message.invalid_tool_calls]
    if isinstance(content, list):  # Its blocks repeat the calls, each in its vendor's form.
        ids = {call["id"] for call in calls} - {None}
        content = [b for b in content if not ids & {_field(b, "id"), _field(b, "call_id")}]
    return {
        "role": "assistant",
        "content": content,
        "tool_calls": [{key: call[key] for key in ("name", "args", "id")} for call in calls],
        "model": about.get("model_name") or about.get("model"),
        "usage": _usage(
            usage,
            _field(details, "cache_read"),
            _field(details, "cache_creation"),
            _field(_field(usage, "output_token_details"), "reasoning"),
        ),
    }
