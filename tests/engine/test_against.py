"""`check --against @TARGET`, through the installed command."""

import json
import threading
import time
from collections import Counter

import pytest

from tests.support.evalfiles import model, questions
from tests.support.project import finish, wait_until
from tests.support.server import DROP, Reply

AGAINST = ("check", "--against", "@prod")


@pytest.fixture
def deploy(project, serve):
    """Two models with twelve cases. `prod` passes all, and `next` answers as it is told."""

    def deploy(respond, thresholds=(), old=lambda call: call.prompt, **settings):
        server = serve(lambda call: (respond if call.json["model"] == "next" else old)(call))
        targets = {name: model(server, model=name, **settings) for name in ("prod", "next")}
        project.evalfile(questions(12, None, targets=targets, thresholds=list(thresholds)))
        return server

    return deploy


def breaks(call):
    return "no" if call.prompt == "q3" else call.prompt


def test_an_unchanged_target_costs_little_and_says_what_it_could_miss(project, deploy):
    server = deploy(lambda call: call.prompt)
    ran = project.run(*AGAINST)
    assert (ran.code, "With so few cases" in ran.out) == (0, True)
    assert Counter(call.json["model"] for call in server.calls) == {"next": 12, "prod": 2}


def test_a_finding_shows_both_sides_and_survives_an_export(project, deploy):
    server = deploy(breaks)
    ran = project.run(*AGAINST)
    assert (ran.code, "REGRESSED s / q3 on next (passed " in ran.out) == (1, True)
    assert "actual:   'no'\n  before: 'q3'" in ran.out
    project.run("export", "-o", "run.jsonl")
    bought = len(server.calls)
    report = project.json("check", "--run", "run.jsonl", "--db", "other.db")
    assert (report["gates"][0]["regressions"][0]["case"], len(server.calls)) == ("q3", bought)


def test_running_out_of_budget_is_undecided_and_resumes_without_the_flag(project, deploy):
    server = deploy(breaks, price={"input": 0, "output": 200}, concurrency=1)
    ran = project.run(*AGAINST, "--budget", "0.016")
    assert (ran.code, "--resume" in ran.out) == (3, True)
    assert project.run("check", "--resume", "latest").code == 1
    assert len(server.calls) == len(project.json("results", "--reasks"))


@pytest.mark.parametrize("stopped_at", [3, 6])
def test_a_stop_before_an_extra_answer_is_judged_does_not_buy_it_again(project, serve, stopped_at):
    sold, judged, release = [], [], threading.Event()

    def respond(call):
        if len(judged) > stopped_at and not release.is_set():
            return release.wait(60) and DROP
        if call.json["model"] != "judge":
            sold.append(f"{call.json['model']} {call.prompt} #{len(sold)}#")
            return sold[-1]
        judged.append(call)
        if len(judged) > stopped_at:
            release.wait(60)
        return json.dumps({"reason": "so", "pass": b"next q0 #" not in call.body})

    server = serve(respond)
    written = questions(2, None, judge=model(server, model="judge"))
    written["targets"] = {name: model(server, model=name) for name in ("prod", "next")}
    written["suites"]["s"]["expect"] = [{"judge": "Is fine."}]
    project.evalfile(written)
    process = project.start(*AGAINST)
    wait_until(lambda: len(judged) > stopped_at)
    store = project.folder / ".evalrun"
    wait_until(
        lambda: all(any(s.encode() in f.read_bytes() for f in store.glob("*.db*")) for s in sold)
    )
    process.kill()
    finish(process)
    release.set()
    assert project.run("check", "--resume", "latest").code == 1
    assert sorted(each["output"] for each in project.json("results", "--reasks")) == sorted(sold)


def test_answers_of_another_old_version_are_never_mixed_in(project, deploy):
    server = deploy(breaks)
    project.run(*AGAINST)
    targets = {"prod": model(server, model="other"), "next": model(server, model="next")}
    project.evalfile(questions(12, None, targets=targets))
    for flag in ("--resume", "--run"):
        ran = project.run("check", flag, "latest")
        assert (ran.code, "compared with another" in ran.err) == (2, True)


def test_shards_buy_their_own_evidence(project, deploy):
    deploy(breaks)
    for shard in "12":
        project.run(*AGAINST, "--shard", f"{shard}/2")
        project.run("export", "-o", f"{shard}.jsonl")
    assert project.run("merge", "1.jsonl", "2.jsonl").code == 0
    assert project.run("check", "--run", "latest", "--offline").code == 1


def test_a_stored_run_can_be_compared_afterwards(project, deploy):
    deploy(breaks)
    project.run("run")
    assert project.run(*AGAINST, "--run", "latest").code == 2
    assert project.run(*AGAINST, "--run", "latest@next").code == 1


def test_an_old_side_that_is_down_is_exit_3(project, deploy):
    deploy(lambda call: call.prompt, old=lambda call: Reply("down", 500))
    ran = project.run(*AGAINST)
    assert (ran.code, "error: the old version: " in ran.out) == (3, True)


def test_a_bad_second_is_not_red(project, deploy):
    until = []

    def respond(call):
        if call.prompt == "q9" and not until:
            until.append(time.monotonic() + 0.8)
        return "" if until and time.monotonic() < until[0] else call.prompt

    deploy(respond, concurrency=1)
    assert project.run(*AGAINST).code == 0


def test_a_slower_target_fails_its_latency_rule(project, deploy):
    def slow(call):
        time.sleep(0.25)
        return call.prompt

    deploy(slow, [{"max_latency_increase": "150%"}], concurrency=12)
    assert project.json(*AGAINST)["gates"][0]["status"] == "fail"


def test_an_early_stop_ends_at_a_proven_regression(project, serve):
    server = serve(lambda call: "no" if call.json["model"] == "next" else call.prompt)
    targets = {name: model(server, model=name) for name in ("prod", "next")}
    project.evalfile(questions(400, None, targets=targets))
    report = project.json(*AGAINST, "--early-stop")
    assert (report["verdict"], report["scores"][0]["not_asked"]) == ("fail", 368)


def test_a_cache_in_the_apps_memory_confirms_nothing(project):
    project.write(
        "app.py",
        "import functools, pathlib\n"
        "def prod(q): return q\n"
        "@functools.cache\n"
        "def next(q):\n"
        "    mark = pathlib.Path(__file__).with_name('unlucky')\n"
        "    if q != 'q3' or mark.exists(): return q\n"
        "    mark.touch()\n"
        "    return 'no'\n",
    )
    targets = {
        name: {"provider": "python", "function": f"app.py:{name}"} for name in ("prod", "next")
    }
    project.evalfile(questions(12, None, targets=targets))
    report = project.json(*AGAINST)
    assert (report["verdict"], report["changes"][0]["case_ids"]["flaky"]) == ("pass", ["q3"])


def test_a_dry_run_forecasts_the_extra_asks(project, deploy):
    server = deploy(breaks)
    forecast = project.json(*AGAINST, "--dry-run")
    assert (forecast["calls"], forecast["extra_calls"], server.calls) == (12, 18, [])


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--against", "@prd"), "did you mean 'prod'"),
        ((*AGAINST[1:], "--baseline", "b"), "takes the place"),
    ],
)
def test_wrong_use_is_refused_before_any_call(project, deploy, flags, said):
    server = deploy(breaks)
    ran = project.run("check", *flags)
    assert (ran.code, said in ran.err, server.calls) == (2, True, [])
