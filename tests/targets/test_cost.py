import asyncio

import pytest

from evalrun.core.calls import Answer, Usage
from evalrun.core.errors import Stopped
from evalrun.core.plan import Price, TargetSpec
from evalrun.targets import Estimate, estimate
from evalrun.targets.prices import PriceList
from tests.support.server import chat
from tests.targets.harness import ask, ask_all, combo, model, question

USAGE = Usage(input=80, cached=30, output=40, reasoning=25)
A_CENT_A_CALL = Price(input=500, output=1000)  # For the test server's 10 tokens in and 5 out.


@pytest.mark.parametrize(
    ("price", "vendor", "name", "dollars"),
    [
        (Price(input=2, output=10, cached=0.5), None, "m", (50 * 2 + 30 * 0.5 + 400) / 1e6),
        (Price(input=2, output=10), "openai", "gpt-4o-mini", (160 + 400) / 1e6),
        (None, "openai", "gpt-4o-mini", (50 * 0.15 + 30 * 0.075 + 40 * 0.6) / 1e6),
        (None, "openai", "no-such-model", None),
        (None, None, "gpt-4o-mini", None),
    ],
)
def test_each_token_is_priced_once_and_unknown_is_not_zero(price, vendor, name, dollars):
    answer = asyncio.run(PriceList(price, vendor).priced(Answer(usage=USAGE), name))
    assert answer.cost == pytest.approx(dollars)


def test_a_stated_cost_stands():
    stated = Answer(usage=USAGE, cost=0.5)
    assert asyncio.run(PriceList(A_CENT_A_CALL, None).priced(stated, "m")).cost == 0.5


def test_a_reply_without_usage_has_no_cost(serve):
    spec = model("m", serve(lambda call: chat("ok", usage=None)).url, price=A_CENT_A_CALL)
    [answer], targets = ask_all([(spec, question())])
    assert answer.cost is None
    assert (targets.spend.calls, targets.spend.unpriced) == (1, 1)


@pytest.mark.parametrize(("budget", "calls"), [(0.1, 10), (0.055, 5), (0.0, 0)])
def test_the_budget_counts_calls_in_flight(serve, budget, calls):
    server = serve()
    spec = model("m", server.url, price=A_CENT_A_CALL, concurrency=16)
    endings, targets = ask_all([(spec, question(str(n))) for n in range(40)], budget=budget)
    assert len(server.calls) == calls
    assert sum(isinstance(ending, Stopped) for ending in endings) == 40 - calls
    assert targets.spend.cost == pytest.approx(calls / 100)
    assert "budget" in targets.stopped


def test_a_run_that_just_fits_its_budget_is_not_stopped(serve):
    spec = model("m", serve().url, price=A_CENT_A_CALL)
    _, targets = ask_all([(spec, question(str(n))) for n in range(10)], budget=0.1)
    assert (targets.spend.calls, targets.stopped) == (10, "")


def test_a_budget_that_cannot_be_kept_stops_after_one_call(serve):
    server = serve()
    _, targets = ask_all([(model("m", server.url), question(str(n))) for n in range(9)], budget=5)
    assert len(server.calls) == 1
    assert "m has no known price" in targets.stopped


def test_code_that_states_no_cost_runs_under_a_budget_with_a_notice(project):
    file = project.write("bot.py", "def answer(text): return text")
    spec = TargetSpec(name="bot", provider="python", settings={"function": f"{file}:answer"})
    said = []
    _, targets = ask_all([(spec, question(str(n))) for n in range(9)], budget=1, notify=said.append)
    assert targets.spend.calls == 9
    assert said == ["bot states no cost, so the budget does not cover it"]


def test_a_paid_but_unusable_reply_counts_in_the_spend(serve):
    broken = chat("", finish_reason="length")
    spec = model("m", serve(lambda call: broken).url, price=A_CENT_A_CALL, retries=0)
    [error], targets = ask_all([(spec, question())])
    assert error.billed.cost == targets.spend.cost == pytest.approx(0.01)


def test_an_estimate_shares_calls_as_a_run_does(serve):
    server = serve(lambda call: "ok")
    a, b, c = (model(name, server.url, price=A_CENT_A_CALL) for name in "abc")
    specs = [a, combo("vote", a, a, b), combo("round-robin", b, c), combo("fusion", a, b)]
    specs.append(combo("pipeline", b, c))
    for position in range(2):
        request = question(position=position, shared={})
        server.calls.clear()
        ask_all([(spec, request) for spec in specs])
        assert asyncio.run(estimate(specs, request)).calls == len(server.calls) == 5 + position


def test_an_estimate_is_unknown_without_a_price_and_nothing_for_free_targets():
    priced = model("m", "http://127.0.0.1:9", price=Price(input=0, output=1e6))
    request = question(params={"max_tokens": 7})
    echo = TargetSpec(name="echo", provider="echo")
    assert asyncio.run(estimate([priced, echo], request)) == Estimate(1, 7.0, 7.0)
    unpriced = model("other", "http://127.0.0.1:9")
    assert asyncio.run(estimate([unpriced], request)) == Estimate(1, None, 0.0)
    assert asyncio.run(estimate([priced, unpriced], request)) == Estimate(2, None, 7.0)
    assert ask(echo).cost == 0
