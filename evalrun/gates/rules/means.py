"""The rules that compare a mean over cases with the other side's, gains and losses together.

The ordinary asks can only raise a suspicion. It is settled on fresh rounds of every case, in
which an old version is asked at the same moment.
"""

from array import array
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import partial
from math import sqrt
from typing import NamedTuple

from evalrun.core.fragments import Fragment, defined, either, reference
from evalrun.core.numbers import dollars, limit_of, percent, seconds
from evalrun.core.results import CaseRow, Outcome
from evalrun.core.text import plural
from evalrun.gates.full_rounds import Depths, FullRounds
from evalrun.gates.pairing import Before
from evalrun.gates.rule import NOT_ASKED, Judgement, Rule, Wanted, unknowns
from evalrun.gates.tally import Meter, Selected
from evalrun.stats.paired import Gap, Mean, standard_errors_for
from evalrun.stats.summaries import mean_and_variance

_LOOKS = 5  # Rounds double, so a gate is looked at about this often.
_HOPELESS = 0.4  # Standard errors over the limit, for the root of the number of rounds.
_LEAST_DELAY = 0.01  # Seconds. A smaller rise is the machine's doing.


class _Means(Meter):
    def __init__(self) -> None:
        self.first, self.in_rounds, self.depths = Gap(), Gap(), Depths()
        self.lacking_old = array("I")
        self.old_errors = self.unmeasured = 0
        self.live = False

    def value(self, outcome: Outcome) -> float | None:
        raise NotImplementedError

    def stored(self, before: Before) -> float | None:
        raise NotImplementedError

    def stored_variance(self, mean: float, now: Mean) -> float:
        """Of one ask. The baseline keeps none, so today's stands in."""
        return now.variance

    def add(self, row: CaseRow, before: Before | None, random: bool) -> None:
        if before is None or all(each.status == "error" for each in row.outcomes):
            return
        self.live = live = before.record is None
        old = [each for each in row.old if each.repeat < row.repeats]
        if live and all(each.status == "error" for each in old):
            self.lacking_old.append(row.case.position)
            self.old_errors += bool(old)
            return
        now = self._mean(row.outcomes)
        then = now and (self._mean(old) if live else self._recorded(before, now))
        if now is None or then is None:
            self.unmeasured += 1
            return
        self.first.add(then, now)
        if not random:
            self.in_rounds.add(then, now, exact=True)
            return
        olds = {each.repeat: each for each in row.old if each.counts}
        in_rounds = [
            o for o in row.extras if o.full_round and o.counts and (o.repeat in olds or not live)
        ]
        self.depths.positions[len(in_rounds)].append(row.case.position)
        if in_rounds:
            now = self._mean(in_rounds)
            then = self._mean(olds[o.repeat] for o in in_rounds) if live else then
            if now and then:
                self.in_rounds.add(then, now)
            else:
                self.unmeasured += 1

    def _mean(self, outcomes: Iterable[Outcome]) -> Mean | None:
        values = [self.value(each) for each in outcomes if each.status != "error"]
        known = [value for value in values if value is not None]
        return Mean(*mean_and_variance(known), len(known)) if known and known == values else None

    def _recorded(self, before: Before, now: Mean) -> Mean | None:
        mean = self.stored(before) if before.asked else None
        return None if mean is None else Mean(mean, self.stored_variance(mean, now), before.asked)


class _Failures(_Means):
    def value(self, outcome: Outcome) -> float:
        return outcome.status == "fail"

    def stored(self, before: Before) -> float:
        return 1 - before.passed / before.asked

    def stored_variance(self, mean: float, now: Mean) -> float:
        return max(mean * (1 - mean), now.variance)


class _Dollars(_Means):
    def value(self, outcome: Outcome) -> float | None:
        return outcome.target_cost

    def stored(self, before: Before) -> float | None:
        return before.record.cost if before.record else None


class _Tokens(_Means):
    def value(self, outcome: Outcome) -> float | None:
        return outcome.tokens

    def stored(self, before: Before) -> float | None:
        return before.record.tokens if before.record else None


class _Seconds(_Means):
    def value(self, outcome: Outcome) -> float | None:
        return outcome.latency

    def stored(self, before: Before) -> float | None:
        return before.record.latency if before.record else None


class _Limit(NamedTuple):
    """The most that the mean may be: `scale` times the old one, plus `shift`."""

    scale: float
    shift: float
    say: Callable[[float, float], tuple[float | None, str]]  # From the two means.
    unknown: str


def _judge(seen: Selected, kind: type[_Means], limit: _Limit) -> Judgement:
    meters = seen.meters(kind)
    live, rounds = any(m.live for m in meters), FullRounds(m.depths for m in meters)
    wanted: Sequence[Wanted] = [Wanted("old", m.lacking_old) for m in meters if m.lacking_old]
    lacking = sum(len(m.lacking_old) - m.old_errors * ok for m, ok in seen.excusing(kind))
    first = sum((meter.first for meter in meters), Gap())
    if unmeasured := sum(meter.unmeasured for meter in meters):
        mend = "" if live else " If the baseline lacks it, run `evalrun baseline save`."
        reason = f"For {plural(unmeasured, 'case')}, {limit.unknown}.{mend}"
        return Judgement("undecided", None, reason)
    if lacking or not first.cases:
        reason = f"The old version gave no grade for {plural(lacking or seen.cases, 'case')}."
        return Judgement("undecided", None, reason, wanted=wanted)
    gap, verdict, depth = first, "", 0
    if first.excess(limit.scale, limit.shift) > 0:
        depth = max(1, rounds.begun)
        if rounds.done == depth or not rounds.cases:
            gap = sum((meter.in_rounds for meter in meters), Gap())
            over = gap.standard_errors(limit.scale, limit.shift)
            if over >= standard_errors_for(seen.alpha / _LOOKS):
                verdict = "fail"
            elif (
                rounds.cases and depth < 2 * rounds.most and _is_promising(first, gap, depth, limit)
            ):
                depth *= 2
    value, reason = limit.say(gap.before / gap.cases, gap.now / gap.cases)
    if more := rounds.up_to(depth, paired=live, guarded=seen.passed >= 3):
        wanted = [*wanted, *(() if seen.missing else more)]
        return Judgement("undecided", value, reason + NOT_ASKED, wanted=wanted)
    if gap is not first and rounds.cases:
        over_limit = not verdict and gap.excess(limit.scale, limit.shift) > 0
        reason += f" That is of {plural(rounds.done, 'more round')}"
        reason += ", and may be chance." if over_limit else "."
    # A result without a grade may have failed, and may have taken anything.
    open_ended = kind is not _Failures or (
        gap.excess(limit.scale, limit.shift) + seen.unknown * seen.cases / seen.total > 0
    )
    if verdict and not seen.missing:
        return Judgement("fail", value, reason + unknowns(seen, "fail"))
    if seen.unknown and open_ended:
        return Judgement("undecided", value, reason + unknowns(seen, "undecided"), wanted=wanted)
    return Judgement("pass", value, reason + unknowns(seen, "pass"), wanted=wanted)


def _is_promising(first: Gap, in_rounds: Gap, depth: int, limit: _Limit) -> bool:
    """Whether more rounds might yet prove a rise. One round alone is too noisy to say."""
    if depth == 1:
        return (first + in_rounds).excess(limit.scale, limit.shift) > 0
    return in_rounds.standard_errors(limit.scale, limit.shift) > _HOPELESS * sqrt(depth)


def max_net_drop(seen: Selected, limit: Fraction) -> Judgement:
    def say(before: float, now: float) -> tuple[float, str]:
        drop = now - before
        moved = f"fell by {percent(drop, limit)}" if drop > 0 else f"rose by {percent(-drop)}"
        return drop, (
            f"The pass rate {moved if abs(drop) > 1e-9 else 'is unchanged'}, from "
            f"{percent(1 - before)} to {percent(1 - now)}; the most it may fall is "
            f"{limit_of(percent, limit)}."
        )

    return _judge(seen, _Failures, _Limit(1, float(limit), say, "the baseline has no grade"))


def _rise(
    what: str, show: Callable[[float], str], limit: Fraction, before: float, now: float
) -> tuple[float | None, str]:
    rise = now / before - 1 if before else None if now else 0.0
    moved = "" if not rise else f" ({'up' if rise > 0 else 'down'} {percent(abs(rise), limit)})"
    return rise, (
        f"A case's mean {what} went from {show(before)} to {show(now)}{moved}; "
        f"the most it may rise is {limit_of(percent, limit)}."
    )


def max_cost_increase(seen: Selected, limit: Fraction) -> Judgement:
    """In dollars where every case has a price, else in tokens."""
    priced = seen.meters(_Dollars)
    counted = not any(meter.unmeasured for meter in seen.meters(_Tokens))
    free = not any(meter.first.before or meter.first.now for meter in priced)
    kind, say = _Dollars, partial(_rise, "cost", dollars, limit)
    if any(meter.unmeasured for meter in priced) or (free and counted):
        say = partial(_rise, "count of tokens", "{:,.0f}".format, limit)
        kind = _Tokens  # type: ignore[assignment]
    unknown = "neither cost nor tokens are known on both sides"
    return _judge(seen, kind, _Limit(1 + float(limit), 0, say, unknown))


def max_latency_increase(seen: Selected, limit: Fraction) -> Judgement:
    say, unknown = partial(_rise, "latency", seconds, limit), "no latency is known on both sides"
    return _judge(seen, _Seconds, _Limit(1 + float(limit), _LEAST_DELAY, say, unknown))


def _increase(what: str) -> Fragment:
    description = f"Fails when a case's mean {what} rose by more than this, beyond chance."
    over_100 = {"type": "string", "pattern": r"^\d{3,4}(\.\d+)? ?%$"}
    return either(description, reference("rate"), over_100)


RULES = {
    "max_net_drop": Rule(
        defined(
            "rate",
            "Fails when the pass rate, gains and losses together, fell by more than this, "
            "beyond chance.",
        ),
        max_net_drop,
        meters=(_Failures,),
        compares=True,
        asks_all_old=True,
        lifts="no regression",
        blames="failures",
    ),
    "max_cost_increase": Rule(
        _increase("cost (or tokens, where unpriced)"),
        max_cost_increase,
        meters=(_Dollars, _Tokens),
        compares=True,
        asks_all_old=True,
        quality=False,
        records=("cost", "tokens"),
    ),
    "max_latency_increase": Rule(
        _increase("latency"),
        max_latency_increase,
        meters=(_Seconds,),
        compares=True,
        asks_all_old=True,
        quality=False,
        records=("latency",),
    ),
}
