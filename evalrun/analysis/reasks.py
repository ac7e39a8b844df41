"""Which failing cases to ask again, to tell a regression from a flaky case."""

from collections.abc import Sequence

from evalrun.analysis.counting import narrowed
from evalrun.analysis.pairing import pair_up, record_of
from evalrun.analysis.selecting import REGRESSION_RULES, Rules, applying
from evalrun.core.baselines import Baseline
from evalrun.core.plan import Threshold
from evalrun.core.results import CaseRow, Run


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
