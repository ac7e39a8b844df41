"""Naming the user's functions, and reading what a worker says of them.

A reference is text, so that a plan stays data: `/absolute/file.py:name`, or what
`reference_to` made for a callable that came through the Python API.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from evalrun.core.errors import UserCodeError, did_you_mean, shown_path

_LIVE = "<function>"
_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")

NODE_WORKER = Path(__file__).with_name("node.cjs")
# What makes, and what calls, a function of JavaScript that is given as text.
COMPILE, EVALUATE = f"{NODE_WORKER}:compile", f"{NODE_WORKER}:evaluate"
OF_A_TOOL = "2" * 16  # The `context` of a suite's tool, whose model calls are the run's to pay for.

callables: dict[str, Callable[..., Any]] = {}


class Call(Struct, frozen=True):
    """The function gets `values`, and those of `offered` that it names."""

    reference: str
    values: tuple[Any, ...] = ()
    offered: Mapping[str, Any] = {}
    timeout: float = 300.0
    strict: bool = False  # An object with no JSON form is an error, and not its `str`.
    exact: bool = False  # It must take all of `offered`, else WrongArguments.
    conversation: str = ""  # Calls that share this stay in one process, with the case's checks.
    processes: int = 1
    # Above 0, it is made in a process that only calls with this number have used, so that no cache
    # in the app's memory can give it an earlier answer.
    fresh: int = 0
    env: tuple[tuple[str, str], ...] = ()  # Added variables, which make for a process of its own.
    context: Any = None  # For `python.call_context`.
    again: Callable[[], Any] | None = None  # Gives the `context` for when it is made once more.
    unknown: tuple[str, ...] = ()  # A function that reads one of these names raises ReadUnknown.


class Returned(NamedTuple):
    value: Any
    seconds: float  # Inside the function: without a process's start, or an earlier attempt.


class WrongArguments(UserCodeError):
    """The function was not called, since it does not take these arguments."""


class ReadUnknown(UserCodeError):
    """The function read a value that is unknown. The message is its name."""


def reference_to(function: Callable[..., Any]) -> str:
    name = getattr(function, "__qualname__", type(function).__name__)
    reference = f"{_LIVE}{id(function)}:{name}"
    callables[reference] = function
    return reference


@lru_cache(maxsize=1024)
def file_of(reference: str) -> Path | None:
    return None if reference.startswith(_LIVE) else Path(reference.rpartition(":")[0])


def is_javascript(file: Path | None) -> bool:
    return file is not None and file.suffix in _JAVASCRIPT


def name_of(reference: str) -> str:
    return reference.rpartition(":")[2]


def shown(reference: str) -> str:
    file = file_of(reference)
    if file == NODE_WORKER:
        return "its code"
    return f"{shown_path(file)}:{name_of(reference)}" if file else name_of(reference)


def returned(reference: str, reply: Mapping[str, Any]) -> Returned:
    """From the reply to a call. Raises UserCodeError."""
    if "value" in reply:
        return Returned(reply["value"], reply["seconds"])
    if "mismatch" in reply:
        raise WrongArguments(reply["mismatch"])
    if "unknown" in reply:
        raise ReadUnknown(reply["unknown"])
    raise _failure(shown(reference), reply)


def require_loaded(reference: str, reply: Mapping[str, Any], offered: Sequence[str] = ()) -> None:
    """From the reply to a load. Raises UserCodeError."""
    if reply.get("mismatch"):
        names = f", then any of {', '.join(offered)} by name" if offered else ""
        raise UserCodeError(
            f"{shown(reference)} cannot be called ({reply['mismatch']}): it gets one value{names}"
        )
    if "names" in reply:
        return
    file = shown_path(file_of(reference) or "")
    if "missing" in reply:
        hint = did_you_mean(reply["missing"], reply["known"])
        raise UserCodeError(
            f"{file} has no function '{name_of(reference)}'" + (hint and f"; {hint}")
        )
    raise _failure(f"importing {file}", reply)


def _failure(subject: str, reply: Mapping[str, Any]) -> UserCodeError:
    if "overdue" in reply:
        return UserCodeError(f"{subject} timed out after {reply['overdue']:g}s")
    if "ended" in reply:
        return UserCodeError(f"{subject} never finished: its process {reply['ended']}")
    if "unfit" in reply:
        return UserCodeError(f"{subject} gave a value that is not JSON data: {reply['unfit']}")
    where = f" ({shown_path(reply['at'][0])}:{reply['at'][1]})" if reply.get("at") else ""
    return UserCodeError(f"{subject} raised {reply.get('raised')}{where}")
