"""The `json_schema` check. A schema is never fetched, and its patterns have a deadline."""

import json
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from evalrun.checks import deadline, patterns
from evalrun.checks.reading import given_data
from evalrun.checks.records import Check, Seen, Ungradable, Verdict, quoted
from evalrun.checks.structured import json_verdict
from evalrun.core.codec import encode
from evalrun.core.plan import CheckSpec
from evalrun.core.text import shorten

_LONGEST_ON_LOOP = 4000  # Characters; uniqueItems takes quadratic time.
# Without a list, draft 3's `time` would refuse a time zone.
_formats = FormatChecker(Draft202012Validator.FORMAT_CHECKER.checkers.keys() - {"time"})


def json_schema(seen: Seen, spec: CheckSpec) -> Verdict:
    return json_verdict(seen, spec, "JSON that fits the schema", misfit_finder(seen, spec))


def misfit_finder(seen: Seen, spec: CheckSpec) -> Callable[[Any], str]:
    """A function that says how a value does not fit the check's schema, or ""."""
    if len(seen.text) > _LONGEST_ON_LOOP:
        deadline.leave_loop()
    validator = _validator_of(spec)

    def misfit(data: Any) -> str:
        first = next(validator.iter_errors(data), None)
        error = first and best_match([first])
        if error is None:
            return ""
        # A message starts with the value, which may be long, and ends with what is wrong.
        said = error.message
        said = said if len(said) <= 300 else f"{said[:100]}...{said[-200:]}"
        return f"{shorten(error.json_path, 200)}: {said}"

    return misfit


def validate_schema(spec: CheckSpec) -> str:
    _validator_of(spec)
    return ""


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
    extended = validators.extend(draft, _WITH_DEADLINE)  # type: ignore[no-untyped-call]
    return extended(schema, registry=Registry(), format_checker=_formats)


def _inspect(resource: Resource[Any], resolver: Any) -> None:
    """Refuse now what would otherwise break only on some answers."""
    schema = resource.contents if isinstance(resource.contents, dict) else {}
    if "pattern" in schema:
        patterns.compiled(schema["pattern"])
    for source in schema.get("patternProperties", ()):
        patterns.compiled(source)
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


def _matches(source: str, text: str) -> bool:
    return patterns.search(patterns.compiled(source), text) is not None


_WITH_DEADLINE = {
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
}


@_formats.checks("date-time", raises=ValueError)
def _is_moment(value: object) -> bool:
    """jsonschema lets any text pass for this format unless a further package is installed."""
    from datetime import datetime

    return not isinstance(value, str) or (
        value[10:11] in ("T", "t") and datetime.fromisoformat(value.upper()).tzinfo is not None
    )


CHECKS = {"json_schema": Check(json_schema, validate_schema)}
