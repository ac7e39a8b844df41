"""A call costs what the vendor charged for it, whole or streamed."""

import asyncio
import json

import pytest
from msgspec.structs import replace

from evalrun.core.calls import Request, Usage
from evalrun.targets.prices import PriceList
from tests.providers.asking import ask, target
from tests.providers.samples import frame, speaking
from tests.support.server import Reply

GPT, CLAUDE, GEMINI = "gpt-5", "claude-opus-5-5", "gemini-4-hydrogen"
LISTED = {"chat": ("openai", GPT), "responses": ("openai", GPT), "gemini": ("google", GEMINI)}
LISTED |= {
    "messages": ("anthropic", CLAUDE),
    "converse": ("aws", "global.anthropic.claude-sonnet-5-5"),
}


def reply_of(api, stream, top=None, usage=None, headers=None):
    """1,000 tokens in and 100 out."""
    top, usage = top or {}, usage or {}
    if api == "chat":
        choice = {"delta" if stream else "message": {"content": "a"}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 1000, "completion_tokens": 100, **usage}
        whole = {"choices": [choice], "usage": usage, **top}
        events = [{"choices": [choice], **top}, {"choices": [], "usage": usage}]
    elif api == "responses":
        usage = {"input_tokens": 1000, "output_tokens": 100, **usage}
        whole = {"output": [], "status": "completed", "usage": usage, **top}
        events = [{"type": "response.completed", "response": whole}]
    elif api == "messages":
        usage = {"input_tokens": 1000, "output_tokens": 100, **usage}
        whole = {"content": [], "stop_reason": "end_turn", "usage": usage}
        last = {"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 100}}
        events = [
            {"type": "message_start", "message": {"usage": usage}},
            {"type": "message_delta", **last},
        ]
    elif api == "gemini":
        usage = {"promptTokenCount": 1000, "candidatesTokenCount": 100, **usage}
        whole = {"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}
        events = [whole]
    else:
        rest = {"usage": {"inputTokens": 1000, "outputTokens": 100, **usage}, **top}
        whole = {"output": {"message": {"content": []}}, "stopReason": "end_turn", **rest}
        frames = [frame("messageStop", {"stopReason": "end_turn"}), frame("metadata", rest)]
        return Reply(chunks=frames) if stream else Reply(whole)
    lines = [f"data: {json.dumps(event)}\n\n" for event in events]
    return Reply(whole, headers=headers or {}, chunks=lines if stream else None)


def charged(serve, api, stream=False, **extras):
    server = serve(lambda call: reply_of(api, stream, **extras))
    vendor, model = LISTED[api]
    answer = asyncio.run(
        PriceList(None, vendor).priced(ask(speaking(api, server, stream=stream)), model)
    )
    assert answer.rate is None
    return answer.cost


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("api", "extras", "times"),
    [
        ("chat", {"top": {"service_tier": "priority"}}, 2),
        ("chat", {"top": {"service_tier": "flex"}}, 0.5),
        ("chat", {"top": {"service_tier": "default"}}, 1),
        ("responses", {"top": {"service_tier": "priority"}}, 2),
        ("messages", {"usage": {"speed": "fast"}}, 2),
        ("messages", {"usage": {"speed": "standard", "service_tier": "standard"}}, 1),
        ("gemini", {"usage": {"serviceTier": "flex"}}, 0.5),
        ("gemini", {"usage": {"trafficType": "ON_DEMAND_PRIORITY"}}, 1.8),
        ("gemini", {"headers": {"x-gemini-service-tier": "flex"}}, 0.5),
        ("converse", {"top": {"serviceTier": {"type": "default"}}}, 1),
    ],
)
def test_the_tier_that_served_sets_the_price(serve, api, stream, extras, times):
    assert charged(serve, api, stream, **extras) == pytest.approx(times * charged(serve, api))


@pytest.mark.parametrize("stream", [False, True])
def test_a_tier_with_no_list_price_is_unknown(serve, stream):
    assert charged(serve, "converse", stream, top={"serviceTier": {"type": "priority"}}) is None


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("api", "usage", "dollars"),
    [
        (
            "messages",
            {
                "cache_creation_input_tokens": 3000,
                "cache_creation": {"ephemeral_1h_input_tokens": 2000},
            },
            1000 * 4 + 100 * 20 + 1000 * 5 + 2000 * 8,
        ),
        (
            "converse",
            {
                "cacheWriteInputTokens": 3000,
                "cacheDetails": [
                    {"ttl": "1h", "inputTokens": 2000},
                    {"ttl": "5m", "inputTokens": 1000},
                ],
            },
            1000 * 2 + 100 * 10 + 1000 * 2.5 + 2000 * 4,
        ),
    ],
)
def test_writes_that_are_kept_an_hour_cost_more(serve, api, stream, usage, dollars):
    assert charged(serve, api, stream, usage=usage) == pytest.approx(dollars / 1e6)


UPSTREAM = {"cost_details": {"upstream_inference_cost": 0.25}}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize(
    ("usage", "dollars"),
    [
        ({"cost": 0, "is_byok": True, **UPSTREAM}, 0.25),
        ({"cost": 0.125, "is_byok": True, **UPSTREAM}, 0.375),
        ({"cost": 0.25, "is_byok": False, **UPSTREAM}, 0.25),
        ({"cost": 0, "is_byok": True}, None),
        ({"cost": 0}, 0),
        ({"cost_in_usd_ticks": 2_500_000_000}, 0.25),
    ],
)
def test_a_stated_cost_is_read_whole(serve, api, stream, usage, dollars):
    server = serve(lambda call: reply_of(api, stream, usage=usage))
    assert ask(speaking(api, server, stream=stream)).cost == dollars


def test_embeddings_have_their_stated_cost(serve):
    usage = {"prompt_tokens": 1, "cost": 0, "is_byok": True, **UPSTREAM}
    server = serve(lambda call: Reply({"data": [{"embedding": [1.0]}], "usage": usage}))
    assert ask(target("openrouter", base_url=server.url), embed=("a",)).cost == 0.25


def test_a_forecast_is_for_the_tier_that_is_asked_for():
    plain, usage, prices = Request(model=GPT), Usage(input=1000), PriceList(None, "openai")
    priority = replace(plain, params={"service_tier": "priority"})

    async def both():
        return await prices.expected(usage, plain), await prices.expected(usage, priority)

    assert asyncio.run(both()) == pytest.approx((0.00125, 0.0025))
