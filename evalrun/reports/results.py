"""The results of a run, one by one. Every format streams."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import click

from evalrun.analysis import causes
from evalrun.core.calls import Answer, last_user_text
from evalrun.core.codec import encode
from evalrun.core.results import CaseInfo, CaseInput, CheckResult, Result, RunRows
from evalrun.core.steps import logged_call, plain_steps, tool_steps
from evalrun.core.text import plural, shorten
from evalrun.reports import cases, formats, literal, tables
from evalrun.reports.formats import plain
from evalrun.reports.tables import Column, painted

Selected = Iterable[tuple[CaseInfo, Result]]

_NO_ANSWER = Answer()
_ROWS_MEASURED = 500
_WIDEST_NAME = 40
_WIDEST_TEXT = 70
_CSV_FIELDS = (
    *("suite", "target", "case", "name", "repeat", "status", "score", "output", "reason"),
    *("served_by", "latency", "cost", "cached", "tags"),
)


def render(
    stored: RunRows, selected: Selected, format: str, *, detail: bool = False
) -> Iterator[str]:
    """`detail` adds the conversation, tool calls, context and every check; CSV has no room."""
    if format == "json":
        return literal.json_list(
            (_detailed_json if detail else as_json)(
                case, stored.case_input(result.suite, case.position), result
            )
            for case, result in selected
        )
    if format == "csv":
        rows = (_csv_row(case, result) for case, result in selected)
        return tables.render([Column(name) for name in _CSV_FIELDS], rows, format)
    if detail:
        return _details(stored, selected, format)
    if format == "markdown":
        names = ("status", "suite", "target", "case", "answer", "reason")
        return tables.render([Column(name) for name in names], _markdown_rows(selected), format)
    return _table(stored, selected)


def case_rows(
    stored: RunRows, selected: Selected, suite: str | None, say: Callable[[str], None]
) -> Iterator[str]:
    """Rows as `import logs` writes them. A case has one id, so its first result stands for it."""
    from evalrun.core.prompts import as_input

    is_mixed = suite is None and sum(bool(each.cases) for each in stored.run.suites) > 1
    last, others = None, 0
    for case, result in selected:
        if last == (last := (result.suite, result.position)):
            others += 1
            continue
        asked, whole = stored.case_input(result.suite, case.position), result.whole_answer
        answer = whole or _NO_ANSWER
        messages = (result.transcript or asked.messages) if result.earlier else asked.messages
        # What follows the last question is the answer's own tool traffic.
        ends = (n for n, m in enumerate(messages, 1) if m.role == "user" and result.earlier)
        messages = messages[: max(ends, default=len(messages))]
        is_known = whole and "tool_calls" not in answer.unreported
        row = {
            "id": f"{result.suite}/{case.id}" if is_mixed else case.id,
            **({"name": case.name} if case.name else {}),
            **({"tags": case.tags} if case.tags else {}),
            **({"input": as_input(messages)} if messages else {}),
            "output": whole and whole.text,
            "tool_calls": list(map(logged_call, tool_steps(answer))) if is_known else None,
            "context": None if "context" in answer.unreported else answer.context,
        }
        variables = {k: v for k, v in (asked.traits | asked.vars).items() if k not in row}
        yield encode(row | ({"vars": variables} if variables else {})).decode() + "\n"
    if others:
        say(f"Left out {plural(others, 'further result')} of the same cases; --target picks one.")


def as_json(case: CaseInfo, asked: CaseInput, result: Result) -> dict[str, Any]:
    answer = result.answer or _NO_ANSWER
    return {
        "suite": result.suite,
        "target": result.target,
        "case": result.case,
        "name": case.name,
        "repeat": result.repeat,
        **({"old": True} if result.old else {}),
        "status": result.status,
        "score": result.score,
        "input": _first_message(asked, result),
        "output": result.answer and answer.text,
        "error": result.error or None,
        "served_by": answer.served_by or None,
        "latency": answer.latency,
        "cost": result.cost,
        "judge_cost": result.judge_cost,
        **({"user_cost": result.user_cost, "user": plain(result.user)} if result.user else {}),
        **({"planted": case.planted} if case.planted else {}),
        "usage": answer.usage and plain(answer.usage),
        "cached": answer.cached,
        "finish_reason": answer.finish_reason or None,
        "tool_calls": plain(answer.tool_calls) if answer.tool_calls else _no_calls(result),
        "context": answer.context,
        "steps": result.answer and plain_steps(answer),
        "unreported": answer.unreported,
        "tags": case.tags,
        "checks": [_check_json(check) for check in result.checks],
    }


def _no_calls(result: Result) -> tuple[()] | None:
    """None where the target may have made calls that nobody saw."""
    return () if result.answer and "tool_calls" not in result.answer.unreported else None


def _first_message(asked: CaseInput, result: Result) -> str | None:
    if asked.user and asked.user.opens:
        return next((m.content for m in result.transcript if m.role == "user"), None)
    return last_user_text(asked.messages) if asked.messages else None


def _check_json(check: CheckResult) -> dict[str, Any]:
    unmet = f"expected {check.expected}" if check.status == "fail" and check.expected else ""
    return {
        "name": check.name,
        "kind": check.kind,
        "status": check.status,
        "score": check.score,
        "reason": check.reason or unmet,
        "expected": check.expected,
        "actual": check.actual,
        "gate": check.gate,
        "turn": check.turn,
        "replies": check.replies,
        "checks": [_check_json(child) for child in check.children],
    }


def _detailed_json(case: CaseInfo, asked: CaseInput, result: Result) -> dict[str, Any]:
    from evalrun.core.prompts import as_dict

    answer = result.answer or _NO_ANSWER
    return as_json(case, asked, result) | {
        "place": plain(case.place),
        "messages": [as_dict(message) for message in cases.conversation(asked, result)],
        "vars": asked.vars,
        "reasoning": answer.reasoning,
        "metadata": answer.metadata,
        "model": answer.model,
        "members": plain(answer.members),
        "first_token": answer.first_token,
    }


def _csv_row(case: CaseInfo, result: Result) -> tables.Row:
    answer = result.answer or _NO_ANSWER
    return (
        *(result.suite, result.target, result.case, case.name, result.repeat, result.status),
        *(result.score, answer.text, _why(result), answer.served_by, answer.latency, result.cost),
        *(answer.cached, ",".join(case.tags)),
    )


def _markdown_rows(selected: Selected) -> Iterator[tables.Row]:
    for case, result in selected:
        answer = result.answer or _NO_ANSWER
        texts = (" ".join(shorten(text, 300).split()) for text in (answer.text, _why(result)))
        yield result.status, result.suite, result.target, cases.case_label(case), *texts


def _why(result: Result) -> str:
    return "" if result.status == "pass" else causes.why(result)


def _details(stored: RunRows, selected: Selected, format: str) -> Iterator[str]:
    gap = ""
    for case, result in selected:
        lines = cases.lines(case, stored.case_input(result.suite, case.position), result)
        yield gap + (literal.code_block(lines) if format == "markdown" else "\n".join(lines) + "\n")
        gap = "\n"
    if not gap:
        yield "No results.\n"


def _table(stored: RunRows, selected: Selected) -> Iterator[str]:
    """Laid out from the run and its first rows: tabulate would hold every row, and slowly."""
    suites = stored.run.suites
    repeated = any(suite.repeats > 1 for suite in suites)

    rows = (_cells(result, repeated) for _, result in selected)
    first = list(islice(rows, _ROWS_MEASURED))
    if not first:
        yield "No results.\n"
        return

    def width(title: str, names: Iterable[str]) -> int:
        return min(_WIDEST_NAME, max(len(literal.line(name)) for name in chain([title], names)))

    names = (
        f"{{:{width('suite', (suite.name for suite in suites))}}}  "
        f"{{:{width('target', (name for suite in suites for name in suite.targets))}}}  "
        f"{{:{width('case', (case for _, (_, _, case), _ in first))}}}"
    ).format
    statuses = {status: painted(f"{status:6}", status) for status in ("pass", "fail", "error")}
    titles = f"status  {names('suite', 'target', 'case')}  score  latency  answer, or what is wrong"
    yield click.style(titles, bold=True) + "\n"
    for status, where, rest in chain(first, rows):
        yield f"{statuses[status]}  {names(*map(literal.line, where))}  {rest}\n"


def _cells(result: Result, repeated: bool) -> tuple[str, tuple[str, str, str], str]:
    """The status, the names, and the rest of a line: small, however long the answer."""
    answer = result.answer or _NO_ANSWER
    case = f"{result.case} #{result.repeat + 1}" if repeated else result.case
    case += " (old)" if result.old else ""
    latency = "cached" if answer.cached else formats.duration(answer.latency)
    if result.status == "pass":
        text = cases.answer_text(answer, _WIDEST_TEXT - 10)
    else:
        text = literal.line(shorten(causes.why(result), _WIDEST_TEXT))
    rest = f"{formats.score(result.score):>5}  {latency:>7}  {text}"
    return result.status, (result.suite, result.target, case), rest
