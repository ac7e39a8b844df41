"""Which of a run's targets and combos to choose, and how far that can be trusted.

The best of many looks better than it is. So one half of the cases fits the routes and draws up a
shortlist, and a choice is reported on the other half, with an interval that is wide enough to hold
for the whole shortlist at once.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from math import isinf, sqrt
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalrun.advice.simulated_combos import Answers, Candidate, Kind, Played, candidates
from evalrun.core.errors import UsageError
from evalrun.core.plan import CheckSpec
from evalrun.stats.intervals import CHANCE, clustered
from evalrun.stats.paired import (
    Pairs,
    difference_interval,
    mean_difference,
    standard_error,
    standard_errors_for,
)

_ONE_SIDED = CHANCE / 2  # On one side of a 95% interval.
_SAME_SPEED = 1.1, 0.02  # Latencies within this factor, plus these seconds, count as equal.
_CAUTIONS = (0, 1, 2)  # Standard errors to spare; each puts its cheapest on the shortlist.
_ROUNDING = 1e-9


class Question(Struct, frozen=True, kw_only=True):
    accept: tuple[CheckSpec, ...] = ()
    accept_as_written: tuple[Any, ...] = ()
    extract: Any = None  # In place of the cases' own.
    # At most one of these says what to choose.
    min_pass_rate: float | None = None
    within: float | None = None
    pick: str | None = None
    of: str | None = None  # What a choice is measured against. Default: the best target.


class Figures(Struct, frozen=True, kw_only=True):
    """Calls, cost and latency are means for one result, without judges. None is unknown."""

    total: int
    passed: int
    pass_rate: float
    interval: tuple[float, float]
    calls: float | None
    cost: float | None
    latency: float | None


class Point(Struct, frozen=True, kw_only=True):
    name: str
    kind: Kind
    members: tuple[str, ...]
    choosing: Figures  # On the half of the cases that draws up the shortlist.
    held_out: Figures  # On the other half.
    overall: Figures
    dominated: bool = False  # Another is as good in quality, cost and latency, and better in one.
    target: dict[str, Any] | None = None  # A simulated combo, as the evalfile declares it.

    @property
    def fair_pass_rate(self) -> float:
        """On all cases, but for those that its routes were fitted to."""
        return (self.held_out if self.kind == "by-tag" else self.overall).pass_rate


class Choice(Struct, frozen=True, kw_only=True):
    """The chosen point against a target, on the held-out cases."""

    name: str
    of: str
    saving: float | None  # A share of that target's cost, or of its calls where there is no price.
    delta: float  # Its pass rate less that target's.
    interval: tuple[float, float]
    shortlist: int  # How many the held-out cases chose among.


class Frontier(Struct, frozen=True, kw_only=True):
    suite: str
    cases: int
    left_out: int  # Cases that some target lacks a grade for.
    priced: bool  # If not, calls stand in for cost.
    combined: bool  # If not, there were too many targets to try combos of them.
    points: tuple[Point, ...]  # Best first, on the choosing half.
    ceiling: Point  # A router that always knows who will be right.
    chosen: str  # The name of a point; "" when none reaches the pass rate asked for.
    choice: Choice | None


class Weighing:
    def __init__(
        self,
        halves: tuple[Answers, Answers],
        targets: Sequence[str],
        members: Sequence[str],
        question: Question,
    ) -> None:
        """`members` are the targets that combos may be made of."""
        self._halves, self._question = halves, question
        tried = [Candidate("target", (name,)) for name in targets]
        tried += candidates(halves[0], members, cascades=bool(question.accept))
        self._candidates = {each.name: each for each in tried}
        self._passes = cache(self._play_again)
        points = [self._point(each) for each in self._candidates.values()]
        costs = [point.overall.cost for point in points]
        self.priced = None not in costs and any(costs)
        self.points = self._ranked(points)
        ceiling = self._point(Candidate("ceiling", tuple(members or targets)))
        self.ceiling = replace(ceiling, name="best possible router")

    def choose(self) -> Choice | None:
        question, named = self._question, {point.name: point for point in self.points}
        targets = [point for point in self.points if point.kind == "target"]
        of = named[question.of] if question.of else targets[0]
        front = [point for point in self.points if point.kind == "target" or not point.dominated]
        front.sort(key=lambda point: self._expense(point.choosing))
        chosen: Point | None
        if question.pick:
            chosen, shortlist = named[question.pick], [named[question.pick]]
        elif question.within is not None:
            shortlist = self._shortlist(of, question.within)
            chosen = next((p for p in shortlist if self._holds(p, of, question.within)), of)
        elif question.min_pass_rate is not None:
            least, shortlist = question.min_pass_rate - _ROUNDING, front
            chosen = next((point for point in front if point.fair_pass_rate >= least), None)
        else:
            shortlist = front
            chosen = next(p for n, p in enumerate(front) if not self._beaten(p, front[n + 1 :]))
        return self._choice(chosen, of, len(shortlist)) if chosen else None

    def _shortlist(self, of: Point, within: float) -> list[Point]:
        """Cheapest first. Fitted routes look too good here, so they have places of their own."""
        if not self.priced:
            unpriced = [p.name for p in self.points if p.kind == "target" and not p.overall.cost]
            message = f"--within compares costs, and target '{unpriced[0]}' has none in this run"
            raise UsageError(message, hint="give it a price, or name the others with --target")
        close = [
            point
            for point in sorted(self.points, key=lambda point: self._expense(point.choosing))
            if self._expense(point.choosing) < self._expense(of.choosing)
            and point.choosing.pass_rate - of.choosing.pass_rate >= -within - _ROUNDING
        ]
        places: dict[tuple[bool, int], str] = {}
        for point in close:
            pairs = self._pairs(of, point, halves=(0,))
            spare, error = mean_difference(pairs) + within + _ROUNDING, standard_error(pairs) or 0
            for caution in _CAUTIONS:
                if spare >= caution * error:
                    places.setdefault((point.kind == "by-tag", caution), point.name)
        return [point for point in close if point.name in places.values()]

    def _holds(self, point: Point, of: Point, within: float) -> bool:
        ours, theirs = point.held_out, of.held_out
        is_cheaper = self._expense(ours) < self._expense(theirs)
        return is_cheaper and ours.pass_rate - theirs.pass_rate >= -within - _ROUNDING

    def _beaten(self, point: Point, dearer: Iterable[Point]) -> bool:
        """Whether one of them passes more, beyond what chance gives the luckiest of all tried."""
        needed = standard_errors_for(_ONE_SIDED / (len(self.points) - 1))
        for other in dearer:
            is_fitted = "by-tag" in (point.kind, other.kind)
            pairs = self._pairs(point, other, halves=(1,) if is_fitted else (0, 1))
            gain = sum((after - before) * n for (before, _, after, _), n in pairs.items())
            squares = sum((after - before) ** 2 * n for (before, _, after, _), n in pairs.items())
            if gain > needed * sqrt(squares):
                return True
        return False

    def _choice(self, point: Point, of: Point, shortlist: int) -> Choice:
        pairs = self._pairs(of, point, halves=(1,))
        width = standard_errors_for(_ONE_SIDED / max(1, shortlist))
        ours, theirs = self._expense(point.held_out), self._expense(of.held_out)
        return Choice(
            name=point.name,
            of=of.name,
            saving=None if isinf(ours + theirs) or not theirs else 1 - ours / theirs,
            delta=float(mean_difference(pairs)),
            interval=(0.0, 0.0) if point is of else difference_interval(pairs, width),
            shortlist=shortlist,
        )

    def _pairs(self, before: Point, after: Point, halves: Sequence[int]) -> Pairs:
        counts: Counter[tuple[int, int]] = Counter()
        for half in halves:
            sides = (self._passes(point.name, half) for point in (before, after))
            counts.update(zip(*sides, strict=True))
        repeats = self._halves[0].repeats
        return {(a, repeats, b, repeats): count for (a, b), count in counts.items()}

    def _play_again(self, name: str, half: int) -> Sequence[int]:
        answers = self._halves[half]
        return answers.passes(answers.play(self._candidates[name]).passed)

    def _point(self, candidate: Candidate) -> Point:
        parts = [
            (Counter(half.passes(played.passed)), played)
            for half in self._halves
            for played in [half.play(candidate)]
        ]
        repeats, question = self._halves[0].repeats, self._question
        return Point(
            name=candidate.name,
            kind=candidate.kind,
            members=candidate.members,
            choosing=_figures(parts[:1], repeats),
            held_out=_figures(parts[1:], repeats),
            overall=_figures(parts, repeats),
            target=candidate.declaration(question.accept_as_written, question.extract),
        )

    def _expense(self, figures: Figures) -> float:
        return or_infinite(figures.cost if self.priced else figures.calls)

    def _ranked(self, points: Iterable[Point]) -> tuple[Point, ...]:
        """Best first, with the dominated marked."""

        def burdens(point: Point) -> tuple[float, float]:
            return -point.choosing.pass_rate, self._expense(point.choosing)

        def dominates(other: Point, point: Point) -> bool:
            slowest = or_infinite(point.choosing.latency) * _SAME_SPEED[0] + _SAME_SPEED[1]
            return (
                burdens(other)[1] <= burdens(point)[1]
                and or_infinite(other.choosing.latency) <= slowest
                # A simulated combo that merely equals an earlier point adds nothing to it.
                and (burdens(other) != burdens(point) or point.kind != "target")
                and (other.kind != "by-tag" or point.kind == "by-tag")  # It was fitted here.
            )

        ranked: list[Point] = []
        front: list[Point] = []
        for point in sorted(points, key=burdens):
            dominated = any(dominates(other, point) for other in front)
            front += [point] * (not dominated)
            ranked.append(replace(point, dominated=dominated))
        return tuple(ranked)


def _figures(parts: Sequence[tuple[Counter[int], Played]], repeats: int) -> Figures:
    cases = sum((by_passes for by_passes, _ in parts), Counter[int]())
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
        calls=mean(played.calls for _, played in parts),
        cost=mean(played.cost for _, played in parts),
        latency=mean(played.latency for _, played in parts),
    )


def or_infinite(value: float | None) -> float:
    return float("inf") if value is None else value
