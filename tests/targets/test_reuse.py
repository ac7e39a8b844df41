import asyncio
import itertools
import time

import pytest
from msgspec.structs import replace

from evalrun.core.calls import Message, Tool
from evalrun.core.errors import TargetError
from evalrun.core.plan import Price, TargetSpec
from evalrun.core.prompts import Prompt
from evalrun.core.secrets import remember
from tests.support.server import Reply
from tests.targets.harness import Notebook, ask, ask_all, model, open_targets, question


@pytest.fixture
def counting(serve):
    numbers = itertools.count()
    return serve(lambda call: str(next(numbers)))


@pytest.fixture
def cache():
    return {"journal": Notebook(), "cache": True}


def test_repeats_are_separate_samples_and_all_are_replayed(counting, cache):
    asks = [(model("m", counting.url), question(repeat=repeat)) for repeat in range(4)]
    first, _ = ask_all(asks, **cache)
    again, targets = ask_all(asks, **cache)
    assert len({answer.text for answer in first}) == len(counting.calls) == 4
    assert again == [replace(answer, cached=True) for answer in first]
    assert (targets.spend.calls, targets.spend.cached, targets.spend.cost) == (0, 4, 0)


@pytest.mark.parametrize(
    ("target", "asked", "hit"),
    [
        ({"model": "other"}, {}, False),
        ({"fingerprint": "another address"}, {}, False),
        ({"params": {"temperature": 1}}, {}, False),
        ({}, {"params": {"temperature": 1}}, False),
        ({}, {"tools": (Tool(name="look_up"),)}, False),
        ({}, {"schema": {"type": "object"}}, False),
        ({}, {"messages": (Message(role="user", content="hi!"),)}, False),
        ({}, {"fresh": True}, False),
        ({"timeout": 9, "retries": 1}, {"position": 7, "vars": {"label": "new"}}, True),
    ],
)
def test_whatever_can_change_an_answer_is_a_miss(counting, cache, target, asked, hit):
    ask(model("m", counting.url), **cache)
    assert ask(model("m", counting.url, **target), question(**asked), **cache).cached is hit


def test_no_earlier_answer_is_reused_unless_asked_for(counting):
    journal = Notebook()
    assert [ask(model("m", counting.url), journal=journal).text for _ in "ab"] == ["0", "1"]
    assert ask(model("m", counting.url, cache=60), journal=journal).text == "1"


def test_a_reused_answer_takes_the_price_of_today(counting, cache):
    ask(model("m", counting.url), **cache)
    again = ask(model("m", counting.url, price=Price(input=1e6, output=0)), **cache)
    assert (again.cached, again.cost) == (True, 10)


@pytest.mark.parametrize(
    ("reply", "asked"),
    [
        (Reply("down", 500), {}),
        (Reply("not json"), {}),
        ("no verdict", {"usable": lambda answer: False}),
        ("the key is sk-made-up-123456", {}),
    ],
)
def test_errors_unusable_answers_and_secrets_are_not_kept(serve, cache, reply, asked):
    spec = model("m", serve(lambda call: reply).url, retries=0)
    remember(["sk-made-up-123456"])
    ask(spec, question(**asked), **cache)
    assert cache["journal"].answers == {}


def test_offline_replays_what_is_stored_and_calls_nothing(counting):
    spec, journal = model("m", counting.url), Notebook()
    ask(spec, journal=journal)
    asks = [(spec, question()), (spec, question("new"))]
    (stored, missing), _ = ask_all(asks, journal=journal, offline=True)
    assert (stored.text, len(counting.calls)) == ("0", 1)
    assert isinstance(missing, TargetError) and "offline" in str(missing)


def test_askers_of_one_case_share_a_call_but_twin_targets_do_not(counting):
    spec = model("m", counting.url, price=Price(input=1e6, output=0))
    request = question(shared={})
    answers, targets = ask_all([(spec, request)] * 2 + [(replace(spec, name="twin"), request)])
    assert answers[0] == answers[1] and answers[0].text != answers[2].text
    assert (sum(answer.cost for answer in answers), targets.spend.cost) == (30, 20)


def test_a_shared_call_survives_the_cancellation_of_its_first_asker(serve):
    spec, request = (
        model("m", serve(lambda call: time.sleep(0.05) or "ok").url),
        question(shared={}),
    )

    async def run():
        async with open_targets([spec]) as targets:
            first, second = (asyncio.create_task(targets.get(spec).ask(request)) for _ in "ab")
            await asyncio.sleep(0.01)
            first.cancel()
            return await second

    assert asyncio.run(run()).text == "ok"


def test_code_is_asked_again_when_a_variable_changes(project, cache):
    file = project.write("bot.py", "def answer(text, vars): return vars['n']")
    spec = TargetSpec(name="bot", provider="python", settings={"function": f"{file}:answer"})
    assert [ask(spec, question(vars={"n": n}), **cache).text for n in "12"] == ["1", "2"]


def test_a_targets_own_prompt_model_and_params_are_sent(serve):
    server = serve()
    prompt = Prompt(messages=(Message(role="user", content="Say {{ word }}"),))
    spec = model("own", server.url, prompt=prompt, params={"temperature": 1, "seed": 3})
    answer = ask(spec, question(vars={"word": "x"}, model="case's", params={"temperature": 0}))
    assert server.calls[0].json == {
        "model": "own",
        "messages": [{"role": "user", "content": "Say x"}],
        "temperature": 0,
        "seed": 3,
    }
    assert answer.asked == (Message(role="user", content="Say x"),)


@pytest.mark.parametrize(
    ("body", "message"),
    [("raise ValueError('no')", "ValueError: no"), ("time.sleep(5)", "timed out after 0.2s")],
)
def test_a_prompt_builder_that_breaks_or_hangs_is_an_error(project, body, message):
    file = project.write("build.py", f"import time\ndef build(vars): {body}")
    prompt = Prompt(function=f"{file}:build")
    assert message in str(ask(TargetSpec(name="e", provider="echo", prompt=prompt, timeout=0.2)))
