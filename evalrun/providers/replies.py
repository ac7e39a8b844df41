"""Reading what came back: JSON of an expected shape, and the rules that every answer obeys."""

import json
import math
import re
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from evalrun.core.calls import Answer, Rate, ToolCall, Usage
from evalrun.core.codec import encode
from evalrun.core.errors import TargetError
from evalrun.providers import thinking

T = TypeVar("T")

MAX_DEPTH = 100  # Of tool arguments and metadata, which must be stored and compared.
MADE_UP_ID = "evalrun"  # Starts the id of a tool call that came without one.
_CONTAINERS = (dict, list)
_MOST_TOKENS = 10**12
_TICKS_PER_DOLLAR = 10**10
_TIERS = ("flex", "offpeak", "priority", "fast", "ultrafast")
_FAILED = re.compile(
    r"error|fail|abort|cancel|timeout|timed.out|interrupt|malformed", re.IGNORECASE
)
# The endings after which a reply with nothing in it is the model's own answer.
_MAY_BE_EMPTY = ("", "stop", "end_turn", "stop_sequence", "content_filter", "refusal", "max_steps")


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


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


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
    for key in path:
        if not isinstance(data, dict) or (data := data.get(key)) is None:
            return None
    number = data if type(data) is int else amount(data)
    return int(number) if number is not None and 0 <= number < _MOST_TOKENS else None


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


def usage_in(given: Any) -> Usage | None:
    """The counts that an app reports, under evalrun's names, OpenAI's or Anthropic's."""

    def first(*paths: str) -> int | None:
        counts = (count(given, *path.split(".")) for path in paths)
        return next((number for number in counts if number is not None), None)

    if not given:
        return None
    read, written = first("cache_read_input_tokens"), first("cache_creation_input_tokens")
    details = ("prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens")
    return usage_of(
        first("input", "input_tokens", "prompt_tokens"),
        first("output", "output_tokens", "completion_tokens"),
        cached=first("cached", *details) or read,
        cache_write=first("cache_write") or written,
        reasoning=first("reasoning", "completion_tokens_details.reasoning_tokens"),
        cache_is_extra=bool(read or written) and "input_tokens" in given,
    )


def rate_of(*tiers: Any, hour_writes: int | None = None) -> Rate | None:
    """From the words that vendors have for a tier. Prepaid capacity counts as standard."""
    if not (hour_writes or any(tiers)):
        return None
    words = (str(tier).lower().removeprefix("on_demand_") for tier in tiers if tier)
    tier = next((word for word in words if word in _TIERS), "")
    return Rate(tier=tier, hour_writes=hour_writes or 0) if tier or hour_writes else None


def stated_cost(usage: Any) -> float | None:
    """The dollars that OpenRouter, xAI or a gateway says a call cost."""
    if not isinstance(usage, dict):
        return None
    if (ticks := amount(usage.get("cost_in_usd_ticks"))) is not None:
        return ticks / _TICKS_PER_DOLLAR
    cost = amount(usage.get("cost"))
    if usage.get("is_byok") is not True:
        return cost
    # With the user's own key, `cost` is only OpenRouter's fee: the vendor bills the rest.
    upstream = amount(at(usage, "cost_details", "upstream_inference_cost"))
    return None if upstream is None else upstream + (cost or 0.0)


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


def require_shallow(*values: Any) -> None:
    level = [value for value in values if isinstance(value, _CONTAINERS)]
    for _ in range(MAX_DEPTH + 1):
        if not level:
            return
        inner = (item.values() if isinstance(item, dict) else item for item in level)
        if not (children := [child for each in inner for child in each]):
            return
        level = [child for child in children if isinstance(child, _CONTAINERS)]
    raise TargetError(f"the reply is nested over {MAX_DEPTH} levels deep")


def finished(answer: Answer, limit: Any = None, tags: thinking.Tags = None) -> Answer:
    """`answer` with its thinking set apart. Raises TargetError if it never got to answering."""
    text, unclosed = answer.text, ""
    if tagged := thinking.split(text, tags, answer.reasoning != ""):
        thought, text, unclosed = tagged
        answer = replace(answer, text=text, reasoning=answer.reasoning + thought)
    if answer.finish_reason in ("", "stop") and not (unclosed or answer.tool_calls):
        return answer
    reason, empty = answer.finish_reason.lower(), not (text.strip() or answer.tool_calls)
    if reason in ("length", "max_tokens"):
        limit = limit or (answer.usage and answer.usage.output)
        which = f"the limit of {limit} tokens" if limit else "the token limit"
        if empty or any(isinstance(call.arguments, str) for call in answer.tool_calls):
            raise unusable(f"truncated at {which} with no answer; raise params.max_tokens", answer)
        apart = answer.reasoning or answer.tool_calls or (answer.usage and answer.usage.reasoning)
        if not (tagged or apart) and thinking.may_be_thinking(text, tags):
            advice = "raise params.max_tokens, or set `reasoning_tags: none` if it is the answer"
            raise unusable(f"truncated at {which} in what looks like thinking; {advice}", answer)
    if unclosed and not answer.tool_calls:
        raise unusable(f"truncated inside {unclosed}, with no answer", answer)
    if reason and reason != "stop" and _FAILED.search(reason):
        raise unusable(f"the reply failed: its finish reason is {answer.finish_reason}", answer)
    if empty and reason not in _MAY_BE_EMPTY:
        raise unusable(f"the reply ended with no answer: {answer.finish_reason}", answer)
    if answer.tool_calls and answer.finish_reason == "stop":
        return replace(answer, finish_reason="tool_calls")
    return answer


def unusable(why: str, answer: Answer, *, retry: bool = False) -> TargetError:
    """The error for a reply that was paid for but cannot be graded."""
    billed = Answer(usage=answer.usage, cost=answer.cost, rate=answer.rate, model=answer.model)
    return TargetError(why, retry=retry, billed=billed)
