"""The corrected pass rate, by its rules and in seeded simulation."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalrun.stats.correction import Stratum, corrected, sample_size
from evalrun.stats.intervals import wilson
from tests.benchmarks.corrected_rate import JUDGES, simulate


@pytest.mark.parametrize("judge", JUDGES)
@pytest.mark.parametrize("rate", [0.02, 0.7, 0.95])
def test_thirty_labels_cover_the_truth(judge, rate):
    found = simulate(judge, rate, 30, trials=500, answers=200)
    assert min(found.covers_chance, found.covers_run) >= 0.93


def test_a_good_judge_saves_labels_and_a_coin_does_not():
    good, coin = (simulate(j, 0.7, 100, trials=100) for j in ("90% right", "a coin"))
    assert good.narrowing < 0.85 and good.saved > 40
    assert coin.narrowing > 0.95 and coin.saved < 5


def test_leaving_bad_answers_blank_does_not_fool_it():
    assert simulate("lenient", 0.8, 60, trials=500, answers=200, skips_bad=0.5).covers_run >= 0.93


def test_with_every_answer_labelled_the_judge_has_no_say():
    rate, interval = corrected([Stratum(True, 40, 30, 10, 0), Stratum(False, 10, 2, 8, 0)], 50)
    assert (rate, *interval) == pytest.approx((0.64, *wilson(32, 50)))


def test_each_verdict_counts_by_its_share_of_the_run():
    rate, _ = corrected([Stratum(True, 900, 15, 5, 0), Stratum(False, 100, 1, 9, 0)], 1000)
    assert rate == pytest.approx(0.9 * 0.75 + 0.1 * 0.1)


@given(st.lists(st.integers(0, 40), min_size=8, max_size=8).filter(any))
def test_the_interval_holds_the_rate_and_mirrors(counts):
    strata = [Stratum(v, sum(c), *c[:3]) for v, c in ((True, counts[:4]), (False, counts[4:]))]
    rate, (low, high) = corrected(strata, sum(counts))
    assert 0 <= low <= rate <= high <= 1
    mirror = [Stratum(not s.verdict, s.size, s.failed, s.passed, s.unknown) for s in strata]
    assert corrected(mirror, sum(counts))[1] == pytest.approx((1 - high, 1 - low))


@pytest.mark.parametrize(
    ("labelled", "size"),
    [
        ("x" * 30 + "." * 70, 30),
        ("x" * 9 + "." * 91, 0),
        ("xxxx", 4),
        ("xx." + "x" * 27 + "." * 70, 30),
        ("x" * 30 + "...x" * 10, 30),
        ("x." * 50, 0),
        ("." * 50 + "x" * 50, 0),
    ],
)
def test_the_sample_is_a_labelled_start_of_the_order(labelled, size):
    assert sample_size((mark == "x" for mark in labelled), len(labelled)) == size
