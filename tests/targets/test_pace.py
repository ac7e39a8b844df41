import asyncio
from itertools import pairwise

import pytest

from evalrun.core.errors import TargetError
from evalrun.targets.pace import Timing
from tests.targets.simulation import Simulated, simulate

THROTTLED, FAULT = {"throttled": True}, {"retry": True}


@pytest.mark.parametrize("spread", [0, 0.5])
@pytest.mark.parametrize("retry_after", [None, 1])
def test_a_limit_of_24_is_used_but_rarely_exceeded(spread, retry_after):
    server = Simulated(allows=24, spread=spread, retry_after=retry_after)
    seconds, errors = simulate(server, 1000)
    assert not errors
    assert 1000 / seconds >= 0.8 * 24
    assert server.refused < 0.05 * len(server.arrivals)


@pytest.mark.parametrize("spread", [0, 0.5])
def test_with_no_limit_the_pace_climbs_from_four(spread):
    server = Simulated(spread=spread)
    seconds, _ = simulate(server, 500)
    assert sum(moment == 0 for moment in server.arrivals) == 4
    assert seconds * 8 <= simulate(Simulated(spread=spread), 500, concurrency=4)[0]


def test_answers_of_widely_varying_length_are_not_taken_for_a_queue():
    servers = [Simulated(spread=0.8, seed=seed) for seed in range(12)]
    for server in servers:
        simulate(server, 300)
    assert max(server.arrivals[-1] for server in servers) < 12


@pytest.mark.parametrize("workers", [1, 8])
def test_a_server_that_only_queues_is_kept_busy_without_a_long_queue(workers):
    server = Simulated(works_on=workers, spread=0.3)
    seconds, _ = simulate(server, 500)
    assert 500 / seconds >= 0.85 * workers
    assert server.most_in_flight <= 4 * workers + 12


@pytest.mark.parametrize("workers", [1, 2, 4])
@pytest.mark.parametrize("spread", [0, 0.3])
def test_with_a_gate_on_latency_a_server_is_used_but_keeps_no_queue(workers, spread):
    server = Simulated(works_on=workers, spread=spread)
    seconds, _ = simulate(server, 400, Timing(limit=1.8, spare=10))
    assert sum(server.waits) / 400 < 0.05
    assert 400 / seconds >= 0.6 * workers


@pytest.mark.parametrize("workers", [1, 3])
def test_no_call_is_queued_past_a_check_on_latency(workers):
    server = Simulated(works_on=workers)
    simulate(server, 100, Timing(limit=1.5, spare=0))
    assert max(server.waits) == 0


def test_a_limit_on_latency_that_is_far_off_lets_the_pace_climb():
    assert simulate(Simulated(spread=0.3), 500, Timing(limit=30, spare=0))[0] < 70


@pytest.mark.parametrize("latency", [10, 20, 40])
def test_a_slow_server_is_not_queued_into_timeouts(latency):
    assert simulate(Simulated(works_on=1, latency=latency, spread=0.3), 150, retries=0)[1] == []


@pytest.mark.parametrize(
    "limits", [{"rate": 10, "burst": 10}, {"rate": 0.5, "burst": 3, "retry_after": 2}]
)
def test_a_rate_limit_is_filled_and_costs_no_result(limits):
    seconds, errors = simulate(Simulated(**limits), 300)
    assert not errors
    assert 300 / seconds >= 0.8 * limits["rate"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("faults", [[(0.3, THROTTLED)], [(0.1, THROTTLED), (0.22, FAULT)]])
def test_random_failures_do_not_collapse_the_pace(faults, seed):
    server = Simulated(faults=faults, seed=seed)
    _, errors = simulate(server, 1000, retries=12)
    assert not errors
    assert server.answers[900] < 50  # A fixed 4 takes 225 seconds on a sound server.


@pytest.mark.parametrize("seed", range(3))
def test_a_flaky_server_is_never_given_up_on(seed):
    server = Simulated(faults=[(0.3, THROTTLED)], seed=seed)
    simulate(server, 1000, retries=0)
    assert len(server.arrivals) == 1000


@pytest.mark.parametrize(
    ("flags", "most_calls", "most_seconds"),
    [({"fatal": True}, 8, 1), ({"unreachable": True}, 200, 6), (THROTTLED, 50, 120)],
)
def test_a_server_that_fails_every_call_is_given_up_on(flags, most_calls, most_seconds):
    server = Simulated(faults=[(1, flags)])
    seconds, errors = simulate(server, 500)
    assert len(errors) == 500
    assert len(server.arrivals) <= most_calls
    assert seconds <= most_seconds


def test_concurrency_is_reached_at_once_and_never_passed():
    server = Simulated()
    seconds, _ = simulate(server, 100, concurrency=50)
    assert (server.most_in_flight, round(seconds)) == (50, 2)


def test_rpm_spaces_calls_evenly():
    server = Simulated()
    simulate(server, 20, rpm=30)
    assert [b - a for a, b in pairwise(server.arrivals)] == pytest.approx([2] * 19)


def test_tpm_counts_the_tokens_that_answers_report():
    seconds, _ = simulate(Simulated(), 100, tpm=1000)  # 100 tokens a call.
    assert 9.5 * 60 <= seconds <= 10.5 * 60


def test_retry_after_is_waited_for():
    server = Simulated(faults=[(1, {"throttled": True, "retry_after": 30})])
    simulate(server, 1, retries=1)
    assert 30 <= server.arrivals[1] - server.arrivals[0] <= 34


class PerMinute(Simulated):
    """It takes `quota` calls in each minute of the clock, or in any 60 seconds."""

    def __init__(self, quota, sliding, **settings):
        super().__init__(**settings)
        self.quota, self.sliding, self.taken = quota, sliding, []

    def _admit(self):
        now = asyncio.get_running_loop().time()
        start = now - 60 if self.sliding else now // 60 * 60
        if sum(moment >= start for moment in self.taken) >= self.quota:
            raise TargetError("HTTP 429", throttled=True)
        self.taken.append(now)


@pytest.mark.parametrize("concurrency", [None, 1, 50])
@pytest.mark.parametrize("sliding", [False, True])
@pytest.mark.parametrize(("quota", "cases"), [(1, 6), (10, 60), (100, 400)])
def test_a_limit_a_minute_with_no_retry_after_loses_no_case(quota, cases, sliding, concurrency):
    server = PerMinute(quota, sliding, latency=5)
    seconds, errors = simulate(server, cases, concurrency=concurrency)
    assert (errors, len(server.answers)) == ([], cases)
    assert seconds < 1.5 * max(60 * cases / quota, 5 * cases if concurrency == 1 else 0)


def test_few_retries_do_not_wait_out_a_minute():
    seconds, errors = simulate(Simulated(faults=[(1, THROTTLED)]), 1, retries=2)
    assert errors and seconds < 5
