"""`lint`."""

import pytest

from tests.support.judging import judged_by


def test_lint_names_each_weak_case_and_calls_no_model(project, serve):
    server = serve(lambda call: '{"reason": "anything goes", "pass": true}')
    checks = {
        "sound": {"exact": "Lima"},
        "sum": {"number": 4},
        "city": {"contains": "Oslo"},
        "echoes": {"contains": "capital"},
        "negative": {"not": {"contains": "capital"}},
        "refuses": {"refusal": True},
        "judged": {"judge": "Is right."},
    }
    cases = [{"id": id, "input": "Which capital?", "expect": [c]} for id, c in checks.items()]
    target = {"provider": "openai", "model": "m", "base_url": "${UNSET_URL}"}
    project.evalfile(judged_by(server, targets={"t": target}, suites={"s": {"cases": cases}}))
    ran = project.run("lint", "--format", "json")
    assert (ran.code, server.calls) == (1, [])
    assert ran.json == [
        {"suite": "s", "case": "echoes", "passes_on": ["echo"]},
        {"suite": "s", "case": "negative", "passes_on": ["empty", "refusal", "other"]},
    ]
    assert "Not linted: judge in 1 case of s" in ran.err
    assert "2 of 7 cases" in project.run("lint").out
    last = project.json("lint", "--with-judge")[-1]
    assert (last["case"], len(last["passes_on"])) == ("judged", 4)


@pytest.mark.parametrize("source", ["recorded", "stored"])
def test_lint_tries_real_answers_but_not_those_of_the_same_class(project, source):
    rows = [("Sure: yes", "yes")] * 5 + [("Sure: no", "no")] * 2 + [("Sure: maybe", "Sure")]
    project.write("c.json", [{"id": n, "said": a, "want": w} for n, (a, w) in enumerate(rows)])
    project.write("app.py", "def answer(prompt, vars): return vars['said']")
    target = {"provider": "python", "function": "app.py:answer"}
    if source == "recorded":
        target = {"provider": "recorded", "output": "{{ said }}"}
    suite = {"cases": "c.json", "prompt": "Well?", "expect": [{"contains": "{{ want }}"}]}
    project.evalfile({"targets": {"t": target}, "suites": {"s": suite}})
    if source == "stored":
        assert project.run("lint").code == 0
        assert project.run("run").code == 0
    found = {one["case"]: one["passes_on"] for one in project.json("lint")}
    assert found["7"] == ["other"]
    assert "0" not in found


def test_lint_needs_no_evalfile_for_a_built_in_suite(project):
    assert project.run("lint", "golden-set").code in (0, 1)
