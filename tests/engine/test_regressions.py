import time
from collections import Counter

import pytest

from tests.support.evalfiles import counts, model, questions
from tests.support.server import Reply

BASELINE = "evalrun.baseline.json"


@pytest.fixture
def server(project, serve):
    """Ten cases, of which the last always fails, with a saved baseline."""
    server = serve(lambda call: "no" if call.prompt == "q9" else call.prompt)
    project.evalfile(questions(10, model(server), baseline=BASELINE))
    assert project.run("baseline", "save").code == 0
    assert Counter(call.prompt for call in server.calls) == {f"q{n}": 16 for n in range(10)}
    server.calls.clear()
    return server


def answering(server, **replies):
    """Give some cases these replies in turn, the last of them for ever."""
    before = server.respond
    queues = {case: list(texts) for case, texts in replies.items()}

    def respond(call):
        queue = queues.get(call.prompt)
        return before(call) if not queue else queue.pop(0) if len(queue) > 1 else queue[0]

    server.respond = respond


def test_an_unchanged_run_costs_one_call_a_case(project, server):
    assert (project.run("check").code, len(server.calls)) == (0, 10)


def test_a_flaky_case_is_asked_again_and_stays_a_failure(project, server):
    answering(server, q1=["no", "q"])
    ran = project.run("check", "--format", "json")
    assert (ran.code, counts(ran.json)) == (0, (8, 2, 0))
    assert ran.json["changes"][0]["reasks"] == len(server.calls) - 10 > 0


def test_a_broken_case_is_confirmed_by_asks_that_bypass_the_cache(project, server):
    answering(server, q1=["no"])
    assert project.run("check").code == 1
    reasks = len(server.calls) - 10
    server.calls.clear()
    assert project.run("check", "--cache").code == 1
    assert len(server.calls) == reasks


def test_a_suspect_that_cannot_be_asked_again_is_undecided_until_it_is(project, server):
    answering(server, q1=["no", Reply("down", 400)])
    assert project.run("check").code == 3
    answering(server, q1=["q"])
    assert project.run("check", "--run", "latest").code == 0


def test_a_stored_run_is_not_asked_again_of_a_target_that_has_changed(project, server):
    answering(server, q1=["no"])
    project.run("run")
    project.evalfile(questions(10, model(server, params={"seed": 1}), baseline=BASELINE))
    assert (project.run("check", "--run", "latest").code, len(server.calls)) == (2, 10)


def test_the_reasks_of_an_exported_run_are_bought_once(project, server):
    answering(server, q1=["no"])
    project.run("run", "--db", "elsewhere.db")
    project.run("export", "-o", "run.jsonl", "--db", "elsewhere.db")
    assert project.run("check", "--run", "run.jsonl").code == 1
    bought = len(server.calls)
    assert bought > 10
    assert (project.run("check", "--run", "run.jsonl").code, len(server.calls)) == (1, bought)


def test_a_missing_baseline_is_exit_2_before_any_call(project, server):
    (project.folder / BASELINE).unlink()
    ran = project.run("check")
    assert (ran.code, server.calls) == (2, [])
    assert "baseline save" in ran.err


def test_errors_leave_the_baseline_as_it_was(project, server):
    before = (project.folder / BASELINE).read_bytes()
    answering(server, q0=["no"], q1=[Reply("down", 400)])
    assert project.run("baseline", "save").code == 3
    assert (project.folder / BASELINE).read_bytes() == before


def test_a_baseline_from_a_stored_run_is_the_same_file(project, server):
    before = (project.folder / BASELINE).read_bytes()
    (project.folder / BASELINE).unlink()
    project.run("run")
    assert project.run("baseline", "save", "--run", "latest").code == 0
    assert ((project.folder / BASELINE).read_bytes(), len(server.calls)) == (before, 160)


def test_a_baseline_file_can_be_a_side_of_a_diff(project, server):
    answering(server, q1=["no"], q9=["q"])
    project.run("run")
    pair = project.json("diff", BASELINE, "latest")["pairs"][0]
    assert (pair["paired"], pair["regressed"], pair["fixed"]) == (10, 1, 1)


def test_an_early_stop_saves_calls_but_is_no_whole_run(project, serve):
    server = serve()
    project.evalfile(questions(400, model(server), thresholds=[{"min_pass_rate": 0.6}]))
    ran = project.run("check", "--early-stop")
    assert (ran.code, "settled after" in ran.out) == (0, True)
    assert len(server.calls) < 120
    assert project.run("check", "--run", "latest").code == 3
    assert project.run("baseline", "save", "--run", "latest").code == 2


def test_slow_failures_do_not_make_an_early_stop_pass(project, serve):
    def respond(call):
        if int(call.prompt[1:]) % 2:
            return call.prompt
        time.sleep(0.3)
        return "no"

    target = model(serve(respond), concurrency=200)
    project.evalfile(questions(400, target, thresholds=[{"min_pass_rate": 0.75}]))
    assert project.run("check", "--early-stop").code == 1


def test_a_run_stopped_before_its_reasks_is_not_reported_as_running(project, server):
    answering(server, q1=["no"])
    priced = model(server, price={"input": 0, "output": 200}, concurrency=1)
    project.evalfile(questions(10, priced, baseline=BASELINE))
    report = project.json("check", "--budget", "0.005")
    assert (report["verdict"], report["run"]["status"]) == ("undecided", "cancelled")


def test_gating_a_stored_run_keeps_the_error_of_its_reask(project, server):
    answering(server, q1=["no", Reply("down", 400)])
    project.run("run")
    assert project.run("check", "--run", "latest").code == 3
    assert {r["case"] for r in project.json("results", "--reasks", "--status=error")} == {"q1"}


def test_a_new_case_can_be_checked_alone(project, server):
    project.evalfile(questions(11, model(server), baseline=BASELINE))
    assert project.run("check", "--case", "q10").code == 0
    answering(server, q10=["no"])
    assert project.run("check", "--case", "q10").code == 1
