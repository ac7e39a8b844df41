"""One result in full: nothing is cut."""

from collections.abc import Iterator

from evalrun.core.calls import Answer, Message, Usage, total_usage
from evalrun.core.results import CaseInfo, CaseInput, CheckResult, Result
from evalrun.core.text import as_text
from evalrun.reports import cases, formats
from evalrun.reports.literal import line
from evalrun.reports.tables import painted


def lines(case: CaseInfo, asked: CaseInput, result: Result) -> Iterator[str]:
    note = f"repeat {result.repeat + 1}" if result.repeat else ""
    yield cases.heading(result.status.upper(), result.status, case, result, note)
    yield from _field("case", str(case.place or ""))
    yield from _field("tags", ", ".join(case.tags))
    for name, value in asked.vars.items():
        yield from _field(name, as_text(value))
    for message in cases.conversation(asked, result):
        yield from _message(message)
    if result.answer:
        yield from _answer(result.answer)
        yield from _field("took", time_and_cost(result, result.answer))
    yield from _field("error", result.error)
    for check in result.checks:
        yield from _check(check, "  ")


def _field(label: str, text: str, indent: str = "  ") -> Iterator[str]:
    """Text of several lines goes behind a bar, so that none can pass for a line of the report."""
    title = f"{indent}{line(label)}:"
    if "\n" in text:
        yield title
        for part in text.replace("\r\n", "\n").split("\n"):
            yield f"{indent}  | {line(part.expandtabs(4))}".rstrip()
    elif text:
        yield f"{title:{len(indent) + 10}} {line(text)}"


def _message(message: Message) -> Iterator[str]:
    yield from _field(f"{message.role} {message.tool_name}".strip(), message.content)
    for image in message.images:
        yield from _field("image", image.partition(",")[0] if image.startswith("data:") else image)
    for call in message.tool_calls:
        yield from _field("calls", cases.call_text(call))


def _answer(answer: Answer) -> Iterator[str]:
    for number, passage in enumerate(answer.context or (), 1):
        yield from _field(f"context {number}", passage)
    yield from _field("reasoning", answer.reasoning)
    yield from _field("answer", answer.text or "(empty)")
    for call in answer.tool_calls:
        yield from _field("calls", cases.call_text(call))
    yield from _field("metadata", as_text(answer.metadata))
    yield from _field("finish", "" if answer.finish_reason == "stop" else answer.finish_reason)
    for member in answer.members:
        took = f"{formats.duration(member.latency)}, cost {formats.dollars(member.cost)}"
        yield from _field("member", f"{member.name}: {member.error or took}")


def time_and_cost(result: Result, answer: Answer) -> str:
    facts = ["cached"] if answer.cached else []
    if answer.latency is not None:
        facts.append(formats.duration(answer.latency))
    if answer.first_token is not None:
        facts.append(f"first token {formats.duration(answer.first_token)}")
    facts += _spent(answer.usage, answer.cost)
    judges = _spent(total_usage(check.usage for check in result.checks), result.judge_cost)
    return ", ".join(facts) + (f"; judges: {', '.join(judges)}" if judges else "")


def _spent(usage: Usage | None, cost: float | None) -> list[str]:
    tokens = [f"{usage.input:,} tokens in, {usage.output:,} out"] if usage else []
    return [*tokens, f"cost {formats.dollars(cost)}"] if usage or cost else []


def _check(check: CheckResult, indent: str) -> Iterator[str]:
    notes = [f"score {formats.score(check.score)}"] if check.score not in (None, 0, 1) else []
    notes += [f"weight {check.weight:g}"] if check.weight != 1 else []
    notes += [] if check.gate else ["reported only"]
    title = ", ".join([cases.check_title(check), *notes])
    place = f" at {check.place}" if check.place else ""
    yield f"{indent}[{painted(check.status, check.status)}] {line(title + place)}"
    inner = indent + "  "
    yield from _field("expected", check.expected, inner)
    yield from _field("actual", "" if check.actual is None else repr(check.actual), inner)
    yield from _field("reason", check.reason, inner)
    for reply in check.replies:
        yield from _field("reply", reply, inner)
    for child in check.children:
        yield from _check(child, inner)
