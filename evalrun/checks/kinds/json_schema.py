"""Checks against a JSON Schema, which is never fetched, and whose patterns have a deadline."""

import json
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, lookup_recursive_ref

from evalrun.checks.extraction import given_data, objects_in
from evalrun.checks.kinds import regex
from evalrun.checks.kinds.json import STRICT, is_long, json_verdict
from evalrun.checks.records import Check, CheckInput, CheckVerdict, Ungradable, quoted, refuse_false
from evalrun.core.codec import encode
from evalrun.core.fragments import SOME_TEXT, either, typed
from evalrun.core.plan import CheckSpec
from evalrun.core.secrets import mask
from evalrun.core.text import shorten

# Without a list, draft 3's `time` would refuse a time zone.
_formats = FormatChecker(Draft202012Validator.FORMAT_CHECKER.checkers.keys() - {"time"})


def json_schema(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    return json_verdict(seen, spec, "JSON that fits the schema", _misfit_finder(spec))


def contains_json(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    objects = objects_in(seen.text)
    if spec.value is True:
        return CheckVerdict(next(objects, None) is not None, "text containing a JSON object")

    expected = "text containing a JSON object that fits the schema"
    misfit, first = _misfit_finder(spec), ""
    for found in objects:
        if not (reason := misfit(found)):
            return CheckVerdict(True, expected)
        first = first or reason
    return CheckVerdict(False, expected, first or "no JSON object was found")


def _misfit_finder(spec: CheckSpec) -> Callable[[Any], str]:
    """A function that says how a value does not fit the check's schema, or ""."""
    validator = _validator_of(spec)

    def misfit(data: Any) -> str:
        first = next(validator.iter_errors(data), None)
        error = first and best_match([first])
        if error is None:
            return ""
        # A message starts with the value, which may be long, and ends with what is wrong.
        said = mask(error.message)
        said = said if len(said) <= 300 else f"{said[:100]}...{said[-200:]}"
        return f"{shorten(error.json_path, 200)}: {said}"

    return misfit


def _validate(spec: CheckSpec) -> str:
    _validator_of(spec)
    return ""


def _validate_contains(spec: CheckSpec) -> str:
    return refuse_false(spec) if isinstance(spec.value, bool) else _validate(spec)


def _validator_of(spec: CheckSpec) -> Any:
    return _validator(encode(given_data(spec.value, spec.kind, dict)))


@lru_cache(maxsize=256)
def _validator(source: bytes) -> Any:
    schema = json.loads(source)
    if not isinstance(schema.get("$schema", ""), str):
        raise Ungradable("the schema is not valid: $schema must be a URI")
    draft = validators.validator_for(schema, default=Draft202012Validator)
    try:
        draft.check_schema(schema)
    except SchemaError as error:
        message = shorten(error.message, 200)
        raise Ungradable(f"the schema is not valid at {error.json_path}: {message}") from None
    if schema and not schema.keys() & draft.VALIDATORS.keys():
        raise Ungradable(
            f"the schema has no keyword such as 'type' or 'properties', only {', '.join(schema)}, "
            "so any JSON fits it"
        )
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    _inspect(root, Registry().resolver_with_root(root))
    # With it, a $ref to the root would switch back to the draft's own `pattern`.
    schema.pop("$schema", None)
    known = {name: rule for name, rule in _WITH_DEADLINE.items() if name in draft.VALIDATORS}
    extended = validators.extend(draft, known)  # type: ignore[no-untyped-call]
    return extended(schema, registry=Registry(), format_checker=_formats)


def _inspect(resource: Resource[Any], resolver: Any) -> None:
    """Refuse now what would otherwise break only on some answers."""
    schema = resource.contents if isinstance(resource.contents, dict) else {}
    if "pattern" in schema:
        regex.compiled(schema["pattern"])
    for source in schema.get("patternProperties", ()):
        regex.compiled(source)
    if "$ref" in schema:
        try:
            resolver.lookup(schema["$ref"])
        except (Unresolvable, TypeError, ValueError, AttributeError):  # Also a malformed pointer.
            raise Ungradable(
                f"$ref {quoted(schema['$ref'])} is not inside the schema, and nothing is "
                "fetched; copy it under $defs"
            ) from None
    for inner in resource.subresources():
        if isinstance(inner.contents, dict):
            _inspect(inner, resolver.in_subresource(inner))


def _pattern(validator: Any, source: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matches(source, value):
        yield ValidationError(f"{value!r} does not match {source!r}")


def _pattern_properties(validator: Any, by_pattern: Any, value: Any, schema: Any) -> Iterator[Any]:
    for key in value if isinstance(value, dict) else ():
        for source, inner in by_pattern.items():
            if _matches(source, key):
                yield from validator.descend(value[key], inner, path=key, schema_path=source)


def _additional_properties(validator: Any, allowed: Any, value: Any, schema: Any) -> Any:
    """jsonschema's own rule, with the keys that fit a pattern given to it by name."""
    if isinstance(value, dict) and (sources := schema.get("patternProperties")):
        fitting = [key for key in value if any(_matches(source, key) for source in sources)]
        schema = {"properties": {*schema.get("properties", ()), *fitting}}
    rule = Draft202012Validator.VALIDATORS["additionalProperties"]
    return rule(validator, allowed, value, schema)


def _unevaluated_properties(validator: Any, allowed: Any, value: Any, schema: Any) -> Any:
    if not isinstance(value, dict):
        return
    own = {key: rule for key, rule in schema.items() if key != "unevaluatedProperties"}
    evaluated = set(_evaluated(validator, value, own))
    left = [key for key in value if key not in evaluated]
    if unfit := [key for key in left if next(validator.descend(value[key], allowed), None)]:
        why = "are not allowed" if allowed is False else "do not fit their schema"
        yield ValidationError(f"unevaluated properties {why}: {', '.join(map(repr, unfit))}")


def _evaluated(validator: Any, value: dict[str, Any], schema: Any) -> Iterator[str]:
    """The keys that `schema` speaks of, by itself or by those of its parts that hold."""
    if not isinstance(schema, dict):
        return
    if "additionalProperties" in schema or "unevaluatedProperties" in schema:
        yield from value
        return
    yield from schema.get("properties", ())
    for source in schema.get("patternProperties", ()):
        yield from (key for key in value if _matches(source, key))
    resolver = validator._resolver  # jsonschema has no public way to follow a reference.
    targets = [resolver.lookup(schema[key]) for key in ("$ref", "$dynamicRef") if key in schema]
    if "$recursiveRef" in schema:
        targets.append(lookup_recursive_ref(resolver))
    for target in targets:
        inner = validator.evolve(schema=target.contents, _resolver=target.resolver)
        yield from _evaluated(inner, value, target.contents)

    def fits(part: Any) -> bool:
        return next(validator.descend(value, part), None) is None

    parts = [part for key, part in schema.get("dependentSchemas", {}).items() if key in value]
    parts += [p for key in ("allOf", "anyOf", "oneOf") for p in schema.get(key, ()) if fits(p)]
    if "if" in schema:
        parts += [schema["if"], schema.get("then")] if fits(schema["if"]) else [schema.get("else")]
    for part in parts:
        yield from _evaluated(validator, value, part)


def _matches(source: str, text: str) -> bool:
    return regex.search(regex.compiled(source), text) is not None


_WITH_DEADLINE = {
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "unevaluatedProperties": _unevaluated_properties,
}


@_formats.checks("date-time", raises=ValueError)
def _is_moment(value: object) -> bool:
    """jsonschema lets any text pass for this format unless a further package is installed."""
    from datetime import datetime

    return not isinstance(value, str) or (
        value[10:11] in ("T", "t") and datetime.fromisoformat(value.upper()).tzinfo is not None
    )


CHECKS = {
    "json_schema": Check(
        json_schema,
        _validate,
        value=either(
            "Passes when the answer is JSON that fits this JSON Schema, given inline or as "
            "{file: path}.",
            {"type": "object"},
            SOME_TEXT,
        ),
        options={"strict": STRICT},
        templates="data",
        slow=is_long,
        file="schema",
    ),
    "contains_json": Check(
        contains_json,
        _validate_contains,
        value=typed(
            ["boolean", "object"],
            "Passes when a JSON object stands somewhere in the answer: true for any, or a JSON "
            "Schema that it must fit.",
        ),
        templates="data",
        slow=is_long,
        file="schema",
    ),
}
