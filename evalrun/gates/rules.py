"""The rules that need no baseline.

Each is judged twice, with every unknown result at its worst and at its best. It holds only if
the worst holds, and fails only if the best fails.
"""

from fractions import Fraction
from itertools import chain
from typing import NamedTuple

from evalrun.analysis.counting import listed, named
from evalrun.analysis.records import Cases, GateStatus
from evalrun.core.numbers import dollars, exact, limit_of, percent, seconds
from evalrun.core.text import plural
from evalrun.gates.evidence import Evidence
from evalrun.stats.summaries import percentile, rank


class Finding(NamedTuple):
    status: GateStatus
    value: float | None
    reason: str
    cases: Cases = Cases()


def status_of(*, worst_holds: bool, best_holds: bool) -> GateStatus:
    return "pass" if worst_holds else "undecided" if best_holds else "fail"


def min_pass_rate(seen: Evidence, limit: Fraction) -> Finding:
    worst = Fraction(seen.passed, seen.total)
    best = Fraction(seen.passed + seen.unknown, seen.total)
    status = status_of(worst_holds=worst >= limit, best_holds=best >= limit)
    reason = (
        f"{seen.passed:,} of {seen.total:,} passed ({percent(worst, limit)}); "
        f"the minimum is {limit_of(percent, limit)}."
    )
    return Finding(status, float(worst), reason + unknowns(seen, status))


def min_score(seen: Evidence, limit: Fraction) -> Finding:
    total = sum(tally.score for tally, _ in seen.tallies)
    passes = sum(tally.unscored_passes for tally, _ in seen.tallies)
    failures = sum(tally.unscored_failures for tally, _ in seen.tallies)
    worst = _mean(total - passes, seen.total, limit)
    best = _mean(total + failures + seen.unknown, seen.total, limit)
    status = status_of(worst_holds=worst >= limit, best_holds=best >= limit)
    mean = percent(worst, limit)
    if worst < best:
        mean = f"between {mean} and {percent(best, limit)}"
    reason = (
        f"The mean score of {plural(seen.total, 'result')} is {mean}; "
        f"the minimum is {limit_of(percent, limit)}."
    )
    if unscored := passes + failures:
        reason += f" An errored check leaves {plural(unscored, 'result')} without a score."
    return Finding(status, float(worst), reason + unknowns(seen, status))


def min_case_pass_rate(seen: Evidence, limit: Fraction) -> Finding:
    below = [each for each in seen.alike if each.passed + each.unknown < limit * each.asked]
    lowest = min(below or seen.alike, key=lambda each: Fraction(each.passed, each.asked))
    worst = Fraction(lowest.passed, lowest.asked)
    status = status_of(worst_holds=worst >= limit, best_holds=not below)
    cases = listed(each.cases for each in below)
    reason = (
        f"The weakest case passed {lowest.passed:,} of {lowest.asked:,} "
        f"({percent(worst, limit)}); the minimum is {limit_of(percent, limit)}."
    )
    if below:
        reason += f" Below it: {named(cases)}."
    return Finding(status, float(worst), reason + unknowns(seen, status), cases)


def max_error_rate(seen: Evidence, limit: Fraction) -> Finding:
    """Never fails: an outage says nothing about quality."""
    rate = Fraction(seen.unknown, seen.total)
    reason = (
        f"{seen.unknown:,} of {seen.total:,} had no grade ({percent(rate, limit)}); "
        f"the maximum is {limit_of(percent, limit)}."
    )
    if seen.missing:
        reason += f" That counts {plural(seen.missing, 'missing result')}."
    return Finding("pass" if rate <= limit else "undecided", float(rate), reason)


def max_p95_latency(seen: Evidence, limit: Fraction) -> Finding:
    times = sorted(chain.from_iterable(tally.latencies for tally, _ in seen.tallies))
    untimed = seen.missing + sum(
        tally.untimed + (0 if excused else tally.untimed_errors) for tally, excused in seen.tallies
    )
    observed = percentile(times, 95)
    if observed is None:
        return Finding("undecided", None, "No result has a latency.")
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
    return Finding(status, observed, reason)


def max_cost(seen: Evidence, limit: Fraction) -> Finding:
    tallies = [tally for tally, _ in seen.tallies]
    cost = exact(float(f"{sum(tally.cost for tally in tallies):.10g}"))
    unpriced = sum(tally.unpriced for tally in tallies)
    # A result without a grade might have cost any amount, had it been answered and judged.
    known = not unpriced and not seen.unknown
    status = status_of(worst_holds=known and cost <= limit, best_holds=cost <= limit)
    amount = dollars(cost, limit) if known else f"at least {dollars(cost, limit)}"
    reason = (
        f"The cost is {amount if cost or known else 'unknown'}; "
        f"the maximum is {limit_of(dollars, limit)}."
    )
    if unpriced:
        reason += (
            f" No cost is known for {plural(unpriced, 'result')}: "
            "that takes token counts and a `price`."
        )
    if cached := sum(tally.cached for tally in tallies):
        reason += f" That counts {plural(cached, 'cached answer')} as if bought again."
    return Finding(status, None if unpriced else float(cost), reason + unknowns(seen, status))


def unknowns(seen: Evidence, status: GateStatus) -> str:
    """Sentences on the results that have no grade, if there are any."""
    text = ""
    if seen.unknown:
        effect = "could" if status == "undecided" else "cannot"
        text += f" {ungraded(seen.errors, seen.missing)} {effect} change the verdict."
    if seen.excused:
        text += f" max_error_rate leaves out {plural(seen.excused, 'error')}."
    return text


def ungraded(errors: int, missing: int) -> str:
    parts = ((errors, "error"), (missing, "missing result"))
    return " and ".join(plural(count, noun) for count, noun in parts if count)


def _mean(total: float, count: int, limit: Fraction) -> Fraction:
    """Scores are floats, so a mean that misses the limit only by their rounding meets it."""
    mean = total / count
    return limit if abs(mean - limit) < 1e-10 else exact(mean)


RULES = {
    "min_pass_rate": min_pass_rate,
    "min_score": min_score,
    "min_case_pass_rate": min_case_pass_rate,
    "max_error_rate": max_error_rate,
    "max_p95_latency": max_p95_latency,
    "max_cost": max_cost,
}
