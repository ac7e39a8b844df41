import copy
import json
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalrun.core.calls import Answer, Message, ToolCall
from evalrun.core.codec import encode
from evalrun.core.errors import TargetError
from evalrun.providers.vendors import VENDORS
from evalrun.providers.wires import chat, converse, gemini, messages, responses
from tests.providers.asking import ask, failure, target
from tests.providers.samples import ARGUMENTS, STREAMED, WHOLE, event, frame, replying, speaking
from tests.support.server import Reply

every_api = pytest.mark.parametrize("api", WHOLE)
whole_and_streamed = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
SCHEMA = {"type": "object", "properties": {"pass": {"type": "boolean"}}}
WIRES = [chat.Chat, responses.Responses, messages.Messages, gemini.Gemini, converse.Converse]


@every_api
@whole_and_streamed
def test_every_protocol_gives_the_same_answer(serve, api, stream):
    answer = ask(speaking(api, serve(replying(api, stream)), stream=stream))
    assert (answer.text, answer.reasoning, answer.finish_reason) == ("Snø", "Hm", "tool_calls")
    assert answer.tool_calls == (ToolCall(name="weather", arguments=ARGUMENTS, id="c1"),)
    assert (answer.usage.input, answer.usage.cached, answer.usage.output) == (80, 30, 40)
    assert (answer.first_token is not None) is stream
    assert answer.cost is None


@every_api
def test_a_stream_may_be_cut_into_chunks_anywhere(serve, api):
    data = b"".join(STREAMED[api])
    server = serve(lambda call: Reply(chunks=[data[n : n + 3] for n in range(0, len(data), 3)]))
    answer = ask(speaking(api, server, stream=True))
    assert (answer.text, answer.tool_calls[0].arguments) == ("Snø", ARGUMENTS)


@every_api
def test_a_stream_that_stops_early_is_retried_not_graded(serve, api):
    server = serve(lambda call: Reply(chunks=STREAMED[api][:2]))
    assert failure(speaking(api, server, stream=True)).retry


@every_api
def test_an_error_in_a_stream_is_read_like_a_status(serve, api):
    error = event({"type": "error", "error": {"type": "overloaded_error", "message": "busy"}})
    if api == "converse":
        error = frame("throttlingException", {"message": "busy"}, "exception")
    server = serve(lambda call: Reply(chunks=[STREAMED[api][0], error]))
    raised = failure(speaking(api, server, stream=True))
    assert raised.throttled and "busy" in str(raised)


@every_api
@whole_and_streamed
def test_signed_thinking_returns_with_the_tool_result_after_storage(serve, api, stream):
    server = serve(replying(api, stream))
    spec = speaking(api, server, stream=stream)
    answer = msgspec.json.decode(encode(ask(spec)), type=Answer)
    said = Message(role="assistant", tool_calls=answer.tool_calls, echo=answer.echo)
    result = Message(role="tool", content="cold", tool_call_id="c1", tool_name="weather")
    ask(spec, messages=(Message(role="user", content="hi"), said, result))
    assert (b'"reasoning_content":"Hm"' if api == "chat" else b"c2ln") in server.calls[1].body


@pytest.mark.parametrize(
    ("api", "keys"),
    [
        ("chat", {"model", "messages"}),
        ("responses", {"model", "input"}),
        ("messages", {"model", "messages", "max_tokens"}),
        ("gemini", {"contents"}),
        ("converse", {"messages"}),
    ],
)
def test_no_parameter_is_sent_unasked(serve, api, keys):
    server = serve(replying(api))
    ask(speaking(api, server))
    assert server.calls[0].json.keys() == keys


@every_api
def test_a_server_without_structured_output_is_asked_for_it_once(serve, api):
    def respond(call):
        return Reply({"error": "unknown field"}, 400) if b"pass" in call.body else Reply(WHOLE[api])

    server = serve(respond)
    assert ask(speaking(api, server), schema=SCHEMA, times=2).text == "Snø"
    assert [b"pass" in call.body for call in server.calls] == [True, False, False]


@pytest.mark.parametrize(
    ("api", "reply"),
    [
        (
            "responses",
            {
                "output": [],
                "status": "incomplete",
                "incomplete_details": {"reason": "max_output_tokens"},
            },
        ),
        (
            "messages",
            {"content": [{"type": "thinking", "thinking": "Hm"}], "stop_reason": "max_tokens"},
        ),
        ("gemini", {"candidates": [{"finishReason": "MAX_TOKENS"}]}),
        ("converse", {"output": {"message": {"content": []}}, "stopReason": "max_tokens"}),
    ],
)
def test_truncation_before_any_answer_names_the_limit(serve, api, reply):
    raised = failure(speaking(api, serve(lambda call: Reply(reply))), params={"max_tokens": 7})
    assert "truncated at the limit of 7 tokens" in str(raised)


@pytest.mark.parametrize(
    ("api", "reply", "expected"),
    [
        (
            "responses",
            {"output": [{"type": "message", "content": [{"refusal": "No"}]}]},
            ("No", "refusal"),
        ),
        (
            "messages",
            {"content": [], "stop_reason": "refusal", "stop_details": {"explanation": "No"}},
            ("", "refusal"),
        ),
        ("gemini", {"promptFeedback": {"blockReason": "SAFETY"}}, ("", "content_filter")),
    ],
)
def test_a_refusal_is_an_answer(serve, api, reply, expected):
    answer = ask(speaking(api, serve(lambda call: Reply(reply))))
    assert (answer.text, answer.finish_reason) == expected


def test_vectors_come_in_the_order_of_the_texts(serve):
    data = [{"index": 1, "embedding": [2]}, {"index": 0, "embedding": [1]}]
    spec = target(base_url=serve(lambda call: Reply({"data": data})).url)
    assert ask(spec, embed=("a", "b")).vectors == ((1.0,), (2.0,))
    assert "one vector for each" in str(failure(spec, embed=("a",)))


def _places(data):
    for key in data if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from _places(data[key])


def _damaged(data, value):
    for position in range(len(list(_places(data)))):
        damaged = copy.deepcopy(data)
        holder, key = list(_places(damaged))[position]
        holder[key] = value
        yield damaged


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("value", [None, -1, "x", [], [7], {}, {"a": None}, True], ids=json.dumps)
def test_any_damaged_field_gives_a_storable_answer_or_a_target_error(wire, value):
    protocol = wire(VENDORS["openai"], False)
    replies = list(_damaged(WHOLE[wire.name], value))
    for events in _damaged(list(wire.stream().events(b"".join(STREAMED[wire.name]))), value):
        with suppress(TargetError):
            stream = wire.stream()
            for item in events:
                stream.add(item)
            replies.append(stream.reply())
    for reply in replies:
        with suppress(TargetError):
            answer = protocol.answer(reply)
            assert msgspec.json.decode(encode(answer), type=Answer) == answer


@given(st.sampled_from(WIRES), st.lists(st.integers(1, 300), min_size=1))
def test_events_do_not_depend_on_how_the_bytes_arrive(wire, sizes):
    data, stream, events = b"".join(STREAMED[wire.name]), wire.stream(), []
    expected = list(wire.stream().events(data))
    for size in [*sizes, len(data)]:
        events += stream.events(data[:size])
        data = data[size:]
    assert events == expected
