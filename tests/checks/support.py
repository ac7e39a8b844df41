"""Checks written as in an evalfile, and graded through the public interface."""

import asyncio
import json

import pytest

from evalrun import checks
from evalrun.core.calls import Answer, Message, Usage
from evalrun.core.plan import Case, CheckSpec
from tests.support.project import SHARED

COMMON = ("name", "weight", "gate", "extract", "field")
QUESTION = (Message(role="user", content="How long may I return shoes?"),)


def spec(written):
    (kind, value), *rest = written.items()
    options = dict(rest)
    common = {key: options.pop(key) for key in COMMON if key in options}
    if kind in ("not", "any", "all"):
        children = tuple(map(spec, [value] if kind == "not" else value))
        return CheckSpec(kind=kind, children=children, options=options, **common)
    judges = tuple(options.pop("by", ["judge"])) if checks.needs(kind) else ()
    return CheckSpec(kind=kind, value=value, options=options, judges=judges, **common)


def subject(answer, messages=QUESTION, **case):
    answer = Answer(text=answer) if isinstance(answer, str) else answer
    return checks.Subject(answer, messages, Case(id="c", position=0, messages=messages, **case))


def grade(written, answer, judges=None, *, pass_score=None, scores_matter=False, **case):
    specs = [spec(check) for check in written]
    assert [checks.validate(one) for one in specs] == [""] * len(specs)
    settings = {"pass_score": pass_score, "scores_matter": scores_matter}
    return asyncio.run(checks.grade(specs, subject(answer, **case), judges or {}, **settings))


def check(written, answer, judge=None, **case):
    return grade([written], answer, {"judge": judge}, **case).checks[0]


def refusal(written):
    return checks.validate(spec(written))


def shared_rows(name):
    path = SHARED / "data" / name
    if not path.is_file():
        pytest.skip(f"{name} is not in ../shared/data")
    return map(json.loads, path.read_bytes().splitlines())


class Scripted:
    """A judge that gives these replies in turn, and then the last one for ever."""

    def __init__(self, *replies):
        self.replies = replies
        self.requests = []

    async def ask(self, request):
        reply = self.replies[min(len(self.requests), len(self.replies) - 1)]
        self.requests.append(request)
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, Answer):
            return reply
        text = reply if isinstance(reply, str) else json.dumps(reply)
        return Answer(text=text, usage=Usage(input=10, output=5), cost=0.25)

    @property
    def prompt(self):
        return self.requests[-1].last_user_text
