import pytest

import evalrun
from tests.checks.support import grade

LABELS = {"options": ["fraud", "not fraud", "spam"]}


@pytest.mark.parametrize(
    ("written", "answer", "status", "given"),
    [
        ({"class": "fraud"}, ' "Fraud."\n', "pass", "Fraud"),
        ({"class": "fraud"}, "**Label:** `fraud`", "pass", "fraud"),
        ({"class": "fraud"}, "not fraud", "fail", "not fraud"),
        ({"class": "fraud"}, "", "fail", ""),
        ({"class": "fraud"}, "fraud " * 30, "fail", ""),
        ({"class": "C"}, "C++", "fail", "C++"),
        ({"class": "*"}, "*", "pass", "*"),
        ({"class": "fraud", **LABELS}, "This one is fraud, I think.", "pass", "fraud"),
        ({"class": "fraud", **LABELS}, "Not fraud.", "fail", "not fraud"),
        ({"class": "fraud", **LABELS}, "fraud or spam", "fail", ""),
        ({"class": "fraud", "extract": {"json": "kind"}}, '{"kind": "spam"}', "fail", "spam"),
        ({"class": "fraud", "extract": {"json": "kind"}}, "fraud", "fail", ""),
    ],
)
def test_the_label_that_an_answer_gives(written, answer, status, given):
    [result] = grade([written], answer).checks
    assert (result.status, result.labels) == (status, (written["class"], given))


def test_named_checks_have_metrics_and_gates_of_their_own(project):
    rows = [("a", "x", "A", "x"), ("b", "x", "b", "y"), ("b", "y", "b", "y")]
    cases = [
        {
            "input": f'{{"team": "{given_team}", "mood": "{given_mood}", "n": {n}}}',
            "expect": [
                {"class": team, "name": "team", "extract": {"json": "team"}},
                {"all": [{"class": mood}], "name": "mood", "extract": {"json": "mood"}},
            ],
        }
        for n, (team, mood, given_team, given_mood) in enumerate(rows)
    ]
    thresholds = [
        {"check": "team", "min_macro_f1": 1},
        {"check": "mood", "min_recall": {"x": "51%"}},
    ]
    project.evalfile(
        {"targets": {"t": "echo"}, "suites": {"s": {"cases": cases}}, "thresholds": thresholds}
    )
    report = project.json("check")
    assert [(gate["class"], gate["status"]) for gate in report["gates"][:2]] == [
        ("", "pass"),
        ("x", "fail"),
    ]
    team, mood = (check["classes"] for check in report["scores"][0]["checks"])
    assert team == report["scores"][0]["classes"] and team["macro_f1"] == 1
    assert mood["confusion"] == {"x": {"x": 1, "y": 1}, "y": {"y": 1}}
    assert mood["per_class"][1] == {
        "class": "y",
        "precision": 0.5,
        "recall": 1,
        "f1": 2 / 3,
        "support": 1,
    }


@pytest.mark.parametrize(
    ("other", "verdict"),
    [({"length": {"min": 9}}, "fail"), ({"length": {"min": 9}, "gate": False}, "pass")],
)
def test_a_rule_on_classes_leaves_no_other_check_ungated(project, other, verdict):
    cases = [{"input": given, "expect": [{"class": "a"}, other]} for given in "ab"]
    suites, thresholds = {"s": {"cases": cases}}, [{"min_macro_f1": 0.5}]
    path = project.evalfile({"targets": {"t": "echo"}, "suites": suites, "thresholds": thresholds})
    assert evalrun.check(path).verdict == verdict
