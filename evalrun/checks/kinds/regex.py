"""The `regex` check, and the deadline that every user's pattern runs under."""

from collections import deque
from functools import lru_cache

import regex

from evalrun.checks import deadline
from evalrun.checks.records import IGNORE_CASE, Check, CheckInput, CheckVerdict, Ungradable, quoted
from evalrun.core.fragments import among, typed
from evalrun.core.plan import CheckSpec
from evalrun.core.text import shorten

# The library unrolls counted repeats when it compiles, so a{999999999} would fill the memory.
_MOST_UNROLLED = 200_000
_PIECE = r"(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{(\d+)(?:,\d*)?\}|."


def matches(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    expected = f"text matching /{shorten(spec.value, 200)}/"
    text, is_javascript = seen.text, spec.options.get("flavor") == "javascript"
    if is_javascript:
        from evalrun.checks.javascript_regex import code_units

        text = code_units(text, spec.options.get("ignore_case", False))
    dotall = spec.options.get("dotall", False)
    if found := search(_pattern(spec, dotall), text):
        return CheckVerdict(True, expected, "" if is_javascript else f"found {quoted(found[0])}")
    if not dotall and "." in spec.value and "\n" in text and _would_match(spec, text):
        hint = "dotall: true" if is_javascript else "(?s) at its start"
        return CheckVerdict(
            False, expected, f"the dot stops at line breaks; with {hint} it would match"
        )
    return CheckVerdict(False, expected)


def search(pattern: regex.Pattern[str], text: str) -> regex.Match[str] | None:
    """Raises PatternOverran."""
    try:
        return pattern.search(
            text, timeout=deadline.pattern_seconds(), concurrent=deadline.is_off_loop()
        )
    except TimeoutError:
        raise deadline.PatternOverran from None


def last_match(source: str, text: str) -> str | None:
    """The last match's first group that took part, or all of it if the pattern has no group."""
    pattern = compiled(source)
    every = pattern.finditer(
        text, timeout=deadline.pattern_seconds(), concurrent=deadline.is_off_loop()
    )
    # A pattern such as (.*) also matches nothing at the very end, which is never what is meant.
    try:
        last = deque((found for found in every if found.end() > found.start()), maxlen=1)
    except TimeoutError:
        raise deadline.PatternOverran from None
    for found in last:
        return next((g for g in found.groups() or [found[0]] if g is not None), None)
    return None


@lru_cache(maxsize=4096)
def compiled(
    source: str, flavor: str = "python", ignore_case: bool = False, dotall: bool = False
) -> regex.Pattern[str]:
    """Raises Ungradable."""
    try:
        if flavor == "javascript":
            from evalrun.checks.javascript_regex import translate

            translated, flags = translate(source, ignore_case=ignore_case, dotall=dotall), 0
        else:
            translated, flags = source, regex.I * ignore_case | regex.S * dotall
        if "{" in translated and _unrolled(translated) > _MOST_UNROLLED:
            raise ValueError(f"its counted repeats come to over {_MOST_UNROLLED:,} items")
        return regex.compile(translated, flags | regex.V0, cache_pattern=False)
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        language = "JavaScript " if flavor == "javascript" else ""
        raise Ungradable(f"{quoted(source)} is not a valid {language}pattern: {error}") from None


def _pattern(spec: CheckSpec, dotall: bool) -> regex.Pattern[str]:
    options = spec.options
    return compiled(
        spec.value, options.get("flavor", "python"), options.get("ignore_case", False), dotall
    )


def _would_match(spec: CheckSpec, text: str) -> bool:
    """Only for a hint, so it gets little time and never turns a fail into an error."""
    try:
        return _pattern(spec, True).search(text, timeout=0.002) is not None
    except TimeoutError:
        return False


def _unrolled(source: str) -> int:
    sizes, last = [0], 0
    for piece in regex.finditer(_PIECE, source):
        if piece[0] == "(":
            sizes.append(0)
        elif piece[1]:
            sizes[-1] += last * max(0, int(piece[1]) - 1)
        else:
            last = sizes.pop() if piece[0] == ")" and len(sizes) > 1 else 1
            sizes[-1] += last
    return sum(sizes)


def _validate(spec: CheckSpec) -> str:
    _pattern(spec, spec.options.get("dotall", False))
    return "" if spec.value else "'regex' is empty, so it cannot fail"


CHECKS = {
    "regex": Check(
        matches,
        _validate,
        searches=True,
        value=typed("string", "Passes when this pattern is found anywhere in the answer."),
        options={
            "flavor": among(
                ["python", "javascript"], "Whose rules the pattern follows. Default python."
            ),
            "ignore_case": IGNORE_CASE,
            "dotall": typed("boolean", "Let the dot match line breaks. Default false."),
        },
        stores_value=True,
    ),
}
