"""Turning jsonschema's errors into mistakes in the user's words, each with a way to mend it."""

from collections.abc import Iterator
from typing import Any

from evalrun.config.document.nodes import Key, Map, Mistakes, Seq, row_like
from evalrun.config.document.scalars import ExpectedTypes, Schema
from evalrun.core.errors import Mistake, Place, did_you_mean
from evalrun.core.text import as_text, shorten

_TYPES = {
    "string": "text",
    "number": "a number",
    "integer": "a whole number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping",
}
_BOUNDS = {"minimum": "at least", "maximum": "at most", "exclusiveMinimum": "more than"}
_HOMES = {
    "evalfile": "at the top level",
    "suite": "in a suite",
    "case": "in a case",
    "target_settings": "in a target",
    "threshold": "in a threshold",
}
_FORMS = {
    "rate": "a share, such as 90% or 0.9",
    "duration": "a time, such as 500ms, 2s, 5m or 7d",
    "dollars": "dollars, such as 0.5 or $0.50",
    "function": "a function, written as file.py:name or file.js:name",
    "command": "a list, such as [node, bot.js]; no shell is used",
    "check": "a check, such as {contains: some text}",
    "checks": "a list of checks, each starting with '- '",
    "case": "a case, such as {input: Hello, expect: [{contains: Hi}]}",
    "extract": "last_number, boxed, choice, code_block, none, {regex: PATTERN} or {json: JMESPATH}",
}
# What other tools and habit call our keys.
_OTHER_WORDS = {
    "assert": "expect",
    "asserts": "expect",
    "assertions": "expect",
    "checks": "expect",
    "tests": "cases",
    "variables": "vars",
    "providers": "targets",
    "models": "targets",
    "equals": "exact",
    "icontains": "contains",
    "matches": "regex",
    "rubric": "judge",
    "llm-rubric": "judge",
    "members": "of",
    "strategy": "combo",
    "choices": "options",
    "model": "by",
    "user": "input",
    "input_schema": "parameters",
}
_PARAMS = ("temperature", "top_p", "seed", "max_tokens", "max_completion_tokens", "stop")


def explain(
    error: Any, document: Any, place: Place, definitions: dict[str, Schema], mistakes: Mistakes
) -> None:
    """Report `error`, and mark the way to it in `document` as faulty."""
    node, label = document, "this"
    for step in error.absolute_path:
        node.faulty |= {step}
        label = f"'{step}'" if isinstance(step, str) else f"an entry of {label}"
        place, node = node.where(step), node[step]
    name = next((name for name, schema in definitions.items() if schema is error.schema), "")
    found: list[tuple[Key | None, Mistake]]
    if error.validator == "additionalProperties":
        found = list(_unknown_keys(node, error.schema, name, definitions))
    elif "propertyNames" in error.absolute_schema_path:
        found = list(_foreign_option(node, error, definitions["check"]))
    elif error.validator == "anyOf" and name == "check":
        known = all(key in error.schema["properties"] for key in node)
        hint = "add one, such as contains; options go beside it, in the same entry"
        found = [(None, Mistake("this entry names no check", place, hint))] if known else []
    elif error.validator == "required":
        found = list(_missing_keys(node, error, label, place))
    else:
        message, hint = _wrong_value(node, error, name, label, definitions)
        found = [(None, Mistake(message, place, hint))]
    form = _form_of_check(node, error, definitions["check"])
    for key, mistake in found:
        if isinstance(node, Map | Seq):
            node.faulty |= {key}
        like = row_like(mistake.message, mistake.place)
        mistakes.add(mistake.message, mistake.place, form or mistake.hint, like=like)


def _form_of_check(node: Any, error: Any, check: Schema) -> str:
    """How to write a check that is named rightly, but shaped as people guess that it is."""
    kinds = check["dependentSchemas"]
    if error.schema is check and isinstance(node, str):
        return f"write {node}: true" if node in kinds and _is_flag(node, check) else ""
    if "propertyNames" in error.absolute_schema_path:
        is_bound = "length" in node and error.instance in ("min", "max")
        return "write length: {min: 1, max: 200}" if is_bound else ""
    kind = error.absolute_path[-1] if len(error.absolute_path) > 1 else ""
    if kind not in kinds or kind == "not":
        return ""
    if _is_flag(kind, check) and not node:
        return f"write {kind}: true"
    if kind == "contains" and isinstance(node, list):
        return "for several texts, write contains_any or contains_all"
    options = kinds[kind]["propertyNames"]["enum"][1:]
    if isinstance(node, dict) and (inside := [key for key in options if key in node]):
        return f"options go beside the check: {{{kind}: ..., {inside[0]}: ...}}"
    return ""


def _is_flag(kind: str, check: Schema) -> bool:
    return bool(check["properties"][kind].get("type") == "boolean")


def _unknown_keys(
    node: Map, schema: Schema, name: str, definitions: dict[str, Schema]
) -> Iterator[tuple[Key, Mistake]]:
    known = list(schema["properties"])
    noun = "key"
    if name == "check":
        kinds = schema["dependentSchemas"]
        kind = next((key for key in node if key in kinds), None)
        noun = "option" if kind else "check"
        known = kinds[kind]["propertyNames"]["enum"][1:] if kind else list(kinds)
    for key in node:
        if key in schema["properties"]:
            continue
        hint = did_you_mean(key, known)
        homes = [home for other, home in _HOMES.items() if key in definitions[other]["properties"]]
        if _OTHER_WORDS.get(key) in known:
            hint = f"did you mean '{_OTHER_WORDS[key]}'?"
        elif key in _PARAMS and "params" in known:
            hint = f"put it under params: {{{key}: ...}}"
        elif key == "api_key" and name == "target_settings":
            hint = "keep the key in the environment, and name its variable in api_key_env"
        elif key in definitions["check"]["dependentSchemas"] and "expect" in known:
            hint = f"checks go in a list: expect: [{{{key}: ...}}]"
        elif noun == "check" and key.startswith(("not_", "not-")):
            hint = f"write not: {{{key[4:]}: ...}}"
        elif homes and name != "check" and key != "file":
            hint = f"it belongs {' or '.join(homes)}: check the indentation"
        elif not hint.startswith("did"):
            if node[key] is None and node.place.length:
                hint = "inside { }, text that holds a comma needs quotes"
            elif name == "case":
                hint = "a variable goes under vars"
        hint = hint or f"'evalrun schema' lists every {noun}"
        yield key, Mistake(f"unknown {noun} '{key}'", node.where_key(key), hint)


def _foreign_option(node: Map, error: Any, check: Schema) -> Iterator[tuple[Key, Mistake]]:
    key, kinds = error.instance, check["dependentSchemas"]
    kind = error.validator_value[0]
    if key not in check["properties"] or kind != next(key for key in node if key in kinds):
        return
    if key in kinds:
        message = f"one entry holds two checks, '{kind}' and '{key}'"
        hint = "start each check with its own '- '"
    else:
        owners = [other for other in kinds if key in kinds[other]["propertyNames"]["enum"]]
        message = f"'{key}' is not an option of '{kind}'"
        hint = f"it belongs to {', '.join(owners)}"
    yield key, Mistake(message, node.where_key(key), hint)


def _missing_keys(
    node: Map, error: Any, label: str, place: Place
) -> Iterator[tuple[Key | None, Mistake]]:
    properties = error.schema.get("properties", {})
    unknown = [key for key in node if key not in properties]
    for key in error.validator_value:
        # A misspelt key is one mistake, and is reported as unknown.
        misspelt = did_you_mean(key, unknown).startswith("did") or any(
            _OTHER_WORDS.get(other) == key for other in unknown
        )
        if key not in node and misspelt and properties:
            node.faulty |= {None}
        elif key not in node and repr(key) in error.message:
            at = place if place.line else Place(f"{place.file}.{key}".removeprefix("body."))
            about = properties.get(key, {}).get("description", "")
            yield None, Mistake(f"{label} has no '{key}'", at, about and f"{key}: {about}")


def _wrong_value(
    value: Any, error: Any, name: str, label: str, definitions: dict[str, Schema]
) -> tuple[str, str]:
    rule, limit = error.validator, error.validator_value
    shown = shorten(as_text(value), 40)
    shown = f"'{shown}'" if isinstance(value, str) else shown
    if isinstance(value, dict | list):
        shown = _TYPES["object" if isinstance(value, dict) else "array"]
    if value is None:
        return f"{label} has no value", "write one; text that starts with # needs quotes"
    if rule == "enum":
        choices = [str(choice) for choice in limit]
        hint = did_you_mean(as_text(value), choices) or f"choose from: {', '.join(choices)}"
        return f"{label} cannot be {shown}", hint
    if rule in _BOUNDS:
        return f"{label} must be {_BOUNDS[rule]} {limit}, not {shown}", ""
    if rule in ("minLength", "minItems", "minProperties") or (value == "" and rule == "anyOf"):
        few = f"{label} needs at least {limit} entries"
        return f"{label} is empty" if not value else few, ""
    if name in _FORMS:
        bare_percent = name == "rate" and type(value) in (int, float) and 1 < value <= 100
        hint = f"did you mean {value}%?" if bare_percent else ""
        if name == "extract" and isinstance(value, str):
            hint = did_you_mean(value, definitions["extract"]["anyOf"][0]["enum"])
        return f"{label} must be {_FORMS[name]}", hint or f"this is {shown}"
    if rule not in ("type", "anyOf"):
        return f"{label} is not valid: {shorten(error.message, 200)}", ""
    types = ExpectedTypes([error.schema], definitions).types
    wanted = [word for kind, word in _TYPES.items() if kind in types]
    if "number" in types:
        wanted.remove(_TYPES["integer"])
    hint = ""
    if label == "'input'" and isinstance(value, list):
        hint = "write a conversation as input: {messages: [...]}"
    elif "string" in types and isinstance(value, dict | list):
        hint = "if this is text, put it in quotes"
    elif "array" in types and isinstance(value, dict):
        hint = "start each entry with '- '"
    elif types & {"integer", "boolean"} and isinstance(value, str) and "{{" in value:
        hint = "only text can be a template"
    return f"{label} must be {' or '.join(wanted)}, not {shown}", hint
