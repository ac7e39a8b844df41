"""What `check` says of errors, regressions and an early stop."""

import csv
import re

from tests.support.evalfiles import model, outcomes, questions, service
from tests.support.server import Reply


def test_a_wrong_answer_path_is_one_error_however_the_replies_differ(project, serve):
    server = serve(lambda call: Reply(body={"text": call.json["q"]}))
    service(project, server, answer="txet")
    out = project.run("check").out
    assert out.count("finds nothing in the reply") == 1
    assert "cases: a (First), b, c" in out


def test_an_outage_shows_no_rate_and_no_all_clear(project, serve):
    replies = [Reply(body={"text": "fine"})]
    service(project, serve(lambda call: replies[-1]), more="baseline: base.json")
    saved = project.run("baseline", "save").out
    assert saved.endswith("\n\nSaved base.json: 3 stable, 0 flaky, 0 failing. Commit it.\n")
    assert "DONE" not in saved
    assert "cost" not in saved
    replies.append(Reply(status=503))
    out = project.run("check").out
    assert "pass rate" not in out
    assert "no confirmed regression" not in out
    assert out.count("Gate undecided") == 1
    assert out.endswith("UNDECIDED: neither gate could be decided.\n")


def test_regressions_are_told_once_but_stay_two_gates_for_programs(project, serve):
    replies = [Reply(body={"text": "fine"})]
    service(project, serve(lambda call: replies[-1]), more="baseline: base.json")
    project.run("baseline", "save")
    replies.append(Reply(body={"text": "poor"}))
    out = project.run("check", "--markdown", "r.md", env={"GITHUB_ACTIONS": "true"}).out
    assert out.count("\nGate failed: s on app, max_regressions and max_drop (default)\n") == 1
    assert "for certain" not in out + (project.folder / "r.md").read_text("utf-8")
    assert [gate["status"] for gate in project.json("get")["gates"]] == ["fail", "fail"]


def test_cases_that_an_early_stop_saved_are_counted(project):
    project.write("rows.csv", "input\n" + "".join(f"q{n}\n" for n in range(3000)))
    project.evalfile("""
        targets: {a: echo}
        suites: {s: {cases: rows.csv, expect: [{contains: q}]}}
        thresholds: [{min_pass_rate: 20%}]
    """)
    out = project.run("check", "--early-stop").out
    saved = project.json("get")["scores"][0]["not_asked"]
    assert saved > 0
    assert f"0 errors, {saved:,} cases not asked" in out
    assert "| not asked |" in project.run("get", "--format", "markdown").out
    [row] = csv.DictReader(project.run("get", "--format", "csv").out.splitlines())
    assert row["not_asked"] == str(saved)


def test_a_green_verdict_counts_what_it_tolerated(project, serve):
    project.evalfile(outcomes(18, 0, 2, thresholds=[{"min_pass_rate": 0.5}]))
    assert project.run("check", "-q").out == "PASSED: the gate held, with 2 tolerated errors.\n"
    target = model(serve(), price={"input": 1000, "output": 1000}, concurrency=1)
    project.evalfile(questions(40, target, thresholds=[{"min_pass_rate": 0.01}]))
    out = project.run("check", "-q", "--budget", "0.1").out
    assert re.search(r"PASSED: the gate held, with \d+ missing results.\n$", out)
