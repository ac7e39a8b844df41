"""The combos worth trying on a run's targets, and what each would have done with its answers.

Ten targets make about a thousand combos, so each is played on all results at once. A set of
results is one integer with a byte for each result, 1 if it is in the set.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, compress, permutations
from math import fsum
from typing import Any, Literal, NamedTuple

Kind = Literal["target", "vote", "agree", "cascade", "by-tag", "ceiling"]

_VOTE_SIZES = (3, 5)
_AGREEING = 2
_FEWEST_OF_A_TAG = 10  # Cases. With fewer, a route would only follow noise.
_MOST_TAGS = 100
_MOST_ROUTINGS = 40
_PRIOR_CASES = 30  # A target's pass rate on a tag is drawn toward its usual one, as by this many.


class Reply(NamedTuple):
    """A target's stored answer to one ask. Unknown cost, latency and calls are infinite."""

    passed: bool
    cost: float
    latency: float
    calls: float
    ballot: str | None
    accepted: bool


class Played(NamedTuple):
    """The set of results that passed, and sums over all results."""

    passed: int
    cost: float
    latency: float
    calls: float


class Candidate(NamedTuple):
    kind: Kind
    members: tuple[str, ...]
    routes: tuple[tuple[str, str], ...] = ()  # A tag and its member; the first member has the rest.

    @property
    def name(self) -> str:
        if self.kind == "target":
            return self.members[0]
        if self.kind == "agree":
            return f"agree({', '.join(self.members[:-1])}) else {self.members[-1]}"
        tags = Counter(member for _, member in self.routes)
        members = (f"{name} {tags[name]}" if tags else name for name in self.members)
        return f"{self.kind}({', '.join(members)})"

    def declaration(self, accept: Sequence[Any], extract: Any) -> dict[str, Any] | None:
        """The target that behaves as `Answers.play` does."""
        members, narrowing = list(self.members), {"extract": extract} if extract else {}
        match self.kind:
            case "vote":
                return {"combo": "vote", "of": members, **narrowing}
            case "cascade":
                return {"combo": "cascade", "of": members, "accept": list(accept), **narrowing}
            case "agree":
                pair = {"combo": "vote", "of": members[:-1], "quorum": _AGREEING, **narrowing}
                return {"combo": "priority", "of": [pair, members[-1]]}
            case "by-tag":
                return {"combo": "by-tag", "of": members, "routes": dict(self.routes)}
        return None


class _Column:
    """One target's replies."""

    def __init__(self) -> None:
        self.passed, self.accepted = bytearray(), bytearray()
        self.cost, self.latency, self.calls = array("d"), array("d"), array("d")
        self.ballots = bytearray()  # Equal within one ask for equal ballots; 0 is none.


class Answers:
    """What the targets did on some cases. Add every case, then play."""

    def __init__(self, targets: Iterable[str], repeats: int) -> None:
        self.repeats, self.cases = repeats, 0
        self.tags: list[tuple[str, ...]] = []  # Of each case.
        self._columns = {name: _Column() for name in targets}
        self._sets: dict[tuple[str, ...], int] = {}
        self._groups: dict[tuple[str, ...], dict[str, int]] = {}

    def add(self, tags: tuple[str, ...], asks: Iterable[dict[str, Reply]]) -> None:
        self.cases += 1
        self.tags.append(tags)
        for replies in asks:
            numbers: dict[str | None, int] = {None: 0}
            for name, reply in replies.items():
                column = self._columns[name]
                column.passed.append(reply.passed)
                column.accepted.append(reply.accepted)
                column.cost.append(reply.cost)
                column.latency.append(reply.latency)
                column.calls.append(reply.calls)
                column.ballots.append(numbers.setdefault(reply.ballot, len(numbers)))

    def play(self, candidate: Candidate) -> Played:
        members, everything = candidate.members, self._everything
        match candidate.kind:
            case "target":
                return self.alone(members[0], everything)
            case "vote":
                return self._at_once(members, self._vote(members))
            case "agree":
                agreed = self._agreeing(*members[:_AGREEING])
                pair = self._at_once(members[:-1], agreed & self._passed(members[0]))
                return _total([pair, self.alone(members[-1], everything & ~agreed)])
            case "cascade":
                return self._cascade(members)
            case "by-tag":
                routes = dict(candidate.routes)
                served: defaultdict[str, int] = defaultdict(int)
                for tag, results in self.groups(tuple(routes)).items():
                    served[routes.get(tag, members[0])] |= results
                return _total(self.alone(*each) for each in served.items())
        return self._ceiling(members)

    def passes(self, results: int) -> Sequence[int]:
        """How many of each case's results are in the set."""
        flags, step = self._flags(results), self.repeats
        return flags if step == 1 else [*map(sum, zip(*[iter(flags)] * step, strict=True))]

    def groups(self, tags: tuple[str, ...]) -> dict[str, int]:
        """The results by the first of these tags that their case has, or by ""."""
        if tags not in self._groups:
            firsts = {own: next((t for t in tags if t in own), "") for own in set(self.tags)}
            of_results = [firsts[own] for own in self.tags for _ in range(self.repeats)]
            self._groups[tags] = {
                tag: _set(map(tag.__eq__, of_results)) for tag in dict.fromkeys(of_results)
            }
        return self._groups[tags]

    def alone(self, member: str, asked: int) -> Played:
        column, flags = self._columns[member], self._flags(asked)
        sums = (fsum(compress(each, flags)) for each in (column.cost, column.latency, column.calls))
        return Played(asked & self._passed(member), *sums)

    def _at_once(self, members: Sequence[str], passed: int) -> Played:
        columns = [self._columns[name] for name in members]
        cost = fsum(fsum(column.cost) for column in columns)
        latency = fsum(map(max, *(column.latency for column in columns)))
        return Played(passed, cost, latency, len(members) * self.cases * self.repeats)

    def _vote(self, members: Sequence[str]) -> int:
        """As `routing.winner`: the first member of the largest group, else the first member."""
        at_least = []  # For each member and n, where n or more cast its ballot.
        for member in members:
            sets = [self._everything] + [0] * len(members)
            for other in members:
                same = self._agreeing(member, other)
                for n in range(len(members), 0, -1):
                    sets[n] |= sets[n - 1] & same
            at_least.append(sets)
        passed, undecided = 0, self._everything
        for n in range(len(members), -1, -1):
            for member, sets in zip(members, at_least, strict=True):
                passed |= undecided & sets[n] & self._passed(member)
                undecided &= ~sets[n]
        return passed

    def _cascade(self, members: Sequence[str]) -> Played:
        steps, asked = [], self._everything
        for member in members[:-1]:
            step, accepted = self.alone(member, asked), _set(self._columns[member].accepted)
            steps.append(step._replace(passed=step.passed & accepted))
            asked &= ~accepted
        return _total([*steps, self.alone(members[-1], asked)])

    def _ceiling(self, members: Sequence[str]) -> Played:
        columns = [self._columns[name] for name in members]
        each = (zip((not p for p in c.passed), c.cost, c.latency, strict=True) for c in columns)
        failed, cost, latency = zip(*map(min, zip(*each, strict=True)), strict=True)
        return Played(self._everything & ~_set(failed), fsum(cost), fsum(latency), len(cost))

    @property
    def _everything(self) -> int:
        if () not in self._sets:
            self._sets[()] = _set(b"\1" * (self.cases * self.repeats))
        return self._sets[()]

    def _passed(self, member: str) -> int:
        if (member,) not in self._sets:
            self._sets[member,] = _set(self._columns[member].passed)
        return self._sets[member,]

    def _agreeing(self, one: str, other: str) -> int:
        if (one, other) not in self._sets:
            ballots = zip(self._columns[one].ballots, self._columns[other].ballots, strict=True)
            self._sets[one, other] = _set(0 != a == b for a, b in ballots)
        return self._sets[one, other]

    def _flags(self, results: int) -> bytes:
        return results.to_bytes(self.cases * self.repeats)


def _set(flags: Iterable[int]) -> int:
    return int.from_bytes(bytes(flags))


def _total(parts: Iterable[Played]) -> Played:
    """Of parts that each serve other results."""
    passed, cost, latency, calls = zip(*parts, strict=True)
    return Played(sum(passed), fsum(cost), fsum(latency), fsum(calls))


def candidates(choosing: Answers, members: Sequence[str], *, cascades: bool) -> Iterator[Candidate]:
    """A tied vote goes to the member listed first, so the stronger ones lead."""
    whole = {name: choosing.play(Candidate("target", (name,))) for name in members}
    best_first = sorted(members, key=lambda name: -whole[name].passed.bit_count())
    votes = [group for size in _VOTE_SIZES for group in combinations(best_first, size)]
    if len(members) >= _VOTE_SIZES[0]:
        votes += [tuple(best_first), tuple(members)]
    yield from (Candidate("vote", group) for group in dict.fromkeys(votes))
    for pair in combinations(best_first, _AGREEING):
        yield from (Candidate("agree", (*pair, last)) for last in best_first if last not in pair)
    if cascades:
        chains = [*permutations(members, 2), *combinations(reversed(best_first), 3)]
        yield from (Candidate("cascade", chain) for chain in chains)
    if len(members) > 1:
        found = {each.name: each for each in _by_tag(choosing, {n: whole[n] for n in best_first})}
        step = max(1.0, len(found) / _MOST_ROUTINGS)
        yield from (each for n, each in enumerate(found.values()) if n % step < 1)


def _by_tag(choosing: Answers, whole: dict[str, Played]) -> Iterator[Candidate]:
    """From each tag's best member, one move at a time: the one that loses least for its saving."""
    sizes = Counter(tag for tags in choosing.tags for tag in dict.fromkeys(tags))
    common = [tag for tag, n in sizes.most_common(_MOST_TAGS) if n >= _FEWEST_OF_A_TAG]
    # Where a case has several tags, the rarest says the most about it.
    has_several = any(sum(tag in common for tag in tags) > 1 for tags in set(choosing.tags))
    tags = tuple(reversed(common) if has_several else sorted(common))
    total, prior = choosing.cases * choosing.repeats, _PRIOR_CASES * choosing.repeats
    priced = all(each.cost < float("inf") for each in whole.values())
    options: dict[str, dict[str, tuple[float, float]]] = {}  # Expected passes, and cost.
    for tag, results in choosing.groups(tags).items():
        size, options[tag] = results.bit_count(), {}
        for member, usual in whole.items():
            own = choosing.alone(member, results)
            passes = own.passed.bit_count() + prior * usual.passed.bit_count() / total
            options[tag][member] = size * passes / (size + prior), own.cost if priced else 0.0
    routes = {tag: max(own, key=lambda m: (own[m][0], -own[m][1])) for tag, own in options.items()}
    while True:
        used = [member for member in whole if member in routes.values()]
        if len(used) > 1:
            used.sort(key=lambda member: member != routes.get("", member))
            yield Candidate(
                "by-tag", tuple(used), tuple((t, routes[t]) for t in tags if t in routes)
            )
        moves = [
            ((passes - other_passes) / (cost - other_cost), tag, member)
            for tag, own in options.items()
            for passes, cost in [own[routes[tag]]]
            for member, (other_passes, other_cost) in own.items()
            if other_cost < cost
        ]
        if not moves:
            return
        _, tag, routes[tag] = min(moves)
