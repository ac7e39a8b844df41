"""The `number` check: values are compared, not digits."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from evalrun.checks.numerals import ARITHMETIC, as_number, canonical, stated_number
from evalrun.checks.records import (
    Check,
    CheckInput,
    CheckVerdict,
    Ungradable,
    its_value,
    quoted,
    unclear,
)
from evalrun.checks.statements import Reading
from evalrun.core.fragments import among, either, reference, typed
from evalrun.core.plan import CheckSpec
from evalrun.core.text import as_text, shorten


def number(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    mark = spec.options.get("decimal_mark", "")
    wanted = _wanted(spec)
    slack, within = _slack(spec, wanted)
    expected = f"the number {shorten(as_text(spec.value).strip(), 80)}{within}"
    written, doubt = _read(seen.text, seen.extracted, mark)
    if written is None:
        return unclear(expected, doubt)
    value = as_number(written, mark)
    if value is None:
        return unclear(expected, _unreadable(written, mark))
    close = value == wanted or ARITHMETIC.subtract(value, wanted).copy_abs() <= slack
    return CheckVerdict(close, expected, f"read {shorten(written.strip(), 80)}")


def _read(text: str, extracted: bool, mark: str) -> Reading:
    return Reading(text) if extracted else stated_number(text, mark)


def _states(text: str, extracted: bool, options: Mapping[str, Any]) -> str | None:
    mark = options.get("decimal_mark", "")
    written = _read(text, extracted, mark).text
    value = None if written is None else as_number(written, mark)
    return None if value is None else canonical(value)


def _wanted(spec: CheckSpec) -> Decimal:
    written, mark = as_text(spec.value), spec.options.get("decimal_mark", "")
    value = as_number(written, mark if isinstance(spec.value, str) else ".")
    if value is None:
        raise Ungradable(f"the expected value {_unreadable(written, mark)}")
    return value


def _slack(spec: CheckSpec, wanted: Decimal) -> tuple[Decimal, str]:
    """How far off a number may be, and that in words. With both options, the wider holds."""
    absolute, share = spec.options.get("tolerance", 0), spec.options.get("relative", 0)
    if not absolute and not share:
        return Decimal(0), ""
    if share is True:
        absolute, share = 0, absolute
    by_share = ARITHMETIC.multiply(wanted.copy_abs(), Decimal(str(share or 0)))
    if by_share > Decimal(str(absolute)):
        return by_share, f", within {share * 100:g}%"
    return Decimal(str(absolute)), f", within {absolute:g}"


def _unreadable(written: str, mark: str) -> str:
    if not mark and as_number(written, ",") is not None:
        return f'{quoted(written)} is a number only with a decimal comma; set decimal_mark: ","'
    return f"{quoted(written)} is not a number"


def _validate(spec: CheckSpec) -> str:
    _wanted(spec)
    if spec.options.get("relative") is True and "tolerance" not in spec.options:
        return "relative: true needs a 'tolerance'; or write the share itself, as in relative: 1%"
    return ""


CHECKS = {
    "number": Check(
        number,
        _validate,
        value=typed(
            ["string", "number"],
            "Passes when the number that the answer boxes, announces or ends on has this value. "
            "After an extract, the whole extracted text must be the number.",
        ),
        options={
            "tolerance": typed("number", "How far off the number may be.", minimum=0),
            "relative": either(
                "How far off the number may be, as a share of the expected value; true makes "
                "`tolerance` such a share.",
                {"type": "boolean"},
                reference("rate"),
            ),
            "decimal_mark": among(
                [".", ","],
                "The decimal mark of the expected value and the answer, where a comma could be read"
                " either way.",
            ),
        },
        tells=its_value,
        states=_states,
        instant=True,
    ),
}
