"""One result, in a few lines or in full: what was asked, what was expected and what came."""

from collections.abc import Iterator

from msgspec.structs import replace

from evalrun.analysis.causes import failed_checks
from evalrun.core.calls import Answer, Message, ToolCall, Usage, total_usage
from evalrun.core.results import CaseInfo, CaseInput, CheckResult, Result, Status
from evalrun.core.steps import steps_of, tool_steps
from evalrun.core.text import as_text, plural, shorten
from evalrun.reports import formats, timeline
from evalrun.reports.literal import line, quoted
from evalrun.reports.tables import painted

_MOST_CHECKS = 5
_LONGEST_REMARK = 600


def subject(suite: str, target: str) -> str:
    return f"{suite} on {target}" if target else suite


def case_label(case: CaseInfo) -> str:
    return f"{case.id} ({case.name})" if case.name and case.name != case.id else case.id


def heading(word: str, status: str, case: CaseInfo, result: Result, note: str = "") -> str:
    served_by = result.answer.served_by if result.answer else ""
    notes = "; ".join(filter(None, [served_by and f"served by {served_by}", note]))
    title = f"{result.suite} / {shorten(case_label(case), 120)} on {result.target}"
    return f"{painted(word, status, bold=True)} {line(f'{title} ({notes})' if notes else title)}"


def conversation(asked: CaseInput, result: Result | None) -> tuple[Message, ...]:
    """The messages that the last answer replied to."""
    if result is None:
        return asked.messages
    return result.transcript or (result.answer and result.answer.asked) or asked.messages


def input_text(asked: CaseInput, result: Result | None = None) -> str:
    """The last user message, else the case's variables; "" when it has neither."""
    said = [message for message in conversation(asked, result) if message.role == "user"]
    if not said:
        return line(shorten(as_text(asked.vars), 300)) if asked.vars else ""
    return quoted(said[-1].content) + (f" (turn {len(said)})" if len(said) > 1 else "")


def answer_text(answer: Answer | None, limit: int = 300) -> str:
    if answer is None:
        return "(no answer)"
    parts = [quoted(answer.text, limit)] if answer.text or not answer.tool_calls else []
    if len(answer.tool_calls) == 1 and not answer.text:
        parts.append(line("calls " + shorten(call_text(answer.tool_calls[0]), limit)))
    elif answer.tool_calls:
        parts.append(f"({plural(len(answer.tool_calls), 'tool call')})")
    if answer.finish_reason == "length":
        parts.append("(cut off at the token limit)")
    return " ".join(parts)


def call_text(call: ToolCall) -> str:
    return f"{call.name}({as_text(call.arguments)})"


def explain(
    asked: CaseInput, result: Result, check_name: str = "", before: Result | None = None
) -> Iterator[str]:
    """The lines under a failure's heading. `check_name`: a check that a gate watches.

    `before`: an answer of the old version that passed.
    """
    checks = failed_checks(result, check_name)
    if asked.user:
        yield f"  goal:   {quoted(asked.user.goal)}{ending(asked, result)}"
    for turn in list(dict.fromkeys(check.turn for check in checks[:_MOST_CHECKS])) or [None]:
        of_turn = [check for check in checks[:_MOST_CHECKS] if check.turn == turn]
        yield from _explain_turn(asked, at_turn(result, turn), of_turn)
    if len(checks) > _MOST_CHECKS:
        yield f"  ... and {len(checks) - _MOST_CHECKS} more"
    if checks and all(check.turn for check in checks):  # What came later is not at fault.
        last = max(check.turn or 0 for check in checks)
        result, before = at_turn(result, last), before and at_turn(before, last)
    if before:
        yield f"  before: {answer_text(before.answer)}"
        yield from timeline.beside(before, result, ("before", "now"))
    elif not _is_one_call(result):
        yield from timeline.lines(result)


def ending(asked: CaseInput, result: Result) -> str:
    if not (result.user and asked.user) or result.user.turns < asked.user.max_turns:
        return ""
    return "" if result.user.ended else f" (stopped at max_turns, {result.user.turns})"


def _is_one_call(result: Result) -> bool:
    """Its answer line shows all that it did."""
    answer = result.answer
    return bool(answer and len(answer.tool_calls) == 1 and not (answer.text or answer.steps))


def at_turn(result: Result, turn: int | None) -> Result:
    """The result as it stood when that turn of its conversation was answered."""
    if turn is None or turn > len(result.earlier):
        return result
    length, answer = result.earlier[turn - 1]
    earlier = result.earlier[: turn - 1]
    steps = [step for _, each in result.earlier[:turn] for step in steps_of(each)]
    answer = replace(answer, steps=tuple(steps)) if earlier else answer
    return replace(result, transcript=result.transcript[:length], answer=answer, earlier=earlier)


def _explain_turn(asked: CaseInput, result: Result, checks: list[CheckResult]) -> Iterator[str]:
    if text := input_text(asked, result):
        yield f"  input:  {text}"
    # A lone check that looked at the whole answer shows it beside what it expected.
    inline = len(checks) == 1 and checks[0].actual is None and bool(checks[0].expected)
    if result.answer and not inline:
        yield f"  answer: {answer_text(result.answer)}"
    if result.error:
        yield f"  error:  {remark(result.error)}"
    for check in checks:
        yield from check_lines(check, "  ", answer_text(result.answer) if inline else "")


def check_title(check: CheckResult) -> str:
    title = check.name if check.name == check.kind else f"{check.name} ({check.kind})"
    return title + (f", turn {check.turn}" if check.turn else "")


def check_lines(check: CheckResult, indent: str, answer: str = "") -> Iterator[str]:
    yield indent + line(
        f"{check.place}: {check_title(check)}" if check.place else check_title(check)
    )
    if check.expected:
        yield f"{indent}  expected: {remark(check.expected)}"
    if actual := answer if check.actual is None else quoted(check.actual):
        yield f"{indent}  actual:   {actual}"
    if check.reason:
        yield f"{indent}  reason:   {remark(check.reason)}"
    behind = [child for child in check.children if child.status == check.status]
    for child in behind[:_MOST_CHECKS]:
        yield from check_lines(child, indent + "  ")


def children_of(check: CheckResult) -> tuple[CheckResult, ...]:
    """Under `not`, each is turned round, so that a pass is always what was wanted."""
    if check.kind != "not":
        return check.children
    # The parent has said what its one check looked for, and what it saw.
    return tuple(
        replace(_turned(child), status=check.status, expected="", actual=None, reason="")
        for child in check.children
        if child.named or child.children or child.replies
    )


def _turned(check: CheckResult) -> CheckResult:
    opposite: dict[str, Status] = {"pass": "fail", "fail": "pass"}
    is_not = check.kind == "not"
    return replace(
        check,
        name=f"not {check.name}" if check.named or not is_not else "all",
        kind=f"not {check.kind}" if not is_not else "all",
        status=opposite.get(check.status, check.status),
        score=None,
        expected=check.expected.removeprefix("not ") if is_not else f"not {check.expected}",
        children=check.children if is_not else tuple(map(_turned, check.children)),
    )


def remark(text: str) -> str:
    return line(shorten(text.strip(), _LONGEST_REMARK))


def lines(case: CaseInfo, asked: CaseInput, result: Result) -> Iterator[str]:
    note = f"repeat {result.repeat + 1}" if result.repeat else ""
    yield heading(result.status.upper(), result.status, case, result, note)
    yield from _field("case", str(case.place or ""))
    yield from _field("tags", ", ".join(case.tags))
    for name, value in asked.vars.items():
        yield from _field(name, as_text(value))
    if asked.user:
        yield from _field("goal", asked.user.goal + ending(asked, result))
        yield from _field("persona", asked.user.persona)
    for message in conversation(asked, result):
        yield from _message(message)
    if result.answer:
        yield from _answer(result.answer)
        yield from timeline.lines(result, whole=True) if result.answer.steps else ()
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
        yield from _field("calls", call_text(call))


def _answer(answer: Answer) -> Iterator[str]:
    for number, passage in enumerate(answer.context or (), 1):
        yield from _field(f"context {number}", passage)
    yield from _field("reasoning", answer.reasoning)
    yield from _field("answer", answer.text or "(empty)")
    for call, step in zip(answer.tool_calls, tool_steps(answer), strict=True):
        yield from _field("calls", call_text(call))
        yield from _field("failed" if step.error else "result", step.error or step.output or "")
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
    user = _spent(result.user.usage, result.user.cost) if result.user else []
    others = (("judges", judges), ("simulated user", user))
    return ", ".join(facts) + "".join(f"; {who}: {', '.join(took)}" for who, took in others if took)


def _spent(usage: Usage | None, cost: float | None) -> list[str]:
    tokens = [f"{usage.input:,} tokens in, {usage.output:,} out"] if usage else []
    return [*tokens, f"cost {formats.dollars(cost)}"] if usage or cost else []


def check_notes(check: CheckResult) -> list[str]:
    notes = [f"score {formats.score(check.score)}"] if check.score not in (None, 0, 1) else []
    notes += [f"weight {check.weight:g}"] if check.weight != 1 else []
    return notes if check.gate else [*notes, "reported only"]


def _check(check: CheckResult, indent: str) -> Iterator[str]:
    title = ", ".join([check_title(check), *check_notes(check)])
    place = f" at {check.place}" if check.place else ""
    yield f"{indent}[{painted(check.status, check.status)}] {line(title + place)}"
    inner = indent + "  "
    yield from _field("expected", check.expected, inner)
    yield from _field("actual", "" if check.actual is None else repr(check.actual), inner)
    yield from _field("reason", check.reason, inner)
    for reply in check.replies:
        yield from _field("reply", reply, inner)
    for child in children_of(check):
        yield from _check(child, inner)
