import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

from evalrun.stats import intervals, paired, summaries


def part_of(totals):
    return totals.flatmap(lambda total: st.tuples(st.integers(0, total), st.just(total)))


def passes(repeats):
    return st.integers(0, repeats)


def paired_cases(before, after, **sizes):
    one = st.tuples(passes(before), st.just(before), passes(after), st.just(after))
    return st.lists(one, **sizes)


def differences(cases):
    return np.array([after / asks - before / asked for before, asked, after, asks in cases])


SAME_REPEATS = st.integers(1, 5).flatmap(lambda n: paired_cases(n, n, min_size=2, max_size=9))


@given(part_of(st.integers(1, 30) | st.integers(1, 10**6)))
@example((742, 1319))
def test_wilson(counts):
    assert intervals.wilson(*counts) == pytest.approx(proportion_confint(*counts, method="wilson"))


def test_wilson_reaches_the_ends_exactly_and_allows_anything_with_no_results():
    assert (intervals.wilson(0, 7)[0], intervals.wilson(7, 7)[1]) == (0, 1)
    assert intervals.wilson(0, 0) == intervals.clustered({}, 3) == (0, 1)


@given(st.lists(passes(4), min_size=2, max_size=30).filter(lambda cases: len(set(cases)) > 1))
def test_clustered_interval_is_wilson_at_the_size_that_the_robust_variance_gives(cases):
    results = np.array([float(repeat < passed) for passed in cases for repeat in range(4)])
    fit = OLS(results, np.ones(len(results))).fit(
        cov_type="cluster",
        cov_kwds={"groups": np.repeat(range(len(cases)), 4), "use_correction": False},
    )
    rate = results.mean()
    size = min(len(results), rate * (1 - rate) / fit.bse[0] ** 2)
    expected = proportion_confint(rate * size, size, method="wilson")
    assert intervals.clustered(Counter(cases), 4) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("cases", "like"),
    [({10: 19, 0: 1}, (19, 20)), ({10: 20}, (20, 20)), ({0: 20}, (0, 20)), ({5: 20}, (100, 200))],
)
def test_repeats_count_as_one_result_when_they_agree(cases, like):
    assert intervals.clustered(cases, 10) == pytest.approx(intervals.wilson(*like))


@given(part_of(st.integers(0, 400)))
@example((499_000, 10**6))
@example((500_000, 10**6))
@example((501_000, 10**6))
@example((3, 10**6))
def test_binomial_tail(counts):
    assert paired.at_most(*counts) == pytest.approx(stats.binom.cdf(*counts, 0.5), 1e-7, 0)


@given(st.integers(0, 300), st.integers(0, 300))
@example(209, 152)
def test_mcnemar_and_the_paired_test_of_one_ask(regressed, fixed):
    expected = pytest.approx(mcnemar([[5, regressed], [fixed, 7]]).pvalue, 1e-7, 0)
    pairs = {(1, 1, 0, 1): regressed, (0, 1, 1, 1): fixed, (1, 1, 1, 1): 5, (0, 1, 0, 1): 7}
    assert paired.mcnemar(regressed, fixed) == expected
    assert paired.two_sided_p_value(pairs) == expected
    assert paired.drop_p_value(pairs) == pytest.approx(
        stats.binom.cdf(fixed, regressed + fixed, 0.5)
    )


@given(SAME_REPEATS)
@example([(2, 2, 0, 2)] * 5 + [(0, 2, 2, 2)])
def test_paired_test_with_repeats_is_the_exact_sign_flip_test(cases):
    gains = np.array([after - before for before, _, after, _ in cases])
    for alternative, test in [
        ("less", paired.drop_p_value),
        ("two-sided", paired.two_sided_p_value),
    ]:
        exact = stats.permutation_test(
            (gains,), np.sum, permutation_type="samples", alternative=alternative
        )
        assert test(Counter(cases)) == pytest.approx(exact.pvalue)


@given(
    st.sampled_from([(1, 3), (3, 1), (2, 5)]).flatmap(
        lambda repeats: paired_cases(*repeats, min_size=1, max_size=5)
    )
)
def test_paired_test_with_unequal_repeats_is_the_exact_stratified_test(cases):
    chances = np.ones(1)
    for before, asked, after, asks in cases:
        dealt = stats.hypergeom.pmf(range(asks + 1), asked + asks, before + after, asks)
        chances = np.convolve(chances, dealt)
    expected = chances[: sum(case[2] for case in cases) + 1].sum()
    assert paired.drop_p_value(Counter(cases)) == pytest.approx(expected)


@pytest.mark.parametrize("scale", [1, 1000])
def test_paired_test_stays_right_on_many_cases(scale):
    ones, twos, excess = 600 * scale, 200 * scale, int(30 * scale**0.5)
    pairs = {
        (2, 2, 1, 2): ones // 2 + excess,
        (1, 2, 2, 2): ones // 2 - excess,
        (2, 2, 0, 2): twos // 2,
        (0, 2, 2, 2): twos // 2,
    }
    up = np.arange(twos + 1)
    tails = stats.binom.cdf(ones // 2 - excess + twos - 2 * up, ones, 0.5)
    expected = (stats.binom.pmf(up, twos, 0.5) * tails).sum()
    assert paired.drop_p_value(pairs) == pytest.approx(expected, rel=1e-4)


@given(SAME_REPEATS | paired_cases(2, 3, min_size=2))
def test_mean_difference_with_its_error_and_interval(cases):
    pairs, values = Counter(cases), differences(cases)
    assert float(paired.mean_difference(pairs)) == pytest.approx(values.mean())
    assert paired.standard_error(pairs) == pytest.approx(stats.sem(values))
    padded = DescrStatsW([*values, -1, 0, 1], [*np.ones(len(values)), 0.5, 1, 0.5])
    error = padded.std / np.sqrt(padded.sum_weights)
    expected = np.clip(stats.norm.interval(0.95, padded.mean, error), -1, 1)
    assert paired.difference_interval(pairs) == pytest.approx(expected)


def test_one_pair_has_no_standard_error():
    assert paired.standard_error({(1, 1, 0, 1): 1}) is None


def test_nothing_has_no_percentile():
    assert summaries.percentile([], 95) is None


@given(st.lists(st.floats(0, 100), min_size=1, max_size=60), st.sampled_from([50, 95]))
def test_percentile(values, percent):
    expected = np.percentile(values, percent, method="inverted_cdf")
    assert summaries.percentile(sorted(values), percent) == expected


@given(part_of(st.integers(5, 40)), st.integers(1, 5))
def test_pass_at_k_and_pass_all_k(counts, k):
    drawn = stats.hypergeom(counts[1], counts[0], k)
    assert summaries.pass_at_k(*counts, k) == pytest.approx(drawn.sf(0))
    assert summaries.pass_all_k(*counts, k) == pytest.approx(drawn.pmf(k))


@given(st.lists(st.integers(1, 50), min_size=9, max_size=9))
def test_kappa(counts):
    pairs = dict(zip(itertools.product("abc", repeat=2), counts, strict=True))
    expected = cohens_kappa(np.reshape(counts, (3, 3)), return_results=False)
    assert summaries.cohen_kappa(pairs) == pytest.approx(expected)


def test_kappa_is_undefined_without_variety():
    assert summaries.cohen_kappa({}) is summaries.cohen_kappa({(True, True): 9}) is None


def test_a_gap_of_repeated_asks_is_welchs_statistic_but_for_its_floor():
    rng, gap, errors = np.random.default_rng(0), paired.Gap(), []
    for size in range(1, 30):
        sides = rng.normal(size, 1, 6), rng.normal(size + 0.5, 2, 8)
        gap.add(*(paired.Mean(*summaries.mean_and_variance(list(s)), len(s)) for s in sides))
        errors += map(stats.sem, sides)
    expected = (gap.now - gap.before) / np.sqrt(np.sum(np.square(errors)) + gap.floor)
    assert gap.standard_errors(1, 0) == pytest.approx(expected)
