"""A run as a pull-request comment or a job summary: the worst news first."""

from collections.abc import Iterable, Iterator

from evalrun.analysis.records import Gate, Report
from evalrun.core.results import RunRows
from evalrun.core.text import plural, shorten
from evalrun.reports import findings, literal, scores, sweeps, tables, wording
from evalrun.reports.cases import subject
from evalrun.reports.findings import WORST_FIRST

# GitHub takes 65,536 characters in a comment. This counts bytes, and leaves room for a footer.
MOST_BYTES = 60_000

_MOST_FAILURES = 20
_MOST_ERROR_GROUPS = 10
_MOST_GATES = 30
_MOST_ROWS = 60
_CUT = "Some of this report was cut to fit a comment."


def render(report: Report, stored: RunRows, *, command_suffix: str = "") -> Iterator[str]:
    room, cut = MOST_BYTES, False
    for block in tables.paragraphs(_sections(report, stored, command_suffix)):
        size = len(block.encode())
        if size > room:
            cut = True
        else:
            room -= size
            yield block
    if cut:
        yield f"\n{_CUT} `evalrun get {report.run.id}` shows it.\n"


def _sections(report: Report, stored: RunRows, suffix: str) -> Iterator[Iterable[str]]:
    word, sentence = wording.verdict(report)
    yield [f"## evalrun {word.lower()}: {sentence.removesuffix('.')}"]
    bad = wording.bad_gates(report)
    yield _gates(bad)
    yield literal.bullets(wording.circumstances(report, suffix))
    changed = sorted(report.changes, key=lambda found: -found.confirmed.count)
    yield literal.bullets(
        t for found in changed[:_MOST_GATES] for t in wording.changes(report, found)
    )

    columns, rows = scores.for_people(report, sweeps.unswept(report))
    if report.gates:
        rows.sort(key=lambda row: WORST_FIRST.index(row[-1] or "skipped"))
    yield from _table(columns, rows)
    for sweep in report.sweeps:
        yield [f"### {literal.markdown(sweeps.title(sweep))}"]
        yield literal.bullets(sweeps.findings(sweep))
        yield from _table(*sweeps.table(report, sweep))

    failures = findings.failures(report, stored, _MOST_FAILURES)
    if failures:
        yield ["### Failures"]
        yield from ([literal.code_block(failure.lines(stored))] for failure in failures)
    if (failed := sum(score.failed for score in report.scores)) > len(failures):
        command = literal.code(wording.results_command(report.run, "fail", suffix))
        yield [f"To see {wording.all_of(failed, 'failure')}: {command}"]
    if groups := findings.error_groups(report, stored):
        yield ["### Errors"]
        yield from (
            [literal.code_block(findings.error_lines(group))]
            for group in groups[:_MOST_ERROR_GROUPS]
        )

    detailed = sweeps.detailed(report)
    for table in scores.breakdowns(detailed):
        yield from _table(*table)
    yield literal.bullets(text for score in detailed for text in wording.repeats(score))
    if calm := [g for status in ("pass", "skipped") for g in report.gates if g.status == status]:
        title = plural(len(calm), "other gate" if bad else "gate")
        yield [f"<details><summary>{title}</summary>", "", *_gates(calm), "", "</details>"]
    yield [literal.markdown(wording.receipt(report))]


def _gates(gates: list[Gate]) -> Iterator[str]:
    for gate in gates[:_MOST_GATES]:
        where = f"{subject(gate.suite, gate.target)}, {wording.gate_name(gate)}"
        text = f"{where}: {wording.gate_reason(gate)}"
        word = wording.GATE_WORDS[gate.status]
        yield f"- **Gate {word}:** {literal.markdown(shorten(text, 600))}"
    if len(gates) > _MOST_GATES:
        yield f"- and {len(gates) - _MOST_GATES:,} more"


def _table(columns: list[tables.Column], rows: list[tables.Row]) -> Iterator[Iterable[str]]:
    if rows:
        yield tables.render(columns, rows[:_MOST_ROWS], "markdown")
    if len(rows) > _MOST_ROWS:
        yield [f"And {plural(len(rows) - _MOST_ROWS, 'more row')}."]
