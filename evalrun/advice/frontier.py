"""`frontier`: quality against cost and latency, for a run's targets and combos of them."""

from collections.abc import Iterator, Sequence
from math import inf
from typing import Any

import click
from msgspec.structs import asdict, replace

from evalrun import checks, config
from evalrun.advice.simulated_combos import Answers, Reply
from evalrun.advice.weighing import (
    Choice,
    Figures,
    Frontier,
    Point,
    Question,
    Weighing,
    or_infinite,
)
from evalrun.analysis.selecting import graded_by_all
from evalrun.api.workspace import Location, Workspace, run_blocking
from evalrun.core.calls import Answer, Request
from evalrun.core.codec import digest
from evalrun.core.errors import UsageError, did_you_mean
from evalrun.core.numbers import percent
from evalrun.core.plan import CheckSpec, walk
from evalrun.core.results import CaseRow, RunRows, SuiteInfo
from evalrun.core.text import plural
from evalrun.flags import format_option, in_workspace, show
from evalrun.reports import formats, literal, tables
from evalrun.reports.tables import Column, paragraphs
from evalrun.store.reader import StoredRun
from evalrun.targets.routing import acceptance, ballot, reconciled

MOST_MEMBERS = 10  # They make about a thousand combos.

_RESULTS_PRICED = 1000
_ROUTINGS_SHOWN = 3
_FIGURES = ("passed", "total", "calls", "cost", "latency")


def frontier(
    ref: str = "latest",
    *,
    suite: str | None = None,
    targets: Sequence[str] = (),
    within: float | str | None = None,
    of: str | None = None,
    min_pass_rate: float | str | None = None,
    pick: str | None = None,
    accept: Sequence[dict[str, Any]] = (),
    extract: Any = None,
    evalfile: Location | None = None,
    db: Location | None = None,
) -> list[Frontier]:
    """Weigh the targets of a stored run and combos of them, for each suite. Nothing is called.

    A rate is a fraction, or text such as "2%". `accept` and `extract` are as in a combo.
    """
    question = _question(within, of, min_pass_rate, pick, accept, extract)
    with Workspace(evalfile, db) as workspace:
        return _frontiers(workspace.find_run(ref), suite, targets, question)


def _question(
    within: float | str | None,
    of: str | None,
    min_pass_rate: float | str | None,
    pick: str | None,
    accept: Sequence[dict[str, Any]],
    extract: Any,
) -> Question:
    if within is not None and (min_pass_rate is not None or pick):
        raise UsageError("--within cannot go with --min-pass-rate or --pick: each makes the choice")
    if extract:  # Only a check or a case can be compiled, so one carries it.
        [carrier] = _compiled([{"length": {"min": 1}, "extract": extract}], "--extract")
        extract = carrier.extract
    return Question(
        accept=_compiled(accept, "--accept") if accept else (),
        accept_as_written=tuple(accept),
        extract=extract,
        min_pass_rate=_read_rate(min_pass_rate, "--min-pass-rate"),
        within=_read_rate(within, "--within"),
        pick=pick,
        of=of,
    )


def _read_rate(written: float | str | None, option: str) -> float | None:
    if written is None:
        return None
    text = str(written)
    try:
        rate = round(float(text[:-1]) / 100, 12) if text.endswith("%") else float(text)
    except ValueError:
        rate = -1
    # A bare 1 is more likely meant as 1% than as any loss at all.
    if not 0 <= rate <= 1 or (rate == 1 and option == "--within" and "%" not in text):
        example = "2% or 0.02" if option == "--within" else "90% or 0.9"
        raise UsageError(f"{option}: '{text}' is not a rate such as {example}")
    return rate


def _compiled(written: Sequence[dict[str, Any]], option: str) -> tuple[CheckSpec, ...]:
    try:
        # With a judge at hand, a check that needs one compiles, and is refused in plain words.
        specs = config.compile_checks(list(written), judge="echo")
    except UsageError as error:
        raise UsageError(
            replace(mistake, message=f"{option}: {mistake.message}", place=None)
            for mistake in error.mistakes
        ) from None
    for spec in walk(specs):
        if checks.needs(spec.kind):
            raise UsageError(f"{option}: '{spec.kind}' would call a model, and frontier calls none")
        if any(checks.templates(spec)):
            raise UsageError(f"{option}: a stored run lacks the variables that templates need")
    return specs


def _frontiers(
    stored: StoredRun, suite: str | None, targets: Sequence[str], question: Question
) -> list[Frontier]:
    stored.require(suite=suite, target=question.of)
    for target in targets:
        stored.require(suite=None, target=target)
    found = []
    for info in stored.run.suites:
        names = [name for name in info.targets if not targets or name in (*targets, question.of)]
        fits = suite in (None, info.name) and question.of in (None, *names)
        if fits and info.cases and len(names) > 1:
            found.append(run_blocking(_weigh(stored, info, names, question)))
    if not found:
        hint = "run a suite on several, as in: evalrun run --model A --model B --model C"
        raise UsageError(f"frontier needs at least two targets of run {stored.run.id}", hint=hint)
    return found


async def _weigh(
    rows: RunRows, suite: SuiteInfo, targets: Sequence[str], question: Question
) -> Frontier:
    combos = {target.name for target in rows.run.targets if target.members}
    plain = [name for name in targets if name not in combos]
    members = plain if len(plain) <= MOST_MEMBERS else []
    halves = Answers(targets, suite.repeats), Answers(targets, suite.repeats)
    for half, case_rows in _graded_cases(rows, suite, targets):
        replies = await _replies(rows, case_rows, members, question)
        halves[half].add(case_rows[0].case.tags, replies)
    if (cases := halves[0].cases + halves[1].cases) < 2:
        raise UsageError(
            f"suite '{suite.name}' has fewer than two cases that every target got a grade on",
            hint="resume the run, or leave out a broken target by naming the others with --target",
        )
    weighing = Weighing(halves, targets, members, question)
    names = [point.name for point in weighing.points]
    if question.pick and question.pick not in names:
        hint = did_you_mean(question.pick, names) or "--all lists them"
        raise UsageError(
            f"suite '{suite.name}' has no target or combo '{question.pick}'", hint=hint
        )
    choice = weighing.choose()
    return Frontier(
        suite=suite.name,
        cases=cases,
        left_out=suite.cases - cases,
        priced=weighing.priced,
        combined=members == plain,
        points=weighing.points,
        ceiling=weighing.ceiling,
        chosen=choice.name if choice else "",
        choice=choice,
    )


def _graded_cases(
    rows: RunRows, suite: SuiteInfo, targets: Sequence[str]
) -> Iterator[tuple[int, Sequence[CaseRow]]]:
    """Each case that all targets have every grade for, with its half: 0 chooses, 1 is held out."""
    for index, case_rows in enumerate(graded_by_all(rows, suite, targets)):
        # A coin splits each two neighbours, so the halves are even whatever the file's order.
        yield (index + int(digest(index // 2), 16)) % 2, case_rows


async def _replies(
    rows: RunRows, case_rows: Sequence[CaseRow], members: Sequence[str], question: Question
) -> list[dict[str, Reply]]:
    """For each repeat of one case, the reply of each target."""
    suite, case = case_rows[0].suite, case_rows[0].case
    asked = rows.case_input(suite, case.position)
    request = Request(messages=asked.messages, vars=asked.vars, suite=suite, case_id=case.id)
    extract = question.extract or asked.extract
    votes_on = None if question.extract else asked.votes_on
    repeats = []
    for outcomes in zip(*(row.outcomes for row in case_rows), strict=True):
        cast, accepted = [], set()
        for name in members:
            result = rows.result(suite, name, case.position, outcomes[0].repeat)
            answer = (result and result.answer) or Answer()
            cast.append(ballot(answer, extract, votes_on) if len(members) > 2 else None)
            if question.accept:
                grade = await acceptance(question.accept, answer, request, extract, {})
                if grade.status == "error":
                    raise UsageError(f"--accept cannot grade case '{case.id}': {grade.error}")
                accepted |= {name} if grade.status == "pass" else set()
        ballots = dict(zip(members, await reconciled(cast, votes_on), strict=True))
        replies = {}
        for row, outcome in zip(case_rows, outcomes, strict=True):
            # A member that is not one of the plain targets may be a combo, of any size.
            counted = all(call.name in members for call in outcome.members)
            replies[row.target] = Reply(
                passed=outcome.status == "pass",
                cost=or_infinite(outcome.target_cost),
                latency=or_infinite(outcome.latency),
                calls=(len(outcome.members) or 1) if counted else inf,
                ballot=ballots.get(row.target),
                accepted=row.target in accepted,
            )
        repeats.append(replies)
    return repeats


def render(
    frontiers: Sequence[Frontier], question: Question, format: str, *, everything: bool
) -> Iterator[str]:
    """Without `everything`, tables for people leave out the simulated combos that are dominated."""
    if format == "json":
        return literal.json_document({"frontiers": [_as_json(each) for each in frontiers]})
    if format == "csv":
        names = ("suite", "name", "kind", "dominated", "chosen", "choosing_pass_rate", "pass_rate")
        columns = [*map(Column, names), Column("interval", parts=("interval_low", "interval_high"))]
        rows = (row for each in frontiers for row in _csv_rows(each))
        return tables.render([*columns, *map(Column, _FIGURES)], rows, format)
    sections = (_sections(each, question, format, everything) for each in frontiers)
    return paragraphs(part for parts in sections for part in parts)


def declaration(point: Point) -> str:
    """The point as an entry of `targets`; "" when it is one already."""
    import yaml

    if point.target is None:
        return ""
    entry = {"targets": {"chosen": point.target}}
    return yaml.safe_dump(
        entry, sort_keys=False, default_flow_style=None, width=100, allow_unicode=True
    )


def _chosen(frontier: Frontier) -> Point | None:
    return next((point for point in frontier.points if point.name == frontier.chosen), None)


def _as_json(frontier: Frontier) -> dict[str, Any]:
    chosen = _chosen(frontier)
    return asdict(frontier) | {"yaml": declaration(chosen) if chosen else ""}


def _csv_rows(frontier: Frontier) -> Iterator[tables.Row]:
    for point in (*frontier.points, frontier.ceiling):
        held_out = point.held_out
        yield (
            *(frontier.suite, point.name, point.kind, point.dominated),
            *(point.name == frontier.chosen, point.choosing.pass_rate),
            *(held_out.pass_rate, held_out.interval),
            *(getattr(held_out, name) for name in _FIGURES),
        )


def _sections(
    frontier: Frontier, question: Question, format: str, everything: bool
) -> Iterator[Sequence[str]]:
    text = literal.markdown if format == "markdown" else literal.line
    shown = list(frontier.points) if everything else _worth_showing(frontier)
    yield [text(line) for line in _heading(frontier, len(frontier.points) - len(shown))]
    yield list(_table([*shown, frontier.ceiling], frontier.chosen, question, format))
    yield [text(line) for line in _verdict(frontier, question)]
    if (chosen := _chosen(frontier)) and (lines := declaration(chosen).splitlines()):
        yield [literal.code_block(lines)] if format == "markdown" else [*map(literal.line, lines)]


def _worth_showing(frontier: Frontier) -> list[Point]:
    front = [point for point in frontier.points if point.kind == "target" or not point.dominated]
    routings = [point.name for point in front if point.kind == "by-tag"]
    names = {point.name for point in front if point.kind != "by-tag"} | {frontier.chosen}
    names.update(routings[:: -(-len(routings) // _ROUTINGS_SHOWN) or 1])
    return [point for point in frontier.points if point.name in names]


def _heading(frontier: Frontier, hidden: int) -> Iterator[str]:
    yield (
        f"{frontier.suite}: {plural(frontier.cases, 'case')}. "
        "One half draws up a shortlist; all other figures are from the held-out half."
    )
    if frontier.left_out:
        yield f"Left out: {plural(frontier.left_out, 'case')} with an error or a missing result."
    if not frontier.combined:
        yield f"No combo was tried: for that, name up to {MOST_MEMBERS} targets with --target."
    if hidden:
        yield f"Not shown: {plural(hidden, 'more combo')} (--all)."


def _table(points: Sequence[Point], chosen: str, question: Question, format: str) -> Iterator[str]:
    columns = [
        Column("target or combo"),
        Column("choosing", _rate),
        Column("held_out", _rate),
        Column("interval", formats.interval, "95% interval"),
        Column("judged_on", lambda rate: percent(rate, question.min_pass_rate), "both"),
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
            question.min_pass_rate and point.fair_pass_rate,
            point.held_out.calls,
            _price(point.held_out),
            point.held_out.latency,
            "chosen" if point.name == chosen else "dominated" if point.dominated else "",
        )
        for point in points
    ]
    optional = ["judged_on", "cost", "latency"]
    return tables.render(*tables.without_blanks(columns, rows, optional), format)


def _verdict(frontier: Frontier, question: Question) -> Iterator[str]:
    chosen, choice = _chosen(frontier), frontier.choice
    rivals = [point for point in frontier.points if point.kind == "target" or not point.dominated]
    best = max(rivals, key=lambda point: point.fair_pass_rate)
    if chosen is None or choice is None:
        least = question.min_pass_rate or 0
        yield (
            f"No row passes {percent(least, least)} of both halves together. The nearest is "
            f"{best.name}, at {percent(best.fair_pass_rate, least)}."
        )
        return
    yield f"Chosen: {chosen.name}, which passes {_summary(chosen.held_out)}."
    if choice.name != choice.of:
        yield from _against(choice, "cost" if frontier.priced else "calls", question.within)
    elif question.within is not None:
        margin = percent(question.within, question.within)
        yield (
            f"These cases show nothing cheaper to be within {margin} of it, "
            "which does not prove that nothing is."
        )
    if (low := chosen.held_out.interval[0]) < (least := question.min_pass_rate or 0):
        yield f"These cases cannot rule out a pass rate as low as {percent(low, least)}."
    is_default = question.within is None and question.min_pass_rate is None and not question.pick
    if is_default and best.fair_pass_rate > chosen.fair_pass_rate:
        yield f"{best.name} passes more, but by no more than chance explains among so many."


def _against(choice: Choice, expense: str, within: float | None) -> Iterator[str]:
    low, high = choice.interval
    change = (
        f"{choice.delta * 100:+.1f} points (95% interval {formats.points_interval((low, high))})"
    )
    if choice.saving is None:
        yield f"Against {choice.of}: {change}."
    elif choice.saving > 0:
        yield f"Against {choice.of} it saves {_rate(choice.saving)} of the {expense}, for {change}."
    else:
        times = f"{1 - choice.saving:.2f} times the {expense}"
        yield f"Against {choice.of} it takes {times}, for {change}."
    if within is not None and low < -within:
        yield f"These cases cannot rule out a loss of up to {-low * 100:.1f} points."
    elif choice.saving is not None and choice.saving < 0 and low <= 0 < choice.delta:
        yield "On the held-out half alone, that gain may be chance."


def _summary(figures: Figures) -> str:
    price = _price(figures)
    cost = f" for {formats.dollars(price)} per {_RESULTS_PRICED:,} results" if price else ""
    return f"{_rate(figures.pass_rate)} of the held-out cases{cost}"


def _rate(value: float) -> str:
    """To a tenth of a point, as befits an estimate, unless that would make it 0 or 1."""
    return formats.rate(value if round(value, 3) in (0, 1) else round(value, 3))


def _price(figures: Figures) -> float | None:
    return None if figures.cost is None else figures.cost * _RESULTS_PRICED


def _yaml(text: str) -> Any:
    import yaml

    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        raise ValueError("this is not valid YAML; put a pattern in single quotes") from None


@click.command()
@click.argument("ref", default="latest")
@in_workspace
@click.option("--suite", metavar="NAME", help="Only this suite.")
@click.option("--target", "targets", metavar="NAME", multiple=True, help="Only these targets.")
@click.option(
    "--accept",
    metavar="CHECK",
    type=_yaml,
    multiple=True,
    help="Also try cascades that accept by this check, such as '{json: true}'.",
)
@click.option(
    "--extract",
    metavar="RULE",
    type=_yaml,
    help="What votes compare, such as last_number. Default: what each case's check reads.",
)
@click.option(
    "--within",
    metavar="RATE",
    help="Choose the cheapest that lost at most this on these cases, as 2%.",
)
@click.option("--of", metavar="TARGET", help="The target to measure against. Default: the best.")
@click.option("--min-pass-rate", metavar="RATE", help="Choose the cheapest that reaches this rate.")
@click.option("--pick", metavar="NAME", help="Choose this row.")
@click.option("--all", "everything", is_flag=True, help="List dominated combos too.")
@format_option()
def command(
    workspace: Workspace,
    ref: str,
    suite: str | None,
    targets: Sequence[str],
    everything: bool,
    format: str,
    **asked: Any,
) -> None:
    """Weigh the targets of run REF (default: latest), and votes, cascades and routings of them.

    Combos are simulated from the stored answers, so nothing is called. By default it chooses the
    cheapest that nothing beats beyond chance.
    """
    question = _question(**asked)
    found = _frontiers(workspace.find_run(ref), suite, targets, question)
    show(render(found, question, format, everything=everything))
