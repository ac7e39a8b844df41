"""Percentiles, pass@k and agreement."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import comb
from typing import TypeVar

Label = TypeVar("Label")


def rank(count: int, percent: int) -> int:
    """Which of `count` sorted values, from 1, is the nearest-rank percentile."""
    return max(1, -(-count * percent // 100))


def percentile(ordered: Sequence[float], percent: int) -> float | None:
    """The least of the sorted values that `percent` in 100 of them do not exceed."""
    return ordered[rank(len(ordered), percent) - 1] if ordered else None


def mean_and_variance(values: Sequence[float]) -> tuple[float, float]:
    """The variance is the sample's, and 0 for one value."""
    mean = sum(values) / len(values)
    return mean, sum((value - mean) ** 2 for value in values) / max(1, len(values) - 1)


def pass_all_k(passed: int, asked: int, k: int) -> float:
    """The chance that k asks, drawn from those made, all pass."""
    return comb(passed, k) / comb(asked, k)


def pass_at_k(passed: int, asked: int, k: int) -> float:
    """The chance that at least one of k asks, drawn from those made, passes."""
    return 1 - pass_all_k(asked - passed, asked, k)


def cohen_kappa(pairs: Mapping[tuple[Label, Label], int]) -> float | None:
    """Agreement beyond chance, from the count of each pair of labels.

    None when it is undefined: there are no pairs, or both raters always give the same label.
    """
    first: Counter[Label] = Counter()
    second: Counter[Label] = Counter()
    for (a, b), count in pairs.items():
        first[a] += count
        second[b] += count
    total = first.total()
    agreed = total * sum(count for (a, b), count in pairs.items() if a == b)
    by_chance = sum(count * second[label] for label, count in first.items())
    return (agreed - by_chance) / (total**2 - by_chance) if by_chance < total**2 else None
