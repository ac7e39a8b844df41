"""Targets as the engine makes them, for tests that look closer than the command can."""

import asyncio

from msgspec.structs import replace

from evalrun.core.calls import Message, Request
from evalrun.core.codec import digest
from evalrun.core.errors import EvalrunError
from evalrun.core.options import Calling
from evalrun.core.plan import Combo, TargetSpec
from evalrun.targets import Targets


class Notebook:
    """A journal in memory, to which every answer it holds is an earlier run's."""

    def __init__(self):
        self.answers = {}

    def record(self, key, answer):
        self.answers[key] = answer

    def recall(self, key, max_age, *, own=False):
        found = None if max_age is None else self.answers.get(key)
        return found and replace(found, cached=True)


def model(name, url, **fields):
    fields = {"model": name, "fingerprint": digest(url), **fields}
    return TargetSpec(name=name, provider="openai", settings={"base_url": url}, **fields)


def combo(strategy, *members, name=None, **fields):
    return TargetSpec(
        name=name or strategy,
        provider="combo",
        combo=Combo(strategy=strategy, members=members, **fields),
        fingerprint=digest(strategy, [member.fingerprint for member in members]),
    )


def question(text="hi", **fields):
    return Request(**{"messages": (Message(role="user", content=text),), "case_id": text, **fields})


def open_targets(specs, **given):
    options = {name: given.pop(name) for name in Calling.__annotations__ if name in given}
    defaults = {"journal": Notebook(), "notify": lambda message: None}
    return Targets(specs, options=options, **defaults | given)


def ask_all(asks, **options):
    """Put each (spec, request) at once. Gives each answer or error, and the Targets."""

    async def ask(targets, spec, request):
        try:
            return await targets.get(spec).ask(request)
        except EvalrunError as error:
            return error

    async def run():
        async with open_targets([spec for spec, _ in asks], **options) as targets:
            return await asyncio.gather(*(ask(targets, *pair) for pair in asks)), targets

    return asyncio.run(run())


def ask(spec, request=None, **options):
    return ask_all([(spec, request or question())], **options)[0][0]
