import asyncio
import random
import threading
import time
from collections import Counter

import pytest

from evalrun.core.errors import Stopped, TargetError
from evalrun.core.secrets import remember
from tests.support.server import DROP, Reply
from tests.targets.harness import ask, ask_all, combo, model, open_targets, question


def refusal(status, message="no", code=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Reply({"error": {"message": message, "code": code}}, status, headers)


def questions(spec, count):
    return [(spec, question(str(number))) for number in range(count)]


def test_a_wait_is_announced_and_is_no_part_of_the_latency(serve):
    server = serve(lambda call: "ok" if server.calls[1:] else refusal(429, retry_after="0.4"))
    said, began = [], time.monotonic()
    [answer], targets = ask_all(questions(model("m", server.url), 1), notify=said.append)
    assert answer.text == "ok"
    assert answer.latency <= time.monotonic() - began - 0.4
    assert len(said) == 1 and "429" in said[0] and "retrying in 0.4s" in said[0]
    assert (targets.spend.calls, targets.spend.retries) == (1, 1)


@pytest.mark.parametrize(
    ("reply", "retries", "requests"),
    [
        pytest.param(refusal(500), 4, 5, id="endless-500"),
        pytest.param(refusal(429), 2, 3, id="endless-429"),
        pytest.param(DROP, 1, 2, id="dropped"),
        pytest.param(refusal(500), 0, 1, id="no-retries"),
        pytest.param(refusal(400), 4, 1, id="bad-request"),
        pytest.param(refusal(429, retry_after="90000"), 4, 1, id="day-long-wait"),
    ],
)
def test_attempts_are_bounded(serve, quick_retries, reply, retries, requests):
    server = serve(lambda call: reply)
    assert isinstance(ask(model("m", server.url, retries=retries)), TargetError)
    assert len(server.calls) == requests


@pytest.mark.parametrize("reply", [refusal(401), refusal(429, code="insufficient_quota")])
def test_a_bad_key_or_spent_quota_stops_the_target_with_one_message(serve, reply):
    server, said = serve(lambda call: reply), []
    errors, _ = ask_all(questions(model("m", server.url), 500), notify=said.append)
    assert len(server.calls) <= 8
    assert len({str(error) for error in errors}) == 1
    assert said == [f"m is not called again: {errors[0]}"]


def test_a_combo_carries_on_when_a_member_is_dead(serve, quick_retries):
    dead, alive = serve(), serve()
    dead.close()
    fallback = combo("priority", model("a", dead.url), model("b", alive.url))
    answers, _ = ask_all(questions(fallback, 30))
    assert {answer.served_by for answer in answers} == {"b"}


def test_one_unknown_model_does_not_stop_the_cases_that_name_another(serve):
    server = serve(lambda call: refusal(401) if call.json["model"] == "bad" else "ok")
    spec = model("m", server.url, model="", concurrency=1)
    names = ["bad"] * 10 + ["good"]
    endings, _ = ask_all([(spec, question(model=name)) for name in names])
    assert endings[-1].text == "ok"


def test_a_flaky_server_loses_nothing_and_sells_nothing_twice(serve, quick_retries):
    draw, sold = random.Random(1), Counter()

    def respond(call):
        if draw.random() < 0.3:
            return draw.choice([refusal(429), refusal(500), DROP])
        sold[call.prompt] += 1
        return call.prompt

    said = []
    spec = model("m", serve(respond).url, retries=20)
    answers, targets = ask_all(questions(spec, 1000), notify=said.append)
    assert [answer.text for answer in answers] == [str(number) for number in range(1000)]
    assert set(sold.values()) == {1}
    assert targets.spend.calls == 1000 and targets.spend.retries > 300
    assert len(said) <= 2


@pytest.mark.parametrize("drips", [False, True])
def test_the_deadline_covers_a_whole_attempt_and_is_retried_once(serve, quick_retries, drips):
    def drip():
        for _ in range(40):
            time.sleep(0.05)
            yield " "

    server = serve(lambda call: Reply(chunks=drip()) if drips else time.sleep(2) or "late")
    assert "timed out after 0.15s" in str(ask(model("m", server.url, timeout=0.15)))
    assert len(server.calls) == 2


def test_targets_on_one_endpoint_share_the_strictest_cap_and_queue_outside_the_deadline(serve):
    server = serve(lambda call: time.sleep(0.06) or "ok")
    target = model("m", server.url, concurrency=3, timeout=0.6, retries=0)
    judge = model("judge", server.url, timeout=0.6, retries=0)
    answers, _ = ask_all(questions(target, 20) + questions(judge, 20))
    assert [answer.text for answer in answers] == ["ok"] * 40
    assert server.most_in_flight == 3


def test_the_run_wide_concurrency_replaces_a_targets_own(serve):
    together = threading.Barrier(6, timeout=10)
    server = serve(lambda call: str(together.wait()))
    ask_all(questions(model("m", server.url, concurrency=1), 12), concurrency=6)
    assert server.most_in_flight == 6


def test_a_key_that_the_server_echoes_is_masked(serve, quick_retries):
    key, said = "sk-made-up-123456", []
    spec = model("m", serve(lambda call: refusal(500, f"bad {key}")).url)
    remember([key])
    error = ask(spec, notify=said.append)
    assert "bad [secret]" in str(error) and "bad [secret]" in said[0]


def test_a_stop_ends_waits_and_queues_but_lets_calls_in_flight_finish(serve):
    finish = threading.Event()

    def respond(call):
        return refusal(500, retry_after="100") if call.prompt == "0" else str(finish.wait(10))

    server = serve(respond)
    spec = model("m", server.url, concurrency=1)

    async def run():
        async with open_targets([spec]) as targets:
            asks = [targets.get(spec).ask(request) for _, request in questions(spec, 3)]
            endings = asyncio.gather(*asks, return_exceptions=True)
            async with asyncio.timeout(10):
                while len(server.calls) < 2:
                    await asyncio.sleep(0.01)
            targets.stop("cancelled")
            finish.set()
            return await asyncio.wait_for(endings, 10)

    waiting, in_flight, queued = asyncio.run(run())
    assert (type(waiting), in_flight.text, type(queued)) == (Stopped, "True", Stopped)
    assert len(server.calls) == 2
