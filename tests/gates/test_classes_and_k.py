"""The rules on classes, on k asks and on the first token."""

import itertools
import json
import random
import time

import pytest

from evalrun.analysis.scores import summarize
from evalrun.core.errors import UsageError
from evalrun.core.results import Outcome
from evalrun.gates.verdict import evaluate, require_gates
from tests.analysis.rows import ERROR, Rows, case, rule
from tests.support.server import Reply


def labelled(expected, given, name=""):
    """`given` is None for an error."""
    status = "pass" if given == expected else "fail"
    outcome = ERROR if given is None else Outcome(status, classes=((name, expected, given),))
    return case([outcome], classes=((name, expected),))


def judged(cases, *thresholds, **run):
    return evaluate(Rows(cases, **run), thresholds, None)


def test_class_metrics_agree_with_scikit_learn():
    from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

    rng = random.Random(1)
    for _ in range(60):
        names = "abcdef"[: rng.randint(2, 6)]
        truth = [*"ab", *rng.choices(names, k=rng.randint(0, 40))]
        given = [t if rng.random() < 0.5 else rng.choice([*names, "junk", ""]) for t in truth]
        found = summarize(Rows(map(labelled, truth, given))).scores[0].classes
        labels = sorted(set(truth))
        theirs = precision_recall_fscore_support(truth, given, labels=labels, zero_division=0)
        for field, column in zip(("precision", "recall", "f1", "support"), theirs, strict=True):
            assert [getattr(c, field) for c in found.per_class] == pytest.approx(list(column))
        assert found.macro_f1 == pytest.approx(theirs[2].mean())
        matrix = [[found.confusion[a].get(b, 0) for b in labels] for a in labels]
        assert matrix == confusion_matrix(truth, given, labels=labels).tolist()


def test_a_gate_is_decided_exactly_when_no_grade_of_the_errors_could_change_it():
    rng, seen = random.Random(2), set()
    for _ in range(150):
        truth = [*"abc", *rng.choices("abc", k=6)]
        given = [t if rng.random() < 0.75 else rng.choice("abc") for t in truth]
        lost = rng.sample(range(9), 2)
        name = rng.choice(["min_macro_f1", "min_recall", "min_precision"])
        limit = rule(name, rng.choice([0.4, 0.5, 0.6, 0.75]), label="a" * (name != "min_macro_f1"))
        verdicts = []
        for fill in [(None, None), *itertools.product("abc?", repeat=2)]:
            given[lost[0]], given[lost[1]] = fill
            verdicts.append(judged(map(labelled, truth, given), limit).verdict)
        with_errors, *possible = verdicts
        assert with_errors == (possible[0] if len(set(possible)) == 1 else "undecided")
        seen.add(with_errors)
    assert len(seen) == 3


def test_max_error_rate_takes_errors_out_of_the_class_gates():
    cases = [labelled("a", "a")] * 4 + [labelled("a", None)]
    recall = rule("min_recall", 1, label="A")
    assert judged(cases, recall).verdict == "undecided"
    assert judged(cases, recall, rule("max_error_rate", 0.2)).verdict == "pass"
    assert judged(cases, recall, rule("max_error_rate", 0.1)).verdict == "undecided"


def test_a_class_rule_leaves_other_cases_to_their_default():
    assert judged([labelled("a", "a"), "F"], rule("min_macro_f1", 0.5)).verdict == "fail"


@pytest.mark.parametrize(
    ("cases", "threshold", "message"),
    [
        ([labelled("fraud", "ok")], rule("min_recall", 1, label="fruad"), "did you mean 'fraud'"),
        (["P"], rule("min_macro_f1", 1), "needs a class check"),
        ([labelled("a", "a", "x"), labelled("a", "a", "y")], rule("min_macro_f1", 1), "several"),
        (["PP"], rule("min_pass_at_k", 1, k=3), "k is 3, but a case is asked 2 times"),
    ],
)
def test_a_rule_that_cannot_apply_is_refused_before_any_call(cases, threshold, message):
    with pytest.raises(UsageError, match=message):
        require_gates(Rows(cases), [threshold], None)


def test_a_class_that_a_filter_left_out_is_skipped():
    report = judged([labelled("a", "a")], rule("min_recall", 1, label="b"), filtered=1)
    assert [gate.status for gate in report.gates] == ["skipped"]


@pytest.mark.parametrize(
    ("cases", "name", "k", "limit", "verdict"),
    [
        (["PFF"], "min_pass_at_k", 3, 1, "pass"),
        (["PFF"], "min_pass_at_k", 2, 2 / 3, "pass"),
        (["PFF"], "min_pass_at_k", 2, 0.67, "fail"),
        (["PPF", "PPP"], "min_pass_all_k", 2, 2 / 3, "pass"),
        (["PPF", "PPP"], "min_pass_all_k", 3, 0.51, "fail"),
        (["PPE"], "min_pass_all_k", 3, 1, "undecided"),
        (["PF-"], "min_pass_all_k", 3, 1, "fail"),
        (["PE-"], "min_pass_at_k", 3, 1, "pass"),
        (["FFE"], "min_pass_at_k", 3, 1, "undecided"),
    ],
)
def test_rules_on_k_asks(cases, name, k, limit, verdict):
    assert judged(cases, rule(name, limit, k=k)).verdict == verdict


@pytest.mark.parametrize(
    ("first_token", "verdict"), [(0.5, "pass"), (0.501, "fail"), (None, "undecided")]
)
def test_the_first_token_is_held_to_its_own_limit(first_token, verdict):
    cases = [case([Outcome("pass", latency=9, first_token=first_token)])]
    assert judged(cases, rule("max_p95_first_token", 0.5)).verdict == verdict


def test_a_streams_first_token_is_its_first_text_and_not_its_opening_event(project, serve):
    def events():
        for delta, end in (
            ({"role": "assistant", "content": ""}, None),
            ({"content": "a"}, "stop"),
        ):
            yield f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': end}]})}\n\n"
            time.sleep(0.2)
        yield "data: [DONE]\n\n"

    server = serve(
        lambda call: Reply(chunks=events(), headers={"content-type": "text/event-stream"})
    )
    target = {"provider": "vllm", "model": "m", "base_url": server.url, "stream": True}
    suites = {"s": {"cases": [{"input": "q", "expect": [{"exact": "a"}]}]}}
    limits = [{"max_p95_first_token": limit} for limit in ("150ms", "1m")]
    project.evalfile({"targets": {"t": target}, "suites": suites, "thresholds": limits})
    gates = project.json("check")["gates"]
    verdicts = [gate["status"] for gate in gates if gate["rule"] == "max_p95_first_token"]
    assert sorted(verdicts) == ["fail", "pass"]
