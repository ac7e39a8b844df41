"""Whether a trait goes with failing, by Fisher's exact test, when many traits are tried at once."""

from collections.abc import Iterable
from functools import lru_cache
from math import exp, lgamma


@lru_cache(maxsize=1 << 16)
def excess_p_value(failed: int, size: int, all_failed: int, all_size: int) -> float:
    """The chance that `size` cases drawn at random hold `failed` failures or more.

    With no excess it is given as 1, which spares the sum for half of all traits.
    """
    if failed * all_size <= size * all_failed:
        return 1.0
    all_passed = all_size - all_failed
    term = exp(_ways(all_failed, failed) + _ways(all_passed, size - failed) - _ways(all_size, size))
    total = 0.0
    while term > total * 1e-12:
        total += term
        term *= (all_failed - failed) * (size - failed)
        failed += 1
        term /= failed * (all_passed - size + failed)
    return min(1.0, total)


def level_for_each(least_p_values: Iterable[float], alpha: float) -> float:
    """The level at which all tests together err at most `alpha` of the time (Tarone, 1990).

    A rare word could not reach the level however its cases went, so it takes no share.
    """
    possible = sorted(p for p in least_p_values if p <= alpha)
    tests = 1
    while tests < len(possible) and possible[tests] <= alpha / tests:
        tests += 1
    return alpha / tests


def _ways(count: int, chosen: int) -> float:
    return lgamma(count + 1) - lgamma(chosen + 1) - lgamma(count - chosen + 1)
