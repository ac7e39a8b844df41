import csv
import io

from tests.support.server import chat


def cases_of(*texts):
    return [{"id": text, "input": text, "expect": [{"contains": "good"}]} for text in texts]


def test_json_has_every_promised_field_even_at_its_default(project):
    project.evalfile(
        {"targets": {"app": "echo"}, "suites": {"s": {"cases": cases_of("good", "bad")}}}
    )
    report = project.json("check")
    assert (report["run"]["status"], report["verdict"]) == ("completed", "fail")
    counts = {"total": 2, "passed": 1, "failed": 1, "errors": 0, "pass_rate": 0.5, "cost": 0}
    assert report["scores"][0].items() >= counts.items()
    assert report["gates"][0].keys() >= {
        "suite",
        "target",
        "rule",
        "limit",
        "value",
        "status",
        "reason",
    }

    first, second = project.json("results", "latest")
    expected = {"case": "good", "name": "", "repeat": 0, "output": "good", "served_by": None}
    assert first.items() >= expected.items()
    assert second["checks"][0].items() >= {"name": "contains", "status": "fail", "score": 0}.items()

    (pair,) = project.json("diff", "latest", "latest")["pairs"]
    assert [pair[name] for name in ("regressed", "fixed", "added", "removed", "changed")] == [0] * 5
    (listed,) = project.json("list")
    assert (listed["id"], listed["pass_rate"]) == (report["run"]["id"], 0.5)


def test_an_unknown_cost_never_reads_as_free(project, serve):
    target = {"provider": "openai", "model": "m", "base_url": serve().url}
    project.evalfile({"targets": {"app": target}, "suites": {"s": {"cases": cases_of("good")}}})
    out = project.run("check").out
    assert "cost unknown" in out
    assert "$0" not in out
    assert project.json("list")[0]["cost"] is None
    (row,) = csv.DictReader(io.StringIO(project.run("results", "latest", "--format", "csv").out))
    assert row["cost"] == ""


def test_target_and_judge_are_priced_apart_and_a_passing_reason_is_shown(project, serve):
    def priced(reply, dollars):
        url = serve(lambda call: chat(reply, usage=(1000, 0))).url
        price = {"input": dollars, "output": 0}
        return {"provider": "openai", "model": "m", "base_url": url, "price": price}

    project.evalfile(
        {
            "targets": {"app": priced("Hello.\nHow can I help?", 20)},
            "judge": priced('{"reason": "It greets.", "pass": true}', 500),
            "suites": {"s": {"cases": [{"input": "Hi", "expect": [{"judge": "Is polite."}]}]}},
        }
    )
    out = project.run("check").out
    assert "cost: target $0.02, judges $0.50\n" in out
    assert "2 calls, 1,000 tokens, 1,000 judge tokens, $0.52" in out
    detail = project.run("results", "latest", "--detail").out
    assert "  answer:\n    | Hello.\n    | How can I help?\n" in detail
    assert "It greets." in detail


def test_diff_does_not_blame_the_target_for_a_changed_check(project):
    for wanted in ("good", "better"):
        case = {"id": "a", "input": "good", "expect": [{"contains": wanted}]}
        project.evalfile({"targets": {"app": "echo"}, "suites": {"s": {"cases": [case]}}})
        project.run("run")
    out = project.run("diff", "latest~1", "latest").out
    assert "1 with changed grading, not compared: a\n" in out
    assert "REGRESSED" not in out


def test_an_ascii_console_changes_neither_the_exit_code_nor_the_json(project):
    project.evalfile({"targets": {"app": "echo"}, "suites": {"s": {"cases": cases_of("雪")}}})
    console = {"PYTHONIOENCODING": "cp1252", "PYTHONUTF8": "0", "LC_ALL": "C"}
    ran = project.run("check", env=console)
    assert (ran.code, ran.out.splitlines()[-1]) == (1, "FAILED: the gate failed.")
    assert project.json("results", "latest", env=console)[0]["output"] == "雪"


def test_a_failed_turn_is_shown_with_its_own_input_and_answer(project):
    turns = [{"input": text, "expect": [{"contains": "good"}]} for text in ("good", "bad", "good!")]
    project.evalfile({"targets": {"app": "echo"}, "suites": {"s": {"cases": [{"turns": turns}]}}})
    out = project.run("check").out
    assert "  input:  'bad' (turn 2)\n" in out
    assert "    actual:   'bad'\n" in out
    assert "good!" not in out


def test_a_failed_check_always_has_a_reason(project):
    suite = {"cases": [{"input": "a", "expect": [{"exact": "b"}]}]}
    project.evalfile({"targets": {"app": "echo"}, "suites": {"s": suite}})
    project.run("run")
    assert project.json("results")[0]["checks"][0]["reason"] == "expected exactly 'b'"
