"""Thresholds that need no baseline, on answers that are the same each time."""

import pytest

from evalrun.core.errors import UsageError
from evalrun.core.plan import Selection
from evalrun.core.results import CheckOutcome, Outcome, SuiteInfo
from evalrun.gates.verdict import evaluate, require_gates
from tests.analysis.rows import Rows, case, many, rule

ANY_RATE = rule("min_pass_rate", 0)


def judged(cases, *thresholds, **run):
    return evaluate(Rows(cases, recorded=True, **run), thresholds, None)


def summary(report):
    return [(gate.rule, gate.status, gate.default) for gate in report.gates]


def timed(latency, status="pass"):
    return case([Outcome(status, latency=latency)])


def priced(cost, status="pass", **more):
    return case([Outcome(status, target_cost=cost, **more)])


def toned(status, *tones):
    checks = tuple(CheckOutcome("tone", t, {"pass": 1.0, "fail": 0.5}.get(t)) for t in tones)
    return case([Outcome(status, 1.0, checks=checks)], check_names=("tone",))


@pytest.mark.parametrize(
    ("results", "limit", "code"),
    [
        ("P" * 95 + "FFFEE", 0.9, 0),
        ("P" * 80 + "F" * 18 + "EE", 0.9, 1),
        ("P" * 89 + "F" * 9 + "EE", 0.9, 3),
        ("P" * 88 + "F" * 10 + "E-", 0.9, 3),
        ("P" * 87 + "F" * 11 + "E-", 0.9, 1),
        ("P" * 55 + "F" * 45, 0.55, 0),
        ("P" * 333 + "F" * 667, 33.3 / 100, 0),
        ("PPF", 2 / 3, 0),
        ("P" + "E" * 9, 0.9, 3),
        ("FFF", 0, 0),
        ("EEE", 0, 3),
        ("---", 0, 3),
    ],
)
@pytest.mark.parametrize("name", ["min_pass_rate", "min_score"])
def test_a_verdict_stands_only_if_the_errors_cannot_flip_it(name, results, limit, code):
    assert judged(results, rule(name, limit)).exit_code == code


def test_a_rate_just_under_its_limit_does_not_read_as_the_limit():
    (gate,) = judged("P" * 8999 + "F" * 1001, rule("min_pass_rate", 0.9)).gates
    assert (gate.status, gate.value) == ("fail", 0.8999)
    assert gate.reason == "8,999 of 10,000 passed (89.99%); the minimum is 90%."


def test_the_reason_counts_errors_and_missing_results():
    (gate,) = judged("PPE--", rule("min_pass_rate", 0.5)).gates
    assert gate.reason.endswith("1 error and 2 missing results could change the verdict.")


def test_a_failed_gate_outweighs_an_undecided_one_and_a_good_suite_hides_nothing():
    cases = [*many(99, "P", suite="good"), case("E", suite="down"), case("F", suite="bad")]
    report = judged(cases, rule("min_pass_rate", 0.9))
    assert [gate.status for gate in report.gates] == ["pass", "undecided", "fail"]
    assert report.verdict == "fail"


def test_thresholds_select_by_suite_target_and_any_tag():
    cases = [
        case(asks, suite=suite, target=target, tags=(tag,))
        for suite in "ab"
        for target in "xy"
        for asks, tag in ("P1", "F2", "F3")
    ]
    chosen = rule("min_pass_rate", 0.5, suites=("b",), targets=("x",), tags=("1", "2"))
    gates = [gate for gate in judged(cases, ANY_RATE, chosen).gates if gate.tags]
    assert [(gate.suite, gate.target, gate.value) for gate in gates] == [("b", "x", 0.5)]


def test_cases_that_no_min_rule_selects_must_pass_every_repeat():
    cases = [case("FF", tags=("hard",)), case("PF"), case("PP")]
    report = judged(cases, rule("min_score", 0, tags=("hard",)), rule("max_cost", 1))
    assert summary(report) == [
        ("min_score", "pass", False),
        ("max_cost", "pass", False),
        ("min_pass_rate", "fail", True),
    ]
    assert report.gates[2].reason.startswith("3 of 4 passed")


def test_a_threshold_on_a_check_counts_that_check_and_lifts_no_default():
    cases = [toned("fail", "pass"), toned("pass", "pass", "fail"), case("P")]
    report = judged(
        cases, rule("min_pass_rate", 0.5, check="tone"), rule("min_score", 0.9, check="tone")
    )
    assert [(gate.status, gate.value) for gate in report.gates] == [
        ("pass", 0.5),
        ("fail", 0.875),
        ("fail", 2 / 3),
    ]


@pytest.mark.parametrize("tones", [("error",), ("skipped",), (), ("pass", "error")])
def test_a_check_without_a_grade_is_an_error_though_its_case_passed(tones):
    cases = [toned("pass", "pass"), toned("pass", *tones)]
    assert judged(cases, rule("min_pass_rate", 1, check="tone")).verdict == "undecided"


def test_a_mean_score_is_not_failed_by_rounding():
    cases = [case([Outcome("pass", score)]) for score in (0.1, 0.7) * 500]
    assert judged(cases, rule("min_score", 0.4)).verdict == "pass"
    assert judged(cases, rule("min_score", 0.4000001)).verdict == "fail"


@pytest.mark.parametrize("status", ["pass", "fail"])
def test_a_grade_without_a_score_may_have_any_score(status):
    cases = ["P", "F", case([Outcome(status)])]
    verdicts = [judged(cases, rule("min_score", limit)).verdict for limit in (0.3, 0.5, 0.7)]
    assert verdicts == ["pass", "undecided", "fail"]


@pytest.mark.parametrize(
    ("weakest", "status"),
    [("PPPFF", "pass"), ("PPFFF", "fail"), ("PPEFF", "undecided"), ("PE-FF", "undecided")],
)
def test_min_case_pass_rate_looks_at_the_weakest_case(weakest, status):
    (gate,) = judged(["PPPPP", weakest], rule("min_case_pass_rate", 0.6)).gates
    assert (gate.status, gate.value) == (status, weakest.count("P") / 5)
    assert gate.cases.ids == (("c1",) if status == "fail" else ())


@pytest.mark.parametrize(
    ("results", "statuses"),
    [
        ("P" * 8 + "EE", ["pass", "pass"]),
        ("P" * 7 + "FEE", ["fail", "pass"]),
        ("P" * 7 + "EEE", ["undecided", "undecided"]),
        ("F" * 7 + "EEE", ["undecided", "undecided"]),
        ("P" * 8 + "--", ["undecided", "pass"]),
        ("P" * 7 + "E--", ["undecided", "undecided"]),
        ("F" * 7 + "---", ["fail", "undecided"]),
    ],
)
def test_max_error_rate_excuses_errors_up_to_its_share_but_nothing_missing(results, statuses):
    report = judged(results, rule("min_pass_rate", 0.9), rule("max_error_rate", 0.2))
    assert [gate.status for gate in report.gates] == statuses


def test_tolerating_every_error_does_not_make_an_outage_green():
    assert judged("EEE", rule("max_error_rate", 1)).verdict == "undecided"


def test_max_error_rate_excuses_only_the_cases_that_it_selects():
    tolerant = rule("max_error_rate", 0.5, tags=("slow",))
    slow = [case("E", tags=("slow",)), case("P", tags=("slow",))]
    assert judged([*slow, "P"], tolerant).verdict == "pass"
    assert judged([*slow, "E"], tolerant).verdict == "undecided"
    on_check = rule("max_error_rate", 0.5, check="tone")
    assert judged([toned("error"), toned("pass", "pass")], on_check).verdict == "undecided"


@pytest.mark.parametrize(("broken", "verdict"), [(1, "pass"), (2, "undecided")])
def test_a_judge_that_is_down_is_not_excused_because_the_cases_have_grades(broken, verdict):
    cases = [toned("pass", "error")] * broken + [toned("pass", "pass")] * (10 - broken)
    thresholds = rule("min_pass_rate", 1, check="tone"), rule("max_error_rate", 0.1)
    assert judged(cases, *thresholds).verdict == verdict


@pytest.mark.parametrize(
    ("last", "status"),
    [
        ([timed(2), timed(9)], "pass"),
        ([timed(2.0001), timed(9)], "fail"),
        ([timed(2), "E"], "pass"),
        ([timed(9), "E"], "undecided"),
        ([timed(9), "-"], "undecided"),
        ([timed(9), timed(None)], "undecided"),
        ([timed(9), timed(9, "error")], "fail"),
        (["E", "E"], "undecided"),
    ],
)
def test_p95_latency_of_twenty_results_allows_one_slow(last, status):
    report = judged([timed(1)] * 18 + last, rule("max_p95_latency", 2), ANY_RATE)
    assert report.gates[0].status == status


def test_latency_is_shown_with_the_digits_that_matter():
    gate = judged([timed(2.0001)], rule("max_p95_latency", 2)).gates[0]
    assert gate.reason == "The 95th percentile of 1 answer is 2.0001 s; the maximum is 2 s."


@pytest.mark.parametrize(
    ("last", "status", "said"),
    [
        (priced(0.1), "pass", "is $0.30;"),
        (priced(0.1, judge_cost=0.00001), "fail", "is $0.30001;"),
        (priced(None), "undecided", "at least $0.20"),
        (priced(0, judge_cost=None), "undecided", "No cost is known for 1 result"),
        (priced(0.2, judge_cost=None), "fail", "at least $0.40"),
        (priced(0.2, cached=True), "fail", "1 cached answer as if bought again"),
        ("E", "undecided", "1 error could"),
        ("-", "undecided", "1 missing result could"),
    ],
)
def test_cost_is_of_target_and_judge_and_unknown_is_never_zero(last, status, said):
    gate = judged([priced(0.1), priced(0.1), last], rule("max_cost", 0.3), ANY_RATE).gates[0]
    assert gate.status == status
    assert said in gate.reason


def test_an_unknown_cost_has_no_value():
    gate = judged([priced(None)], rule("max_cost", 1)).gates[0]
    assert gate.value is None
    assert gate.reason.startswith("The cost is unknown;")


def test_excused_errors_leave_latency_and_cost():
    limits = rule("max_p95_latency", 2), rule("max_cost", 1), rule("max_error_rate", 0.5)
    assert judged([timed(1), "E"], *limits).verdict == "pass"


def test_extra_asks_enter_no_gate_or_score():
    slow = Outcome("pass", 1.0, latency=9, target_cost=5)
    cases = [case([Outcome("fail", 0.0, latency=1)], [slow])]
    report = judged(cases, rule("max_p95_latency", 2), rule("max_cost", 1))
    assert [gate.status for gate in report.gates] == ["pass", "pass", "fail"]
    assert (report.scores[0].total, report.scores[0].cost) == (1, 0)


def test_a_gate_that_a_filter_empties_is_skipped():
    other = SuiteInfo(name="other", targets=("t",), cases=0, total=4, skipped="not named")
    thresholds = rule("min_pass_rate", 1, tags=("policy",)), rule("max_drop", 0, suites=("other",))
    report = judged("P", *thresholds, filtered=3, other_suites=[other])
    assert [(gate.suite, gate.status) for gate in report.gates] == [
        ("s", "skipped"),
        ("s", "pass"),
        ("other", "skipped"),
        ("other", "skipped"),
    ]
    assert report.verdict == "pass"


def test_a_suite_without_the_tag_gets_no_gate_for_it():
    cases = [case("P", tags=("policy",)), case("P", suite="other")]
    report = judged(cases, rule("min_score", 1, tags=("policy",)))
    assert summary(report) == [("min_score", "pass", False), ("min_pass_rate", "pass", True)]


@pytest.mark.parametrize("selector", [{"tags": ("new",)}, {"suites": ("new",)}, {"check": "new"}])
def test_a_threshold_that_selects_nothing_of_a_whole_run_is_refused(selector):
    with pytest.raises(UsageError, match="min_score selects no case"):
        judged("P", ANY_RATE, rule("min_score", 1, **selector))


@pytest.mark.parametrize("judge", [require_gates, evaluate])
def test_no_gate_left_is_refused_unless_nothing_changed(judge):
    skipped = [SuiteInfo(name="s", targets=("t",), cases=0, total=0, skipped="unchanged")]
    with pytest.raises(UsageError, match="no gate is left"):
        judge(Rows([], other_suites=skipped), (), None)
    report = judge(Rows([], other_suites=skipped, selection=Selection(changed="main")), (), None)
    if judge is evaluate:
        assert (report.verdict, report.gates[0].reason) == ("pass", "Skipped: unchanged.")


@pytest.mark.parametrize("name", ["max_drop", "max_regressions"])
def test_a_regression_rule_needs_a_baseline(name):
    with pytest.raises(UsageError, match=f"{name} needs a baseline"):
        rows = Rows(["-", case("-", suite="other")])
        require_gates(rows, [rule(name, 0, suites=("s",))], None)


def test_costs_of_target_and_judge_add_up():
    assert judged([priced(0.5, judge_cost=0.25)], rule("max_cost", 1)).gates[0].value == 0.75


def test_the_reason_says_how_many_errors_were_excused():
    gate = judged("PPEE", rule("max_error_rate", 0.5)).gates[1]
    assert gate.reason.endswith("the minimum is 100%. max_error_rate leaves out 2 errors.")


def test_a_suite_that_was_not_named_is_listed_only_for_its_own_thresholds():
    other = SuiteInfo(name="other", targets=("t",), cases=0, total=0, skipped="not named")
    assert [gate.suite for gate in judged("P", other_suites=[other]).gates] == ["s"]


def test_a_cost_equal_to_its_limit_is_undecided_with_an_error():
    assert judged([priced(1), "E"], rule("max_cost", 1), ANY_RATE).verdict == "undecided"


def test_one_slow_answer_among_many_missing_decides_nothing():
    assert (
        judged([timed(9), *"-" * 39], rule("max_p95_latency", 2), ANY_RATE).verdict == "undecided"
    )


def test_the_weakest_case_shown_is_one_that_fails_for_certain():
    (gate,) = judged(["PFF", "EEE"], rule("min_case_pass_rate", 0.5)).gates
    assert gate.reason.startswith("The weakest case passed 1 of 3 (33.3%)")


def test_latency_at_the_limit_with_an_error_is_undecided():
    assert judged([timed(2), "E"], rule("max_p95_latency", 2), ANY_RATE).verdict == "undecided"


def test_the_drift_of_adding_a_million_scores_is_forgiven():
    assert judged([case([Outcome("pass", 0.4 - 5e-11)])], rule("min_score", 0.4)).verdict == "pass"


@pytest.mark.parametrize(
    "run",
    [
        {"filtered": 1},
        {"other_suites": [SuiteInfo(name="other", targets=("t",), cases=0, total=0)]},
        {"selection": Selection(changed="main")},
        {"selection": Selection(outputs="answers.json")},
        *(
            {"selection": Selection(**{option: ("x",)})}
            for option in ("suites", "tags", "cases", "targets", "models", "combos")
        ),
    ],
)
def test_under_any_filter_a_threshold_may_select_nothing(run):
    assert judged("P", rule("min_score", 1, tags=("new",)), **run).verdict == "pass"


def test_each_error_limit_counts_only_its_own_cases():
    cases = [case("E", tags=("x",)), case("F", tags=("x",)), *"P" * 8]
    limits = rule("max_error_rate", 0.2, tags=("x",)), rule("max_error_rate", 0.2)
    gates = judged(cases, *limits).gates
    assert [gate.status for gate in gates] == ["undecided", "pass", "undecided"]
    assert gates[2].reason.startswith("8 of 10 passed")


def test_a_filter_on_one_suite_of_two_is_a_filter():
    narrowed = SuiteInfo(name="other", targets=(), cases=1, total=1, filtered_targets=("u",))
    report = judged("P", rule("min_score", 1, targets=("u",)), other_suites=[narrowed])
    assert (report.verdict, report.gates[1].reason) == ("pass", "Skipped: a filter left it out.")


def test_a_threshold_on_a_check_ignores_the_other_named_checks():
    checks = CheckOutcome("facts", "fail", 0.0), CheckOutcome("tone", "pass", 1.0)
    both = case([Outcome("fail", checks=checks)], check_names=("facts", "tone"))
    gates = judged([both], *(rule("min_score", 1, check=name) for name in ("facts", "tone"))).gates
    assert [gate.status for gate in gates[:2]] == ["fail", "pass"]


@pytest.mark.parametrize(
    ("of_case", "of_check", "status"),
    [(None, 0.9, "pass"), (None, 0.1, "fail"), (1, None, "undecided")],
)
def test_a_checks_score_is_in_doubt_only_if_that_check_lacks_one(of_case, of_check, status):
    asked = Outcome("pass", of_case, checks=(CheckOutcome("tone", "pass", of_check),))
    report = judged([case([asked], check_names=("tone",))], rule("min_score", 0.5, check="tone"))
    assert report.gates[0].status == status


def test_an_error_limit_on_other_cases_leaves_a_gate_decided():
    cases = [case("E", tags=("x",)), case("F", tags=("y",))]
    limits = rule("min_pass_rate", 1, tags=("y",)), rule("max_error_rate", 0, tags=("x",))
    assert judged(cases, *limits).gates[0].status == "fail"


def test_an_error_limit_may_span_cases_with_and_without_a_gated_check():
    limits = rule("min_pass_rate", 1, check="tone"), rule("max_error_rate", 0)
    assert judged([toned("pass", "pass"), "P"], *limits).verdict == "pass"


@pytest.mark.parametrize(
    ("cases", "thresholds", "ending"),
    [
        ("F", [], "By default, cases with no min_* threshold must pass."),
        ("F", [rule("min_pass_rate", 1)], "the minimum is 100%."),
        ("PE", [ANY_RATE], "1 error cannot change the verdict."),
        ("EE", [ANY_RATE, rule("max_error_rate", 1)], "No result has a grade: 2 errors."),
        ("PE", [rule("min_pass_rate", 1), rule("max_error_rate", 0)], "could change the verdict."),
        ("PF", [rule("min_score", 0)], "is 50%; the minimum is 0%."),
        (
            [timed(1), timed(1, "fail")],
            [rule("min_score", 0.5)],
            "is between 0% and 100%; the minimum is 50%. "
            "An errored check leaves 2 results without a score.",
        ),
        ("PF", [rule("min_case_pass_rate", 1)], "Below it: c1."),
        ("EE", [rule("max_error_rate", 1)], "2 of 2 had no grade (100%); the maximum is 100%."),
        ("P-", [rule("max_error_rate", 1)], "That counts 1 missing result."),
        ("P", [rule("max_p95_latency", 2)], "No result has a latency."),
        ([timed(1), "P"], [rule("max_p95_latency", 2)], "no latency could change the verdict."),
        (
            [timed(9), timed(9), *[timed(1)] * 17, "P"],
            [rule("max_p95_latency", 2)],
            "1 result with no latency cannot change the verdict.",
        ),
        ("P", [rule("max_cost", 1)], "is $0; the maximum is $1.00."),
    ],
)
def test_a_gate_says_what_it_found(cases, thresholds, ending):
    assert judged(cases, *thresholds).gates[0].reason.endswith(ending)
