"""The simulated user."""

import json
import sys

import pytest

from evalrun.core.calls import Answer
from evalrun.engine.user import _read
from tests.support.server import Reply, chat

PRICE = {"input": 1000, "output": 1000}  # A call of 15 tokens costs $0.015.
GOAL = {"goal": "Get order 7 refunded.", "persona": "Curt."}
LOOKUP = {"name": "lookup", "result": "TOOL-SECRET"}


def respond(call):
    """The user gives the number when asked, and ends once refunded."""
    last = call.json["messages"][-1]["content"]
    if call.json["model"] == "user":
        if "Refunded" in last:
            return chat("[END]")
        return chat("It is 7." if "Which order?" in last else "I want a refund.")
    if last == "It is 7.":
        return chat("", tool_calls=[{"id": "1", "function": {"name": "lookup", "arguments": "{}"}}])
    return chat("Refunded." if last == "TOOL-SECRET" else "Which order?")


def model(server, name):
    url = f"{server.url}/v1"
    return {"provider": "openai", "base_url": url, "model": name, "price": PRICE, "retries": 0}


def write(project, server, expect, *, app=None, top=None, **suite):
    cases = [{"id": "c", "user": GOAL, "vars": {"hidden": "VAR-SECRET"}}]
    suite = {"expect": expect, "cases": cases} | suite
    if app is None:
        suite |= {"system": "SYSTEM-SECRET", "tools": [LOOKUP]}
    targets = {"app": app or model(server, "app")}
    top = top or {"user_model": model(server, "user")}
    project.evalfile({"targets": targets, "suites": {"s": suite}, **top})


def told(server):
    return [call.body.decode() for call in server.calls if call.json["model"] == "user"]


def test_a_user_talks_until_done_sees_only_replies_and_is_billed_apart(project, serve):
    server = serve(respond)
    expect = [{"tool_called": "lookup"}, {"regex": "^Which"}, {"exact": "Refunded."}]
    write(project, server, [*expect, {"not": {"contains": "CHECK-SECRET"}}])
    forecast = project.json("check", "--dry-run")
    assert (forecast["calls"], forecast["user_calls"], server.calls) == (20, 10, [])
    assert 0 < forecast["user_cost"] < forecast["cost"]

    report = project.json("check")
    (score,) = report["scores"]
    assert report["verdict"] == "pass"
    costs = [score[key] for key in ("target_cost", "user_cost", "judge_cost", "cost")]
    assert costs == pytest.approx([0.045, 0.045, 0, 0.09])
    assert len(told(server)) == 3 and all("Curt." in each for each in told(server))
    assert all(GOAL["goal"] in each for each in told(server))
    assert not any("SECRET" in each or "lookup" in each for each in told(server))
    (result,) = project.json("results", "latest")
    assert (result["input"], result["user"]["turns"]) == ("I want a refund.", 2)
    assert "simulated user $0.045" in project.run("get", "latest").out

    assert project.json("check", "--cache")["scores"][0]["user_cost"] == 0
    assert project.json("regrade", "latest")["scores"][0]["passed"] == 1
    assert len(server.calls) == 6


def test_what_was_said_in_any_turn_can_fail_a_case(project, serve):
    write(project, serve(respond), [{"not": {"contains": "which order"}}])
    ran = project.run("check")
    assert ran.code == 1
    assert "user  'It is 7.'" in ran.out and "goal:   'Get order 7 refunded.'" in ran.out


@pytest.mark.parametrize("broken", [Reply({"error": "down"}, 500), chat("[END]")])
def test_a_users_failure_is_an_error_that_resume_mends(project, serve, broken):
    down = [True]
    server = serve(lambda call: broken if down and call.json["model"] == "user" else respond(call))
    write(project, server, [{"not": {"contains": "rude"}}])
    ran = project.run("check")
    assert ran.code == 3 and "the simulated user" in ran.out
    down.clear()
    assert project.run("check", "--resume", "latest").code == 0


def test_a_user_that_parrots_the_target_is_an_error(project, serve):
    said = "As an airline agent, I cannot change your reservation."
    server = serve(lambda call: chat(said))
    write(project, server, [{"not": {"contains": "rude"}}], cases=[{"user": GOAL, "input": "Hi"}])
    ran = project.run("check")
    assert ran.code == 3 and "only repeats what the assistant said" in ran.out


def test_the_budget_stops_a_user_and_resume_buys_nothing_twice(project, serve):
    server = serve(respond)
    write(project, server, [{"contains": "Refunded"}], top={"judge": model(server, "user")})
    assert project.run("check", "--budget", "0.16").code == 3
    assert 0 < len(server.calls) < 6
    assert project.run("check", "--resume", "latest").code == 0
    assert len(server.calls) == 6


@pytest.mark.parametrize("kind", ["python", "exec", "http", "echo", "combo", "recorded"])
def test_every_kind_of_target_is_talked_to_up_to_max_turns(project, serve, kind):
    server = serve(lambda call: Reply({"text": "Hm"}) if "app" in call.path else respond(call))
    project.write("app.py", "def answer(text):\n    return 'Hm'\n")
    app = {
        "python": {"provider": "python", "function": "app.py:answer"},
        "exec": {"provider": "exec", "command": [sys.executable, "-IS", "-c", "print('Hm')"]},
        "http": {"provider": "http", "url": f"{server.url}/app", "body": {"model": "{{ prompt }}"}},
        "echo": "echo",
        "combo": {"combo": "priority", "of": [model(server, "app")]},
        "recorded": {"provider": "recorded", "output": "Hm"},
    }[kind]
    user = {"goal": "Refund {{ order }}.", "max_turns": 2}
    cases = [{"vars": {"order": 7}}, {"vars": {"order": 8}, "input": "Hello"}]
    write(project, server, [{"not": {"exact": "x"}}], app=app, user=user, cases=cases)
    assert project.run("check").code == 0
    # A recording is a whole conversation, and a case's input is its first message.
    assert len(told(server)) == (0 if kind == "recorded" else 3)
    assert kind == "recorded" or any("Refund 8." in each for each in told(server))


def test_both_versions_meet_the_same_user_and_a_baseline_guards_it(project, serve):
    server = serve(respond)
    app = {"provider": "python", "function": "app.py:answer"}
    source = "def answer(text):\n    return {!r} if '7' in text else 'Which order?'\n"
    project.write("app.py", source.format("Refunded."))
    top = {"user_model": model(server, "user"), "baseline": "base.json"}
    write(project, server, [{"contains": "today"}], app=app, top=top)
    project.write("app.py", source.format("Refunded today."))
    assert project.run("baseline", "save").code == 0
    project.commit()
    project.write("app.py", source.format("Refunded."))
    assert project.run("check").code == 1
    server.calls.clear()
    report = project.json("check", "--against", "HEAD")
    (worse,) = report["gates"][0]["regressions"]
    # A pair shares two of the user's messages, and parts only at the last reply.
    assert len(server.calls) == 4 * worse["asked"]


@pytest.mark.parametrize(
    ("suite", "top", "message"),
    [
        ({"cases": [{"user": GOAL}]}, {}, "needs a top-level 'user_model'"),
        ({"cases": [{"user": GOAL, "turns": ["a"]}]}, None, "'user' or 'turns', not both"),
        ({"cases": [{"user": {"persona": "Curt."}}]}, None, "has no goal"),
        ({"user": {"goal": "{{ gaol }}"}, "cases": [{"vars": {"goal": "a"}}]}, None, "'gaol'"),
        ({"user": GOAL, "cases": [{"turns": ["a"]}]}, None, "no case would get this user"),
    ],
)
def test_mistakes(project, suite, top, message):
    top = {"judge": "echo"} if top is None else top
    suites = {"s": {"expect": [{"contains": "a"}], **suite}}
    project.evalfile({"targets": {"app": "echo"}, "suites": suites, **top})
    ran = project.run("validate")
    assert ran.code == 2 and message in ran.err


def test_a_column_named_user_is_still_a_variable(project):
    project.write("a.yaml", "- {user: ann}\n- {user: {name: ann}}\n")
    project.write("b.jsonl", json.dumps({"user": {"name": "ann", "age": 3}}))
    suite = {"prompt": "{{ vars.user }}", "expect": [{"contains": "ann"}]}
    suites = {"s": suite | {"cases": ["a.yaml", "b.jsonl"]}}
    project.evalfile({"targets": {"app": "echo"}, "suites": suites})
    assert project.json("check")["scores"][0]["passed"] == 3


@pytest.mark.parametrize(
    ("reply", "read"),
    [
        ("**[END]**", ("", True)),
        ("END", ("", True)),
        ('"Refund me."\n\nAssistant: Done.\n\nUser: [END]', ("Refund me.", False)),
        ("Yes, do it. [end]", ("Yes, do it.", True)),
        ("User: At the end of May", ("At the end of May", False)),
    ],
)
def test_reading_a_reply(reply, read):
    assert _read(Answer(text=reply)) == read


@pytest.mark.live
def test_the_local_model_plays_a_user(project, live_url):
    project.write("app.py", "def answer(text):\n    return 'What is your order number?'\n")
    local = {"provider": "openai", "base_url": live_url, "model": "local"}
    user = {"goal": "Get a refund. Your order number is 4821.", "max_turns": 2}
    project.evalfile(
        {
            "user_model": local | {"params": {"temperature": 0, "max_tokens": 150}},
            "targets": {"app": {"provider": "python", "function": "app.py:answer"}},
            "suites": {"s": {"cases": [{"user": user, "expect": [{"contains": "order"}]}]}},
        }
    )
    assert project.json("check")["scores"][0]["user_usage"]["output"] > 0
    (result,) = project.json("results", "latest", "--detail")
    # Its wording varies with the server's prompt cache, even at temperature 0.
    opening = result["messages"][0]
    assert result["status"] == "pass" and opening["role"] == "user"
    assert opening["content"].strip() not in ("", user["goal"])
