"""Setting a case beside its other side: its record in a baseline, or an old version to ask."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from evalrun.analysis.selecting import suites_and_targets
from evalrun.core.baselines import Baseline, BaselineCase
from evalrun.core.plan import OldVersion
from evalrun.core.results import CaseInfo, Run
from evalrun.stats.falls import FEWEST_STORED

OtherSide = Baseline | OldVersion


class Before(NamedTuple):
    """The other side of one case, or of one named check of it."""

    record: BaselineCase | None = None  # None when the old version is asked instead.
    passed: int = 0
    asked: int = 0
    regraded: bool = False  # The record is of other checks, or of another judge.
    # For a record of few asks, or of format 1, which asked again only until a failure: the passes
    # and asks of its ordinary repeats.
    even: tuple[int, ...] = ()
    stable: bool = False  # As format 1 said of a case that passed five times in a row.


_LIVE = Before()


class Pairing(Struct, frozen=True):
    """The other side of one suite and target."""

    target: str  # That side's name for it.
    cases: Mapping[str, BaselineCase] = {}
    settled: bool = True  # Whether that side was, or can be, asked more than once.
    random: bool = False  # Whether an old version may answer otherwise each time.
    added: Callable[[str], bool] | None = None  # For an old version: whether it lacks a case.
    removed: Sequence[str] = ()  # And the cases that only it has.

    def before(self, case: CaseInfo, check: str = "") -> Before | None:
        """None for a case or a check that is new. An edited input keeps its record."""
        if self.added:
            return None if self.added(case.id) else _LIVE
        whole = self.cases.get(case.id)
        record = (
            next((c for c in whole.checks if c.name == check), None) if check and whole else whole
        )
        if whole is None or record is None:
            return None
        deep = record.stable is None and self.settled and record.asked >= FEWEST_STORED
        even = () if deep else (record.passed, record.asked)
        regraded = whole.grading_hash != case.grading_hash
        return Before(whole, *record.counts, regraded, even, bool(record.stable))


def pair_up(run: Run, other: OtherSide | None) -> dict[tuple[str, str], Pairing]:
    """A pairing for every suite and target of the run; it is empty where a baseline has none."""
    pairings = {}
    known = other.targets if isinstance(other, Baseline) else {}
    for suite, target in suites_and_targets(run):
        if isinstance(other, Baseline):
            name = other.picked or _counterpart(run, known.get(suite, []), target)
            cases = other.cases.get((suite, name), {})
            pairings[suite, target] = Pairing(name, cases, name not in other.unsettled)
        elif other:
            old = other.targets.get(target)
            pairings[suite, target] = Pairing(
                target,
                random=bool(old and not old.deterministic),
                added=partial(other.added, suite, target) if old else lambda _: True,
                removed=other.removed.get(suite, ()) if old else (),
            )
    return pairings


def _counterpart(run: Run, known: Sequence[str], target: str) -> str:
    # A target from the command line stands in for the declared one, if there is no doubt which.
    chosen = run.selection
    stands_in = chosen.models or chosen.combos or chosen.outputs
    return known[0] if stands_in and len(known) == 1 else target
