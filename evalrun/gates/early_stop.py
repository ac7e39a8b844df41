"""Stopping a run once a random sample of its cases has settled the verdict."""

from collections.abc import Sequence

from evalrun.analysis.counting import counted, narrowed
from evalrun.analysis.records import Gate, GateStatus
from evalrun.core.baselines import Baseline
from evalrun.core.numbers import limit_of, percent, seconds
from evalrun.core.plan import Threshold
from evalrun.core.results import CaseRow, RunRows
from evalrun.gates.rules import Finding
from evalrun.gates.suite_gates import SuiteGates
from evalrun.gates.verdict import Gates
from evalrun.stats.sequential import MeanAbove

# 1% in all: half for a wrong pass, half for a wrong fail.
_RISK = 0.005

# The rules that hold when a mean over cases reaches some limit, and what that is a mean of.
_SAMPLED = {
    "min_pass_rate": "the pass rate",
    "min_score": "the mean score",
    "max_error_rate": "the error rate",
    "max_p95_latency": "the share of slower answers",
}
# Judging the other gates takes longer, so it is done each time the sample has grown this much.
_GROWTH = 1.02


class EarlyStop:
    """Cases must be observed in the order they were drawn, not the order they finished.

    A wrong pass takes one particular gate to be wrong, so each may take that whole risk. A
    wrong fail can come from any gate, so they share that one.
    """

    def __init__(
        self, rows: RunRows, thresholds: Sequence[Threshold], baseline: Baseline | None
    ) -> None:
        gates = Gates(rows.run, thresholds, baseline)
        self._sheets = gates.sheets
        self._samples: dict[tuple[str, str], dict[int, _Sample]] = {}
        self._whole: list[tuple[SuiteGates, int]] = []  # Gates that need every case.
        for key, sheet in self._sheets.items():
            for row in rows.rows(*key):
                blank = _unanswered(row)
                sheet.add(blank, *counted(blank))
            self._samples[key] = {}
            for index in sheet.indexes():
                cases = sheet.evidence(index).cases
                if sheet.rules.all[index].rule in _SAMPLED:
                    self._samples[key][index] = _Sample(sheet, index, cases)
                elif cases:
                    self._whole.append((sheet, index))
        self._all = [each for samples in self._samples.values() for each in samples.values()]
        self._to_fail = max(1, sum(each.can_fail_by_chance for each in self._all)) / _RISK
        self._alpha = gates.alpha()
        self._seen = self._judged_at = 0
        self.settled: tuple[Gate, ...] = ()  # Empty until `observe` says to stop.

    def observe(self, case_rows: Sequence[CaseRow]) -> bool:
        """Takes one case, a row for each target, and says whether to stop."""
        if self.settled:
            return True
        failed: list[Gate] = []
        for row in case_rows:
            sheet, samples = (
                self._sheets[row.suite, row.target],
                self._samples[row.suite, row.target],
            )
            if self._whole:
                sheet.withdraw(_unanswered(row))
                sheet.add(row, *counted(row))
            indexes = sheet.selecting(row)
            touched = [samples[index] for index in indexes if index in samples]
            for sample in touched:
                sample.observe(row, indexes)
            if not any(each.in_outage for each in touched):
                failed += [each.gate("fail") for each in touched if each.fails(self._to_fail)]
        self._seen += 1
        if self._seen >= self._judged_at * _GROWTH:
            self._judged_at = self._seen
            judged = (sheet.judge(index, self._alpha) for sheet, index in self._whole)
            failed += [gate for gate in judged if gate.status == "fail"]
        if failed or (not self._whole and all(each.holds for each in self._all)):
            self.settled = (*(each.gate("pass") for each in self._all if each.holds), *failed)
        return bool(self.settled)


class _Sample:
    """One gate as a mean over cases of a value from 0 to 1, which must reach `_needed`."""

    def __init__(self, sheet: SuiteGates, index: int, cases: int) -> None:
        self._sheet, self._index, self._cases = sheet, index, cases
        self._threshold = threshold = sheet.rules.all[index]
        self._tolerance = threshold.rule == "max_error_rate"
        self._needed = {"max_error_rate": 1 - threshold.limit, "max_p95_latency": 0.95}.get(
            threshold.rule, threshold.limit
        )
        self._above = MeanAbove(cases, self._needed)
        self._below = MeanAbove(cases, 1 - self._needed)
        self._seen = self._results = self._unknown = 0
        self._good = 0.0
        self._doubted = self._held = False
        self.can_fail_by_chance = not self._tolerance and 0 < self._needed < 1

    @property
    def holds(self) -> bool:
        return self._held and not self._doubted

    @property
    def in_outage(self) -> bool:
        """Whether this is an error limit that the sample exceeds."""
        return self._tolerance and self._unknown > self._threshold.limit * self._results + 1e-9

    def fails(self, evidence_needed: float) -> bool:
        return not self._tolerance and self._below.evidence >= evidence_needed

    def observe(self, row: CaseRow, indexes: tuple[int, ...]) -> None:
        threshold = self._threshold
        good, errors, unknown = self._measure(
            narrowed(row, threshold.check) if threshold.check else row
        )
        self._seen += 1
        self._results += row.repeats
        self._good += good
        self._unknown += unknown
        worst = good
        if errors and not self._tolerance:
            limits = self._sheet.error_rules(indexes, threshold.check)
            # A result that leaves the denominator weighs the same as one right at the limit.
            worst += self._needed * errors if limits else 0
            # No sample watches this check's errors against a limit on whole cases.
            self._doubted |= any(self._sheet.rules.all[i].check != threshold.check for i in limits)
        if not self._held:
            self._above.observe(worst / row.repeats)
            self._below.observe(1 - (good + unknown) / row.repeats)
            self._held = self._above.evidence >= 1 / _RISK

    def _measure(self, row: CaseRow) -> tuple[float, int, int]:
        """What counts for the gate; the errors; and all that is unknown, errors included."""
        (passed, failed, errors, missing), _ = counted(row)
        rule = self._threshold.rule
        if rule == "max_p95_latency":
            times = [each.latency for each in row.outcomes if each.latency is not None]
            errors = sum(each.latency is None and each.status == "error" for each in row.outcomes)
            quick = sum(time <= self._threshold.limit for time in times)
            return quick, errors, row.repeats - len(times)
        if rule == "min_score":
            graded = [each.score for each in row.outcomes if each.status != "error"]
            scores = [score for score in graded if score is not None]
            return sum(scores), errors, row.repeats - len(scores)
        return passed + failed if self._tolerance else passed, errors, errors + missing

    def gate(self, status: GateStatus) -> Gate:
        rule, limit = self._threshold.rule, self._threshold.limit
        mean = self._good / self._results
        value: float | None
        if rule == "max_p95_latency":
            value, shown = None, percent(1 - mean - self._unknown / self._results, 0.05)
            bound = f"5% may take over {limit_of(seconds, limit)}"
        else:
            value = self._unknown / self._results if self._tolerance else mean
            shown = percent(value, limit)
            bound = (
                f"the {'maximum' if self._tolerance else 'minimum'} is {limit_of(percent, limit)}"
            )
        reason = (
            f"Settled early, with 99% confidence: after {self._seen:,} of {self._cases:,} cases "
            f"{_SAMPLED[rule]} is {shown}; {bound}."
        )
        return self._sheet.gate(self._index, Finding(status, value, reason))


def _unanswered(row: CaseRow) -> CaseRow:
    return CaseRow(row.suite, row.target, row.case, row.repeats)
