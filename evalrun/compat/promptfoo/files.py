"""The files of a promptfoo project: its config, YAML 1.2 and JSON, `file://` and `$ref`."""

import os
import re
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from evalrun import datasets, workers
from evalrun.compat.promptfoo import values as js
from evalrun.compat.promptfoo.findings import NotCarried
from evalrun.config.document.nodes import (
    MAX_DEPTH,
    Map,
    Mistakes,
    Plain,
    Seq,
    extent,
    located,
    too_deep,
)
from evalrun.config.document.parsing import (
    MAX_ALIASED_VALUES,
    parse_document,
    read_document,
    read_text,
)
from evalrun.config.document.scalars import yaml_value
from evalrun.core.errors import Place, UsageError, UserCodeError, did_you_mean

_KINDS: dict[Any, str] = {dict: "a mapping", list: "a list", str: "text", float: "a number"}

DATA_SUFFIXES = (".json", ".yaml", ".yml")

_PYTHON = re.compile(r"(?:file://)?(.+\.py)(?::([\w.]+))?")
_JAVASCRIPT = re.compile(r"(?:file://)?(([^\n]+\.[cm]?[jt]s)(?::([\w.$]+))?)")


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


def python_function(text: Any, default: str) -> str:
    """`file.py:name` if that is what `text` refers to, else ""."""
    found = _PYTHON.fullmatch(text.strip()) if isinstance(text, str) else None
    return f"{found[1]}:{found[2] or default}" if found else ""


class Files:
    def __init__(self, root: Path, destination: Path) -> None:
        """Paths in the project start at `root`, and those that are written at `destination`."""
        self.root, self._destination = root, destination
        self.read: set[Path] = set()
        self.code: dict[Path, None] = {}  # The files that the adapters call.
        self.node = workers.Pool()  # For the JavaScript that makes a config or its tests.
        self.node.runtime = workers.Runtime(cwd=str(root))
        self._required: dict[str, Path] = {}
        self._copied = 0
        self._extents: dict[int, tuple[Any, int, int]] = {}
        self._targets: dict[tuple[Path, str], Any] = {}
        self._document = cache(self._read_document)
        self.text = cache(self._read_text)

    def find(self, pattern: str, place: Place, folder: Path | None = None) -> list[Path]:
        found = datasets.expand(pattern.removeprefix("file://"), folder or self.root, place)
        return [Path(os.path.normpath(path)) for path in found]

    def require(self, function: str, place: Place) -> Path:
        """The file of `file:name`. Raises UsageError if there is none."""
        if function not in self._required:
            self._required[function] = self.find(re.sub(r":[\w.$]+$", "", function), place)[0]
            self.code[self._required[function]] = None
        return self._required[function]

    def generated(self, reference: str, config: Any, place: Place) -> Any:
        """The data that a JavaScript file exports or makes. Raises UserCodeError."""
        found = _JAVASCRIPT.fullmatch(reference)
        assert found
        self.read.add(self.find(found[2], place)[0])
        data = self.run("generated", found[2], found[3] or "default", config)
        return _typed(located(self._counted(data, place), place, loose=False))

    def run(self, name: str, *values: Any) -> Any:
        """Call a function of the JavaScript adapter now. Raises UserCodeError."""
        reference = f"{Path(__file__).with_name('adapter.mjs')}:{name}"
        try:
            return self.node.call_now(reference, *values, str(self.root))
        except UserCodeError as error:
            raise UserCodeError(str(error).replace(workers.shown(reference), "it")) from None

    def relative(self, path: Path) -> str:
        try:
            return Path(os.path.relpath(path, self._destination)).as_posix()
        except ValueError:  # It is on another drive.
            return path.as_posix()

    def data(self, path: Path) -> Any:
        """A config or a file of tests, with each `$ref` replaced."""
        if path.suffix.lower() != ".jsonl":
            return self._resolved(self._document(path), path, 0)
        self.read.add(path)
        rows = Seq(Place(str(path)))
        for row, place in datasets.read_rows(path):
            rows.places[len(rows)] = place
            if isinstance(row.get("threshold"), str):  # As 0.50 arrives.
                row["threshold"] = yaml_value(row["threshold"])
            rows.append(_typed(located(row, place, loose=False)))
        return rows

    def loaded(self, reference: str, place: Place) -> Any:
        """What `file://NAME` stands for: data, or else text. A glob gives one list."""
        contents = [
            self._counted(self._document(path), place)
            if path.suffix.lower() in DATA_SUFFIXES
            else self.text(path)
            for path in self.find(reference, place)
        ]
        if "*" not in reference:
            return contents[0]
        return [item for each in contents for item in (each if isinstance(each, list) else [each])]

    def filled(self, value: Any, place: Place) -> Any:
        """`value` with each `file://` in it loaded, but for those that name code."""
        if isinstance(value, dict):
            return {k: self.filled(v, place_of(value, k, place)) for k, v in value.items()}
        if isinstance(value, list):
            return [self.filled(item, place_of(value, i, place)) for i, item in enumerate(value)]
        is_file = isinstance(value, str) and value.startswith("file://")
        return self.loaded(value, place) if is_file and not is_code(value) else value

    def _read_text(self, path: Path) -> str:
        self.read.add(path)
        return read_text(path, None)

    def _read_document(self, path: Path) -> Any:
        self.read.add(path)
        mistakes = Mistakes()
        document = read_document(path, None, mistakes)
        mistakes.raise_any()
        return _typed(document)

    def _counted(self, value: Any, place: Place, depth: int = 0) -> Any:
        """`value`, which is about to be repeated, if the limits allow."""
        if id(value) not in self._extents:
            self._extents[id(value)] = value, *extent(value)
        _, size, height = self._extents[id(value)]
        self._copied += size
        if self._copied > MAX_ALIASED_VALUES:
            raise UsageError(f"references repeat more than {MAX_ALIASED_VALUES:,} values", place)
        if depth + height > MAX_DEPTH:
            raise too_deep(place)
        return value

    def _resolved(self, value: Any, file: Path, depth: int) -> Any:
        if not isinstance(value, Map | Seq):
            return value
        if depth > MAX_DEPTH:
            raise too_deep(value.place)
        if isinstance(value, Seq):
            return value.with_items(self._resolved(item, file, depth + 1) for item in value)
        mapping = value.emptied()
        for key, item in value.items():
            # In a JSON Schema, `$ref` is the schema's own.
            is_schema = key == "value" and str(value.get("type")).endswith("-json")
            own = is_schema and not (isinstance(item, dict) and list(item) == ["$ref"])
            skip = own or key in ("response_format", "tools", "functions", "$defs", "definitions")
            mapping[key] = item if skip else self._resolved(item, file, depth + 1)
        if not isinstance(reference := mapping.get("$ref"), str):
            return mapping
        del mapping["$ref"]
        if (file, reference) not in self._targets:
            found = self._follow(reference, file, value.where("$ref"))
            self._targets[file, reference] = self._resolved(*found, depth + 1)
        target = self._counted(self._targets[file, reference], value.place, depth)
        if not mapping or not isinstance(target, dict):
            return target
        mapping.update({key: item for key, item in target.items() if key not in mapping})
        return mapping

    def _follow(self, reference: str, file: Path, place: Place) -> tuple[Any, Path]:
        name, _, pointer = reference.partition("#")
        if name:
            file = self.find(name, place, file.parent)[0]
        node = self._document(file)
        for step in pointer.split("/")[1:]:
            key = unquote(step).replace("~1", "/").replace("~0", "~")
            if isinstance(node, list):
                node = {str(index): item for index, item in enumerate(node)}
            if not isinstance(node, dict) or key not in node:
                hint = did_you_mean(key, node if isinstance(node, dict) else ())
                raise UsageError(f"$ref finds no '{key}'", place, hint)
            node = node[key]
        return node, file


def javascript_function(text: Any) -> str:
    """`file.js` or `file.js:name` if that is what `text` refers to, else ""."""
    found = _JAVASCRIPT.fullmatch(text.strip()) if isinstance(text, str) else None
    return found[1] if found else ""


def transform_step(transform: Any, files: Files, place: Place) -> str:
    """JavaScript, `file://` and a function, or "" for no transform. Raises NotCarried."""
    if not transform:
        return ""
    if not isinstance(transform, str):
        raise NotCarried("a transform that is not text")
    if not transform.startswith("file://"):
        return transform
    if not (name := python_function(transform, "get_transform") or javascript_function(transform)):
        raise NotCarried("a transform whose file is neither JavaScript nor Python")
    files.require(name, place)
    return f"file://{name}"


def parse_yaml(text: str) -> Any:
    """Raises UsageError."""
    return _typed(parse_document(text, "", Mistakes()))


def is_code(reference: str) -> bool:
    return re.sub(r":[\w.$]+$", "", reference).endswith((".py", ".rb", *js.SUFFIXES))


def _typed(value: Any) -> Any:
    if isinstance(value, dict):
        value.update({key: _typed(item) for key, item in value.items()})
    elif isinstance(value, list):
        value[:] = map(_typed, value)
    return js.whole(yaml_value(value) if isinstance(value, Plain) else value)
