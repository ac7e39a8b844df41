"""Nunjucks' filters, and its operators as filters whose names start with an underscore."""

import json
import math
import operator
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote

import jinja2

from evalrun.core.templates import MAX_OUTPUT
from evalrun.importers.promptfoo import javascript as js
from evalrun.importers.promptfoo.findings import NotCarried

_ENTITIES = str.maketrans(
    {"&": "&amp;", '"': "&quot;", "'": "&#39;", "<": "&lt;", ">": "&gt;", "\\": "&#92;"}
)
_TOO_LONG = f"a template that makes more than {MAX_OUTPUT:,} characters"


def joined(pieces: Iterable[str]) -> str:
    kept, size = [], 0
    for piece in pieces:
        kept.append(piece)
        if (size := size + len(piece)) > MAX_OUTPUT:
            raise NotCarried(_TOO_LONG)
    return "".join(kept)


def _value(value: Any) -> Any:
    return None if isinstance(value, jinja2.Undefined) else value


def _items(value: Any, pairs: bool) -> Any:
    if isinstance(value, dict):
        return value.items() if pairs else ()
    return value if isinstance(value, list | str | range) else ()


def _calculate(left: Any, sign: str, right: Any) -> Any:
    if sign == "+" and any(isinstance(side, str | list | dict) for side in (left, right)):
        return joined("undefined" if side is None else js.text(side) for side in (left, right))
    return js.whole(_ARITHMETIC[sign](js.number(left), js.number(right)))


def _compare(left: Any, how: str, right: Any) -> bool:
    if how in ("in", "notin"):
        return ((left if isinstance(right, list) else js.text(left)) in right) == (how == "in")
    if how in ("eq", "ne"):
        return js.loosely_equal(left, right) == (how == "eq")
    if how.startswith("strict"):
        return (type(left) is type(right) and left == right) == (how == "stricteq")
    return bool(getattr(operator, how.replace("teq", "e"))(*js.comparable(left, right)))


def _replace(text: Any, old: Any, new: Any, count: int = -1) -> str:
    text, old, new = js.text(text), js.text(old), js.text(new)
    if text.count(old) * len(new) > MAX_OUTPUT:
        raise NotCarried(_TOO_LONG)
    return str(text.replace(old, new, count))


def _round(value: Any, digits: int = 0) -> Any:
    scale = 10.0**digits
    return js.whole(math.floor(js.number(value) * scale + 0.5) / scale)


def _join(items: Any, separator: str = "", key: str = "") -> str:
    return separator.join(js.text(item.get(key) if key else item) for item in items or ())


def _truncate(text: str, length: int = 255, kill_words: bool = False, end: str = "...") -> str:
    if len(text) <= length:
        return text
    cut = -1 if kill_words else text.rfind(" ", 0, length + 1)
    return text[: length if cut < 0 else cut] + end


def _default(value: Any, other: Any, if_falsy: bool = False) -> Any:
    missing = isinstance(value, jinja2.Undefined) or (if_falsy and not js.truthy(value))
    return other if missing else value


def _dump(value: Any, indent: int = 0) -> str:
    return "" if isinstance(value, jinja2.Undefined) else js.stringify(value, min(indent, 10))


def _on_values(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*map(_value, values))


_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": math.fmod,
    "**": math.pow,
}
_FILTERS: dict[str, Callable[..., Any]] = {
    "_truthy": js.truthy,
    "_and": lambda left, right: right if js.truthy(left) else left,
    "_or": lambda left, right: left if js.truthy(left) else right,
    "_items": _items,
    "_calculate": _calculate,
    "_compare": _compare,
    "abs": lambda value: js.whole(abs(js.number(value))),
    "capitalize": lambda value: js.text(value).capitalize(),
    "d": _default,
    "default": _default,
    "dump": _dump,
    "escape": lambda value: js.text(value).translate(_ENTITIES),
    "first": lambda items: items[0] if items else None,
    "float": lambda value: js.whole(js.number(value)),
    "indent": lambda text, width=4: _replace(text, "\n", "\n" + " " * min(width, 100)),
    "int": lambda value: int(js.number(value)),
    "join": _join,
    "last": lambda items: items[-1] if items else None,
    "length": lambda value: len(value or ()),
    "load": lambda text: json.loads(text, parse_float=lambda digits: js.whole(float(digits))),
    "lower": lambda value: js.text(value).lower(),
    "replace": _replace,
    "reverse": lambda items: items[::-1],
    "round": _round,
    "safe": js.text,
    "sort": lambda items: sorted(items, key=lambda x: x.lower() if isinstance(x, str) else x),
    "string": js.text,
    "sum": lambda items: js.whole(sum(items)),
    "title": lambda value: " ".join(word.capitalize() for word in js.text(value).split(" ")),
    "trim": lambda value: js.text(value).strip(),
    "truncate": _truncate,
    "upper": lambda value: js.text(value).upper(),
    "urlencode": lambda value: quote(js.text(value), safe="!*'()"),
    "wordcount": lambda value: len(re.findall(r"\w+", js.text(value), re.ASCII)) or None,
}
FILTERS = {
    name: function if function in (_default, _dump) else _on_values(function)
    for name, function in _FILTERS.items()
}
