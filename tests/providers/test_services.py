"""Services that stream, keep sessions, and take values in their address."""

import json
import random
import threading
import uuid

import pytest

import evalrun
from evalrun import providers
from evalrun.providers.events import Reader
from tests.providers.asking import ask, failure, target
from tests.support.server import Reply


def events(*data):
    return [f"data: {each if isinstance(each, str) else json.dumps(each)}\n\n" for each in data]


def service(serve, chunks, kind="text/event-stream", **settings):
    server = serve(lambda call: Reply(chunks=chunks, headers={"content-type": kind}))
    return target("http", url=server.url, body={}, **settings)


PIECES = [{"t": "STA"}, {"other": 1}, {"t": "FF 50"}]
LINES = [json.dumps(piece) + "\n" for piece in PIECES]


@pytest.mark.parametrize(
    ("chunks", "kind", "path"),
    [
        (events(*PIECES, "[DONE]"), "text/event-stream", "t"),
        (events(*PIECES), "text/plain", "t"),
        (LINES, "application/x-ndjson", "t"),
        (LINES, "application/json", "t"),
        (events("STA", "FF", " 50", "[DONE]"), "text/event-stream", None),
        (events('"STA"', '"FF 50"'), "text/event-stream", None),
        (events("STA", "FF ", "50"), "text/event-stream", "@"),
        (
            ["event: think\ndata: no\n\n", ": ping\n\n", "event: say\ndata: STAFF 50\n\n"],
            "text/event-stream",
            "event == 'say' && data",
        ),
    ],
)
def test_the_pieces_of_a_stream_are_joined(serve, chunks, kind, path):
    answer = ask(service(serve, chunks, kind, **({"answer": path} if path else {})))
    assert (answer.text, answer.unreported) == ("STAFF 50", ("tool_calls",))
    assert answer.first_token > 0


@pytest.mark.parametrize(
    ("chunks", "path", "cause"),
    [
        (events(*PIECES), None, "set 'answer'"),
        (events(*PIECES), "text", "finds nothing"),
        ([*events(*PIECES), "event: error\ndata: overloaded\n\n"], "t", "overloaded"),
        (events(*PIECES, {"type": "error", "errorText": "overloaded"}), "t", "overloaded"),
        ([*events(*PIECES), 'data: {"t": "cu'], "t", "middle of an event"),
        ([": ping\n\n"], None, "no event"),
    ],
)
def test_a_stream_that_is_not_whole_or_not_understood_is_an_error(serve, chunks, path, cause):
    assert cause in str(failure(service(serve, chunks, **({"answer": path} if path else {}))))


def test_events_are_the_same_however_the_bytes_are_cut():
    rng = random.Random(1)
    for end in ("\n", "\r\n", "\r") * 30:
        body = "\ufeffevent: a\ndata: 雪\ndata:  two\n\n:c\n\ndata:é\n\n".replace(
            "\n", end
        ).encode()
        reader = Reader({}, lines=False)
        while body:
            size = rng.randint(1, 5)
            reader.feed(body[:size], 0)
            body = body[size:]
        reader.end(0)
        assert [event[:2] for event in reader.events] == [("a", "雪\n two"), ("", "é")]


def test_the_last_event_ends_a_stream_that_stays_open(serve):
    over = threading.Event()

    def chunks():
        yield from events(*PIECES, "[DONE]")
        over.wait(60)

    assert ask(service(serve, chunks(), answer="t")).text == "STAFF 50"
    over.set()


def test_a_stream_gives_calls_with_results_and_its_bill(serve):
    chunks = events(
        {"type": "tool", "toolCallId": "a", "toolName": "refund", "input": {"id": 1}},
        {"type": "tool", "toolCallId": "a", "output": "done"},
        {"type": "tool", "index": 0, "id": "b", "function": {"name": "log", "arguments": '{"a"'}},
        {"type": "tool", "index": 0, "function": {"arguments": ": 2}"}},
        {"t": "Done.", "usage": {"input": 3, "output": 4}, "dollars": 0.5},
    )
    paths = {"answer": "t", "tool_calls": "[@][?type == 'tool']", "usage": "usage"}
    answer = ask(service(serve, chunks, cost="dollars", **paths))
    steps = [(step.name, step.input, step.output) for step in answer.steps]
    assert steps == [("refund", {"id": 1}, "done"), ("log", {"a": 2}, None)]
    assert (answer.usage.output, answer.cost) == (4, 0.5)
    assert ask(service(serve, chunks[-1:], **paths)).unreported == ()


@pytest.mark.parametrize("page", ["<!DOCTYPE html><title>Back soon</title>", "<h1>Back soon</h1>"])
def test_a_web_page_is_no_answer_unless_it_was_asked_for(serve, page):
    assert "Back soon" in str(failure(service(serve, [page], "text/html")))
    assert ask(service(serve, [page], "text/html", headers={"accept": "text/html"})).text == page


def test_plain_text_is_an_answer_though_flask_calls_it_html(serve):
    assert ask(service(serve, ["data: is plural"], "text/html")).text == "data: is plural"


def test_values_in_the_url_and_headers_stay_values(serve):
    server = serve(lambda call: Reply("ok"))
    headers = {"x-user": "is {{ user }}", "cookie": "u={{ user }}"}
    spec = target("http", url=server.origin + "/u/{{ user }}?q={{ prompt }}", headers=headers)
    assert list(providers.validate(spec)) == []
    ask(spec, "a&b=c", vars={"user": "../é;\r\nx: 1"})
    (call,) = server.calls
    assert call.path == "/u/..%2F%C3%A9%3B%0D%0Ax%3A%201?q=a%26b%3Dc"
    assert call.headers["x-user"] == "is ../%C3%A9;%0D%0Ax: 1"
    assert ";" not in call.headers["cookie"]
    assert "another path" in str(failure(spec, vars={"user": ".."}))


@pytest.mark.parametrize(
    ("url", "headers", "cause"),
    [
        ("http://{{ host }}/a", {}, "is fixed"),
        ("http://127.0.0.1{{ rest }}", {}, "is fixed"),
        ("http://127.0.0.1/{%if(a)%}b{%endif%}", {}, "only whole"),
        ("http://127.0.0.1/", {"Host": "{{ host }}"}, "cannot be a template"),
    ],
)
def test_a_template_cannot_choose_the_host(url, headers, cause):
    assert cause in str(list(providers.validate(target("http", url=url, headers=headers, body={}))))


@pytest.mark.parametrize(
    ("charset", "encoding"),
    [("ISO-8859-1", "latin-1"), ('"utf-16"', "utf-16"), ("unheard-of", "utf-8"), ("hex", "utf-8")],
)
def test_a_reply_is_read_in_its_charset_or_else_as_utf8(serve, charset, encoding):
    spec = service(serve, ["café".encode(encoding)], f"text/plain; Charset={charset}")
    assert ask(spec).text == "café"


def test_cookies_last_for_one_conversation_even_if_it_is_resumed(project, serve):
    sessions, down = {}, {"two"}

    def respond(call):
        cookies = dict(p.split("=") for p in call.headers["cookie"].split("; "))
        if (said := call.json["q"]) in down:
            return Reply("down", 400)
        new = {"set-cookie": f"sid={(sid := uuid.uuid4().hex)}; Secure", "Set-Cookie": "b=2"}
        new |= {"set-Cookie": "a=0; Domain=elsewhere.example"}
        heard = sessions.setdefault(cookies.get("sid", sid), [])
        heard.append(said + cookies["a"] + cookies.get("b", ""))
        return Reply(" ".join(heard), headers={} if "sid" in cookies else new)

    app = {"provider": "http", "url": serve(respond).url, "body": {"q": "{{ prompt }}"}}
    cases = [{"turns": ["one", t], "expect": [{"exact": f"one1 {t}12"}]} for t in ("two", "too")]
    targets = {"t": app | {"headers": {"cookie": "a=1"}}}
    project.evalfile({"targets": targets, "suites": {"s": {"cases": cases}}})
    assert [(s.passed, s.errors) for s in evalrun.run(project.folder).scores] == [(1, 1)]
    down.clear()
    assert [s.passed for s in evalrun.run(project.folder, resume="latest").scores] == [2]


@pytest.mark.parametrize("kind", ["python", "http"])
def test_an_app_that_remembers_by_id_hears_a_resumed_conversation_whole(project, serve, kind):
    sessions = {}

    def respond(call):
        heard = sessions.setdefault(call.json["id"], [])
        heard.append(call.json["q"])
        return Reply({"said": " ".join(heard), "cost": 1})

    body = {"q": "{{ prompt }}", "id": "{{ conversation_id }}"}
    app = {"url": serve(respond).url, "body": body, "answer": "said", "cost": "cost"}
    project.write(
        "app.py",
        "sessions = {}\ndef answer(q, conversation_id):\n"
        " heard = sessions.setdefault(conversation_id, [])\n heard.append(q)\n"
        " return {'output': ' '.join(heard), 'cost': 1}",
    )
    target = {"provider": kind} | (app if kind == "http" else {"function": "app.py:answer"})
    case = {"turns": ["a", "b", "c"], "expect": [{"exact": "a b c"}]}
    project.evalfile({"targets": {"t": target}, "suites": {"s": {"cases": [case]}}})
    assert evalrun.run(project.folder, budget=1).scores[0].passed == 0
    report = evalrun.run(project.folder, resume="latest")
    assert (report.scores[0].passed, report.scores[0].cost, report.run.spend.cost) == (1, 3, 4)
