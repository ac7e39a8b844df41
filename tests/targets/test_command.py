"""What targets promise, seen through the installed command and the real store."""

import threading
import time
from collections import Counter

import pytest

import evalrun
from tests.support.evalfiles import model, questions
from tests.support.server import Reply, chat

KEY = "sk-made-up-0123456789"


def declare(project, server, cases, **settings):
    target = {"provider": "openai", "model": "m", "base_url": server.url, **settings}
    suite = {"cases": [{"input": f"q{n}"} for n in range(cases)], "expect": [{"contains": "q"}]}
    project.evalfile({"targets": {"m": target}, "suites": {"s": suite}})


def test_after_a_hard_kill_only_the_calls_in_flight_are_repeated(project, serve):
    released = threading.Event()

    def respond(call):
        if len(server.calls) > 10:
            released.wait(20)
        return call.prompt

    server = serve(respond)
    declare(project, server, 20, concurrency=1)
    process = project.start("check")
    while len(server.calls) < 11 and process.poll() is None:
        time.sleep(0.01)
    time.sleep(0.5)  # Answers are written in batches, milliseconds apart.
    process.kill()
    process.communicate()
    released.set()
    assert project.json("check", "--resume", "latest")["scores"][0]["passed"] == 20
    asked = Counter(call.prompt for call in server.calls)
    assert [prompt for prompt, times in asked.items() if times > 1] == ["q10"]


def test_offline_needs_no_key_and_a_miss_gives_no_verdict(project, serve):
    server = serve()
    declare(project, server, 3, api_key_env="MY_KEY")
    unset = project.run("check")
    assert (unset.code, "MY_KEY" in unset.err, server.calls) == (2, True, [])
    assert project.run("check", env={"MY_KEY": KEY}).code == 0
    assert project.run("check", "--offline").code == 0
    declare(project, server, 4, api_key_env="MY_KEY")
    assert project.run("check", "--offline").code == 3
    assert project.run("check", "--cache", env={"MY_KEY": KEY}).code == 0
    assert len(server.calls) == 4


def test_a_bad_key_ends_a_long_run_early_and_is_stored_nowhere(project, serve):
    server = serve(lambda call: Reply({"error": {"message": f"bad key {KEY}"}}, 401))
    declare(project, server, 500, api_key_env="MY_KEY")
    ran = project.run("check", env={"MY_KEY": KEY})
    assert ran.code == 3 and len(server.calls) <= 8
    assert ran.err.count("m is not called again") == 1
    stored = b"".join(
        p.read_bytes() for p in (project.folder / ".evalrun").rglob("*") if p.is_file()
    )
    assert b"bad key" in stored
    assert KEY not in ran.out + ran.err + stored.decode("latin-1")


def test_a_spent_budget_gives_no_verdict_and_the_run_can_be_resumed(project, serve):
    server = serve()
    declare(project, server, 20, price={"input": 500, "output": 1000})  # A cent a call.
    ran = project.run("check", "--budget", "0.05")
    assert (ran.code, len(server.calls)) == (3, 5)
    assert "budget" in ran.out + ran.err
    rest = project.json("check", "--resume", "latest", "--dry-run")
    assert (rest["results"], rest["calls"]) == (15, 15)
    assert project.run("check", "--resume", "latest").code == 0
    assert len(server.calls) == 20


@pytest.mark.parametrize("role", ["target", "member", "judge"])
def test_a_budget_is_refused_before_any_call_to_a_model_with_no_price(project, serve, role):
    server = serve()
    priced = model(server, model="priced", price={"input": 1, "output": 1})
    combo = {"combo": "priority", "of": [priced, model(server)]}
    evalfile = questions(2, {"target": model(server), "member": combo, "judge": priced}[role])
    if role == "judge":
        evalfile["suites"]["s"]["expect"] = [{"judge": "Is polite.", "by": model(server)}]
    project.evalfile(evalfile)
    with pytest.raises(evalrun.UsageError, match="has no known price"):
        evalrun.check(project.folder, budget=5)
    assert server.calls == []


def test_a_gateway_that_states_its_costs_needs_no_price_for_a_budget(project, serve):
    server = serve(lambda call: Reply(chat("q").body, headers={"x-litellm-response-cost": "1"}))
    project.evalfile(questions(9, model(server, provider="litellm")))
    assert evalrun.check(project.folder, budget=3).run.spend.cost == 3


@pytest.mark.parametrize("where", ["check", "group", "accept"])
def test_max_cost_counts_a_judges_cached_replies_as_if_bought(project, serve, where):
    judge = serve(lambda call: '{"reason": "", "pass": true}')
    check = {"judge": "Is polite."}
    cascade = {"combo": "cascade", "of": ["echo", "echo"], "accept": [check]}
    evalfile = questions(4, cascade if where == "accept" else "echo")
    if where != "accept":
        evalfile["suites"]["s"]["expect"] = [check if where == "check" else {"all": [check]}]
    evalfile["judge"] = model(judge, price={"input": 500, "output": 1000})  # A cent a call.
    project.evalfile(evalfile | {"thresholds": [{"max_cost": 0.03}]})
    for report in [evalrun.check(project.folder, cache=True) for _ in range(2)]:
        (gate,) = (gate for gate in report.gates if gate.rule == "max_cost")
        assert (gate.status, gate.value) == ("fail", pytest.approx(0.04))
    assert (len(judge.calls), report.run.spend.cost) == (4, 0)


@pytest.mark.parametrize(
    ("status", "check", "helps"),
    [
        (503, {"contains": "q"}, True),
        (401, {"contains": "q"}, True),
        (400, {"contains": "q"}, False),
        (200, {"cost": 1}, False),
    ],
)
def test_resuming_is_suggested_only_where_it_can_help(project, serve, status, check, helps):
    server = serve(lambda call: "q" if status == 200 else Reply({"error": "no"}, status))
    evalfile = questions(2, model(server))
    evalfile["suites"]["s"]["expect"] = [check]
    project.evalfile(evalfile)
    ran = project.run("check")
    assert (ran.code, "--resume" in ran.out, "would not mend" in ran.out) == (3, helps, not helps)
