"""Checks on answers that are JSON."""

from collections.abc import Callable, Sequence
from typing import Any

from evalrun.checks import deadline
from evalrun.checks.reading import NotJson, given_data, objects_in, parse, parse_answer
from evalrun.checks.records import Check, Seen, Verdict, refuse_false
from evalrun.core.codec import encode
from evalrun.core.plan import CheckSpec
from evalrun.core.text import plural, shorten

_MOST_PAIRS_ON_LOOP = 2500


def is_json(seen: Seen, spec: CheckSpec) -> Verdict:
    return json_verdict(seen, spec, "valid JSON", lambda data: "")


def json_subset(seen: Seen, spec: CheckSpec) -> Verdict:
    wanted = given_data(spec.value, spec.kind, dict, list)
    expected = f"JSON holding {shown(wanted)}"
    return json_verdict(seen, spec, expected, lambda data: difference(wanted, data))


def json_equals(seen: Seen, spec: CheckSpec) -> Verdict:
    try:
        wanted = parse(spec.value) if isinstance(spec.value, str) else spec.value
    except NotJson:
        wanted = spec.value
    expected = f"JSON equal to {shown(wanted)}"
    return json_verdict(seen, spec, expected, lambda data: difference(wanted, data, equal=True))


def contains_json(seen: Seen, spec: CheckSpec) -> Verdict:
    objects = objects_in(seen.text)
    if spec.value is True:
        return Verdict(next(objects, None) is not None, "text containing a JSON object")
    from evalrun.checks.schemas import misfit_finder

    expected, misfit = (
        "text containing a JSON object that fits the schema",
        misfit_finder(seen, spec),
    )
    first = ""
    for found in objects:
        if not (reason := misfit(found)):
            return Verdict(True, expected)
        first = first or reason
    return Verdict(False, expected, first or "no JSON object was found")


def json_verdict(
    seen: Seen, spec: CheckSpec, expected: str, fault: Callable[[Any], str]
) -> Verdict:
    """Passes when the answer is JSON in which `fault` finds nothing."""
    try:
        reason = fault(parse_answer(seen.text, strict=spec.options.get("strict", False)))
    except NotJson as error:
        reason = str(error)
    return Verdict(not reason, expected, reason)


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
            left = unmatched(wanted, got, holds)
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
    if len(wanted) * len(got) > _MOST_PAIRS_ON_LOOP:
        deadline.leave_loop()
    owners: dict[int, int] = {}

    def place(want: int, tried: set[int]) -> bool:
        # Free items first: moving an earlier match aside is the rare case.
        for item in sorted(range(len(got)), key=owners.__contains__):
            if item not in tried and fits(wanted[want], got[item]):
                tried.add(item)
                if item not in owners or place(owners[item], tried):
                    owners[item] = want
                    return True
        return False

    return [want for want in range(len(wanted)) if not place(want, set())]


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
    from evalrun.checks.schemas import validate_schema

    return validate_schema(spec)


CHECKS = {
    "json": Check(is_json, refuse_false),
    "json_subset": Check(json_subset, _validate_subset),
    "json_equals": Check(json_equals),
    "contains_json": Check(contains_json, _validate_contains),
}
