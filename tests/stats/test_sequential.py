import math
import random
from itertools import combinations

import pytest
from scipy.stats import hypergeom

from evalrun.stats.sequential import _BETS, MeanAbove


def path(values, limit):
    test = MeanAbove(len(values), limit)
    for value in values:
        test.observe(value)
        yield test.evidence


@pytest.mark.parametrize("ones", [1, 4, 8, 11])
def test_at_the_limit_the_evidence_averages_one_over_every_order(ones):
    orders = [[i in chosen for i in range(12)] for chosen in combinations(range(12), ones)]
    for step in zip(*(path(order, ones / 12) for order in orders), strict=True):
        assert sum(step) / len(step) == pytest.approx(1)
        assert min(step) > 0


def test_on_passes_and_failures_the_evidence_is_a_mean_of_likelihood_ratios():
    test = MeanAbove(5000, 0.6)
    assert test.evidence == 1
    for value in [1, 1, 0, 1] * 10:
        test.observe(value)
    supposed = [hypergeom.pmf(30, 5000, 3000 + round(2000 * bet), 40) for bet in _BETS]
    ratio = sum(supposed) / len(_BETS) / hypergeom.pmf(30, 5000, 3000, 40)
    assert test.evidence == pytest.approx(ratio)


def test_looking_after_every_draw_keeps_the_error_rate():
    rng, values = random.Random(1), [0, 0.25, 0.9, 1, 0.85] * 30
    alarms = sum(max(path(rng.sample(values, 150), 0.6)) >= 20 for _ in range(400))
    assert 0 < alarms <= 400 / 20


def test_evidence_is_certain_only_once_the_drawn_values_alone_exceed_the_limit():
    assert [math.isinf(e) for e in path([1, 1, 1, 0], 0.5)] == [False, False, True, True]
    assert not math.isinf(max(path([0.1] * 30, 0.1)))
