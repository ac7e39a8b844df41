"""Checks on answers that are JSON, and how two JSON values differ."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from evalrun.checks.extraction import NotJson, given_data, parse, parse_answer
from evalrun.checks.records import Check, CheckInput, CheckVerdict, its_value, refuse_false
from evalrun.core.codec import encode
from evalrun.core.fragments import typed
from evalrun.core.plan import CheckSpec
from evalrun.core.text import plural, shorten

_LONGEST_ON_LOOP = 4000  # Characters; matching items takes quadratic time.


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


def is_long(text: str, spec: CheckSpec) -> bool:
    return len(text) > _LONGEST_ON_LOOP


STRICT = typed("boolean", "true: the whole answer must be JSON, with no code fence.")

CHECKS = {
    "json": Check(
        is_json,
        refuse_false,
        value=typed(
            "boolean", "true: passes when the answer parses as JSON, also inside one code fence."
        ),
        options={"strict": STRICT},
        instant=True,
    ),
    "json_subset": Check(
        json_subset,
        _validate_subset,
        value=typed(
            ["object", "array", "string"],
            "Passes when the answer is JSON that holds these keys and values.",
        ),
        options={"strict": STRICT},
        templates="data",
        slow=is_long,
        tells=its_value,
    ),
    "json_equals": Check(
        json_equals,
        value={
            "description": "Passes when the answer is JSON equal to this value, key order aside."
        },
        options={"strict": STRICT},
        templates="data",
        tells=its_value,
    ),
}
