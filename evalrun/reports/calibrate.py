"""What `calibrate` prints: the disagreements, then the rates."""

from collections.abc import Iterator

from evalrun.analysis.calibrate import Calibration, Judged
from evalrun.core.text import plural, shorten
from evalrun.reports import formats, literal, tables
from evalrun.reports.literal import line, quoted
from evalrun.reports.plain import plain
from evalrun.reports.tables import Column, painted, paragraphs

_MOST_ERRORS_SHOWN = 3
_RATES = [
    Column("measure"),
    Column("count", formats.count),
    Column("of", formats.count),
    Column("rate", formats.rate),
    Column("interval", formats.interval, "95% interval"),
]


def render(found: Calibration, format: str, *, limit: int = 10) -> Iterator[str]:
    """`limit`: how many disagreements to show. JSON and CSV hold all that were kept."""
    if format == "json":
        return literal.json_document(plain(found))
    if format == "csv":
        names = ("case", "label", "verdict", "reason", "input", "output")
        listed = (*found.disagreements, *found.errored)
        rows = ([getattr(one, name) for name in names] for one in listed)
        return tables.render([*map(Column, names)], rows, format)
    shares = {
        "agreement": found.agreement,
        "false passes": found.false_passes,
        "false fails": found.false_fails,
    }
    rates = [(name, s.count, s.total, s.rate, s.interval) for name, s in shares.items()]
    table = tables.render(_RATES, rates, format)
    shown = (*found.disagreements[:limit], *found.errored[: min(limit, _MOST_ERRORS_SHOWN)])
    blocks = [_block(one) for one in shown]
    if format == "markdown":
        quoted_blocks = ([literal.code_block(block)] for block in blocks)
        return paragraphs([table, literal.bullets(_summary(found, limit)), *quoted_blocks])
    return paragraphs([*blocks, table, map(line, _summary(found, limit))])


def _block(one: Judged) -> list[str]:
    title = "ERROR" if one.verdict == "error" else f"FALSE {one.verdict.upper()}"
    colour = "error" if one.verdict == "error" else "fail"
    return [
        f"{painted(title, colour)} {line(one.case)} ({line(str(one.place))}), labelled {one.label}",
        *([f"  input:  {quoted(one.input)}"] if one.input else []),
        f"  answer: {quoted(one.output)}",
        line(f"  judge:  {shorten(one.reason, 500)}"),
    ]


def _summary(found: Calibration, limit: int) -> Iterator[str]:
    spend, agreement = found.spend, found.agreement
    cost = formats.dollars(None if spend.unpriced else spend.cost)
    calls = plural(spend.calls, "call")
    yield f"{found.judge} judged {plural(found.total, 'answer')}: {calls}, cost {cost}."
    if not found.false_passes.total or not found.false_fails.total:
        yield "Kappa and both error rates need verdicts on answers of both labels."
    elif found.kappa is not None:
        yield f"Kappa is {found.kappa:.2f}: 1 is full agreement, and 0 is what chance gives."
    if found.errors:
        yield f"No verdict on {plural(found.errors, 'answer')}, left out of the rates."
    if (hidden := agreement.total - agreement.count - limit) > 0:
        yield f"Not shown: {plural(hidden, 'disagreement')}; use --limit or --format csv."
