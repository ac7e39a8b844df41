"""Dollars for tokens: the target's own `price`, else the vendor's list price."""

import asyncio
from collections.abc import Iterable
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from evalrun import providers
from evalrun.core import threads
from evalrun.core.calls import Answer, Rate, Request, Usage
from evalrun.core.errors import Mistake, UsageError
from evalrun.core.plan import Price, TargetSpec
from evalrun.providers.replies import at, rate_of
from evalrun.providers.vendors import VENDORS, vendor_at
from evalrun.targets.specs import distinct_leaves

CHARACTERS_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 4
_TOKENS_PER_IMAGE = 1000
_LOAD_TIMEOUT = 120.0
_STATE_THEIR_COST = {"openrouter", "xai", *(n for n, v in VENDORS.items() if v.cost_header)}


class PriceList:
    """What one target charges."""

    def __init__(self, price: Price | None, vendor: str | None) -> None:
        self._price = price
        self._vendor = None if price else vendor
        self._loading: asyncio.Task[threads.Ending] | None = None

    def prepare(self) -> None:
        """Begin to load the list prices, which takes long enough to overlap with a call."""
        loaded = _list_price.cache_info().currsize
        if self._vendor and not loaded and self._loading is None:
            vendor = self._vendor
            load = threads.run(lambda: _list_price(vendor, "", Usage()), _LOAD_TIMEOUT)
            self._loading = asyncio.create_task(load)

    async def cost(self, usage: Usage, model: str, rate: Rate | None = None) -> float | None:
        if self._price:
            return _declared_price(self._price, usage)
        if not self._vendor:
            return None
        self.prepare()
        if self._loading and not self._loading.done():
            await asyncio.shield(self._loading)
        return _list_price(self._vendor, model, usage, rate)

    async def expected(self, usage: Usage, request: Request) -> float | None:
        """What `request` would cost in the tier that it asks for."""
        return await self.cost(usage, request.model, _rate_asked(request.params))

    async def priced(self, answer: Answer, model: str) -> Answer:
        """`answer` with its cost, unless the provider stated one or it cannot be known."""
        if answer.cost is not None or answer.usage is None or not (self._price or self._vendor):
            return replace(answer, rate=None) if answer.rate else answer
        # The server's name comes first: it resolves an alias or an Azure deployment.
        cost = await self.cost(answer.usage, answer.model or model, answer.rate)
        if cost is None:
            cost = await self.cost(answer.usage, model, answer.rate)
        return replace(answer, rate=None, cost=cost)


def require_prices(specs: Iterable[TargetSpec]) -> None:
    """For --budget, before any call: refuse a model whose cost there is no way to learn."""
    why = "--budget cannot be kept: '{}' has no known price"
    hint = "give it one, in dollars per million tokens: price: {input: 0.15, output: 0.6}"
    if unpriced := [leaf for leaf in distinct_leaves(specs) if _is_unpriced(leaf)]:
        raise UsageError(Mistake(why.format(leaf.name), leaf.place, hint) for leaf in unpriced)


def _is_unpriced(spec: TargetSpec) -> bool:
    if spec.price or spec.provider not in VENDORS or spec.provider in _STATE_THEIR_COST:
        return False
    described = providers.describe(spec)
    if (vendor := described.vendor) is None:
        at_host = vendor_at(urlsplit(described.endpoint).hostname or "")
        return not any(VENDORS[name] is at_host for name in _STATE_THEIR_COST)
    # Only the reply tells which model is behind a deployment or a profile, and only a case may
    # tell which is asked.
    if vendor in ("azure", "aws") or not spec.model:
        return False
    return _list_price(vendor, spec.model, Usage(input=1), _rate_asked(spec.params)) is None


def _rate_asked(params: dict[str, Any]) -> Rate | None:
    tier = params.get("service_tier") or params.get("serviceTier")
    return rate_of(at(tier, "type") or tier, params.get("speed"))


def input_tokens(request: Request) -> int:
    """A guess, good enough to plan by, that needs no tokenizer."""
    characters = sum(len(message.content) for message in request.messages)
    characters += sum(map(len, request.embed))
    characters += sum(len(f"{t.name}{t.description}{t.parameters}") for t in request.tools)
    framing = sum(_TOKENS_PER_MESSAGE + _TOKENS_PER_IMAGE * len(m.images) for m in request.messages)
    return characters // CHARACTERS_PER_TOKEN + framing


def _declared_price(price: Price, usage: Usage) -> float:
    fresh = max(0, usage.input - usage.cached - usage.cache_write)
    return (
        fresh * price.input
        + usage.cached * (price.input if price.cached is None else price.cached)
        + usage.cache_write * (price.input if price.cache_write is None else price.cache_write)
        + usage.output * price.output
    ) / 1e6


@lru_cache(maxsize=1024)
def _list_price(vendor: str, model: str, usage: Usage, rate: Rate | None = None) -> float | None:
    import genai_prices

    rate = rate or Rate()

    def total(**context: str) -> float:
        tokens = genai_prices.Usage(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cached,
            cache_write_tokens=usage.cache_write,
            **({"cache_write_1h_tokens": rate.hour_writes} if rate.hour_writes else {}),
        )
        price = genai_prices.calc_price(tokens, model, provider_id=vendor, price_context=context)
        return float(price.total_price)

    try:
        standard = total()
        if not (rate.tier and standard) or (vendor, rate.tier) == ("groq", "flex"):  # Same price.
            return standard
        charged = total(service_tier=rate.tier, speed=rate.tier)
    except (LookupError, ValueError):  # An unlisted model, or counts that contradict each other.
        return None
    # genai-prices gives the standard price for a tier that it does not list.
    return None if charged == standard else charged
