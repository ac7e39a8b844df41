"""The errors that pass between layers, and how a mistake in a user's file is shown.

EvalrunError
├── UsageError    the user's files or command line are wrong (exit 2)
│   └── StoreError  the run store cannot be read or written
├── RunFailed     a run broke off for an outside cause, such as a full disk (exit 3)
├── TargetError   one call gave no answer; its result is an `error`
├── UserCodeError a user's function raised or overran its deadline
├── TemplateError a template does not parse or render
└── Stopped       the run is ending, so the call was never made; its result stays missing
"""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from msgspec import Struct

from evalrun.core.calls import Answer
from evalrun.core.text import printable

MOST_MISTAKES_SHOWN = 50
_SOURCE_WIDTH = 120


class Place(Struct, frozen=True, array_like=True, gc=False):
    """A spot in a user's file. Lines and columns count from 1; 0 means unknown."""

    file: str
    line: int = 0
    column: int = 0
    length: int = 0

    def __str__(self) -> str:
        numbers = [n for n in (self.line, self.line and self.column) if n]
        return ":".join([shown_path(self.file), *map(str, numbers)])


class Mistake(Struct, frozen=True):
    """One thing that is wrong in the user's input, and how to mend it."""

    message: str
    place: Place | None = None
    hint: str = ""

    def __str__(self) -> str:
        head = f"{self.place}: error: {self.message}" if self.place else f"error: {self.message}"
        excerpt = _excerpt(self.place, self.hint) if self.place else []
        if not excerpt and self.hint:
            excerpt = [f"  {self.hint}"]
        return printable("\n".join([head, *excerpt]))


class EvalrunError(Exception):
    """The base of evalrun's own errors. Their text has secrets masked."""

    def __str__(self) -> str:
        return _masked(super().__str__())


class UsageError(EvalrunError):
    """The evalfile, a case file or an argument is wrong."""

    def __init__(
        self, problem: str | Iterable[Mistake], place: Place | None = None, hint: str = ""
    ) -> None:
        found = [Mistake(problem, place, hint)] if isinstance(problem, str) else problem
        self.mistakes = tuple(Mistake(_masked(m.message), m.place, _masked(m.hint)) for m in found)
        super().__init__(self.mistakes)

    def __str__(self) -> str:
        shown = [str(mistake) for mistake in self.mistakes[:MOST_MISTAKES_SHOWN]]
        if hidden := len(self.mistakes) - len(shown):
            shown.append(f"... and {hidden:,} more")
        return "\n".join(shown)


class StoreError(UsageError):
    """The run store cannot be opened, read or written."""


class RunFailed(EvalrunError):
    """A run that had begun could not go on. What it had stored is kept."""


class TargetError(EvalrunError):
    """A call gave no usable answer.

    `retry`: asking again may help, after `retry_after` seconds if the server said so.
    `throttled`: the server asked for fewer calls. `unreachable`: no connection was made.
    `fatal`: no later call can work either (a bad key, spent quota, an unknown model).
    `billed`: an Answer with the usage and cost of a reply that was paid for but is unusable.
    """

    def __init__(
        self,
        message: str,
        *,
        retry: bool = False,
        retry_after: float | None = None,
        throttled: bool = False,
        unreachable: bool = False,
        fatal: bool = False,
        billed: Answer | None = None,
    ) -> None:
        super().__init__(message)
        self.retry = retry or throttled or unreachable
        self.retry_after = retry_after
        self.throttled = throttled
        self.unreachable = unreachable
        self.fatal = fatal
        self.billed = billed


class UserCodeError(EvalrunError):
    """A user's function or command raised, exited or ran past its deadline."""


class TemplateError(EvalrunError):
    """A template does not parse or render. `undefined` names the missing variable, if any."""

    def __init__(self, message: str, *, undefined: str = "", line: int = 0) -> None:
        super().__init__(message)
        self.undefined = undefined
        self.line = line


class Stopped(EvalrunError):
    """The run is ending (a spent budget, a cancel, an early stop), so no call was made."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A hint naming the closest choice, or all of them when they are few and none is close."""
    from difflib import get_close_matches

    known = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), known, n=1, cutoff=0.7):
        return f"did you mean '{known[close[0]]}'?"
    return f"choose from: {', '.join(known.values())}" if 0 < len(known) <= 12 else ""


def missing_extra(feature: str, extra: str, place: Place | None = None) -> UsageError:
    """The error for a feature whose optional libraries are not installed."""
    hint = f"install it from your evalrun checkout: pip install '.[{extra}]'"
    return UsageError(f"{feature} needs the '{extra}' extra", place, hint)


def shown_path(file: str | Path) -> str:
    """A path as users know it: relative when it lies under the working folder."""
    path, here = Path(file), Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def _masked(text: str) -> str:
    from evalrun.core.secrets import mask_message

    return mask_message(text)


def _excerpt(place: Place, hint: str) -> list[str]:
    if not place.line:
        return []
    try:
        with Path(place.file).open(encoding="utf-8-sig", errors="replace") as lines:
            source = next(islice(lines, place.line - 1, None), "").rstrip("\n")
    except OSError:
        return []
    is_packed = place.file.lower().endswith((".xlsx", ".parquet", ".gz"))
    if not source.strip() or "\0" in source or is_packed:
        return []
    start, length = max(0, place.column - 1), place.length
    if (masked := _masked(source)) != source:
        start, end = (len(_masked(source[:at])) for at in (start, start + length))
        source, length = masked, end - start
    skipped = max(0, start - _SOURCE_WIDTH // 2) if len(source) > _SOURCE_WIDTH else 0
    shown = source[skipped : skipped + _SOURCE_WIDTH].replace("\t", " ")
    more = "..." if len(source) > skipped + _SOURCE_WIDTH else ""
    carets = ""
    if place.column:
        width = max(1, min(length, len(shown) - (start - skipped)))
        carets = " " * (start - skipped) + "^" * width + " "
    lines_shown = [f"  {place.line} | {shown}{more}"]
    if carets or hint:
        lines_shown.append(f"  {' ' * len(str(place.line))} | {carets}{hint}".rstrip())
    return lines_shown
