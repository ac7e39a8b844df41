"""OmniRoute's suites and cases, read so that they keep OmniRoute's verdicts."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

from evalrun.config.document.nodes import Map, Plain, Seq
from evalrun.config.document.schema import keys_of
from evalrun.core.errors import UsageError
from evalrun.core.plan import CheckSpec

GATEWAY = "omniroute"
DEFAULT_MAX_TOKENS = 512
MAX_PATTERN_LENGTH = 512

_CUSTOM = "custom strategy"
_OPTIONS: dict[str, dict[str, Any]] = {
    "exact": {"trim": False},
    "contains": {"ignore_typography": False},
    "regex": {"flavor": "javascript", "dotall": True},
}
# What JavaScript's trim() removes, which is not quite what str.strip() does.
_SPACES = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[(?:\\.|[^\\\]])*\]?", re.DOTALL)


def as_saved(suite: Any) -> Any:
    """An OmniRoute suite as OmniRoute saves it: trimmed, and without keys that it would drop.

    Any other document is returned as it is.
    """
    if isinstance(suite, Map) and list(suite) == ["suite"]:  # As its API answers.
        suite = suite["suite"]
    cases = suite.get("cases") if isinstance(suite, Map) else None
    if not isinstance(cases, Seq) or not cases or not all(map(_is_theirs, cases)):
        return suite
    _keep(suite, keys_of("suite"))
    for case in cases:
        case_as_saved(case)
    return _trimmed(suite)


def case_as_saved(case: Any) -> Any:
    """One of OmniRoute's cases without the keys that it would drop; any other as it is."""
    if _is_theirs(case):
        _keep(case, keys_of("case"))
        _keep(case.get("expected"), ("strategy", "value"))
        if isinstance(given := case.get("input"), Map) and isinstance(given.get("messages"), Seq):
            _keep(given, ("messages", "max_tokens"))
            for message in given["messages"]:
                _keep(message, ("role", "content", "images"))
    return case


def expected_check(expected: Map) -> CheckSpec:
    strategy, value, place = expected["strategy"], expected["value"], expected.where("value")
    if strategy == "regex" and (length := _source_length(value)) > MAX_PATTERN_LENGTH:
        message = f"this pattern has {length} characters; OmniRoute allows {MAX_PATTERN_LENGTH}"
        raise UsageError(message, place, "shorten it, or write it under expect as a regex check")
    return CheckSpec(kind=strategy, value=value, options=_OPTIONS[strategy], place=place)


def with_custom_as_python(case: Any) -> Any:
    """A caller's case, with `{"strategy": "custom", "fn": f}` turned into a python check."""
    expected = case.get("expected") if isinstance(case, Mapping) else None
    if not isinstance(expected, Mapping) or expected.get("strategy") != "custom":
        return case
    if not callable(expected.get("fn")) or "expect" in case:
        return case
    check = {"python": _judged_by(expected["fn"], case), "name": _CUSTOM}
    kept = {key: value for key, value in case.items() if key in keys_of("case")}
    del kept["expected"]
    return kept | {"expect": [check]}


def _judged_by(function: Callable[..., Any], case: Mapping[str, Any]) -> Callable[[str], Any]:
    async def awaited(verdict: Any) -> bool:
        return bool(await verdict)

    def check(output: str) -> Any:
        verdict = function(output, case) if _takes_two(function) else function(output)
        return awaited(verdict) if inspect.isawaitable(verdict) else bool(verdict)

    check.__qualname__ = getattr(function, "__qualname__", "custom")
    return check


def _takes_two(function: Callable[..., Any]) -> bool:
    """In JavaScript a function may leave out the case, and so it may here."""
    try:
        inspect.signature(function).bind("", {})
    except (TypeError, ValueError):
        return False
    return True


def _is_theirs(case: Any) -> bool:
    if not isinstance(case, Map):
        return False
    if "expect" in case:  # A custom strategy has become a python check by now.
        checks = case["expect"] if isinstance(case["expect"], Seq) else ()
        return any(isinstance(c, Map) and c.get("name") == _CUSTOM for c in checks)
    has_text_input = isinstance(case.get("input"), str)
    expected = case.get("expected")
    return isinstance(expected, Map) and "strategy" in expected and not has_text_input


def _keep(node: Any, keys: Any) -> None:
    for key in list(node) if isinstance(node, Map) else ():
        if key not in keys or node[key] is None:
            del node[key]


def _trimmed(node: Any) -> Any:
    if isinstance(node, Map | Seq):
        for key in list(node) if isinstance(node, Map) else range(len(node)):
            if key not in ("expect", "vars", "params"):
                node[key] = _trimmed(node[key])  # type: ignore[index]
    return node.strip(_SPACES) if isinstance(node, str) and type(node) is not Plain else node


def _source_length(pattern: str) -> int:
    """The length of RegExp.source: UTF-16 units, with slashes and line breaks escaped."""
    units = len(pattern.encode("utf-16-le", "surrogatepass")) // 2
    slashes = _ESCAPE_OR_CLASS.sub("", pattern).count("/")
    return units + slashes + pattern.count("\n") + pattern.count("\r")
