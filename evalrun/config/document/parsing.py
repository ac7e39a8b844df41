"""YAML and JSON files as documents, within stated limits.

The parser's events are put together here rather than by its own composer, which recurses in C and
cannot be stopped at a limit.
"""

import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalrun import datasets
from evalrun.config.document.nodes import (
    MAX_DEPTH,
    Map,
    Mistakes,
    Plain,
    Seq,
    building,
    extent,
    too_deep,
)
from evalrun.core.errors import Place, UsageError, did_you_mean, shown_path

MAX_VALUES = 1_000_000  # Held at once: each costs some 500 bytes.
MAX_ALIASED_VALUES = 1_000_000  # A long text counts once for every 100 characters.

_MERGE = "\ud800<<"  # Stands for an unquoted <<. YAML text cannot spell it.
_YAML_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null")}
_YAML_TAGS |= {"tag:yaml.org,2002:map", "tag:yaml.org,2002:seq"}
_QUOTE_TEMPLATE = 'put the whole text in quotes: "{{ name }}"'

MAX_FILE_BYTES = 32 * 1024 * 1024


class Builder:
    """Builds a document from a parser's events, with no recursion that nesting could overflow."""

    def __init__(self, mistakes: Mistakes) -> None:
        self.top = Seq(Place(""))
        self.mistakes = mistakes
        self._open: list[tuple[Any, str | None]] = []
        self._node: Any = self.top
        self._key: str | None = None  # In a mapping, the key that waits for its value.
        self._held = 0

    @property
    def depth(self) -> int:
        return len(self._open)

    def add(self, value: Any, place: Place) -> None:
        node, key = self._node, self._key
        self._held += 1
        if self._held > MAX_VALUES:
            hint = "move the cases to a case file, which is streamed"
            raise UsageError(f"this file holds more than {MAX_VALUES:,} values", place, hint)
        if type(node) is Seq:
            node.places[len(node)] = place
            node.append(value)
        elif key is not None:
            node[key], node.places[key], self._key = value, place, None
        elif not isinstance(value, str):
            if isinstance(value, Map) and place.column == node.place.column + 1:
                raise UsageError("YAML reads {{ as a mapping", node.place, _QUOTE_TEMPLATE)
            raise UsageError("a key must be text", place, "put it in quotes")
        else:
            key = self._key = _MERGE if value == "<<" and type(value) is Plain else str(value)
            if key in node:
                first = f"it is also on line {node.key_places[key].line}; keep one"
                self.mistakes.add(f"duplicate key '{value}'", place, first)
            node.key_places[key] = place

    def take(self) -> tuple[Any, Place] | None:
        """Hand over the item that was just added to the outermost list, if that is one."""
        if type(self._node) is not Seq:
            return None
        self._held = 0
        return self._node.pop(), self._node.places[0]

    def open(self, node: Map | Seq) -> None:
        if len(self._open) >= MAX_DEPTH:
            raise too_deep(node.place)
        self._open.append((self._node, self._key))
        self._node, self._key = node, None

    def close(self) -> Map | Seq:
        node: Map | Seq = self._node
        self._node, self._key = self._open.pop()
        return node


def parse_json(text: str, file: str, builder: Builder) -> None:
    from evalrun.datasets.json import Cursor

    def build() -> None:
        place = cursor.place()
        if cursor.is_at(("{", "[")):
            builder.open(Map(place) if cursor.is_at("{") else Seq(place))
            for key, key_place in cursor.members():
                if key is not None:
                    builder.add(key, key_place)
                build()
            builder.add(builder.close(), place)
        else:
            value, written, place = cursor.scalar()
            builder.add(value if value is None or written[0] == '"' else Plain(written), place)

    cursor = Cursor(text, file)
    with cursor.explaining():
        build()
        cursor.expect_end()


def parse_yaml(text: str, file: str, builder: Builder) -> Iterator[None]:
    import yaml

    parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        yield from _build_yaml(parser(text), file, builder)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in (error.problem or ""):  # libyaml looks far ahead along a line.
            raise too_deep(Place(file, getattr(error.problem_mark, "line", 0) + 1)) from None
        raise _syntax_error(error, text, file) from None
    except yaml.reader.ReaderError as error:
        code = error.character if isinstance(error.character, int) else ord(error.character)
        line = text.count("\n", 0, max(0, text.find(chr(code)))) + 1
        hint = f"write it as \\u{code:04x} in double quotes" if code else "save it as UTF-8"
        message = f"YAML does not allow the character U+{code:04X}"
        raise UsageError(message, Place(file, line), hint) from None


def _build_yaml(parser: Any, file: str, builder: Builder) -> Iterator[None]:
    """Pauses after each value of the outermost collection."""
    from yaml import events

    anchors: dict[str, tuple[Any, int, int]] = {}  # With the value's size and height.
    opened: list[str | None] = []
    aliased = 0
    while (event := parser.get_event()) is not None:
        kind, start, end = type(event), event.start_mark, event.end_mark
        length = end.column - start.column if end.line == start.line else 1
        place = Place(file, start.line + 1, start.column + 1, length)
        tag = getattr(event, "tag", None)
        if tag and tag not in _YAML_TAGS:
            hint = "if this is text, put it in quotes"
            raise UsageError(f"the YAML tag '{tag}' is not supported", place, hint)
        if kind is events.ScalarEvent:
            is_text = event.style or (tag and tag.endswith(":str"))
            value, anchor = event.value if is_text else Plain(event.value), event.anchor
        elif kind is events.MappingStartEvent or kind is events.SequenceStartEvent:
            builder.open(Map(place) if kind is events.MappingStartEvent else Seq(place))
            opened.append(event.anchor)
            continue
        elif kind is events.MappingEndEvent or kind is events.SequenceEndEvent:
            value, anchor = builder.close(), opened.pop()
            place = value.place
            if type(value) is Map and _MERGE in value:
                _merge(value)
        elif kind is events.AliasEvent:
            if event.anchor not in anchors:
                hint = did_you_mean(event.anchor, anchors) or "if this is text, put it in quotes"
                raise UsageError(f"no anchor &{event.anchor} is complete before this", place, hint)
            (value, size, height), anchor = anchors[event.anchor], None
            if (aliased := aliased + size) > MAX_ALIASED_VALUES:
                raise UsageError(f"aliases repeat more than {MAX_ALIASED_VALUES:,} values", place)
            if builder.depth + height > MAX_DEPTH:
                raise too_deep(place)
        else:
            if kind is events.DocumentStartEvent and builder.top and not _ends(parser):
                hint = "remove this line, or quote the text that holds it"
                raise UsageError("a second YAML document starts here", place, hint)
            continue
        if anchor:
            anchors[anchor] = (value, *extent(value))
        builder.add(value, place)
        if len(opened) == 1:
            yield


def _ends(parser: Any) -> bool:
    """Whether the document that has just started is empty, as after a closing `---`."""
    return getattr(parser.peek_event(), "value", None) == ""


def _merge(node: Map) -> None:
    merged = node.pop(_MERGE)
    for source in merged if isinstance(merged, Seq) else [merged]:
        if not isinstance(source, Map):
            raise UsageError("<< takes a mapping or a list of them", node.where(_MERGE))
        for key in source:
            if key not in node:
                node[key] = source[key]
                node.places[key], node.key_places[key] = source.where(key), source.where_key(key)


def _syntax_error(error: Any, text: str, file: str) -> UsageError:
    problem, mark = error.problem or "", error.problem_mark
    unclosed = error.context_mark and ("end of stream" in problem or "':'" in problem)
    if unclosed or (error.context_mark and mark.index >= len(text.rstrip())):
        mark = error.context_mark
    previous, source, *_ = [*f"\n{text}".split("\n")[mark.line : mark.line + 2], "", ""]
    hint = ""
    if "\t" in source[: mark.column + 1]:
        hint = "indent with spaces, not tabs"
    elif source.startswith("```"):
        hint = "remove the Markdown fence"
    elif "\xa0" in source or "\xa0" in previous:
        hint = "this line or the one above holds a no-break space; retype it as a space"
    elif "escape" in problem or "hexdecimal" in problem:
        hint = "use single quotes, in which a backslash is plain text"
    elif re.search(r"""^[^"']*\{[{%]""", source):
        hint = _QUOTE_TEMPLATE
    elif "mapping values" in problem:
        hint = "put text that holds ': ' in quotes, or mend the indentation"
    elif "cannot start any token" in problem or "alphabetic" in problem:
        hint = "put this text in quotes"
    elif "end of stream" in problem:
        hint = "this quote is never closed"
    elif error.context_mark and "flow" in (error.context or ""):
        hint = f"close the bracket from line {error.context_mark.line + 1}, or quote its text"
    elif "expected" in problem:
        hint = "check the indentation and the quotes"
    place = Place(file, mark.line + 1, mark.column + 1)
    return UsageError(f"this is not valid YAML: {problem}", place, hint)


def read_bytes(path: Path, named_at: Place | None) -> bytes:
    try:
        if not path.is_file():
            near = [other.name for other in path.parent.glob("*")]
            hint = did_you_mean(path.name, near)
            hint = hint if hint.startswith("did") else ""
            raise UsageError(f"there is no file {shown_path(path)}", named_at, hint)
        with datasets.unpacked(path) as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise UsageError(
                f"{shown_path(path)} is larger than {MAX_FILE_BYTES >> 20} MB",
                named_at,
                "keep large sets of cases in JSONL, CSV or Parquet, which are streamed",
            )
        return data
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"{shown_path(path)} cannot be read: {cause}", named_at) from None


def read_text(path: Path, named_at: Place | None, encoding: str | None = None) -> str:
    """A file's text, without a byte-order mark and with plain line feeds."""
    data = read_bytes(path, named_at)
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        name = encoding or "UTF-8"
        hint = "save it as UTF-8"
        raise UsageError(f"this file is not {name}", Place(str(path), line), hint) from None
    except (LookupError, ValueError):
        raise UsageError(f"unknown encoding '{encoding}'", named_at) from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_document(path: Path, named_at: Place | None, mistakes: Mistakes) -> Any:
    """The file's content; None if it has none. Raises UsageError if it does not parse."""
    return parse_document(read_text(path, named_at), str(path), mistakes)


def parse_document(text: str, file: str, mistakes: Mistakes) -> Any:
    builder = Builder(mistakes)
    with building():
        if datasets.format_of(file) == ".json":
            parse_json(text, file, builder)
        else:
            deque(parse_yaml(text, file, builder), maxlen=0)
    return builder.top[0] if builder.top else None


def stream_yaml(
    path: Path, named_at: Place | None, mistakes: Mistakes, encoding: str | None
) -> Iterator[tuple[Any, Place | None]]:
    """The items of a list one by one, with their places; any other document whole, with None."""
    builder, is_list = Builder(mistakes), False
    for _ in parse_yaml(read_text(path, named_at, encoding), str(path), builder):
        if item := builder.take():
            is_list = True
            yield item
    if not is_list:
        yield builder.top[0] if builder.top else None, None
