"""One result in a few lines: what was asked, what was expected and what came back."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from evalrun.core.calls import Answer, Message, ToolCall
from evalrun.core.results import CaseInfo, CaseInput, CheckResult, Result
from evalrun.core.text import as_text, shorten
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
    if answer.tool_calls:
        parts.append(line("calls " + shorten(", ".join(map(call_text, answer.tool_calls)), limit)))
    if answer.finish_reason == "length":
        parts.append("(cut off at the token limit)")
    return " ".join(parts)


def call_text(call: ToolCall) -> str:
    return f"{call.name}({as_text(call.arguments)})"


def explain(asked: CaseInput, result: Result, check_name: str = "") -> Iterator[str]:
    """The lines under a failure's heading. `check_name`: a check that a gate watches."""
    checks = failed_checks(result, check_name)
    for turn in list(dict.fromkeys(check.turn for check in checks[:_MOST_CHECKS])) or [None]:
        of_turn = [check for check in checks[:_MOST_CHECKS] if check.turn == turn]
        yield from _explain_turn(asked, at_turn(result, turn), of_turn)
    if len(checks) > _MOST_CHECKS:
        yield f"  ... and {len(checks) - _MOST_CHECKS} more"


def at_turn(result: Result, turn: int | None) -> Result:
    """The result as it stood when that turn of its conversation was answered."""
    if turn is None or turn > len(result.earlier):
        return result
    length, answer = result.earlier[turn - 1]
    return replace(result, transcript=result.transcript[:length], answer=answer)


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


def failed_checks(result: Result, check_name: str = "") -> list[CheckResult]:
    """The checks behind a result's status; or, for a result that passed, those of that name."""
    if result.status == "pass":
        return [c for c in _every(result.checks) if c.name == check_name and c.status == "fail"]
    behind = [c for c in result.checks if c.status == result.status and c.gate]
    # With `pass_score`, a case can fall short although no check failed.
    return behind or [c for c in result.checks if c.gate and c.score is not None and c.score < 1]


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
    for child in [child for child in check.children if child.status == check.status][:_MOST_CHECKS]:
        yield from check_lines(child, indent + "  ")


def why(result: Result, check_name: str = "") -> str:
    """The cause of a failure or an error in a phrase, not yet made literal."""
    if result.error:
        return result.error
    for check in failed_checks(result, check_name):
        cause = "; ".join(
            filter(None, [check.reason, check.expected and f"expected {check.expected}"])
        )
        return f"{check.name}: {cause}" if cause else check.name
    return ""


def remark(text: str) -> str:
    return line(shorten(text.strip(), _LONGEST_REMARK))


def _every(checks: Iterable[CheckResult]) -> Iterator[CheckResult]:
    for check in checks:
        yield check
        yield from _every(check.children)
