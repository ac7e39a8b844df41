import pytest
from msgspec.structs import replace

from evalrun.analysis.records import MOST_CASES_LISTED
from evalrun.analysis.scores import scorecard, summarize
from evalrun.core.calls import MemberCall, Usage
from evalrun.core.numbers import dollars, limit_of, percent
from evalrun.core.results import CheckOutcome, Outcome
from evalrun.stats.intervals import wilson
from tests.analysis.rows import Rows, case, many


def score_of(*cases):
    rows = Rows(case([each]) if isinstance(each, Outcome) else each for each in cases)
    return summarize(rows).scores[0]


def test_errors_and_missing_results_are_in_the_total_but_not_the_mean_score():
    score = score_of(*"PPFE-")
    assert (score.total, score.passed, score.failed, score.errors, score.missing) == (5, 2, 1, 2, 1)
    assert (score.pass_rate, score.interval, score.score) == (0.4, wilson(2, 5), 2 / 3)
    assert (score.pass_at_k, score.failing.count) == (None, 0)


@pytest.mark.parametrize(
    ("results", "code"), [("PF", 0), ("FF", 0), ("PE", 3), ("P-", 3), ("EE", 3)]
)
def test_a_run_without_gates_only_needs_every_result_graded(results, code):
    assert summarize(Rows([*results, case("P", suite="other")])).exit_code == code


def test_a_shard_answers_only_for_its_share():
    report = summarize(Rows("-P--F-", shard=(2, 3)))
    assert (report.verdict, report.scores[0].total) == ("pass", 2)
    assert summarize(Rows("-P----", shard=(2, 3))).verdict == "undecided"
    (empty,) = summarize(Rows(["--"], shard=(2, 3))).scores
    assert (empty.pass_rate, empty.interval, empty.pass_at_k) == (0, (0, 1), None)


def test_repeats_name_failing_and_flaky_cases_and_count_cases_in_the_interval():
    score = score_of(*many(19, "P" * 10), "F" * 10)
    assert score.interval == pytest.approx(wilson(19, 20))
    assert (score.failing.ids, score.flaky.ids) == (("c19",), ())
    score = score_of("PFF", "PPP", "PPF", "FFF", "PFF", "EEE", "PPE", "PPP")
    assert (score.flaky.ids, score.failing.ids) == (("c0", "c2", "c4"), ("c3",))
    assert (score.pass_at_k, score.pass_all_k) == (0.75, 0.25)
    assert score_of("PF", "FF").pass_at_k == 0.5


def test_long_lists_of_cases_are_cut_but_counted():
    flaky = score_of(*["PFF", "PPF"] * 1100).flaky
    assert (flaky.count, flaky.ids) == (2200, tuple(f"c{n}" for n in range(MOST_CASES_LISTED)))
    assert score_of(*["PF"] * 2200).flaky == flaky


def test_target_and_judge_are_costed_apart_and_a_cached_answer_is_no_new_spend():
    paid = Outcome("pass", target_cost=0.5, usage=Usage(input=80, output=40), latency=1)
    judged = Outcome("pass", judge_cost=0.25, judge_usage=Usage(input=7), latency=2)
    cached = Outcome("pass", target_cost=9, usage=Usage(input=9), cached=True, latency=8)
    score = score_of(paid, paid, judged, cached)
    assert (score.target_cost, score.judge_cost, score.cost, score.cached) == (1, 0.25, 1.25, 1)
    assert (score.usage, score.judge_usage) == (Usage(input=160, output=80), Usage(input=7))
    assert (score.mean_latency, score.p50_latency, score.p95_latency) == (3, 1, 8)


def test_a_free_model_still_counts_tokens_and_a_cost_needs_none():
    free = score_of(Outcome("pass", usage=Usage(input=3), judge_usage=Usage(input=4)))
    assert (free.usage, free.judge_usage, free.cost) == (Usage(input=3), Usage(input=4), 0)
    assert score_of(Outcome("pass", target_cost=1, judge_cost=1)).cost == 2


def test_the_first_token_is_the_median_of_the_streamed_answers():
    assert score_of(*(Outcome("pass", first_token=t) for t in (3, None, 1, 2))).p50_first_token == 2


def test_an_unknown_cost_is_never_zero():
    score = score_of(
        Outcome("pass", target_cost=None), Outcome("pass", target_cost=1, judge_cost=2)
    )
    assert (score.target_cost, score.judge_cost, score.cost, score.usage) == (None, 2, None, None)
    assert score_of(Outcome("pass", judge_cost=None)).cost is None


def test_tags_and_named_checks_get_their_own_lines():
    checked = Outcome("fail", checks=(CheckOutcome("tone", "pass", 0.75),))
    score = score_of(
        case([checked], tags=("b", "a", "a"), check_names=("tone",)),
        case("E", tags=("b",), check_names=("tone",)),
        "P",
    )
    lines = [(s.name, s.total, s.passed, s.errors, s.score) for s in score.tags + score.checks]
    assert lines == [("a", 1, 0, 0, 0), ("b", 2, 0, 1, 0), ("tone", 2, 1, 1, 0.75)]


def test_members_of_a_combo_have_their_share_cost_and_latency():
    small, big = (
        MemberCall(name="small", cost=1, latency=1),
        MemberCall(name="big", cost=8, latency=4),
    )
    down = MemberCall(name="small", error="503")
    score = score_of(
        Outcome("pass", served_by="small", members=(small,)),
        Outcome("fail", served_by="big", members=(down, big)),
        Outcome("pass", served_by="big", members=(small, big)),
        Outcome("pass", served_by="gateway's pick", target_cost=None, latency=2),
    )
    assert [
        (m.name, m.share, m.passed, m.calls, m.errors, m.cost, m.latency) for m in score.members
    ] == [
        ("small", 0.25, 1, 3, 1, 2, 1),
        ("big", 0.5, 1, 2, 0, 16, 4),
        ("gateway's pick", 0.25, 1, 1, 0, None, 2),
    ]


def test_a_members_billed_error_is_costed_and_its_unpriced_answer_is_unknown():
    calls = MemberCall(name="billed", error="cut", cost=2), MemberCall(name="unpriced")
    members = score_of(Outcome("error", members=calls)).members
    assert [(m.name, m.cost) for m in members] == [("billed", 2), ("unpriced", None)]


def test_a_member_has_no_share_of_an_empty_shard():
    rows = Rows("-", shard=(2, 3))
    rows.run = replace(rows.run, targets=(replace(rows.run.targets[0], members=("big",)),))
    assert [(m.name, m.share) for m in summarize(rows).scores[0].members] == [("big", 0)]


def test_a_scorecard_pools_results_over_runs():
    first = summarize(Rows([case("P", tags=("x",)), "F", case("P", suite="other")]))
    second = summarize(Rows([case("PE", target="u", tags=("x",))], id="r2"))
    card = scorecard([first, second])
    overall = card.overall
    assert card.runs == ("r1", "r2")
    assert (overall.passed, overall.failed, overall.errors, overall.score) == (3, 1, 1, 0.75)
    assert overall.interval == pytest.approx(wilson(0.6 * 4, 4))
    lines = [(s.name, s.passed, s.total) for s in card.suites + card.targets + card.tags]
    assert lines == [("s", 2, 4), ("other", 1, 1), ("t", 2, 3), ("u", 1, 2), ("x", 2, 3)]
    assert card.targets[1].interval == second.scores[0].interval
    assert scorecard([]).overall.total == 0


@pytest.mark.parametrize(
    ("shown", "text"),
    [
        (percent(0.89999, 0.9), "89.999%"),
        (percent(0.90001, 0.9), "90.001%"),
        (percent(0.99999, 0.5), "99.999%"),
        (percent(0.00001, 0.5), "0.001%"),
        (percent(2 / 3, 0.5), "66.7%"),
        (percent(0, 0.5), "0%"),
        (limit_of(percent, 0.99995), "99.995%"),
        (dollars(1200), "$1,200.00"),
        (dollars(0.000002), "$0.000002"),
    ],
)
def test_numbers_never_round_onto_a_limit_or_an_end(shown, text):
    assert shown == text
