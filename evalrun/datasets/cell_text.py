"""Typed cells of workbooks and Parquet files, as the text that their user sees."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

_TOKEN = re.compile(
    r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|([0#.,]+|.)', re.DOTALL
)
_DIGITS = re.compile(r"([0#,]*[0#])?(?:\.(0*)(#*))?")
_NOT_DECIMAL = re.compile(r"\[[<>=]")
_WIDE = Context(prec=400, rounding=ROUND_HALF_UP)  # Excel rounds 2.5 to 3.


def cell_text(value: object) -> str:
    """Whole numbers have no `.0`, dates are ISO 8601, and an empty cell is ""."""
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case float() | Decimal():
            digits = format(Decimal(str(value)), "f")
            return digits.removesuffix(".0") if isinstance(value, float) else digits
        case datetime():
            midnight = value.time() == time() and value.tzinfo is None
            return value.date().isoformat() if midnight else value.isoformat(" ")
        case date() | time():
            return value.isoformat()
        case timedelta():
            minutes, seconds = divmod(abs(value), timedelta(minutes=1))
            clock = (datetime.min + seconds).time().isoformat()[5:]
            return f"{'-' * (value < timedelta())}{minutes // 60}:{minutes % 60:02}{clock}"
    return str(value)


def formatted_number(value: float, number_format: str) -> str:
    """A number under an Excel format: padding, decimals, grouping, percent and currency.

    Under any other format (fractions, exponents, conditions) it is the plain number.
    """
    number = Decimal(f"{value:.15g}").normalize()  # Excel shows 15 digits: 0.1 + 0.2 is 0.3.
    if isinstance(value, int) and abs(value) < 10**100:
        number = Decimal(value)
    layout = _layout(number_format)
    if layout is None or not number.is_finite():
        return format(number, "f")
    before, whole, fixed, optional, after, percent = layout
    places = Decimal(1).scaleb(-fixed - optional)
    rounded = _WIDE.quantize(_WIDE.multiply(number, 100 if percent else 1), places)
    left, _, right = format(rounded.copy_abs(), ",f" if "," in whole else "f").partition(".")
    right = right.rstrip("0").ljust(fixed, "0")
    digits = left.zfill(whole.count("0")) + ("." + right if right else "")
    return f"{'-' * (rounded < 0)}{before}{digits}{after}".strip()


@lru_cache(maxsize=256)
def _layout(number_format: str) -> tuple[str, str, int, int, str, bool] | None:
    """Text before, whole digits, fixed and optional decimals, text after, and percent."""
    if _NOT_DECIMAL.search(number_format):
        return None
    around, digits, percent = ["", ""], None, False
    for token in _TOKEN.finditer(number_format):
        bare = token[4] or ""
        if bare == ";":  # Only the first section is used, so a negative keeps its minus sign.
            break
        if bare and bare[0] in "0#.,":
            if digits or not (digits := _DIGITS.fullmatch(bare)):
                return None
        elif bare.isalpha() or bare in ("?", "@"):
            return None
        else:
            percent |= bare == "%"
            around[digits is not None] += "".join(token.groups(""))
    if digits is None:
        return None
    whole, fixed, optional = digits.groups("")
    if len(fixed + optional) > 30:  # Excel's own limit.
        return None
    return around[0].lstrip(), whole, len(fixed), len(optional), around[1], percent
