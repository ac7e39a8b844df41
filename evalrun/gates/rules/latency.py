"""The rules on the 95th percentile of a time: to the whole answer, or to its first token."""

from array import array
from fractions import Fraction
from functools import partial
from itertools import chain

from evalrun.core.fragments import defined
from evalrun.core.numbers import exact, limit_of, percent, seconds
from evalrun.core.results import CaseRow
from evalrun.core.text import plural
from evalrun.gates.pairing import Before
from evalrun.gates.rule import Judgement, Rule, Sampling, status_of
from evalrun.gates.tally import Meter, Selected
from evalrun.stats.summaries import percentile, rank


class _Latencies(Meter):
    field = "latency"  # Of an Outcome.
    if_none = "No result has a latency."

    def __init__(self) -> None:
        self.times = array("d")
        self.untimed = self.untimed_errors = 0

    def add(self, row: CaseRow, before: Before | None, random: bool) -> None:
        for outcome in row.outcomes:
            if (time := getattr(outcome, self.field)) is not None:
                self.times.append(time)
            elif outcome.status == "error":
                self.untimed_errors += 1
            else:
                self.untimed += 1


class _FirstTokens(_Latencies):
    field = "first_token"
    if_none = "No result has a time to its first token: a target needs stream: true for that."


def _judge(kind: type[_Latencies], seen: Selected, limit: Fraction) -> Judgement:
    times = sorted(chain.from_iterable(meter.times for meter in seen.meters(kind)))
    untimed = seen.missing + sum(
        meter.untimed + (0 if excused else meter.untimed_errors)
        for meter, excused in seen.excusing(kind)
    )
    observed = percentile(times, 95)
    if observed is None:
        return Judgement("undecided", None, kind.if_none)
    at = rank(len(times) + untimed, 95) - 1
    status = status_of(
        worst_holds=at < len(times) and exact(times[at]) <= limit,
        best_holds=at < untimed or exact(times[at - untimed]) <= limit,
    )
    reason = (
        f"The 95th percentile of {plural(len(times), 'answer')} is {seconds(observed, limit)}; "
        f"the maximum is {limit_of(seconds, limit)}."
    )
    if untimed:
        effect = "could" if status == "undecided" else "cannot"
        what = kind.field.replace("_", " ")
        reason += f" {plural(untimed, 'result')} with no {what} {effect} change the verdict."
    return Judgement(status, observed, reason)


def _quick(field: str, row: CaseRow, limit: float) -> tuple[float, int, int]:
    times = [time for each in row.outcomes if (time := getattr(each, field)) is not None]
    errors = sum(getattr(each, field) is None and each.status == "error" for each in row.outcomes)
    return sum(time <= limit for time in times), errors, row.repeats - len(times)


def _described(quick: float, unknown: float, limit: float) -> tuple[None, str]:
    slower, most = percent(1 - quick - unknown, 0.05), limit_of(seconds, limit)
    return None, f"the share of slower answers is {slower}; 5% may take over {most}"


def _rule(kind: type[_Latencies], time: str) -> Rule:
    return Rule(
        defined("duration", f"Fails when the 95th percentile of {time} is above this."),
        partial(_judge, kind),
        meters=(kind,),
        quality=False,
        sampling=Sampling(lambda _: 0.95, partial(_quick, kind.field), _described),
    )


RULES = {
    "max_p95_latency": _rule(_Latencies, "latency"),
    "max_p95_first_token": _rule(_FirstTokens, "the time to the first token"),
}
