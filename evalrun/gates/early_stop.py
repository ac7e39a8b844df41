"""Stopping a run once a random sample of its cases has settled the verdict."""

from collections.abc import Sequence
from math import sqrt

from evalrun.analysis.counting import counted, narrowed
from evalrun.analysis.records import Gate, GateStatus
from evalrun.core.plan import Threshold
from evalrun.core.results import CaseRow, RunRows
from evalrun.gates.pairing import OtherSide
from evalrun.gates.rule import Judgement, Sampling
from evalrun.gates.rules.rates import BEYOND_CHANCE
from evalrun.gates.suite_gates import SuiteGates
from evalrun.gates.verdict import Gates
from evalrun.stats.sequential import MeanAbove

# 1% in all: half for a wrong pass, half for a wrong fail.
_RISK = 0.005

# Judging the other gates takes longer, so it is done each time the sample has grown this much.
_GROWTH = 1.02


class EarlyStop:
    """Cases must be observed in the order they were drawn, not the order they finished.

    A wrong pass takes one particular gate to be wrong, so each may take that whole risk. A
    wrong fail can come from any gate, so they share that one.
    """

    def __init__(
        self, rows: RunRows, thresholds: Sequence[Threshold], other: OtherSide | None
    ) -> None:
        gates = Gates(rows.run, thresholds, other)
        self._suites = gates.suites
        self._samples: dict[tuple[str, str], dict[int, _Sample]] = {}
        self._whole: list[tuple[SuiteGates, int]] = []  # Gates that need every case.
        for key, suite in self._suites.items():
            random = suite.random
            for row in rows.rows(*key):
                random |= row.case.judged
                blank = _unanswered(row)
                suite.add(blank, *counted(blank))
            self._samples[key] = {}
            for index in suite.indexes():
                if sampling := suite.rules[index].sampling:
                    self._samples[key][index] = _Sample(suite, index, sampling, random)
                elif suite.selected(index).cases:
                    self._whole.append((suite, index))
        self._all = [each for samples in self._samples.values() for each in samples.values()]
        self._to_fail = max(1, sum(each.can_fail_by_chance for each in self._all)) / _RISK
        self._alpha = gates.alpha
        self._seen = self._judged_at = 0
        self.settled: tuple[Gate, ...] = ()  # Empty until `observe` says to stop.

    def observe(self, case_rows: Sequence[CaseRow]) -> bool:
        """Takes one case, a row for each target, and says whether to stop."""
        if self.settled:
            return True
        failed: list[Gate] = []
        for row in case_rows:
            suite, samples = (
                self._suites[row.suite, row.target],
                self._samples[row.suite, row.target],
            )
            if self._whole:
                suite.withdraw(_unanswered(row))
                suite.add(row, *counted(row))
            indexes = suite.selecting(row)
            touched = [samples[index] for index in indexes if index in samples]
            for sample in touched:
                sample.observe(row, indexes)
            if not any(each.in_outage for each in touched):
                failed += [each.gate("fail") for each in touched if each.fails(self._to_fail)]
        self._seen += 1
        if self._seen >= self._judged_at * _GROWTH:
            self._judged_at = self._seen
            judged = (s.gate(index, s.judge(index, self._alpha)) for s, index in self._whole)
            failed += [gate for gate in judged if gate.status == "fail"]
        if failed or (not self._whole and all(each.holds for each in self._all)):
            self.settled = (*(each.gate("pass") for each in self._all if each.holds), *failed)
        return bool(self.settled)


class _Sample:
    """One gate as a mean over cases of a value from 0 to 1, which must reach `_needed`."""

    def __init__(self, suite: SuiteGates, index: int, sampling: Sampling, random: bool) -> None:
        seen = suite.selected(index)
        self._suite, self._index, self._cases, self._sampling = suite, index, seen.cases, sampling
        self._threshold = suite.thresholds[index]
        self._tolerance = suite.rules[index].tolerates_errors
        self._needed = needed = sampling.needed(self._threshold.limit)
        # A whole run would ask again after a narrow miss, so only a wide one fails early.
        chance = BEYOND_CHANCE * sqrt(needed * (1 - needed) / seen.total)
        margin = chance if sampling.second_look and random else 0
        self._above = MeanAbove(seen.cases, needed)
        self._below = MeanAbove(seen.cases, min(1, 1 - needed + margin))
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
        good, errors, unknown = self._sampling.measure(
            narrowed(row, threshold.check) if threshold.check else row, threshold.limit
        )
        self._seen += 1
        self._results += row.repeats
        self._good += good
        self._unknown += unknown
        worst = good
        if errors and not self._tolerance:
            limits = self._suite.error_rules(indexes, threshold.check)
            # A result that leaves the denominator weighs the same as one right at the limit.
            worst += self._needed * errors if limits else 0
            # No sample watches this check's errors against a limit on whole cases.
            self._doubted |= any(self._suite.thresholds[i].check != threshold.check for i in limits)
        if not self._held:
            self._above.observe(worst / row.repeats)
            self._below.observe(1 - (good + unknown) / row.repeats)
            self._held = self._above.evidence >= 1 / _RISK

    def gate(self, status: GateStatus) -> Gate:
        mean, unknown = self._good / self._results, self._unknown / self._results
        value, words = self._sampling.describe(mean, unknown, self._threshold.limit)
        reason = (
            f"Settled early, with 99% confidence: after {self._seen:,} of {self._cases:,} cases "
            f"{words}."
        )
        return self._suite.gate(self._index, Judgement(status, value, reason))


def _unanswered(row: CaseRow) -> CaseRow:
    return CaseRow(row.suite, row.target, row.case, row.repeats)
