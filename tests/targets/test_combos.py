from collections import Counter
from itertools import pairwise

import pytest
from msgspec.structs import replace

from evalrun.core.calls import Message, Tool
from evalrun.core.errors import TargetError
from evalrun.core.plan import CheckSpec, Price, TargetSpec
from evalrun.core.prompts import Prompt
from evalrun.targets.combos import _as_seen_by
from evalrun.targets.routing import winner
from tests.support.server import Reply, chat
from tests.targets.harness import ask, ask_all, combo, model, question

DOWN = Reply("down", 500)
HAS_DIGIT = (CheckSpec(kind="regex", value=r"\d"),)


@pytest.fixture
def models(serve):
    """`models(a=reply, ...)` gives the server and a target for each, at a dollar a call."""

    def start(**replies):
        def respond(call):
            reply = replies[call.json["model"]]
            return reply(call) if callable(reply) else reply

        server, price = serve(respond), Price(input=1e5, output=0)
        return server, *(model(name, server.url, price=price, retries=0) for name in replies)

    return start


def echoes(names):
    return [TargetSpec(name=name, provider="echo") for name in names]


def leaders(spec, positions):
    answers, _ = ask_all([(spec, question(f"case {n}", position=n)) for n in positions])
    return "".join(answer.served_by for answer in answers)


def test_priority_passes_over_errors_and_empty_answers_only(models):
    server, *members = models(a=DOWN, b="", c="wrong", d="right")
    answer = ask(combo("priority", *members))
    assert (answer.text, answer.served_by, answer.cost) == ("wrong", "c", 2)
    assert [(call.name, bool(call.error)) for call in answer.members] == [
        ("a", True),
        ("b", False),
        ("c", False),
    ]
    assert answer.latency == pytest.approx(sum(call.latency for call in answer.members))
    assert (answer.usage.input, len(server.calls)) == (20, 3)


@pytest.mark.parametrize("strategy", ["priority", "random", "vote", "fusion", "cascade"])
def test_with_every_member_down_the_error_names_each(models, strategy):
    _, *members = models(a=DOWN, b=DOWN)
    error = ask(combo(strategy, *members, accept=HAS_DIGIT))
    assert isinstance(error, TargetError)
    assert "a: HTTP 500" in str(error) and "b: HTTP 500" in str(error)


@pytest.mark.parametrize("strategy", ["round-robin", "least-used"])
def test_rotation_goes_by_position(strategy):
    assert leaders(combo(strategy, *echoes("abc")), [0, 1, 2, 3, 8]) == "abcac"


def test_a_rotation_inside_a_rotation_reaches_every_member(models):
    _, a, b, c = models(a="a", b="b", c="c")
    nested = combo("round-robin", combo("round-robin", a, b, name="inner"), c)
    assert [ask(nested, question(position=n)).text for n in range(4)] == list("acbc")


@pytest.mark.parametrize("strategy", ["weighted", "random", "strict-random"])
def test_draws_are_the_same_in_any_order_and_any_shard(strategy):
    spec = combo(strategy, *echoes("abc"))
    whole = leaders(spec, range(60))
    assert set(whole) == set("abc")
    assert leaders(spec, range(59, 0, -2)) == whole[59:0:-2]


def test_weights_set_the_shares():
    shares = Counter(leaders(combo("weighted", *echoes("abc"), weights=(3, 1, 0)), range(1000)))
    assert 700 < shares["a"] < 800 and shares["c"] == 0


@pytest.mark.parametrize("names", ["ab", "abc", "abcde"])
def test_strict_random_deals_each_once_a_cycle_and_never_twice_running(names):
    size = len(names)
    dealt = leaders(combo("strict-random", *echoes(names)), range(40 * size))
    assert all(set(dealt[n : n + size]) == set(names) for n in range(0, len(dealt), size))
    assert all(first != second for first, second in pairwise(dealt))


def test_cost_optimized_tries_the_cheapest_first_and_the_unpriced_last(models):
    _, a, b, c = models(a="ok", b=DOWN, c=DOWN)
    members = replace(a, price=None), b, replace(c, price=Price(input=1, output=1e9))
    assert [call.name for call in ask(combo("cost-optimized", *members)).members] == list("cba")


@pytest.mark.parametrize(
    ("ballots", "quorum", "chosen"),
    [
        (["1", "2", "2"], 0, 1),
        (["1", "2", "2", "1"], 0, 0),
        ([None, None, "3"], 0, 2),
        ([None, None], 0, 0),
        ([None, None], 2, None),
        (["1", "2"], 2, None),
        (["1", "2", "2"], 2, 1),
    ],
)
def test_winner(ballots, quorum, chosen):
    assert winner(ballots, quorum) == chosen


def test_a_vote_compares_extracted_answers_and_waits_for_the_slowest(models):
    _, *members = models(a="It is 7", b="So 1,300", c=DOWN, d="$1300.00 in all")
    answer = ask(combo("vote", *members), question(extract="last_number"))
    assert (answer.text, answer.served_by, answer.cost) == ("So 1,300", "b", 3)
    assert answer.latency == max(call.latency for call in answer.members)


def test_a_member_listed_again_in_a_vote_is_sampled_again(models):
    server, a = models(a="7")
    request = question(shared={})
    ask_all([(a, request), (combo("vote", a, a, a), request)])
    assert len(server.calls) == 3


@pytest.mark.parametrize(("second", "text", "dollars"), [("1", "1", 2), ("2", "3", 3)])
def test_a_vote_short_of_its_quorum_escalates_and_is_still_charged(models, second, text, dollars):
    _, a, b, c = models(a="1", b=second, c="3")
    answer = ask(combo("priority", combo("vote", a, b, quorum=2), c))
    assert (answer.text, answer.cost) == (text, dollars)
    assert not any(call.error for call in answer.members)


@pytest.mark.parametrize(
    ("first", "second", "served_by", "dollars"),
    [
        ("4", "5", "a", 1),
        ("unsure", "5", "b", 2),
        ("unsure", "no idea", "b", 2),
        (DOWN, "5", "b", 1),
    ],
)
def test_a_cascade_escalates_unless_accepted(models, first, second, served_by, dollars):
    _, *members = models(a=first, b=second)
    answer = ask(combo("cascade", *members, accept=HAS_DIGIT))
    assert (answer.served_by, answer.cost) == (served_by, dollars)


def test_a_cascade_whose_last_member_is_down_is_an_error_not_a_rejected_answer(models):
    _, *members = models(a="unsure", b=DOWN)
    assert ask(combo("cascade", *members, accept=HAS_DIGIT)).billed.cost == 1


def test_a_cascade_renders_its_checks_and_is_charged_for_their_judge(models):
    server, a, b, judge = models(a="x", b="y", judge='{"reason": "vague", "pass": false}')
    accept = (CheckSpec(kind="judge", value="Names {{ city }}", judges=("judge",)),)
    spec = combo("cascade", a, b, accept=accept)
    answer = ask(spec, question(vars={"city": "Oslo"}), judges={"judge": judge})
    assert (answer.served_by, answer.cost) == ("b", 3)
    assert b"Names Oslo" in server.calls[1].body


def test_fusion_shows_its_judge_the_answers_without_their_authors(models):
    server, *members, judge = models(alpha="one", beta=DOWN, gamma="three", writer="fused")
    answer = ask(combo("fusion", *members, fuser=judge))
    assert (answer.text, answer.served_by, answer.cost) == ("fused", "writer", 3)
    original, task = (message["content"] for message in server.calls[-1].json["messages"])
    assert original == "hi"
    assert "\none\n" in task and "\nthree\n" in task and "alpha" not in task


def test_a_pipeline_hands_on_only_the_previous_answer(models):
    server, a, b, c = models(a="draft", b=lambda call: call.prompt.upper(), c=DOWN)
    assert ask(combo("pipeline", a, b)).text == "DRAFT"
    assert server.calls[1].json["messages"] == [{"role": "user", "content": "draft"}]
    assert "step 2" in str(ask(combo("pipeline", a, c, b)))


def test_a_combos_own_prompt_and_params_reach_its_members(models):
    server, a = models(a="ok")
    system = Prompt(messages=(Message(role="system", content="Be brief."),))
    answer = ask(replace(combo("priority", a), system=system, params={"seed": 1}))
    sent = server.calls[0].json
    assert (sent["messages"][0]["content"], sent["seed"]) == ("Be brief.", 1)
    assert answer.asked[0] == system.messages[0]


def test_three_models_and_five_combos_cost_the_calls_of_three_models(models):
    server, *members = models(a="no", b="2", c="2")
    strategies = ["priority", "round-robin", "weighted", "vote", "cascade"]
    specs = [*(combo(strategy, *members, accept=HAS_DIGIT) for strategy in strategies), *members]
    requests = [question(str(n), position=n, shared={}) for n in range(10)]
    answers, targets = ask_all([(spec, request) for request in requests for spec in specs])
    assert len(server.calls) == targets.spend.calls == 30
    assert [answer.cost for answer in answers[:8]] == [1, 1, 1, 3, 2, 1, 1, 1]


@pytest.mark.parametrize("strategy", ["priority", "cascade"])
def test_a_tools_result_goes_back_to_the_member_that_called_it(models, strategy):
    calls = [{"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}]

    def agent(call):
        answered = call.json["messages"][-1]["role"] == "tool"
        return "42" if answered else chat(None, tool_calls=calls, finish_reason="tool_calls")

    server, *members = models(a=DOWN, b=agent, c="unused")
    spec = combo(strategy, *members, accept=HAS_DIGIT)
    request = question(tools=(Tool(name="look", result="found"),))
    step = ask(spec, request)
    traffic = (
        Message(role="assistant", tool_calls=step.tool_calls, echo=step.echo),
        Message(role="tool", content="found", tool_call_id="1"),
    )
    assert ask(spec, replace(request, messages=request.messages + traffic)).text == "42"
    assert [call.json["model"] for call in server.calls] == ["a", "b", "b"]


def test_only_its_author_gets_a_providers_own_blocks_back():
    message = Message(role="assistant", echo={"member": 1, "echo": ["signed thinking"]})
    assert [_as_seen_by(member, message).echo for member in (0, 1)] == [None, ["signed thinking"]]
