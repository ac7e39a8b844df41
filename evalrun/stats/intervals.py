"""95% intervals for a pass rate."""

from collections.abc import Mapping
from math import sqrt

CHANCE = 0.05  # A finding that gates nothing is told if chance gives one less often than this.
Z_95 = 1.959963984540054


def wilson(passed: float, total: float, z: float = Z_95) -> tuple[float, float]:
    """Wilson's score interval. With no results, anything is possible."""
    if not total:
        return 0.0, 1.0
    centre = passed + z**2 / 2
    margin = z * sqrt(passed * (total - passed) / total + z**2 / 4)
    scale = total + z**2
    return (
        0.0 if passed == 0 else (centre - margin) / scale,
        1.0 if passed == total else (centre + margin) / scale,
    )


def clustered(cases: Mapping[int, int], repeats: int) -> tuple[float, float]:
    """Wilson's interval at the effective sample size, when each case is asked `repeats` times.

    `cases` maps a number of passes to how many cases had it. Repeats that always agree count
    as one result, and repeats never count for more than their number.
    """
    count = sum(cases.values())
    total = count * repeats
    passed = sum(passes * n for passes, n in cases.items())
    spread = count * sum(passes**2 * n for passes, n in cases.items()) - passed**2
    if repeats == 1 or passed in (0, total):
        return wilson(passed // repeats, count)
    size = min(total, count * passed * (total - passed) / spread) if spread else total
    return wilson(passed / total * size, size)
