"""Checks on answers that are JSON. A schema is never fetched, and its patterns have a deadline."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, lookup_recursive_ref

from evalrun.checks.extraction import NotJson, given_data, objects_in, parse, parse_answer
from evalrun.checks.kinds import regex
from evalrun.checks.records import (
    Check,
    CheckInput,
    CheckVerdict,
    Ungradable,
    its_value,
    quoted,
    refuse_false,
)
from evalrun.core.codec import encode
from evalrun.core.fragments import (
    SOME_TEXT,
    either,
    typed,
)
from evalrun.core.plan import CheckSpec
from evalrun.core.secrets import mask
from evalrun.core.text import plural, shorten

_LONGEST_ON_LOOP = 4000  # Characters; uniqueItems takes quadratic time.
# Without a list, draft 3's `time` would refuse a time zone.
_formats = FormatChecker(Draft202012Validator.FORMAT_CHECKER.checkers.keys() - {"time"})


def is_json(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    return json_verdict(seen, spec, "valid JSON", lambda data: "")


def json_subset(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    wanted = given_data(spec.value, spec.kind, dict, list)
    expected = f"JSON holding {shown(wanted)}"
    return json_verdict(seen, spec, expected, lambda data: difference(wanted, data))


def json_equals(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    try:
        wanted = parse(spec.value) if isinstance(spec.value, str) else spec.value
    except NotJson:
        wanted = spec.value
    expected = f"JSON equal to {shown(wanted)}"
    return json_verdict(seen, spec, expected, lambda data: difference(wanted, data, equal=True))


def contains_json(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    objects = objects_in(seen.text)
    if spec.value is True:
        return CheckVerdict(next(objects, None) is not None, "text containing a JSON object")

    expected, misfit = (
        "text containing a JSON object that fits the schema",
        misfit_finder(seen, spec),
    )
    first = ""
    for found in objects:
        if not (reason := misfit(found)):
            return CheckVerdict(True, expected)
        first = first or reason
    return CheckVerdict(False, expected, first or "no JSON object was found")


def json_verdict(
    seen: CheckInput, spec: CheckSpec, expected: str, fault: Callable[[Any], str]
) -> CheckVerdict:
    """Passes when the answer is JSON in which `fault` finds nothing."""
    try:
        reason = fault(parse_answer(seen.text, strict=spec.options.get("strict", False)))
    except NotJson as error:
        reason = str(error)
    return CheckVerdict(not reason, expected, reason)


def difference(wanted: Any, got: Any, path: str = "$", *, equal: bool = False) -> str:
    """The first way in which `got` does not hold `wanted`, or "".

    Unless `equal`, a mapping may have more keys, and a list more items, in any order.
    """
    if isinstance(wanted, dict) and isinstance(got, dict):
        for key, value in wanted.items():
            if key not in got:
                return f"{path}.{key} is missing"
            if found := difference(value, got[key], f"{path}.{key}", equal=equal):
                return found
        extra = [key for key in got if key not in wanted] if equal else ()
        return f"{path}.{shorten(extra[0], 80)} is not expected" if extra else ""
    if isinstance(wanted, list) and isinstance(got, list):
        # Nobody writes [] to mean "any list".
        if not equal and wanted:
            left = _left_over(wanted, got)
            return f"{path} has no item for {shown(wanted[left[0]])}" if left else ""
        if len(wanted) != len(got):
            return f"{path} has {plural(len(got), 'item')}, not {len(wanted):,}"
        pairs = enumerate(zip(wanted, got, strict=True))
        return next(
            filter(None, (difference(*p, f"{path}[{i}]", equal=True) for i, p in pairs)), ""
        )
    return "" if _same(wanted, got) else f"{path} is {shown(got)}, not {shown(wanted)}"


def holds(wanted: Any, got: Any) -> bool:
    if isinstance(wanted, dict | list):
        return type(got) is type(wanted) and not difference(wanted, got)
    return _same(wanted, got)


def unmatched(
    wanted: Sequence[Any], got: Sequence[Any], fits: Callable[[Any, Any], bool]
) -> list[int]:
    """The positions in `wanted` left over when as many as can be get an item of their own."""
    return list(_unplaced(_Want(want, range(len(got)), got, fits) for want in wanted))


class _Want:
    """Something wanted, maybe several times, and the positions of the items that may fit it."""

    def __init__(
        self, value: Any, among: Sequence[int], got: Sequence[Any], fits: Callable[[Any, Any], bool]
    ) -> None:
        self.among = among
        self.untried = iter(among)  # An item that is taken never comes free again.
        self.fits: Callable[[int], bool] = lambda item: fits(value, got[item])


def _unplaced(wants: Iterable[_Want]) -> Iterator[int]:
    """The positions of the wants that get no item, even if earlier ones move to other items."""
    owners: dict[int, _Want] = {}
    for position, first in enumerate(wants):
        # For each want that is asked to move: who would take which item from it.
        asked: dict[_Want, tuple[_Want, int] | None] = {first: None}
        queue = [first]
        for want in queue:
            free = next((i for i in want.untried if i not in owners and want.fits(i)), None)
            if free is not None:
                move: tuple[_Want, int] | None = (want, free)
                while move:
                    owners[move[1]], move = move[0], asked[move[0]]
                break
            for item in want.among:
                if item in owners and owners[item] not in asked and want.fits(item):
                    asked[owners[item]] = (want, item)
                    queue.append(owners[item])
        else:
            yield position


def _left_over(wanted: list[Any], got: list[Any]) -> list[int]:
    """The first of `unmatched`. Each is tried only on the items that have its rarest value."""
    having: dict[Hashable, list[int]] = defaultdict(list)
    for position, item in enumerate(got):
        for leaf in set(_leaves(item)):
            having[leaf].append(position)
    wants: dict[str, _Want] = {}

    def want(value: Any) -> _Want:
        if (key := repr(value)) not in wants:
            choices: list[Sequence[int]] = [having[leaf] for leaf in _leaves(value)]
            wants[key] = _Want(value, min(choices, key=len, default=range(len(got))), got, holds)
        return wants[key]

    return list(islice(_unplaced(map(want, wanted)), 1))


def _leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[Hashable]:
    """Each scalar, with the keys that lead to it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, path)
    else:
        yield path, value


def shown(data: Any) -> str:
    return shorten(encode(data).decode(), 200)


def _same(wanted: Any, got: Any) -> bool:
    """As JSON has it: 1.0 is 1, but true is not."""
    return bool(wanted == got) and isinstance(wanted, bool) == isinstance(got, bool)


def _validate_subset(spec: CheckSpec) -> str:
    if given_data(spec.value, spec.kind, dict, list) == {}:
        return "'json_subset' is empty, so any object passes; to ask for JSON, write json: true"
    return ""


def _validate_contains(spec: CheckSpec) -> str:
    if isinstance(spec.value, bool):
        return refuse_false(spec)

    return validate_schema(spec)


def json_schema(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    return json_verdict(seen, spec, "JSON that fits the schema", misfit_finder(seen, spec))


def misfit_finder(seen: CheckInput, spec: CheckSpec) -> Callable[[Any], str]:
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


def _is_long(text: str, spec: CheckSpec) -> bool:
    return len(text) > _LONGEST_ON_LOOP


_STRICT = typed("boolean", "true: the whole answer must be JSON, with no code fence.")

CHECKS = {
    "json": Check(
        is_json,
        refuse_false,
        value=typed(
            "boolean", "true: passes when the answer parses as JSON, also inside one code fence."
        ),
        options={"strict": _STRICT},
    ),
    "json_schema": Check(
        json_schema,
        validate_schema,
        value=either(
            "Passes when the answer is JSON that fits this JSON Schema, given inline or as "
            "{file: path}.",
            {"type": "object"},
            SOME_TEXT,
        ),
        options={"strict": _STRICT},
        templates="data",
        slow=_is_long,
        file="schema",
    ),
    "json_subset": Check(
        json_subset,
        _validate_subset,
        value=typed(
            ["object", "array", "string"],
            "Passes when the answer is JSON that holds these keys and values.",
        ),
        options={"strict": _STRICT},
        templates="data",
        slow=_is_long,
        tells=its_value,
    ),
    "json_equals": Check(
        json_equals,
        value={
            "description": "Passes when the answer is JSON equal to this value, key order aside."
        },
        options={"strict": _STRICT},
        templates="data",
        tells=its_value,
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
        slow=_is_long,
        file="schema",
    ),
}
