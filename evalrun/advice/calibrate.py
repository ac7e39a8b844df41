"""`calibrate`: how well a judge agrees with the user's own labels, in a file or on a run."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Unpack

import click
from msgspec import Struct
from msgspec.structs import replace

from evalrun import checks, datasets, flags
from evalrun.advice import agreement, prefer
from evalrun.advice.agreement import Agreement, Calibration, Judged, PairCalibration, Picked
from evalrun.advice.label import mark_in
from evalrun.api.workspace import Location, Workspace, run_blocking
from evalrun.checks.kinds import judged
from evalrun.config import load_judge
from evalrun.config.document.nodes import Map, Mistakes, Seq, bare
from evalrun.config.document.parsing import read_document
from evalrun.core.calls import Answer, Message, last_user_text
from evalrun.core.errors import (
    Mistake,
    Place,
    Stopped,
    TemplateError,
    UsageError,
    did_you_mean,
    shown_path,
)
from evalrun.core.options import Calling, given_options
from evalrun.core.plan import Case, CheckSpec, TargetSpec
from evalrun.core.results import Spend, Status
from evalrun.core.secrets import mask
from evalrun.core.templates import names_in
from evalrun.core.text import as_text, plural, shorten, some
from evalrun.engine.judging import Judging, open_judges
from evalrun.engine.stream import drain_with
from evalrun.flags import Command, format_option, in_workspace, progress, say, show

# The value of each check when no rubric is given. The other judged checks take none.
_FROM_COLUMN = {
    kind: "{{ rubric }}" if check.file == "prompt" else "{{ reference }}"
    for kind, check in judged.CHECKS.items()
    if check.file
}


_PAIR = ("output_1", "output_2")
_SIDES = {
    **dict.fromkeys(("1", "1.0", "a", "first"), "1"),
    **dict.fromkeys(("2", "2.0", "b", "second"), "2"),
    "tie": "tie",
}
# Columns that are surely meant for the judge, though they go by another name.
_ALIASES = {
    "input": re.compile(r"(user.?)?(question|query|prompt|input|instruction|request)s?|messages"),
    "context": re.compile(r"(retriev(ed|al).?)?(context|passage|document|doc|chunk)s?"),
}


class Labelled(Struct, frozen=True):
    case: Case
    answers: tuple[Answer, ...]  # Two in a pair.
    label: str
    picks: tuple[str, ...]  # A judge's, where the file has them.
    place: Place


class LabelFile(Struct, frozen=True, kw_only=True):
    """Each iteration reads the file anew. All but `path` and `check` name its columns."""

    path: Path
    check: CheckSpec | None  # A template over the columns; None when there are `picks`.
    outputs: tuple[str, ...]
    label: str
    input: str  # With "", the judge is to do without;
    context: str  # and so here.
    picks: str

    def validate(self) -> list[str]:
        """Says what the judge will not see. Raises UsageError with the mistakes of all rows."""
        mistakes: dict[str, Mistake] = {}
        counts: Counter[str] = Counter()
        unread: dict[str, None] = {}
        wanted = self._wanted()
        for position, (row, place) in enumerate(self._rows()):
            try:
                found = self._labelled(position, row, place)
                if self.check:
                    self._refuse_aliases(row, wanted)
            except UsageError as error:
                mistakes.setdefault(error.mistakes[0].message, error.mistakes[0])
                continue
            counts.update(
                rows=1, input=bool(found.case.messages), context=bool(found.answers[0].context)
            )
            unread |= {n: None for n in map(str, row) if n not in wanted and n != "id"}
        if mistakes:
            raise UsageError(mistakes.values())
        return [*self._unseen(counts, [*unread])] if self.check else []

    def __iter__(self) -> Iterator[Labelled]:
        return (self._labelled(position, *found) for position, found in enumerate(self._rows()))

    def as_pairs_if_so(self) -> "LabelFile":
        row, _ = next(replace(self, outputs=(*self.outputs, *_PAIR))._rows())
        is_pair = self.outputs == ("output",) and "output" not in row and row.keys() >= {*_PAIR}
        return replace(self, outputs=_PAIR) if is_pair else self

    def _wanted(self) -> frozenset[str]:
        try:
            sources = checks.templates(self.check) if self.check else ()
            used = {name for source in sources for name in names_in(source)}
        except TemplateError as error:
            raise UsageError(f"the rubric is not a valid template: {error}") from None
        columns = {*self.outputs, self.label, self.input, self.context, self.picks}
        return frozenset((columns | used) - {"vars", ""})

    def _rows(self) -> Iterator[tuple[dict[str, Any], Place]]:
        wanted = self._wanted()
        if self.path.suffix.lower() in datasets.YAML:
            return _yaml_rows(self.path)
        return datasets.read_rows(self.path, wanted=wanted)

    def _refuse_aliases(self, row: dict[str, Any], wanted: frozenset[str]) -> None:
        for option, column in (("input", self.input), ("context", self.context)):
            for name in map(str, row) if column and column not in row else ():
                if name not in wanted and _ALIASES[option].fullmatch(name.lower()):
                    hint = f"add --{option} {flags.shell_word(name)}, or --{option}= to do without"
                    problem = f"the judge would not see the column '{name}'"
                    raise UsageError(problem, Place(str(self.path)), hint)

    def _unseen(self, counts: Counter[str], unread: list[str]) -> Iterator[str]:
        for option, what in (("input", "question"), ("context", "context")):
            lacking = counts["rows"] - counts[option]
            if getattr(self, option) and lacking:
                rows = "any row" if not counts[option] else plural(lacking, "row")
                yield f"The judge gets no {what} for {rows}; --{option} names its column."
        if unread:
            yield f"Columns that the judge does not see: {some(unread, len(unread))}."

    def _labelled(self, position: int, row: dict[str, Any], place: Place) -> Labelled:
        is_pair = len(self.outputs) == 2
        needed = [("--pair" if is_pair else "--output", column) for column in self.outputs]
        needed += [("--label", self.label), *[("--picks", self.picks)] * bool(self.picks)]
        for option, column in needed:
            if row.get(column) is None:
                hint = f"name its column with {option}; {did_you_mean(column, row)}".rstrip("; ")
                raise UsageError(f"this row has no '{column}'", place, hint)
        for usual, column in (("input", self.input), ("context", self.context)):
            if column not in (usual, "") and column not in row:
                raise UsageError(f"this row has no '{column}'", place, did_you_mean(column, row))
        label = (_side_in if is_pair else mark_in)(as_text(row[self.label]), place)
        question, context = as_text(row.get(self.input)), row.get(self.context)
        passages = context if isinstance(context, list) else [context]
        case = Case(
            id=as_text(row.get("id")) or f"row {position + 1}",
            position=position,
            messages=(Message(role="user", content=question),) if question.strip() else (),
            checks=(_rendered(self.check, row, place),) if self.check else (),
        )
        found = None if context is None else tuple(filter(None, map(as_text, passages)))
        answers = (Answer(text=as_text(row[column]), context=found) for column in self.outputs)
        picks = _picks_in(as_text(row[self.picks]), place) if self.picks else ()
        return Labelled(case, (*answers,), label, picks, place)


def _rendered(template: CheckSpec, row: dict[str, Any], place: Place) -> CheckSpec:
    try:
        check = checks.render(template, row)
    except TemplateError as error:
        if not error.undefined:
            raise UsageError(f"the rubric cannot be rendered: {error}", place) from None
        hint = "add that column, or give --rubric text that does not use it"
        raise UsageError(f"this row has no '{error.undefined}'", place, hint) from None
    if problem := checks.validate(check):
        raise UsageError(problem, place)
    return check


def _side_in(text: str, place: Place) -> str:
    if (side := _SIDES.get(text.strip().lower())) is None:
        problem = f"{shorten(text, 40)!r} names neither answer of the pair"
        raise UsageError(problem, place, "write 1 or 2, A or B, or tie")
    return side


def _picks_in(text: str, place: Place) -> tuple[str, ...]:
    """One pick, or that of each order, as `[1, 2]`."""
    return tuple(_side_in(each.strip(' "'), place) for each in text.strip("[] ").split(",", 1))


def _yaml_rows(path: Path) -> Iterator[tuple[dict[str, Any], Place]]:
    mistakes = Mistakes()
    rows = read_document(path, None, mistakes)
    mistakes.raise_any()
    if not isinstance(rows, Seq) or not rows or not all(isinstance(row, Map) for row in rows):
        raise UsageError("this file is not a list of labelled answers", Place(str(path)))
    return ((bare(row), rows.where(index)) for index, row in enumerate(rows))


async def _judge_all(labels: LabelFile, judge: TargetSpec, how: Judging) -> Calibration:
    tally = Agreement()

    async def judge_one(row: Labelled) -> None:
        case, (answer,) = row.case, row.answers
        verdict: Status
        try:
            subject = checks.Subject(answer, case.messages, case)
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
            output=mask(answer.text),
            place=row.place,
        )
        tally.add(case.position, judged)

    async with open_judges({judge.name: judge}, how) as pool:
        await drain_with(pool, labels, judge_one)
    return tally.calibration(judge.name, pool.spend)


async def _judge_pairs(labels: LabelFile, judge: TargetSpec, how: Judging) -> PairCalibration:
    tally = agreement.PairAgreement()

    async def judge_one(row: Labelled) -> None:
        case, (first, second) = row.case, row.answers
        subject, rubric = checks.Subject(first, case.messages, case), case.checks[0].value
        context = "\n\n".join(first.context or ())
        try:
            picks, reason = await prefer.picks(
                pool.judges[judge.name], as_text(rubric), subject, second, context
            )
        except Stopped as stop:
            picks, reason = (), f"not asked: {stop}"
        tally.add(case.position, _picked(row, picks, reason))

    async with open_judges({judge.name: judge}, how) as pool:
        await drain_with(pool, labels, judge_one)
    return tally.calibration(judge.name, pool.spend)


def _picked(row: Labelled, picks: tuple[str, ...], reason: str) -> Picked:
    first, second = (mask(answer.text) for answer in row.answers)
    return Picked(
        case=row.case.id,
        label=row.label,
        picks=picks,
        reason=mask(reason),
        input=mask(last_user_text(row.case.messages)),
        output_1=first,
        output_2=second,
        place=row.place,
    )


def calibrate(
    file: Location | None = None,
    *,
    run: str | None = None,
    evalfile: Location | None = None,
    db: Location | None = None,
    **options: Any,
) -> Calibration | PairCalibration:
    """Measure a judge against the labels in `file`, or a `check` of a `run` against the project's.

    The options are the command's flags, with `min_score` for `--min`.
    """
    with Workspace(evalfile, db) as workspace:
        return _calibrate(workspace, file, run, lambda _: None, **options)


def _calibrate(
    workspace: Workspace,
    file: Location | None,
    run: str | None,
    notify: Callable[[str], None],
    *,
    check: str = "judge",
    suite: str | None = None,
    **options: Any,
) -> Calibration | PairCalibration:
    given = given_options(options)
    if file is not None and run is None and suite is None:
        return _of_file(workspace, file, notify, check, **given)
    if file is not None or run is None:
        problem = "give a FILE of labelled answers, or else --run REF with --check and --suite"
        raise UsageError(problem)
    if given:
        flag = "--" + next(iter(given)).removesuffix("_score")
        hint = "it reads the run's own verdicts; `evalrun regrade` gets those of another judge"
        raise UsageError(f"{flag} has no use with --run", hint=hint)
    return agreement.of_run(workspace, run, check, suite)


def _of_file(
    workspace: Workspace,
    file: Location,
    notify: Callable[[str], None],
    check: str,
    *,
    rubric: str | None = None,
    min_score: float | None = None,
    output: str = "output",
    pair: Sequence[str] = (),
    picks: str = "",
    label: str = "label",
    input: str = "input",
    context: str = "context",
    judge: str | None = None,
    **options: Unpack[Calling],
) -> Calibration | PairCalibration:
    """`output` to `context` name columns of `file`; `rubric` is a template over them."""
    path = Path(file).absolute()
    if not path.is_file():
        raise UsageError(f"there is no file {shown_path(path)}")
    if check not in judged.CHECKS:
        hint = f"write one of {', '.join(judged.CHECKS)}; a check's own name goes with --run"
        raise UsageError(f"'{check}' is no kind of judged check", hint=hint)
    if rubric is not None and check not in _FROM_COLUMN:
        raise UsageError(f"'{check}' takes no --rubric")
    if min_score is not None and not 0 <= min_score <= 1:
        raise UsageError("--min must be a score from 0 to 1")
    if pair and (len(pair) != 2 or output != "output"):
        raise UsageError("--pair takes two columns, in place of --output")
    if picks and (rubric or judge or options):
        raise UsageError(
            "--picks asks no judge, so it takes no --rubric, --judge, --budget or --cache"
        )
    spec = None if picks else load_judge(workspace.evalfile, judge)
    template = CheckSpec(
        kind=check,
        value=_FROM_COLUMN.get(check, True) if rubric is None else rubric,
        options={} if min_score is None else {"min": min_score},
        judges=(spec.name,) if spec else (),
    )
    labels = LabelFile(
        path=path,
        check=template if spec else None,
        outputs=(*pair,) or (output,),
        label=label,
        input=input,
        context=context,
        picks=picks,
    ).as_pairs_if_so()
    is_pair = len(labels.outputs) == 2
    if picks and not is_pair:
        raise UsageError("--picks needs pairs", hint="name their two columns with --pair")
    if is_pair and (check != "judge" or min_score is not None):
        raise UsageError("pairs are compared by a rubric, so they take no --check or --min")
    for note in (notes := labels.validate()):
        notify(note)
    if spec is None:
        tally = agreement.PairAgreement()
        for row in labels:
            tally.add(row.case.position, _picked(row, row.picks, ""))
        return tally.calibration(picks, Spend())
    how = Judging(workspace.db, notify, options)
    if is_pair:
        return replace(run_blocking(_judge_pairs(labels, spec, how)), unseen=(*notes,))
    return replace(run_blocking(_judge_all(labels, spec, how)), unseen=(*notes,))


def _column(name: str, holding: str) -> Callable[[Command], Command]:
    text = f"The column of {holding}. Default: {name}."
    return click.option(f"--{name}", metavar="COLUMN", help=text)


@click.command()
@click.argument("file", type=click.Path(), required=False)
@in_workspace
@click.option("--run", metavar="REF", help="In place of FILE: this run, and the project's labels.")
@click.option(
    "--check",
    metavar="NAME",
    default="judge",
    help="With --run, a check's name; with FILE, a kind of judged check. Default: judge.",
)
@click.option("--suite", metavar="NAME", help="With --run, only this suite.")
@click.option(
    "--rubric",
    metavar="TEXT",
    help="The rubric or reference, a template over the columns. Default: the column `rubric`, "
    "or `reference`.",
)
@click.option(
    "--min", "min_score", metavar="SCORE", type=float, help="Judge by score, from 0 to 1."
)
@_column("output", "answers")
@_column("label", "your labels: pass or fail, true or false, yes or no, 1 or 0")
@_column("input", "questions, if any")
@_column("context", "retrieved context, if any")
@click.option(
    "--pair",
    nargs=2,
    metavar="COLUMN COLUMN",
    help="Two answers, of which the label names the better. Default: output_1 and output_2.",
)
@click.option("--picks", metavar="COLUMN", help="A judge's recorded picks of pairs; calls nothing.")
@flags.judging
@click.option(
    "--limit",
    metavar="N",
    type=flags.whole_number(0),
    default=10,
    help="Show up to N disagreements. Default 10.",
)
@format_option()
def command(
    workspace: Workspace, file: str | None, run: str | None, limit: int, format: str, **options: Any
) -> None:
    """Measure how well a judge agrees with your labels.

    FILE is in any case-file format, with an answer, or a pair of them, and a label in each row.
    Exit 3 if the judge gave no verdict on some of them.

    With --run it calls nothing, and also gives the check's pass rate with the judge's errors
    taken out. `evalrun label` and the served viewer collect the labels for that.
    """

    with progress(quiet=True):
        found = _calibrate(workspace, file, run, say, **options)
    show(agreement.render(found, format, limit=limit))
    raise SystemExit(found.exit_code)
