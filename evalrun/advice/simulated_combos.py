"""The combos worth trying on a run's targets, and what each would have done with one case."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, permutations
from math import inf
from typing import Any, Literal

from msgspec import Struct

from evalrun.targets.routing import winner

Kind = Literal["target", "vote", "agree", "cascade", "ceiling"]

_VOTE_SIZES = (3, 5)
_AGREEING = 2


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
    choosing: Figures  # On the half of the cases that makes every choice.
    held_out: Figures  # On the other half, which no choice has flattered.
    overall: Figures
    dominated: bool = False  # Another is as good in quality, cost and latency, and better in one.
    target: dict[str, Any] | None = None  # A simulated combo, as the evalfile declares it.


class Frontier(Struct, frozen=True, kw_only=True):
    suite: str
    cases: int
    left_out: int  # Cases that some target lacks a grade for.
    points: tuple[Point, ...]  # Best first, on the choosing half.
    ceiling: Point  # A router that always knows who will be right.
    chosen: str  # The name of a point; "" when none reaches the pass rate asked for.


class Reply(Struct, frozen=True, gc=False):
    """A target's stored answer to one case. Unknown cost, latency and calls are infinite."""

    passed: bool
    cost: float
    latency: float
    ballot: str | None = None
    accepted: bool = False
    calls: float = 1


class Candidate(Struct, frozen=True):
    kind: Kind
    members: tuple[str, ...]

    @property
    def name(self) -> str:
        if self.kind == "target":
            return self.members[0]
        if self.kind == "agree":
            return f"agree({', '.join(self.members[:-1])}) else {self.members[-1]}"
        return f"{self.kind}({', '.join(self.members)})"

    def play(self, replies: dict[str, Reply]) -> Reply:
        return _PLAYS[self.kind]([replies[member] for member in self.members])

    def declaration(self, accept: Sequence[Any], extract: Any) -> dict[str, Any] | None:
        """The target that behaves as `play` does."""
        members, narrowing = list(self.members), {"extract": extract} if extract else {}
        match self.kind:
            case "vote":
                return {"combo": "vote", "of": members, **narrowing}
            case "cascade":
                return {"combo": "cascade", "of": members, "accept": list(accept), **narrowing}
            case "agree":
                pair = {"combo": "vote", "of": members[:-1], "quorum": _AGREEING, **narrowing}
                return {"combo": "priority", "of": [pair, members[-1]]}
        return None


def candidates(
    declared: Sequence[str], best_first: Sequence[str], *, cascades: bool
) -> Iterator[Candidate]:
    """A tied vote goes to the member listed first, so the stronger ones lead."""
    votes = [group for size in _VOTE_SIZES for group in combinations(best_first, size)]
    if len(declared) >= _VOTE_SIZES[0]:
        votes += [tuple(best_first), tuple(declared)]
    yield from (Candidate("vote", group) for group in dict.fromkeys(votes))
    for pair in combinations(best_first, _AGREEING):
        yield from (Candidate("agree", (*pair, last)) for last in best_first if last not in pair)
    if cascades:
        chains = [*permutations(declared, 2), *combinations(reversed(best_first), 3)]
        yield from (Candidate("cascade", chain) for chain in chains)


def _vote(replies: Sequence[Reply]) -> Reply:
    return _side_by_side(replies, replies[winner([r.ballot for r in replies], 0) or 0])


def _agree(replies: Sequence[Reply]) -> Reply:
    *pair, last = replies
    chosen = winner([reply.ballot for reply in pair], _AGREEING)
    voted = _side_by_side(pair, pair[chosen or 0])
    return _in_turn([voted, last]) if chosen is None else voted


def _cascade(replies: Sequence[Reply]) -> Reply:
    asked = next((n for n, reply in enumerate(replies, 1) if reply.accepted), len(replies))
    return _in_turn(replies[:asked])


def _ceiling(replies: Sequence[Reply]) -> Reply:
    return min(replies, key=lambda reply: (not reply.passed, reply.cost, reply.latency))


def _side_by_side(asked: Sequence[Reply], served: Reply) -> Reply:
    cost, latency = sum(r.cost for r in asked), max(r.latency for r in asked)
    return Reply(served.passed, cost, latency, calls=len(asked))


def _in_turn(asked: Sequence[Reply]) -> Reply:
    cost, latency = sum(r.cost for r in asked), sum(r.latency for r in asked)
    return Reply(asked[-1].passed, cost, latency, calls=sum(r.calls for r in asked))


def or_infinite(value: float | None) -> float:
    return inf if value is None else value


_PLAYS: dict[Kind, Callable[[Sequence[Reply]], Reply]] = {
    "target": lambda replies: replies[0],
    "vote": _vote,
    "agree": _agree,
    "cascade": _cascade,
    "ceiling": _ceiling,
}
