"""How combos choose: the order of members, a vote's winner, and what a cascade accepts.

`frontier` applies the same rules to stored answers.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from math import inf
from random import Random
from typing import Any

from evalrun import checks, providers
from evalrun.core.calls import Answer, Request, Target, Usage
from evalrun.core.codec import digest
from evalrun.core.plan import Case, CheckSpec, Combo, TargetSpec
from evalrun.core.prompts import target_variables
from evalrun.targets.prices import PriceList
from evalrun.targets.specs import leaves

Order = Callable[[str, Combo, Request], list[int]]  # The first argument seeds any draw.


def priority(seed: str, combo: Combo, request: Request) -> list[int]:
    return list(range(len(combo.members)))


def round_robin(seed: str, combo: Combo, request: Request) -> list[int]:
    size = len(combo.members)
    return [(request.position + step) % size for step in range(size)]


def weighted(seed: str, combo: Combo, request: Request) -> list[int]:
    members = range(len(combo.members))
    weights = combo.weights if any(combo.weights) else [1.0] * len(members)
    [first] = Random(f"{seed}/{request.case_id}").choices(members, weights)
    return sorted(members, key=lambda member: (member != first, -weights[member]))


def shuffled(seed: str, combo: Combo, request: Request) -> list[int]:
    return _deck(f"{seed}/{request.case_id}", len(combo.members))


def strict_random(seed: str, combo: Combo, request: Request) -> list[int]:
    """Each member leads once in a cycle, and never twice running."""
    size = len(combo.members)
    cycle, turn = divmod(request.position, size)
    deck = _deck(f"{seed}/{cycle if size > 2 else 0}", size)  # Two can only alternate.
    if size > 2 and deck[0] == _deck(f"{seed}/{cycle - 1}", size)[-1]:
        deck[0], deck[1] = deck[1], deck[0]
    return sorted(shuffled(seed, combo, request), key=lambda member: member != deck[turn])


def by_tag(seed: str, combo: Combo, request: Request) -> list[int]:
    """Only that one: to fall back on another would hide an outage behind other costs and grades."""
    return [next((member for tag, member in combo.routes.items() if tag in request.tags), 0)]


async def cheapest_first(combo: Combo, model: str) -> list[int]:
    """By the price of input tokens, with unpriced members last."""
    prices = [
        min([await _input_price(leaf, model) for leaf in leaves(member)])
        for member in combo.members
    ]
    return sorted(range(len(prices)), key=prices.__getitem__)


async def _input_price(spec: TargetSpec, model: str) -> float:
    prices = PriceList(spec.price, providers.describe(spec).vendor)
    price = await prices.cost(Usage(input=1000), spec.model or model)
    return inf if price is None else price


def _deck(seed: str, size: int) -> list[int]:
    return Random(seed).sample(range(size), size)


class Router:
    """Routes the requests of one combo."""

    def __init__(self, name: str, combo: Combo) -> None:
        self._seed = "/".join([name, *(member.name for member in combo.members)])
        self._combo = combo
        self._by_price: dict[str, list[int]] = {}

    async def order(self, request: Request) -> list[int]:
        if self._combo.strategy != "cost-optimized":
            return ORDERS[self._combo.strategy](self._seed, self._combo, request)
        if request.model not in self._by_price:
            self._by_price[request.model] = await cheapest_first(self._combo, request.model)
        return list(self._by_price[request.model])

    def inner_position(self, position: int) -> int:
        """A rotating member of a rotating combo sees every nth case, and must still rotate."""
        rotates = self._combo.strategy in ("round-robin", "least-used", "strict-random")
        return position // len(self._combo.members) if rotates else position


ORDERS: dict[str, Order] = {
    "priority": priority,
    "round-robin": round_robin,
    "least-used": round_robin,  # Each earlier case went to the member then least used.
    "weighted": weighted,
    "random": shuffled,
    "strict-random": strict_random,
    "by-tag": by_tag,
}


def is_empty(answer: Answer) -> bool:
    return not (answer.text.strip() or answer.tool_calls or answer.vectors)


def ballot(answer: Answer, extract: Any, votes_on: dict[str, Any] | None) -> str | None:
    """What an answer votes for; None when nothing can be extracted or read from it."""
    if answer.text.strip():
        if votes_on:
            return checks.stated(answer.text, votes_on, extract)
        return checks.answer_key(answer.text, extract)
    return tool_ballot(answer) if answer.tool_calls else None


async def reconciled(
    ballots: Sequence[str | None], votes_on: dict[str, Any] | None
) -> Sequence[str | None]:
    """The ballots, with those that the check takes for one answer spelt as the first of them."""
    agrees = checks.check_for(votes_on["kind"]).agrees if votes_on else None
    if agrees is None:
        return ballots
    firsts: dict[str, str] = {}
    for cast in dict.fromkeys(filter(None, ballots)):
        for first in dict.fromkeys(firsts.values()):
            if await agrees(first, cast):
                firsts[cast] = first
                break
        firsts.setdefault(cast, cast)
    return [cast and firsts[cast] for cast in ballots]


def tool_ballot(answer: Answer) -> str:
    return digest([(call.name, call.arguments) for call in answer.tool_calls])


def winner(ballots: Sequence[str | None], quorum: int) -> int | None:
    """The first of the largest group that agrees; between equal groups, the one listed first.

    None when that group is smaller than `quorum`. With no quorum and no ballot, the first.
    """
    counts = Counter(cast for cast in ballots if cast is not None)
    most = max(counts.values(), default=0)
    if most < quorum:
        return None
    return next(
        (i for i, cast in enumerate(ballots) if cast is not None and counts[cast] == most), 0
    )


async def acceptance(
    accept: Sequence[CheckSpec],
    answer: Answer,
    request: Request,
    extract: Any,
    judges: Mapping[str, Target],
) -> checks.Grade:
    """Grade an answer by a cascade's own checks. Raises TemplateError."""
    variables = target_variables(request)
    specs = tuple(checks.render(spec, variables) for spec in accept)
    case = Case(
        id=request.case_id,
        position=request.position,
        messages=request.messages,
        vars=request.vars,
        extract=extract,
    )
    subject = checks.Subject(
        answer=answer,
        messages=request.messages,
        case=case,
        shared=request.shared,
        suite=request.suite,
        repeat=request.repeat,
        fresh=request.fresh,
    )
    return await checks.grade(specs, subject, judges)
