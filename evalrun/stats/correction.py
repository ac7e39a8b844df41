"""A pass rate from a judge's verdict on every answer and true labels on a random sample.

The answers are split by verdict, and each part's true rate is read from its labels. For a judge
of pass or fail, that is prediction-powered inference with the best weight on the judge.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from math import cos, hypot, pi, sin, sqrt
from typing import NamedTuple

from evalrun.stats.intervals import Z_95, wilson

FEWEST_LABELS = 10
MOST_UNKNOWN = 0.25  # Of a sample.

_SHARINGS = [step * pi / 32 for step in range(17)]
# Counts are whole, so a score interval is too short beside a few events. It fades as they grow.
_CONTINUITY = 0.45


class Stratum(NamedTuple):
    """The answers with one verdict, and those of them that are in the sample."""

    verdict: bool
    size: int
    passed: int
    failed: int
    unknown: int  # Drawn, and left without a label.


def sample_size(known: Iterable[bool], answers: int) -> int:
    """How many of the answers, in their random order, to take as the sample; 0 if none will do.

    `known` says of each whether it has a label. Any start of a random order is a random sample,
    so this takes the one that promises the narrowest interval, whatever its labels say.
    """
    best, narrowest, unknown = 0, float("inf"), 0
    for size, has_label in enumerate(known, 1):
        unknown += not has_label
        enough = size - unknown >= min(FEWEST_LABELS, answers) and unknown <= MOST_UNKNOWN * size
        width = unknown / size + 2 / sqrt(size)
        if has_label and enough and width < narrowest:
            best, narrowest = size, width
    return best


def corrected(strata: Sequence[Stratum], cases: int) -> tuple[float, tuple[float, float]]:
    """The rate and its 95% interval, from two strata. It holds whatever the unknown would be.

    Like every pass rate's interval, it also takes the `cases` for a sample of more like them.
    """
    worst = [s._replace(failed=s.failed + s.unknown) for s in strata]
    mirror = [Stratum(not s.verdict, s.size, s.failed, s.passed + s.unknown, 0) for s in strata]
    rate = _rate(strata)
    return rate, (min(rate, _least(worst, cases)), max(rate, 1 - _least(mirror, cases)))


def labels_alone(rate: float, width: float, most: int) -> int:
    """How many labels give an interval so narrow without a judge; no more than `most`."""

    def is_enough(count: int) -> bool:
        low, high = wilson(rate * count, count)
        return high - low <= width

    return bisect_left(range(most), True, key=is_enough)


def _share(stratum: Stratum) -> float:
    labelled = stratum.passed + stratum.failed
    return stratum.passed / labelled if labelled else float(stratum.verdict)


def _rate(strata: Sequence[Stratum]) -> float:
    return sum(s.size * _share(s) for s in strata) / sum(s.size for s in strata)


def _least(strata: Sequence[Stratum], cases: int) -> float:
    """The low end of a score interval: the strata share 1.96 standard errors in the worst way.

    Adding their variances instead covers as little as 83% when one stratum has hardly a label.
    """
    first, second = strata
    rate = _rate(strata)
    lowest = min(
        _fewest_passes(first, Z_95 * cos(angle)) + _fewest_passes(second, Z_95 * sin(angle))
        for angle in _SHARINGS
    ) / (first.size + second.size)
    return max(0.0, rate - hypot(rate - lowest, rate - wilson(rate * cases, cases)[0]))


def _fewest_passes(stratum: Stratum, z: float) -> float:
    labelled = stratum.passed + stratum.failed
    if not labelled:
        return 0.0
    z *= sqrt(1 - labelled / stratum.size)  # What is labelled is not in doubt.
    allowance = _CONTINUITY * z / Z_95 * (stratum.failed / labelled) ** 2
    return stratum.size * wilson(max(0.0, stratum.passed - allowance), labelled, z)[0]
