"""Turning what the user's function, command, service or file gave into an Answer."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import replace

from evalrun.core.calls import MAX_ANSWER_BYTES, Answer, Request, Step, Usage, total_usage
from evalrun.core.codec import encode, well_formed
from evalrun.core.errors import TargetError
from evalrun.core.steps import steps_of, tool_step, with_steps
from evalrun.core.text import as_text, shorten
from evalrun.providers import histories
from evalrun.providers.replies import (
    amount,
    as_list,
    at,
    count,
    finished,
    require_shallow,
    usage_in,
)
from evalrun.providers.thinking import Tags
from evalrun.workers import frameworks
from evalrun.workers.python import as_data

ANSWER_KEYS = ("output", "tool_calls", "messages")  # A dict with one of these is an answer.
_KEYS = (*ANSWER_KEYS, "context", "metadata", "usage", "cost", "reasoning", "finish_reason")
_OTHER_WORDS = ("content", "contest", "message", "const", "reason")  # Near a key, but no slip.
_UNASKED = Request()
_NO_CALLS_REPORTED = ("tool_calls",)


def answer_from(
    returned: Any, source: str, request: Request = _UNASKED, tags: Tags = None
) -> Answer:
    """Text, a dict with `output`, or any other JSON value, which is graded as JSON text.

    When JSON was asked for, as it is of a judge, any other dict is that JSON.
    """
    if returned is None:
        raise TargetError(f"{source} gave nothing; it must give text or a dict with 'output'")
    if isinstance(returned, str):
        _require_modest(len(returned), source)
        data = well_formed(returned)
    else:
        data = _plain(returned, source)
    if not isinstance(data, dict) or (request.schema and "output" not in data):
        return _of_text(as_text(data), tags)
    if not any(key in data for key in ANSWER_KEYS):
        keys = shorten(", ".join(data), 80) or "none"
        raise TargetError(f"{source} gave a dict with no 'output' (its keys: {keys})")
    return answer_from_fields(data, source, request, tags)


def answer_from_fields(
    fields: Mapping[str, Any], source: str, request: Request, tags: Tags = None
) -> Answer:
    if len(fields) == 1 and type(output := fields.get("output")) is str:
        return _of_text(output, tags)
    for key in fields:
        if key not in _KEYS and (meant := _meant(key)) and meant not in fields:
            raise TargetError(f"{source} gave '{key}', which is not read: did you mean '{meant}'?")
    output, metadata, cost = fields.get("output"), fields.get("metadata"), fields.get("cost")
    context, usage = fields.get("context"), fields.get("usage")
    if metadata is not None and not isinstance(metadata, dict):
        raise _wrong(source, "metadata", "a mapping")
    if cost is not None and (cost := amount(cost)) is None:
        raise _wrong(source, "cost", "a number of dollars")
    require_shallow(output, metadata, context)
    answer = Answer(
        text=as_text(output),
        reasoning=as_text(fields.get("reasoning")),
        finish_reason=as_text(fields.get("finish_reason")),
        usage=_usage(usage, source) if usage else None,
        context=None if context is None else tuple(map(as_text, as_list(context))),
        metadata=metadata,
        cost=cost,
        unreported=_NO_CALLS_REPORTED,
    )
    if fields.get("tool_calls") is not None or fields.get("messages") is not None:
        answer = _with_reported_steps(answer, fields, source, request)
    if output is None and not (answer.tool_calls or answer.text):
        why = "'messages' holds no reply" if fields.get("messages") else "'output' is null"
        raise TargetError(f"{source} gave no answer: {why}")
    return finished(answer, tags=tags)


def _of_text(text: str, tags: Tags) -> Answer:
    return finished(Answer(text=text, unreported=_NO_CALLS_REPORTED), None, tags)


def _with_reported_steps(
    answer: Answer, fields: Mapping[str, Any], source: str, request: Request
) -> Answer:
    listed = _listed_calls(fields.get("tool_calls"), source)
    steps: list[Step] = []
    if (history := fields.get("messages")) is not None:
        try:
            new = histories.after(histories.read_history(history), request.messages)
            steps = histories.steps_in(new)
        except TargetError as error:
            raise TargetError(f"{source} gave 'messages' that cannot be read: {error}") from None
    if replies := [step for step in steps if step.kind == "model"]:
        if fields.get("output") is None:
            answer = replace(answer, text=next((s.output for s in replies[::-1] if s.output), ""))
        if answer.usage is None and all(step.usage for step in replies):
            answer = replace(answer, usage=total_usage(step.usage for step in replies))
    elif fields.get("tool_calls") is None and not steps:
        return answer  # A history that stops before the reply says nothing of how it came about.
    steps = [*steps_of(answer), *_merged(steps, listed)]
    calls = as_list(fields.get("tool_calls") or [])
    unreported = (
        ("tool_arguments",) if not replies and any(map(histories.names_only, calls)) else ()
    )
    answer = replace(answer, model_calls=len(replies) or None, unreported=unreported)
    return with_steps(answer, steps)


def _listed_calls(given: Any, source: str) -> list[Step]:
    steps = []
    for position, item in enumerate([] if given is None else as_list(given)):
        try:
            call = histories.read_call(item, position)
        except TargetError as error:
            expected = f"a list of {{name, arguments, result}}: {error}"
            raise _wrong(source, "tool_calls", expected) from None
        fields = item if isinstance(item, dict) else {}
        key = next((key for key in ("result", "output", "response") if key in fields), None)
        result = histories.result_text(fields[key]) if key else None
        if not result and isinstance(error_text := fields.get("error"), str | dict):
            result = as_text(error_text) or result
        step = tool_step(call, result, histories.says_failed(fields))
        steps.append(replace(step, latency=amount(at(fields, "latency"))))
    return steps


def _merged(history: list[Step], listed: list[Step]) -> list[Step]:
    """The history's steps and the listed calls, with a call that is in both counted once."""
    steps, unmatched = list(history), [n for n, s in enumerate(history) if s.kind == "tool"]
    for step in listed:
        named = [n for n in unmatched if history[n].name == step.name]
        same = next((n for n in named if not step.input or history[n].input == step.input), None)
        if same is None:
            steps.append(step)
            continue
        unmatched.remove(same)
        if step.error or history[same].output is None:
            steps[same] = replace(history[same], output=step.output, error=step.error)
    return steps


@lru_cache(maxsize=256)
def _meant(key: str) -> str | None:
    """The known key of which this is likely a misspelling."""
    from difflib import get_close_matches

    if key in _OTHER_WORDS:
        return None
    known = {name.replace("_", ""): name for name in _KEYS}
    close = get_close_matches(re.sub(r"[\W_]", "", key.lower()), known, 1, 0.84)
    return known[close[0]] if close else None


def _plain(returned: Any, source: str) -> Any:
    """A copy made of JSON types only, which the user's code can no longer change."""
    try:
        returned = frameworks.as_answer(returned)  # Of a callable in this process.
        data = encode(msgspec.to_builtins(returned, enc_hook=as_data, builtin_types=(bytes,)))
        _require_modest(len(data), source)
        return msgspec.json.decode(data)
    except (TypeError, ValueError, RecursionError) as error:
        raise TargetError(f"{source} gave a value that is not JSON data: {error}") from None


def _require_modest(size: int, source: str) -> None:
    if size > MAX_ANSWER_BYTES:
        raise TargetError(f"{source} gave an answer of over {MAX_ANSWER_BYTES >> 20} MB")


def _usage(given: Any, source: str) -> Usage | None:
    usage = usage_in(given)
    # A total alone is no mistake, though it has no price.
    if usage is None and all(count(given, n) is None for n in ("total", "total_tokens")):
        raise _wrong(source, "usage", "token counts: {input, output}")
    return usage


def _wrong(source: str, key: str, expected: str) -> TargetError:
    return TargetError(f"{source} gave a '{key}' that is not {expected}")
