"""`max_p95_latency`."""

from array import array
from fractions import Fraction
from itertools import chain

from evalrun.core.fragments import defined
from evalrun.core.numbers import exact, limit_of, percent, seconds
from evalrun.core.results import CaseRow
from evalrun.core.text import plural
from evalrun.gates.pairing import Before
from evalrun.gates.rule import Judgement, Rule, Sampling, status_of
from evalrun.gates.tally import Meter, Selected
from evalrun.stats.summaries import percentile, rank


class Latencies(Meter):
    def __init__(self) -> None:
        self.times = array("d")
        self.untimed = self.untimed_errors = 0

    def add(self, row: CaseRow, before: Before | None, random: bool) -> None:
        for outcome in row.outcomes:
            if outcome.latency is not None:
                self.times.append(outcome.latency)
            elif outcome.status == "error":
                self.untimed_errors += 1
            else:
                self.untimed += 1


def max_p95_latency(seen: Selected, limit: Fraction) -> Judgement:
    times = sorted(chain.from_iterable(meter.times for meter in seen.meters(Latencies)))
    untimed = seen.missing + sum(
        meter.untimed + (0 if excused else meter.untimed_errors)
        for meter, excused in seen.excusing(Latencies)
    )
    observed = percentile(times, 95)
    if observed is None:
        return Judgement("undecided", None, "No result has a latency.")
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
        reason += f" {plural(untimed, 'result')} with no latency {effect} change the verdict."
    return Judgement(status, observed, reason)


def _quick(row: CaseRow, limit: float) -> tuple[float, int, int]:
    times = [each.latency for each in row.outcomes if each.latency is not None]
    errors = sum(each.latency is None and each.status == "error" for each in row.outcomes)
    return sum(time <= limit for time in times), errors, row.repeats - len(times)


def _described(quick: float, unknown: float, limit: float) -> tuple[None, str]:
    slower, most = percent(1 - quick - unknown, 0.05), limit_of(seconds, limit)
    return None, f"the share of slower answers is {slower}; 5% may take over {most}"


RULES = {
    "max_p95_latency": Rule(
        defined("duration", "Fails when the 95th percentile of latency is above this."),
        max_p95_latency,
        meters=(Latencies,),
        quality=False,
        sampling=Sampling(lambda _: 0.95, _quick, _described),
    )
}
