"""Exact tests on fair coins."""

from math import comb, exp, lgamma, log

_MOST_FOR_INTEGERS = 100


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
