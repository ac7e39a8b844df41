"""A user's document as dicts and lists that remember their places, and the mistakes found in it."""

import gc
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

from msgspec.structs import replace

from evalrun import workers
from evalrun.core.errors import Mistake, Place, UsageError
from evalrun.core.text import plural

MAX_DEPTH = 64

Key = str | int

# Past this many different mistakes, reading on would only cost time and memory.
MOST_MISTAKES = 1000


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

    def with_items(self, items: Iterable[Any]) -> "Seq":
        """A list of other values at the same places."""
        twin = Seq(self.place)
        twin.places = self.places
        twin.extend(items)
        return twin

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
        return workers.reference_to(value) if callable(value) else value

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


def row_like(problem: str, place: Place | None) -> Hashable:
    """A data set's rows, which have no column, repeat one mistake; written cases are each named."""
    return (problem, place.file) if place and place.line and not place.column else None


class Mistakes:
    def __init__(self) -> None:
        self._first: dict[Hashable, Mistake] = {}
        self._repeats: Counter[Hashable] = Counter()
        self.count = 0  # Repeats included, so that a step can tell whether it added any.

    def add(
        self, message: str, place: Place | None = None, hint: str = "", *, like: Hashable = None
    ) -> None:
        """Of the mistakes with an equal `like`, one a case, the first is shown with their count."""
        mistake = Mistake(message, place, hint)
        self.count += 1
        if like is not None and like in self._first:
            self._repeats[like] += 1
        elif len(self._first) < MOST_MISTAKES:
            self._first.setdefault(mistake if like is None else like, mistake)

    def extend(self, mistakes: Iterable[Mistake]) -> None:
        for mistake in mistakes:
            self.add(mistake.message, mistake.place, mistake.hint)

    @property
    def full(self) -> bool:
        return len(self._first) >= MOST_MISTAKES

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """A UsageError ends the block, and joins the rest."""
        try:
            yield
        except UsageError as error:
            self.extend(error.mistakes)

    def raise_any(self) -> None:
        if not self._first:
            return
        found = [
            replace(mistake, message=f"{mistake.message} (and {plural(more, 'more case')})")
            if (more := self._repeats[like])
            else mistake
            for like, mistake in self._first.items()
        ]
        files = list(dict.fromkeys(m.place.file for m in found if m.place))
        order = {file: index for index, file in enumerate(files)}
        found.sort(
            key=lambda m: (
                (order[m.place.file], m.place.line, m.place.column) if m.place else (-1, 0, 0)
            )
        )
        raise UsageError(found)


def extent(value: Any) -> tuple[int, int]:
    """How many values it holds, and how deeply. Text counts once more for each 100 characters."""
    if not isinstance(value, dict | list):
        return 1 + (len(value) // 100 if isinstance(value, str) else 0), 0
    inner = [extent(item) for item in (value.values() if isinstance(value, dict) else value)]
    return 1 + sum(size for size, _ in inner), 1 + max((height for _, height in inner), default=0)
