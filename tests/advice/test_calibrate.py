"""`calibrate` on a file of labelled answers."""

import pytest

from tests.support.judging import judged_by, likes_please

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
