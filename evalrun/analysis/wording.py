"""Numbers for people, which never round across the limit that they are held to."""

from collections.abc import Callable
from fractions import Fraction

from evalrun.analysis.records import Cases
from evalrun.core.text import some

_CASES_NAMED = 3


def exact(value: float | Fraction) -> Fraction:
    """The fraction that a float stands for: 0.55 is 11/20, and ten times 0.1 is 1."""
    return value if isinstance(value, Fraction) else Fraction(value).limit_denominator(10**10)


def percent(rate: float | Fraction, limit: float | Fraction = 1) -> str:
    """Such as "89.99%" for a limit of 90%. Only all is 100%, and only none is 0%."""
    return _apart(exact(rate) * 100, (exact(limit) * 100, Fraction(100)), 1) + "%"


def seconds(time: float | Fraction, limit: float | Fraction = 0) -> str:
    return _apart(exact(time), (exact(limit),), 3) + " s"


def dollars(cost: float | Fraction, limit: float | Fraction = 0) -> str:
    whole, _, cents = _apart(exact(cost), (exact(limit),), 4).partition(".")
    return f"${whole}.{cents:0<2}"


def limit_of(show: Callable[[Fraction, Fraction], str], limit: float | Fraction) -> str:
    """A limit with all of its digits."""
    return show(exact(limit), exact(limit))


def p_value(p: float) -> str:
    return "p < 0.0001" if p < 0.0001 else f"p = {p:.2g}"


def named(cases: Cases) -> str:
    """Such as "a, b, c and 4 more"."""
    return some(cases.ids, cases.count, _CASES_NAMED)


def _apart(value: Fraction, marks: tuple[Fraction, ...], fewest_decimals: int) -> str:
    def sides(number: Fraction) -> list[int]:
        return [(number > mark) - (number < mark) for mark in (Fraction(), *marks)]

    decimals = fewest_decimals
    while decimals < 10 and sides(round(value, decimals)) != sides(value):
        decimals += 1
    return f"{float(round(value, decimals)):,.{decimals}f}".rstrip("0").rstrip(".")
