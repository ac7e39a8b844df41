"""Reading what came back: JSON of an expected shape, and the rules that every answer obeys."""

import json
import math
import re
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from evalrun.core.calls import Answer, ToolCall, Usage
from evalrun.core.codec import encode
from evalrun.core.errors import TargetError

T = TypeVar("T")

MAX_DEPTH = 100  # Of tool arguments and metadata, which must be stored and compared.
MADE_UP_ID = "evalrun"  # Starts the id of a tool call that came without one.
_MOST_TOKENS = 10**12
_THINKING_OPENS = re.compile(r"\s*<think>")


def load(data: bytes) -> Any:
    """The JSON in `data`. Raises TargetError."""
    try:
        return _parse(data)
    except (ValueError, RecursionError):
        text = data.decode(errors="replace").strip()
        raise TargetError(
            f"the reply is not JSON: {text}" if text else "the reply is empty"
        ) from None


def json_or_text(data: bytes) -> Any:
    try:
        return _parse(data)
    except (ValueError, RecursionError):
        return data.decode(errors="replace")


def _parse(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except ValueError:
        # Servers also send a byte-order mark, NaN, or half a character where tokens were cut.
        return msgspec.json.decode(encode(json.loads(data.decode("utf-8-sig", "replace"))))


def shaped(data: Any, shape: type[T]) -> T:
    try:
        return msgspec.convert(data, shape)
    except msgspec.ValidationError as error:
        raise TargetError(f"the reply has an unexpected shape: {error}") from None


def at(data: Any, *path: str | int) -> Any:
    """What lies at `path`, or None."""
    for step in path:
        if isinstance(data, dict):
            data = data.get(step)
        elif isinstance(data, list) and isinstance(step, int) and data[step:]:
            data = data[step]
        else:
            return None
    return data


def amount(value: Any) -> float | None:
    """A finite number that is not negative, or None."""
    if value is None or isinstance(value, bool):
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number < math.inf else None


def count(data: Any, *path: str) -> int | None:
    """A count of tokens. An odd one is unknown, and no reason to lose a paid answer."""
    number = amount(at(data, *path))
    return int(number) if number is not None and number < _MOST_TOKENS else None


def usage_of(
    input: int | None,
    output: int | None,
    *,
    cached: int | None = None,
    cache_write: int | None = None,
    reasoning: int | None = None,
    cache_is_extra: bool = False,
    reasoning_is_extra: bool = False,
) -> Usage | None:
    """Counts in one convention, in which cached and reasoning tokens are parts of the totals."""
    if input is None or output is None:
        return None
    cached, cache_write, reasoning = cached or 0, cache_write or 0, reasoning or 0
    # A part that exceeds its total was counted beside it, whatever the protocol says.
    if cache_is_extra or cached + cache_write > input:
        input += cached + cache_write
    if reasoning_is_extra or reasoning > output:
        output += reasoning
    return Usage(
        input=input, output=output, cached=cached, cache_write=cache_write, reasoning=reasoning
    )


def tool_call(name: str, arguments: Any, id: str | None, position: int) -> ToolCall:
    if not name:
        raise TargetError("the reply holds a tool call with no name")
    arguments = parsed_arguments(arguments)
    require_shallow(arguments)
    return ToolCall(name=name, arguments=arguments, id=id or f"{MADE_UP_ID}{position:02}")


def parsed_arguments(arguments: Any) -> Any:
    """Parsed if they came as JSON text; text that is not JSON stays as it is."""
    if not isinstance(arguments, str):
        return {} if arguments is None else arguments
    return json_or_text(arguments.encode(errors="replace")) if arguments.strip() else {}


def require_shallow(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        inner = (item.values() if isinstance(item, dict) else item for item in _containers(level))
        if not (level := [child for children in inner for child in children]):
            return
    raise TargetError(f"the reply is nested over {MAX_DEPTH} levels deep")


def _containers(values: list[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, dict | list)]


def finished(answer: Answer, limit: Any = None) -> Answer:
    """`answer` with its thinking set apart. Raises TargetError if it never got to answering."""
    unclosed = False
    if "think>" in answer.text:
        thinking, text, unclosed = _split_thinking(answer.text, bool(answer.reasoning))
        answer = replace(answer, text=text, reasoning=answer.reasoning + thinking)
    if answer.finish_reason == "length":
        cut_call = any(isinstance(call.arguments, str) for call in answer.tool_calls)
        if cut_call or not (answer.text.strip() or answer.tool_calls):
            limit = limit or (answer.usage and answer.usage.output)
            which = f"the limit of {limit} tokens" if limit else "the token limit"
            raise unusable(f"truncated at {which} with no answer; raise params.max_tokens", answer)
    if unclosed and not answer.tool_calls:
        raise unusable("truncated inside <think>, with no answer", answer)
    if answer.tool_calls and answer.finish_reason == "stop":
        return replace(answer, finish_reason="tool_calls")
    return answer


def unusable(why: str, answer: Answer, *, retry: bool = False) -> TargetError:
    """The error for a reply that was paid for but cannot be graded."""
    billed = Answer(usage=answer.usage, cost=answer.cost, model=answer.model)
    return TargetError(why, retry=retry, billed=billed)


def _split_thinking(text: str, has_reasoning: bool) -> tuple[str, str, bool]:
    """The thinking, the answer, and whether the thinking never closed."""
    thoughts: list[str] = []
    start = 0
    while opened := _THINKING_OPENS.match(text, start):
        end = text.find("</think>", opened.end())
        if end < 0:
            return "\n".join([*thoughts, text[opened.end() :].strip()]), "", True
        thoughts.append(text[opened.end() : end].strip())
        start = end + len("</think>")
    if thoughts:
        return "\n".join(thoughts), text[start:].lstrip(), False
    # Some chat templates write the opening tag themselves. But an answer may also quote the tag.
    before, closed, after = text.partition("</think>")
    quoted = (
        "<think>" in before
        or before.lstrip().startswith(("{", "[", "```"))
        or (before.endswith(("`", '"', "'")) and after.startswith(before[-1]))
    )
    if closed and not quoted and not has_reasoning:
        return before.strip(), after.lstrip(), False
    return "", text, False
