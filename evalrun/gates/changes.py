"""How a run differs from its other side, case by case."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from heapq import merge
from itertools import chain, groupby, islice

from evalrun.analysis.counting import CaseList, listed
from evalrun.analysis.records import MOST_CASES_LISTED, BaselineChanges, Cases, Gate
from evalrun.analysis.selecting import left_out
from evalrun.core.baselines import Baseline, BaselineCase
from evalrun.core.numbers import exact
from evalrun.core.results import CaseRow, RunRows
from evalrun.gates.comparison import Comparison, State
from evalrun.gates.pairing import Pairing
from evalrun.gates.suite_gates import SuiteGates
from evalrun.stats.paired import drop_p_value, mean_difference

Removed = Iterator[tuple[str, BaselineCase]]

_FEWEST_TO_BE_FIXED = 4


class Changes:
    """Adds to a suite's gates what none of them needs: which cases came, and the extra asks."""

    def __init__(self, gates: SuiteGates, pairing: Pairing) -> None:
        self._gates, self._pairing = gates, pairing
        self._added, self._changed = CaseList(), CaseList()
        self._reasks = self._known = 0

    def add(self, row: CaseRow) -> None:
        case = row.case
        self._reasks += len(row.extras) + len(row.old)
        if (before := self._pairing.before(case)) is None:
            self._added.add(case.position, case.id)
        elif before.record:
            self._known += 1
            if before.record.input_hash != case.input_hash:
                self._changed.add(case.position, case.id)

    def changes(self, rows: RunRows, judged: Collection[Gate], alpha: float) -> BaselineChanges:
        gates, pairing = self._gates, self._pairing
        seen = gates.paired(alpha)
        compared = Comparison(seen)
        pairs = compared.pairs()
        whole = [gate for gate in judged if not gate.check]
        watched = any(gate.rule in ("max_regressions", "max_drop") for gate in whole)
        confirmed = compared.cases(compared.is_confirmed)
        if confirmed.count <= MOST_CASES_LISTED:  # A gate on some tags may have seen more.
            ids = {*confirmed.ids, *(each.case for gate in whole for each in gate.regressions)}
            confirmed = confirmed if len(ids) == confirmed.count else _cases(iter(sorted(ids)))
        named = frozenset(confirmed.ids)
        limits = [gate.limit for gate in whole if gate.rule.endswith("_drop") and not gate.tags]

        def kind(state: State) -> str:
            passed_before, asked_before, passed, asked = state.history.total
            if compared.is_confirmed(state) or not asked:
                return ""
            if passed == asked:
                # An old version is asked too little to tell a fix from a flaky case's bad luck.
                enough = asked_before >= (_FEWEST_TO_BE_FIXED if state.live and state.random else 1)
                return "fixed" if enough and not passed_before and not state.regraded else ""
            if watched and compared.is_unsettled(state):
                return "rerouted" if state.rerouted else "unsettled"
            if compared.is_worse(state) or not (passed or passed_before):
                return ""
            return "suspected" if compared.looks_worse(state) else "flaky"

        def those(name: str) -> Cases:
            found = compared.cases(lambda state: kind(state) == name)
            ids = tuple(case for case in found.ids if case not in named)
            return Cases(count=found.count - len(found.ids) + len(ids), ids=ids)

        lacks_some = self._known < len(pairing.cases)
        gone = removed(rows, gates.suite, gates.target, pairing.cases) if lacks_some else ()
        return BaselineChanges(
            suite=gates.suite,
            target=gates.target,
            paired=seen.cases,
            confirmed=confirmed,
            flaky=those("flaky"),
            unsettled=those("unsettled"),
            suspected=those("suspected"),
            fixed=those("fixed"),
            added=listed([self._added]),
            removed=_cases(chain((case for case, _ in gone), pairing.removed)),
            changed=listed([self._changed]),
            regraded=compared.cases(lambda state: state.regraded),
            rerouted=those("rerouted"),
            baseline_target="" if pairing.target == gates.target else pairing.target,
            reasks=self._reasks,
            delta=float(mean_difference(pairs)) if pairs else None,
            p_value=drop_p_value(pairs) if pairs else None,
            could_miss=compared.could_miss(exact(min(limits))) if limits else None,
        )


def removed(rows: RunRows, suite: str, target: str, known: Mapping[str, BaselineCase]) -> Removed:
    """The baseline's cases that the suite no longer has, unless a filter may be why."""
    (info,) = (each for each in rows.run.suites if each.name == suite)
    if info.cases < info.total:
        return
    ran = (row.case.id for row in rows.rows(suite, target, by_id=True))
    for case, both in groupby(merge(known, ran)):
        if len(list(both)) == 1 and case in known and case not in info.skipped_cases:
            yield case, known[case]


def vanished(
    rows: RunRows, baseline: Baseline, used: Collection[tuple[str, str]]
) -> Iterator[tuple[str, str]]:
    """Whole suites and targets of the baseline that the run lacks, and not through a filter."""
    for suite, target in baseline.cases:
        wanted = baseline.picked in ("", target)
        if wanted and (suite, target) not in used and not left_out(rows.run, suite, target):
            yield suite, target


def all_removed(suite: str, target: str, cases: Iterable[str]) -> BaselineChanges:
    return BaselineChanges(suite=suite, target=target, paired=0, removed=_cases(iter(cases)))


def _cases(ids: Iterator[str]) -> Cases:
    first = tuple(islice(ids, MOST_CASES_LISTED))
    return Cases(count=len(first) + sum(1 for _ in ids), ids=first)
