import json

import pytest

import evalrun
from tests.support.evalfiles import model
from tests.support.server import Reply, chat


def calling(name, arguments):
    function = {"name": name, "arguments": arguments}
    call = {"id": "c1", "type": "function", "function": function}
    return chat(None, finish_reason="tool_calls", tool_calls=[call])


def run(project, server, case, **suite):
    suites = {"s": {"cases": [case], **suite}}
    project.evalfile({"targets": {"t": model(server)}, "suites": suites})
    (result,) = evalrun.results(evalrun.run(project.folder), evalfile=project.folder)
    return result


def agent(name, arguments):
    """Calls one tool, then says what it returned."""
    return lambda call: (
        call.prompt if call.json["messages"][-1]["role"] == "tool" else calling(name, arguments)
    )


@pytest.mark.parametrize(
    ("name", "arguments", "reply"),
    [
        ("stock", "{}", "12 pairs"),
        ("add", '{"a": 1, "b": 2}', '{"sum": 3}'),
        ("add", '{"a": 1}', "Error: missing a required argument: 'b'."),
        ("add", "not json", "Error: the arguments are not a JSON object."),
        ("invented", "{}", "Error: there is no tool named invented."),
    ],
)
def test_a_tools_result_goes_back_to_the_model(project, serve, name, arguments, reply):
    project.write("tools.py", "def add(a, b): return {'sum': a + b}")
    tools = [{"name": "stock", "result": "12 pairs"}, {"name": "add", "function": "tools.py:add"}]
    case = {"input": "?", "expect": [{"tool_called": name}, {"exact": reply}]}
    result = run(project, serve(agent(name, arguments)), case, tools=tools)
    assert result.status == "pass"
    assert [message.role for message in result.transcript] == ["user", "assistant", "tool"]
    assert result.answer.usage.input == 20


def test_a_tool_that_breaks_is_an_error_and_not_the_models_failure(project, serve):
    project.write("tools.py", "def add(): return 1 / 0")
    tools = [{"name": "add", "function": "tools.py:add"}]
    case = {"input": "?", "expect": [{"tool_called": "add"}]}
    result = run(project, serve(agent("add", "{}")), case, tools=tools)
    assert (result.status, "ZeroDivisionError" in result.error) == ("error", True)


def test_a_tool_with_no_result_ends_the_turn_at_its_call(project, serve):
    server = serve(agent("stock", "{}"))
    case = {"input": "?", "expect": [{"tool_called": "stock"}]}
    assert run(project, server, case, tools=[{"name": "stock"}]).status == "pass"
    assert len(server.calls) == 1


def test_an_agent_that_never_finishes_stops_at_max_steps(project, serve):
    server = serve(lambda call: calling("stock", "{}"))
    case = {"input": "?", "expect": [{"contains": "pairs"}]}
    result = run(project, server, case, tools=[{"name": "stock", "result": "12"}], max_steps=3)
    assert (result.status, result.answer.finish_reason) == ("fail", "max_steps")
    assert len(server.calls) == 3


TURNS = {
    "turns": [
        {"input": "one", "expect": [{"exact": "1: one"}]},
        {"input": "two", "expect": [{"exact": "other"}]},
    ],
    "expect": [{"contains": "two"}],
}


def counting(call):
    return f"{len(call.json['messages'])}: {call.prompt}"


def test_each_turn_is_graded_on_its_own_reply(project, serve):
    result = run(project, serve(counting), TURNS)
    assert [(c.turn, c.status) for c in result.checks] == [(1, "pass"), (2, "fail"), (None, "pass")]
    assert [message.content for message in result.transcript] == ["one", "1: one", "two"]
    assert (result.status, result.answer.text) == ("fail", "3: two")


def test_a_conversation_that_breaks_off_is_an_error_and_resume_buys_only_the_rest(project, serve):
    server = serve(lambda call: Reply("no", 400) if call.prompt == "two" else counting(call))
    assert run(project, server, TURNS).status == "error"
    server.respond = counting
    assert evalrun.run(project.folder, resume="latest").scores[0].failed == 1
    assert [call.prompt for call in server.calls] == ["one", "two", "two"]


def test_regrade_applies_todays_checks_to_every_turn_without_a_call(project, serve):
    server = serve(counting)
    run(project, server, TURNS)
    path = project.folder / "evalfile.yaml"
    project.evalfile(json.loads(path.read_text().replace("other", "3: two")))
    report = project.json("regrade", "latest")
    assert (report["scores"][0]["passed"], len(server.calls)) == (1, 2)
    assert project.run("check", "--run", "latest").code == 0
    assert project.json("diff", "latest~1", "latest")["pairs"][0]["changed"] == 1
