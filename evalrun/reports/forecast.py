"""What --dry-run prints."""

from collections.abc import Iterator

from evalrun.core.text import plural
from evalrun.reports import formats, tables
from evalrun.reports.literal import json_document
from evalrun.reports.tables import Column


def render(
    results: int, calls: int, judge_calls: int, cost: float | None, format: str
) -> Iterator[str]:
    fields = {"results": results, "calls": calls, "judge_calls": judge_calls, "cost": cost}
    if format == "json":
        return json_document(fields)
    if format != "table":
        columns = [Column(n, formats.dollars if n == "cost" else formats.count) for n in fields]
        return tables.render(columns, [list(fields.values())], format)
    judged = f" ({judge_calls:,} to judges)" if judge_calls else ""
    price = "at an unknown cost" if cost is None else f"for about {formats.dollars(cost)}"
    lines = [
        f"Dry run: {plural(results, 'result')} from {plural(calls, 'call')}{judged}, {price}.\n"
    ]
    if calls:
        lines.append(
            "Tool rounds, retries and re-asks would add to that; reused answers take away.\n"
        )
    return iter(lines)
