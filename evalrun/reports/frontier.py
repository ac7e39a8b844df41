"""What `frontier` prints: the points worth a look, and the chosen combo ready to paste."""

from collections.abc import Iterator, Sequence
from typing import Any

from evalrun.analysis.frontier_records import Figures, Frontier, Point
from evalrun.core.text import plural
from evalrun.reports import formats, literal, tables
from evalrun.reports.tables import Column, paragraphs

_RESULTS_PRICED = 1000
_FIGURES = ("passed", "total", "calls", "cost", "latency")


def render(frontiers: Sequence[Frontier], format: str, *, everything: bool) -> Iterator[str]:
    """Without `everything`, tables for people leave out the simulated combos that are dominated."""
    if format == "json":
        return literal.json_document({"frontiers": [_as_json(each) for each in frontiers]})
    if format == "csv":
        names = ("suite", "name", "kind", "dominated", "chosen", "choosing_pass_rate", "pass_rate")
        columns = [*map(Column, names), Column("interval", parts=("interval_low", "interval_high"))]
        rows = (row for each in frontiers for row in _csv_rows(each))
        return tables.render([*columns, *map(Column, _FIGURES)], rows, format)
    return paragraphs(part for each in frontiers for part in _sections(each, format, everything))


def declaration(point: Point) -> str:
    """The point as an entry of `targets`; "" when it is one already."""
    import yaml

    if point.target is None:
        return ""
    entry = {"targets": {"chosen": point.target}}
    return yaml.safe_dump(entry, sort_keys=False, default_flow_style=None, width=200)


def _chosen(frontier: Frontier) -> Point | None:
    return next((point for point in frontier.points if point.name == frontier.chosen), None)


def _as_json(frontier: Frontier) -> dict[str, Any]:
    chosen = _chosen(frontier)
    fields = {name: getattr(frontier, name) for name in frontier.__struct_fields__}
    return fields | {"yaml": declaration(chosen) if chosen else ""}


def _csv_rows(frontier: Frontier) -> Iterator[tables.Row]:
    for point in (*frontier.points, frontier.ceiling):
        held_out = point.held_out
        yield (
            *(frontier.suite, point.name, point.kind, point.dominated),
            *(point.name == frontier.chosen, point.choosing.pass_rate),
            *(held_out.pass_rate, held_out.interval),
            *(getattr(held_out, name) for name in _FIGURES),
        )


def _sections(frontier: Frontier, format: str, everything: bool) -> Iterator[Sequence[str]]:
    text = literal.markdown if format == "markdown" else literal.line
    shown = [
        point
        for point in frontier.points
        if everything or point.kind == "target" or not point.dominated
    ]
    chosen = _chosen(frontier)
    if chosen and chosen not in shown:
        shown.append(chosen)
    yield [text(line) for line in _heading(frontier, len(frontier.points) - len(shown))]
    yield list(_table([*shown, frontier.ceiling], frontier.chosen, format))
    if chosen is None:
        yield ["Nothing reaches that pass rate."]
        return
    yield [text(line) for line in _verdict(chosen, frontier)]
    if lines := declaration(chosen).splitlines():
        yield [literal.code_block(lines)] if format == "markdown" else [*map(literal.line, lines)]


def _heading(frontier: Frontier, hidden: int) -> Iterator[str]:
    yield (
        f"{frontier.suite}: {plural(frontier.cases, 'case')}. "
        "One half chooses; all other figures are from the held-out half."
    )
    if frontier.left_out:
        yield f"Left out: {plural(frontier.left_out, 'case')} with an error or a missing result."
    if hidden:
        yield f"Not shown: {plural(hidden, 'dominated combo')} (--all)."


def _table(points: Sequence[Point], chosen: str, format: str) -> Iterator[str]:
    columns = [
        Column("target or combo"),
        Column("choosing", _rate),
        Column("held_out", _rate),
        Column("interval", formats.interval, "95% interval"),
        Column("calls", lambda calls: formats.NOTHING if calls is None else f"{calls:.2f}"),
        Column("cost", formats.dollars, f"per {_RESULTS_PRICED:,}"),
        Column("latency", formats.duration, "mean time"),
        Column("note", title=" "),
    ]
    rows = [
        (
            point.name,
            point.choosing.pass_rate,
            point.held_out.pass_rate,
            point.held_out.interval,
            point.held_out.calls,
            _price(point.held_out),
            point.held_out.latency,
            "chosen" if point.name == chosen else "dominated" if point.dominated else "",
        )
        for point in points
    ]
    return tables.render(*tables.without_blanks(columns, rows, ["cost", "latency"]), format)


def _verdict(chosen: Point, frontier: Frontier) -> Iterator[str]:
    yield f"Chosen: {chosen.name}, which passes {_summary(chosen.held_out)}."
    best = next(point for point in frontier.points if point.kind == "target")
    if best is not chosen:
        yield f"The best declared target, {best.name}, passes {_summary(best.held_out)}."
        low, high = chosen.held_out.interval
        if low <= best.held_out.pass_rate <= high:
            yield "The gap may be chance: run both, and compare them with `evalrun diff`."


def _summary(figures: Figures) -> str:
    price = _price(figures)
    cost = f" for {formats.dollars(price)} per {_RESULTS_PRICED:,} results" if price else ""
    return f"{_rate(figures.pass_rate)} of the held-out cases{cost}"


def _rate(value: float) -> str:
    """To a tenth of a point, as befits an estimate, unless that would make it 0 or 1."""
    return formats.rate(value if round(value, 3) in (0, 1) else round(value, 3))


def _price(figures: Figures) -> float | None:
    return None if figures.cost is None else figures.cost * _RESULTS_PRICED
