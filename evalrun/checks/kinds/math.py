"""The `math` check: whether the final answer is mathematically equal to the expected one."""

import re
from collections.abc import Awaitable, Mapping
from typing import Any

from evalrun.checks import algebra
from evalrun.checks.numerals import as_number, canonical, is_unit, stated_number
from evalrun.checks.records import (
    Check,
    CheckInput,
    CheckVerdict,
    Ungradable,
    quoted,
    refuse_blank,
    refuse_without,
    unclear,
)
from evalrun.checks.statements import SECOND_THOUGHTS, Reading, announcements, boxed
from evalrun.core.fragments import typed
from evalrun.core.plan import CheckSpec

_LONGEST = 2000  # Characters of one expression.
_FORMULA = re.compile(
    r"\$\$([^$]++)\$\$|(?<!\\)\$((?:\\\$|[^$\n])++)\$(?!\d)|\\[(\[]((?:[^\\]|\\[^()\[\]])++)\\[)\]]"
)
_SENTENCE = re.compile(r"[\s:*]*+(.*?)(?:\.(?!\S)|$)", re.MULTILINE)
_PROSE = re.compile(
    r"(?<![\\A-Za-z])(?!(?:sqrt|sin|cos|tan|log|exp|and)\b)[^\W\d_]{3}"
    r"|\b(?i:is|so|it)\b"
)
_UNIT = re.compile(r"(?<=[\w})])(?:\s|\\[, ])*\\(?:text|mbox)\s?\{([^{}\d]*)\}(?:\^\{?\d\}?)?$")
_VARIABLE = re.compile(r"(?<![A-Za-z\\])[A-Za-z](?![A-Za-z])")
_IN_BRACES = re.compile(r"\\(?:text\w*|math\w+|mbox|begin|end|operatorname)\s?\{[^{}]*\}")
_OFFERED_TOO = re.compile(r"(?:\bor|\band|\bnot|n't|,)\s*$")
_LAYOUT = re.compile(r"\\(?:left|right|text(?:bf)?|mathrm|displaystyle)(?![a-z])|\\[,;! ]")
_AS_LATEX = str.maketrans(
    {"π": r"\pi ", "×": r"\times ", "·": r"\cdot ", "\u2212": "-", "∞": r"\infty ", "²": "^2"}
    | {"³": "^3"}
)


def math(seen: CheckInput, spec: CheckSpec) -> CheckVerdict | Awaitable[CheckVerdict]:
    wanted = _bare(spec.value)
    expected = f"an answer equal to {quoted(wanted)}"
    given, doubt = final_answer(seen.text, seen.extracted)
    if given is None:
        return unclear(expected, doubt)
    if len(given) > _LONGEST:
        return unclear(expected, f"its final answer has over {_LONGEST:,} characters")
    reason = f"read {quoted(given)}"
    if (is_equal := _at_a_glance(wanted, given)) is not None:
        return CheckVerdict(is_equal, expected, reason)
    return _by_algebra(wanted, given, expected, reason)


def _at_a_glance(wanted: str, given: str) -> bool | None:
    """Whether they are equal, or None if that takes algebra."""
    if _spelling(given) == _spelling(wanted):
        return True
    # Two plain numbers need no algebra. With a %, 50% is both 50 and 0.5.
    if "%" not in given + wanted and None not in (_value(given), _value(wanted)):
        return False
    ours, theirs = ({*_VARIABLE.findall(text)} for text in (wanted, given))
    if any(letter.swapcase() in ours - theirs for letter in theirs - ours):
        return False  # The library takes R for r.
    return None


async def _by_algebra(wanted: str, given: str, expected: str, reason: str) -> CheckVerdict:
    match await algebra.compare(_latex(wanted), _latex(given)):
        case "unread answer":
            return unclear(expected, f"{quoted(given)} cannot be read as mathematics")
        case "unread expected":
            raise Ungradable(f"the expected {quoted(wanted)} cannot be read as mathematics")
        case "stopped":
            raise Ungradable(f"comparing {quoted(given)} was stopped after {algebra.SECONDS:g}s")
        case "broken":
            raise Ungradable("math-verify did not start: see that `import math_verify` works")
        case said:
            return CheckVerdict(said == "equal", expected, reason)


def final_answer(text: str, extracted: bool) -> Reading:
    """The box, else what is announced, else the formula or number that the text ends on."""
    if box := boxed(text):
        return box
    if text.strip() and (extracted or ("\n" not in _bare(text) and not _is_prose(text))):
        return Reading(_bare(text))
    for announcement in list(announcements(text))[-1:]:
        if SECOND_THOUGHTS.search(text, announcement.end()):
            return Reading(None, "it announces an answer, then has second thoughts")
        sentence = _SENTENCE.match(text, announcement.end())
        if sentence and _bare(sentence[1]) and not _is_prose(sentence[1]):
            return Reading(_bare(sentence[1]))
    for formula in list(_FORMULA.finditer(text))[-1:]:
        if not re.search(r"\d", text[formula.end() :]):
            lead = text[max(0, formula.start() - 20) : formula.start()]
            is_beside = _OFFERED_TOO.search(lead) and re.search(r"[$)\d]\W*\w*\s*$|n[o']t", lead)
            if is_beside or len(text[formula.end() :].split()) > 3:
                return Reading(None, "it has no box, and does not end on one formula")
            return Reading(_bare(formula[0]))
    number = stated_number(text)
    return number if number.text else Reading(None, f"it has no box, and {number.doubt}")


def _is_prose(text: str) -> bool:
    return bool(_PROSE.search(_IN_BRACES.sub("", text)))


def _bare(text: str) -> str:
    """An expression without its box, its delimiters, emphasis and a final full stop."""
    if (box := boxed(text)) and box.text:
        return box.text
    text = text.strip().removesuffix(".").strip("*` ")
    formula = _FORMULA.fullmatch(text)
    return formula[formula.lastindex or 0].strip().removesuffix(".") if formula else text


def _latex(text: str) -> str:
    """Mathematics as it is typed in plain text, for a reader that knows only LaTeX."""
    if (unit := _UNIT.search(text)) and is_unit(unit[1]):
        text = text[: unit.start()]
    text = re.sub(r"(?<!\\)\$", "", text).translate(_AS_LATEX).replace("**", "^")
    text = re.sub(r"(?:√|(?<!\\)sqrt)(?:\(([^()]*)\)|(\w+))", r"\\sqrt{\1\2}", text)
    text = re.sub(r"\^(?:\(([^()]*)\)|(-?\d+))", r"^{\1\2}", text)
    return re.sub(r"(?<![\\A-Za-z])(pi|sin|cos|tan|log|ln|exp)(?![A-Za-z])", r"\\\1", text)


def _value(text: str) -> str | None:
    # Brackets and commas make a tuple or an interval, and ! a factorial.
    number = None if re.search(r"[(\[]|(?<!\\)!|\\\{", text) else as_number(text)
    return None if number is None else canonical(number)


def _spelling(text: str) -> str:
    """Equal for two expressions that differ only in layout, or are the same plain number."""
    plain = re.sub(r"\\[dt]frac", r"\\frac", _LAYOUT.sub("", text))
    return _value(text) or re.sub(r"(?<!\d)\s+|\s+(?!\d)", "", plain)


def _states(text: str, extracted: bool, options: Mapping[str, Any]) -> str | None:
    return final_answer(text, extracted).text


async def _agrees(one: str, other: str) -> bool:
    if (is_equal := _at_a_glance(one, other)) is not None or len(one + other) > _LONGEST:
        return bool(is_equal)
    return await algebra.compare(_latex(one), _latex(other)) == "equal"


CHECKS = {
    "math": Check(
        math,
        lambda spec: refuse_blank(spec) or refuse_without("math_verify", spec, "math"),
        value=typed(
            "string",
            "Passes when the boxed or final answer is mathematically equal to this, in LaTeX or "
            "plain text.",
        ),
        tells=lambda spec: f"\\boxed{{{_bare(spec.value)}}}",
        states=_states,
        agrees=_agrees,
    ),
}
