"""Quality against cost and latency, for a run's targets and for combos simulated from them.

The best of many looks better than it is, so one half of the cases makes every choice and the
other half is only reported.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from math import inf, isinf
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalrun.analysis.frontier_combos import Candidate, Reply, candidates, or_infinite
from evalrun.analysis.frontier_records import Figures, Frontier, Point
from evalrun.core.calls import Answer, Request
from evalrun.core.codec import digest
from evalrun.core.errors import UsageError
from evalrun.core.plan import CheckSpec
from evalrun.core.results import CaseRow, RunRows, SuiteInfo
from evalrun.stats.intervals import clustered
from evalrun.targets.decisions import acceptance, ballot

MOST_MEMBERS = 10  # They make about a thousand combos.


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


async def frontier(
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
                ballot=ballot(answer, extract),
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
