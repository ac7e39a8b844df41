"""`max_cost`."""

from fractions import Fraction

from evalrun.core.fragments import defined
from evalrun.core.numbers import dollars, exact, limit_of
from evalrun.core.results import CaseRow
from evalrun.core.text import plural
from evalrun.gates.pairing import Before
from evalrun.gates.rule import Judgement, Rule, status_of, unknowns
from evalrun.gates.tally import Meter, Selected


class Costs(Meter):
    def __init__(self) -> None:
        self.cost = 0.0
        self.unpriced = self.cached = 0

    def add(self, row: CaseRow, before: Before | None, random: bool) -> None:
        for outcome in row.outcomes:
            reused = outcome.reused_judge_cost, outcome.reused_user_cost
            costs = outcome.target_cost, outcome.judge_cost, outcome.user_cost, *reused
            self.cost += sum(filter(None, costs))
            self.unpriced += None in costs
            self.cached += outcome.cached or reused != (0, 0)


def max_cost(seen: Selected, limit: Fraction) -> Judgement:
    meters = seen.meters(Costs)
    cost = exact(float(f"{sum(meter.cost for meter in meters):.10g}"))
    unpriced = sum(meter.unpriced for meter in meters)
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
    if cached := sum(meter.cached for meter in meters):
        reason += f" That counts {plural(cached, 'cached answer')} as if bought again."
    return Judgement(status, None if unpriced else float(cost), reason + unknowns(seen, status))


RULES = {
    "max_cost": Rule(
        defined("dollars", "Fails when the cost is above this."),
        max_cost,
        meters=(Costs,),
        quality=False,
    )
}
