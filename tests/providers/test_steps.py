"""What an app reports of its steps, in each form."""

import json

import pytest
from anthropic.types import Message as AnthropicMessage
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseFunctionToolCall

import evalrun
from evalrun.core.calls import Message, ToolCall
from evalrun.core.steps import open_calls, steps_of, tool_step
from tests.providers.asking import ask, failure, target
from tests.providers.test_own_targets import returning, script
from tests.support.project import SHARED
from tests.support.server import Reply

USER = {"role": "user", "content": "hi"}
REPLY = {"role": "assistant", "content": "On its way."}
FUNCTION = {"name": "look", "arguments": '{"id": 7}'}
CALL = {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": FUNCTION}]}
RESULT = {"role": "tool", "tool_call_id": "c", "content": "sent"}
CHAT = [USER, CALL, RESULT, REPLY]


def claude(*content):
    usage = {"input_tokens": 3, "cache_read_input_tokens": 7, "output_tokens": 2}
    fields = {"id": "m", "type": "message", "role": "assistant", "model": "c", "usage": usage}
    return AnthropicMessage.model_validate({**fields, "content": content})


def anthropic(**result):
    block = {"type": "tool_result", "tool_use_id": "c", **result}
    return [
        USER,
        claude({"type": "tool_use", "id": "c", "name": "look", "input": {"id": 7}}),
        {"role": "user", "content": [block]},
        claude(
            {"type": "thinking", "thinking": "Lost?", "signature": "s"},
            {"type": "text", "text": "On its way."},
        ),
    ]


def brief(answer):
    return [(step.kind, step.output) for step in steps_of(answer)]


@pytest.mark.parametrize(
    "history",
    [
        CHAT,
        [USER, ChatCompletionMessage(**CALL), RESULT, ChatCompletionMessage(**REPLY)],
        [
            USER,
            {"role": "assistant", "function_call": FUNCTION},
            {"role": "function", "name": "look", "content": "sent"},
            REPLY,
        ],
        [
            USER,
            {"type": "reasoning", "summary": []},
            ResponseFunctionToolCall(type="function_call", id="fc", call_id="c", **FUNCTION),
            {"type": "function_call_output", "call_id": "c", "output": "sent"},
            {"role": "assistant", "content": [{"type": "output_text", "text": "On its way."}]},
        ],
        anthropic(content=[{"type": "text", "text": "sent"}]),
    ],
)
def test_every_form_of_history_gives_the_same_steps(history):
    answer = ask(returning({"messages": history}))
    assert brief(answer) == [("model", ""), ("tool", "sent"), ("model", "On its way.")]
    assert (answer.text, answer.model_calls, answer.unreported) == ("On its way.", 2, ())
    assert answer.tool_calls[0].arguments == {"id": 7}
    assert not open_calls(answer)


def test_a_history_gives_its_errors_and_tokens():
    answer = ask(returning({"messages": anthropic(content="no such order", is_error=True)}))
    assert answer.steps[1].error == "no such order"
    assert (answer.usage.input, answer.usage.cached, answer.usage.output) == (20, 14, 4)


def test_commands_services_and_recordings_take_messages(serve):
    server = serve(lambda call: Reply({"log": CHAT}))
    for spec in (
        script(f"print({json.dumps({'messages': CHAT})!r})", format="json"),
        target("http", url=server.url, body={}, messages="log"),
        target("recorded", messages="{{ log }}"),
    ):
        answer = ask(spec, vars={"log": json.dumps(CHAT)})
        assert (answer.text, answer.steps[1].output) == ("On its way.", "sent")


@pytest.mark.parametrize("history", [[*CHAT, USER, REPLY], [USER, REPLY], [REPLY]])
def test_turns_that_a_history_repeats_count_once(history):
    sent = tuple(Message(**message) for message in (USER, REPLY, USER))
    assert brief(ask(returning({"messages": history}), messages=sent)) == [("model", "On its way.")]


def test_a_call_in_both_the_history_and_the_list_counts_once():
    answer = ask(returning({"messages": CHAT, "tool_calls": ["look", "log"]}))
    assert [call.name for call in answer.tool_calls] == ["look", "log"]


@pytest.mark.parametrize(
    ("more", "known"),
    [
        ({}, False),
        ({"tool_calls": None}, False),
        ({"messages": [USER]}, False),
        ({"tool_calls": []}, True),
        ({"messages": [REPLY]}, True),
    ],
)
def test_no_report_is_not_a_report_of_none(more, known):
    assert ("tool_calls" not in ask(returning({"output": "a", **more})).unreported) == known


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        *(({key: []}, "mean 'tool_calls'") for key in ("toolCalls", "tool_call", "tool_cals")),
        ({"contexts": []}, "mean 'context'"),
        ({"finishReason": "stop"}, "mean 'finish_reason'"),
        ({"messages": "hi"}, "not a list"),
        ({"messages": [USER, {"role": "model", "parts": [{"text": "a"}]}]}, "message 2: 'parts'"),
        ({"messages": [{"role": "assistant", "content": [{"toolUse": {}}]}]}, "'toolUse' block"),
        ({"messages": [{"role": "assistant", "content": [{"type": "tool-call"}]}]}, "'tool-call'"),
        ({"messages": [RESULT]}, "answers no call"),
    ],
)
def test_what_might_hide_a_call_is_an_error(more, cause):
    assert cause in str(failure(returning({"output": "a", **more})))


def test_other_keys_are_no_misspellings():
    others = dict.fromkeys(("content", "message", "reason", "sources", "user", "model", "tools"))
    assert ask(returning({"output": "a", **others})).text == "a"


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ("Error: no such flight", True),
        ("KeyError: 'id'", True),
        ('{"error": "not found"}', True),
        ('{"error": null, "id": 1}', False),
        ("Errors found: 0", False),
        ("No error", False),
    ],
)
def test_a_result_tells_of_a_failure_unless_its_record_does(result, failed):
    assert bool(tool_step(ToolCall(name="t"), result).error) == failed
    assert not tool_step(ToolCall(name="t"), result, failed=False).error


def test_the_counts_of_200_real_conversations(project):
    trials = SHARED / "data" / "tau-airline" / "trials.jsonl"
    if not trials.exists():
        pytest.skip("the tau-bench conversations are not here")
    rows = [json.loads(line) for line in trials.read_text("utf-8").splitlines()]
    logs = (json.dumps({"id": f"c{n}", "log": row["messages"]}) for n, row in enumerate(rows))
    project.write("logs.jsonl", "\n".join(logs).encode())
    expect = [{"tool_called": "transfer_to_human_agents"}, {"tool_errors": 0}]
    project.evalfile(
        {
            "targets": {"t": {"provider": "recorded", "messages": "{{ log }}"}},
            "suites": {"s": {"cases": "logs.jsonl", "expect": expect}},
        }
    )
    results = list(evalrun.results(evalrun.run(project.folder), evalfile=project.folder))
    assert sum(len(result.answer.tool_calls) for result in results) == 1164
    assert sum(result.checks[0].status == "pass" for result in results) == 48
    assert sorted(result.checks[1].status for result in results) == ["fail"] * 36 + ["pass"] * 164
    replies = [sum(m["role"] == "assistant" for m in row["messages"]) for row in rows]
    assert [result.answer.model_calls for result in results] == replies
