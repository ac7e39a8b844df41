"""`calibrate`: how well a judge agrees with the user's own labels."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import click
from msgspec import Struct

from evalrun import checks, datasets, flags
from evalrun.analysis.records import MOST_CASES_LISTED
from evalrun.api.workspace import Location, Workspace, run_blocking
from evalrun.checks.kinds import judged
from evalrun.config import load_judge
from evalrun.config.document.nodes import Map, Mistakes, Seq, bare
from evalrun.config.document.parsing import read_document
from evalrun.core.calls import Answer, Message, Record, last_user_text
from evalrun.core.errors import (
    Mistake,
    Place,
    Stopped,
    TemplateError,
    UsageError,
    did_you_mean,
    shown_path,
)
from evalrun.core.options import Calling
from evalrun.core.plan import Case, CheckSpec, TargetSpec
from evalrun.core.results import Spend, Status
from evalrun.core.secrets import mask
from evalrun.core.templates import names_in
from evalrun.core.text import as_text, plural, shorten
from evalrun.engine.judging import Judging, open_judges
from evalrun.engine.stream import drain_with
from evalrun.flags import Command, format_option, in_workspace, progress, say, show
from evalrun.reports import formats, literal, tables
from evalrun.reports.formats import plain
from evalrun.reports.literal import line, quoted
from evalrun.reports.tables import Column, painted, paragraphs
from evalrun.stats.intervals import wilson
from evalrun.stats.summaries import cohen_kappa

if TYPE_CHECKING:
    from evalrun.api.workspace import Workspace


_LABELS: dict[str, Status] = {
    **dict.fromkeys(("pass", "true", "yes", "1", "1.0"), "pass"),
    **dict.fromkeys(("fail", "false", "no", "0", "0.0"), "fail"),
}

# The value of each check when no rubric is given. The other judged checks take none.
_FROM_COLUMN = {
    kind: "{{ rubric }}" if check.file == "prompt" else "{{ reference }}"
    for kind, check in judged.CHECKS.items()
    if check.file
}

_MOST_ERRORS_SHOWN = 3
_RATES = [
    Column("measure"),
    Column("count", formats.count),
    Column("of", formats.count),
    Column("rate", formats.rate),
    Column("interval", formats.interval, "95% interval"),
]


class Share(Record, frozen=True, kw_only=True):
    count: int
    total: int
    rate: float | None
    interval: tuple[float, float] | None


class Judged(Record, frozen=True, kw_only=True):
    """One labelled answer, with what the judge made of it."""

    case: str
    label: Status
    verdict: Status
    reason: str
    input: str
    output: str
    place: Place


class Calibration(Record, frozen=True, kw_only=True):
    judge: str
    total: int
    errors: int  # Answers with no verdict; they are in no rate.
    agreement: Share
    kappa: float | None  # None when judge and labels all give one and the same verdict.
    false_passes: Share  # Of the answers labelled fail.
    false_fails: Share  # Of those labelled pass.
    disagreements: tuple[Judged, ...]  # These two hold at most MOST_CASES_LISTED.
    errored: tuple[Judged, ...]
    spend: Spend

    @property
    def exit_code(self) -> int:
        return 3 if self.errors else 0


class _Agreement:
    def __init__(self) -> None:
        self._pairs: Counter[tuple[Status, Status]] = Counter()
        self._disagreements: dict[int, Judged] = {}
        self._errored: dict[int, Judged] = {}

    def add(self, position: int, judged: Judged) -> None:
        self._pairs[judged.label, judged.verdict] += 1
        kept = self._errored if judged.verdict == "error" else self._disagreements
        if judged.verdict != judged.label and len(kept) < MOST_CASES_LISTED:
            kept[position] = judged

    def calibration(self, judge: str, spend: Spend) -> Calibration:
        graded = Counter({pair: n for pair, n in self._pairs.items() if pair[1] != "error"})
        good, bad = graded["pass", "pass"], graded["fail", "fail"]
        let_in, shut_out = graded["fail", "pass"], graded["pass", "fail"]
        return Calibration(
            judge=judge,
            total=self._pairs.total(),
            errors=self._pairs.total() - graded.total(),
            agreement=_share(good + bad, graded.total()),
            kappa=cohen_kappa(graded),
            false_passes=_share(let_in, let_in + bad),
            false_fails=_share(shut_out, shut_out + good),
            disagreements=tuple(one for _, one in sorted(self._disagreements.items())),
            errored=tuple(one for _, one in sorted(self._errored.items())),
            spend=spend,
        )


def _share(count: int, total: int) -> Share:
    if not total:
        return Share(count=0, total=0, rate=None, interval=None)
    return Share(count=count, total=total, rate=count / total, interval=wilson(count, total))


class Labelled(Struct, frozen=True):
    case: Case
    answer: Answer
    label: Status
    place: Place


class LabelFile(Struct, frozen=True):
    """Each iteration reads the file anew. `output`, `label` and `input` name its columns."""

    path: Path
    check: CheckSpec  # A template over the columns.
    output: str
    label: str
    input: str

    def validate(self) -> None:
        """Raises UsageError with the mistakes of all rows."""
        mistakes: dict[str, Mistake] = {}
        for position, (row, place) in enumerate(self._rows()):
            try:
                self._labelled(position, row, place)
            except UsageError as error:
                mistakes.setdefault(error.mistakes[0].message, error.mistakes[0])
        if mistakes:
            raise UsageError(mistakes.values())

    def __iter__(self) -> Iterator[Labelled]:
        return (self._labelled(position, *found) for position, found in enumerate(self._rows()))

    def _rows(self) -> Iterator[tuple[dict[str, Any], Place]]:
        try:
            used = {name for source in checks.templates(self.check) for name in names_in(source)}
        except TemplateError as error:
            raise UsageError(f"the rubric is not a valid template: {error}") from None
        if self.path.suffix.lower() in (".yaml", ".yml"):
            return _yaml_rows(self.path)
        wanted = frozenset({self.output, self.label, *used} - {"vars"})
        return datasets.read_rows(self.path, wanted=wanted)

    def _labelled(self, position: int, row: dict[str, Any], place: Place) -> Labelled:
        for option, column in (("--output", self.output), ("--label", self.label)):
            if row.get(column) is None:
                hint = f"name its column with {option}; {did_you_mean(column, row)}".rstrip("; ")
                raise UsageError(f"this row has no '{column}'", place, hint)
        written = as_text(row[self.label]).strip()
        if written.lower() not in _LABELS:
            hint = "write pass or fail, true or false, yes or no, 1 or 0"
            raise UsageError(f"{shorten(written, 40)!r} is not a label", place, hint)
        try:
            check = checks.render(self.check, row)
        except TemplateError as error:
            if not error.undefined:
                raise UsageError(f"the rubric cannot be rendered: {error}", place) from None
            hint = "add that column, or give --rubric text that does not use it"
            raise UsageError(f"this row has no '{error.undefined}'", place, hint) from None
        if problem := checks.validate(check):
            raise UsageError(problem, place)
        if self.input != "input" and self.input not in row:
            raise UsageError(
                f"this row has no '{self.input}'", place, did_you_mean(self.input, row)
            )
        question, context = as_text(row.get(self.input)), row.get("context")
        passages = context if isinstance(context, list) else [context]
        case = Case(
            id=as_text(row.get("id")) or f"row {position + 1}",
            position=position,
            messages=(Message(role="user", content=question),) if question else (),
            checks=(check,),
        )
        answer = Answer(
            text=as_text(row[self.output]),
            context=None if context is None else tuple(filter(None, map(as_text, passages))),
        )
        return Labelled(case, answer, _LABELS[written.lower()], place)


def _yaml_rows(path: Path) -> Iterator[tuple[dict[str, Any], Place]]:
    mistakes = Mistakes()
    rows = read_document(path, None, mistakes)
    mistakes.raise_any()
    if not isinstance(rows, Seq) or not rows or not all(isinstance(row, Map) for row in rows):
        raise UsageError("this file is not a list of labelled answers", Place(str(path)))
    return ((bare(row), rows.where(index)) for index, row in enumerate(rows))


async def _judge_all(
    labels: LabelFile,
    judge: TargetSpec,
    how: Judging,
) -> Calibration:
    labels.validate()
    tally = _Agreement()

    async def hear(row: Labelled) -> None:
        case = row.case
        verdict: Status
        try:
            subject = checks.Subject(row.answer, case.messages, case)
            graded = await checks.grade(case.checks, subject, pool.judges)
            verdict, reason = graded.status, graded.checks[0].reason
        except Stopped as stop:
            verdict, reason = "error", f"not asked: {stop}"
        judged = Judged(
            case=case.id,
            label=row.label,
            verdict=verdict,
            reason=mask(reason),
            input=mask(last_user_text(case.messages)),
            output=mask(row.answer.text),
            place=row.place,
        )
        tally.add(case.position, judged)

    async with open_judges({judge.name: judge}, how) as pool:
        await drain_with(pool, labels, hear)
    return tally.calibration(judge.name, pool.spend)


def calibrate(
    workspace: Workspace,
    file: Location,
    *,
    check: str = "judge",
    rubric: str | None = None,
    min_score: float | None = None,
    output: str = "output",
    label: str = "label",
    input: str = "input",
    notify: Callable[[str], None],
    judge: str | None = None,
    **options: Unpack[Calling],
) -> Calibration:
    """`output`, `label` and `input` name columns of `file`; `rubric` is a template over them."""
    path = Path(file).absolute()
    if not path.is_file():
        raise UsageError(f"there is no file {shown_path(path)}")
    if rubric is not None and check not in _FROM_COLUMN:
        raise UsageError(f"'{check}' takes no --rubric")
    if min_score is not None and not 0 <= min_score <= 1:
        raise UsageError("--min must be a score from 0 to 1")
    how = Judging(workspace.db, notify, options)
    spec = load_judge(workspace.evalfile, judge)
    template = CheckSpec(
        kind=check,
        value=_FROM_COLUMN.get(check, True) if rubric is None else rubric,
        options={} if min_score is None else {"min": min_score},
        judges=(spec.name,),
    )
    labels = LabelFile(path, template, output, label, input)
    return run_blocking(_judge_all(labels, spec, how))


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


def _column(name: str, holding: str) -> Callable[[Command], Command]:
    text = f"The column of {holding}. Default: {name}."
    return click.option(f"--{name}", metavar="COLUMN", default=name, help=text)


@click.command()
@click.argument("file", type=click.Path())
@in_workspace
@click.option(
    "--rubric",
    metavar="TEXT",
    help="The rubric or reference, a template over the columns. Default: the column `rubric`, "
    "or `reference`.",
)
@click.option(
    "--check", type=click.Choice(list(judged.CHECKS)), default="judge", help="Default: judge."
)
@click.option(
    "--min", "min_score", metavar="SCORE", type=float, help="Judge by score, from 0 to 1."
)
@_column("output", "answers")
@_column("label", "your labels: pass or fail, true or false, yes or no, 1 or 0")
@_column("input", "questions, if any")
@flags.judging
@click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(0),
    default=10,
    help="Show up to N disagreements. Default 10.",
)
@format_option()
def command(workspace: "Workspace", file: str, limit: int, format: str, **options: Any) -> None:
    """Measure how well a judge agrees with your labels in FILE.

    FILE is in any case-file format, with an answer and a label in each row. Exit 3 if the judge
    gave no verdict on some of them.
    """

    with progress(quiet=True):
        found = calibrate(workspace, file, notify=say, **options)
    show(render(found, format, limit=limit))
    raise SystemExit(found.exit_code)
