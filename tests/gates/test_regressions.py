"""Gates that compare with a baseline or an old version, and the extra asks that settle them."""

import random
from itertools import count, cycle
from math import comb, exp

import pytest
from msgspec.structs import replace

from evalrun.core.calls import MemberCall, Usage
from evalrun.core.errors import UsageError
from evalrun.core.plan import OldVersion, Selection
from evalrun.core.results import CheckOutcome, Outcome, SuiteInfo
from evalrun.gates.baselines import from_run, picked
from evalrun.gates.verdict import Gates, evaluate, require_gates
from evalrun.stats import falls
from tests.analysis.rows import ERROR, FAIL, PASS, Rows, case, rule, saved, stable
from tests.benchmarks import gates as benchmark
from tests.gates import simulation
from tests.gates.simulation import Check

BROKEN = case("F", "F" * 30)
ANY_RATE = rule("min_pass_rate", 0)
either_side = pytest.mark.parametrize("live", [True, False], ids=["against", "baseline"])


def judged(before, now, *thresholds, **run):
    return evaluate(Rows(now, **run), thresholds, saved(before))


def checked(before, now, *thresholds, live=False, seed=0):
    rng = random.Random(seed)
    other = {"old": [before]} if live else {"baseline": simulation.saved(rng, [before])}
    return Check(rng, [now], thresholds=thresholds, **other)


def in_turn(*outcomes):
    """A case that answers so, and then as it did last."""
    asked = count()
    return lambda _: outcomes[min(next(asked), len(outcomes) - 1)]


def toned(tones, extras=""):
    """A case that always fails, with a named check that goes its own way."""
    status = {"P": "pass", "F": "fail", "E": "error"}
    asks, again = (
        [Outcome("fail", checks=(CheckOutcome("tone", status[t], None),)) for t in each]
        for each in (tones, extras)
    )
    return case(asks, again, check_names=("tone",))


@either_side
def test_a_case_that_breaks_is_named_with_both_sides(live):
    report = checked([1] * 20, [1] * 19 + [0], live=live).report
    assert [(gate.rule, gate.status) for gate in report.gates] == [
        ("max_regressions", "fail"),
        ("max_drop", "fail"),
    ]
    (worse,) = report.gates[0].regressions
    assert (worse.case, worse.passed, worse.passed_before) == ("c19", 0, worse.asked_before)
    assert report.changes[0].confirmed.ids == ("c19",)
    assert (report.scores[0].passed, report.scores[0].total) == (19, 20)


@either_side
def test_one_bad_answer_is_flaky(live):
    check = checked([1] * 20, [1] * 19 + [in_turn(FAIL, PASS)], live=live)
    assert (check.verdict, check.report.changes[0].flaky.ids) == ("pass", ("c19",))
    assert check.calls < 45


@either_side
def test_a_case_that_nearly_always_passed_is_guarded(live):
    verdicts = [checked([0.9, 1, 1], [0, 1, 1], live=live, seed=n).verdict for n in range(20)]
    assert verdicts.count("fail") >= 16


@either_side
def test_gains_do_not_hide_a_broken_case(live):
    report = checked([1, 1] + [0] * 9, [0] + [1] * 10, live=live).report
    assert (report.verdict, report.changes[0].confirmed.ids) == ("fail", ("c0",))


@either_side
def test_a_thin_fall_fails_though_no_case_can_be_named(live):
    gate = checked([1] * 200, [0.9] * 200, live=live).report.gates[0]
    assert (gate.status, gate.regressions) == ("fail", ())
    assert "no one case stands out" in gate.reason
    assert gate.cases.count > 10


@either_side
@pytest.mark.parametrize(("limit", "verdict"), [(0.03, "fail"), (0.2, "pass")])
def test_a_thin_fall_is_measured_against_the_limit(live, limit, verdict):
    assert checked([1] * 200, [0.9] * 200, rule("max_drop", limit), live=live).verdict == verdict


@either_side
@pytest.mark.parametrize("limit", [rule("max_regressions", 2), rule("max_drop", 0.05)])
@pytest.mark.parametrize(("broken", "verdict"), [(2, "pass"), (3, "fail")])
def test_an_explicit_limit_holds_when_it_is_just_met(live, limit, broken, verdict):
    now = [0] * broken + [1] * (40 - broken)
    assert checked([1] * 40, now, limit, live=live).verdict == verdict


@either_side
def test_a_suspect_that_cannot_be_asked_again_is_undecided(live):
    check = checked([1] * 5, [1] * 4 + [in_turn(FAIL, ERROR)], live=live)
    assert (check.verdict, check.report.changes[0].unsettled.ids) == ("undecided", ("c4",))
    assert check.calls < 50


def test_an_old_version_that_never_answers_is_undecided_though_all_cases_pass():
    gate = checked([lambda _: ERROR] * 5, [1] * 5, live=True).report.gates[0]
    assert (gate.status, "old version gave no answer" in gate.reason) == ("undecided", True)


@either_side
@pytest.mark.parametrize(("until", "verdict"), [(35, "pass"), (10**9, "undecided")])
def test_an_outage_that_fails_good_cases_too_confirms_nothing(live, until, verdict):
    now = [lambda calls: FAIL if 16 < calls <= until else PASS] * 20
    assert checked([1] * 20, now, live=live).verdict == verdict


@either_side
def test_a_change_that_breaks_every_case_fails(live):
    assert checked([1] * 20, [0] * 20, live=live).verdict == "fail"


@pytest.mark.parametrize(("outage", "verdict"), [(True, "undecided"), (False, "fail")])
def test_only_a_passing_outage_of_a_member_excuses_a_failure(outage, verdict):
    members = MemberCall(name="first", error="no", outage=outage), MemberCall(name="second")
    report = checked([1, 1], [1, lambda _: replace(FAIL, members=members)]).report
    assert (report.verdict, report.changes[0].rerouted.count) == (verdict, outage)


@pytest.mark.parametrize(
    ("asks", "verdict"),
    [
        ((FAIL, PASS), "pass"),
        ((FAIL, FAIL, PASS), "pass"),
        ((FAIL,) * 3 + (PASS,), "fail"),
        ((FAIL, ERROR), "undecided"),
    ],
)
def test_an_added_case_must_pass_most_of_its_asks(asks, verdict):
    report = checked([1], [1, in_turn(*asks)]).report
    assert (report.verdict, report.changes[0].added.ids) == (verdict, ("c1",))


def test_with_no_other_side_a_failure_fails_at_once():
    check = Check(random.Random(0), [[1, in_turn(FAIL, PASS)]])
    assert (check.verdict, check.calls) == ("fail", 2)


@pytest.mark.parametrize("name", ["min_pass_rate", "min_score"])
@pytest.mark.parametrize(
    ("failing", "later", "verdict", "calls"),
    [
        (5, FAIL, "pass", 50),
        (6, PASS, "pass", 100),
        (7, FAIL, "fail", 100),
        (20, PASS, "fail", 50),
        (6, ERROR, "undecided", 106),
    ],
)
def test_a_narrow_miss_is_judged_on_more_rounds(name, failing, later, verdict, calls):
    now = [in_turn(FAIL, later) for _ in range(failing)] + [1] * (50 - failing)
    check = Check(random.Random(0), [now], thresholds=[rule(name, 0.9)])
    assert (check.verdict, check.calls) == (verdict, calls)


def test_a_recorded_answer_is_compared_once_unless_a_model_judges_it():
    report = evaluate(Rows("FP", recorded=True), (), saved("PP", recorded=True))
    assert report.gates[0].reason == "1 confirmed regression in 2 cases (c0); the maximum is 0."
    rows = Rows([case("F", judged=True), "P"], recorded=True)
    assert evaluate(rows, (), saved(stable(2))).verdict == "undecided"
    assert any(Gates(rows.run, (), saved(stable(2))).read(rows).wanted())


@pytest.mark.parametrize(("before", "verdict"), [("P" * 16, "undecided"), ("F" * 16, "pass")])
@pytest.mark.parametrize("now", ["E", "-"])
def test_a_result_without_a_grade_matters_if_the_case_used_to_pass(before, now, verdict):
    assert judged([before, *stable()], [now, "P"]).verdict == verdict
    assert judged([before, *stable()], ["E", "P"], rule("max_error_rate", 0.5)).verdict == "pass"


@pytest.mark.parametrize(
    ("now", "verdict"),
    [
        pytest.param(["PEE"] + ["PPP"] * 9, "undecided", id="most repeats of a case"),
        pytest.param(["PPPPPPPE"] * 20, "undecided", id="some of every case"),
        pytest.param(["PPPPPPPE"] + ["P" * 8] * 19, "pass", id="too few to matter"),
    ],
)
@either_side
def test_errors_among_repeats_that_could_hide_a_fall_are_undecided(live, now, verdict):
    rows = Rows([*now[:-1], replace(case(now[-1]), old=(PASS,) * len(now[-1]) * live)])
    old = OldVersion(source="@old", identity="", targets=simulation.TARGETS, suites={})
    assert evaluate(rows, (), old if live else saved(stable(len(now)))).verdict == verdict


def test_a_case_that_the_old_version_cannot_answer_is_undecided():
    gate = checked([1, 1, lambda _: ERROR], [1, 1, 0], live=True).report.gates[0]
    assert (gate.status, "(c2) failed, with no answer of the old" in gate.reason) == (
        "undecided",
        True,
    )


def test_a_case_that_keeps_looking_worse_is_asked_until_it_is_proven():
    answers = cycle([FAIL, FAIL, PASS, FAIL, PASS, PASS, FAIL, PASS])
    olds = cycle([PASS] * 7 + [FAIL])
    check = checked(
        [lambda _: next(olds)] + [1] * 5, [lambda _: next(answers)] + [1] * 5, live=True
    )
    assert (check.verdict, check.report.changes[0].confirmed.ids) == ("fail", ("c0",))


def test_one_bad_answer_of_the_old_version_fixes_no_case():
    assert not checked([in_turn(FAIL, PASS), 1], [1, 1], live=True).report.changes[0].fixed.count


def test_a_plain_suspect_is_proven_before_other_cases_are_asked():
    rows = checked([1] * 6, [0] + [1] * 5, live=True).rows.rows("s0", "t")
    assert sum(len(row.extras) > 1 for row in rows) == 2  # The other is its control.


@pytest.mark.parametrize(("failures", "verdict"), [(5, "pass"), (6, "fail")])
def test_format_1_keeps_its_rule_of_six_failures_in_a_row(failures, verdict):
    rng = random.Random(0)
    now = [in_turn(*[FAIL] * failures, PASS)] + [1] * 9
    assert (
        Check(rng, [now], baseline=simulation.saved(rng, [[1] * 10], format=1)).verdict == verdict
    )


def test_min_rules_do_not_lift_the_regression_defaults_but_a_regression_rule_does():
    assert judged(stable(), [BROKEN], ANY_RATE).verdict == "fail"
    tagged = replace(BROKEN, case=replace(BROKEN.case, tags=("x",)))
    lenient = rule("max_regressions", 1, tags=("x",))
    assert judged(stable(2), [tagged, "P"], lenient).verdict == "pass"
    assert judged(stable(2), [tagged, BROKEN], lenient).verdict == "fail"


def test_a_case_with_an_edited_input_stays_guarded():
    report = judged(stable(), [case("F", "F" * 30, input_hash="edited")], ANY_RATE)
    assert (report.verdict, report.changes[0].changed.ids) == ("fail", ("c0",))


@pytest.mark.parametrize(("extras", "verdict"), [("P" * 8, "pass"), ("F" * 30, "undecided")])
def test_under_changed_grading_a_proven_fall_is_undecided(extras, verdict):
    report = judged(stable(2), [case("F", extras, grading_hash="new judge"), "P"])
    assert (report.verdict, report.changes[0].regraded.ids) == (verdict, ("c0",))
    assert ("baseline update" in report.gates[0].reason) == (verdict == "undecided")


def test_changed_grading_of_one_case_hides_no_other():
    assert judged(stable(2), [case("F", "F" * 30, grading_hash="new"), BROKEN]).verdict == "fail"


def test_a_known_failure_counts_only_for_rules_that_are_not_about_grades():
    known = case([replace(FAIL, latency=9)], known_failure="a bug")
    rows = Rows([known, case([replace(PASS, latency=1)])])
    assert evaluate(rows, (), None).verdict == "pass"
    assert evaluate(rows, [rule("min_pass_rate", 0.9)], saved(stable(2))).verdict == "pass"
    assert not any(Gates(rows.run, (), saved(stable(2))).read(rows).wanted())
    assert evaluate(rows, [rule("max_p95_latency", 2)], None).verdict == "fail"
    with pytest.raises(UsageError, match="every selected case is a known_failure"):
        require_gates(Rows([known]), (), None)


def test_a_named_check_can_regress_in_a_case_that_always_failed():
    before, on_tone = [toned("P" * 16)], rule("max_regressions", 0, check="tone")
    assert judged(before, [toned("F")]).verdict == "pass"
    report = judged(before, [toned("F", "F" * 12)], on_tone)
    assert [(gate.check, gate.status, gate.cases.ids) for gate in report.gates] == [
        ("tone", "fail", ("c0",)),
        ("", "pass", ()),
        ("", "pass", ()),
    ]


def test_a_new_case_or_a_new_check_has_nothing_to_regress_from():
    on_tone = rule("max_regressions", 0, check="tone")
    report = judged([toned("PPPP"), "F"], [toned("P"), toned("F"), toned("F")], on_tone, ANY_RATE)
    assert report.gates[0].reason == "No confirmed regression in 1 case."


@either_side
@pytest.mark.parametrize(
    ("lost", "gained", "verdict"), [(5, 15, "pass"), (5, 5, "pass"), (12, 3, "fail")]
)
def test_a_net_drop_sets_gains_against_losses(live, lost, gained, verdict):
    now = [0] * lost + [1] * (25 - lost + gained) + [0] * (25 - gained)
    report = checked([1] * 25 + [0] * 25, now, rule("max_net_drop", 0.01), live=live).report
    assert [(gate.rule, gate.status) for gate in report.gates] == [("max_net_drop", verdict)]
    assert report.gates[0].value == pytest.approx((lost - gained) / 50)


def test_a_net_drop_that_was_bad_luck_holds():
    now = [in_turn(FAIL, PASS) for _ in range(15)] + [1] * 15
    assert checked([1] * 30, now, rule("max_net_drop", 0.01), live=True).verdict == "pass"


@pytest.mark.parametrize(
    ("name", "taking", "unit"),
    [
        ("max_cost_increase", lambda size: {"target_cost": size}, "$"),
        (
            "max_cost_increase",
            lambda n: {"target_cost": None, "usage": Usage(input=int(n * 100))},
            "tokens",
        ),
        ("max_latency_increase", lambda size: {"latency": size}, " s"),
    ],
)
@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.2, "pass"), (1.8, "fail")])
def test_a_rise_of_cost_or_latency_fails_beyond_its_limit(name, taking, unit, factor, verdict):
    rng = random.Random(3)

    def cases(scale):
        return [
            lambda _, n=n: replace(PASS, **taking(scale * n * rng.uniform(0.7, 1.3)))
            for n in range(1, 9)
        ]

    gate = checked(cases(1), cases(factor), rule(name, 0.25), live=True).report.gates[0]
    assert (gate.status, unit in gate.reason) == (verdict, True)


def test_a_cost_that_one_side_lacks_is_unknown():
    gate = judged(stable(), "P", rule("max_cost_increase", 0.25)).gates[0]
    assert (gate.status, "baseline save" in gate.reason) == ("undecided", True)


def test_the_report_says_how_large_a_fall_could_pass_unseen():
    small, large = (judged(stable(n), "P" * n).changes[0].could_miss for n in (50, 1000))
    assert large < 0.02 < 0.08 < small
    assert judged(stable(1000), "P" * 1000, rule("max_drop", 0.1)).changes[0].could_miss > 0.1
    assert judged(stable(), "P", recorded=True).changes[0].could_miss is None


def test_absent_cases_suites_and_targets_are_removed_unless_a_filter_left_them_out():
    before = stable(2) + stable(suite="gone") + stable(target="old")

    def removed(**run):
        changes = judged(before, "P", **run).changes
        return [(each.suite, each.target, each.removed.ids) for each in changes]

    assert removed() == [("s", "t", ("c1",)), ("s", "old", ("c0",)), ("gone", "t", ("c0",))]
    chosen = Selection(suites=("s",), targets=("t",), sample=1)
    assert removed(filtered=1, selection=chosen) == [("s", "t", ())]


@pytest.mark.parametrize("where", [{"id": "other"}, {"suite": "gone"}, {"target": "old"}])
def test_the_file_locks_its_passing_cases(where):
    with pytest.raises(UsageError, match=r"(?s)out of date.*1 passing case.*baseline update"):
        require_gates(Rows("-"), (), saved(stable() + stable(**where)))
    require_gates(Rows("-"), (), saved([*stable(), case("FFFF", **where)]))


def test_a_skipped_case_is_still_there():
    rows = Rows("-")
    rows.run = replace(rows.run, suites=(replace(rows.run.suites[0], skipped_cases={"c1": "why"}),))
    require_gates(rows, (), saved(stable(2)))
    assert evaluate(rows, (), saved(stable(2))).changes[0].removed.count == 0


@pytest.mark.parametrize(
    ("before", "hint"),
    [
        (stable(suite="other"), "its suites are: other"),
        (stable(target="old"), "--baseline base.json@old"),
        (stable(id="other"), "ids of the cases differ"),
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


def test_comparisons_share_the_false_alarms_of_the_run():
    rows = Rows(["P", case("P", suite="other"), case("P", suite="new")])
    assert Gates(rows.run, (), saved(stable() + stable(suite="other"))).read(rows).alpha == 0.005


@pytest.mark.parametrize(
    "chosen", [Selection(models=("t",)), Selection(combos=("t",)), Selection(outputs="a.json")]
)
def test_a_target_from_the_command_line_pairs_with_the_only_or_the_picked_target(chosen):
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
    plain = from_run(Rows("P" * 8), settled=False, source="latest")
    for thresholds in ([], [ANY_RATE], [rule("max_drop", 0), rule("max_regressions", 0)]):
        with pytest.raises(UsageError, match=r"(?s)plain run.*baseline save"):
            require_gates(Rows("-" * 8), thresholds, plain)
    assert evaluate(Rows("F" * 8), [rule("max_drop", 0)], plain).verdict == "fail"
    check = Check(
        random.Random(0),
        [[0] + [1] * 7],
        thresholds=[rule("max_drop", 0)],
        baseline=replace(plain, cases={("s0", "t"): plain.cases["s", "t"]}),
    )
    assert (check.verdict, check.calls < 60) == ("pass", True)


def test_a_plain_run_of_a_recorded_target_knows_its_passing_cases():
    plain = from_run(Rows("PEF", recorded=True), settled=False)
    verdicts = [
        evaluate(Rows(now, recorded=True), (), plain).verdict for now in ("FPF", "PFF", "PPF")
    ]
    assert verdicts == ["fail", "undecided", "pass"]


def test_a_run_in_which_nothing_changed_need_not_pair_with_the_baseline():
    skipped = SuiteInfo(name="s", targets=("t",), cases=0, total=0, skipped="unchanged")
    report = judged(stable(), [], other_suites=[skipped], selection=Selection(changed="main"))
    assert (report.verdict, report.changes) == ("pass", ())


def test_a_target_that_a_filter_left_out_of_one_suite_is_not_removed():
    other = SuiteInfo(name="other", targets=(), cases=1, total=1, filtered_targets=("u",))
    report = judged(stable() + stable(suite="other", target="u"), "P", other_suites=[other])
    assert [each.suite for each in report.changes] == ["s"]


@pytest.mark.parametrize("side", [*benchmark.SIDES, "format 1"])
def test_the_simulation_catches_falls_without_crying_wolf(side):
    def reds(change):
        rng = random.Random(5)
        checks = (benchmark.trial(rng, simulation.steady, side, change) for _ in range(20))
        return sum(check.verdict != "pass" for check in checks)

    assert reds(simulation.unchanged) <= 1
    assert reds(simulation.best(0, 0)) == 20
    assert reds(simulation.best(0.1, 0.5)) >= (0 if side == "format 1" else 16)


@pytest.mark.parametrize(
    ("old", "new"), [(0.05, 0.05), (0.5, 0.5), (0.9, 0.9), (0.99, 0.99), (0.5, 0.8)]
)
def test_no_bet_gains_on_average_unless_the_case_fell(old, new):
    def chance(passed, asked, rate):
        return comb(asked, passed) * rate**passed * (1 - rate) ** (asked - passed)

    shares = (1.0,) * 6
    outcomes = [
        (chance(before, 16, old) * chance(now, 8, new), falls.Sides(before, 16, now, 8))
        for before in range(17)
        for now in range(9)
    ]
    lose, win = old * (1 - new), new * (1 - old)
    for kind in range(6):
        for bets in (falls._stored_bets, falls._dealt):
            assert sum(p * exp(bets(sides, shares)[kind]) for p, sides in outcomes) <= 1 + 1e-9
        pairs = (
            chance(lost, 6, lose / (lose + win))
            * exp(falls._bets(falls.Sides(1, 1, 0, 1), lost, 6 - lost, shares)[kind])
            for lost in range(7)
        )
        assert sum(pairs) <= 1 + 1e-9
