"""`frontier`: quality against cost and latency, for a run's targets and combos of them.

The best of many looks better than it is, so one half of the cases makes every choice and the
other half is only reported.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from math import inf, isinf
from typing import TYPE_CHECKING, Any

import click
from msgspec import Struct
from msgspec.structs import replace

from evalrun import checks, config
from evalrun.advice.simulated_combos import (
    Candidate,
    Figures,
    Frontier,
    Point,
    Reply,
    candidates,
    or_infinite,
)
from evalrun.api.workspace import Workspace, run_blocking
from evalrun.core.calls import Answer, Request
from evalrun.core.codec import digest
from evalrun.core.errors import UsageError, did_you_mean
from evalrun.core.plan import CheckSpec, walk
from evalrun.core.results import CaseRow, RunRows, SuiteInfo
from evalrun.core.text import plural
from evalrun.flags import format_option, in_workspace, show
from evalrun.reports import formats, literal, tables
from evalrun.reports.tables import Column, paragraphs
from evalrun.stats.intervals import clustered
from evalrun.targets.routing import acceptance, ballot

if TYPE_CHECKING:
    from evalrun.api.workspace import Workspace


MOST_MEMBERS = 10  # They make about a thousand combos.

_RESULTS_PRICED = 1000
_FIGURES = ("passed", "total", "calls", "cost", "latency")


class Question(Struct, frozen=True, kw_only=True):
    accept: tuple[CheckSpec, ...] = ()
    accept_as_written: tuple[Any, ...] = ()
    extract: Any = None  # In place of the cases' own.
    min_pass_rate: float | None = None  # Choose the cheapest that reaches it, not the best.


class _Tally:
    """What one candidate did on some of the cases."""

    def __init__(self) -> None:
        self.cases: Counter[int] = Counter()  # By how many of their repeats passed.
        self.calls = self.cost = self.latency = 0.0

    def add(self, replies: Sequence[Reply]) -> None:
        passes = 0
        for reply in replies:
            passes += reply.passed
            self.calls += reply.calls
            self.cost += reply.cost
            self.latency += reply.latency
        self.cases[passes] += 1


async def _weigh(
    rows: RunRows, suite: SuiteInfo, targets: Sequence[str], question: Question
) -> Frontier:
    """Raises UsageError when there are too many targets, or too few graded cases."""
    combos = {target.name for target in rows.run.targets if target.members}
    members = [name for name in targets if name not in combos]
    if len(members) > MOST_MEMBERS:
        raise UsageError(
            f"suite '{suite.name}' has {len(members)} targets; at most {MOST_MEMBERS} are combined",
            hint="pick some with --target",
        )
    best_first = _best_first(rows, suite, targets, members)
    tried = [
        Candidate("ceiling", tuple(members or targets)),
        *(Candidate("target", (name,)) for name in targets),
        *candidates(members, best_first, cascades=bool(question.accept)),
    ]
    tallies = {candidate: (_Tally(), _Tally()) for candidate in tried}
    cases = 0
    for half, case_rows in _graded_cases(rows, suite, targets):
        cases += 1
        repeats = await _replies(rows, case_rows, members, question)
        for candidate, halves in tallies.items():
            halves[half].add([candidate.play(replies) for replies in repeats])
    if cases < 2:
        raise UsageError(
            f"suite '{suite.name}' has fewer than two cases that every target got a grade on",
            hint="resume the run, or leave out a broken target by naming the others with --target",
        )
    ceiling, *points = (
        Point(
            name="best possible router" if candidate.kind == "ceiling" else candidate.name,
            kind=candidate.kind,
            members=candidate.members,
            choosing=_figures(halves[:1], suite.repeats),
            held_out=_figures(halves[1:], suite.repeats),
            overall=_figures(halves, suite.repeats),
            target=candidate.declaration(question.accept_as_written, question.extract),
        )
        for candidate, halves in tallies.items()
    )
    ranked, chosen = _ranked(points, question.min_pass_rate)
    return Frontier(
        suite=suite.name,
        cases=cases,
        left_out=suite.cases - cases,
        points=ranked,
        ceiling=ceiling,
        chosen=chosen,
    )


def _graded_cases(
    rows: RunRows, suite: SuiteInfo, targets: Sequence[str]
) -> Iterator[tuple[int, Sequence[CaseRow]]]:
    """Each case that all targets have every grade for, with its half: 0 chooses, 1 is held out."""
    graded = (
        case_rows
        for case_rows in zip(*(rows.rows(suite.name, name) for name in targets), strict=True)
        if all(
            sum(outcome.status != "error" for outcome in row.outcomes) == suite.repeats
            for row in case_rows
        )
    )
    for index, case_rows in enumerate(graded):
        # A coin splits each two neighbours, so the halves are even whatever the file's order.
        yield (index + int(digest(index // 2), 16)) % 2, case_rows


def _best_first(
    rows: RunRows, suite: SuiteInfo, targets: Sequence[str], members: Sequence[str]
) -> list[str]:
    passes: Counter[str] = Counter()
    for half, case_rows in _graded_cases(rows, suite, targets):
        for row in case_rows if half == 0 else ():
            passes[row.target] += sum(outcome.status == "pass" for outcome in row.outcomes)
    return sorted(members, key=lambda name: -passes[name])


async def _replies(
    rows: RunRows, case_rows: Sequence[CaseRow], members: Sequence[str], question: Question
) -> list[dict[str, Reply]]:
    """For each repeat of one case, the reply of each target."""
    suite, case = case_rows[0].suite, case_rows[0].case
    asked = rows.case_input(suite, case.position)
    request = Request(messages=asked.messages, vars=asked.vars, suite=suite, case_id=case.id)
    extract = question.extract or asked.extract
    repeats: list[dict[str, Reply]] = [{} for _ in case_rows[0].outcomes]
    for row in case_rows:
        for replies, outcome in zip(repeats, row.outcomes, strict=True):
            result = rows.result(suite, row.target, case.position, outcome.repeat)
            answer = (result and result.answer) or Answer()
            accepted = False
            if question.accept:
                grade = await acceptance(question.accept, answer, request, extract, {})
                if grade.status == "error":
                    raise UsageError(f"--accept cannot grade case '{case.id}': {grade.error}")
                accepted = grade.status == "pass"
            # A member that is not one of the plain targets may be a combo, of any size.
            counted = all(call.name in members for call in outcome.members)
            replies[row.target] = Reply(
                passed=outcome.status == "pass",
                cost=or_infinite(outcome.target_cost),
                latency=or_infinite(outcome.latency),
                ballot=ballot(answer, extract, None if question.extract else asked.votes_on),
                accepted=accepted,
                calls=(len(outcome.members) or 1) if counted else inf,
            )
    return repeats


def _figures(tallies: Sequence[_Tally], repeats: int) -> Figures:
    cases = sum((tally.cases for tally in tallies), Counter[int]())
    total = cases.total() * repeats
    passed = sum(passes * count for passes, count in cases.items())

    def mean(sums: Iterable[float]) -> float | None:
        whole = sum(sums)
        return None if isinf(whole) else whole / total

    return Figures(
        total=total,
        passed=passed,
        pass_rate=passed / total,
        interval=clustered(cases, repeats),
        calls=mean(tally.calls for tally in tallies),
        cost=mean(tally.cost for tally in tallies),
        latency=mean(tally.latency for tally in tallies),
    )


def _ranked(points: Sequence[Point], min_pass_rate: float | None) -> tuple[tuple[Point, ...], str]:
    """The points, best first and with the dominated marked, and the name of the chosen one."""
    costs = [point.choosing.cost for point in points]
    priced = None not in costs and any(costs)

    def burdens(point: Point) -> tuple[float, float, float]:
        figures = point.choosing
        expense = or_infinite(figures.cost if priced else figures.calls)
        return -figures.pass_rate, expense, or_infinite(figures.latency)

    ranked: list[Point] = []
    front: list[tuple[float, float, float]] = []
    for point in sorted(points, key=burdens):
        own = burdens(point)
        # A simulated combo that merely equals an earlier point adds nothing to it.
        dominated = any(
            (other != own or point.kind != "target") and all(map(float.__le__, other, own))
            for other in front
        )
        if not dominated:
            front.append(own)
        ranked.append(replace(point, dominated=dominated))
    if min_pass_rate is None:
        return tuple(ranked), ranked[0].name
    enough = [point for point in ranked if point.choosing.pass_rate >= min_pass_rate]
    return tuple(ranked), min(enough, key=lambda p: burdens(p)[1]).name if enough else ""


def frontier(
    workspace: Workspace,
    ref: str,
    *,
    suite: str | None = None,
    targets: Sequence[str] = (),
    accept: Sequence[dict[str, Any]] = (),
    extract: Any = None,
    min_pass_rate: float | None = None,
    pick: str | None = None,
) -> list[Frontier]:
    """A frontier for each suite that ran on several targets. Nothing is called.

    `accept` and `extract` are as in a combo. `pick` names the point to choose.
    """
    stored = workspace.find_run(ref)
    stored.require(suite=suite, target=None)
    for target in targets:
        stored.require(suite=None, target=target)
    if extract:  # Only a check or a case can be compiled, so one carries it.
        [carrier] = _compiled([{"length": {"min": 1}, "extract": extract}], "--extract")
        extract = carrier.extract
    question = Question(
        accept=_compiled(accept, "--accept") if accept else (),
        accept_as_written=tuple(accept),
        extract=extract,
        min_pass_rate=min_pass_rate,
    )
    found = []
    for info in stored.run.suites:
        names = [name for name in info.targets if not targets or name in targets]
        if suite in (None, info.name) and info.cases and len(names) > 1:
            found.append(run_blocking(_weigh(stored, info, names, question)))
    if not found:
        hint = "run a suite on several, as in: evalrun run --model A --model B --model C"
        raise UsageError(f"frontier needs at least two targets of run {stored.run.id}", hint=hint)
    return [_picked(each, pick) for each in found] if pick else found


def _compiled(written: Sequence[dict[str, Any]], option: str) -> tuple[CheckSpec, ...]:
    try:
        # With a judge at hand, a check that needs one compiles, and is refused in plain words.
        specs, _ = config.compile_checks(list(written), judge="echo")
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


def _picked(found: Frontier, name: str) -> Frontier:
    names = [point.name for point in found.points]
    if name not in names:
        hint = did_you_mean(name, names) or "--all lists them"
        raise UsageError(f"suite '{found.suite}' has no target or combo '{name}'", hint=hint)
    return replace(found, chosen=name)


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


def _yaml(text: str) -> Any:
    import yaml

    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        raise ValueError("this is not valid YAML; put a pattern in single quotes") from None


def _read_rate(text: str) -> float:
    try:
        rate = round(float(text[:-1]) / 100, 12) if text.endswith("%") else float(text)
    except ValueError:
        rate = -1
    if not 0 <= rate <= 1:
        raise ValueError(f"'{text}' is not a rate such as 90% or 0.9")
    return rate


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
    "--min-pass-rate",
    metavar="RATE",
    type=_read_rate,
    help="Choose the cheapest that reaches this rate, not the best.",
)
@click.option("--pick", metavar="NAME", help="Choose this row.")
@click.option("--all", "everything", is_flag=True, help="List dominated combos too.")
@format_option()
def command(workspace: "Workspace", everything: bool, format: str, **question: Any) -> None:
    """Weigh the targets of run REF (default: latest), and votes and cascades of them.

    Combos are simulated from the stored answers, so nothing is called. One half of the cases
    chooses, and the other half is reported.
    """

    show(render(frontier(workspace, **question), format, everything=everything))
