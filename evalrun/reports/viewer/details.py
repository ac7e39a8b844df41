"""Cases in full, in blocks, so that a browser unpacks only those that it shows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from msgspec import Struct

from evalrun.analysis.causes import failed_checks
from evalrun.analysis.timeline import first_difference, timeline
from evalrun.core.calls import Answer, Message, Record, Step, ToolCall
from evalrun.core.results import CaseInfo, CaseInput, CheckResult, Result
from evalrun.core.steps import tool_steps
from evalrun.core.text import as_text
from evalrun.reports import cases, formats
from evalrun.reports.timeline import aligned, difference, step_figures, step_text
from evalrun.store import StoredRun
from evalrun.store.labels_file import Label

CASES_IN_A_BLOCK = 100

_LONGEST_STEP = 2000

# What people have said of a result's answer.
Labels = Callable[[CaseInput, Result], Sequence[Label]]


class Part(Struct, frozen=True, array_like=True, gc=False):
    """One labelled text of a transcript. Its kind decides how it looks."""

    kind: str
    label: str
    text: str


class ShownCheck(Record, frozen=True, kw_only=True):
    title: str
    status: str
    name: str = ""  # Only one that the user gave it.
    behind: bool = False  # It is why its result did not pass.
    notes: str = ""
    expected: str = ""
    actual: str | None = None
    reason: str = ""
    replies: tuple[str, ...] = ()
    children: "tuple[ShownCheck, ...]" = ()


class ShownTurn(Record, frozen=True, kw_only=True):
    """An answer, with what led to it and the checks on it alone."""

    said: tuple[Part, ...] = ()  # Empty when that is just the case's input.
    before: tuple[Part, ...] = ()
    answer: str | None = None
    after: tuple[Part, ...] = ()
    checks: tuple[ShownCheck, ...] = ()


class ShownResult(Record, frozen=True, kw_only=True):
    target: str
    status: str
    repeat: int
    reask: bool = False
    old: bool = False
    turns: tuple[ShownTurn, ...]
    error: str = ""
    checks: tuple[ShownCheck, ...] = ()  # On the whole of it.
    steps: tuple[Part, ...] = ()
    labels: tuple[Label, ...] = ()
    facts: str = ""


def blocks(stored: StoredRun, suite: str, labels: Labels) -> Iterator[tuple[int, dict[int, Any]]]:
    """Every block of a suite, by its number, in one pass."""
    found = _with_results(stored, suite)
    for number, members in groupby(found, lambda each: each[0].position // CASES_IN_A_BLOCK):
        yield number, {info.position: _case(asked, own, labels) for info, asked, own in members}


def block(stored: StoredRun, suite: str, number: int, labels: Labels) -> dict[int, Any]:
    """Cases by their position."""
    found = {}
    for position in range(number * CASES_IN_A_BLOCK, (number + 1) * CASES_IN_A_BLOCK):
        asked = stored.case_input(suite, position)
        results = [r for _, r in stored.results(suite=suite, position=position, extras=True)]
        if results or asked != CaseInput():
            found[position] = _case(asked, results, labels)
    return found


def shown_input(asked: CaseInput) -> list[Part]:
    parts = [Part("variable", name, as_text(value)) for name, value in asked.vars.items()]
    if user := asked.user:
        parts.append(Part("goal", "the simulated user's goal", user.goal))
        parts += [Part("goal", "persona", user.persona)] if user.persona else []
    return [*parts, *_said(asked.messages)]


def shown_result(asked: CaseInput, result: Result, labels: Sequence[Label] = ()) -> ShownResult:
    answer = result.answer
    facts = [f"served by {answer.served_by}"] if answer and answer.served_by else []
    facts += [f"score {formats.score(result.score)}"] if result.score not in (None, 0, 1) else []
    facts += filter(None, [cases.time_and_cost(result, answer) if answer else ""])
    behind = failed_checks(result) if result.status != "pass" else []
    checks: dict[int | None, list[ShownCheck]] = {}
    for check in result.checks:
        turn = check.turn if result.earlier else None
        checks.setdefault(turn, []).append(_check(check, check in behind))
    return ShownResult(
        target=result.target,
        status=result.status,
        repeat=result.repeat,
        reask=result.extra,
        old=result.old,
        turns=(*_turns(asked, result, checks),),
        error=result.error,
        checks=(*checks.get(None, ()),),
        steps=(*map(_step, timeline(result)),) if answer and answer.steps else (),
        labels=(*labels,),
        facts=(", ".join(facts) + cases.ending(asked, result)).strip(),
    )


def steps_beside(before: Result, after: Result) -> dict[str, Any] | None:
    """Rows of [one side's step, the other's, whether they differ]."""
    if (rows := aligned(before, after)) is None:
        return None
    first = first_difference(rows)
    return {
        "rows": [[*(step and _step(step) for step in row), row.differs] for row in rows],
        "first": first,
        "title": difference(first),
    }


def _turns(
    asked: CaseInput, result: Result, checks: dict[int | None, list[ShownCheck]]
) -> Iterator[ShownTurn]:
    messages = cases.conversation(asked, result)
    # Of a conversation that broke off, the last answer is only a bill.
    last = result.answer if result.checks or not result.earlier else None
    start = 0
    for number, (end, answer) in enumerate((*result.earlier, (len(messages), last)), 1):
        said = () if messages is asked.messages else messages[start:end]
        start = end + 1
        # An answer lists the calls that were said, and the last one those of every turn.
        shown = [call for message in said for call in message.tool_calls]
        if answer is last:
            shown += [call for _, each in result.earlier for call in each.tool_calls]
        done, waiting = _calls(answer, shown) if answer and answer.tool_calls else ([], [])
        yield ShownTurn(
            said=(*_said(said),),
            before=(*_before(answer), *done) if answer else (),
            answer=answer.text if answer else None,
            after=(*waiting, *_after(answer)) if answer else (),
            checks=(*checks.get(number, ()),),
        )


def _check(check: CheckResult, behind: bool = False) -> ShownCheck:
    place = [str(check.place)] if check.place and check.status != "pass" else []
    return ShownCheck(
        title=cases.check_title(check),
        status=check.status,
        name=check.name if check.named else "",
        behind=behind,
        notes=", ".join([*cases.check_notes(check), *place]),
        expected=check.expected,
        actual=check.actual,
        reason=check.reason,
        replies=check.replies,
        children=(*map(_check, cases.children_of(check)),),
    )


def _step(step: Step) -> Part:
    figures = step_figures(step).strip(" ()")
    return Part("error" if step.error else "step", figures, step_text(step, _LONGEST_STEP))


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


def _case(asked: CaseInput, results: list[Result], labels: Labels) -> dict[str, Any]:
    case: dict[str, Any] = {
        "input": shown_input(asked),
        "results": [shown_result(asked, result, labels(asked, result)) for result in results],
    }
    if targets := dict.fromkeys(result.target for result in results if result.old):
        case["versions"] = {t: found for t in targets if (found := _versions(results, t))}
    return case


def _versions(results: list[Result], target: str) -> dict[str, Any] | None:
    """The numbers of the two results that best show how the old version and this one differ."""
    own = [n for n, result in enumerate(results) if result.target == target]
    # The old version's come last ask first.
    old, new = [n for n in own[::-1] if results[n].old], [n for n in own if not results[n].old]
    if not new:
        return None
    before = min(old, key=lambda n: ("pass", "fail", "error").index(results[n].status))
    now = min(new, key=lambda n: ("fail", "pass", "error").index(results[n].status))
    return {"sides": [before, now], "steps": steps_beside(results[before], results[now])}


def _said(messages: Iterable[Message]) -> Iterator[Part]:
    for message in messages:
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


def _calls(answer: Answer, shown: list[ToolCall]) -> tuple[list[Part], list[Part]]:
    """Those not `shown` yet: the ones that were made on the way, and those that it ends on."""
    done: list[Part] = []
    waiting: list[Part] = []
    for call, step in zip(answer.tool_calls, tool_steps(answer), strict=True):
        if call in shown:
            shown.remove(call)
        elif step.error or step.output is not None:
            label = f"tool {call.name}{', failed' * bool(step.error)}"
            done += [*waiting, _call(call), Part("tool", label, step.error or step.output or "")]
            waiting.clear()
        else:
            waiting.append(_call(call))
    return done, waiting


def _after(answer: Answer) -> Iterator[Part]:
    if answer.metadata:
        yield Part("fact", "metadata", as_text(answer.metadata))
    if answer.finish_reason not in ("", "stop"):
        yield Part("fact", "finish reason", answer.finish_reason)
    for member in answer.members:
        took = f"{formats.duration(member.latency)}, cost {formats.dollars(member.cost)}"
        yield Part("fact", f"member {member.name}", member.error or took)
