import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalrun.reports import formats


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (17 / 20, "85%"),
        (55 / 100, "55%"),
        (742 / 1319, "56.3%"),
        (8999 / 10_000, "89.99%"),
        (9001 / 10_000, "90.0%"),
        (9999 / 10_000, "99.99%"),
        (999_999 / 1_000_000, "99.9999%"),
        (1 / 1_000_000, "0.0001%"),
        (0.0, "0%"),
        (1.0, "100%"),
        (None, "-"),
    ],
)
def test_rate(value, shown):
    assert formats.rate(value) == shown


@given(st.integers(1, 10**7).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))))
def test_a_rate_never_seems_to_reach_a_whole_percentage_that_it_misses(counts):
    passed, total = counts
    percent = float(formats.rate(passed / total).removesuffix("%"))
    assert int(percent) == 100 * passed // total
    assert (percent == 0) == (passed == 0)
    assert percent == pytest.approx(100 * passed / total, abs=0.0501)


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (None, "unknown"),
        (0.0, "$0"),
        (0.0000012, "$0.0000012"),
        (0.0123, "$0.012"),
        (0.05, "$0.05"),
        (0.0999, "$0.10"),
        (1234.5, "$1,234.50"),
    ],
)
def test_unknown_or_tiny_costs_never_read_as_zero(value, shown):
    assert formats.dollars(value) == shown


@pytest.mark.parametrize(
    ("seconds", "shown"),
    [(0.0002, "<1ms"), (0.25, "250ms"), (0.9999, "1.0s"), (59.99, "1m00s"), (3725, "1h02m")],
)
def test_duration(seconds, shown):
    assert formats.duration(seconds) == shown


@pytest.mark.parametrize(
    ("value", "shown"), [(1.0, "1"), (0.99999, "0.999"), (0.5, "0.5"), (1e-9, "0.001"), (0, "0")]
)
def test_only_a_perfect_score_reads_as_one(value, shown):
    assert formats.score(value) == shown


def test_an_interval_does_not_round_to_certainty():
    assert formats.interval((0.63958, 0.99996)) == "64.0% to 99.996%"
    assert formats.points_interval((-0.1234, 0.05)) == "-12.3 to +5.0"
