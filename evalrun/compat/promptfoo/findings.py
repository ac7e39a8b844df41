"""What an import gives: the files to write, what could not be carried, and what changed."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from evalrun.core.errors import Place
from evalrun.core.text import shorten

Check = dict[str, Any]


class Finding(Struct, frozen=True):
    message: str
    place: Place
    todo: bool  # Not carried, so marked by a `todo` check. Otherwise a note.
    count: int = 1  # Of the places with this cause. `place` is the first.


class Imported(Struct, frozen=True, kw_only=True):
    files: dict[Path, str]  # The evalfile first.
    findings: tuple[Finding, ...]
    targets: int
    suites: int
    cases: int


class NotCarried(Exception):
    """Something has no equal in an evalfile. The message says what it is."""


class Findings:
    """Each message is kept once, at its first place, with the number of its places."""

    def __init__(self) -> None:
        self._places: dict[tuple[str, bool], dict[Place, None]] = {}

    def note(self, message: str, place: Place) -> None:
        self._places.setdefault((message, False), {})[place] = None

    def left_out(self, whose: str, keys: list[str], place: Place) -> None:
        for key in keys:
            self.note(f"{whose} `{key}` is left out", place)

    def todo(self, problem: object, place: Place, source: str = "") -> Check:
        """List the problem, and return the check that marks it. `source` goes into the check."""
        self._places.setdefault((str(problem), True), {})[place] = None
        source = source.strip()
        gap = "\n" if "\n" in source else " "
        return {"todo": f"{problem}:{gap}{source}" if source else str(problem)}

    def all(self) -> tuple[Finding, ...]:
        found = (
            Finding(message, next(iter(places)), todo, len(places))
            for (message, todo), places in self._places.items()
        )
        return tuple(sorted(found, key=lambda f: (not f.todo, f.place.file, f.place.line)))


def quoted(value: object) -> str:
    return f"'{shorten(' '.join(str(value).split()), 60)}'"
