"""Short ways to put one question to a provider."""

import asyncio

import pytest

from evalrun import providers
from evalrun.core.calls import Message, Request
from evalrun.core.errors import TargetError
from evalrun.core.plan import TargetSpec


def target(provider="openai", *, folder=".", timeout=20, **settings):
    return TargetSpec(
        name="t",
        provider=provider,
        model="m",
        settings=settings,
        folder=str(folder),
        timeout=timeout,
    )


def ask(spec, text="hi", *, times=1, **fields):
    request = Request(**{"model": "m", "messages": (Message(role="user", content=text),), **fields})

    async def run():
        provider = providers.create(spec)
        try:
            async with asyncio.timeout(120):
                return [await provider.ask(request) for _ in range(times)][-1]
        finally:
            await provider.aclose()

    return asyncio.run(run())


def failure(spec, *arguments, **fields):
    with pytest.raises(TargetError) as raised:
        ask(spec, *arguments, **fields)
    return raised.value
