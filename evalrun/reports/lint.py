"""What `lint` prints."""

from collections.abc import Iterator

from evalrun.analysis.lint import Lint
from evalrun.core.text import plural, shorten
from evalrun.reports import literal, tables
from evalrun.reports.tables import Column, paragraphs

_MOST_SHOWN = 50
_MEANINGS = {
    "empty": "an empty answer",
    "echo": "its own prompt, repeated",
    "refusal": "a refusal to help",
    "other": "most answers to other cases",
}


def render(lint: Lint, format: str) -> Iterator[str]:
    if format == "json":
        return literal.json_list(
            {"suite": one.suite, "case": one.case, "passes_on": one.passes_on}
            for one in lint.findings
        )
    columns = [*map(Column, ("suite", "case", "passes_on", "place"))]
    shown = lint.findings if format == "csv" else lint.findings[:_MOST_SHOWN]
    rows = [(f.suite, f.case, ", ".join(f.passes_on), str(f.place or "")) for f in shown]
    if format == "csv":
        return tables.render(columns, rows, format)
    words = _summary(lint)
    return paragraphs(
        [
            tables.render(columns, rows, format) if rows else [],
            literal.bullets(words) if format == "markdown" else map(literal.line, words),
        ]
    )


def not_linted(lint: Lint) -> Iterator[str]:
    """Part of the summary; beside JSON and CSV, these lines go to stderr."""
    for one in lint.unlinted:
        reason = shorten(one.reason, 200)
        yield f"Not linted: {one.check} in {plural(one.cases, 'case')} of {one.suite}: {reason}"


def _summary(lint: Lint) -> Iterator[str]:
    if len(lint.findings) > _MOST_SHOWN:
        yield f"... and {len(lint.findings) - _MOST_SHOWN:,} more; --format csv lists all."
    yield from not_linted(lint)
    if not lint.findings:
        yield f"No weak case was found in {plural(lint.cases, 'case')}."
        return
    yield f"Too easy to pass: {len(lint.findings):,} of {plural(lint.cases, 'case')}."
    for probe, meaning in _MEANINGS.items():
        if count := sum(probe in one.passes_on for one in lint.findings):
            yield f"  {probe}: {plural(count, 'case')} passed on {meaning}"
