"""What the results that a gate selects have shown, and what they leave unknown."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, TypeVar, cast

from evalrun.analysis.counting import CaseList, Counts
from evalrun.core.plan import Threshold
from evalrun.core.results import CaseRow
from evalrun.gates.pairing import Before


class Meter:
    """Gathers what some rule needs, a row at a time. It must not keep the rows."""

    def add(self, row: CaseRow, before: Before | None, random: bool) -> None:
        """`before`: the case's other side, if any. `random`: asking again may grade otherwise."""
        raise NotImplementedError

    def withdraw(self, unanswered: CaseRow, before: Before | None, random: bool) -> None:
        """Takes back a row that was added with no outcomes. To most meters it was nothing."""


SomeMeter = TypeVar("SomeMeter", bound=Meter)


class Tally:
    """Cases that the same thresholds select, seen whole or through one named check."""

    def __init__(self, meters: Iterable[type[Meter]]) -> None:
        # By their counts, and by whether they have another side.
        self.cases: defaultdict[tuple[Counts, bool], CaseList] = defaultdict(CaseList)
        self.score = 0.0
        self.meters = {kind: kind() for kind in meters}

    def add(
        self, row: CaseRow, counts: Counts, score: float, before: Before | None, random: bool
    ) -> None:
        self.cases[counts, before is not None].add(row.case.position, row.case.id)
        self.score += score
        for meter in self.meters.values():
            meter.add(row, before, random)

    def withdraw(
        self, row: CaseRow, counts: Counts, score: float, before: Before | None, random: bool
    ) -> None:
        self.cases[counts, before is not None].count -= 1
        for meter in self.meters.values():
            meter.withdraw(row, before, random)


class CaseGroup(NamedTuple):
    """Cases that came out the same way. The counts are those of each one."""

    cases: CaseList
    passed: int
    failed: int
    unknown: int  # Errors that are not excused, and missing results.

    @property
    def asked(self) -> int:
        return self.passed + self.failed + self.unknown


class Selected:
    """The tallies of one gate, each with whether `max_error_rate` excuses its errors.

    `alpha` is the gate's share of the false alarms that a run may raise.
    """

    threshold: Threshold  # Set by whoever hands it to a rule.

    def __init__(
        self, tallies: Iterable[tuple[Tally, bool]], *, paired_only: bool = False, alpha: float = 0
    ) -> None:
        self._tallies = list(tallies)
        self.alpha = alpha
        self.groups: list[CaseGroup] = []  # Without the cases that have only excused errors.
        self.cases = self.passed = self.failed = self.errors = self.missing = self.excused = 0
        for tally, excused in self._tallies:
            for ((passed, failed, errors, missing), paired), cases in tally.cases.items():
                if not cases.count or (paired_only and not paired):
                    continue
                if excused:
                    self.excused += errors * cases.count
                    errors = 0
                self.cases += cases.count
                self.passed += passed * cases.count
                self.failed += failed * cases.count
                self.errors += errors * cases.count
                self.missing += missing * cases.count
                if (group := CaseGroup(cases, passed, failed, errors + missing)).asked:
                    self.groups.append(group)
        self.graded = self.passed + self.failed
        self.unknown = self.errors + self.missing
        self.total = self.graded + self.unknown
        self.score = sum(tally.score for tally, _ in self._tallies)

    def meters(self, kind: type[SomeMeter]) -> list[SomeMeter]:
        return [meter for meter, _ in self.excusing(kind)]

    def excusing(self, kind: type[SomeMeter]) -> list[tuple[SomeMeter, bool]]:
        """Each meter of this kind, with whether the errors that it saw are excused."""
        return [(cast(SomeMeter, tally.meters[kind]), excused) for tally, excused in self._tallies]
