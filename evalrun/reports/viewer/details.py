"""Cases in full, in blocks, so that a browser unpacks only those that it shows."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from msgspec import Struct

from evalrun.core.calls import Answer, Message, Record, ToolCall
from evalrun.core.results import CaseInfo, CaseInput, CheckResult, Result
from evalrun.core.steps import tool_steps
from evalrun.core.text import as_text
from evalrun.reports import cases, formats
from evalrun.reports.cases import time_and_cost
from evalrun.store import StoredRun

CASES_IN_A_BLOCK = 100


class Part(Struct, frozen=True, array_like=True, gc=False):
    """One labelled text of a transcript. Its kind decides how it looks."""

    kind: str
    label: str
    text: str


class ShownCheck(Record, frozen=True, kw_only=True):
    title: str
    status: str
    notes: str = ""
    expected: str = ""
    actual: str | None = None
    reason: str = ""
    replies: tuple[str, ...] = ()
    children: "tuple[ShownCheck, ...]" = ()


class ShownResult(Record, frozen=True, kw_only=True):
    target: str
    status: str
    repeat: int
    reask: bool = False
    old: bool = False
    transcript: tuple[Part, ...] = ()  # When it is not just the case's input.
    before: tuple[Part, ...] = ()
    steps: tuple[Part, ...] = ()  # The transcript's tool calls, for views that leave it out.
    answer: str | None = None
    after: tuple[Part, ...] = ()
    error: str = ""
    checks: tuple[ShownCheck, ...] = ()
    facts: str = ""


def blocks(stored: StoredRun, suite: str) -> Iterator[tuple[int, dict[int, Any]]]:
    """Every block of a suite, by its number, in one pass."""
    found = _with_results(stored, suite)
    for number, members in groupby(found, lambda each: each[0].position // CASES_IN_A_BLOCK):
        yield number, {info.position: _case(asked, results) for info, asked, results in members}


def block(stored: StoredRun, suite: str, number: int) -> dict[int, Any]:
    """Cases by their position."""
    found = {}
    for position in range(number * CASES_IN_A_BLOCK, (number + 1) * CASES_IN_A_BLOCK):
        asked = stored.case_input(suite, position)
        results = [r for _, r in stored.results(suite=suite, position=position, extras=True)]
        if results or asked != CaseInput():
            found[position] = _case(asked, results)
    return found


def question(asked: CaseInput, result: Result | None = None) -> str:
    """The last user message, else the case's variables."""
    said = [m.content for m in cases.conversation(asked, result) if m.role == "user"]
    return said[-1] if said else as_text(asked.vars or None)


def shown_result(asked: CaseInput, result: Result) -> ShownResult:
    answer = result.answer
    facts = [f"served by {answer.served_by}"] if answer and answer.served_by else []
    facts += [f"score {formats.score(result.score)}"] if result.score not in (None, 0, 1) else []
    facts += filter(None, [time_and_cost(result, answer) if answer else ""])
    messages = cases.conversation(asked, result)
    steps = [call for message in result.transcript for call in message.tool_calls]
    return ShownResult(
        target=result.target,
        status=result.status,
        repeat=result.repeat,
        reask=result.extra,
        old=result.old,
        transcript=() if messages is asked.messages else (*_said(messages, result.earlier),),
        before=(*_before(answer),) if answer else (),
        steps=(*map(_call, steps),),
        answer=answer.text if answer else None,
        after=(*_after(answer, steps),) if answer else (),
        error=result.error,
        checks=(*map(shown_check, result.checks),),
        facts=", ".join(facts),
    )


def shown_check(check: CheckResult) -> ShownCheck:
    notes = [f"score {formats.score(check.score)}"] if check.score not in (None, 0, 1) else []
    notes += [f"weight {check.weight:g}"] if check.weight != 1 else []
    notes += [] if check.gate else ["reported only"]
    notes += [str(check.place)] if check.place and check.status != "pass" else []
    return ShownCheck(
        title=cases.check_title(check),
        status=check.status,
        notes=", ".join(notes),
        expected=check.expected,
        actual=check.actual,
        reason=check.reason,
        replies=check.replies,
        children=(*map(shown_check, check.children),),
    )


def _with_results(
    stored: StoredRun, suite: str
) -> Iterator[tuple[CaseInfo, CaseInput, list[Result]]]:
    results = (result for _, result in stored.results(suite=suite, extras=True))
    waiting = next(results, None)
    for info, asked in stored.cases(suite):
        own = []
        while waiting and waiting.position <= info.position:
            own.append(waiting)
            waiting = next(results, None)
        yield info, asked, own


def _case(asked: CaseInput, results: list[Result]) -> dict[str, Any]:
    variables = [Part("variable", name, as_text(value)) for name, value in asked.vars.items()]
    return {
        "input": [*variables, *_said(asked.messages)],
        "results": [shown_result(asked, result) for result in results],
    }


def _said(
    messages: Iterable[Message], earlier: Iterable[tuple[int, Answer]] = ()
) -> Iterator[Part]:
    answers = dict(earlier)
    for count, message in enumerate(messages):
        if count in answers:
            yield from _before(answers[count])
        if message.content or not (message.tool_calls or message.images):
            yield Part(message.role, f"{message.role} {message.tool_name}".strip(), message.content)
        for image in message.images:
            yield Part("fact", "image", image.partition(",")[0] if image[:5] == "data:" else image)
        yield from map(_call, message.tool_calls)


def _call(call: ToolCall) -> Part:
    return Part("call", "tool call", cases.call_text(call))


def _before(answer: Answer) -> Iterator[Part]:
    for number, passage in enumerate(answer.context or (), 1):
        yield Part("context", f"context {number}", passage)
    if answer.reasoning:
        yield Part("reasoning", "reasoning", answer.reasoning)


def _after(answer: Answer, steps: list[ToolCall]) -> Iterator[Part]:
    # An answer lists the calls of its whole conversation, and the transcript has shown some.
    shown = list(steps)
    for call, step in zip(answer.tool_calls, tool_steps(answer), strict=True):
        if call in shown:
            shown.remove(call)
        else:
            yield _call(call)
            if result := step.error or step.output:
                yield Part("tool", f"tool {call.name}{', failed' * bool(step.error)}", result)
    if answer.metadata:
        yield Part("fact", "metadata", as_text(answer.metadata))
    if answer.finish_reason not in ("", "stop"):
        yield Part("fact", "finish reason", answer.finish_reason)
    for member in answer.members:
        took = f"{formats.duration(member.latency)}, cost {formats.dollars(member.cost)}"
        yield Part("fact", f"member {member.name}", member.error or took)
