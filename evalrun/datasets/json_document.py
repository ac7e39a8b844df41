"""JSON: a list of objects, at the top or under a key; or one object."""

import json
import re
from collections.abc import Iterator

from evalrun.core.errors import Place, UsageError, did_you_mean
from evalrun.datasets import text_file
from evalrun.datasets.columns import spellings
from evalrun.datasets.json_rows import Keys, not_json, parse_row, too_deep
from evalrun.datasets.limits import MAX_JSON_FILE, megabytes
from evalrun.datasets.source import Rows, Source

_SPACE = re.compile(r"[ \t\n\r]*")
_LIST_OF_OBJECTS = re.compile(r"\[\s*\{")
_PARTS_OF_A_CASE = frozenset({"input", "vars", "turns", "expect"})

# It finds where a value ends, and keeps none of its objects or numbers.
_skimmer = json.JSONDecoder(object_pairs_hook=lambda _: None, parse_int=len)


def read(source: Source) -> Rows:
    if source.path.stat().st_size > MAX_JSON_FILE:
        problem = f"this file is larger than the limit of {megabytes(MAX_JSON_FILE)} for JSON"
        raise UsageError(problem, source.place(), "JSONL, with a row on each line, has no limit")
    with text_file.opened(source) as file:
        text = file.read().removeprefix("\ufeff")
    try:
        if text.strip():
            yield from _Document(source, text).rows()
    except json.JSONDecodeError as error:
        raise not_json(error, source.place(error.lineno, error.colno)) from None
    except RecursionError:
        raise too_deep(source.place()) from None


class _Document:
    """Steps through the outer lists and objects, since no JSON parser tells a value's line."""

    def __init__(self, source: Source, text: str) -> None:
        self.source, self.text = source, text
        self.keys = Keys(source.wanted)
        self.counted, self.line = 0, 1

    def rows(self) -> Rows:
        start = self._skip_space(0)
        if self.text.startswith("[", start) and not self.source.key:
            yield from self._list(start, whole_file=True)
            return
        self._expect_end(_skimmer.raw_decode(self.text, start)[1])
        if self.source.key:
            yield from self._list(self._follow(self.source.key, start))
        elif (found := self._only_list(start)) is not None:
            yield from self._list(found)
        else:
            place = self._place(start)
            yield self.keys.rename(parse_row(self.text, start, place)[0], place), place

    def _list(self, start: int, *, whole_file: bool = False) -> Rows:
        at = self._skip_space(start + 1)
        more = not self.text.startswith("]", at)
        while more:
            place = self._place(at)
            row, end = parse_row(self.text, at, place)
            yield self.keys.rename(row, place), place
            at = self._skip_space(end)
            if more := self.text.startswith(",", at):
                at = self._skip_space(at + 1)
            elif not self.text.startswith("]", at):
                raise json.JSONDecodeError("Expecting ',' or ']'", self.text, at)
        if whole_file:
            self._expect_end(at + 1)

    def _follow(self, path: str, start: int) -> int:
        """Where the list at a dotted path starts. A key may hold dots itself."""
        members = self._members(start)
        first, _, rest = (path, "", "") if path in members else path.partition(".")
        if first not in members:
            hint = did_you_mean(first, members)
            raise UsageError(f"there is no key '{first}' here", self._place(start), hint)
        if rest:
            return self._follow(rest, members[first])
        if not self.text.startswith("[", members[first]):
            raise UsageError(f"'{self.source.key}' is not a list", self._place(members[first]))
        return members[first]

    def _only_list(self, start: int) -> int | None:
        """Where the one list of objects starts, or None if the whole file is one case."""
        members, place = self._members(start), self._place(start)
        parts = _PARTS_OF_A_CASE | self.source.wanted
        names = set(spellings(members, self.source.wanted, place))
        lists = dict(self._lists({k: at for k, at in members.items() if k not in parts}))
        holds_wanted = bool(self.source.wanted) and self.source.wanted <= names
        if names & _PARTS_OF_A_CASE or (names & parts and not lists):
            return None
        if len(lists) == 1 and not holds_wanted:
            return next(iter(lists.values()))
        if not lists:
            hint = 'write the cases as a list, as in [{"input": "Hello"}]'
            raise UsageError("this file holds no list of objects", place, hint)
        hint = f"name one, as in cases: {{file: {self.source.path.name}, key: {next(iter(lists))}}}"
        raise UsageError(f"the cases could be under {' or '.join(list(lists)[:8])}", place, hint)

    def _lists(self, members: dict[str, int], depth: int = 3) -> Iterator[tuple[str, int]]:
        for key, start in members.items():
            if _LIST_OF_OBJECTS.match(self.text, start):
                yield key, start
            elif depth > 1:
                for path, inner in self._lists(self._members(start), depth - 1):
                    yield f"{key}.{path}", inner

    def _members(self, start: int) -> dict[str, int]:
        """Where each value of an object starts. The text is known to be JSON by now."""
        members: dict[str, int] = {}
        if not self.text.startswith("{", start):
            return members
        at = self._skip_space(start + 1)
        while self.text.startswith('"', at):
            key, end = _skimmer.raw_decode(self.text, at)
            if key in members:
                raise UsageError(f"the key '{key}' appears twice in one object", self._place(at))
            members[key] = self._skip_space(self._skip_space(end) + 1)
            at = self._skip_space(_skimmer.raw_decode(self.text, members[key])[1])
            if self.text.startswith(",", at):
                at = self._skip_space(at + 1)
        return members

    def _expect_end(self, end: int) -> None:
        if (at := self._skip_space(end)) < len(self.text):
            hint = "if each line is an object, end the file's name in .jsonl"
            raise UsageError("text follows the end of the JSON", self._place(at), hint)

    def _skip_space(self, at: int) -> int:
        space = _SPACE.match(self.text, at)
        return space.end() if space else at

    def _place(self, at: int) -> Place:
        """Places are asked for in file order, so each line break is counted once."""
        self.line += self.text.count("\n", self.counted, at)
        self.counted = at
        return self.source.place(self.line)
