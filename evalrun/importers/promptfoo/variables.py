"""A test's variables as promptfoo's templates and Python code get them."""

import base64
from pathlib import Path
from typing import Any

from msgspec import Struct

from evalrun.config.reading import read_bytes
from evalrun.core.errors import Place
from evalrun.core.templates import is_template
from evalrun.importers.promptfoo import javascript as js
from evalrun.importers.promptfoo import nunjucks
from evalrun.importers.promptfoo.files import Files, is_code
from evalrun.importers.promptfoo.filters import joined
from evalrun.importers.promptfoo.findings import NotCarried, quoted

_IMAGES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}
_BINARY = {".pdf", ".bmp", ".svg", ".tif", ".tiff", ".ico", ".avif", ".heic", ".wav", ".mp3"}
_BINARY |= {".ogg", ".aac", ".m4a", ".flac", ".mp4", ".webm", ".mov", ".avi", ".mkv"}
_ROUNDS = 5  # How often promptfoo fills one variable into another.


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
