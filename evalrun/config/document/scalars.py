"""Giving scalars the type that the schema wants, so that text stays as it was written."""

import math
import re
from functools import cached_property
from typing import Any

from evalrun.config.document.nodes import Map, Plain, Seq

Schema = dict[str, Any]

_WORDS = {"": None, "~": None} | {
    spelled: value
    for word, value in (("true", True), ("false", False), ("null", None))
    for spelled in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}")
_RADIX = re.compile(r"0x[0-9a-fA-F]{1,80}|0o[0-7]{1,100}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TYPE_NAMES = {bool: "boolean", int: "integer", float: "number", type(None): "null", str: "string"}


def yaml_value(text: str) -> Any:
    """An unquoted scalar by YAML 1.2's rules, less the numbers that JSON cannot hold."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _RADIX.fullmatch(text):
        return int(text, 0)
    return float(text) if _FLOAT.fullmatch(text) and math.isfinite(float(text)) else str(text)


def variable_value(text: str) -> Any:
    """Typed only where a template would print it as written: 3 and 2.5, but not 007 or 1.10."""
    value = yaml_value(text)
    if isinstance(value, bool) or value is None:
        return value if text in ("true", "false", "null") else str(text)
    return value if repr(value) == text else str(text)


def type_name(value: Any) -> str:
    if isinstance(value, dict | list):
        return "object" if isinstance(value, dict) else "array"
    return _TYPE_NAMES.get(type(value), "string")


class ExpectedTypes:
    """All that the schema allows at one spot of a document, its alternatives taken together."""

    def __init__(self, schemas: list[Schema], definitions: dict[str, Schema]) -> None:
        self._definitions = definitions
        self._children: dict[str | None, ExpectedTypes] = {}
        self._branches: list[Schema] = []
        # A target is typed and validated on its own, once its ${VAR}s are expanded.
        self._postponed = False
        pending = list(schemas)
        while pending:
            schema = pending.pop()
            if "$ref" in schema:
                name = schema["$ref"].rpartition("/")[2]
                self._postponed |= name == "target"
                pending.append(definitions.get(name, {}))
            elif "anyOf" in schema and "type" not in schema:
                pending += schema["anyOf"]
            else:
                self._branches.append(schema)
        variables = definitions["case"]["properties"]["vars"]
        self._is_variables = any(branch is variables for branch in self._branches)
        number = definitions["check"]["properties"]["number"]
        self._keeps_digits = any(branch is number for branch in self._branches)

    @cached_property
    def types(self) -> frozenset[str]:
        """Empty where anything goes."""
        found: set[str] = set()
        for branch in self._branches:
            kinds = branch.get("type") or [type_name(value) for value in branch.get("enum", ())]
            found.update([kinds] if isinstance(kinds, str) else kinds)
        return frozenset(found | {"integer"} if "number" in found else found)

    def retype(self, value: Any) -> Any:
        """A copy of `value` in which no scalar is Plain."""
        kind = type(value)
        if self._postponed:
            return value
        if kind is Plain:
            return self._scalar(value)
        if kind is Map:
            mapping = value.emptied()
            for key, item in value.items():
                typed = as_variables if self._is_variables else self._child(key).retype
                mapping[key] = typed(item)
            return mapping
        if kind is Seq:
            return value.with_items(map(self._child(None).retype, value))
        return value

    def _scalar(self, text: str) -> Any:
        if text and (self._keeps_digits or self.types == {"string"}):
            return str(text)
        value = yaml_value(text)
        if isinstance(value, float) and "integer" in self.types and "number" not in self.types:
            return int(value) if value.is_integer() else value  # JSON Schema takes 2.0 for 2.
        if text and "string" in self.types and type_name(value) not in self.types:
            return str(text)
        return value

    def _child(self, key: str | None) -> "ExpectedTypes":
        """Those of the value of `key`, or with None of a list's items."""
        if not self._branches:
            return self
        if key not in self._children:
            found = [
                branch.get("items")
                if key is None
                else branch.get("properties", {}).get(key, branch.get("additionalProperties"))
                for branch in self._branches
            ]
            schemas = [schema for schema in found if isinstance(schema, dict)]
            self._children[key] = ExpectedTypes(schemas, self._definitions)
        return self._children[key]


def as_variables(value: Any) -> Any:
    """`value` with its scalars typed as those of variables are."""
    if isinstance(value, Map):
        mapping = value.emptied()
        mapping.update((key, as_variables(item)) for key, item in value.items())
        return mapping
    if isinstance(value, list):
        return [as_variables(item) for item in value]
    return variable_value(value) if type(value) is Plain else value
