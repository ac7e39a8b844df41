"""What the results that a gate selects have shown, and what they leave unknown."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from evalrun.analysis.counting import CaseList, Counts
from evalrun.core.results import CaseRow
from evalrun.gates.pairing import Standing

# With the baseline's passed and asked, and the standing; 0, 0 and None for an unpaired case.
State = tuple[Counts, int, int, Standing | None]


class Tally:
    """Cases that the same thresholds select, seen whole or through one named check."""

    def __init__(self, *, metered: bool) -> None:
        self.cases: defaultdict[State, CaseList] = defaultdict(CaseList)
        self.score = 0.0
        self.metered = metered  # Whether a gate needs the rest.
        self.latencies = array("d")
        self.untimed = self.untimed_errors = 0
        self.cost = 0.0
        self.unpriced = self.cached = 0
        self.unscored_passes = self.unscored_failures = 0

    def meter(self, row: CaseRow) -> None:
        for outcome in row.outcomes:
            if outcome.latency is not None:
                self.latencies.append(outcome.latency)
            elif outcome.status == "error":
                self.untimed_errors += 1
            else:
                self.untimed += 1
            costs = outcome.target_cost, outcome.judge_cost, outcome.reused_judge_cost
            self.cost += sum(filter(None, costs))
            self.unpriced += None in costs
            self.cached += outcome.cached or outcome.reused_judge_cost != 0
            if outcome.score is None:
                self.unscored_passes += outcome.status == "pass"
                self.unscored_failures += outcome.status == "fail"


class CaseGroup(NamedTuple):
    """Cases that came out the same way. The counts are those of each one."""

    cases: CaseList
    passed: int
    failed: int
    unknown: int  # Errors that are not excused, and missing results.
    passed_before: int
    asked_before: int
    standing: Standing | None

    @property
    def asked(self) -> int:
        return self.passed + self.failed + self.unknown


class Evidence:
    """Tallies taken together, each with whether `max_error_rate` excuses its errors."""

    def __init__(self, tallies: Iterable[tuple[Tally, bool]], *, paired_only: bool = False) -> None:
        self.tallies = list(tallies)
        self.alike: list[CaseGroup] = []  # Without the cases that have only excused errors.
        self.cases = self.passed = self.failed = self.errors = self.missing = self.excused = 0
        for tally, excused in self.tallies:
            for (counts, passed_before, asked_before, standing), cases in tally.cases.items():
                if not cases.count or (paired_only and standing is None):
                    continue
                passed, failed, errors, missing = counts
                if excused:
                    self.excused += errors * cases.count
                    errors = 0
                self.cases += cases.count
                self.passed += passed * cases.count
                self.failed += failed * cases.count
                self.errors += errors * cases.count
                self.missing += missing * cases.count
                alike = CaseGroup(
                    cases, passed, failed, errors + missing, passed_before, asked_before, standing
                )
                if alike.asked:
                    self.alike.append(alike)
        self.graded = self.passed + self.failed
        self.unknown = self.errors + self.missing
        self.total = self.graded + self.unknown
