import random
import signal
import threading
import time
from collections import Counter

import pytest

from tests.support.evalfiles import counts, model, questions
from tests.support.project import finish, wait_until
from tests.support.server import DROP, Reply


def _is_stopping(line):
    return line.startswith("Stopping")


@pytest.fixture
def stalled(project, serve):
    """A check of ten cases: three pass, one fails, one errors, and the server holds the rest."""
    release = threading.Event()

    def respond(call):
        if call.prompt == "q4" and not release.is_set():
            return Reply("broken", 400)
        if call.prompt > "q4":
            release.wait(60)
        return "wrong" if call.prompt == "q3" else call.prompt

    server = serve(respond)
    project.evalfile(questions(10, model(server, concurrency=2)))
    process = project.start("check")
    wait_until(lambda: len(server.calls) == 7 and project.json("list")[0]["done"] == 5)
    yield process, server, release
    release.set()
    process.kill()


@pytest.mark.parametrize(
    ("sent", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_a_stopped_run_keeps_its_results_and_resume_asks_only_for_the_rest(
    project, stalled, sent, code
):
    process, server, release = stalled
    process.send_signal(sent)
    if code > 0:
        assert "waiting up to 5s for 2 calls" in next(filter(_is_stopping, process.stderr))
        time.sleep(0.1)
        process.send_signal(sent)
    ran = finish(process)
    assert ran.code == code
    assert ("--resume" in ran.err) == (code > 0)
    assert project.json("list")[0]["status"] == "interrupted"
    assert len(project.json("results")) == 5

    release.set()
    resumed = project.run("check", "--resume", "latest", "--format", "json")
    assert sorted(call.prompt for call in server.calls[7:]) == [f"q{n}" for n in range(4, 10)]
    assert (resumed.code, counts(resumed.json)) == (1, (9, 1, 0))
    assert [(run["status"], run["done"]) for run in project.json("list")] == [("completed", 10)]


def test_cancel_stops_a_run_in_another_process(project, stalled):
    process, _, _ = stalled
    assert project.json("list", "--status", "running")
    assert "still running" in project.run("check", "--resume", "latest").err
    assert project.json("cancel", "latest")["status"] == "cancelled"
    assert finish(process).code == 1  # The failed case settles the verdict.
    assert len(project.json("results")) == 5


def test_an_unfinished_run_is_never_green_or_a_baseline(project, stalled):
    process, server, _ = stalled
    process.kill()
    finish(process)
    lenient = [{"min_pass_rate": 0.5, "max_error_rate": 1}]
    project.evalfile(questions(10, model(server), thresholds=lenient))
    assert project.run("check", "--run", "latest").code == 3
    assert project.run("baseline", "save", "--run", "latest").code == 2


@pytest.mark.parametrize("change", ["case", "check", "params", "sample"])
def test_resume_is_refused_after_a_change(project, serve, change):
    server = serve()
    project.evalfile(questions(3, model(server)))
    project.run("check")
    evalfile = questions(3, model(server), check="x" if change == "check" else "q")
    if change == "case":
        evalfile["suites"]["s"]["cases"][0]["input"] = "other"
    if change == "params":
        evalfile["targets"]["t"]["params"] = {"temperature": 1}
    project.evalfile(evalfile)
    ran = project.run("check", "--resume", "latest", *(["--sample", 2] * (change == "sample")))
    assert (ran.code, len(server.calls)) == (2, 3)
    assert "cannot resume" in ran.err


def test_resume_regrades_a_stored_answer_whose_judge_failed(project, serve):
    target, judge = serve(), serve(lambda call: "not a verdict")
    evalfile = questions(2, model(target), judge=model(judge))
    evalfile["suites"]["s"]["expect"] = [{"judge": "It is fine."}]
    project.evalfile(evalfile)
    assert project.run("check").code == 3
    judge.respond = lambda call: '{"reason": "fine", "pass": true}'
    assert (project.run("check", "--resume", "latest").code, len(target.calls)) == (0, 2)


def test_an_answer_that_awaits_its_judge_survives_a_hard_kill(project, serve):
    release = threading.Event()
    target = serve()
    judge = serve(lambda call: release.wait(60) and '{"reason": "fine", "pass": true}')
    evalfile = questions(2, model(target), judge=model(judge))
    evalfile["suites"]["s"]["expect"] = [{"judge": "It is fine."}]
    project.evalfile(evalfile)
    process = project.start("check")
    wait_until(lambda: len(judge.calls) == 2 and project.json("list"))
    process.kill()
    finish(process)
    release.set()
    assert (project.run("check", "--resume", "latest").code, len(target.calls)) == (0, 2)


def test_a_flaky_server_costs_no_result_and_no_answer_twice(project, serve):
    chance, answered = random.Random(7), Counter()
    soon = {"retry-after-ms": "1"}

    def respond(call):
        if chance.random() < 0.3:
            return chance.choice([Reply("slow down", 429, soon), Reply("oops", 500, soon), DROP])
        answered[call.prompt] += 1
        return call.prompt

    project.evalfile(questions(1000, model(serve(respond), retries=20)))
    assert counts(project.json("check")) == (1000, 0, 0)
    assert set(answered.values()) == {1}


def test_a_spent_budget_leaves_the_verdict_open_and_the_run_resumable(project, serve):
    server = serve()
    project.evalfile(questions(20, model(server, price={"input": 1e5, "output": 0})))
    assert project.run("check", "--budget", 5).code == 3  # Each call costs a dollar.
    assert 0 < len(server.calls) <= 5
    assert (project.run("check", "--resume", "latest").code, len(server.calls)) == (0, 20)


def test_repeats_are_separate_calls_and_a_cached_rerun_replays_each(project, serve):
    numbers = iter(range(99))
    server = serve(lambda call: f"q{next(numbers)}")
    project.evalfile(questions(1, model(server, price={"input": 1, "output": 1})))
    project.run("check", "--repeats", 4)
    first = [result["output"] for result in project.json("results")]
    report = project.json("check", "--repeats", 4, "--cache")
    assert [result["output"] for result in project.json("results")] == first
    assert (len(set(first)), len(server.calls)) == (4, 4)
    assert (report["scores"][0]["cached"], report["scores"][0]["cost"]) == (4, 0)
    assert counts(project.json("check", "--repeats", 5, "--offline")) == (4, 0, 1)


def test_a_detached_run_goes_on_without_its_command(project, serve):
    release = threading.Event()
    project.evalfile(questions(3, model(serve(lambda call: release.wait(60) and call.prompt))))
    run_id = project.run("run", "--detach").out.strip()
    assert project.json("get", run_id)["run"]["status"] in ("queued", "running")
    release.set()
    assert counts(project.json("get", run_id, "--watch")) == (3, 0, 0)


def test_a_check_that_never_returns_does_not_keep_the_process(project):
    project.write("c.py", "import time\ndef slow(answer):\n    time.sleep(600)")
    evalfile = questions(1, "echo")
    evalfile["suites"]["s"]["expect"] = [{"python": "c.py:slow", "timeout": "100ms"}]
    project.evalfile(evalfile)
    assert project.run("check").code == 3
