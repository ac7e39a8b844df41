import random

import pytest
from msgspec.structs import replace

from evalrun.core.results import CheckOutcome, Outcome
from evalrun.gates.early_stop import EarlyStop
from evalrun.gates.verdict import evaluate
from evalrun.stats.sequential import MeanAbove
from tests.analysis.rows import Rows, case, many, rule, saved, stable
from tests.benchmarks.gates import stop_early

HALF = rule("min_pass_rate", 0.5)


def stopped(cases, *thresholds, baseline=None, recorded=True):
    """Observes the cases in the order given; the report, and how many were asked."""
    rows = Rows(cases, recorded=recorded)
    watcher, every = EarlyStop(rows, thresholds, baseline), rows.cases["s", "t"]
    asked = next((n for n, row in enumerate(every, 1) if watcher.observe([row])), len(every))
    every[asked:] = [replace(row, outcomes=(), extras=()) for row in every[asked:]]
    return evaluate(rows, thresholds, baseline, settled=watcher.settled), asked


@pytest.mark.parametrize(("pattern", "verdict"), [("PPPF", "pass"), ("FFFP", "fail")])
@pytest.mark.parametrize("name", ["min_pass_rate", "min_score"])
def test_a_clear_rate_is_settled_by_a_sample(name, pattern, verdict):
    report, asked = stopped(pattern * 250, rule(name, 0.5))
    assert (report.verdict, 35 < asked < 65) == (verdict, True)
    assert f"after {asked} of 1,000 cases" in report.gates[0].reason
    assert report.gates[0].reason.endswith("the minimum is 50%.")
    assert report.gates[0].value == report.scores[0].pass_rate
    assert (report.scores[0].total, report.scores[0].not_asked) == (asked, 1000 - asked)


def test_a_narrow_miss_of_a_random_target_is_not_settled_early():
    results = "F" * 7 + "P" * 43
    assert stopped(results, rule("min_pass_rate", 0.9))[1] < 8
    assert stopped([*"PPPPPPF" * 7, "P"], rule("min_pass_rate", 0.9), recorded=False)[1] == 50


def test_a_partial_run_is_undecided_without_what_the_stop_settled():
    report = evaluate(Rows("P" * 40 + "-" * 960), [HALF], None)
    assert (report.verdict, report.scores[0].missing) == ("undecided", 960)


def test_what_a_sample_settled_stands_in_only_while_results_are_missing():
    settled = stopped("PPPF" * 250, HALF)[0].gates

    def verdict(results):
        rows = Rows([*results, case("P", suite="other")], recorded=True)
        return evaluate(rows, [HALF], None, settled=settled).verdict

    assert [verdict(each) for each in ("PE-", "PEE", "FF-")] == ["pass", "undecided", "fail"]


def test_a_run_passes_only_once_every_gate_is_settled():
    alone = stopped("PPPF" * 250, HALF)[1]
    report, asked = stopped("PPPF" * 250, HALF, rule("min_score", 0.65))
    assert (report.verdict, alone < asked < 1000) == ("pass", True)


def test_gates_share_the_risk_of_a_wrong_fail_but_not_of_a_wrong_pass():
    five = [rule("min_pass_rate", 0.5 + n / 1e6) for n in range(5)]
    assert stopped("FFFP" * 250, *five)[1] > stopped("FFFP" * 250, HALF)[1]
    assert stopped("PPPF" * 250, *five)[1] == stopped("PPPF" * 250, HALF)[1]


@pytest.mark.parametrize(
    "thresholds", [(), (rule("min_case_pass_rate", 1),), (HALF, rule("max_cost", 1))]
)
def test_a_gate_that_needs_every_case_stops_the_run_only_by_failing(thresholds):
    assert stopped("P" * 200, *thresholds)[1] == 200
    bad = case([Outcome("fail", target_cost=2)])
    report, asked = stopped([*"P" * 30, bad, *"P" * 169], *thresholds)
    assert (report.verdict, asked) == ("fail", 31)


def test_a_confirmed_regression_stops_the_run_but_a_flaky_case_does_not():
    now = [case("F", "P" * 8), "P", case("F", "F" * 30), *"P" * 97]
    report, asked = stopped(now, HALF, baseline=saved(stable(100)), recorded=False)
    assert (report.verdict, asked, report.changes[0].confirmed.ids) == ("fail", 3, ("c2",))


@pytest.mark.parametrize("pattern", ["E", "PEEF", "PEE", "FEE"])
def test_errors_that_could_flip_the_verdict_settle_nothing(pattern):
    report, asked = stopped(pattern * 100, HALF)
    assert (report.verdict, asked) == ("undecided", len(pattern) * 100)


def test_tolerated_errors_leave_the_sample_and_too_many_settle_nothing():
    high, tolerant = rule("min_pass_rate", 0.9), rule("max_error_rate", 0.4)
    report, asked = stopped("PPPPE" * 200, high, tolerant)
    assert (report.verdict, asked < 200) == ("pass", True)
    assert report.gates[1].value == pytest.approx(0.2, abs=0.02)
    assert report.gates[1].reason.endswith("the maximum is 40%.")
    assert stopped("PPPPPPFEE" * 100, high, tolerant)[0].verdict == "fail"
    for pattern in ("EP", "EF"):
        report, asked = stopped(pattern * 200, high, tolerant)
        assert (report.verdict, asked) == ("undecided", 400)


def test_a_check_whose_judge_is_mostly_down_is_not_settled():
    def toned(status):
        checks = (CheckOutcome("tone", status, None),)
        return case([Outcome("pass", checks=checks)], check_names=("tone",))

    thresholds = HALF, rule("min_pass_rate", 0.5, check="tone"), rule("max_error_rate", 0.2)
    assert stopped([toned("pass")] * 400, *thresholds)[1] < 100
    for own in ([], [rule("max_error_rate", 0.9, check="tone")]):
        report, _ = stopped([toned("error"), toned("pass")] * 200, *thresholds, *own)
        assert report.verdict == "undecided"


@pytest.mark.parametrize(("slow", "verdict"), [(2, "pass"), (3, "fail"), (None, "undecided")])
def test_latency_is_settled_by_the_share_of_slow_answers(slow, verdict):
    cases = [case([Outcome("pass", latency=time)]) for time in (1, 1, 1, slow) * 150]
    report, asked = stopped(cases, HALF, rule("max_p95_latency", 2))
    assert (report.verdict, asked < 200) == (verdict, slow is not None)


def test_repeats_of_a_case_are_one_draw():
    assert (
        stopped(["PPPP", "PPPP", "PPPP", "FFFF"] * 250, HALF)[1] == stopped("PPPF" * 250, HALF)[1]
    )


@pytest.mark.parametrize(("limit", "verdict"), [(0.6, "pass"), (0.61, "fail")])
def test_at_the_limit_it_rarely_disagrees_with_the_whole_run(limit, verdict):
    rng, rows = random.Random(3), Rows(many(60, "P") + many(40, "F"), recorded=True)
    runs = [stop_early(rng, rows, [rule("min_pass_rate", limit)]) for _ in range(200)]
    assert sum(found != verdict for found, _ in runs) <= 2


def test_only_gates_that_can_fail_by_chance_share_the_risk():
    others = rule("min_score", 0), rule("max_error_rate", 0.5), rule("min_score", 1, tags=("x",))
    cases = [*"FFFP" * 249, *"FFF", case("P", tags=("x",))]
    assert stopped(cases, HALF, *others)[1] == stopped(cases, HALF)[1]


@pytest.mark.parametrize("pattern", ["FFFP", "FFFPFFFPFE"])
def test_a_failure_is_settled_while_errors_are_tolerable(pattern):
    report, asked = stopped(pattern * 100, HALF, rule("max_error_rate", 0.2))
    assert (report.verdict, asked < 100) == ("fail", True)


def test_a_sample_with_too_many_errors_does_not_fail():
    report, asked = stopped("EFFF" * 100, HALF, rule("max_error_rate", 0.1))
    assert (report.verdict, asked) == ("undecided", 400)


def test_tolerated_errors_count_neither_for_nor_against_a_rate():
    tolerant = rule("max_error_rate", 0.6)
    assert stopped("PFFEE" * 200, HALF, tolerant)[0].verdict == "fail"
    report, asked = stopped("PPPFEE" * 200, HALF, tolerant)
    assert (report.verdict, asked < 200) == ("pass", True)


def test_failures_are_not_errors_and_missing_results_may_have_passed():
    assert stopped("PPPF" * 250, HALF, rule("max_error_rate", 0.2))[1] < 100
    assert stopped(["P--"] * 200, HALF)[0].verdict == "undecided"


def test_only_errors_without_a_latency_leave_a_latency_sample():
    limits = rule("min_pass_rate", 0), rule("max_p95_latency", 2), rule("max_error_rate", 0.5)

    def report(last):
        return stopped([*many(3, [Outcome("pass", latency=1)]), case([last])] * 150, *limits)[0]

    assert "is 0%; 5% may take over 2 s." in report(Outcome("error")).gates[1].reason
    assert report(Outcome("pass")).verdict == "undecided"
    assert report(Outcome("error", latency=9)).verdict == "fail"


def test_a_share_of_regressions_is_of_the_whole_suite():
    now = many(100, "F", "FFFFF")
    assert stopped(now, rule("max_drop", 0.2), baseline=saved(stable(100)))[1] == 21


def test_a_case_that_the_baseline_lacks_stops_the_run_by_failing():
    now = [case("F", "P" * 8), "P", "P", case("F", "FFFF"), "P"]
    report, asked = stopped(now, baseline=saved(stable(3)), recorded=False)
    assert (report.verdict, asked) == ("fail", 4)


@pytest.mark.parametrize("pattern", ["PPPF", "FFFP"])
def test_either_verdict_is_settled_at_a_risk_of_one_in_200(pattern):
    test, needed = MeanAbove(1000, 0.5), 0
    while test.evidence < 200:
        test.observe(needed % 4 < 3)
        needed += 1
    assert stopped(pattern * 250, HALF)[1] == needed


def test_what_is_settled_stays_settled():
    rows = Rows("P" * 100)
    watcher = EarlyStop(rows, [HALF], None)
    every = [watcher.settled for row in rows.rows("s", "t") if watcher.observe([row])]
    assert (len(every) > 50, every[0]) == (True, every[-1])


@pytest.mark.parametrize(
    ("status", "score", "verdict"),
    [("pass", 0.2, "fail"), ("fail", 0.8, "pass"), ("pass", None, "undecided")],
)
def test_a_mean_score_is_settled_by_scores_and_not_by_passes(status, score, verdict):
    report, asked = stopped(many(200, [Outcome(status, score)]), rule("min_score", 0.5))
    assert (report.verdict, asked < 200) == (verdict, score is not None)


@pytest.mark.parametrize("other", [rule("max_error_rate", 0.2), rule("min_score", 0)])
def test_errors_hold_back_a_failure_only_when_they_are_over_an_error_limit(other):
    report, asked = stopped("EFFFF" * 100, HALF, other)
    assert (report.verdict, asked < 100) == ("fail", True)


def test_tolerated_errors_weigh_the_same_whatever_the_repeats():
    limits = HALF, rule("max_error_rate", 0.9)
    twice = [ask * 2 for ask in "PPPFEE"]
    assert stopped(twice * 200, *limits)[1] == stopped("PPPFEE" * 200, *limits)[1]


def test_slow_errors_count_against_a_latency_sample_though_they_are_tolerated():
    limits = rule("min_pass_rate", 0), rule("max_p95_latency", 2), rule("max_error_rate", 0.5)
    cases = [*many(14, [Outcome("pass", latency=1)]), case([Outcome("error", latency=9)])] * 20
    assert stopped(cases, *limits)[0].verdict == "fail"
