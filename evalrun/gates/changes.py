"""How a run differs from its baseline, case by case."""

from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import groupby, islice

from evalrun.analysis.counting import CaseList, listed
from evalrun.analysis.records import MOST_CASES_LISTED, BaselineChanges, Cases
from evalrun.analysis.selecting import left_out
from evalrun.core.baselines import Baseline
from evalrun.core.results import CaseRow, Run, RunRows
from evalrun.gates import regressions
from evalrun.gates.evidence import CaseGroup
from evalrun.gates.pairing import Pairing
from evalrun.gates.suite_gates import SuiteGates
from evalrun.stats.paired import detectable_drop, drop_p_value, mean_difference


class Changes:
    """Adds to a sheet what no gate needs: which cases came and went, and the re-asks."""

    def __init__(self, sheet: SuiteGates, pairing: Pairing, *, filtered: bool) -> None:
        self._sheet, self._pairing = sheet, pairing
        self._absent = 0 if filtered else len(pairing.cases)
        self._added, self._changed = CaseList(), CaseList()
        self._reasks = 0

    def add(self, row: CaseRow) -> None:
        case = row.case
        self._reasks += len(row.extras)
        paired = self._pairing.before(case) is not None
        known = paired or case.id in self._pairing.cases
        self._absent -= known
        if not paired:
            (self._changed if known else self._added).add(case.position, case.id)

    def changes(self, rows: RunRows, alpha: float) -> BaselineChanges:
        sheet = self._sheet
        seen = sheet.paired_evidence()
        pairs = regressions.paired_cases(seen, "graded")
        limits = [
            each.limit
            for each in (sheet.rules.all[index] for index in sheet.indexes())
            if each.rule == "max_drop" and not each.check and not each.tags
        ]
        comparable = [each for each in seen.alike if each.standing != "regraded"]
        return BaselineChanges(
            suite=sheet.suite,
            target=sheet.target,
            paired=seen.cases,
            confirmed=regressions.confirmed(seen),
            flaky=listed(each.cases for each in comparable if _is_flaky(each)),
            unsettled=listed(
                each.cases
                for each in comparable
                if each.failed
                and (each.standing == "suspect" or (each.standing == "confirmed" and each.unknown))
            ),
            fixed=listed(each.cases for each in comparable if _is_fixed(each)),
            added=listed([self._added]),
            removed=self._removed(rows),
            changed=listed([self._changed]),
            regraded=listed(each.cases for each in seen.alike if each.standing == "regraded"),
            rerouted=listed(each.cases for each in comparable if each.standing == "rerouted"),
            baseline_target="" if self._pairing.target == sheet.target else self._pairing.target,
            reasks=self._reasks,
            delta=float(mean_difference(pairs)) if pairs else None,
            p_value=drop_p_value(pairs) if pairs else None,
            could_miss=detectable_drop(pairs, alpha, min(limits)) if pairs and limits else None,
        )

    def _removed(self, rows: RunRows) -> Cases:
        if self._absent <= 0:
            return Cases()
        known = self._pairing.cases
        ran = (row.case.id for row in rows.rows(self._sheet.suite, self._sheet.target, by_id=True))
        lone = (case for case, both in groupby(merge(known, ran)) if len(list(both)) == 1)
        return _cases(self._absent, (case for case in lone if case in known))


def vanished(
    run: Run, baseline: Baseline, sheets: Iterable[SuiteGates]
) -> Iterator[BaselineChanges]:
    """Whole suites and targets of the baseline that the run lacks, and not through a filter."""
    used = {(sheet.suite, sheet.pairing.target) for sheet in sheets if sheet.pairing}
    for (suite, target), cases in baseline.cases.items():
        wanted = baseline.picked in ("", target)
        if wanted and (suite, target) not in used and not left_out(run, suite, target):
            removed = _cases(len(cases), cases)
            yield BaselineChanges(suite=suite, target=target, paired=0, removed=removed)


def _is_flaky(each: CaseGroup) -> bool:
    known_to_pass = each.passed or each.passed_before
    return each.standing == "flaky" or bool(
        each.standing == "clear" and each.failed and known_to_pass
    )


def _is_fixed(each: CaseGroup) -> bool:
    return each.passed == each.asked and each.passed_before < each.asked_before


def _cases(count: int, ids: Iterable[str]) -> Cases:
    return Cases(count=count, ids=tuple(islice(ids, MOST_CASES_LISTED)))
