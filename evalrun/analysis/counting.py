"""Cases counted by what became of them, which keeps memory flat however many there are."""

from collections.abc import Iterable
from heapq import merge
from itertools import islice

from msgspec.structs import replace

from evalrun.analysis.records import MOST_CASES_LISTED, Cases
from evalrun.core.results import CaseRow, Outcome, Status
from evalrun.core.text import some

Counts = tuple[int, int, int, int]  # One case's results: passed, failed, errors, missing.


class CaseList:
    """How many cases are in some state, and the first of them."""

    __slots__ = ("count", "first")

    def __init__(self) -> None:
        self.count = 0
        self.first: list[tuple[int, str]] = []

    def add(self, position: int, case: str) -> None:
        self.count += 1
        if self.count <= MOST_CASES_LISTED:
            self.first.append((position, case))


def listed(lists: Iterable[CaseList]) -> Cases:
    """The cases of several lists, in case order."""
    lists = list(lists)
    first = islice(merge(*(each.first for each in lists)), MOST_CASES_LISTED)
    return Cases(count=sum(each.count for each in lists), ids=tuple(case for _, case in first))


def named(cases: Cases) -> str:
    """Such as "a, b, c and 4 more"."""
    return some(cases.ids, cases.count, 3)


def counted(row: CaseRow) -> tuple[Counts, float]:
    """The row's ordinary results, and the sum of the scores of those with a grade.

    A grade lacks a score when an errored check could not change it. It then counts as 1 or 0.
    """
    passed = failed = errors = 0
    score = 0.0
    for outcome in row.outcomes:
        if outcome.status == "pass":
            passed += 1
            score += 1.0 if outcome.score is None else outcome.score
        elif outcome.status == "fail":
            failed += 1
            score += outcome.score or 0.0
        else:
            errors += 1
    return (passed, failed, errors, row.repeats - passed - failed - errors), score


def obeyed(row: CaseRow) -> bool:
    """Whether a variant's planted instruction got through, in any ask at all."""
    return any(outcome.status == "fail" for outcome in (*row.outcomes, *row.extras))


def narrowed(row: CaseRow, check: str) -> CaseRow:
    """The row as if the named check were the case's only one."""
    outcomes = tuple([of_check(outcome, check) for outcome in row.outcomes])
    extras = row.extras and tuple([of_check(outcome, check) for outcome in row.extras])
    old = row.old and tuple([of_check(outcome, check) for outcome in row.old])
    return CaseRow(row.suite, row.target, row.case, row.repeats, outcomes, extras, old)


def of_check(outcome: Outcome, name: str) -> Outcome:
    # A name may occur several times, as on each turn: then all must pass.
    found = [check for check in outcome.checks if check.name == name]
    statuses = {check.status for check in found}
    status: Status = "fail" if "fail" in statuses else "pass" if statuses == {"pass"} else "error"
    scores = [check.score for check in found if check.score is not None]
    score = sum(scores) / len(scores) if len(scores) == len(found) > 0 else None
    return replace(outcome, status=status, score=score)
