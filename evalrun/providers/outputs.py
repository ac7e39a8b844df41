"""Turning what the user's function, command, service or file gave into an Answer."""

from collections.abc import Mapping
from typing import Any

import msgspec

from evalrun.core.calls import Answer, ToolCall, Usage
from evalrun.core.codec import encode, well_formed
from evalrun.core.commands import MAX_ANSWER_BYTES
from evalrun.core.errors import TargetError
from evalrun.core.text import as_text, shorten
from evalrun.providers.replies import (
    amount,
    at,
    count,
    finished,
    require_shallow,
    tool_call,
    usage_of,
)


def answer_from(returned: Any, source: str, *, structured: bool = False) -> Answer:
    """Text, a dict with `output`, or any other JSON value, which is graded as JSON text.

    When JSON was asked for, as it is of a judge, any other dict is that JSON.
    """
    if isinstance(returned, str):
        _require_modest(len(returned), source)
        return finished(Answer(text=well_formed(returned)))
    if returned is None:
        raise TargetError(f"{source} gave nothing; it must give text or a dict with 'output'")
    data = _plain(returned, source)
    if not isinstance(data, dict) or (structured and "output" not in data):
        return finished(Answer(text=as_text(data)))
    if "output" not in data and "tool_calls" not in data:
        keys = shorten(", ".join(data), 80) or "none"
        raise TargetError(f"{source} gave a dict with no 'output' (its keys: {keys})")
    return answer_from_fields(data, source)


def answer_from_fields(fields: Mapping[str, Any], source: str) -> Answer:
    tool_calls = _tool_calls(fields.get("tool_calls"), source)
    output, metadata, cost = fields.get("output"), fields.get("metadata"), fields.get("cost")
    if output is None and not tool_calls:
        raise TargetError(f"{source} gave no answer: 'output' is null")
    if metadata is not None and not isinstance(metadata, dict):
        raise _wrong(source, "metadata", "a mapping")
    if cost is not None and amount(cost) is None:
        raise _wrong(source, "cost", "a number of dollars")
    require_shallow([output, metadata, fields.get("context")])
    return finished(
        Answer(
            text=as_text(output),
            reasoning=as_text(fields.get("reasoning")),
            tool_calls=tool_calls,
            finish_reason=as_text(fields.get("finish_reason")),
            usage=_usage(fields.get("usage"), source),
            context=_context(fields.get("context")),
            metadata=metadata,
            cost=amount(cost),
        )
    )


def _plain(returned: Any, source: str) -> Any:
    """A copy made of JSON types only, which the user's code can no longer change."""
    try:
        data = encode(msgspec.to_builtins(returned, enc_hook=_stand_in, builtin_types=(bytes,)))
        _require_modest(len(data), source)
        return msgspec.json.decode(data)
    except (TypeError, ValueError, RecursionError) as error:
        raise TargetError(f"{source} gave a value that is not JSON data: {error}") from None


def _stand_in(value: Any) -> Any:
    """JSON data for pydantic models and NumPy values. Any other object's repr is no answer."""
    for method in ("model_dump", "tolist"):
        if callable(convert := getattr(value, method, None)):
            return convert()
    if isinstance(value, Mapping):
        return dict(value)
    if not any("__str__" in vars(kind) for kind in type(value).__mro__[:-1]):
        raise TypeError(f"it holds a {type(value).__name__}")
    return str(value)


def _require_modest(size: int, source: str) -> None:
    if size > MAX_ANSWER_BYTES:
        raise TargetError(f"{source} gave an answer of over {MAX_ANSWER_BYTES >> 20} MB")


def _tool_calls(given: Any, source: str) -> tuple[ToolCall, ...]:
    """Calls as `{name, arguments}`, in OpenAI's or Anthropic's form, or as bare names."""
    if given is None:
        return ()
    calls = []
    for position, item in enumerate(given if isinstance(given, list) else [given]):
        call = {"name": item} if isinstance(item, str) else at(item, "function") or item
        if not isinstance(name := at(call, "name"), str):
            raise _wrong(source, "tool_calls", "a list of {name, arguments}")
        arguments = next((call[key] for key in ("arguments", "args", "input") if key in call), None)
        calls.append(tool_call(name, arguments, as_text(at(item, "id")), position))
    return tuple(calls)


def _context(given: Any) -> tuple[str, ...] | None:
    if given is None:
        return None
    return tuple(map(as_text, given if isinstance(given, list) else [given]))


def _usage(given: Any, source: str) -> Usage | None:
    def first(*paths: str) -> int | None:
        counts = (count(given, *path.split(".")) for path in paths)
        return next((number for number in counts if number is not None), None)

    if not given:
        return None
    usage = usage_of(
        first("input", "input_tokens", "prompt_tokens"),
        first("output", "output_tokens", "completion_tokens"),
        cached=first("cached", "prompt_tokens_details.cached_tokens"),
        cache_write=first("cache_write"),
        reasoning=first("reasoning", "completion_tokens_details.reasoning_tokens"),
    )
    if usage is None and first("total", "total_tokens") is None:  # A total alone has no price.
        raise _wrong(source, "usage", "token counts: {input, output}")
    return usage


def _wrong(source: str, key: str, expected: str) -> TargetError:
    return TargetError(f"{source} gave a '{key}' that is not {expected}")
