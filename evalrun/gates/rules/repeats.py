"""The rules on k asks of a case: that one of them passes, or that all do."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial

from evalrun.core.errors import Mistake
from evalrun.core.fragments import defined, mapping, typed
from evalrun.core.numbers import exact, limit_of, percent
from evalrun.core.results import CaseRow
from evalrun.core.text import plural
from evalrun.gates.pairing import Before
from evalrun.gates.rule import Judgement, Rule, status_of, unknowns
from evalrun.gates.tally import Meter, Selected
from evalrun.stats.summaries import pass_all_k, pass_at_k

Estimator = Callable[[int, int, int], float]


class _Repeats(Meter):
    repeats = 0

    def add(self, row: CaseRow, before: Before | None, random: bool) -> None:
        self.repeats = row.repeats


def _misfit(seen: Selected, filtered: bool) -> Mistake | None:
    k, repeats = seen.threshold.k, max(meter.repeats for meter in seen.meters(_Repeats))
    if k <= repeats:
        return None
    message = f"k is {k}, but a case is asked {plural(repeats, 'time')}"
    return Mistake(message, seen.threshold.place, f"give the suite repeats: {k} or more")


def _judge(estimator: Estimator, name: str, seen: Selected, limit: Fraction) -> Judgement:
    k = seen.threshold.k
    groups = [each for each in seen.groups if each.asked >= k]
    if not (cases := sum(each.cases.count for each in groups)):
        return Judgement("undecided", None, f"No case has {k} graded results.")
    worst, best = (
        exact(
            sum(estimator(g.passed + g.unknown * lucky, g.asked, k) * g.cases.count for g in groups)
            / cases
        )
        for lucky in (False, True)
    )
    status = status_of(worst_holds=worst >= limit, best_holds=best >= limit)
    reason = (
        f"Over {plural(cases, 'case')}, {name}{k} is {percent(worst, limit)}; "
        f"the minimum is {limit_of(percent, limit)}.{unknowns(seen, status)}"
    )
    if cases < seen.cases:
        reason += f" With them go {plural(seen.cases - cases, 'case')} with fewer than {k} grades."
    return Judgement(status, float(worst), reason)


def _rule(estimator: Estimator, name: str, passing: str) -> Rule:
    value = mapping(
        "k",
        "rate",
        k=typed("integer", "How many asks, up to the suite's repeats.", minimum=1),
        rate=defined("rate", "The least chance, as a mean over the cases."),
    )
    return Rule(
        {"description": f"Fails when the chance that {passing} is below the rate.", **value},
        partial(_judge, estimator, name),
        meters=(_Repeats,),
        lifts="must pass",
        blames="failures",
        misfit=_misfit,
    )


RULES = {
    "min_pass_at_k": _rule(pass_at_k, "pass@", "at least one of k asks of a case passes"),
    "min_pass_all_k": _rule(pass_all_k, "pass^", "all of k asks of a case pass"),
}
