"""The rules on how many results pass, score or err."""

from array import array
from collections import defaultdict
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from math import sqrt

from evalrun.analysis.counting import CaseList, counted, listed, named
from evalrun.core.fragments import defined
from evalrun.core.numbers import exact, limit_of, percent
from evalrun.core.results import CaseRow, Outcome
from evalrun.core.text import plural
from evalrun.gates.full_rounds import Depths, FullRounds
from evalrun.gates.pairing import Before
from evalrun.gates.rule import NOT_ASKED, Judgement, Rule, Sampling, Wanted, status_of, unknowns
from evalrun.gates.tally import Meter, Selected
from evalrun.stats.summaries import mean_and_variance

BEYOND_CHANCE = 2.8  # Standard errors: 1% over the looks that a gate takes.
_REASKS, _MOST_FAILURES = 4, 2  # Of an added case.


class _Rounds(Meter):
    """The extra rounds that a narrow miss gets."""

    def __init__(self) -> None:
        self.depths = Depths()
        self.total = self.variance = 0.0  # The sum of their values; and of each case's variance.
        self.asks = 0
        # Cases that always come out alike are not asked again, but weigh the same in each round.
        self.fixed_total, self.fixed_cases = 0.0, 0

    def value(self, outcome: Outcome) -> float:
        raise NotImplementedError

    def add(self, row: CaseRow, before: Before | None, random: bool) -> None:
        first = []
        for outcome in row.outcomes:
            if outcome.status != "error":
                first.append(self.value(outcome))
        if not first:
            return
        if not random:
            self.fixed_total += sum(first) / len(first)
            self.fixed_cases += 1
            return
        in_rounds = row.extras and [
            *map(self.value, (o for o in row.extras if o.full_round and o.status != "error"))
        ]
        self.depths.positions[len(in_rounds)].append(row.case.position)
        if in_rounds:
            self.total += sum(in_rounds)
            self.asks += len(in_rounds)
            self.variance += mean_and_variance([*first, *in_rounds])[1]


class _PassRounds(_Rounds):
    def value(self, outcome: Outcome) -> float:
        return outcome.status == "pass"


class _ScoreRounds(_Rounds):
    def value(self, outcome: Outcome) -> float:
        return outcome.status == "pass" if outcome.score is None else outcome.score


class _Unscored(Meter):
    def __init__(self) -> None:
        self.passes = self.failures = 0

    def add(self, row: CaseRow, before: Before | None, random: bool) -> None:
        for outcome in row.outcomes:
            if outcome.score is None:
                self.passes += outcome.status == "pass"
                self.failures += outcome.status == "fail"


def _with_rounds(
    seen: Selected,
    limit: Fraction,
    kind: type[_Rounds],
    sums: tuple[float, float],
    say: Callable[[float, int, Fraction, Fraction], str],
) -> Judgement:
    """A mean whose sum is between `sums`. A miss within chance is judged on more rounds."""
    meters, (low, high), total = seen.meters(kind), sums, seen.total
    rounds = FullRounds(meter.depths for meter in meters)
    second_look = _mean(high, total, limit) < limit < 1 and rounds.cases > 0
    spread = float(limit * (1 - limit)) * total  # No values from 0 to 1 with that mean vary more.
    if second_look and rounds.done:
        more = sum(m.total + m.fixed_total * rounds.done for m in meters)
        low, high = low + more, high + more
        total += sum(m.asks + m.fixed_cases * rounds.done for m in meters)
        spread = (sum(m.variance for m in meters) + 0.25) * total / seen.cases
    worst, best = _mean(low, total, limit), _mean(high, total, limit)
    status = status_of(worst_holds=worst >= limit, best_holds=best >= limit)
    reason = f"{say(low, total, worst, best)}; the minimum is {limit_of(percent, limit)}."
    if not second_look:
        return Judgement(status, float(worst), reason + unknowns(seen, status))
    if rounds.done:
        reason += f" A narrow miss got {plural(rounds.done, 'more round')}, counted here."
    depth, repeats = rounds.begun, max(1, round(seen.total / seen.cases))
    by_chance = float(limit) * total - high < BEYOND_CHANCE * sqrt(spread)
    if status == "fail" and by_chance and rounds.done == depth < rounds.most - 1:
        depth = max(repeats, min(2 * depth + repeats, rounds.most - 1))
    if wanted := rounds.up_to(depth, guarded=seen.passed >= 3):
        reason += " That may be chance." + NOT_ASKED + unknowns(seen, "undecided")
        return Judgement("undecided", float(worst), reason, wanted=() if seen.missing else wanted)
    return Judgement(status, float(worst), reason + unknowns(seen, status))


def _mean(total: float, count: int, limit: Fraction) -> Fraction:
    """Scores are floats, so a mean that misses the limit only by their rounding meets it."""
    if total == int(total):
        return Fraction(int(total), count)
    return limit if abs(total / count - limit) < 1e-10 else exact(total / count)


def min_pass_rate(seen: Selected, limit: Fraction) -> Judgement:
    def say(passed: float, total: int, worst: Fraction, best: Fraction) -> str:
        return f"{passed:,.0f} of {total:,} passed ({percent(worst, limit)})"

    return _with_rounds(seen, limit, _PassRounds, (seen.passed, seen.passed + seen.unknown), say)


def min_score(seen: Selected, limit: Fraction) -> Judgement:
    passes = sum(meter.passes for meter in seen.meters(_Unscored))
    failures = sum(meter.failures for meter in seen.meters(_Unscored))

    def say(_: float, total: int, worst: Fraction, best: Fraction) -> str:
        mean = percent(worst, limit)
        mean = f"between {mean} and {percent(best, limit)}" if worst < best else mean
        return f"The mean score of {plural(total, 'result')} is {mean}"

    sums = seen.score - passes, seen.score + failures + seen.unknown
    judged = _with_rounds(seen, limit, _ScoreRounds, sums, say)
    if unscored := passes + failures:
        note = f" An errored check leaves {plural(unscored, 'result')} without a score."
        return judged._replace(reason=judged.reason + note)
    return judged


def min_case_pass_rate(seen: Selected, limit: Fraction) -> Judgement:
    below = [each for each in seen.groups if each.passed + each.unknown < limit * each.asked]
    lowest = min(below or seen.groups, key=lambda each: Fraction(each.passed, each.asked))
    worst = Fraction(lowest.passed, lowest.asked)
    status = status_of(worst_holds=worst >= limit, best_holds=not below)
    cases = listed(each.cases for each in below)
    reason = (
        f"The weakest case passed {lowest.passed:,} of {lowest.asked:,} "
        f"({percent(worst, limit)}); the minimum is {limit_of(percent, limit)}."
    )
    if below:
        reason += f" Below it: {named(cases)}."
    return Judgement(status, float(worst), reason + unknowns(seen, status), cases)


def max_error_rate(seen: Selected, limit: Fraction) -> Judgement:
    """Never fails: an outage says nothing about quality."""
    rate = Fraction(seen.unknown, seen.total)
    reason = (
        f"{seen.unknown:,} of {seen.total:,} had no grade ({percent(rate, limit)}); "
        f"the maximum is {limit_of(percent, limit)}."
    )
    if seen.missing:
        reason += f" That counts {plural(seen.missing, 'missing result')}."
    return Judgement("pass" if rate <= limit else "undecided", float(rate), reason)


class _Added(Meter):
    def __init__(self) -> None:
        self.failing, self.flaky = CaseList(), CaseList()
        self.lacking: defaultdict[int, array[int]] = defaultdict(lambda: array("I"))

    def add(self, row: CaseRow, before: Before | None, random: bool) -> None:
        if failures := sum(each.status == "fail" for each in row.outcomes):
            again = [each.status for each in row.extras if each.status != "error"][:_REASKS]
            if not random or failures + again.count("fail") > _MOST_FAILURES:
                self.failing.add(row.case.position, row.case.id)
            elif len(again) < _REASKS:
                self.lacking[_REASKS - len(again)].append(row.case.position)
            else:
                self.flaky.add(row.case.position, row.case.id)


def _added_must_pass(seen: Selected, limit: Fraction) -> Judgement:
    meters = seen.meters(_Added)
    failing, flaky = listed(m.failing for m in meters), listed(m.flaky for m in meters)
    wanted = [Wanted("again", at, times) for m in meters for times, at in m.lacking.items()]
    status = status_of(
        worst_holds=not (failing.count or wanted or seen.unknown), best_holds=not failing.count
    )
    rate = Fraction(seen.passed, seen.total)
    reason = f"{seen.passed:,} of {seen.total:,} passed ({percent(rate, limit)})."
    if flaky.count:
        reason += f" Flaky, as most of {_REASKS} more asks passed: {named(flaky)}."
    if failing.count:
        reason += f" By default, added cases must pass: {named(failing)}."
    elif wanted:
        reason += NOT_ASKED
    return Judgement(status, float(rate), reason + unknowns(seen, status), failing, wanted=wanted)


def _passes(row: CaseRow, limit: float) -> tuple[float, int, int]:
    (passed, _, errors, missing), _ = counted(row)
    return passed, errors, errors + missing


def _grades(row: CaseRow, limit: float) -> tuple[float, int, int]:
    (passed, failed, errors, missing), _ = counted(row)
    return passed + failed, errors, errors + missing


def _scores(row: CaseRow, limit: float) -> tuple[float, int, int]:
    scores = [o.score for o in row.outcomes if o.status != "error" and o.score is not None]
    return sum(scores), sum(o.status == "error" for o in row.outcomes), row.repeats - len(scores)


def _at_least(what: str, mean: float, unknown: float, limit: float) -> tuple[float, str]:
    return mean, f"{what} is {percent(mean, limit)}; the minimum is {limit_of(percent, limit)}"


def _error_rate(mean: float, unknown: float, limit: float) -> tuple[float, str]:
    most = limit_of(percent, limit)
    return unknown, f"the error rate is {percent(unknown, limit)}; the maximum is {most}"


RULES = {
    "min_pass_rate": Rule(
        defined("rate", "Fails when the pass rate is below this."),
        min_pass_rate,
        meters=(_PassRounds,),
        lifts="must pass",
        blames="failures",
        sampling=Sampling(float, _passes, partial(_at_least, "the pass rate"), second_look=True),
    ),
    "min_score": Rule(
        defined("rate", "Fails when the mean score is below this."),
        min_score,
        meters=(_ScoreRounds, _Unscored),
        lifts="must pass",
        blames="failures",
        needs_scores=True,
        sampling=Sampling(float, _scores, partial(_at_least, "the mean score"), second_look=True),
    ),
    "min_case_pass_rate": Rule(
        defined("rate", "Fails when some case passes a smaller share of its repeats."),
        min_case_pass_rate,
        lifts="must pass",
        blames="listed",
    ),
    "max_error_rate": Rule(
        defined(
            "rate",
            "Errors up to this share are left out of the other gates. Above it they are undecided.",
        ),
        max_error_rate,
        quality=False,
        tolerates_errors=True,
        sampling=Sampling(lambda limit: 1 - limit, _grades, _error_rate),
    ),
}


def _must_pass(seen: Selected, limit: Fraction) -> Judgement:
    status = status_of(worst_holds=seen.passed == seen.total, best_holds=not seen.failed)
    rate = Fraction(seen.passed, seen.total)
    reason = f"{seen.passed:,} of {seen.total:,} passed ({percent(rate, limit)}); "
    reason += "the minimum is 100%." + unknowns(seen, status)
    if status == "fail":
        reason += " By default, cases with no min_* threshold must pass."
    return Judgement(status, float(rate), reason)


# The default `min_pass_rate`: with no other side, and for a case that the other side lacks.
MUST_PASS = RULES["min_pass_rate"]._replace(judge=_must_pass, meters=())
ADDED_MUST_PASS = MUST_PASS._replace(judge=_added_must_pass, meters=(_Added,), sampling=None)
