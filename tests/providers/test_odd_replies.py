import gzip
import itertools
import subprocess
import sys
import time
from email.utils import formatdate

import pytest

from evalrun.core.calls import MAX_ANSWER_BYTES
from tests.providers.asking import ask, failure, target
from tests.support.server import DROP, Reply, chat


@pytest.fixture
def answering(serve):
    return lambda reply, provider="openai", **settings: target(
        provider, base_url=serve(lambda call: reply).url, **settings
    )


@pytest.mark.parametrize(
    ("reply", "text", "reasoning"),
    [
        (chat("<think>Rome?</think>\n\nLima"), "Lima", "Rome?"),
        (chat("Rome?</think>Lima"), "Lima", "Rome?"),
        (chat("Lima", reasoning="Rome?"), "Lima", "Rome?"),
        (chat([{"thinking": [{"text": "Rome?"}]}, {"text": "Lima"}]), "Lima", "Rome?"),
        (chat("Write <think>x</think> tags"), "Write <think>x</think> tags", ""),
        (chat('{"reason": "says </think> ok"}'), '{"reason": "says </think> ok"}', ""),
        (chat(""), "", ""),
        (chat("a", tool_calls=[]), "a", ""),
        (chat("cut", finish_reason="length"), "cut", ""),
        (chat(None, refusal="No"), "No", ""),
        (chat("a\ud800\0"), "a\ufffd\0", ""),
    ],
)
def test_checks_get_the_final_answer_only(answering, reply, text, reasoning):
    answer = ask(answering(reply), "half a character: \udc00\0")
    assert (answer.text, answer.reasoning) == (text, reasoning)


@pytest.mark.parametrize("content", [None, "", "<think>Lima"])
def test_a_truncated_reply_with_no_answer_is_a_billed_error(answering, content):
    raised = failure(answering(chat(content, finish_reason="length")), params={"max_tokens": 5})
    assert "truncated at the limit of 5 tokens" in str(raised)
    assert (raised.retry, raised.billed.usage.output) == (False, 5)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"error": {"message": "no good"}}, "no good"),
        ({"choices": []}, "no message"),
        ({"choices": [{"message": None}]}, "no message"),
        ({"choices": [{"message": {"content": 7}}]}, "choices[0].message.content"),
        ("<html>Sign in</html>", "not JSON: <html>Sign in"),
        ("", "empty"),
        pytest.param("[" * 100_000, "not JSON", id="deep"),
    ],
)
def test_status_200_is_not_success(answering, body, cause):
    raised = failure(answering(Reply(body)))
    assert cause in str(raised) and len(str(raised)) < 700


@pytest.mark.parametrize(
    ("status", "error", "headers", "flags"),
    [
        (400, "bad", {}, ""),
        (400, {"message": "API key not valid"}, {}, "fatal"),
        (401, "who?", {}, "fatal"),
        (402, "pay", {}, "fatal"),
        (402, "pay", {"retry-after": "1"}, "retry"),
        (404, "no such model", {}, "fatal"),
        (429, {"message": "You exceeded your current quota"}, {}, "retry throttled"),
        (429, {"type": "insufficient_quota"}, {}, "fatal"),
        (429, {"details": {"error_code": "enforced_spend_limit_reached"}}, {}, "fatal"),
        (429, {"details": [{"violations": [{"quotaId": "RequestsPerDay"}]}]}, {}, "fatal"),
        (429, {"message": "Request too large"}, {}, ""),
        (200, {"code": 429}, {}, "retry throttled"),
        (500, "oops", {"x-should-retry": "false"}, ""),
        (503, "upstream down", {}, "retry"),
        (529, "busy", {}, "retry throttled"),
    ],
)
def test_errors_say_whether_to_ask_again(answering, status, error, headers, flags):
    raised = failure(answering(Reply({"error": error}, status, headers)))
    assert [f for f in ("retry", "throttled", "fatal") if getattr(raised, f)] == flags.split()


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"retry-after": "2"}, 2),
        ({"retry-after": "2", "retry-after-ms": "50"}, 0.05),
        ({"retry-after": "nan"}, None),
        ({"retry-after": "-3"}, None),
        ({}, 34),
    ],
)
def test_the_servers_delay_is_read(answering, headers, wait):
    reply = Reply({"error": {"details": [{"retryDelay": "34s"}]}}, 429, headers)
    assert failure(answering(reply)).retry_after == wait


def test_the_delay_may_be_a_date(answering):
    reply = Reply("", 429, {"retry-after": formatdate(time.time() + 600, usegmt=True)})
    assert 500 < failure(answering(reply)).retry_after <= 600


def test_a_dropped_connection_differs_from_a_dead_server(answering, serve):
    dropped = failure(answering(DROP))
    assert (dropped.retry, dropped.unreachable) == (True, False)
    server = serve()
    server.close()
    assert failure(target(base_url=server.url)).unreachable


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("headers", [{}, {"content-length": "10"}])
def test_an_endless_reply_is_cut_off(answering, stream, headers):
    reply = Reply(chunks=itertools.repeat(b"x" * (1 << 20)), headers=headers)
    assert "over 32 MB" in str(failure(answering(reply, stream=stream)))


def test_a_reply_that_states_too_great_a_length_is_cut_off(answering):
    assert "over 32 MB" in str(failure(answering(Reply(bytes(MAX_ANSWER_BYTES + 1)))))


def test_the_size_limit_holds_after_decompression(answering):
    reply = Reply(
        gzip.compress(bytes(MAX_ANSWER_BYTES + 1), 1), headers={"content-encoding": "gzip"}
    )
    assert "over 32 MB" in str(failure(answering(reply)))


def test_a_header_that_is_not_ascii_does_not_lose_the_answer(answering):
    assert ask(answering(Reply(chat("a").body, headers={"x-city": "Tromsø"}))).text == "a"


def test_tool_arguments_that_are_not_json_stay_text(answering):
    call = {"id": "1", "function": {"name": "f", "arguments": "{oops"}}
    assert ask(answering(chat(None, tool_calls=[call]))).tool_calls[0].arguments == "{oops"


def test_missing_usage_is_unknown_not_zero(answering):
    assert ask(answering(chat("a", usage=None))).usage is None


def test_the_values_of_a_repeated_header_are_all_read(serve):
    headers = {"X-OmniRoute-Model": "small", "x-omniroute-model": "large"}
    server = serve(lambda call: Reply(chat("a").body, headers=headers))
    assert ask(target("omniroute", base_url=server.url)).served_by == "small, large"


_FIRST_CALL = """
import asyncio, sys
from evalrun import providers
from evalrun.core.calls import Message, Request
from evalrun.core.errors import TargetError
from evalrun.core.plan import TargetSpec

async def main(name, url):
    settings = {"url": url, "body": "?"} if name == "http" else {"base_url": url}
    provider = providers.create(TargetSpec(name="t", provider=name, model="m", settings=settings))
    had = "httpx" in sys.modules
    try:
        await provider.ask(Request(model="m", messages=(Message(role="user", content="?"),)))
    except TargetError:
        pass
    await provider.aclose()
    print(had == ("httpx" in sys.modules))

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.mark.parametrize(("provider", "status"), [("http", 200), ("openai", 429)])
def test_no_call_is_timed_with_the_import_of_httpx(serve, provider, status):
    server = serve(lambda call: Reply('"a"', status))
    command = [sys.executable, "-c", _FIRST_CALL, provider, server.url]
    assert subprocess.check_output(command, text=True).strip() == "True"
    assert len(server.calls) == 1


def test_omniroute_is_told_not_to_cache_and_says_who_served(serve):
    headers = {"X-OmniRoute-Model": "small", "X-OmniRoute-Response-Cost": "0.25"}
    server = serve(lambda call: Reply(chat("a").body, headers=headers))
    answer = ask(target("omniroute", base_url=server.url))
    assert (answer.served_by, answer.cost) == ("small", 0.25)
    assert server.calls[0].headers["x-omniroute-no-cache"] == "true"


def test_a_process_that_ends_right_after_a_call_keeps_its_exit_code(serve):
    script = """
import asyncio, sys, time
from evalrun import providers
from evalrun.core.calls import Request
from evalrun.core.plan import TargetSpec

class Lingering(asyncio.SelectorEventLoop):
    def call_soon_threadsafe(self, *arguments, **named):
        handle = super().call_soon_threadsafe(*arguments, **named)
        for _ in range(200):  # As on a busy machine, the waker is still in Python at the exit.
            time.sleep(0.0002)
        return handle

spec = TargetSpec(name="t", provider="openai", settings={"base_url": sys.argv[1]})
provider = providers.create(spec)
asked = asyncio.wait([(loop := Lingering()).create_task(provider.ask(Request(model="m")))])
loop.run_until_complete(asked)[0].pop().exception()
sys.exit(3)
"""
    command = [sys.executable, "-c", script, serve(lambda call: DROP).url]
    assert subprocess.run(command, timeout=60, check=False).returncode == 3
