"""Reading numbers as people and models write them."""

import re
import unicodedata
from collections import deque
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal

ARITHMETIC = Context(prec=60, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])
_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])

_MINUS = "[-\u2212\u2013\uff0d]"
_CURRENCY = "[$¢-¥\u20a0-\u20c0\uffe5]"
_VULGAR = "[¼-¾⅐-⅞]"
_GROUPING = "(?:['\u2019_\xa0\u2009\u202f]|\\\\,|,\\\\!)"
_THREE_DIGITS = r"(?=\d{3}(?!\d))"
_NUMERAL = re.compile(
    rf"""
    (?=[-\u2212\u2013\uff0d.\d\\¼-¾⅐-⅞])
    (?:
        (?<=[A-Za-z]\^)\d++ | (?<=[A-Za-z]\^\{{)\d++   # The 2 of m^2 is part of a unit.
    |
        # After a word or a number, a dash is a hyphen: COVID-19, 3-5, 2031-04-05.
        (?:(?<![A-Za-z\d)%°-])(?P<minus>{_MINUS})(?:\\?{_CURRENCY})?)?
        (?P<body>
            (?:(?P<units>\d{{1,9}}+)[ ]?)?
            (?:
                (?P<vulgar>{_VULGAR})
            |   \\[dt]?frac\{{(?P<over>-?\d++)\}}\{{(?P<under>\d++)\}}
            |   (?<=\d[ ])(?P<top>\d\d?)/(?P<bottom>\d\d?)(?![\d/])
            )
        |   (?<![\d/])(?P<numerator>\d++)[/\u2044](?P<denominator>\d++)(?![/.,]\d)
        |   (?P<digits>
                (?:(?<![\w.)])\.)?\d++
                (?:(?:[.,\uff0e]|\{{,\}}|{_GROUPING}{_THREE_DIGITS})\d++)*+
            )
            (?:
                (?:[eE]|[ ]?(?:[x×*]|\\times|\\cdot)[ ]?10\^\{{?)
                (?P<exponent>(?:\+|{_MINUS})?\d{{1,4}}+)(?!\d)
            )?
        )
    )
    """,
    re.VERBOSE,
)
_SPACED = re.compile(rf"(?<=\d) {_THREE_DIGITS}")
_PLAIN = re.compile(r"-?[0-9]++(?:\.[0-9]++)?")
# By decimal mark. Groups of two are India's: 1,23,456.
_GROUPED = {
    ".": re.compile(r"(?!0)\d{1,3}(?:(?:,\d{3})++|(?:,\d\d(?=,))++,\d{3})(?:\.\d++)?"),
    ",": re.compile(r"(?!0)\d{1,3}(?:\.\d{3})++(?:,\d++)?"),
}
_MARKUP = (
    rf"""\\(?:boxed|text(?:bf)?|math(?:bf|rm))|</?[a-z]++>|{_CURRENCY}|[\s*_`\\(){{}}\[\]"']"""
)
_BEFORE = re.compile(rf"(?:{_MARKUP}|[A-Z]{{1,2}}\$|\+)*+")
_AFTER = re.compile(rf"(?:{_MARKUP}|[%.!])*+")


def last_numeral(text: str, decimal_mark: str = "") -> str | None:
    """The last number in `text` as written, with its sign and without its currency."""
    if decimal_mark == ",":
        text = _SPACED.sub("\xa0", text)
    last = deque((found for found in _NUMERAL.finditer(text) if found["body"]), maxlen=1)
    if not last:
        return None
    minus, body, digits = last[0].group("minus", "body", "digits")
    if digits and _digits(digits, decimal_mark) is None and _is_list(digits, decimal_mark):
        return body.rpartition(",")[2]
    return ("-" if minus else "") + body + "}" * (body.count("{") - body.count("}"))


def whole_number(text: str, decimal_mark: str = "") -> Decimal | None:
    """The value of a text that is one number, currency, `%` and markup aside; else None."""
    if decimal_mark != "," and _PLAIN.fullmatch(text):
        return Decimal(text)
    text = _SPACED.sub("\xa0", text)
    found = _NUMERAL.search(text)
    if not found or not found["body"]:
        return None
    if not _BEFORE.fullmatch(text, 0, found.start()) or not _AFTER.fullmatch(text, found.end()):
        return None
    size = _digits(found["digits"], decimal_mark) if found["digits"] else _fraction(found)
    if size is None or not size.is_finite():
        return None
    if found["exponent"]:
        size = size.scaleb(int(re.sub(_MINUS, "-", found["exponent"])), _EXACT)
    return size.copy_negate() if found["minus"] else size


def canonical(number: Decimal) -> str:
    """One spelling for each value."""
    return f"{number.normalize(_EXACT):f}" if number else "0"


def _digits(written: str, decimal_mark: str) -> Decimal | None:
    digits = re.sub(_GROUPING, "", written.replace("{,}", ",").replace(",\\!", ","))
    digits = digits.replace("\uff0e", ".")
    if _GROUPED[decimal_mark or "."].fullmatch(digits):
        digits = digits.replace("." if decimal_mark == "," else ",", "")
    if decimal_mark == ",":
        digits = digits.replace(",", ".")
    return None if "," in digits or digits.count(".") > 1 else Decimal(digits)


def _is_list(digits: str, decimal_mark: str) -> bool:
    """Whether commas part several numbers. `3,5` could be one, unless the mark is known."""
    return digits.count(",") > (0 if decimal_mark == "." else 1)


def _fraction(found: re.Match[str]) -> Decimal:
    if found["vulgar"]:
        top, bottom = unicodedata.normalize("NFKD", found["vulgar"]).split("\u2044")
    else:
        top = found["over"] or found["top"] or found["numerator"]
        bottom = found["under"] or found["bottom"] or found["denominator"]
    whole = ARITHMETIC.fma(Decimal(found["units"] or 0), Decimal(bottom), Decimal(top))
    return ARITHMETIC.divide(whole, ARITHMETIC.plus(Decimal(bottom)))
