"""The difference between two runs of the same cases, and the exact tests behind it."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from fractions import Fraction
from math import comb, erfc, exp, gcd, inf, lcm, lgamma, log, sqrt
from typing import NamedTuple

from msgspec import Struct

from evalrun.stats.intervals import Z_95

# How many cases had each (passed before, asked before, passed after, asked after).
Pairs = Mapping[tuple[int, int, int, int], int]
_Chances = dict[int, float]

# The chance of a false alarm that one run may spend on its comparisons.
FALSE_ALARMS = 0.01
_MOST_STEPS = 2_000_000
_NEGLIGIBLE = 1e-20

_MOST_FOR_INTEGERS = 100


def mean_difference(pairs: Pairs) -> Fraction:
    """After less before. Every case weighs the same."""
    total = sum((_difference(*pair) * count for pair, count in pairs.items()), Fraction())
    return total / sum(pairs.values())


def standard_error(pairs: Pairs) -> float | None:
    """Of the mean difference, with the case as the unit. None for a single case."""
    cases = sum(pairs.values())
    if cases < 2:
        return None
    return sqrt((_squares(pairs) / cases - mean_difference(pairs) ** 2) / (cases - 1))


def difference_interval(pairs: Pairs, standard_errors: float = Z_95) -> tuple[float, float]:
    """Agresti and Min's interval, by default at 95%, which keeps a width when few cases differ.

    It is the normal interval after adding half a case fixed, half regressed and one unchanged.
    """
    cases, delta = sum(pairs.values()), float(mean_difference(pairs))
    centre = delta * cases / (cases + 2)
    margin = standard_errors * sqrt(((_squares(pairs) + 1) / (cases + 2) - centre**2) / (cases + 2))
    return max(-1.0, min(delta, centre - margin)), min(1.0, max(delta, centre + margin))


def drop_p_value(pairs: Pairs) -> float:
    """The chance of a mean difference this low or lower, had nothing changed.

    A permutation test. A case asked equally often on both sides swaps sides whole, which for
    one ask is McNemar's exact test. Otherwise its asks are dealt out afresh. Only when the
    exact sum would take millions of steps does the normal curve stand in.
    """
    differing = {p: n for p, n in pairs.items() if n and 0 < p[0] + p[2] < p[1] + p[3]}
    unit = lcm(*(asked for pair in differing for asked in pair[1::2]))
    observed = 0
    swaps: Counter[int] = Counter()
    deals: list[tuple[_Chances, int]] = []
    for pair, count in differing.items():
        difference = int(_difference(*pair) * unit)
        observed += difference * count
        if pair[1] != pair[3]:
            deals.append((_dealt(pair[0] + pair[2], pair[1], pair[3], unit), count))
        elif difference:
            swaps[abs(difference)] += count
    if not deals and len(swaps) <= 1:
        size, count = next(iter(swaps.items()), (1, 0))
        return at_most((observed // size + count) // 2, count)
    parts = [(_swapped(size, count), 1) for size, count in swaps.items()] + deals
    if (total := _summed(parts)) is None:
        return _normal_tail(parts, observed)
    return min(1.0, max(_NEGLIGIBLE, sum(p for value, p in total.items() if value <= observed)))


def two_sided_p_value(pairs: Pairs) -> float:
    """Twice the smaller tail."""
    mirrored = {(pair[2], pair[3], pair[0], pair[1]): count for pair, count in pairs.items()}
    return min(1.0, 2 * min(drop_p_value(pairs), drop_p_value(mirrored)))


class Mean(NamedTuple):
    """Of one case on one side."""

    mean: float
    variance: float  # Of one ask.
    asks: int


class Gap(Struct):
    """Sums over cases, from which any limit on the rise of their mean can be tested."""

    cases: int = 0
    before: float = 0.0
    now: float = 0.0
    # Cases asked once can only be held against each other: sums of squares and products.
    before_squared: float = 0.0
    now_squared: float = 0.0
    product: float = 0.0
    # Cases asked more often show their own noise: the variances of their means.
    before_noise: float = 0.0
    now_noise: float = 0.0
    # A few asks that agree do not show that there is no noise, so one case's is always assumed.
    floor: float = 0.0

    def add(self, before: Mean, now: Mean, *, exact: bool = False) -> None:
        self.cases += 1
        self.before += before.mean
        self.now += now.mean
        if exact:
            return
        if now.asks == 1:
            self.before_squared += before.mean**2
            self.now_squared += now.mean**2
            self.product += before.mean * now.mean
        else:
            self.before_noise += before.variance / before.asks
            self.now_noise += now.variance / now.asks
            self.floor = max(self.floor, (now.mean - before.mean) ** 2 / min(now.asks, before.asks))

    def __add__(self, other: "Gap") -> "Gap":
        sums = {name: getattr(self, name) + getattr(other, name) for name in self.__struct_fields__}
        sums["floor"] = max(self.floor, other.floor)
        return Gap(**sums)

    def excess(self, scale: float, shift: float) -> float:
        """By how much the sum is over `scale` times the old one, plus `shift` a case."""
        excess = self.now - scale * self.before - shift * self.cases
        return 0.0 if abs(excess) <= 1e-9 * (self.now + self.before) else excess

    def standard_errors(self, scale: float, shift: float) -> float:
        """The excess, in standard errors."""
        once = self.now_squared - 2 * scale * self.product + scale**2 * self.before_squared
        variance = max(0.0, once) + self.now_noise + scale**2 * self.before_noise + self.floor
        excess = self.excess(scale, shift)
        return excess / sqrt(variance) if variance else inf if excess > 0 else 0.0


def standard_errors_for(alpha: float) -> float:
    """How many of them chance exceeds that seldom, on one side."""
    from statistics import NormalDist

    return NormalDist().inv_cdf(1 - alpha)


def _difference(before: int, asked_before: int, after: int, asked_after: int) -> Fraction:
    return Fraction(after * asked_before - before * asked_after, asked_before * asked_after)


def _squares(pairs: Pairs) -> Fraction:
    return sum((_difference(*pair) ** 2 * count for pair, count in pairs.items()), Fraction())


def _swapped(size: int, count: int) -> _Chances:
    reach = 5 * int(sqrt(count)) + 5  # Ten standard deviations.
    heads = range(max(0, count // 2 - reach), min(count, count // 2 + reach) + 1)
    return {size * (2 * k - count): exactly(k, count) for k in heads}


def _dealt(passes: int, asked_before: int, asked_after: int, unit: int) -> _Chances:
    ways = comb(asked_before + asked_after, passes)
    return {
        int(_difference(passes - after, asked_before, after, asked_after) * unit): (
            comb(asked_after, after) * comb(asked_before, passes - after) / ways
        )
        for after in range(max(0, passes - asked_before), min(passes, asked_after) + 1)
    }


def _summed(parts: list[tuple[_Chances, int]]) -> _Chances | None:
    """The distribution of the sum of so many of each part, or None if that takes too long."""
    total, steps = {0: 1.0}, 0
    for part, times in parts:
        for _ in range(times):
            steps += len(total) * len(part)
            if steps > _MOST_STEPS:
                return None
            wider: _Chances = defaultdict(float)
            for step, chance in part.items():
                for value, so_far in total.items():
                    wider[value + step] += chance * so_far
            total = {value: chance for value, chance in wider.items() if chance > _NEGLIGIBLE}
    return total


def _normal_tail(parts: list[tuple[_Chances, int]], observed: int) -> float:
    variance = sum(times * value**2 * p for part, times in parts for value, p in part.items())
    spacing = gcd(*(value - next(iter(part)) for part, _ in parts for value in part))
    return erfc(-(observed + spacing / 2) / sqrt(2 * variance)) / 2


def exactly(heads: int, tosses: int) -> float:
    """The chance of this many heads."""
    ways = lgamma(tosses + 1) - lgamma(heads + 1) - lgamma(tosses - heads + 1)
    return exp(ways - tosses * log(2))


def at_most(heads: int, tosses: int) -> float:
    """The chance of this many heads or fewer."""
    if heads >= tosses:
        return 1.0
    if tosses <= _MOST_FOR_INTEGERS:
        return sum(comb(tosses, k) for k in range(heads + 1)) / (1 << tosses)
    if 2 * heads > tosses:
        return 1 - at_most(tosses - heads - 1, tosses)
    total, term = 0.0, exactly(heads, tosses)
    while term > total * 1e-17:
        total += term
        term *= heads / (tosses - heads + 1)
        heads -= 1
    return total


def mcnemar(regressed: int, fixed: int) -> float:
    """The exact two-sided p-value for the cases on which two runs disagree."""
    return min(1.0, 2 * at_most(min(regressed, fixed), regressed + fixed))
