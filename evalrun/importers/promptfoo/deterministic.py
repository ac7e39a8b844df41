"""The assertions that need neither a model nor the user's code."""

import math
import re
from typing import Any

from evalrun.core.errors import Place, UsageError
from evalrun.importers.promptfoo import javascript as js
from evalrun.importers.promptfoo.files import parse_yaml
from evalrun.importers.promptfoo.findings import Check, Findings, NotCarried, quoted
from evalrun.importers.promptfoo.graded import share

_CONTAINS = re.compile(r"(i?)contains(?:-(any|all))?")
_LIST_ITEM = re.compile(r'\s*(?:"((?:[^"\\]|\\.|"")*)"\s*(?=,|$)|([^,]+))', re.DOTALL)
_APPROXIMATE = {
    "rouge-n": ("rouge", {"variant": "rouge1"}, 0.75),
    "rouge-l": ("rouge", {}, 0.75),
    "bleu": ("bleu", {}, 0.5),
}


def check(kind: str, value: Any, threshold: Any, findings: Findings, place: Place) -> Check:
    """Raises NotCarried."""
    if found := _CONTAINS.fullmatch(kind):
        name = f"contains_{found[2]}" if found[2] else "contains"
        sought = _texts(value) if found[2] else text_of(value, kind)
        items = sought if isinstance(sought, list) else [sought]
        if found[2] != "all" and all(items) and any(item.isspace() for item in items):
            # `contains` takes whitespace alone for a blank cell, and refuses it.
            pattern = "|".join(map(_as_pattern, items))
            return {"regex": pattern} | ({"ignore_case": True} if found[1] else {})
        return {name: sought} | ({} if found[1] else {"ignore_case": False})
    if kind in _APPROXIMATE:
        name, options, usual = _APPROXIMATE[kind]
        findings.note(f"{kind} splits words differently here: look at its `min`", place)
        least = share(usual if threshold is None else threshold)
        return {name: text_of(value, kind), "min": least, **options}
    match kind:
        case "equals" if isinstance(value, dict | list):
            return {"json_equals": value, "strict": True}
        case "equals":
            return {"exact": text_of(value, kind), "trim": False}
        case "starts-with" if text_of(value, kind).isspace():
            return {"regex": "^" + _as_pattern(value)}
        case "starts-with":
            return {"starts_with": text_of(value, kind), "ignore_case": False, "trim": False}
        case "regex":
            return {"regex": text_of(value, kind), "flavor": "javascript"}
        case "is-json":
            schema = {"json_schema": _schema(value)} if value else {"json": True}
            return {**schema, "strict": True}
        case "contains-json":
            return {"contains_json": _schema(value) if value else True}
        case "levenshtein" if threshold is None or threshold >= 0:
            most = 5 if threshold is None else math.floor(threshold)
            return {"edit_distance": text_of(value, kind), "max": most, "trim": False}
        case "word-count":
            return {"length": _bounds(value), "unit": "words"}
        case "latency" if threshold and threshold >= 0.001:
            return {"latency": f"{js.text(threshold)}ms"}
        case "cost" if threshold is not None and threshold >= 0:
            return {"cost": threshold}
        case "finish-reason" if value:
            return {"finish_reason": text_of(value, kind).lower()}
        case "is-refusal":
            findings.note("`refusal` knows other phrases than is-refusal does", place)
            return {"refusal": True}
    raise NotCarried(f"evalrun has no check like this {quoted(kind)} assertion")


def text_of(value: Any, kind: str) -> str:
    if value is None or isinstance(value, dict | list):
        raise NotCarried(f"{kind} needs text as its value")
    return js.text(value)


def _texts(value: Any) -> list[str]:
    if isinstance(value, str):
        found = [m for m in _LIST_ITEM.finditer(value) if m[1] is not None or m[2].strip()]
        value = [
            m[2].strip() if m[1] is None else re.sub(r'\\(["\\])|"(")', r"\1\2", m[1])
            for m in found
        ]
    if not isinstance(value, list) or not value:
        raise NotCarried("a list of texts is missing")
    return ["null" if item is None else js.text(item) for item in value]


def _schema(value: Any) -> dict[str, Any]:
    try:
        if isinstance(value, str):
            value = parse_yaml(value)
    except UsageError:
        value = None
    if not isinstance(value, dict) or list(value) == ["file"]:
        raise NotCarried("a JSON Schema that is not a mapping")
    return value


def _bounds(value: Any) -> dict[str, int]:
    given = value if isinstance(value, dict) else {"min": value, "max": value}
    bounds = {key: js.whole(js.number(given[key])) for key in ("min", "max") if key in given}
    if not bounds or not all(isinstance(count, int) and count >= 0 for count in bounds.values()):
        raise NotCarried("word-count needs a whole number, or {min, max}")
    return bounds


def _as_pattern(text: str) -> str:
    spelt = {"\n": r"\n", "\t": r"\t", "\r": r"\r"}
    return "".join(spelt.get(c) or (f"[{c}]" if c.isspace() else re.escape(c)) for c in text)
