"""Setting a case beside its record in the baseline."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from evalrun.analysis.counting import narrowed
from evalrun.analysis.selecting import REGRESSION_RULES, Rules, applying, suites_and_targets
from evalrun.core.baselines import Baseline, BaselineCase, BaselineCheck
from evalrun.core.plan import Threshold
from evalrun.core.results import CaseInfo, CaseRow, Run
from evalrun.stats.confirmation import failures_needed
from evalrun.stats.paired import FALSE_ALARMS

Standing = Literal[
    "clear",  # It passed now, or was not stable then.
    "flaky",  # Stable then; it failed now, but passed a re-ask.
    "rerouted",  # Stable then; it failed now, served by another combo member.
    "suspect",  # Stable then, with no pass now, but too few failures to be sure.
    "confirmed",
    "regraded",  # Its checks or judge changed.
    "ungraded",  # It may have been stable, but the baseline holds no grade for it.
]


class Pairing(Struct, frozen=True):
    """The baseline's side of one suite and target."""

    target: str  # The baseline's name for it.
    cases: Mapping[str, BaselineCase]
    failures_needed: int
    settled: bool  # Whether the baseline knows which cases are stable.

    def before(self, case: CaseInfo) -> BaselineCase | None:
        """None for a case that is new, or that asks something else under an old id."""
        before = self.cases.get(case.id)
        return before if before and before.input_hash == case.input_hash else None

    def standing(
        self, row: CaseRow, before: BaselineCase, record: BaselineCase | BaselineCheck
    ) -> Standing:
        """For a named check, `row` is narrowed to it and `record` is its own."""
        if before.grading_hash != row.case.grading_hash:
            return "regraded"
        failures = 0
        for outcome in row.outcomes:
            if outcome.status == "pass":
                return "clear"
            failures += outcome.status == "fail"
        if not record.stable:
            return "ungraded" if self.settled and not record.asked else "clear"
        if not failures:
            return "suspect"
        graded = [each for each in (*row.outcomes, *row.extras) if each.status != "error"]
        if any(each.status == "pass" for each in graded):
            return "flaky"
        members = before.served_by
        if members and any(each.served_by and each.served_by not in members for each in graded):
            return "rerouted"
        return "confirmed" if len(graded) >= self.failures_needed else "suspect"


def record_of(before: BaselineCase, check: str) -> BaselineCase | BaselineCheck | None:
    return next((each for each in before.checks if each.name == check), None) if check else before


def pair_up(
    run: Run, thresholds: Sequence[Threshold], baseline: Baseline | None
) -> dict[tuple[str, str], Pairing]:
    """A pairing for every suite and target of the run; it is empty where the baseline has none."""
    if baseline is None:
        return {}
    checks = {each.check for each in thresholds if each.rule in REGRESSION_RULES}
    # Counted over the whole baseline, so that filters and shards ask equally often.
    unstable = sum(
        (not case.stable) + sum(not each.stable for each in case.checks if each.name in checks)
        for cases in baseline.cases.values()
        for case in cases.values()
    )
    needed = failures_needed(unstable, FALSE_ALARMS)
    deterministic = {target.name for target in run.targets if target.deterministic}
    pairings, known = {}, baseline.targets
    for suite, target in suites_and_targets(run):
        name = baseline.picked or _counterpart(run, known.get(suite, []), target)
        pairings[suite, target] = Pairing(
            target=name,
            cases=baseline.cases.get((suite, name), {}),
            failures_needed=1 if target in deterministic else needed,
            settled=name not in baseline.unsettled,
        )
    return pairings


def _counterpart(run: Run, known: Sequence[str], target: str) -> str:
    # A target from the command line stands in for the declared one, if there is no doubt which.
    chosen = run.selection
    stands_in = chosen.models or chosen.combos or chosen.outputs
    return known[0] if stands_in and len(known) == 1 else target


class Reasks:
    def __init__(
        self, run: Run, thresholds: Sequence[Threshold], baseline: Baseline | None
    ) -> None:
        self._pairings = pair_up(run, thresholds, baseline)
        written = applying(run, thresholds)
        self._rules = {key: Rules(written[key]) for key in self._pairings}

    def wanted(self, row: CaseRow) -> bool:
        """Whether the case needs one more ask. An extra ask without a grade ends them."""
        if not row.case.check_names and all(each.status != "fail" for each in row.outcomes):
            return False  # As most are, with no need to look it up.
        pairing = self._pairings.get((row.suite, row.target))
        before = pairing.before(row.case) if pairing else None
        if pairing is None or before is None or len(row.outcomes) < row.repeats:
            return False
        rules = self._rules[row.suite, row.target]
        chosen = (rules.all[i] for i in rules.selecting(row.case.tags, row.case.check_names, True))
        for check in {each.check for each in chosen if each.rule in REGRESSION_RULES}:
            seen = narrowed(row, check) if check else row
            record = record_of(before, check)
            if (
                record
                and pairing.standing(seen, before, record) == "suspect"
                and any(outcome.status == "fail" for outcome in seen.outcomes)
                and all(extra.status != "error" for extra in seen.extras)
            ):
                return True
        return False
