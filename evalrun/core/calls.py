"""What goes to a target and what comes back, the same for every provider."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Protocol

from msgspec import Struct

# The parameters that limit the length of a reply, in one API or another.
TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
MAX_ANSWER_BYTES = 32 * 1024 * 1024


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Frozen data that is stored as JSON, without the fields left at their defaults.

    Those that every case makes have `gc=False`, so nothing that they hold may lead back to them.
    """


class ToolCall(Record, frozen=True, kw_only=True, gc=False):
    name: str
    arguments: Any = None  # Parsed JSON, or the text as sent when that is not JSON.
    id: str = ""


class Message(Record, frozen=True, kw_only=True, gc=False):
    role: str  # system, user, assistant or tool
    content: str = ""
    images: tuple[str, ...] = ()  # https: or data: URLs
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""  # Which call a `tool` message answers,
    tool_name: str = ""  # and of which tool.
    echo: Any = None  # See Answer.echo.


class Tool(Record, frozen=True, kw_only=True):
    name: str
    description: str = ""
    parameters: dict[str, Any] | None = None  # A JSON Schema.
    result: str | None = None  # What a call returns,
    function: str | None = None  # or the user's function that makes it. With neither, the
    # conversation ends at the call.


class Usage(Record, frozen=True, kw_only=True, gc=False):
    """Token counts. `input` includes the cached ones, and `output` the reasoning ones."""

    input: int = 0
    output: int = 0
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input=self.input + other.input,
            output=self.output + other.output,
            cached=self.cached + other.cached,
            cache_write=self.cache_write + other.cache_write,
            reasoning=self.reasoning + other.reasoning,
        )

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(**{n: getattr(self, n) - getattr(other, n) for n in self.__struct_fields__})


class Rate(Record, frozen=True, kw_only=True):
    """What sets a call's list price apart from the standard one."""

    tier: str = ""  # flex, priority, fast or the like.
    hour_writes: int = 0  # Of `Usage.cache_write`, the tokens that are kept for an hour.


class MemberCall(Record, frozen=True, kw_only=True, gc=False):
    """What one member of a combo did for one request."""

    name: str
    latency: float | None = None
    cost: float | None = None
    error: str = ""
    outage: bool = False  # Its error is of a kind that passes: overload, a timeout, no connection.


class Step(Record, frozen=True, kw_only=True, gc=False):
    """One thing that was done on the way to an answer. None is unknown throughout."""

    kind: Literal["model", "tool", "retrieval"]
    name: str = ""  # Of the model or the tool.
    id: str = ""
    input: Any = None  # A tool's arguments, a query, or what the user had just said to a model.
    output: str | None = None  # A model's words, a tool's result, or the passages found.
    error: str = ""  # Without one, it went well only if its `output` is known.
    latency: float | None = None
    usage: Usage | None = None
    cost: float | None = None


class Answer(Record, frozen=True, kw_only=True, gc=False):
    """A reply. A provider fills in what the server said; `targets` adds time and price."""

    text: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    # stop, length, tool_calls, content_filter, refusal, or the server's own word.
    finish_reason: str = ""
    usage: Usage | None = None
    context: tuple[str, ...] | None = None  # Retrieved passages.
    metadata: dict[str, Any] | None = None
    vectors: tuple[tuple[float, ...], ...] = ()  # For Request.embed.
    model: str = ""  # As the server named it.
    served_by: str = ""  # A combo's member, or whoever a gateway says answered.
    members: tuple[MemberCall, ...] = ()
    cost: float | None = None  # Dollars, as if asked alone and afresh. None is unknown, not 0.
    rate: Rate | None = None  # Only until `cost` has been worked out.
    latency: float | None = None  # Seconds, without queueing or waits between attempts.
    first_token: float | None = None  # Seconds, when streamed.
    cached: bool = False  # Reused from an earlier run.
    asked: tuple[Message, ...] = ()  # The messages, when a target's own prompt changed them.
    echo: Any = None  # Provider blocks that must return unchanged with a tool's result.
    # Read them with `steps.steps_of`: they are stored only when the other fields do not imply
    # them. Then their tool steps are `tool_calls`, one for one.
    steps: tuple[Step, ...] = ()
    model_calls: int | None = None
    # Which of "tool_calls", "tool_arguments", "context", "usage" and "cost" may be incomplete.
    unreported: tuple[str, ...] = ()


class Watch(Protocol):
    """What a provider passes to an observed app, so that its model calls are tied to the case."""

    token: str  # For a worker.
    traceparent: str  # For a service.

    def variables(self, known: Mapping[str, str], folders: tuple[Path, ...]) -> dict[str, str]:
        """For a command whose code lies in `folders`, to add to its environment, `known`."""

    def start_over(self) -> str:
        """Forget what was seen, as the ask is made again. Returns the new `token`."""


class Request(Record, frozen=True, kw_only=True):
    """One question to a target."""

    messages: tuple[Message, ...] = ()
    # How many of the last messages are later turns or tool traffic, which a target's own
    # prompt leaves in place.
    followups: int = 0
    tools: tuple[Tool, ...] = ()
    schema: dict[str, Any] | None = None  # Ask for JSON of this shape where the provider can.
    embed: tuple[str, ...] = ()  # Ask for vectors of these texts in place of a reply.
    # `targets` lays these over the target's own, so a provider reads only the request.
    model: str = ""
    params: dict[str, Any] = {}
    suite: str = ""
    case_id: str = ""
    position: int = 0  # Of the case in its unfiltered suite.
    repeat: int = 0
    vars: dict[str, Any] = {}
    files: dict[str, tuple[str, ...]] = {}  # See Case.files.
    tags: tuple[str, ...] = ()  # The case's, for `by-tag`.
    extract: Any = None  # The case's `extract`, for `vote` and `cascade`.
    votes_on: dict[str, Any] | None = None  # The check whose reading a `vote` compares.
    conversation_id: str = ""  # The same for every turn of one conversation.
    # To the old version. The other half of its pair has the same suite, case_id and repeat.
    old: bool = False
    fresh: bool = False  # A re-ask: no earlier run's answer will do.
    once_a_run: bool = False  # Whoever asks the same later in this run gets the same answer.
    # An answer that this rejects is still returned, but never kept for reuse.
    usable: Callable[[Answer], bool] | None = None
    # One dict per case and repeat, where `targets` keeps the calls that its askers share.
    shared: dict[str, Any] | None = None
    sample: tuple[int, ...] = ()  # Tells an observed app's listings in a combo apart.
    watch: Watch | None = None

    @property
    def last_user_text(self) -> str:
        return last_user_text(self.messages)

    @property
    def token_limit(self) -> int | None:
        if not self.params:
            return None
        limits = map(self.params.get, TOKEN_LIMITS)
        return min((limit for limit in limits if isinstance(limit, int)), default=None)


class Target(Protocol):
    """Anything that answers: a provider, a provider behind limits, a combo or a judge."""

    async def ask(self, request: Request) -> Answer:
        """Return the answer, or raise TargetError (or Stopped)."""


class Journal(Protocol):
    """Where every paid answer goes as it arrives, so that none is bought twice."""

    resumed: bool

    def record(self, key: str, answer: Answer) -> None:
        """It is kept as it is, so it must hold no secret."""

    def recall(self, key: str, max_age: float | None, *, own: bool = False) -> Answer | None:
        """This run's answer (if resumed, or with `own`), else an earlier run's, marked `cached`.

        Earlier runs count only within `max_age` seconds, and not at all when it is None.
        """


def last_user_text(messages: tuple[Message, ...]) -> str:
    for message in reversed(messages):
        if message.role == "user":
            return message.content
    return ""


def total_cost(costs: Iterable[float | None]) -> float | None:
    """The sum, or None when any part is unknown."""
    total = 0.0
    for cost in costs:
        if cost is None:
            return None
        total += cost
    return total


def total_usage(usages: Iterable[Usage | None]) -> Usage | None:
    """The sum of those that are known, or None when none is."""
    total = None
    for usage in usages:
        if usage is not None:
            total = usage if total is None else total + usage
    return total
