"""Checks through the installed command, and the commands built on them."""

import json
import re

import pytest

from tests.support.server import Reply


def section(call, name="answer"):
    return re.search(rf"<({name}-\w+)>\n(.*?)\n</\1>", call.prompt, re.S)[2]


def likes_please(call):
    return json.dumps({"reason": "as read", "pass": "please" in section(call)})


def judged_by(server, **evalfile):
    judge = {"provider": "openai", "model": "m", "base_url": server.url, "retries": 0}
    suites = {"s": {"cases": [{"input": "hi", "expect": [{"exact": "hi"}]}]}}
    return {"targets": {"t": "echo"}, "judge": judge, "suites": suites, **evalfile}


def test_a_judge_that_is_mostly_down_gives_no_verdict(project, serve):
    server = serve(lambda c: likes_please(c) if "please" in section(c) else Reply("down", 503))
    cases = [{"input": text} for text in ("a", "b", "please")]
    suite = {"expect": [{"judge": "Is polite to {{ input }}."}], "cases": cases}
    project.evalfile(judged_by(server, suites={"s": suite}))
    ran = project.run("check", "--format", "json")
    score = ran.json["scores"][0]
    assert (ran.code, score["passed"], score["failed"], score["errors"]) == (3, 1, 0, 2)
    assert any("Is polite to please." in call.prompt for call in server.calls)


def test_an_installed_package_adds_a_check(project):
    project.write(
        "site/rhymes.py",
        """
        def check(answer, value, letters=2):
            return answer[-letters:] == value[-letters:]
        check.schema = {"value": {"type": "string"}, "options": {"letters": {"type": "integer"}}}
        """,
    )
    project.write("site/rhymes-1.dist-info/METADATA", "Name: rhymes\nVersion: 1\n")
    project.write(
        "site/rhymes-1.dist-info/entry_points.txt", "[evalrun.checks]\nrhymes_with = rhymes:check\n"
    )
    cases = [{"input": "cat", "expect": [{"rhymes_with": "hat", "letters": n}]} for n in (2, 3)]
    project.evalfile({"targets": {"t": "echo"}, "suites": {"s": {"cases": cases}}})
    (score,) = project.json("run", env={"PYTHONPATH": str(project.folder / "site")})["scores"]
    assert (score["passed"], score["failed"]) == (1, 1)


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


LABELS = [("please", "pass")] * 4 + [("no", "fail")] * 3 + [("please go", "No"), ("ok", "TRUE")]


@pytest.mark.parametrize("name", ["labels.csv", "labels.yaml"])
def test_calibrate_counts_both_kinds_of_mistake(project, serve, name):
    project.evalfile(judged_by(serve(likes_please)))
    project.write("labels.csv", "output,label\n" + "".join(f"{a},{b}\n" for a, b in LABELS))
    project.write("labels.yaml", "".join(f"- {{output: {a}, label: {b}}}\n" for a, b in LABELS))
    found = project.json("calibrate", name, "--rubric", "Is polite.")
    rates = [found[key]["rate"] for key in ("agreement", "false_passes", "false_fails")]
    assert rates == pytest.approx([7 / 9, 1 / 4, 1 / 5])
    assert found["kappa"] == pytest.approx(0.55)
    assert [one["output"] for one in found["disagreements"]] == ["please go", "ok"]
    assert "FALSE PASS row 8" in project.run("calibrate", name, "--rubric", "Is polite.").out


def test_calibrate_refuses_a_bad_label_before_any_call_and_keeps_errors_apart(project, serve):
    server = serve(lambda call: "hmm")
    project.evalfile(judged_by(server))
    project.write("l.csv", "output,label,rubric\na,pass,Kind\nb,maybe,Kind\n")
    ran = project.run("calibrate", "l.csv")
    assert (ran.code, server.calls) == (2, [])
    assert "l.csv:3: error: 'maybe' is not a label" in ran.err
    project.write("l.csv", "output,label,rubric\na,fail,Kind\n")
    ran = project.run("calibrate", "l.csv", "--format", "json")
    assert (ran.code, ran.json["errors"], ran.json["agreement"]["rate"]) == (3, 1, None)


def test_a_judges_replies_outside_a_run_are_kept_until_they_are_pruned(project, serve):
    server = serve(likes_please)
    project.evalfile(judged_by(server))
    project.write("l.csv", "output,label,rubric\nplease,pass,Kind\nno,fail,Kind\n")

    def calls_after(*flags):
        assert project.json("calibrate", "l.csv", *flags)["agreement"]["rate"] == 1
        return len(server.calls)

    assert [calls_after(), calls_after("--cache"), calls_after()] == [2, 2, 4]
    project.run("run", "golden-set", "--model", "echo")
    assert "Removed 1 run" in project.run("prune", "--keep", 0).out
    assert calls_after("--cache") == 6


def likes_long(call):
    longer = len(section(call, "first")) > len(section(call, "second"))
    return json.dumps({"reason": "longer", "winner": "first" if longer else "second"})


@pytest.mark.parametrize(
    ("respond", "counts", "rate", "code"),
    [
        (likes_long, [7, 0, 1, 0], 0.5 / 8, 1),
        (lambda call: '{"reason": "it came first", "winner": "first"}', [0, 0, 8, 0], 0.5, 0),
        (lambda call: '{"winner": "both"}', [0, 0, 1, 7], 0.5, 3),
    ],
)
def test_prefer_needs_a_win_in_both_orders(project, serve, respond, counts, rate, code):
    server = serve(respond)
    project.write("c.json", [{"input": f"q{n}", "a": "x" * (n + 1), "b": "x"} for n in range(8)])
    targets = {side: {"provider": "recorded", "output": f"{{{{ {side} }}}}"} for side in "ab"}
    suite = {"cases": "c.json", "expect": [{"contains": "x"}]}
    project.evalfile(judged_by(server, targets=targets, suites={"s": suite}))
    project.run("run")
    command = ("diff", "latest@a", "latest@b", "--prefer", "Is thorough.", "--exit-code")
    ran = project.run(*command, "--format", "json")
    (pair,) = ran.json["prefer"]["pairs"]
    assert [pair[key] for key in ("wins_a", "wins_b", "ties", "errored")] == counts
    assert (pair["win_rate"], ran.code, ran.json["pairs"][0]["paired"]) == (rate, code, 8)
    assert len(server.calls) == (28 if code == 3 else 14)
    assert "B's win rate" in project.run(*command).out


@pytest.mark.live
def test_a_real_model_judges_and_embeds(project, live_url):
    model = {"provider": "openai", "model": "local", "base_url": live_url}
    text = "Paris is the capital of France."
    expect = [
        {"judge": "Names a city.", "sees": [], "name": "judged"},
        {"similar": text, "name": "same"},
        {"similar": "7 8 9 10", "name": "other"},
    ]
    project.evalfile(
        {
            "targets": {"t": "echo"},
            "judge": {**model, "params": {"temperature": 0, "max_tokens": 200}},
            "embedder": model,
            "suites": {"s": {"cases": [{"input": text, "expect": expect}]}},
        }
    )
    project.run("run")
    judged, same, other = project.json("results", "latest")[0]["checks"]
    assert judged["status"] in ("pass", "fail"), judged["reason"]
    assert judged["reason"]
    assert same["score"] == pytest.approx(1, abs=0.01)
    assert other["score"] < same["score"]
