"""A user's document as dicts and lists that remember where each key and value stands."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

from evalrun.core import usercode
from evalrun.core.errors import Place, UsageError

MAX_DEPTH = 64

Key = str | int


class Plain(str):
    """A scalar that was not quoted: the schema decides whether it is text, a number or a flag."""

    __slots__ = ()


class Map(dict[str, Any]):
    """`faulty` holds the keys under which the schema found a mistake; None stands for the whole."""

    __slots__ = ("faulty", "key_places", "place", "places")

    def __init__(self, place: Place) -> None:
        self.place = place
        self.places: dict[Key, Place] = {}
        self.key_places: dict[Key, Place] = {}
        self.faulty: frozenset[Key | None] = frozenset()

    def emptied(self) -> "Map":
        """A mapping at the same places, to be filled with other values."""
        twin = Map(self.place)
        twin.places, twin.key_places = self.places, self.key_places
        return twin

    def where(self, key: Key) -> Place:
        return self.places.get(key, self.place)

    def where_key(self, key: Key) -> Place:
        return self.key_places.get(key) or self.where(key)


class Seq(list[Any]):
    __slots__ = ("faulty", "place", "places")

    def __init__(self, place: Place) -> None:
        self.place = place
        self.places: dict[Key, Place] = {}
        self.faulty: frozenset[Key | None] = frozenset()

    def where(self, key: Key) -> Place:
        return self.places.get(key, self.place)


def entries(parent: Map, key: str) -> list[tuple[Any, Place]]:
    """The items of a key that takes one value or a list of them, each with its place."""
    if key not in parent:
        return []
    value = parent[key]
    if isinstance(value, Seq):
        return [(item, value.where(index)) for index, item in enumerate(value)]
    return [(value, parent.where(key))]


def located(data: Any, place: Place, *, fields: bool = False, loose: bool = True) -> Any:
    """Python or JSON data as a document. A function becomes a reference to it.

    All of it stands at `place`, or with `fields` at dotted paths that extend `place.file`.
    With `loose`, a number may stand where text is meant.
    """

    def convert(value: Any, place: Place, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise too_deep(place)
        if isinstance(value, Mapping | list | tuple):
            here = place if place.file else Place("body")
            node: Any = Map(here) if isinstance(value, Mapping) else Seq(here)
            pairs = value.items() if isinstance(value, Mapping) else enumerate(value)
            for key, item in pairs:
                key = str(key) if isinstance(node, Map) else key
                inner = place
                if fields:
                    inner = node.places[key] = Place(f"{place.file}.{key}".lstrip("."))
                if isinstance(node, Map):
                    node[str(key)] = convert(item, inner, depth + 1)
                else:
                    node.append(convert(item, inner, depth + 1))
            return node
        if loose and type(value) in (int, float):
            return Plain(repr(value))
        if isinstance(value, PurePath):
            return str(value)
        return usercode.reference_to(value) if callable(value) else value

    return convert(data, place, 0)


def bare(value: Any) -> Any:
    """A document's value as ordinary dicts, lists and text."""
    if isinstance(value, dict):
        return {key: bare(item) for key, item in value.items()}
    if isinstance(value, list):
        return [bare(item) for item in value]
    return str(value) if isinstance(value, Plain) else value


@contextmanager
def building() -> Iterator[None]:
    """A large document is many small objects and no garbage: collecting would double the time."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


def too_deep(place: Place) -> UsageError:
    return UsageError(f"this is nested more than {MAX_DEPTH} levels deep", place)
