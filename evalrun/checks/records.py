"""What a check is given, and what it gives back."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cache
from importlib.util import find_spec
from typing import Any, Literal

from msgspec import Struct

from evalrun.core.calls import Answer, Message, Target, Usage
from evalrun.core.errors import EvalrunError, missing_extra
from evalrun.core.fragments import Fragment, defined, typed
from evalrun.core.plan import Case, CheckSpec
from evalrun.core.results import CheckResult, Status
from evalrun.core.text import as_text, shorten

LONGEST_QUOTED = 200

UNCLEAR = "unclear: "  # Starts the reason of such a fail.


class Subject(Struct, frozen=True):
    """One answer to grade. `messages` is the conversation before it."""

    answer: Answer
    messages: tuple[Message, ...]
    case: Case
    shared: dict[str, Any] | None = None
    suite: str = ""
    repeat: int = 0
    fresh: bool = False
    replies: tuple[str, ...] = ()  # Those of the earlier turns, when all are graded as one.


class Grade(Struct, frozen=True, gc=False):
    status: Status
    score: float | None  # None when a check that it depends on is an error.
    checks: tuple[CheckResult, ...]
    error: str = ""


class CheckInput(Struct, frozen=True):
    """What one check looks at: `text` is the answer after `field` and `extract`."""

    text: str
    extracted: bool
    subject: Subject
    judges: Mapping[str, Target]


class CheckVerdict(Struct, frozen=True, gc=False):
    passed: bool | None  # None: no grade could be had, and `reason` says why.
    expected: str
    reason: str = ""
    score: float | None = None  # Default: 1 for a pass, 0 for a fail.
    actual: str | None = None
    usage: Usage | None = None
    cost: float | None = 0.0
    replies: tuple[str, ...] = ()
    label: str = ""  # The class that the answer gives, for a kind that has `label`.
    lasting: bool = False  # With no grade: asking again would give none either.


@dataclass(frozen=True)
class Check:
    """A kind of check: what it does, and all that the rest of evalrun needs to know of it."""

    # None for a group, whose verdict is made from those of its children.
    run: Callable[[CheckInput, CheckSpec], CheckVerdict | Awaitable[CheckVerdict]] | None
    # Says why a check is refused, by returning the reason or raising Ungradable.
    validate: Callable[[CheckSpec], str] = lambda spec: ""
    _: KW_ONLY
    value: Fragment  # The schema of what follows the check's key,
    options: Mapping[str, Fragment] = field(default_factory=dict)  # and of its own options.
    # "text": the answer, narrowed by the case's extract. "whole": only the check's own extract
    # narrows it. "facts": something other than text, so that no extract or field applies.
    reads: Literal["text", "whole", "facts"] = "text"
    needs: Literal["judge", "embedder"] | None = None  # The model that it calls.
    paid: bool = False  # It runs only if the free checks leave something open.
    # What its value's templates give. "data": a lone `{{ expression }}` may be a list or mapping.
    templates: Literal["text", "data", "never"] = "text"
    # What `{file: path}` gives as its value. "prompt": text for a model, so a bare path is refused.
    file: Literal["text", "prompt", "schema"] | None = None
    paths: tuple[str, ...] = ()  # Options that name a file, whose content decides the grade.
    code: Literal["function", "command"] | None = None  # The user's code that its value names.
    privilege: str = ""  # What it does that a data file or a posted suite may not: "run code".
    # Whether this text may take it over a few milliseconds, so that it must run in a thread.
    slow: Callable[[str, CheckSpec], bool] | None = None
    instant: bool = False  # It never waits, as for a model, a process or a thread.
    tells: Callable[[CheckSpec], str] | None = None  # Text that it looks for, to probe others with.
    finds: bool = False  # A pass on part of a text is a pass on the whole.
    searches: bool = False  # With a simulated user, it looks in every reply, as any may be last.
    # What a text states, in one spelling, for votes. It gets whether the text was extracted, and
    # the check's options, but never the right answer.
    states: Callable[[str, bool, Mapping[str, Any]], str | None] | None = None
    agrees: Callable[[str, str], Awaitable[bool]] | None = None  # Two such are one answer even so.
    label: Callable[[CheckSpec], str] | None = None  # The class that it expects, for the metrics.
    counts_repeats: bool = False  # Written n times in one list, it gets the option `least`: n.
    stores_value: bool = False  # Its result keeps its value, which is text.


MIN = defined("rate", "The least score that passes, from 0 to 1. It makes a judge give a score.")
TRIM = typed("boolean", "Ignore outer whitespace. Default true.")
IGNORE_CASE = typed(
    "boolean", "Ignore letter case. Default true for the contains family, false for the others."
)
TIMEOUT = defined("duration", "The deadline for one call. Default 30s.")


class Ungradable(EvalrunError):
    """A check cannot be applied, so it neither passes nor fails."""


def quoted(text: str) -> str:
    """`text` in quotes, so that whitespace shows, and cut to suit a report."""
    return repr(shorten(text, LONGEST_QUOTED))


def reaches(score: float, least: float) -> bool:
    """A score equal to its limit holds, whatever rounding did to it."""
    return score >= least - 1e-9


def scored(score: float, measure: str, spec: CheckSpec, default_min: float) -> CheckVerdict:
    """The verdict on a score against the check's reference text."""
    least, score = spec.options.get("min", default_min), min(1.0, max(0.0, score))
    expected = f"{measure} of at least {least:g} against {quoted(spec.value)}"
    return CheckVerdict(reaches(score, least), expected, f"{measure} is {score:.4g}", score)


def unclear(expected: str, why: str) -> CheckVerdict:
    """A fail because the answer cannot be read either way, so that `not` fails on it too."""
    return CheckVerdict(False, expected, UNCLEAR + why)


def its_value(spec: CheckSpec) -> str:
    return as_text(spec.value)


def refuse_blank(spec: CheckSpec) -> str:
    return "" if spec.value.strip() else f"'{spec.kind}' is empty, so it tests nothing"


def refuse_without(library: str, spec: CheckSpec, extra: str) -> str:
    """Why the check is refused if `library`, which comes with `extra`, is not installed."""
    if _is_installed(library):
        return ""
    (mistake,) = missing_extra(f"'{spec.kind}'", extra).mistakes
    return f"{mistake.message}; {mistake.hint}"


_is_installed = cache(find_spec)


def refuse_false(spec: CheckSpec) -> str:
    hint = f"for the opposite, write not: {{{spec.kind}: true}}"
    return f"'{spec.kind}' cannot be false; {hint}" if spec.value is False else ""
