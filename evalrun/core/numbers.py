"""Numbers for people, which never round across the limit that they are held to."""

from collections.abc import Callable
from fractions import Fraction
from math import ceil, floor, log10

Number = float | Fraction


def exact(value: Number) -> Fraction:
    """The fraction that a float stands for: 0.55 is 11/20, and ten times 0.1 is 1."""
    return value if isinstance(value, Fraction) else Fraction(value).limit_denominator(10**10)


def percent(rate: Number, limit: Number | None = None) -> str:
    """Such as "89.99%" for a limit of 90%. Only all is 100%, and only none is 0%.

    With no limit it never rounds up to a whole percentage, as most thresholds are whole.
    """
    value = exact(rate) * 100
    if value.denominator == 1:
        return f"{value}%"
    mark = ceil(abs(value)) * (1 if value > 0 else -1) if limit is None else exact(limit) * 100
    return _apart(value, (Fraction(mark), Fraction(100)), 1) + "%"


def seconds(time: Number, limit: Number = 0) -> str:
    return _apart(exact(time), (exact(limit),), 3).rstrip("0").rstrip(".") + " s"


def dollars(cost: Number, limit: Number = 0) -> str:
    """At least two digits that count, however small: a paid call never reads as free."""
    if not cost:
        return "$0"
    decimals = max(2, 1 - floor(log10(abs(float(cost)))))
    whole, _, cents = _apart(exact(cost), (exact(limit),), decimals).partition(".")
    return f"${whole}.{cents.rstrip('0'):0<2}"


def limit_of(show: Callable[[Fraction, Fraction], str], limit: Number) -> str:
    """A limit with all of its digits."""
    return show(exact(limit), exact(limit))


def p_value(p: float) -> str:
    return "p < 0.0001" if p < 0.0001 else f"p = {p:.2g}"


def _apart(value: Fraction, marks: tuple[Fraction, ...], fewest_decimals: int) -> str:
    def sides(number: Fraction) -> list[int]:
        return [(number > mark) - (number < mark) for mark in (Fraction(), *marks)]

    decimals = fewest_decimals
    while decimals < 10 and sides(round(value, decimals)) != sides(value):
        decimals += 1
    return f"{float(round(value, decimals)):,.{decimals}f}"
