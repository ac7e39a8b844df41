"""The plain listings: runs, suites, a scorecard and a forecast."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from evalrun.analysis.records import Forecast, Scorecard
from evalrun.core.text import as_text, plural, shorten, some
from evalrun.reports import formats, literal, scores, tables
from evalrun.reports.formats import plain
from evalrun.reports.literal import json_document
from evalrun.reports.tables import Column
from evalrun.store import RunEntry

_CSV_FIELDS = (
    *("id", "status", "verdict", "started", "finished", "label", "suites", "targets", "total"),
    *("passed", "failed", "errors", "pass_rate", "calls", "cost", "git_commit"),
)
_COLUMNS = [
    Column("id"),
    Column("started"),
    Column("status", title="outcome"),
    Column("label"),
    Column("suites"),
    Column("targets"),
    *scores.COUNTS,
    Column("pass_rate", formats.rate),
    Column("cost", formats.dollars),
]

_FIGURES = [
    Column("total", formats.count),
    *scores.COUNTS,
    *scores.RATE,
    Column("score", formats.score),
]

_NARROWEST_DESCRIPTION = 30


def render_runs(entries: Iterable[RunEntry], format: str) -> Iterator[str]:
    runs = map(as_json, entries)
    if format == "json":
        return literal.json_list(runs)
    if format == "csv":
        joined = (run | {key: ",".join(run[key]) for key in ("suites", "targets")} for run in runs)
        cells = ([run[name] for name in _CSV_FIELDS] for run in joined)
        return tables.render([Column(name) for name in _CSV_FIELDS], cells, format)
    rows = [*map(_row, entries)]
    if not rows:
        return iter(["No runs.\n"])
    return tables.render(
        *tables.without_blanks(_COLUMNS, rows, ("label", "errors", "cost")), format
    )


def as_json(entry: RunEntry) -> dict[str, Any]:
    run = entry.run
    return {
        "id": run.id,
        "status": run.status,
        "verdict": entry.verdict,
        "started": run.started,
        "finished": run.finished,
        "label": run.label,
        "suites": [suite.name for suite in run.suites if not suite.skipped],
        "targets": [target.name for target in run.targets],
        "total": run.expected,
        "done": entry.done,
        "passed": entry.passed,
        "failed": entry.failed,
        "errors": entry.errors,
        "pass_rate": entry.passed / run.expected if run.expected else None,
        "calls": run.spend.calls,
        "cost": run.spend.whole_cost,
        "shard": run.shard,
        "stopped": run.stopped,
        "origin": run.origin,
        "git_commit": run.git_commit,
    }


def _row(entry: RunEntry) -> tables.Row:
    run = as_json(entry)
    shown = run | {key: some(run[key], len(run[key]), 2) for key in ("suites", "targets")}
    shown["started"] = formats.moment(run["started"])
    shown |= {"status": outcome(entry), "pass_rate": pass_rate(entry)}
    return [shown[column.name] for column in _COLUMNS]


def outcome(entry: RunEntry) -> str:
    """A run's verdict where it has one, and how far it came where that is not the whole way."""
    run = entry.run
    share = f"{entry.done:,} of {run.expected:,}"
    state: str = run.status
    if entry.done >= run.expected:
        state += " (asking again)" * (run.status == "running")
    elif entry.verdict and run.is_finished and run.stopped:
        return f"{entry.verdict} (settled after {share})"
    else:
        state += f" ({share})"
    if not entry.verdict:
        return state
    return entry.verdict if state == "completed" else f"{state}: {entry.verdict}"


def pass_rate(entry: RunEntry) -> float | None:
    """None for a run that lacks results, or has no grade at all."""
    whole = entry.done >= entry.run.expected and entry.passed + entry.failed
    return entry.passed / entry.run.expected if whole else None


def render_scorecard(scorecard: Scorecard, format: str) -> Iterator[str]:
    if format == "json":
        return literal.json_document(plain(scorecard))
    groups = {
        "overall": (scorecard.overall,),
        "suite": scorecard.suites,
        "target": scorecard.targets,
        "tag": scorecard.tags,
        "check": scorecard.checks,
    }
    rows = [
        [by, "" if by == "overall" else part.name, *(getattr(part, c.name) for c in _FIGURES)]
        for by, parts in groups.items()
        for part in parts
    ]
    table = tables.render([Column("by"), Column("name"), *_FIGURES], rows, format)
    if format == "csv":
        return table
    runs = f"{plural(len(scorecard.runs), 'run')}: {some(scorecard.runs, len(scorecard.runs), 5)}"
    cost = f" Cost: {formats.dollars(scorecard.cost)}." if scorecard.cost else ""
    footer = f"From {runs}.{cost}"
    inert = literal.markdown if format == "markdown" else literal.line
    return tables.paragraphs([table, [inert(footer)]])


def render_list(suites: Sequence[dict[str, Any]], format: str) -> Iterator[str]:
    if format == "json":
        return literal.json_list(suites)
    rows = [[s["id"], s["source"], s["case_count"], _about(s)] for s in suites]
    if format == "table":
        taken = max(len(s["id"]) for s in suites) + len("  declared  10,000  ")
        room = max(_NARROWEST_DESCRIPTION, shutil.get_terminal_size((100, 24)).columns - taken)
        rows = [[*row, shorten(about, room)] for *row, about in rows]
    columns = [Column("id"), Column("source"), Column("cases", formats.count)]
    return tables.render([*columns, Column("description")], rows, format)


def render_suites(suite: dict[str, Any], format: str) -> Iterator[str]:
    if format == "json":
        return literal.json_document(suite)
    if format == "table":
        title = f"{suite['name']} ({suite['source']}, {plural(suite['case_count'], 'case')})"
        shared = _labelled(suite, "system", "prompt", "expect")
        heading = [title, *filter(None, [suite["description"]]), *shared]
        sections = chain([heading], map(_case_lines, suite["cases"]))
        return tables.paragraphs(map(literal.line, lines) for lines in sections)
    rows = (
        [
            case["id"],
            ", ".join(case.get("tags", ())),
            as_text(_asked(case)),
            as_text(case.get("expected") or case.get("expect")),
        ]
        for case in suite["cases"]
    )
    return tables.render([*map(Column, ("id", "tags", "input", "expect"))], rows, format)


def _about(suite: dict[str, Any]) -> str:
    return str(suite["description"] or ("" if suite["name"] == suite["id"] else suite["name"]))


def _asked(case: dict[str, Any]) -> Any:
    given = case.get("input")
    if isinstance(given, dict):
        return given["messages"][-1]["content"]
    return case.get("turns") or case.get("vars") if given is None else given


def _case_lines(case: dict[str, Any]) -> Iterator[str]:
    name = f" ({case['name']})" if case.get("name", case["id"]) != case["id"] else ""
    tags = f" [{', '.join(case['tags'])}]" if case.get("tags") else ""
    yield f"{case['id']}{name}{tags}"
    for turn in case.get("turns", ()):
        yield from _labelled(turn, "input", "expect")
    yield from _labelled(case, "user")
    if not case.get("turns"):
        yield from _labelled({"input": _asked(case)}, "input")
    yield from _labelled(case, "expect", "expected")


def _labelled(source: dict[str, Any], *keys: str) -> Iterator[str]:
    """A line for each of these keys that has a value, or for each item of its list."""
    for key in keys:
        value = source.get(key)
        for item in filter(None, value if isinstance(value, list) else [value]):
            yield f"  {key + ':':7} {shorten(_written(item), 300)}"


def _written(value: Any, *, nested: bool = False) -> str:
    """Much as an evalfile has it, with no JSON escapes to spoil a pattern."""
    if isinstance(value, dict):
        pairs = ", ".join(f"{key}: {_written(item, nested=True)}" for key, item in value.items())
        return f"{{{pairs}}}" if nested else pairs
    if isinstance(value, list | tuple):
        return f"[{', '.join(_written(item, nested=True) for item in value)}]"
    return f"'{value}'" if isinstance(value, str) else "null" if value is None else as_text(value)


def render_forecast(found: Forecast, format: str) -> Iterator[str]:
    results, calls, judge_calls, cost = found.results, found.calls, found.judge_calls, found.cost
    fields = {"results": results, "calls": calls, "judge_calls": judge_calls, "cost": cost}
    partly_priced = cost is None and found.priced_cost > 0
    fields |= {"priced_cost": found.priced_cost} if partly_priced else {}
    fields |= (
        {"extra_calls": found.extra_calls, "extra_cost": found.extra_cost}
        if found.extra_calls
        else {}
    )
    fields |= (
        {"user_calls": found.user_calls, "user_cost": found.user_cost} if found.user_calls else {}
    )
    if format == "json":
        return json_document(fields)
    if format != "table":
        columns = [Column(n, formats.dollars if "cost" in n else formats.count) for n in fields]
        return tables.render(columns, [list(fields.values())], format)
    judged = f" ({judge_calls:,} to judges)" if judge_calls else ""
    price = "at an unknown cost" if cost is None else f"for about {formats.dollars(cost)}"
    lines = [
        f"Dry run: {plural(results, 'result')} from {plural(calls, 'call')}{judged}, {price}.\n"
    ]
    if partly_priced:
        known = formats.dollars(found.priced_cost)
        lines.append(f"Those with a known price come to about {known}.\n")
    if found.user_calls:
        part = "" if found.user_cost is None else f" and about {formats.dollars(found.user_cost)}"
        lines.append(
            f"Of that, simulated users take {plural(found.user_calls, 'call')}{part}, "
            "if every conversation runs to max_turns.\n"
        )
    if found.extra_calls:
        more = (
            "" if found.extra_cost is None else f", for about {formats.dollars(found.extra_cost)}"
        )
        lines.append(f"Extra asks add about {plural(found.extra_calls, 'call')}{more}.\n")
    if calls:
        lines.append(
            "Tool rounds, retries and re-asks would add to that; reused answers take away.\n"
        )
    return iter(lines)
