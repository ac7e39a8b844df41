"""What vendors refuse: prompts for safety, and requests that are not in the form they take."""

import json

import pytest
from msgspec.structs import replace

from evalrun.core.calls import Message, Tool, ToolCall
from evalrun.providers import access
from tests.providers.asking import ask, failure, target
from tests.providers.samples import replying, speaking
from tests.support.server import Reply, chat

TOOLS = (Tool(name="weather"),)
BLOCKED = "Invalid prompt: we've limited access to this content for safety reasons."
XAI = "Content violates usage guidelines. Model: grok-4, Failed check: SAFETY_CHECK_TYPE_BIO"


def error(message, code=None, status=400):
    return Reply({"error": {"message": message, "code": code}}, status)


def events(*sent):
    return Reply(chunks=[f"data: {json.dumps(event)}\n\n" for event in sent])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("api", "reply"),
    [
        *(("chat", error("Flagged.", code)) for code in ("cyber_policy", "bio_policy")),
        ("chat", error("No.", "content_policy_violation")),
        ("chat", error(BLOCKED, "invalid_prompt")),
        ("responses", error(BLOCKED, "invalid_prompt")),
        ("chat", Reply({"code": "The caller does not have permission", "error": XAI}, 403)),
        ("messages", error("Output blocked by content filtering policy")),
    ],
)
def test_a_blocked_prompt_is_a_filtered_answer_that_cost_nothing(serve, api, reply, stream):
    server = serve(lambda call: reply)
    answer = ask(speaking(api, server, stream=stream), schema={"type": "object"})
    assert (answer.text, answer.finish_reason, answer.cost) == ("", "content_filter", 0)
    assert "HTTP 40" in answer.metadata["refusal"]
    assert len(server.calls) == 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_response_that_is_blocked_midway_keeps_its_bill(serve, stream):
    failed = {
        "output": [{"type": "message", "content": [{"text": "First, take"}]}],
        "status": "failed",
        "error": {"code": "bio_policy", "message": "Flagged."},
        "usage": {"input_tokens": 8, "output_tokens": 3},
    }
    last = {"type": "response.failed", "response": failed}
    server = serve(lambda call: events(last) if stream else Reply(failed))
    answer = ask(speaking("responses", server, stream=stream))
    assert (answer.text, answer.finish_reason) == ("", "content_filter")
    assert (answer.usage.output, answer.cost) == (3, None)


@pytest.mark.parametrize(
    ("reply", "fatal"),
    [
        (error("Invalid Responses API request", "invalid_prompt"), False),
        (Reply({"error": "Your team has no credits."}, 403), True),
    ],
)
def test_other_errors_are_not_taken_for_a_filter(serve, reply, fatal):
    assert failure(target(base_url=serve(lambda call: reply).url)).fatal == fatal


def test_a_blocked_embedding_is_an_error(serve):
    server = serve(lambda call: error("Flagged.", "content_filter"))
    assert "Flagged." in str(failure(target(base_url=server.url), embed=("a",)))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("reason", ["ESCALATION", "IMAGE_PROHIBITED_CONTENT"])
def test_geminis_filters_are_graded(serve, reason, stream):
    body = {"candidates": [{"finishReason": reason}]}
    server = serve(lambda call: events(body) if stream else Reply(body))
    assert ask(speaking("gemini", server, stream=stream)).finish_reason == "content_filter"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("api", "body"),
    [
        (
            "gemini",
            {
                "candidates": [
                    {
                        "finishReason": "MALFORMED_FUNCTION_CALL",
                        "content": {"parts": [{"text": "f("}]},
                    }
                ]
            },
        ),
        (
            "chat",
            {
                "choices": [
                    {
                        "finish_reason": "aborted",
                        "message": {"content": "Half"},
                        "delta": {"content": "Half"},
                    }
                ]
            },
        ),
    ],
)
def test_the_text_of_a_failed_reply_is_no_answer(serve, api, body, stream):
    server = serve(lambda call: events(body) if stream else Reply(body))
    assert failure(speaking(api, server, stream=stream)).billed.text == ""


@pytest.mark.parametrize("stream", [False, True])
def test_anthropics_explanation_is_kept_apart(serve, stream):
    end = {"stop_reason": "refusal", "stop_details": {"category": "bio", "explanation": "Unsafe."}}
    streamed = events({"type": "message_delta", "delta": end})
    server = serve(lambda call: streamed if stream else Reply({"content": [], **end}))
    answer = ask(speaking("messages", server, stream=stream))
    assert (answer.text, answer.finish_reason) == ("", "refusal")
    assert answer.metadata == {"refusal": "bio: Unsafe."}


@pytest.mark.parametrize(
    ("refused", "with_schema"),
    [
        pytest.param({1}, [True, False, True, True, True, True], id="once"),
        pytest.param(set(range(9)), [True, False] * 3 + [False] * 2, id="always"),
    ],
)
def test_an_error_that_names_no_schema_turns_it_off_only_if_it_recurs(serve, refused, with_schema):
    def respond(call):
        bad = "response_format" in call.json and len(server.calls) in refused
        return error("Bad request.") if bad else "{}"

    server = serve(respond)
    ask(target(base_url=server.url), schema={"type": "object"}, times=5)
    assert ["response_format" in call.json for call in server.calls] == with_schema


def like_openai(stream=False):
    def respond(call):
        if call.path.endswith("/responses"):
            return replying("responses", stream)(call)
        if (
            "tools" in call.json
            and call.json["model"] != "gpt-4.1"
            and call.json.get("reasoning_effort") != "none"
        ):
            return error(
                "Function tools with reasoning_effort are not supported for this model in "
                "/v1/chat/completions. To use function tools, use /v1/responses."
            )
        return replying("chat", stream)(call)

    return respond


def routes(server):
    return [call.path.rpartition("/")[2] for call in server.calls]


@pytest.fixture
def own_host(monkeypatch):
    resolve = access.resolve
    monkeypatch.setattr(access, "resolve", lambda spec: replace(resolve(spec), own_host=True))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "route"),
    [
        ({"model": "gpt-5.6", "tools": TOOLS}, "responses"),
        ({"model": "gpt-6-luna", "tools": TOOLS}, "responses"),
        ({"model": "gpt-6-luna"}, "completions"),
        ({"model": "gpt-4.1", "tools": TOOLS}, "completions"),
        (
            {"model": "gpt-5.6", "tools": TOOLS, "params": {"reasoning_effort": "none"}},
            "completions",
        ),
    ],
)
def test_openai_is_sent_tools_where_the_model_takes_them(serve, own_host, fields, route, stream):
    server = serve(like_openai(stream))
    assert ask(target(base_url=server.url, stream=stream), **fields).tool_calls[0].name == "weather"
    assert routes(server) == [route]


@pytest.mark.parametrize("provider", ["openai", "azure"])
def test_a_model_under_another_name_is_refused_tools_once(serve, provider):
    server = serve(like_openai())
    ask(target(provider, base_url=server.origin), tools=TOOLS, times=2)
    assert routes(server) == ["completions", "responses", "responses"]


def test_an_api_that_is_written_stands(serve, own_host):
    spec = target(base_url=serve(like_openai()).url, api="chat")
    assert "use /v1/responses" in str(failure(spec, model="gpt-5.6", tools=TOOLS))


def test_chat_parameters_keep_their_meaning_in_responses(serve, own_host):
    server, named = serve(like_openai()), {"type": "function", "function": {"name": "f"}}
    params = {
        "max_completion_tokens": 99,
        "reasoning_effort": "low",
        "verbosity": "low",
        "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": {}}},
        "tool_choice": named,
        "tools": [named],
    }
    ask(target(base_url=server.url), model="gpt-5.6", params=params)
    assert server.calls[0].json == {
        "model": "gpt-5.6",
        "input": [{"type": "message", "role": "user", "content": "hi"}],
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "max_output_tokens": 99,
        "reasoning": {"effort": "low"},
        "text": {"verbosity": "low", "format": {"type": "json_schema", "name": "n", "schema": {}}},
        "tool_choice": {"type": "function", "name": "f"},
        "tools": [{"type": "function", "name": "f", "strict": False}],
    }


@pytest.mark.parametrize("provider", ["deepseek", "openai"])
def test_deepseek_gets_the_reasoning_of_every_turn(project, serve, provider):
    call = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    replies = [
        chat("Where?", reasoning_content="First."),
        chat(None, tool_calls=[call]),
        chat("Snow.", reasoning_content="Third."),
        chat("Bye."),
    ]
    server = serve(lambda call: replies[len(server.calls) - 1])
    project.evalfile(f"""
        targets:
          m: {{provider: {provider}, model: m, base_url: "{server.url}"}}
        suites:
          talk:
            tools: [{{name: weather, result: snow}}]
            cases:
              - turns: [{{input: "Weather?"}}, {{input: Oslo}}, {{input: Thanks}}]
                expect: [{{contains: Bye}}]
    """)
    assert project.run("check").code == 0
    turns = [m for m in server.calls[-1].json["messages"] if m["role"] == "assistant"]
    assert [turn["reasoning_content"] for turn in turns] == ["First.", "", "Third."]


BLANK_TURN = tuple(
    Message(role=role, content=text)
    for role, text in [("user", "a"), ("assistant", " \n"), ("user", "b")]
)


@pytest.mark.parametrize(
    ("preset", "tools", "sent"),
    [
        ("deepseek", TOOLS, {"content": " \n", "reasoning_content": ""}),
        ("deepseek", (), {"content": " \n"}),
        ("groq", TOOLS, {"content": " \n"}),
        ("mistral", (), {"content": "(empty)"}),
    ],
)
def test_a_written_turn_gets_only_what_its_vendor_demands(serve, preset, tools, sent):
    server = serve()
    ask(target(preset, base_url=server.url), messages=BLANK_TURN, tools=tools)
    assert server.calls[0].json["messages"][1] == {"role": "assistant", **sent}


@pytest.mark.parametrize(
    ("api", "key", "turn"),
    [
        ("messages", "messages", {"role": "assistant", "content": "(empty)"}),
        ("converse", "messages", {"role": "assistant", "content": [{"text": "(empty)"}]}),
        ("gemini", "contents", {"role": "model", "parts": [{"text": "(empty)"}]}),
    ],
)
def test_no_blank_turn_is_sent(serve, api, key, turn):
    server = serve(replying(api))
    ask(speaking(api, server), messages=BLANK_TURN)
    assert server.calls[0].json[key][1] == turn


@pytest.mark.parametrize("echoed", [False, True])
def test_no_blank_text_is_sent_beside_a_tool_call(serve, echoed):
    use = {"toolUse": {"toolUseId": "c", "name": "f", "input": {}}}
    echo = {"converse": [{"text": "\n"}, use]} if echoed else None
    called = Message(
        role="assistant", content="\n", tool_calls=(ToolCall(name="f", id="c"),), echo=echo
    )
    server = serve(replying("converse"))
    ask(speaking("converse", server), messages=(called, Message(role="tool", tool_call_id="c")))
    turn, result = server.calls[0].json["messages"]
    assert turn["content"] == [use]
    assert result["content"][0]["toolResult"]["content"] == [{"text": "(empty)"}]
