"""Pieces of the evalfile's JSON Schema, for what declares its own keys."""

from typing import Any

Fragment = dict[str, Any]


def typed(kind: str | list[str], description: str, **rules: Any) -> Fragment:
    return {"description": description, "type": kind, **rules}


def defined(name: str, description: str) -> Fragment:
    """A value that `$defs` defines. A rate, duration or dollars reaches the code as a float."""
    return {"description": description, **reference(name)}


def among(values: list[Any], description: str) -> Fragment:
    return {"description": description, "enum": values}


def either(description: str, *shapes: Fragment) -> Fragment:
    return {"description": description, "anyOf": list(shapes)}


def reference(name: str) -> Fragment:
    return {"$ref": f"#/$defs/{name}"}


def list_of(item: Fragment, least: int = 1) -> Fragment:
    return {"type": "array", "items": item, "minItems": least}


def mapping(*required: str, **properties: Fragment) -> Fragment:
    """A mapping with these keys and no others."""
    needed = {"required": list(required)} if required else {}
    return {"type": "object", "properties": properties, **needed, "additionalProperties": False}


SOME_TEXT: Fragment = {"type": "string", "minLength": 1}
