"""Whether some cases pass less often than before, and which asks would tell.

A Bayesian model of how cases fall steers the asking and names the cases. The verdict does not
rest on it: that is an e-value, whose mean is at most 1 if no case got worse, whatever the cases'
rates are and however the asks were chosen. So it reaches 1/alpha with a chance of at most alpha.

Cases that came out alike are handled together, so the work does not grow with their number.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from itertools import islice
from math import comb, exp, inf, log, sqrt
from typing import NamedTuple


class Sides(NamedTuple):
    """How often one case passed, before and now."""

    passed_before: int = 0
    asked_before: int = 0
    passed: int = 0
    asked: int = 0


class History(NamedTuple):
    """All the asks of one case."""

    first: Sides  # Its ordinary asks, beside the stored ones or the old version's. They only steer.
    total: Sides
    lost: int = 0  # Extra pairs in which only the old version passed,
    won: int = 0  # and only the new one.
    in_rounds: tuple[bool, ...] = ()  # Against stored counts: its asks in rounds of every case.


class Needs(NamedTuple):
    """What to ask next."""

    asks: dict[History, tuple[int, int]]  # How many of these cases, and how often each.
    full_rounds: int = 0  # Against stored counts: every case is to have so many.


# A case's chance to pass before, and how common that is.
_RATES = {0.005: 0.12, 0.1: 0.06, 0.3: 0.06, 0.5: 0.06, 0.7: 0.08, 0.9: 0.12, 0.995: 0.5}
_DEEP = ((0.0, 0.3), (0.2, 0.2), (0.5, 0.4), (0.75, 0.1))


class _Fall(NamedTuple):
    """One way in which a change may do harm."""

    weight: float
    share: float  # Of the cases that it hits; 0 stands for about one case.
    kept: tuple[tuple[float, float], ...]  # What is left of a case's chance, and how likely.


_FALLS = (
    _Fall(0.30, 0.0, _DEEP),
    _Fall(0.25, 0.1, _DEEP),
    _Fall(0.15, 0.3, _DEEP),
    _Fall(0.04, 1.0, ((0.6, 1.0),)),
    _Fall(0.20, 1.0, ((0.83, 1.0),)),
    _Fall(0.06, 1.0, ((0.95, 1.0),)),
)
_DEEP_FALLS = 4  # The first so many.
_EVERY_CASE = (1.0,) * len(_FALLS)
# For each kind of fall: a weight, and the chances to pass before and now.
_OUTCOMES = {
    fall.kept: [
        (common * likely, rate, rate * kept + 0.002 * (1 - kept))
        for rate, common in _RATES.items()
        for kept, likely in fall.kept
    ]
    for fall in _FALLS
}
_UNCHANGED = [(common, rate, rate) for rate, common in _RATES.items()]

FULL_ROUNDS = (1, 2, 4, 8)  # The depths at which rounds of every case are weighed.


class _Thrift(NamedTuple):
    """When to stop asking. These were tuned by simulation, and bear on cost and power only."""

    suspect: float  # The Bayes factor from which a case earns more asks,
    per_ask: float  # and how that bar rises with each.
    highest: float  # It stops rising here, unless stored counts limit what asks can prove.
    uneasy: float  # The Bayes factor of the whole suite from which other cases are asked too,
    per_pass: float  # and how that bar rises with each extra ask a case.
    missed: float  # The square of the standard errors by which a fall is seen nine times in ten.


_LIVE, _STORED = _Thrift(1.5, 1.3, 3.5, 1.05, 1.5, 6.4), _Thrift(2.0, 1.2, inf, 1.5, 1.5, 5.0)
_TRUST, _TRUST_STORED = 3.5, 30.0  # How far the model may run ahead of the evidence.
_SUSPECTS_AT_ONCE = 100
# A few suspects share so many pairs, up to so many each: most are then cleared in one round.
_PAIRS_TO_SHARE, _MOST_TO_SHARE = 10, 4
_STRONG = 12.0  # The Bayes factor of a strong suspect.
_BROAD = 8  # The fewest cases in a round that looks beyond the suspects.
# A case is named on this much evidence of its own, if its fall is that likely to be deep,
_NAMED_EVIDENCE, _NAMED_CHANCE = 20.0, 0.9
_PLAIN = 1000.0  # or on this much alone.
FEWEST_STORED = 4  # With fewer stored asks, no number of new ones can prove that a case fell.
_LOOKS_WORSE = 5.0  # The Bayes factor from which an unproven case is not called flaky.
_MOST_ASKS = 80  # Of one case.
_MOST_TO_NAME = 24
_MOST_NAMED = 25  # With this many named, no more is spent on naming.
_SHALLOW = 2.5  # How much more is missed when only the first asks can show a thin fall.
_HUGE = 700.0  # Beyond this, exp overflows.


class Falls:
    """The test on some cases. `live`: both versions are asked, in pairs; else the old is stored.

    `size` counts the cases that have no history yet, too.
    """

    def __init__(
        self, cases: Mapping[History, int], *, live: bool, alpha: float, size: int = 0
    ) -> None:
        self._cases, self._live, self._alpha = cases, live, alpha
        self._count = sum(cases.values())
        self._size = max(size, self._count, 1)
        self._thrift = _LIVE if live else _STORED
        self._shares = tuple(fall.share or 1 / max(2, self._size) for fall in _FALLS)

    @cached_property
    def evidence(self) -> float:
        cases, shares = self._cases.items(), self._shares
        if self._live:
            bets = ((_bets(c.first, c.lost, c.won, shares), n) for c, n in cases if c.lost or c.won)
            return sum(_mixed(bets))
        ratios = ((_stored_bets(_later(case), shares), n) for case, n in cases)
        whole = [
            sum(_mixed((_dealt(_in_rounds(case, depth), shares), n) for case, n in cases))
            for depth in FULL_ROUNDS
            if depth <= self._full_rounds
        ]
        return (sum(_mixed(ratios)) + sum(whole) / len(FULL_ROUNDS)) / 2

    @property
    def proven(self) -> bool:
        """Whether some case got worse, beyond chance."""
        return self.evidence * self._alpha >= 1

    def fell(self, case: History) -> bool:
        """Whether this case is one of those that got worse."""
        if not self.proven:
            return False
        if self._live:
            own = _won_by_betting(case.first, case.lost, case.won)[0]
        else:
            own = exp(_stored_bets(_later(case), _EVERY_CASE)[0])
        deep = sum(self._blame(case)[:_DEEP_FALLS])
        return own >= _PLAIN or (own >= _NAMED_EVIDENCE and deep >= _NAMED_CHANCE)

    def is_suspect(self, case: History) -> bool:
        later = case.total.asked - case.first.asked
        bar = self._thrift.suspect * self._thrift.per_ask ** min(later, 40)
        return _factors(case.total)[0] > min(bar, self._thrift.highest)

    def looks_worse(self, case: History) -> bool:
        return _factors(case.total)[0] > _LOOKS_WORSE

    def needs(self, *, naming: int = 0) -> Needs:
        """Nothing, once the asks have told what they can.

        After the proof it goes on, to name the cases: more than `naming`, if there are so many.
        """
        cases = self._cases
        spent = sum((case.total.asked - case.first.asked) * n for case, n in cases.items())
        if self.proven:
            if sum(n for case, n in cases.items() if self.fell(case)) > max(naming, _MOST_NAMED):
                return Needs({})
            unsure = [
                case
                for case in cases
                if case.total.asked - case.first.asked < _MOST_TO_NAME
                and _factors(case.total)[0] > 3
                and not self.fell(case)
            ]
            return Needs(self._likeliest(unsure, max(2 * naming, _MOST_NAMED), 4))
        room = spent < 6 * self._size + 100
        asks = {
            case: (n, _times(factor))
            for case, n in cases.items()
            if case.total.asked - case.first.asked < _MOST_ASKS
            and (self._live or case.first.asked_before >= FEWEST_STORED)
            and self.is_suspect(case)
            and ((factor := _factors(case.total)[0]) > 1000 or room)
        }
        if self._live and asks:
            least = min(_MOST_TO_SHARE, _PAIRS_TO_SHARE // sum(n for n, _ in asks.values()))
            asks = {case: (n, max(times, least)) for case, (n, times) in asks.items()}
        # A large suite that is badly broken is proven so on a part of its suspects.
        left = max(_SUSPECTS_AT_ONCE, spent // 2)
        for case in sorted(asks, key=lambda case: (-asks[case][1], case)):
            count, times = asks[case]
            asks[case], left = (min(count, left), times), max(0, left - count)
        bar = self._thrift.uneasy * self._thrift.per_pass ** (spent / self._size)
        if self._count < self._size or self._unease() < bar:
            return Needs(asks)
        if not self._live:
            # Suspects are cheaper, and may settle it either way.
            fresh = any(case.total == case.first or times > 2 for case, (_, times) in asks.items())
            deeper = 0 if fresh else next((d for d in FULL_ROUNDS if d > self._full_rounds), 0)
            return Needs(asks, deeper)
        # A strong suspect will soon settle it, or cease to be one.
        if room and all(_factors(case.total)[0] < _STRONG for case in asks):
            others = [case for case in cases if case not in asks]
            asks |= self._likeliest(others, max(_BROAD, spent // 4), 1)
        return Needs(asks)

    def could_miss(self, *, shallow: bool) -> float:
        """About the largest fall, spread over all cases, that passes one time in ten."""
        noise = 0.0
        for case, count in self._cases.items():
            passed_before, asked_before, passed, asked = case.first
            if asked_before and asked:
                noise += count * passed_before / asked_before * (1 - passed / asked)
        asks = sum(case.first.asked * n for case, n in self._cases.items())
        scale = (self._thrift.missed + log(0.01 / self._alpha) / 4) / max(1, asks)
        scale *= _SHALLOW if shallow else 1
        noise *= (2 if self._live else 1) / max(1, self._count)  # Then both sides have it.
        return min(1.0, scale / 2 + sqrt(scale**2 / 4 + scale * noise))

    @cached_property
    def _full_rounds(self) -> int:
        whole = self._count == self._size
        return min((len(case.in_rounds) for case in self._cases), default=0) if whole else 0

    @cached_property
    def _odds(self) -> list[float]:
        """Of each kind of fall, against no change, as the model sees it."""
        return _mixed((_mixtures(case.total, self._shares), n) for case, n in self._cases.items())

    def _unease(self) -> float:
        """The model's odds, held down by evidence: in a large suite, any misfit of it adds up."""
        if self._live:
            return min(sum(self._odds), _TRUST * self.evidence)
        even = ((_even(case, self._full_rounds), count) for case, count in self._cases.items())
        exact = _mixed((_dealt(sides, self._shares), count) for sides, count in even)
        held = (
            min(odds, _TRUST_STORED * each) for odds, each in zip(self._odds, exact, strict=True)
        )
        return self._odds[0] + sum(islice(held, 1, None))

    def _blame(self, case: History) -> list[float]:
        """The chance that this case fell in each way, if any did."""
        total = sum(self._odds) or 1.0
        return [
            odds / total * share * factor / (1 - share + share * factor)
            for odds, share, factor in zip(
                self._odds, self._shares, _factors(case.total), strict=True
            )
        ]

    def _likeliest(
        self, among: Iterable[History], most: int, times: int
    ) -> dict[History, tuple[int, int]]:
        """The cases in which a pair would most likely show a loss."""
        gains = {
            case: sum(b * g for b, g in zip(self._blame(case), _gains(case.total), strict=True))
            for case in among
        }
        best, chosen = max(gains.values(), default=0), {}
        for case in sorted(gains, key=lambda case: (-gains[case], case)):
            if most <= 0 or gains[case] < best / 3:
                break
            chosen[case] = min(most, self._cases[case]), times
            most -= self._cases[case]
        return chosen


def streak_that_tells(alpha: float) -> int:
    """The failures in a row that luck cannot explain in a case that had passed five times running.

    At any rate, that is at most `alpha` times as likely as the case failing one of those five.
    """
    rates = [step / 200 for step in range(1, 200)]
    return next(
        n for n in range(6, 10**6) if all(p**5 * (1 - p) ** n <= alpha * (1 - p**5) for p in rates)
    )


def _times(factor: float) -> int:
    """The surer a suspect, the more asks at once: that saves rounds and wastes few."""
    return 2 if factor < _STRONG else 4 if factor < 1000 else 6


def _mixed(cases: Iterable[tuple[tuple[float, ...], int]]) -> list[float]:
    """For each kind of fall: its weight times the product of what these logarithms stand for."""
    sums = [0.0] * len(_FALLS)
    for logs, count in cases:
        sums = [so_far + count * each for so_far, each in zip(sums, logs, strict=True)]
    excess = max(0.0, max(sums) - _HUGE)
    return [fall.weight * exp(each - excess) for fall, each in zip(_FALLS, sums, strict=True)]


def _later(case: History) -> Sides:
    """The stored counts, and the extra asks."""
    first, total = case.first, case.total
    return Sides(total[0], total[1], total.passed - first.passed, total.asked - first.asked)


def _in_rounds(case: History, depth: int) -> Sides:
    return Sides(case.first[0], case.first[1], sum(case.in_rounds[:depth]), depth)


def _even(case: History, full_rounds: int) -> Sides:
    """The stored counts, and the asks that every case has had."""
    passed_before, asked_before, passed, asked = case.first
    return Sides(
        passed_before, asked_before, passed + sum(case.in_rounds[:full_rounds]), asked + full_rounds
    )


def _weights(outcomes: list[tuple[float, float, float]], sides: Sides) -> list[float]:
    """How well each pair of rates explains the asks, next to the best single rate."""
    old_passed, old_asked, passed, asked = sides
    old_failed, failed = old_asked - old_passed, asked - passed
    best = _best_fit(old_passed + passed, old_asked + asked)
    logs = (
        old_passed * log(old)
        + old_failed * log(1 - old)
        + passed * log(new)
        + failed * log(1 - new)
        for _, old, new in outcomes
    )
    return [
        weight * exp(max(-200.0, min(200.0, each - best)))
        for (weight, _, _), each in zip(outcomes, logs, strict=True)
    ]


def _best_fit(passed: int, asked: int) -> float:
    return sum(count * log(count / asked) for count in (passed, asked - passed) if count)


@lru_cache(maxsize=1 << 14)
def _fits(sides: Sides) -> tuple[float, tuple[float, ...]]:
    """How well no change explains the asks, and how well each kind of fall does."""
    fallen = {kept: sum(_weights(outcomes, sides)) for kept, outcomes in _OUTCOMES.items()}
    return sum(_weights(_UNCHANGED, sides)), tuple(fallen[fall.kept] for fall in _FALLS)


@lru_cache(maxsize=1 << 14)
def _factors(sides: Sides) -> tuple[float, ...]:
    """Bayes factors of one case's fall. The first is that of a deep one."""
    same, fallen = _fits(sides)
    return tuple(each / same for each in fallen)


def _diluted(ratios: Iterable[float], shares: Iterable[float]) -> tuple[float, ...]:
    return tuple(
        log(1 - share + share * ratio or 1e-300)
        for share, ratio in zip(shares, ratios, strict=True)
    )


@lru_cache(maxsize=1 << 14)
def _mixtures(sides: Sides, shares: tuple[float, ...]) -> tuple[float, ...]:
    return _diluted(_factors(sides), shares)


@lru_cache(maxsize=1 << 14)
def _gains(sides: Sides) -> tuple[float, ...]:
    """What one more pair would tell, if the case fell."""
    gains = {}
    for kept, outcomes in _OUTCOMES.items():
        weights = _weights(outcomes, sides)
        told = ((old - new) ** 2 / (old + new - 2 * old * new) for _, old, new in outcomes)
        gains[kept] = sum(w * t for w, t in zip(weights, told, strict=True)) / sum(weights)
    return tuple(gains[fall.kept] for fall in _FALLS)


@lru_cache(maxsize=1 << 14)
def _won_by_betting(first: Sides, lost: int, won: int) -> tuple[float, ...]:
    """Unless the case fell, a pair that differs is lost no more often than a fair coin says."""
    wealth = {}
    for kept, outcomes in _OUTCOMES.items():
        weights = _weights(outcomes, first)
        stakes = (2 * old * (1 - new) / (old + new - 2 * old * new) for _, old, new in outcomes)
        returns = (stake ** min(lost, 500) * (2 - stake) ** won for stake in stakes)
        wealth[kept] = sum(w * r for w, r in zip(weights, returns, strict=True)) / sum(weights)
    return tuple(wealth[fall.kept] for fall in _FALLS)


@lru_cache(maxsize=1 << 14)
def _bets(first: Sides, lost: int, won: int, shares: tuple[float, ...]) -> tuple[float, ...]:
    """The first asks set the stakes, and are never bet on."""
    staked = (
        share * factor / (1 - share + share * factor)
        for share, factor in zip(shares, _factors(first), strict=True)
    )
    return _diluted(_won_by_betting(first, lost, won), staked)


@lru_cache(maxsize=1 << 14)
def _stored_bets(sides: Sides, shares: tuple[float, ...]) -> tuple[float, ...]:
    """A fall's likelihood over that of the best rates without one (universal inference)."""
    old_passed, old_asked, passed, asked = sides
    scale = 1.0
    if passed * old_asked > old_passed * asked:
        apart = _best_fit(old_passed, old_asked) + _best_fit(passed, asked)
        scale = exp(_best_fit(old_passed + passed, old_asked + asked) - apart)
    return _diluted((fit * scale for fit in _fits(sides)[1]), shares)


@lru_cache(maxsize=1 << 14)
def _dealt(sides: Sides, shares: tuple[float, ...]) -> tuple[float, ...]:
    """Given a case's passes in all, no change deals them out evenly: an exact likelihood ratio."""
    old_passed, old_asked, passed, asked = sides
    passes = old_passed + passed
    ways = comb(old_asked + asked, passes)
    means = [0.0] * len(_FALLS)
    for now in range(max(0, passes - old_asked), min(passes, asked) + 1):
        chance = comb(asked, now) * comb(old_asked, passes - now) / ways
        logs = _mixtures(Sides(passes - now, old_asked, now, asked), shares)
        means = [mean + chance * exp(each) for mean, each in zip(means, logs, strict=True)]
    return tuple(
        each - log(mean) for each, mean in zip(_mixtures(sides, shares), means, strict=True)
    )
