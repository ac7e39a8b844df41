"""The app behaves as it would unobserved, and the relay serves it alone."""

import socket
import sys
import threading
from contextlib import closing
from urllib.parse import urlsplit

import httpx
import pytest

import evalrun
from evalrun.observe import relay as relay_module
from evalrun.observe.calls import Call
from evalrun.observe.relay import NOBODY, Relay, in_dotenv_files
from tests.observe.model import respond
from tests.observe.support import KEY, observed, set_up, story, told
from tests.support.server import DROP, Reply, chat


@pytest.fixture
def relay():
    with closing(Relay()) as started:
        yield started


def test_requests_and_replies_pass_as_they_are(relay, serve):
    said = Reply(b'{"error": "slow down"}', 429, {"retry-after": "7", "x-request-id": "r1"})
    server = serve(lambda call: said)
    address = relay.pointed(server.url + "?tenant=a", NOBODY)
    headers = {"authorization": f"Bearer {KEY}", "x-own": "1", "user-agent": "app/1"}
    with httpx.Client() as client:
        for body in (b"\xff whole", iter([b"\xff ", b"whole"])):  # The second comes in chunks.
            got = client.post(f"{address}/a%2Fb/c?x=1%202", content=body, headers=headers)
            assert (got.status_code, got.content) == (429, said.body)
            assert said.headers.items() <= got.headers.items()
            call = server.calls[-1]
            assert (call.path, call.body) == ("/v1/a%2Fb/c?tenant=a&x=1%202", b"\xff whole")
            assert headers.items() <= call.headers.items()
            assert call.headers["host"] == urlsplit(server.url).netloc


def test_each_streamed_token_reaches_the_app_before_the_next_is_made(relay, serve):
    seen = threading.Semaphore(0)

    def tokens():
        for n in range(5):
            yield f"data: {n}\n\n"
            assert seen.acquire(timeout=30)

    address = relay.pointed(serve(lambda call: Reply(chunks=tokens())).url, NOBODY)
    got = []
    with httpx.stream("POST", f"{address}/chat/completions", timeout=30) as reply:
        for chunk in reply.iter_raw():
            got.append(chunk)
            seen.release()
    assert got == [b"data: %d\n\n" % n for n in range(5)]


def test_a_dropped_connection_and_a_timeout_stay_what_they_are(relay, serve):
    over = threading.Event()
    server = serve(lambda call: DROP if call.path.endswith("drop") else over.wait(30) and "late")
    address = relay.pointed(server.url, NOBODY)
    with pytest.raises(httpx.RemoteProtocolError):
        httpx.post(f"{address}/drop")
    with pytest.raises(httpx.ReadTimeout):
        httpx.post(f"{address}/slow", timeout=httpx.Timeout(30, read=0.05))
    over.set()


def test_it_needs_its_secret_and_forwards_nowhere_else(relay, serve):
    server, other = serve(lambda call: "hi"), serve(lambda call: "hi")
    parts = urlsplit(relay.pointed(server.url, NOBODY))
    _, secret, token, place = parts.path.split("/")
    assert parts.hostname == "127.0.0.1"
    with closing(Relay()) as second:
        assert secret not in second.address(NOBODY, 0)

    def status(target, body=""):
        with socket.create_connection((parts.hostname, parts.port)) as connection:
            head = f"host: {urlsplit(other.url).netloc}\r\ncontent-length: {len(body)}"
            connection.sendall(f"POST {target} HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
            return int(connection.recv(4096).split()[1])

    refused = {
        "/v1/chat/completions": 403,
        f"/{'0' * len(secret)}/{token}/{place}/chat/completions": 403,
        f"{other.url}/chat/completions": 403,
        f"/{secret}/{token}/7/chat/completions": 404,
        f"{parts.path}/../admin": 404,
        f"{parts.path}/%2e%2e/admin": 404,
        f"/{secret}/{token}/point": 403,
        "not a request": 400,
    }
    assert {target: status(target, other.url) for target in refused} == refused
    assert status(f"{parts.path}/x") == 200
    assert ([call.path for call in server.calls], other.calls) == (["/v1/x"], [])


def test_a_vendors_address_is_assumed_only_beside_its_key(relay):
    assert relay.variables(NOBODY, {}) == {}
    assert list(relay.variables(NOBODY, {"ANTHROPIC_API_KEY": KEY})) == ["ANTHROPIC_BASE_URL"]
    proxied = relay.variables(NOBODY, {"HTTP_PROXY": "http://127.0.0.1:1", "NO_PROXY": "a"})
    assert proxied["no_proxy"] == "a,127.0.0.1"


def test_dotenv_files_that_disagree_leave_the_address_to_the_app(relay, project):
    project.write(".env", f"OPENAI_BASE_URL=http://127.0.0.1:1\nOPENAI_API_KEY={KEY}")
    project.write(".env.local", "OPENAI_BASE_URL=http://127.0.0.1:2")
    assert relay.variables(NOBODY, in_dotenv_files([project.folder])) == {}


@pytest.fixture
def ask(project, serve, monkeypatch):
    """Runs `answer` of a source that follows bare.py's, and gives the results."""

    def run(source, model=respond, cases=1, expect=({"steps": 9},), **keys):
        run.server = serve(model)
        monkeypatch.setenv("OPENAI_BASE_URL", run.server.url)
        monkeypatch.chdir(project.folder)
        set_up(project, {"app": observed("app.py:answer", **keys)}, cases, expect)
        project.write("app.py", "from bare import *\nagent = answer\n" + source)
        run.report = evalrun.run()
        return project.json("results")

    return run


FORGIVING = """
def answer(question):
    try:
        return agent(question)
    except Exception:
        return "Sorry."
"""


def test_a_broken_relay_is_an_error_whatever_the_app_makes_of_it(ask, monkeypatch):
    async def broken(*_):
        raise RuntimeError("out of order")

    monkeypatch.setattr(relay_module._Upstream, "forward", broken)
    [result] = ask(FORGIVING, expect=[{"contains": "shipped"}])
    assert result["status"] == "error" and "the relay failed" in result["error"]


def test_a_retry_is_the_apps_own_and_no_second_model_call(ask):
    replies = iter([Reply({"error": {"message": f"busy for {KEY}"}}, 503), chat("fine")])
    source = f"""
os.environ["OPENAI_API_KEY"] = {KEY!r}
def answer(question):
    try:
        return agent(question)
    except OSError as error:
        return f"{{error.code}} {{agent(question)}}"
"""
    [result] = ask(source, lambda call: next(replies), expect=[{"steps": 1}])
    assert (result["status"], result["output"], told(result)) == (
        "pass",
        "503 fine",
        [None, "fine"],
    )
    assert "busy" in result["steps"][0]["error"] and KEY not in str(result)


@pytest.mark.parametrize(
    "body",
    [
        pytest.param("return 'From memory.'", id="no call"),
        pytest.param("complete(asked, ELSEWHERE); return agent(question)", id="a call goes past"),
    ],
)
def test_what_was_not_seen_is_unknown(ask, serve, body):
    source = f"""
ELSEWHERE = {serve().url!r}
def answer(question):
    asked = [{{"role": "user", "content": question}}]
    {body}
"""
    [result] = ask(source, expect=[{"not": {"tool_called": "refund"}}])
    assert result["status"] == "error" and "did not report its tool calls" in result["error"]


def test_a_call_that_names_no_case_is_given_to_none_of_several(ask):
    together = threading.Barrier(4)

    def model(call):
        if call.prompt in ("o0", "o1", "o2", "o3"):
            together.wait(60)
        return respond(call)

    # A thread that is started this way takes no context along.
    source = """
import _thread, threading
all_in = threading.Barrier(4)
def answer(question):
    said, done = [], threading.Event()
    if question < "o4":
        all_in.wait(60)
    _thread.start_new_thread(lambda: (said.append(agent(question)), done.set()), ())
    done.wait()
    return said[0]
"""
    results = ask(source, model, cases=7)
    assert [result["status"] for result in results] == ["error"] * 4 + ["pass"] * 3
    assert [told(result) for result in results[4:]] == [story(f"o{n}") for n in (4, 5, 6)]
    assert ask.report.run.spend.calls >= len(ask.server.calls) == 14


def test_a_consumer_that_one_case_started_is_not_taken_for_that_cases(ask):
    source = """
import queue, threading
from concurrent.futures import Future
jobs, first, all_done = queue.SimpleQueue(), threading.Lock(), threading.Barrier(4)
def consume():
    while True:
        question, future = jobs.get()
        future.set_result(agent(question))
def answer(question):
    if first.acquire(blocking=False):
        threading.Thread(target=consume, daemon=True).start()
    jobs.put((question, future := Future()))
    said = future.result()
    all_done.wait(60)
    return said
"""
    for result in ask(source, cases=4):
        assert result["status"] == "error" or told(result) == story(result["input"])


def test_a_child_process_works_for_the_case_that_waits_for_it(ask):
    source = f"""
import subprocess
def answer(question):
    return subprocess.check_output([{sys.executable!r}, "bare.py"], input=question, text=True)
"""
    assert [told(result) for result in ask(source, cases=4)] == [story(f"o{n}") for n in range(4)]


def test_a_checks_own_model_call_is_none_of_the_apps_steps(ask):
    source = "def judged(output): return bool(complete([{'role': 'user', 'content': output}]))"
    results = ask(source, cases=6, expect=[{"python": "app.py:judged"}, {"steps": 2}])
    assert [(r["status"], told(r)) for r in results] == [("pass", story(f"o{n}")) for n in range(6)]


def test_with_no_variable_an_sdks_usual_address_is_relayed(ask, serve, monkeypatch):
    vendor = serve(respond)
    usual = relay_module._DEFAULTS["OPENAI_BASE_URL"]
    stand_in = type(usual)(url=vendor.url, key_variables=usual.key_variables)
    monkeypatch.setattr(relay_module, "_DEFAULTS", {"OPENAI_BASE_URL": stand_in})
    source = f"""
import asyncio, httpx
async def answer(question):
    body = {{"model": "m", "messages": [{{"role": "user", "content": question}}]}}
    url = {vendor.url!r} + "/chat/completions"
    async with httpx.AsyncClient() as client:
        await client.post(url, json=body)
    return httpx.post(url, json=body).text
"""
    [result] = ask(source)
    assert (result["status"], told(result)) == ("pass", ["It is o0"] * 2)


@pytest.mark.parametrize(
    ("method", "path", "api"),
    [
        ("POST", "/openai/deployments/d/chat/completions?api-version=1", "chat"),
        ("POST", "/v1/messages?beta=true", "messages"),
        ("POST", "/v1/messages/count_tokens", "free"),
        ("POST", "/v1beta/models/m:streamGenerateContent?alt=sse", "gemini"),
        ("POST", "/v1/embeddings", "embeddings"),
        ("POST", "/v1/threads/t/runs", ""),
        ("GET", "/v1/responses/r1", "storage"),
    ],
)
def test_a_calls_path_says_what_it_is(method, path, api):
    assert Call(method, f"http://127.0.0.1{path}", [], b"").api == api


def test_embeddings_are_paid_for_and_are_no_model_calls(ask):
    def model(call):
        vectors = {"data": [{"embedding": "AAAA"}], "model": "e", "usage": {"prompt_tokens": 50}}
        return Reply(vectors) if call.path.endswith("embeddings") else respond(call)

    source = """
def answer(question):
    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/embeddings", b'{"input": "a"}').read()
    return {"output": agent(question), "tool_calls": [{"name": "log", "result": "ok"}]}
"""
    [result] = ask(source, model, expect=[{"steps": 2}])
    assert (result["status"], result["cost"]) == ("pass", pytest.approx(0.0045))
    assert told(result) == [None, *story("o0")[:2], ("log", {}, "ok"), story("o0")[2]]


@pytest.mark.parametrize(
    ("reply", "check"),
    [
        (Reply("<html>Down for maintenance</html>"), {"not": {"tool_called": "refund"}}),
        (Reply(chunks=['data: {"choices": [{"delta": {"content": "a"}}]}\n\n']), {"steps": 9}),
        (chat("hi", usage=None), {"tokens": 999}),
    ],
)
def test_a_reply_that_does_not_say_it_all_leaves_the_rest_unknown(ask, reply, check):
    source = """
def answer(question):
    agent(question)
    return urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", b"{}").read()
"""
    [result] = ask(source, lambda call: respond(call) if call.json else reply, expect=[check])
    assert result["status"] == "error" and "did not report" in result["error"]


def test_a_proxy_gets_the_apps_calls_but_never_the_relays_secret(ask, serve, monkeypatch):
    proxy = serve(respond)
    monkeypatch.setenv("HTTP_PROXY", proxy.origin)
    [result] = ask("")
    assert told(result) == story("o0") and ask.server.calls == []
    assert [call.path for call in proxy.calls] == [f"{ask.server.url}/chat/completions"] * 2


def test_a_server_that_is_down_is_named(ask, serve):
    (down := serve()).close()
    [result] = ask(f"os.environ['OPENAI_BASE_URL'] = {down.url!r}")
    assert f"the relay cannot connect to {down.origin}" in result["error"]
