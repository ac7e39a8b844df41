"""Rewording a Nunjucks template as Jinja, and a test's variables as templates get them.

The result is a proposal: callers compare what it renders with what Nunjucks does.
"""

import base64
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from evalrun.compat.promptfoo import nunjucks
from evalrun.compat.promptfoo import values as js
from evalrun.compat.promptfoo.files import Files, is_code
from evalrun.compat.promptfoo.findings import NotCarried, quoted
from evalrun.compat.promptfoo.nunjucks import joined
from evalrun.config.document.parsing import read_bytes
from evalrun.core.errors import Place
from evalrun.core.templates import is_template

_PATH = r"[A-Za-z_]\w*(?:\.\w+)*"
_PRINTED = re.compile(rf"\{{\{{\s*({_PATH})\s*\}}\}}")
_TESTED = re.compile(rf"(\{{%-?\s*(?:el)?if\s+(?:not\s+)?)({_PATH})(\s*-?%\}})")
_PAIRS = re.compile(rf"(\{{%-?\s*for\s+\w+\s*,\s*\w+\s+in\s+)({_PATH})(\s*-?%\}})")
_WORDS = {
    "([=!]=)=": r"\1",
    r"(?<!\bloop)\.length\b": " | length",
    r"\|\s*dump\s*\(": "| tojson(",
    r"\|\s*dump\b": "| tojson(compact=true)",
    r"\|\s*load\b": "| fromjson",
    r"\s*\|\s*safe\b": "",
}
_MISSING = object()

_IMAGES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}
_BINARY = {".pdf", ".bmp", ".svg", ".tif", ".tiff", ".ico", ".avif", ".heic", ".wav", ".mp3"}
_BINARY |= {".ogg", ".aac", ".m4a", ".flac", ".mp4", ".webm", ".mov", ".avi", ".mkv"}
_ROUNDS = 5  # How often promptfoo fills one variable into another.


class Untrimmed(str):
    """The text of a variable's file, which promptfoo would have trimmed."""

    __slots__ = ()


def to_jinja(source: str, rows: Sequence[Mapping[str, Any]]) -> str:
    def rewrite(tag: str) -> str:
        if found := _PRINTED.fullmatch(tag):
            values = _values(found[1], rows)
            expression = found[1] + _default(found[1], values)
            if any(isinstance(value, list) for value in values):
                expression += ' | join(",")'
            elif any(isinstance(value, Untrimmed) for value in values):
                expression += " | trim"
            tag = f"{{{{ {expression} }}}}"
        elif found := _TESTED.fullmatch(tag):
            tag = found[1] + found[2] + _default(found[2], _values(found[2], rows)) + found[3]
        elif (found := _PAIRS.fullmatch(tag)) and not any(
            isinstance(value, list) for value in _values(found[2], rows)
        ):
            tag = f"{found[1]}{found[2]} | items{found[3]}"
        tag = re.sub(r"^\{\{(?![-\s])(.*?)(?<![-\s])\}\}$", r"{{ \1 }}", tag)
        for pattern, words in _WORDS.items():
            tag = re.sub(pattern, words, tag)
        return tag

    return nunjucks.rewrite_tags(source, rewrite)


def literal(text: str) -> str:
    """A Jinja template that renders as `text`."""
    return re.sub(r"\{+[{%#]", lambda found: f"{{{{ '{found[0]}' }}}}", text)


def _values(path: str, rows: Sequence[Mapping[str, Any]]) -> list[Any]:
    """What each row that has the variable holds at `path`."""
    name, *keys = path.split(".")
    values = [row[name] for row in rows if name in row]
    for key in keys:
        values = [v.get(key, _MISSING) if isinstance(v, dict) else None for v in values]
    return values


def _default(path: str, values: list[Any]) -> str:
    return ' | default("")' if "." in path and any(value is _MISSING for value in values) else ""


class Variables(Struct, frozen=True):
    values: dict[str, Any]  # As assertions, chat prompts and Python code see them.
    rendered: dict[str, Any]  # As a text prompt does: each is a template of its own.
    files: dict[str, tuple[Path, str]]  # Those that are a file, with all of its text.
    problems: list[str]


def resolve(written: dict[str, Any], files: Files, place: Place) -> Variables:
    values, origins, problems = {}, {}, []
    for name, value in written.items():
        if isinstance(value, dict) and list(value) == ["file"]:
            problems.append(f"evalrun would read the variable '{name}' as the name of a file")
            value = js.stringify(value)
        elif isinstance(value, str) and value.startswith(("file://", "package:")):
            if is_code(value) or value[0] == "p" or Path(value).suffix.lower() in _BINARY:
                problems.append(f"the variable '{name}' is made from {quoted(value)}")
            elif "\n" in value.strip():  # promptfoo fails on this test alone.
                problems.append(f"the variable '{name}' starts as a file's name, and is none")
            else:
                path = files.find(value, place)[0]
                if path.suffix.lower() in (".yaml", ".yml"):
                    value = js.stringify(files.loaded(str(path), place))
                else:
                    origins[name] = path, _content(path, files, place)
                    value = origins[name][1].strip()
        values[name] = value.removesuffix("\n") if isinstance(value, str) else value
    nested = [name for name, v in values.items() if isinstance(v, str) and is_template(v)]
    rendered = values
    try:
        for name in nested * _ROUNDS:
            values[name] = _with_first_name_filled(values[name], values)
        if nested:
            rendered = values | {name: _rendered(values[name], values) for name in nested}
    except NotCarried as error:
        problems.append(f"a variable holds {error}")
    return Variables(values, rendered, origins, problems)


def _content(path: Path, files: Files, place: Place) -> str:
    if kind := _IMAGES.get(path.suffix.lower()):
        return f"data:image/{kind};base64,{base64.b64encode(read_bytes(path, place)).decode()}"
    return files.text(path)


def _with_first_name_filled(text: str, values: dict[str, Any]) -> str:
    found = nunjucks.PLAIN_NAME.search(text)
    if not found or found[1] not in values:
        return text
    return joined([text[: found.start()], js.text(values[found[1]]), text[found.end() :]])


def _rendered(text: str, values: dict[str, Any]) -> str:
    if nunjucks.is_literal(text) or not nunjucks.printed_names(text) - {"env"} <= values.keys():
        return text
    return nunjucks.render(text, values)
