"""Gates against a baseline, and the re-asks that settle them."""

import random

import pytest

from evalrun.core.errors import UsageError
from evalrun.core.plan import Selection
from evalrun.core.results import CheckOutcome, Outcome, SuiteInfo
from evalrun.gates.baselines import from_run, picked
from evalrun.gates.pairing import Reasks
from evalrun.gates.verdict import evaluate, require_gates
from tests.analysis.rows import Rows, case, many, rule, saved, stable
from tests.benchmarks import gates as simulation

BROKEN = case("F", "F" * 30)
ANY_RATE = rule("min_pass_rate", 0)


def judged(before, now, *thresholds, **run):
    return evaluate(Rows(now, **run), thresholds, saved(before))


def wanted(before, now, *thresholds, **run):
    rows = Rows([now], **run)
    return Reasks(rows.run, thresholds, saved(before)).wanted(next(rows.rows("s", "t")))


def by(member, asks):
    return [Outcome({"P": "pass", "F": "fail"}[ask], served_by=member) for ask in asks]


def toned(tones, extras=""):
    """A case that always fails, with a named check that goes its own way."""
    status = {"P": "pass", "F": "fail", "E": "error"}
    asks, again = (
        [Outcome("fail", checks=(CheckOutcome("tone", status[t], None),)) for t in each]
        for each in (tones, extras)
    )
    return case(asks, again, check_names=("tone",))


@pytest.mark.parametrize(
    ("now", "verdict", "listed", "again"),
    [
        (case("P"), "pass", None, False),
        (case("F", "FFFFF"), "fail", "confirmed", False),
        (case("F", "FFFF"), "undecided", "unsettled", True),
        (case("F"), "undecided", "unsettled", True),
        (case("F", "FFFFE"), "undecided", "unsettled", False),
        (case("F", "FFFFP"), "pass", "flaky", False),
        (case("E"), "undecided", None, False),
        (case("-"), "undecided", None, False),
        (case("FFFFFF"), "fail", "confirmed", False),
        (case("FFFFFP"), "pass", "flaky", False),
        (case("FE"), "undecided", "unsettled", True),
        (case("F-"), "undecided", "unsettled", False),
        (case("FE", "FFFFFF"), "undecided", "unsettled", False),
        (case("FE", "P"), "pass", "flaky", False),
    ],
)
def test_a_stable_case_is_confirmed_only_by_failing_every_ask(now, verdict, listed, again):
    report = judged(stable(2), [now, "P" * now.repeats])
    (changes,) = report.changes
    assert [(gate.rule, gate.default, gate.status) for gate in report.gates] == [
        ("max_regressions", True, verdict),
        ("max_drop", True, verdict),
    ]
    for name in ("confirmed", "unsettled", "flaky"):
        assert getattr(changes, name).ids == (("c0",) if name == listed else ())
    assert changes.reasks == len(now.extras)
    lacks_reasks = listed == "unsettled" and now.repeats == 1
    assert ("could not be asked again (c0)" in report.gates[0].reason) == lacks_reasks
    assert wanted(stable(), now) is again


@pytest.mark.parametrize("before", [case("F"), case("P", "PPPF"), case("P", "PPP")])
def test_a_case_that_was_not_stable_is_never_a_regression_or_asked_again(before):
    assert judged([before, *stable()], [BROKEN, "P"]).verdict == "pass"
    assert judged([before, *stable()], ["E", "P"]).verdict == "pass"
    assert not wanted([before], "F")


def test_a_recorded_target_needs_no_reasks():
    report = evaluate(Rows("FP", recorded=True), (), saved("PP", recorded=True))
    assert report.gates[0].reason == "1 confirmed regression in 2 cases (c0); the maximum is 0."
    assert not wanted(stable(), "F", recorded=True)


def test_reasks_rise_with_the_unstable_cases_of_the_whole_baseline():
    assert wanted(stable() + many(50, "F", suite="other"), case("F", "FFFFF"))


def test_nothing_is_asked_again_without_a_baseline_or_for_a_new_case():
    assert not Reasks(Rows("F").run, (), None).wanted(case("F"))
    assert not wanted(stable(id="old"), "F")
    assert not wanted(stable(), case("F", input_hash="edited"))
    assert not wanted(stable(id="old"), toned("F"), rule("max_drop", 0, check="tone"))


def test_fixed_cases_do_not_hide_a_broken_one():
    report = judged(stable() + many(9, "F"), [BROKEN, *"P" * 8, "F"])
    assert [gate.status for gate in report.gates] == ["fail", "fail"]
    assert (report.changes[0].fixed.count, report.changes[0].delta) == (8, 0.7)


@pytest.mark.parametrize("limit", [rule("max_regressions", 2), rule("max_drop", 0.02)])
@pytest.mark.parametrize(
    ("last", "verdict"), [("P", "pass"), ("F", "undecided"), ("E", "undecided"), (BROKEN, "fail")]
)
def test_an_explicit_limit_holds_when_it_is_just_met(limit, last, verdict):
    report = judged(stable(100), [BROKEN, BROKEN, last, *"P" * 97], limit)
    assert [(gate.status, gate.default) for gate in report.gates] == [(verdict, False)]


def lucky(count):
    return many(count, "P", "F")


@pytest.mark.parametrize(
    ("now", "limit", "verdict"),
    [
        ("F" * 6 + "P" * 14, 0, "pass"),
        ("F" * 7 + "P" * 13, 0, "fail"),
        ("F" * 6 + "E" + "P" * 13, 0, "undecided"),
        ("F" * 7 + "P" * 13, 0.35, "pass"),
        ("F" * 7 + "E" + "P" * 12, 0.35, "undecided"),
        ("F" * 8 + "E" + "P" * 11, 0.35, "fail"),
    ],
)
def test_a_spread_drop_fails_when_it_is_over_the_limit_and_beyond_chance(now, limit, verdict):
    assert judged(lucky(20), now, rule("max_drop", limit)).verdict == verdict


def test_an_error_that_might_have_been_a_gain_keeps_a_drop_undecided():
    assert judged([*lucky(7), "F"], "F" * 7 + "E").verdict == "undecided"


def test_paired_tests_share_the_false_alarms_of_the_run():
    other = [case("P", suite="other")]
    assert judged(lucky(7) + other, [*"F" * 7, *other]).verdict == "pass"
    assert judged(lucky(8) + other, [*"F" * 8, *other]).verdict == "fail"
    assert judged(lucky(7), [*"F" * 7, *other]).verdict == "fail"


def test_a_passing_reask_is_no_pass_in_the_paired_test():
    gate = judged(stable(10), many(8, "F", "P") + many(2, "P")).gates[1]
    assert (gate.status, gate.value) == ("fail", 0.8)
    assert "fell by 80%, beyond chance (p = 0.0039)" in gate.reason


def test_the_report_says_how_large_a_drop_could_pass_unseen():
    small, large = (judged(stable(n), "P" * n).changes[0].could_miss for n in (50, 1000))
    assert large < 0.02 < 0.2 < small
    assert judged(stable(1000), "P" * 1000, rule("max_drop", 0.1)).changes[0].could_miss > 0.1


def test_excused_errors_leave_the_regression_gates():
    tolerant = rule("max_error_rate", 0.5)
    assert judged(stable(2), "EP", tolerant).verdict == "pass"
    assert judged(stable(2), [case("FE", "F" * 5), "PP"], tolerant).verdict == "fail"
    assert judged(stable(2), [case("F", "E"), "P"], tolerant).verdict == "undecided"


def test_min_rules_do_not_lift_the_regression_defaults_but_either_regression_rule_does():
    assert judged(stable(), [BROKEN], ANY_RATE).verdict == "fail"
    tagged = case("F", "FFFFF", tags=("x",))
    lenient = rule("max_regressions", 1, tags=("x",))
    assert judged(stable(2), [tagged, "P"], lenient).verdict == "pass"
    assert judged(stable(2), [tagged, BROKEN], lenient).verdict == "fail"


@pytest.mark.parametrize(
    ("new", "listed"), [(case("F", id="new"), "added"), (case("F", input_hash="edited"), "changed")]
)
def test_a_case_that_the_baseline_lacks_must_pass_unless_a_min_rule_selects_it(new, listed):
    report = judged(stable(2), ["P", new], rule("max_drop", 1))
    assert [(gate.rule, gate.status) for gate in report.gates][1:] == [("min_pass_rate", "fail")]
    assert getattr(report.changes[0], listed).count == report.changes[0].paired == 1
    assert judged(stable(2), ["P", new], ANY_RATE).verdict == "pass"


@pytest.mark.parametrize(
    ("before", "now", "verdict"),
    [
        (*stable(), "F", "undecided"),
        (*lucky(1), "F", "undecided"),
        (*stable(), "P", "pass"),
        (case("F"), "F", "pass"),
    ],
)
def test_a_pass_that_fails_under_changed_grading_is_undecided(before, now, verdict):
    regraded = case(now, grading_hash="new judge")
    report = judged([before], [regraded])
    assert [gate.status for gate in report.gates] == [verdict, verdict]
    assert ("baseline save" in report.gates[0].reason) == (verdict == "undecided")
    assert (report.changes[0].regraded.ids, report.changes[0].delta) == (("c0",), None)
    assert not wanted([before], regraded)


def test_changed_grading_neither_makes_a_drop_nor_hides_one():
    def regraded(ask):
        return many(10, ask, grading_hash="new")

    assert judged(stable(10), regraded("F")).verdict == "undecided"
    assert judged(lucky(7) + many(10, "F"), [*"F" * 7, *regraded("P")]).verdict == "fail"
    before, now = lucky(20), [*"F" * 6, *regraded("F"), *"PPPP"]
    assert judged(before, now, rule("max_drop", 0.5)).verdict == "undecided"


def test_a_case_served_by_another_member_enters_only_the_paired_test():
    before, now = case(by("big", "P"), by("big", "PPPP")), case(by("small", "F"))
    report = judged([before], [now])
    assert (report.verdict, report.changes[0].rerouted.ids) == ("pass", ("c0",))
    assert not wanted([before], now)
    assert judged([before] * 7, [now] * 7).verdict == "fail"
    assert judged([before], [case(by("big", "F"), by("big", "FFFFF"))]).verdict == "fail"
    assert judged([before], [BROKEN]).verdict == "fail"
    assert judged(stable(), [case(by("big", "F"), by("big", "FFFFF"))]).verdict == "fail"


def test_a_named_check_can_regress_in_a_case_that_always_failed():
    before, on_tone = [toned("P", "PPPP")], rule("max_regressions", 0, check="tone")
    assert not wanted(before, toned("F"))
    assert not wanted(before, toned("F"), rule("min_score", 0, check="tone"))
    assert wanted(before, toned("F"), on_tone)
    assert not wanted(before, toned("F", "E"), on_tone)
    report = judged(before, [toned("F", "FFFFF")], on_tone)
    assert [(gate.check, gate.status, gate.cases.ids) for gate in report.gates] == [
        ("tone", "fail", ("c0",)),
        ("", "pass", ()),
        ("", "pass", ()),
    ]


def test_absent_cases_suites_and_targets_are_removed_unless_a_filter_left_them_out():
    before = stable(2) + stable(suite="gone") + stable(target="old")

    def removed(**run):
        changes = judged(before, "P", **run).changes
        return [(each.suite, each.target, each.removed.ids) for each in changes]

    assert removed() == [("s", "t", ("c1",)), ("s", "old", ("c0",)), ("gone", "t", ("c0",))]
    chosen = Selection(suites=("s",), targets=("t",), sample=1)
    assert removed(filtered=1, selection=chosen) == [("s", "t", ())]


@pytest.mark.parametrize(
    ("before", "hint"),
    [
        (stable(suite="other"), "its suites are: other"),
        (stable(target="old"), "--baseline base.json@old"),
        (stable(id="other"), "ids or inputs"),
        (stable(input_hash="other"), "ids or inputs"),
    ],
)
@pytest.mark.parametrize("judge", [require_gates, evaluate])
def test_a_baseline_that_pairs_with_no_case_is_refused(judge, before, hint):
    with pytest.raises(UsageError, match=f"(?s)pairs with no case.*{hint}"):
        judge(Rows("-"), [ANY_RATE], saved(before))


def test_a_regression_rule_that_reaches_no_paired_case_is_refused_or_skipped():
    now = ["P", case("P", suite="new")]
    with pytest.raises(UsageError, match="max_drop selects no case that the baseline has"):
        require_gates(Rows(now), [rule("max_drop", 0, suites=("new",))], saved(stable()))
    gates = judged(stable(), now, rule("max_drop", 0)).gates
    assert [gate.status for gate in gates] == ["pass", "skipped", "pass"]


def test_a_model_from_the_command_line_pairs_with_the_only_or_the_picked_target():
    chosen = Selection(models=("t",))
    report = judged(stable(target="old"), [BROKEN], selection=chosen)
    assert (report.verdict, [each.baseline_target for each in report.changes]) == ("fail", ["old"])
    two = saved([*stable(target="good"), case("F", target="bad")])
    with pytest.raises(UsageError, match="pairs with no case"):
        evaluate(Rows([BROKEN], selection=chosen), (), two)
    report = evaluate(Rows([BROKEN]), (), picked(two, "good"))
    assert (report.verdict, len(report.changes)) == ("fail", 1)
    with pytest.raises(UsageError, match="did you mean 'good'"):
        picked(two, "god")


def test_a_plain_run_serves_an_explicit_max_drop_only():
    plain = from_run(Rows(["PPPPP"] * 8), settled=False, source="latest")
    for thresholds in ([], [ANY_RATE], [rule("max_drop", 0), rule("max_regressions", 0)]):
        with pytest.raises(UsageError, match=r"(?s)plain run.*baseline save"):
            require_gates(Rows("-" * 8), thresholds, plain)
    assert evaluate(Rows([BROKEN, *"P" * 7]), [rule("max_drop", 0)], plain).verdict == "pass"
    assert evaluate(Rows("F" * 8), [rule("max_drop", 0)], plain).verdict == "fail"


def test_a_plain_run_is_not_blamed_for_a_rule_that_selects_only_new_cases():
    limits = rule("max_drop", 0), rule("max_regressions", 0, tags=("new",))
    with pytest.raises(UsageError, match="max_regressions selects no case"):
        require_gates(
            Rows(["-", case("-", tags=("new",))]), limits, from_run(Rows("P"), settled=False)
        )


def test_a_plain_run_of_a_recorded_target_knows_its_stable_cases():
    plain = from_run(Rows("PEF", recorded=True), settled=False)
    verdicts = [
        evaluate(Rows(now, recorded=True), (), plain).verdict for now in ("FPF", "PFF", "PPF")
    ]
    assert verdicts == ["fail", "undecided", "pass"]


def test_an_error_in_a_plain_baseline_may_have_been_a_pass_or_a_failure():
    def verdict(before, now):
        plain = from_run(Rows(before), settled=False)
        return evaluate(Rows(now), [rule("max_drop", 0)], plain).verdict

    assert verdict("PE", "PF") == "pass"
    assert verdict("PPPPPPE", "FFFFFFF") == "undecided"
    assert verdict("PPPPPPPE", "FFFFFFFP") == "undecided"


def test_the_simulation_catches_broken_cases_without_crying_wolf():
    rng, changes = random.Random(5), (simulation.unchanged, simulation.broken)
    runs = [simulation.checks(rng, [simulation.draw_rates(rng, 100)], *changes) for _ in range(100)]
    assert sum(same.verdict != "pass" for same, _ in runs) <= 2
    assert all(broke.verdict == "fail" for _, broke in runs)


def test_flaky_and_fixed_cases_are_told_from_those_that_did_as_before():
    before = ["PF", "FF", "FF", "FF", "PF", case("PP", "PPP")]
    (changes,) = judged(before, ["FF", "PF", "FF", "PP", "PP", "PP"]).changes
    assert (changes.flaky.ids, changes.fixed.ids) == (("c0", "c1"), ("c3", "c4"))


def test_the_unseen_drop_follows_the_tightest_limit_on_the_whole_suite():
    def could_miss(*limits):
        return judged(stable(1000), many(1000, "P", tags=("x",)), *limits).changes[0].could_miss

    assert could_miss(rule("max_drop", 0.3), rule("max_drop", 0.1)) < 0.2
    assert could_miss(rule("max_drop", 0.3), rule("max_drop", 0, tags=("x",))) > 0.3
    assert could_miss(rule("max_regressions", 0)) is None


def test_a_skipped_gate_takes_no_share_of_the_false_alarms():
    now = [*"F" * 7, case("P", suite="new")]
    assert judged(lucky(7), now, rule("max_drop", 0)).verdict == "fail"


def test_one_reask_by_another_member_is_enough_to_withhold_confirmation():
    before = case(by("big", "P"), by("big", "PPPP"))
    now = case(by("big", "F"), by("big", "FFFF") + by("small", "F"))
    assert judged([before], [now]).changes[0].rerouted.count == 1


def test_unstable_named_checks_raise_the_reasks_only_when_they_are_gated():
    before = [toned("P", "PPPP"), *[toned("F")] * 12]
    now, on_tone = toned("F", "FFFFF"), rule("max_regressions", 0, check="tone")
    assert wanted(before, now, on_tone)
    assert not wanted([*stable(), *before], case("F", "FFFFF"))
    assert not wanted([*stable(), *before], case("F", "FFFFF"), rule("min_score", 0, check="tone"))


@pytest.mark.parametrize(
    ("before", "now", "verdict"),
    [
        ("PPPF", "PF", "undecided"),
        ("PF", "PPFF", "pass"),
        ("PPFF", "PF", "pass"),
        ("E", "P", "pass"),
        ("E", "F", "undecided"),
    ],
)
def test_under_changed_grading_rates_are_compared_whatever_the_repeats(before, now, verdict):
    assert judged([before], [case(now, grading_hash="new")]).verdict == verdict


def test_results_without_a_grade_on_either_side_are_no_part_of_the_reported_change():
    plain = from_run(Rows(["PP", "PP", "EE"]), settled=False)
    report = evaluate(Rows(["PE", "PF", "FF"]), [rule("max_drop", 0)], plain)
    assert report.changes[0].delta == -0.25


@pytest.mark.parametrize(
    ("now", "said"),
    [
        ("PF", "The pass rate of 2 paired cases is unchanged."),
        ("PP", "The pass rate of 2 paired cases rose by 50%."),
        ("FF", "The pass rate of 2 paired cases fell by 50%, which may be chance (p = 0.5)."),
    ],
)
def test_a_drop_gate_that_holds_says_why(now, said):
    assert judged([*lucky(1), "F"], now).gates[1].reason == said


@pytest.mark.parametrize("chosen", [Selection(combos=("t",)), Selection(outputs="answers.json")])
def test_a_combo_or_outputs_file_pairs_with_the_only_target(chosen):
    assert judged(stable(target="old"), [BROKEN], selection=chosen).verdict == "fail"


def test_each_named_check_is_compared_with_its_own_record():
    def ask(facts, tone):
        checks = CheckOutcome("facts", facts, None), CheckOutcome("tone", tone, None)
        return case([Outcome("fail", checks=checks)], check_names=("facts", "tone"))

    limits = [rule("max_regressions", 0, check=name) for name in ("facts", "tone")]
    baseline = saved([ask("fail", "pass")], recorded=True)
    gates = evaluate(Rows([ask("fail", "fail")], recorded=True), limits, baseline).gates
    assert [gate.status for gate in gates[:2]] == ["pass", "fail"]


def test_a_reask_does_not_stand_in_for_a_check_that_had_no_grade():
    on_tone = rule("max_regressions", 0, check="tone")
    report = judged([toned("P", "PPPP")] * 2, [toned("E", "P"), toned("P")], on_tone)
    assert report.gates[0].status == "undecided"


def test_a_new_case_or_a_new_check_has_nothing_to_regress_from():
    on_tone = rule("max_regressions", 0, check="tone")
    before = [toned("P", "PPPP"), case("F")]
    report = judged(before, [toned("P"), toned("F"), toned("F")], on_tone, ANY_RATE)
    assert report.gates[0].reason == "No confirmed regression in 1 case."
    assert not wanted([case("F")], toned("F"), on_tone)


@pytest.mark.parametrize(
    ("before", "now", "said"),
    [
        (stable(2), [BROKEN, "P"], "1 of 2 cases regressed for certain (50%: c0);"),
        (lucky(4), "FPPP", "The pass rate of 4 paired cases fell by 25%; the maximum is 25%."),
        (lucky(2), [case("P", grading_hash="new"), "P"], "The pass rate of 1 paired case is"),
        (lucky(1), [case("P", grading_hash="new")], "No case has comparable grades on both sides."),
    ],
)
def test_a_drop_gate_says_what_it_compared(before, now, said):
    assert judged(before, now, rule("max_drop", 0.25)).gates[0].reason.startswith(said)


def test_a_failing_new_case_is_told_why_it_must_pass():
    gate = judged(stable(), "PF").gates[0]
    assert gate.reason.endswith("By default, cases that the baseline lacks must pass.")


def test_a_run_in_which_nothing_changed_need_not_pair_with_the_baseline():
    skipped = SuiteInfo(name="s", targets=("t",), cases=0, total=0, skipped="unchanged")
    report = judged(stable(), [], other_suites=[skipped], selection=Selection(changed="main"))
    assert (report.verdict, report.changes) == ("pass", ())


def test_a_target_that_a_filter_left_out_of_one_suite_is_not_removed():
    other = SuiteInfo(name="other", targets=(), cases=1, total=1, filtered_targets=("u",))
    report = judged(stable() + stable(suite="other", target="u"), "P", other_suites=[other])
    assert [each.suite for each in report.changes] == ["s"]
