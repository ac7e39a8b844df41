"""What `scorecard` prints."""

from collections.abc import Iterator

from evalrun.analysis.records import Scorecard
from evalrun.core.text import plural, some
from evalrun.reports import formats, literal, scores, tables
from evalrun.reports.plain import plain
from evalrun.reports.tables import Column

_FIGURES = [
    Column("total", formats.count),
    *scores.COUNTS,
    *scores.RATE,
    Column("score", formats.score),
]


def render(scorecard: Scorecard, format: str) -> Iterator[str]:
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
