import json

import pytest
from msgspec.structs import replace

from evalrun.analysis.diff import both_ways, compare
from evalrun.analysis.scores import summarize
from evalrun.core.calls import Usage
from evalrun.core.errors import UsageError
from evalrun.core.plan import Selection
from evalrun.core.results import Outcome
from evalrun.gates.baselines import BaselineRows
from evalrun.reports.diff import pair_findings
from tests.analysis.rows import Rows, case, many, saved


def targets(*names, suite="s"):
    return [case("P", suite=suite, target=name) for name in names]


def matched(a, b, **picks):
    return [(p.suite, p.target_a, p.target_b, p.paired) for p in compare(a, b, **picks)]


def test_gsm8k_gives_the_published_figures(gsm8k):
    with (gsm8k / "solutions.jsonl").open(encoding="utf-8") as lines:
        data = [json.loads(line) for line in lines]
    models = ("175b_verification", "6b_verification", "175b_finetuning")
    rows = Rows(case("FP"[row[m]["is_correct"]], target=m) for m in models for row in data)
    assert summarize(rows).scores[0].interval == pytest.approx((0.5356, 0.5891), abs=5e-5)
    (pair,) = compare(rows, rows, target_a=models[1], target_b=models[2])
    assert (pair.paired, pair.regressed.count, pair.fixed.count) == (1319, 209, 152)
    assert (round(pair.delta, 4), round(pair.standard_error, 5)) == (-0.0432, 0.01436)
    assert (round(pair.p_value, 5), pair.real_drop) == (0.00315, True)
    (pair,) = compare(rows, rows, target_a=models[2], target_b=models[0])
    assert (pair.regressed.count, pair.fixed.count, pair.real_drop) == (76, 360, False)


@pytest.mark.parametrize("side", [Rows, lambda cases: BaselineRows(saved(cases))])
def test_cases_pair_by_id_and_other_changes_are_listed_apart(side):
    names = ["same", "broke", "edited", "regraded", "down", "unasked", "a gone", "z gone"]
    a = side(
        [*(case("P", id=name) for name in names), case("F", id="mended"), case("E", id="was down")]
    )
    b = [
        case("P", id="mended"),
        case("F", id="new"),
        case("F", "P", id="broke"),
        case("F", id="edited", input_hash="x"),
        case("F", id="regraded", grading_hash="x"),
        case("E", id="down"),
        case("-", id="unasked"),
        case("P", id="was down"),
        case("P", id="same"),
    ]
    (pair,) = compare(a, Rows(b))
    assert (pair.regressed.ids, pair.fixed.ids) == (("broke",), ("mended",))
    assert (pair.added.ids, pair.removed.ids) == (("new",), ("a gone", "z gone"))
    assert (pair.changed.ids, pair.regraded) == (("edited", "regraded"), 1)
    assert pair.errored.ids == ("down", "unasked", "was down")
    assert (pair.paired, pair.delta, pair.p_value) == (3, 0, 1)


def test_filtered_cases_are_neither_removed_nor_added():
    whole, some = Rows("PP"), Rows("P", filtered=1)
    assert compare(whole, some)[0].removed.count == compare(some, whole)[0].added.count == 0


def test_with_repeats_the_case_is_the_unit():
    (pair,) = compare(Rows(["P" * 10] * 20), Rows(["F" * 10, "PPPPPPPPPE", *["P" * 10] * 18]))
    assert (pair.pass_rate_a, pair.pass_rate_b, pair.delta) == (1, 0.95, -0.05)
    assert (pair.regressed.count, pair.p_value, pair.real_drop) == (1, 1, False)


def test_a_real_drop_is_beyond_chance_across_all_pairs():
    other = many(1, "P", suite="other")
    assert compare(Rows("P" * 7), Rows([*"F" * 7, *other]))[0].real_drop
    assert not compare(Rows([*"P" * 7, *other]), Rows([*"F" * 7, *other]))[0].real_drop


def test_with_no_case_in_common_there_are_no_statistics():
    (pair,) = compare(Rows([case("P", id="a")]), Rows([case("F", id="b")]))
    assert (pair.delta, pair.interval, pair.p_value, pair.real_drop) == (None, None, None, False)


def test_targets_pair_by_name_or_as_the_only_or_picked_ones():
    x, y, both = Rows(targets("x")), Rows(targets("y")), Rows(targets("x", "y"))
    assert matched(both, both) == [("s", "x", "x", 1), ("s", "y", "y", 1)]
    assert matched(x, y) == matched(both, y, target_a="x") == [("s", "x", "y", 1)]
    assert matched(both, both, target_b="y") == [("s", "y", "y", 1)]


def test_a_suite_or_target_that_one_side_lacks_is_listed_unless_it_was_filtered():
    a = Rows(targets("x", "y") + targets("x", suite="gone"))
    pairs = compare(a, Rows(targets("x") + targets("x", suite="new")))
    assert [(p.suite, p.target_a, p.added.count, p.removed.count) for p in pairs] == [
        ("s", "x", 0, 0),
        ("s", "y", 0, 1),
        ("gone", "x", 0, 1),
        ("new", "x", 1, 0),
    ]
    narrow = Rows(targets("x"), selection=Selection(suites=("s",), targets=("x",)))
    assert matched(a, narrow) == [("s", "x", "x", 1)]


@pytest.mark.parametrize(
    ("b", "picks", "message"),
    [
        (targets("z"), {}, "REF@target: evalrun diff r1@x r2@z"),
        (targets("x", suite="other"), {}, "no suite in common"),
        (targets("large"), {"target_b": "larg"}, "did you mean 'large'"),
    ],
)
def test_sides_that_do_not_pair_are_refused(b, picks, message):
    with pytest.raises(UsageError, match=message):
        compare(Rows(targets("x", "y")), Rows(b, id="r2"), **picks)


def test_sides_may_differ_in_repeats():
    (pair,) = compare(Rows(["PF", "PF", "PF"]), Rows(["PPFF", "PFFF", "PPPF"]))
    assert (pair.regressed.ids, pair.fixed.ids, pair.delta) == (("c1",), ("c2",), 0)


def test_an_edited_input_is_not_a_change_of_grading():
    (pair,) = compare(Rows("P"), Rows([case("P", input_hash="x")]))
    assert (pair.changed.count, pair.regraded) == (1, 0)


def test_picking_a_target_does_not_make_the_others_added_or_removed():
    a, b = Rows(targets("x", "y") + targets("y", suite="other")), Rows(targets("x", "y"))
    assert matched(a, b, target_b="x") == matched(b, a, target_a="x") == [("s", "x", "x", 1)]


def test_a_baseline_can_be_scored_like_a_run():
    (score,) = summarize(BaselineRows(saved(["PPF", "PPP"]))).scores
    assert (score.repeats, score.total, score.passed, score.errors) == (3, 6, 5, 0)


def test_cost_tokens_and_times_are_compared_where_both_sides_know_them():
    def took(cost, tokens, latency):
        usage = tokens and Usage(input=tokens - 10, output=10)
        return Outcome("pass", target_cost=cost, usage=usage, latency=latency, first_token=0.05)

    a = Rows([case([took(0.01, 100, 0.1)]), case([took(9.0, None, 0.3)]), case([took(5, 50, 5)])])
    b = Rows([case([took(0.03, 90, 1.2)]), case([took(None, 7000, 2.0)]), case("E")])
    (pair,) = compare(a, b)
    assert list(pair_findings(pair))[:2] == [
        "s on t: the same cases pass.",
        "  For each result: cost $0.01 -> $0.03 (3.0x), tokens 100 -> 90 (-10%), "
        "latency 200ms -> 1.6s (8.0x), first token 50ms on both sides",
    ]


def test_one_reading_gives_two_targets_either_way_round():
    sides = {"a": ["PP"] * 12 + ["FP", "FF", "EE"], "b": ["FF"] * 11 + ["PP"] * 4}
    rows = Rows(case(asks, target=name) for name, cases in sides.items() for asks in cases)
    (there,), (back,) = both_ways(rows, "a", "b")
    (direct,) = compare(rows, rows, target_a="b", target_b="a")
    assert (there,) == compare(rows, rows, target_a="a", target_b="b")
    assert replace(back, interval=None) == replace(direct, interval=None)
    assert back.interval == pytest.approx(direct.interval)
    assert (there.real_drop, back.real_drop) == (True, False)


def test_a_renamed_target_pairs_by_its_settings_unless_two_share_them():
    def run(**fingerprints):
        rows = Rows(targets(*fingerprints))
        named = (replace(each, fingerprint=fingerprints[each.name]) for each in rows.run.targets)
        rows.run = replace(rows.run, targets=tuple(named))
        return rows

    found = matched(run(a="1", b="2"), run(y="2", x="1"))
    assert found == [("s", "a", "x", 1), ("s", "b", "y", 1)]
    with pytest.raises(UsageError, match="no target pairs up"):
        matched(run(a="1", b="1"), run(x="1", y="1"))
