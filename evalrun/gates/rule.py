"""What a rule declares, and what it gives back."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Literal, NamedTuple

from evalrun.analysis.records import Cases, GateStatus, Regression
from evalrun.core.errors import Mistake
from evalrun.core.fragments import Fragment
from evalrun.core.results import CaseRow
from evalrun.core.text import plural
from evalrun.gates.tally import Meter, Selected


class Wanted(NamedTuple):
    """Extra asks that a gate needs before its verdict can stand."""

    # old: the old version's answers to the ordinary asks. again: cases in doubt. control: cases
    # known to be good, asked among those. full: all of a gate's cases alike.
    kind: Literal["old", "again", "control", "full"]
    positions: Sequence[int]
    times: int = 1
    paired: bool = False  # Each is put to the old version too, at the same moment.
    guarded: bool = False  # Some are known to be good: if none passes, the service is down.
    wait: bool = False  # It may be down now, and no case is left to tell.


class Want(NamedTuple):
    """Wanted asks, with the gate that they are for."""

    suite: str
    target: str
    check: str
    asks: Wanted


class Judgement(NamedTuple):
    status: GateStatus
    value: float | None
    reason: str
    cases: Cases = Cases()
    regressions: tuple[Regression, ...] = ()
    wanted: Sequence[Wanted] = ()


class Sampling(NamedTuple):
    """A rule as a mean over results, from 0 to 1, that a random sample of cases can settle."""

    needed: Callable[[float], float]  # What the mean must reach, given the limit.
    # Of one case, given the limit: the sum, its errors, and all that is unknown, errors included.
    measure: Callable[[CaseRow, float], tuple[float, int, int]]
    # From the mean, the share that is unknown, and the limit: the gate's value, and its words.
    describe: Callable[[float, float, float], tuple[float | None, str]]
    second_look: bool = False  # A whole run would ask again after a narrow miss.


class Rule(NamedTuple):
    """One key of a threshold. Most are judged twice, with every unknown result at its worst and at
    its best: they hold only if the worst holds, and fail only if the best fails."""

    # Its schema, or {} if it cannot be written. A rate, duration or dollars becomes a number.
    value: Fragment
    judge: Callable[[Selected, Fraction], Judgement]
    # What it needs of each row beyond its grades. `judge` gets them from `Selected.meters`.
    meters: tuple[type[Meter], ...] = ()
    compares: bool = False  # It needs a baseline or an old version, and sees only paired cases.
    lifts: Literal["must pass", "no regression"] | None = None  # The default that it replaces.
    # The cases that reports show under a failed gate: all that failed, or those that it lists.
    blames: Literal["failures", "listed"] | None = None
    quality: bool = True  # It is about grades, so a `known_failure` does not count.
    # It selects no case without a class check, and lifts no default from a case with others.
    only_classes: bool = False
    # Why it cannot judge these cases, before any is asked. It is told whether a filter is on.
    misfit: Callable[[Selected, bool], Mistake | None] | None = None
    tolerates_errors: bool = False  # It never fails, and takes errors out of the other gates.
    needs_scores: bool = False  # Judges are paid even for a case that has failed already.
    asks_all_old: bool = False  # An old version is asked every case, not only those that fail.
    records: tuple[str, ...] = ()  # The means of each case that a baseline must keep for it.
    sampling: Sampling | None = None  # For --early-stop. Without it, it can only fail early.


def status_of(*, worst_holds: bool, best_holds: bool) -> GateStatus:
    return "pass" if worst_holds else "undecided" if best_holds else "fail"


def unknowns(seen: Selected, status: GateStatus) -> str:
    """Sentences on the results that have no grade, if there are any."""
    text = ""
    if seen.unknown:
        effect = "could" if status == "undecided" else "cannot"
        text += f" {ungraded(seen.errors, seen.missing)} {effect} change the verdict."
    if seen.excused:
        text += f" max_error_rate leaves out {plural(seen.excused, 'error')}."
    return text


def ungraded(errors: int, missing: int) -> str:
    parts = ((errors, "error"), (missing, "missing result"))
    return " and ".join(plural(count, noun) for count, noun in parts if count)


NOT_ASKED = " The extra asks that would settle it could not be made."
