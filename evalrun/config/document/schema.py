"""Validating documents against evalfile.schema.json, as extended by installed plug-ins."""

import json
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from evalrun import workers
from evalrun.checks.registry import COMMON_OPTIONS
from evalrun.config.document.nodes import Map, Mistakes, Seq, building
from evalrun.config.document.scalars import ExpectedTypes, Schema, type_name
from evalrun.core import plugins
from evalrun.core.errors import Place

EVALFILE = "evalfile"


def schema_text() -> str:
    """The JSON Schema of evalfiles. A wheel holds it in the package, a checkout at the top."""
    package = Path(__file__).parents[2]
    paths = (folder / "evalfile.schema.json" for folder in (package, package.parent))
    return next(path for path in paths if path.is_file()).read_text("utf-8")


def definition(name: str) -> Schema:
    return _built_in().definitions[name]


def keys_of(name: str) -> dict[str, Schema]:
    properties: dict[str, Schema] = definition(name)["properties"]
    return properties


def check_kind(check: Map) -> str:
    """The key that names a valid check."""
    built_in = _built_in().definitions["check"]["dependentSchemas"]
    return next((key for key in check if key in built_in), None) or next(
        key for key in check if key in plugins.names("evalrun.checks")
    )


def check_kinds() -> list[str]:
    return list(_built_in().definitions["check"]["dependentSchemas"])


def free_form(value: Any) -> Any:
    """`value` typed by YAML 1.2, for data of which the schema says nothing."""
    return ExpectedTypes([], _built_in().definitions).retype(value)


def conform(value: Any, definition: str, place: Place, mistakes: Mistakes) -> tuple[Any, bool]:
    """`value` with its scalars typed, and whether it is valid. Invalid parts are `faulty`."""
    rules = _built_in()
    typed, errors = rules.apply(value, definition)
    # Looking for plug-ins is slow, and a document that is valid without them names none.
    if errors and (plugins.names("evalrun.checks") or plugins.names("evalrun.providers")):
        rules = _with_plugins()
        typed, errors = rules.apply(value, definition)
    if errors:
        from evalrun.config.document.explaining import explain

        for error in errors:
            explain(error, typed, place, rules.definitions, mistakes)
    return typed, not errors


class _Rules:
    def __init__(self, schema: Schema) -> None:
        del schema["$schema"]  # On seeing it, jsonschema would go back to its own keywords.
        self.definitions: dict[str, Schema] = {**schema["$defs"], EVALFILE: schema}
        self._expected_types: dict[int, ExpectedTypes] = {}
        self._quick: dict[str, Any] = {}

    def apply(self, value: Any, definition: str) -> tuple[Any, list[Any]]:
        with building():
            typed = self._expected(self.definitions[definition]).retype(value)
        if self._is_valid(typed, definition):
            return typed, []
        return typed, list(self._validator.descend(typed, self.definitions[definition]))

    def _is_valid(self, value: Any, definition: str) -> bool:
        """jsonschema takes a millisecond a case, so it is kept for saying what is wrong."""
        if definition not in self._quick:
            from jsonschema_rs import Draft202012Validator

            function = {
                "anyOf": [self.definitions["function"], {"type": "string", "format": "live"}]
            }
            definitions = {**self.definitions, "target": True, "function": function}
            self._quick[definition] = Draft202012Validator(
                {"$defs": definitions, "$ref": f"#/$defs/{definition}"},
                formats={"live": _is_live},
                validate_formats=True,
            )
        try:
            return bool(self._quick[definition].is_valid(value))
        except ValueError:  # A Python caller's value that JSON has no type for.
            return False

    def _expected(self, schema: Schema) -> ExpectedTypes:
        if id(schema) not in self._expected_types:
            self._expected_types[id(schema)] = ExpectedTypes([schema], self.definitions)
        return self._expected_types[id(schema)]

    @cached_property
    def _validator(self) -> Any:
        from jsonschema import validators

        keywords = {"$ref": self._follow, "anyOf": self._choose}
        return validators.extend(validators.Draft202012Validator, keywords)({})  # type: ignore[no-untyped-call]

    def _follow(self, validator: Any, reference: str, value: Any, _: Schema) -> Iterator[Any]:
        name = reference.rpartition("/")[2]
        if reference == "#/$defs/target" or (name == "function" and _is_live(value)):
            return
        if name != "case" or not self._is_valid(value, name):
            yield from validator.descend(value, self.definitions[name])

    def _choose(
        self, validator: Any, branches: list[Schema], value: Any, _: Schema
    ) -> Iterator[Any]:
        """`anyOf`, but with the errors of the alternative that the user most likely meant."""
        from jsonschema import ValidationError

        if all(list(branch) == ["required"] for branch in branches):
            if isinstance(value, dict) and not any(b["required"][0] in value for b in branches):
                yield ValidationError("no alternative fits")
            return
        failures = []
        for branch in sorted(self._fitting(branches, value), key=lambda b: self._lacks(b, value)):
            failures.append(list(validator.descend(value, branch)))
            if not failures[-1]:
                return
        if failures and isinstance(value, Map | Seq):
            yield from failures[0]
        else:
            yield ValidationError("no alternative fits")

    def _fitting(self, branches: list[Schema], value: Any) -> Iterator[Schema]:
        for branch in branches:
            if not (types := self._expected(branch).types) or type_name(value) in types:
                yield branch

    def _lacks(self, branch: Schema, value: Any) -> tuple[int, int]:
        """How many keys a mapping lacks to be this alternative; a named one wins a tie."""
        if "$ref" in branch:
            branch = self.definitions[branch["$ref"].rpartition("/")[2]]
        required = branch.get("required", ()) if isinstance(value, dict) else ()
        return sum(key not in value for key in required), -len(required)


def _is_live(value: Any) -> bool:
    return isinstance(value, str) and workers.file_of(value) is None


@cache
def _built_in() -> _Rules:
    return _Rules(json.loads(schema_text()))


@cache
def _with_plugins() -> _Rules:
    schema = json.loads(schema_text())
    target, check = schema["$defs"]["target_settings"], schema["$defs"]["check"]
    for name in plugins.names("evalrun.providers"):
        target["properties"]["provider"]["enum"].append(name)
        fragment = getattr(plugins.load("evalrun.providers", name), "schema", {})
        target["properties"] = fragment.get("properties", {}) | target["properties"]
    for name in plugins.names("evalrun.checks"):
        if name in check["properties"]:
            continue
        fragment = getattr(plugins.load("evalrun.checks", name), "schema", {})
        properties = {name: fragment.get("value", {}), **fragment.get("options", {})}
        check["properties"] = properties | check["properties"]
        check["anyOf"].append({"required": [name]})
        check["dependentSchemas"][name] = {
            "propertyNames": {"enum": [*properties, *COMMON_OPTIONS]},
            "properties": properties,
        }
    return _Rules(schema)
