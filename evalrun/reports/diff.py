"""What `diff` prints: the cases that changed sides, then the scores and what they amount to."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import click

from evalrun.analysis import causes
from evalrun.analysis.records import Cases, Pair
from evalrun.core.numbers import p_value
from evalrun.core.results import CaseRow, Result, RunRows
from evalrun.core.text import plural, shorten, some
from evalrun.reports import cases, formats, literal, tables, timeline
from evalrun.reports.formats import plain
from evalrun.reports.literal import line
from evalrun.reports.tables import Column, painted, paragraphs
from evalrun.stats.intervals import CHANCE

CHANGE_KINDS = ("regressed", "fixed", "added", "removed", "changed", "errored")
# Each mean's name, its format, and up to where it is as good as nothing.
_MEANS: dict[str, tuple[str, Callable[[float], str], float]] = {
    "cost": ("cost", formats.dollars, 0),
    "tokens": ("tokens", "{:,.0f}".format, 0),
    "latency": ("latency", formats.duration, 0.01),
    "first_token": ("first token", formats.duration, 0),
}


def render(
    pairs: Sequence[Pair], a: RunRows, b: RunRows, format: str, *, limit: int = 10
) -> Iterator[str]:
    """`limit`: how many regressed cases, and how many fixed ones, to show for each pair."""
    if format == "json":
        return literal.json_document({"a": _side(a), "b": _side(b), "pairs": plain(list(pairs))})
    if format == "csv":
        names = ("suite", "target_a", "target_b", "paired", "pass_rate_a", "pass_rate_b", "delta")
        columns = [*map(Column, (*names, "p_value", "real_drop", *CHANGE_KINDS, "regraded"))]
        columns.insert(len(names), Column("interval", parts=("interval_low", "interval_high")))
        columns += [Column(f"{name}_{side}") for name in _MEANS for side in "ab"]
        rows = ([fields[column.name] for column in columns] for fields in map(_flat, pairs))
        return tables.render(columns, rows, format)
    sides = [f"A: {run_title(a)}", f"B: {run_title(b)}"]
    if a.run.id == b.run.id:
        sides = [f"A and B: {run_title(a)}"]
    flips = (lines for pair in pairs for lines in _flips(pair, a, b, limit))
    table = _table(pairs, format)
    if format == "markdown":
        findings = (literal.bullets(pair_findings(pair)) for pair in pairs)
        blocks = ([literal.code_block(lines)] for lines in flips)
        return paragraphs([literal.bullets(sides), table, *findings, *blocks])
    findings = (map(line, pair_findings(pair)) for pair in pairs)
    return paragraphs([*flips, map(line, sides), table, *findings])


def _flat(pair: Pair) -> dict[str, Any]:
    fields: dict[str, Any] = plain(pair)
    return fields | {f"{n}_{side}": fields[f"mean_{side}"][n] for n in _MEANS for side in "ab"}


def _side(rows: RunRows) -> dict[str, str]:
    return {"id": rows.run.id, "label": rows.run.label, "status": rows.run.status}


def run_title(rows: RunRows) -> str:
    run = rows.run
    facts = [run.label, run.origin, run.started and formats.moment(run.started)]
    facts += [run.git_commit and f"commit {run.git_commit[:8]}"]
    facts += [] if run.status == "completed" else [run.status]
    return run.id + (f" ({', '.join(filter(None, facts))})" if any(facts) else "")


def _targets(pair: Pair) -> str:
    return pair.target_a + ("" if pair.target_a == pair.target_b else f" -> {pair.target_b}")


def _table(pairs: Sequence[Pair], format: str) -> Iterator[str]:
    columns = [
        Column("suite"),
        Column("target"),
        Column("paired", formats.count),
        Column("A", formats.rate),
        Column("B", formats.rate),
        Column("points", formats.points),
        Column("interval", formats.points_interval, "95% interval"),
        Column("regressed", formats.count),
        Column("fixed", formats.count),
    ]
    rows = (
        (
            *(pair.suite, _targets(pair), pair.paired, pair.pass_rate_a, pair.pass_rate_b),
            *(pair.delta, pair.interval, pair.regressed.count, pair.fixed.count),
        )
        for pair in pairs
    )
    return tables.render(columns, rows, format)


def pair_findings(pair: Pair, *, with_means: bool = True) -> Iterator[str]:
    """A first line, then indented ones."""
    yield f"{cases.subject(pair.suite, _targets(pair))}: {_meaning(pair)}"
    if with_means and (taken := [f"{name} {change}" for name, change in means(pair)]):
        yield f"  For each result: {', '.join(taken)}"
    inputs = pair.changed.count - pair.regraded
    what = "grading or input" if inputs and pair.regraded else "input" if inputs else "grading"
    for found, label in (
        (pair.errored, "with no grade on one side"),
        (pair.changed, f"with changed {what}"),
        (pair.added, "added"),
        (pair.removed, "removed"),
    ):
        if found.count:
            yield f"  {found.count:,} {label}, not compared: {some(found.ids, found.count)}"
    if pair.regraded:
        yield (
            f"  The checks or the judge changed for {plural(pair.regraded, 'case')}; that says "
            "nothing of the target. To compare them, regrade both runs."
        )


def means(pair: Pair) -> Iterator[tuple[str, str]]:
    """Such as ("latency", "120ms -> 960ms (8x)"), for each figure that is worth telling."""
    for field, (name, shown, least) in _MEANS.items():
        a, b = getattr(pair.mean_a, field), getattr(pair.mean_b, field)
        if a is None or max(a, b) <= least:
            continue
        if shown(a) == shown(b):
            yield name, f"{shown(a)} on both sides"
        elif min(a, b) <= least:
            yield name, f"{shown(a)} -> {shown(b)}"
        else:
            change = f"{b / a:,.1f}x" if b >= 2 * a else f"{b / a - 1:+.0%}"
            yield name, f"{shown(a)} -> {shown(b)} ({change})"


def _meaning(pair: Pair) -> str:
    if not pair.paired or pair.delta is None:
        return "no case can be compared."
    if not pair.delta:
        flipped = pair.regressed.count + pair.fixed.count
        if flipped:
            return "the same pass rate, with different cases failing."
        return "the same cases pass."
    size = formats.points(abs(pair.delta)).lstrip("+")
    moved = f"B is {size} {'point' if size == '1' else 'points'}"
    moved += " better" if pair.delta > 0 else " worse"
    if pair.p_value is None:
        return f"{moved}."
    p = p_value(pair.p_value)
    if pair.real_drop or (pair.delta > 0 and pair.p_value < CHANCE):
        return f"{moved}, more than chance explains ({p})."
    if pair.p_value < CHANCE:
        return f"{moved} ({p}), short of the evidence needed to call it a real drop."
    return f"{moved}, which chance alone could explain ({p})."


def _flips(pair: Pair, a: RunRows, b: RunRows, limit: int) -> Iterator[Iterable[str]]:
    for found, word, status in (
        (pair.regressed, "REGRESSED", "fail"),
        (pair.fixed, "FIXED", "pass"),
    ):
        if not (ids := found.ids[:limit]):
            continue
        rows_a = _find(a, pair.suite, pair.target_a, ids)
        rows_b = _find(b, pair.suite, pair.target_b, ids)
        for case_id in ids:
            yield _flip(pair, word, status, (a, rows_a[case_id]), (b, rows_b[case_id]))
        if found.count > len(ids):
            yield [_rest(found, len(ids), word.lower())]


def _rest(found: Cases, shown: int, word: str) -> str:
    text = f"... and {found.count - shown:,} more {word}; --limit {len(found.ids)} shows "
    return click.style(text + ("them" if found.count == len(found.ids) else "more"), dim=True)


def _find(run: RunRows, suite: str, target: str, ids: Collection[str]) -> dict[str, CaseRow]:
    wanted = set(ids)
    rows = (row for row in run.rows(suite, target) if row.case.id in wanted)
    return {row.case.id: row for row in islice(rows, len(wanted))}


def _flip(
    pair: Pair, word: str, status: str, a: tuple[RunRows, CaseRow], b: tuple[RunRows, CaseRow]
) -> Iterator[str]:
    before = _telling(*a, "pass" if status == "fail" else "fail")
    after = _telling(*b, status)
    # In a conversation, both sides are shown at the turn that went wrong.
    failed = after if status == "fail" else before
    turn = next((check.turn for check in causes.failed_checks(failed)), None) if failed else None
    before, after = (cases.at_turn(side, turn) if side else None for side in (before, after))
    title = f"{pair.suite} / {shorten(cases.case_label(b[1].case), 120)} on {_targets(pair)}"
    yield f"{painted(word, status, bold=True)} {line(title)}"
    if place := b[1].case.place or a[1].case.place:
        yield f"  case:   {line(str(place))}"
    asked = [
        cases.input_text(run.case_input(pair.suite, row.case.position), result)
        for (run, row), result in ((b, after), (a, before))
    ]
    if text := asked[0] or asked[1]:
        yield f"  input:  {text}"
    for side, row, result in (("A", a[1], before), ("B", b[1], after)):
        passes = sum(outcome.status == "pass" for outcome in row.outcomes)
        grade = row.outcomes[0].status if len(row.outcomes) == 1 else ""
        label = painted(grade, grade) if grade else f"passed {passes} of {len(row.outcomes)}"
        answer = cases.answer_text(result.answer) if result else "(a baseline keeps no answers)"
        yield f"  {side} {label}: {answer}"
        if result and result.status == "fail":
            yield f"          {cases.remark(causes.why(result))}"
    if before and after:
        yield from timeline.beside(before, after, ("A", "B"))
    elif failed:
        yield from timeline.lines(failed)


def _telling(run: RunRows, row: CaseRow, status: str) -> Result | None:
    """Of a case's repeats, the first with this status."""
    repeat = next((outcome.repeat for outcome in row.outcomes if outcome.status == status), 0)
    return run.result(row.suite, row.target, row.case.position, repeat)
