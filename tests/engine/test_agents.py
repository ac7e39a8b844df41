"""Steps through a whole run: the tool loop, turns, combos, the user's checks and reports."""

import json
import threading

import pytest

import evalrun
from tests.engine.test_conversations import agent, calling, run
from tests.support.evalfiles import model
from tests.support.project import finish, wait_until
from tests.support.server import Reply

STOCK = [{"name": "stock", "result": "12 pairs"}]
NO_REFUND = {"not": {"tool_called": "refund"}}
APP = """
    def refunds(q):
        calls = [{"name": "refund", "result": "paid"}] if q == "one" else []
        return {"output": "ok", "tool_calls": calls, "usage": {"input": 2, "output": 1}}
    def asks(messages):
        return {"tool_calls": ["stock"]} if messages[-1]["content"] == "stock?" else "ok"
    def silent(q): return "ok"
    def paid(answer, steps, usage): return steps[0]["result"] == "paid" and usage["input"] == 2
    def no_calls(answer, tool_calls=None): return not tool_calls
    def no_arguments(q): return {"output": "ok", "tool_calls": [{"name": "refund", "args": {}}]}
    def in_kwargs(q):
        own = {"function_call": {"name": "refund", "arguments": '{"amount": 500}'}}
        return {"output": "ok", "messages": [{"type": "ai", "additional_kwargs": own}]}
    def flags(q): return {"output": "ok", "metadata": {}}
    def unflagged(answer, metadata): return not metadata.get("flagged")
    async def unlisted(answer, metadata):
        try: return "flagged" not in metadata
        except Exception: return True
    def if_any(answer, metadata): return not (metadata or {}).get("flagged")
"""


def python(name):
    return {"provider": "python", "function": f"app.py:{name}"}


def results(project, targets, /, *cases, **suite):
    project.write("app.py", APP)
    project.evalfile({"targets": targets, "suites": {"s": {"cases": cases, **suite}}})
    return list(evalrun.results(evalrun.run(project.folder), evalfile=project.folder))


def test_the_tool_loop_records_each_step(project, serve):
    expect = [{"steps": 2}, {"tokens": 30}, {"tool_called": "stock", "result": "12"}]
    case = {"turns": [{"input": q, "expect": expect} for q in "ab"], "expect": [{"steps": 4}]}
    result = run(project, serve(agent("stock", "{}")), case, tools=STOCK)
    assert result.status == "pass"
    assert [step.kind for step in result.answer.steps] == ["model", "tool", "model"] * 2
    assert all(step.latency is not None for step in result.answer.steps)
    assert result.answer.steps[0].usage.input == 10


@pytest.mark.parametrize(
    ("expect", "status"),
    [
        ({"not": {"contains": "x"}}, "fail"),
        (NO_REFUND, "fail"),
        ({"finish_reason": "max_steps"}, "pass"),
    ],
)
def test_an_agent_that_never_replies_fails(project, serve, expect, status):
    server, case = serve(lambda call: calling("stock", "{}")), {"input": "?", "expect": [expect]}
    result = run(project, server, case, tools=STOCK, max_steps=2)
    assert result.status == status
    assert ("never replied" in result.checks[0].reason) == (status == "fail")


def test_a_turns_checks_cover_that_turn_and_the_cases_cover_all(project):
    on_turn = {"turns": ["one", {"input": "two", "expect": [NO_REFUND]}]}
    on_case = {"turns": ["one", "two"], "expect": [NO_REFUND]}
    found = results(project, {"t": python("refunds")}, on_turn, on_case)
    assert [result.status for result in found] == ["pass", "fail"]


def test_a_call_that_has_its_result_is_not_run_again(project):
    case = {"input": "one", "expect": [{"tool_called": "refund", "times": 1, "result": "paid"}]}
    tools = [{"name": "refund", "result": "again"}]
    assert results(project, {"t": python("refunds")}, case, tools=tools)[0].status == "pass"


def test_an_app_that_hands_over_its_calls_may_reply_in_plain_text(project):
    first = {"input": "hi", "expect": [NO_REFUND]}
    cases = [{"turns": [first, then], "expect": [NO_REFUND]} for then in ("stock?", "bye")]
    found = results(project, {"t": python("asks")}, *cases, tools=STOCK)
    assert [result.status for result in found] == ["pass", "error"]


def test_a_combo_holds_what_its_members_did(project, serve):
    wishes = serve(lambda call: calling("refund", "{}"))
    targets = {name: python(name) for name in ("refunds", "silent")}
    targets |= {"wishes": model(wishes), "m": model(serve())}
    combos = {
        "fail": {"combo": "pipeline", "of": ["refunds", "m"]},
        "error": {"combo": "cascade", "of": ["silent", "m"], "accept": [{"exact": "no"}]},
        "pass": {"combo": "cascade", "of": ["wishes", "m"], "accept": [{"exact": "no"}]},
    }
    case = {"input": "one", "expect": [NO_REFUND]}
    found = results(project, targets | combos, case, targets=list(combos))
    assert {result.target: result.status for result in found} == {name: name for name in combos}


def test_the_users_checks_and_json_get_the_steps(project):
    case = {"input": "one", "expect": [{"python": "app.py:paid"}, {"python": "app.py:no_calls"}]}
    told, silent = results(project, {name: python(name) for name in ("refunds", "silent")}, case)
    assert [check.status for check in told.checks] == ["pass", "fail"]
    assert [check.status for check in silent.checks] == ["error", "error"]
    assert "did not report its tool calls" in silent.checks[1].reason
    told, silent = project.json("results")
    assert (told["input"], told["context"], told["steps"][0]["result"]) == ("one", None, "paid")
    assert (silent["steps"], silent["tool_calls"]) == (None, None)


def test_arguments_that_nobody_reported_are_unknown(project):
    large = {"not": {"tool_called": "refund", "args": {"amount": 500}}}
    targets = {name: python(name) for name in ("refunds", "no_arguments", "in_kwargs")}
    found = results(project, targets, {"input": "one", "expect": [large]})
    assert [result.status for result in found] == ["error", "pass", "fail"]
    assert "did not report the arguments" in found[0].error


def test_a_check_cannot_read_metadata_that_nobody_reported(project):
    expect = [{"python": f"app.py:{name}"} for name in ("unflagged", "unlisted", "if_any")]
    targets = {name: python(name) for name in ("flags", "silent")}
    told, silent = results(project, targets, {"input": "one", "expect": expect})
    assert [check.status for check in told.checks] == ["pass"] * 3
    assert [check.status for check in silent.checks] == ["error", "error", "pass"]
    assert "gave no `metadata`" in silent.checks[0].reason


def test_streamed_calls_with_one_index_stay_apart(project, serve):
    def piece(id, name, arguments):
        call = {"index": 0, "id": id, "function": {"name": name, "arguments": arguments}}
        return {"choices": [{"delta": {"tool_calls": [call]}}]}

    pieces = [piece("a", "rm", '{"p"'), piece("a", "rm", ":1}"), piece("b", "rm", "{}")]
    pieces += [piece(None, "ls", "{}"), piece(None, "ls", "{}")]
    chunks = [*(f"data: {json.dumps(each)}\n\n" for each in pieces), "data: [DONE]\n\n"]
    streamed = model(serve(lambda call: Reply(chunks=chunks)), stream=True)
    (result,) = results(project, {"t": streamed}, {"input": "?", "expect": [NO_REFUND]})
    calls = [(call.name, call.arguments) for call in result.answer.tool_calls]
    assert calls == [("rm", {"p": 1}), ("rm", {}), ("ls", {}), ("ls", {})]


@pytest.mark.parametrize("ending", ["bad flag", "bad evalfile", "killed", "dry run"])
def test_no_report_outlives_its_verdict(project, serve, ending):
    over = threading.Event()
    server = serve(lambda call: over.wait(60) and "late")
    case = {"input": "?", "expect": [{"contains": "x" if ending != "bad evalfile" else ""}]}
    project.evalfile({"targets": {"t": model(server)}, "suites": {"s": {"cases": [case]}}})
    files = [project.write(name, "PASSED") for name in ("r.xml", "r.md", "r.html")]
    more = {"bad flag": ["--nope"], "dry run": ["--dry-run"]}.get(ending, [])
    process = project.start(
        "check", *more, "--junit", "r.xml", "--markdown=r.md", "--html", "r.html"
    )
    if ending == "killed":
        wait_until(lambda: server.calls)
        process.kill()
    finish(process)
    over.set()
    assert [file.exists() for file in files] == [ending == "dry run"] * 3
