"""The options of a run, each declared once: its name in Python, its flag, its help and its range.

Every layer is handed the same mapping, and reads what it needs.
"""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, TypedDict

import msgspec

from evalrun.core.errors import UsageError
from evalrun.core.plan import Selection
from evalrun.core.text import shorten

Names = str | Sequence[str]


class Flag(NamedTuple):
    spelling: str
    metavar: str  # "" for a switch.
    help: str
    read: Callable[[str], Any] = str  # Raises ValueError.
    repeatable: bool = False
    within: tuple[float, float] | None = None


def _shard(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)):
        raise ValueError("write it as K/N, such as 2/4")
    return int(found[1]), int(found[2])


def _names(spelling: str, metavar: str, help: str) -> Flag:
    return Flag(spelling, metavar, f"{help} Repeatable.", repeatable=True)


class Selecting(TypedDict, total=False):
    """What is asked. A run stores these as its Selection, to be planned alike on resuming."""

    suites: Names
    targets: Annotated[Names, _names("--target", "NAME", "Only this declared target.")]
    models: Annotated[
        Names,
        _names(
            "-m --model",
            "MODEL",
            "Test this in place of the declared targets: provider:model, echo, or a name at "
            "OPENAI_BASE_URL.",
        ),
    ]
    combos: Annotated[
        Names, _names("--combo", "NAME", "Test this combo: a declared one, else your gateway's.")
    ]
    outputs: Annotated[
        str | os.PathLike[str] | Mapping[str, Any] | None,
        Flag("--outputs", "FILE", "Grade these answers, by case id, in place of calling a target."),
    ]
    judge: Annotated[
        str | None, Flag("--judge", "MODEL", "Judge with this, in place of the evalfile's judge.")
    ]
    tags: Annotated[Names, _names("--tag", "TAG", "Only cases with this tag.")]
    exclude_tags: Annotated[Names, _names("--exclude-tag", "TAG", "No cases with this tag.")]
    cases: Annotated[Names, _names("--case", "ID", "Only this case.")]
    sample: Annotated[
        int | None,
        Flag(
            "--sample",
            "N",
            "Only N cases of each suite, the same ones every time.",
            int,
            within=(1, math.inf),
        ),
    ]
    changed: Annotated[
        str | None, Flag("--changed", "GITREF", "Only suites whose files changed since GITREF.")
    ]
    repeats: Annotated[
        int | None, Flag("--repeats", "N", "Ask each case N times.", int, within=(1, 1000))
    ]


class Calling(TypedDict, total=False):
    """How calls are made."""

    concurrency: Annotated[
        int | None,
        Flag(
            "--concurrency",
            "N",
            "At most N calls at once to each endpoint. Default: adapt to the server.",
            int,
            within=(1, 4096),
        ),
    ]
    cache: Annotated[bool, Flag("--cache", "", "Reuse answers that were paid for before.")]
    offline: Annotated[bool, Flag("--offline", "", "Use stored answers only, and call nothing.")]
    budget: Annotated[
        float | None,
        Flag(
            "--budget",
            "USD",
            "Stop before spending more than this many dollars.",
            float,
            within=(0, math.inf),
        ),
    ]
    dask: Annotated[
        str | None,
        Flag(
            "--dask",
            "ADDRESS",
            "Run Python targets and checks on this Dask cluster, or on a `local` one.",
        ),
    ]


class RunOptions(Selecting, Calling, total=False):
    label: Annotated[str | None, Flag("--label", "NAME", "A name for the run, usable as a REF.")]
    resume: Annotated[
        str | None,
        Flag("--resume", "REF", "Finish this run: ask only for what is missing or errored."),
    ]
    shard: Annotated[
        tuple[int, int] | None, Flag("--shard", "K/N", "Run only the Kth of N equal parts.", _shard)
    ]


FLAGS: dict[str, Flag] = {
    name: hint.__metadata__[0]
    for name, hint in RunOptions.__annotations__.items()
    if hasattr(hint, "__metadata__")
}


def require_type(name: str, value: Any, wanted: Any) -> None:
    """For what a program passes, which no parser has read. Raises UsageError."""
    try:
        # A subclass, such as numpy's, is as good.
        msgspec.convert(float(value) if isinstance(value, float) else value, wanted)
    except msgspec.ValidationError as error:
        raise UsageError(f"{name}={shorten(repr(value), 60)} will not do: {error}") from None


def require_valid(options: Mapping[str, Any]) -> None:
    """Raises UsageError, whichever way in the options came by."""
    if unknown := options.keys() - RunOptions.__annotations__:
        raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
    for name, flag in FLAGS.items():
        if (value := options.get(name)) is None:
            continue
        # A switch may be anything true, and `selection_of` reads the others.
        if flag.metavar and not flag.repeatable and name != "outputs":
            require_type(name, value, RunOptions.__annotations__[name])
        if flag.within:
            least, most = flag.within
            if not (least <= value <= most and value < math.inf):
                limits = f"from {least} to {most}" if most < math.inf else f"{least} or more"
                raise UsageError(f"{flag.spelling} must be a number, {limits}")
    if (shard := options.get("shard")) and not 1 <= shard[0] <= shard[1]:
        hint = "K/N counts K from 1 to N"
        raise UsageError(f"there is no shard {shard[0]}/{shard[1]}", hint=hint)
    if re.fullmatch(r"latest(~\d+)?", label := options.get("label") or ""):
        raise UsageError(f"'{label}' cannot be a label, as it already names a run")


def selection_of(options: Mapping[str, Any]) -> Selection:
    require_valid(options)
    chosen: dict[str, Any] = {}
    for name in Selecting.__annotations__:
        if (value := options.get(name)) is None:
            continue
        if name == "outputs":
            if not isinstance(value, Mapping | os.PathLike):
                require_type(name, value, str | dict[str, Any])
            value = dict(value) if isinstance(value, Mapping) else os.path.abspath(value)  # noqa: PTH100
        elif name == "suites" or FLAGS[name].repeatable:
            several = isinstance(value, Iterable) and not isinstance(value, str)
            names = value if several else [value]
            value = tuple(os.fspath(n) if isinstance(n, os.PathLike) else n for n in names)
            for each in value:
                require_type(name, each, str)
        chosen[name] = value
    return Selection(**chosen)


def shard_of(options: RunOptions) -> tuple[int, int] | None:
    shard = options.get("shard")
    return (shard[0], shard[1]) if shard and shard[1] > 1 else None


def given_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are set. A 0 is, and a flag that is off is not."""
    return {
        name: value for name, value in options.items() if value is not None and value is not False
    }


def calling_flags(options: Mapping[str, Any]) -> list[str]:
    """The flags that make another process call as these options say."""
    given = given_options(options)
    return [
        FLAGS[name].spelling + (f"={given[name]}" if FLAGS[name].metavar else "")
        for name in Calling.__annotations__
        if name in given
    ]
