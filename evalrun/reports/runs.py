"""What `list` prints."""

from collections.abc import Iterable, Iterator
from typing import Any

from evalrun.core.text import some
from evalrun.reports import formats, literal, scores, tables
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


def render(entries: Iterable[RunEntry], format: str) -> Iterator[str]:
    runs = map(as_json, entries)
    if format == "json":
        return literal.json_list(runs)
    if format == "csv":
        joined = (run | {key: ",".join(run[key]) for key in ("suites", "targets")} for run in runs)
        cells = ([run[name] for name in _CSV_FIELDS] for run in joined)
        return tables.render([Column(name) for name in _CSV_FIELDS], cells, format)
    rows = [_row(run) for run in runs]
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
        "cost": None if run.spend.unpriced else run.spend.cost,
        "shard": run.shard,
        "stopped": run.stopped,
        "origin": run.origin,
        "git_commit": run.git_commit,
    }


def _row(run: dict[str, Any]) -> tables.Row:
    shown = run | {key: some(run[key], len(run[key]), 2) for key in ("suites", "targets")}
    shown["started"] = formats.moment(run["started"])
    if run["done"] < run["total"]:
        shown["status"] += f" ({run['done']:,} of {run['total']:,})"
        shown["pass_rate"] = None
    if run["verdict"]:
        is_whole = shown["status"] == "completed"
        shown["status"] = run["verdict"] if is_whole else f"{shown['status']}: {run['verdict']}"
    return [shown[column.name] for column in _COLUMNS]
