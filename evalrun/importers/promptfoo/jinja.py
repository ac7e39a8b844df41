"""Rewording a Nunjucks template as Jinja, with the cases' values to go by.

The result is a proposal: callers compare what it renders with what Nunjucks does.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from evalrun.importers.promptfoo import nunjucks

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
