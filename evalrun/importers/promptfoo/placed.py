"""Taking values from a config with their places, and refusing those of the wrong shape."""

from typing import Any

from evalrun.config.documents import Map, Seq
from evalrun.core.errors import Place, UsageError
from evalrun.importers.promptfoo import javascript as js

_KINDS: dict[Any, str] = {dict: "a mapping", list: "a list", str: "text", float: "a number"}


def place_of(holder: Any, key: Any, near: Place) -> Place:
    """Where `holder[key]` was written, or failing that `holder`, or failing that `near`."""
    if isinstance(holder, Map | Seq):
        return holder.where(key)
    return near


def entries(value: Any, near: Place) -> list[tuple[Any, Place]]:
    """The items of a list with their places. Any other value is a list of one, and null of none."""
    if not isinstance(value, list):
        return [] if value is None else [(value, near)]
    return [(item, place_of(value, index, near)) for index, item in enumerate(value)]


def shaped(value: Any, kind: type, what: str, place: Place) -> Any:
    """`value`, if it is of that kind. Raises UsageError."""
    if not (js.is_number(value) if kind is float else isinstance(value, kind)):
        raise UsageError(f"{what} must be {_KINDS[kind]}", place)
    return value


def field(holder: dict[str, Any], key: str, kind: type, near: Place) -> Any:
    """`holder[key]`, which must be of that kind. If absent: None for a number, else empty."""
    if (value := holder.get(key)) is None:
        return None if kind is float else kind()
    return shaped(value, kind, f"`{key}`", place_of(holder, key, near))
