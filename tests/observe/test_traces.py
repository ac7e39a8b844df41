"""Traces: from the real SDK and real instrumentations, and odd ones written by hand."""

import gzip
import json
import os
import sys
from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalrun
from evalrun.core.calls import Answer
from evalrun.core.steps import steps_of
from evalrun.observe import conventions, otlp, traces
from tests.observe import model
from tests.observe.support import PRICE, observed, set_up, story, told, variables
from tests.support.traces import chat, export, retrieval, span, tool


def started(app, **more):
    uvicorn = [sys.executable, "-m", "uvicorn", app, "--port", "${PORT}", "--lifespan", "off"]
    address = {"start": uvicorn, "url": "http://127.0.0.1:${PORT}/", "body": "{{ prompt }}"}
    return {"provider": "http", **address, "observe": True, "price": PRICE, **more}


def whole_story(order):
    return [f"About {order}", *story(order), ("audit", {"order": order}, "noted")]


FUNCTION = observed("traced.py:answer", concurrency=64)
SERVICE = started("traced:service", concurrency=64)
COMMAND = {"provider": "exec", "command": [sys.executable, "traced.py"], "observe": True}


@pytest.mark.parametrize(
    ("target", "library", "cases", "relayed", "more"),
    [
        pytest.param(FUNCTION, "genai", 64, True, {"TOGETHER": "64"}, id="function"),
        pytest.param(
            FUNCTION,
            "openinference",
            64,
            False,
            {"TOGETHER": "64", "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"},
            id="function-past-the-relay",
        ),
        # The first case goes alone, to learn that the service carries the trace context.
        pytest.param(
            SERVICE,
            "genai",
            65,
            False,
            {"TOGETHER": "64", "FIRST": "o0", "BATCH_MS": "700"},
            id="service-with-late-batches",
        ),
        pytest.param(SERVICE, "openinference", 4, True, {}, id="service"),
        pytest.param(COMMAND | {"price": PRICE}, "openinference", 1, True, {}, id="command"),
    ],
)
def test_each_step_is_on_its_own_case_once(project, serve, target, library, cases, relayed, more):
    server = serve(model.respond)
    set_up(project, {"t": target}, cases, [{"steps": 2}, {"not": {"tool_called": "refund"}}])
    past = {} if relayed else {"PAST_THE_RELAY": server.url}
    env = variables(server) | {"LIBRARY": library} | past | more
    ran = project.run("check", "--format", "json", env=env)
    assert ran.code == 0, ran.err
    assert "unknown" not in ran.err
    assert (len(server.calls), ran.json["run"]["spend"]["calls"]) == (2 * cases, 2 * cases)
    for result in project.json("results"):
        assert told(result) == whole_story(result["case"])
        assert result["context"] == [f"About {result['case']}"]
        assert (result["usage"]["input"], result["cost"]) == (200, pytest.approx(0.004))


def test_spans_with_no_trace_context_are_given_to_no_case(project, serve):
    server = serve(model.respond)
    set_up(project, {"t": started("traced:bare")}, 2, [{"not": {"tool_called": "audit"}}])
    ran = project.run("check", env=variables(server) | {"LIBRARY": "openinference"})
    assert ran.code == 3
    assert "did not say which case" in ran.err
    for result in project.json("results"):
        assert (result["status"], told(result)) == ("error", story(result["case"]))


POSTS = """
    import json, os, sys, urllib.error, urllib.request
    for name, headers in json.load(sys.stdin):
        address = os.environ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"]
        request = urllib.request.Request(address, open(name, "rb").read(), headers)
        try:
            print(urllib.request.urlopen(request).status)
        except urllib.error.HTTPError as error:
            print(error.code, json.load(error)["error"]["message"])
"""
JSON, PROTOBUF = ({"content-type": f"application/{form}"} for form in ("json", "x-protobuf"))
GZIP = JSON | {"content-encoding": "gzip"}


def posted(project, cases, check):
    """The results of a command that posts each case's exports, and answers with the replies."""
    project.write("post.py", POSTS)
    listed = [
        {
            "input": json.dumps(
                [[str(project.write(f"{n}-{k}", b)), h] for k, (b, h) in enumerate(c)]
            )
        }
        for n, c in enumerate(cases)
    ]
    target = {"provider": "exec", "command": [sys.executable, "-S", "post.py"], "observe": True}
    suite = {"cases": listed, "expect": [check]}
    path = project.evalfile({"targets": {"t": target}, "suites": {"s": suite}})
    return list(evalrun.results(evalrun.check(evalfile=path), evalfile=path))


def test_a_bad_export_is_refused_and_harms_no_other_case(project, monkeypatch):
    monkeypatch.setattr(traces, "LARGEST_EXPORT", 1 << 20)
    good = gzip.compress(json.dumps(export(span(1, tool("look", {"q": 1}, "ok")))).encode())
    bad = {
        "400 evalrun: an export of traces is refused: it is not JSON": (b"{", JSON),
        "not an ExportTraceServiceRequest": (b"\xff\xff\xff", PROTOBUF),
        "at `$.resourceSpans`": ({"resourceSpans": 7}, JSON),
        "32 hex digits": (export(span(1, trace="7")), JSON),
        "not one whole gzip stream": (good[:-9], GZIP),
        "413 evalrun: an export of traces is refused: it is over 1 MB": (
            gzip.compress(b" " * (9 << 20)),
            GZIP,
        ),
        "415": (b"hello", {"content-type": "text/plain"}),
    }
    cases = [[(good, GZIP)], *([(good, GZIP), each] for each in bad.values())]
    first, *rest = posted(project, cases, {"not": {"tool_called": "refund"}})
    assert (first.status, first.answer.text) == ("pass", "200")
    for why, result in zip(bad, rest, strict=True):
        assert why in result.answer.text
        assert (result.status, [call.name for call in result.answer.tool_calls]) == (
            "error",
            ["look"],
        )


def test_what_a_trace_leaves_out_is_unknown(project, monkeypatch):
    monkeypatch.setattr(traces, "MOST_SPANS", 3)
    refund = tool("refund", {"sum": 5})
    exports = {
        "pass": export(span(1, refund), span(1, refund)),  # An exporter may try again.
        "fail": export(span(1, tool("refund", {"sum": 900}))),
        "no arguments": export(span(1, tool("refund"))),
        "no parent": export(span(1, refund, parent=9)),
        "too many": export(*(span(n, refund) for n in range(1, 6))),
        "no tools": export(span(1, retrieval("text"))),
    }
    check = {"not": {"tool_called": "refund", "args": {"sum": 900}}}
    results = posted(project, [[(each, JSON)] for each in exports.values()], check)
    assert [result.status for result in results] == ["pass", "fail", *["error"] * 4]
    assert len(results[0].answer.tool_calls) == 1


def test_protobuf_without_the_extra_says_what_to_install(project, monkeypatch):
    name = "opentelemetry.proto.collector.trace.v1.trace_service_pb2"
    monkeypatch.setitem(sys.modules, name, None)
    [result] = posted(project, [[(b"", PROTOBUF)]], {"tool_called": "look"})
    assert result.status == "error"
    assert "pip install '.[traces]'" in result.answer.text


def test_a_service_that_does_not_trace_is_waited_for_once(project, serve, monkeypatch):
    monkeypatch.setattr(traces, "PATIENCE", 0.2)
    project.write(
        "plain.py",
        """
        async def app(scope, receive, send):
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": b"shipped"})
        """,
    )
    os.environ.update(variables(serve()))
    set_up(project, {"t": started("plain:app")}, 2, [{"not": {"tool_called": "refund"}}])
    path = project.folder / "evalfile.yaml"
    results = evalrun.results(evalrun.check(evalfile=path), evalfile=path)
    assert [result.status for result in results] == ["error"] * 2


def test_two_libraries_around_one_call_make_one_step():
    spans = [
        span(1, chat("Hi", "outer")),
        span(2, parent=1),
        span(3, chat("Hi", "inner"), parent=2),
        span(4, retrieval("kept")),
        span(5, retrieval("kept", "dropped"), parent=4),
        span(6, tool("look"), status={"code": 2, "message": "no such order"}),
    ]
    said, *rest = conventions.of_steps(otlp.from_json(export(*spans)))
    answer = traces.with_spans(Answer(), rest)
    assert (conventions.reply_of(said).text, answer.context) == ("inner", ("kept",))
    assert [step.error for step in steps_of(answer)] == ["", "no such order"]


def test_the_names_are_those_of_the_published_conventions():
    from openinference.semconv import trace
    from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

    homes = (gen_ai_attributes, trace.SpanAttributes, trace.ToolCallAttributes)
    published = {name for home in homes for name in vars(home).values() if isinstance(name, str)}
    assert {name for names in conventions._NAMES.values() for name in names} <= published


KEYS = [
    *(name for names in conventions._NAMES.values() for name in names),
    *("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.retrieval.documents"),
    *("gen_ai.system_instructions", "llm.output_messages.0.message.role", "gen_ai.completion.0.x"),
]
WORDS = st.sampled_from(["role", "parts", "type", "text", "tool_call", "tool", "name", "{", "[1]"])
ODD = st.recursive(
    WORDS | st.integers(-1, 9),
    lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner),
    max_leaves=6,
)


@given(
    st.sampled_from(list(conventions._KINDS)),
    st.dictionaries(st.sampled_from(KEYS), ODD, max_size=5),
)
def test_odd_attributes_break_nothing(kind, attributes):
    trace = traces.Trace("1" * 16)
    trace.add(otlp.from_json(export(span(1, {"gen_ai.operation.name": kind} | attributes)))[0], 0)
    calls = trace.calls_beside([])
    assert all(isinstance(call.new_messages(), list) for call in calls)
    assert trace.added_to(Answer(text="yes"), calls, told=False).text == "yes"


@given(st.binary(max_size=40), st.sampled_from([JSON, PROTOBUF, GZIP]))
def test_any_bytes_are_read_or_refused(body, headers):
    visit = SimpleNamespace(body=body, oversized=False, header=lambda name: headers.get(name, ""))
    with suppress(traces.Unreadable):
        assert traces.spans_in(visit) == []


def test_a_command_that_begins_spans_and_sends_none_is_told_of(project, serve):
    server = serve(model.respond)
    set_up(project, {"t": COMMAND | {"command": [sys.executable, "app.py"]}}, expect=[{"steps": 1}])
    project.write(
        "app.py",
        "import os, urllib.request as u\n"
        "parent = os.environ['TRACEPARENT'][:36] + 'ab' * 8 + '-01'\n"
        'body = b\'{"model": "m", "messages": [{"role": "user", "content": "q"}]}\'\n'
        "url = os.environ['OPENAI_BASE_URL'] + '/chat/completions'\n"
        "print(u.urlopen(u.Request(url, body, {'traceparent': parent})).status)",
    )
    assert "began spans and sent none" in project.run("check", env=variables(server)).err
