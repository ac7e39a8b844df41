"""What a run's failures have in common, as `explain` and the viewer both tell it."""

from collections.abc import Iterator, Sequence

from evalrun.analysis.causes import Cause, Part
from evalrun.analysis.patterns import Pattern
from evalrun.core.text import plural, shorten, some
from evalrun.reports import cases, formats
from evalrun.reports.tables import Column, Row, Table


def part_title(part: Part) -> str:
    errors = f", {plural(part.errors, 'error')}" if part.errors else ""
    where = cases.subject(part.suite, part.target)
    return f"{where}: {part.failed:,} of {part.total:,} failed{errors}"


def cause_table(groups: Sequence[Cause], most: int, width: int = 90) -> Table:
    """A row for each of the `most` largest, and one for all the rest."""
    columns = [Column("results", formats.count), *map(Column, ("check", "cause", "such as"))]
    rows: list[Row] = [
        [g.count, g.check or "(error)", shorten(g.cause, width), shorten(g.cases[0].id, 24)]
        for g in groups[:most]
    ]
    if rest := groups[most:]:
        rows.append([sum(g.count for g in rest), "", plural(len(rest), "other cause"), ""])
    return columns, rows


def pattern_table(patterns: Sequence[Pattern]) -> Table:
    columns = [
        Column("goes with failing"),
        Column("failed"),
        Column("rate", formats.rate),
        Column("without it", formats.rate),
        Column("such as"),
    ]
    rows: list[Row] = [
        [
            f"{p.kind} {shorten(p.value, 50)}",
            f"{p.failed:,} of {p.total:,}",
            p.failed / p.total,
            p.others_failed / p.others_total if p.others_total else None,
            shorten(", ".join(p.examples[:2]), 30),
        ]
        for p in patterns
    ]
    return columns, rows


def leads(found: Sequence[Pattern]) -> Iterator[str]:
    if found:
        yield "These stand out too, but on too few distinct questions to rule out chance:"
    for lead in found:
        others = formats.rate(lead.others_failed / lead.others_total)
        yield f"  tool {lead.value}: {lead.failed:,} of {lead.total:,} failed, {others} without it"


def repeated(part: Part) -> Iterator[str]:
    if not ((found := part.repeated) and (found.always or found.sometimes)):
        return
    questions = plural(found.always + found.sometimes + found.never, "question")
    yield f"Of {questions} asked more than once, {found.never:,} never failed,"
    for count, how, examples in (
        (found.always, "failed every time", found.always_examples),
        (found.sometimes, "failed only sometimes", found.sometimes_examples),
    ):
        if count:
            yield f"  {count:,} {how}: {some(examples, count)}"


def no_pattern(part: Part) -> str:
    if part.failed + part.errors == part.total:
        return "Nothing passed, so there is nothing to tell the failures from."
    return "No tag, variable, word or tool goes with failing beyond chance."
