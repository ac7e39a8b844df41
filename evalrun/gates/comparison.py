"""Which of a gate's cases got worse than their other side, and which asks would tell."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import chain, islice, takewhile
from typing import NamedTuple

from evalrun.analysis.counting import CaseList, listed
from evalrun.analysis.records import MOST_CASES_LISTED, Cases, Regression
from evalrun.core.results import CaseRow, Outcome
from evalrun.gates.pairing import Before
from evalrun.gates.rule import Wanted
from evalrun.gates.tally import Meter, Selected
from evalrun.stats.falls import FULL_ROUNDS, Falls, History, Needs, Sides, streak_that_tells
from evalrun.stats.paired import Pairs, drop_p_value

_FEW_PAIRS = 2
_FEWEST_TO_GUARD = 3  # With so many good cases, all failing at once looks like an outage.


class State(NamedTuple):
    """All that a comparison knows of one case."""

    history: History
    live: bool
    random: bool
    regraded: bool
    errors: int  # Of its ordinary asks.
    missing: int
    troubled: bool  # Some extra ask got no grade.
    rerouted: bool  # It failed while a member of its combo was down.
    even: tuple[int, ...]  # See `Before`.
    streak: int | None  # Of a case that format 1 called stable: its failures before any pass.


class Group(CaseList):
    """Cases in one state, with every position, so that they can be asked again."""

    __slots__ = ("positions",)

    def __init__(self) -> None:
        super().__init__()
        self.positions = array("I")

    def add(self, position: int, case: str) -> None:
        super().add(position, case)
        self.positions.append(position)


class States(Meter):
    def __init__(self) -> None:
        self.groups: defaultdict[State, Group] = defaultdict(Group)

    def add(self, row: CaseRow, before: Before | None, random: bool) -> None:
        if before is not None:
            self.groups[state_of(row, before, random)].add(row.case.position, row.case.id)

    def withdraw(self, unanswered: CaseRow, before: Before | None, random: bool) -> None:
        if before is not None:
            self.groups[state_of(unanswered, before, random)].count -= 1


def state_of(row: CaseRow, before: Before, random: bool) -> State:
    passed, asked = _count(row.outcomes)
    live = before.record is None
    old = _count(o for o in row.old if o.repeat < row.repeats) if live else before[1:3]
    first = Sides(old[0], old[1], passed, asked)
    history = History(first, first)
    extras = [each for each in row.extras if each.counts]
    if extras or len(row.old) > first.asked_before:
        olds = {o.repeat: o for o in row.old if o.repeat >= row.repeats and o.counts}
        pairs = Counter((olds[o.repeat].status, o.status) for o in extras if o.repeat in olds)
        later = (*_count(olds.values()), *_count(extras))
        in_rounds = () if live else [each.status == "pass" for each in extras if each.full_round]
        history = History(
            first,
            Sides(*(a + b for a, b in zip(first, later, strict=True))),
            pairs["pass", "fail"],
            pairs["fail", "pass"],
            tuple(in_rounds[: FULL_ROUNDS[-1]]),
        )
    streak = None
    if before.stable:
        failures = takewhile(lambda each: each.status == "fail", extras)
        streak = 0 if passed else asked + len(list(failures))
    return State(
        history,
        live,
        random,
        before.regraded,
        len(row.outcomes) - asked,
        row.repeats - len(row.outcomes),
        len(extras) < len(row.extras),
        passed < asked and any(each.in_outage for each in (*row.outcomes, *row.extras)),
        before.even,
        streak,
    )


def _count(outcomes: Iterable[Outcome]) -> tuple[int, int]:
    passed = asked = 0
    for each in outcomes:
        passed += each.status == "pass"
        asked += each.status != "error"
    return passed, asked


class Comparison:
    """Cases that always come out alike are compared once. The others go to `stats.falls`."""

    def __init__(self, seen: Selected, *, naming: int = 0) -> None:
        self._alpha, self._naming = seen.alpha, naming
        self._groups: defaultdict[State, list[Group]] = defaultdict(list)
        for meter, excused in seen.excusing(States):
            for state, group in meter.groups.items():
                state = state._replace(errors=0) if excused else state
                if group.count and (state.history.first.asked or state.errors or state.missing):
                    self._groups[state].append(group)
        self._counts = {s: sum(g.count for g in groups) for s, groups in self._groups.items()}
        self.paired = sum(self._counts.values())
        self.live = any(state.live for state in self._groups)
        self._shallow = any(state.even and state.random for state in self._groups)
        self._falls = self._test(lambda state: True)

    @cached_property
    def proven(self) -> bool:
        """Whether some case that is graded as before got worse, beyond chance."""
        if self._fell_on_first_asks():
            return True
        if any(self._stopped_passing(state) and not state.regraded for state in self._groups):
            return True
        if not any(state.regraded for state in self._groups):
            return self._falls.proven
        return self._falls.proven and self._test(lambda state: not state.regraded).proven

    @property
    def may_have_fallen(self) -> bool:
        """Whether the results without a grade could complete a proof."""
        unknown = any(state.errors or state.missing for state in self._groups)
        return unknown and self._is_drop(self.pairs(unknown_passes=False, assume_old=True))

    def _fell_on_first_asks(self) -> bool:
        """Where more asks would tell nothing, or too little, an exact paired test stands in."""
        if not self._shallow and all(state.random for state in self._groups):
            return False
        return self._is_drop(self.pairs(unknown_passes=True))

    def _is_drop(self, pairs: Pairs | None) -> bool:
        return bool(pairs and drop_p_value(pairs) <= self._alpha)

    def _stopped_passing(self, state: State) -> bool:
        return bool(state.streak and state.streak >= self._telling_streak)

    @cached_property
    def _telling_streak(self) -> int:
        unstable = sum(n for state, n in self._counts.items() if state.streak is None)
        return streak_that_tells(self._alpha / (unstable + 1))

    @property
    def worse_but_regraded(self) -> bool:
        return self._falls.proven and not self.proven

    def cases(self, chosen: Callable[[State], object]) -> Cases:
        return listed(g for state, groups in self._groups.items() if chosen(state) for g in groups)

    def is_worse(self, state: State) -> bool:
        return state in self._worse

    @cached_property
    def _worse(self) -> set[State]:
        return set(filter(self._fell, self._groups))

    def _fell(self, state: State) -> bool:
        passed_before, asked_before, passed, asked = state.history.first
        if state.random:
            fell = _is_testable(state) and self._falls.fell(state.history)
            return fell or self._stopped_passing(state)
        whole = not (state.errors or state.missing)
        return whole and 0 < passed_before == asked_before and passed == 0 < asked

    def is_confirmed(self, state: State) -> bool:
        return not state.regraded and self.is_worse(state) and (self.proven or not state.random)

    def looks_worse(self, state: State) -> bool:
        """Proven or not."""
        return self._falls.looks_worse(state.history)

    def is_unsettled(self, state: State) -> bool:
        """Whether it failed, and needs asks that it has not had."""
        _, _, passed, asked = state.history.total
        if passed == asked or self.is_worse(state):
            return False
        return lacks_old(state) or (state.history in self._needs.asks and _is_testable(state))

    def is_open(self, state: State) -> bool:
        """Whether it might yet turn out to be a regression."""
        if self.is_worse(state):
            return not self.is_confirmed(state)
        passed_before, asked_before, passed, _ = state.history.total
        unknown = state.errors or state.missing or not (asked_before or state.live)
        could_pass = passed_before == asked_before or (passed_before and state.random)
        if unknown and could_pass and (not passed or self._may_look_worse(state)):
            return True
        return self.is_unsettled(state)

    def _may_look_worse(self, state: State) -> bool:
        """Whether it would look worse, had its repeats without a grade failed."""
        passed_before, asked_before, passed, asked = state.history.total
        asked += state.errors + state.missing
        if state.live and not asked_before:
            passed_before = asked_before = asked
        worst = Sides(passed_before, asked_before, passed, asked)
        return state.random and self._falls.looks_worse(History(worst, worst))

    def regressions(self) -> tuple[Regression, ...]:
        found = (
            (position, Regression(case=case, **state.history.total._asdict()))
            for state, groups in self._groups.items()
            if self.is_confirmed(state)
            for group in groups
            for position, case in group.first
        )
        ordered = sorted(found, key=lambda each: each[0])
        return tuple(regression for _, regression in ordered[:MOST_CASES_LISTED])

    @cached_property
    def looking_further(self) -> bool:
        """Whether it wants asks of cases that have not failed, as a thin fall is suspected."""
        needs = self._needs
        broad = needs.full_rounds or not all(map(self._falls.is_suspect, needs.asks))
        return bool(broad) and not self._falls.proven

    @property
    def old_is_silent(self) -> bool:
        """Whether an old version has yet to give its first answer."""
        asked = [state.history for state in self._groups if state.live]
        return any(h.first.asked for h in asked) and not any(h.total.asked_before for h in asked)

    def pairs(
        self, *, unknown_passes: bool | None = None, assume_old: bool = False
    ) -> Pairs | None:
        """Asks that were not chosen for their outcome. None while the old side lacks some.

        Results without a grade count as passes, as failures, or by default not at all.
        `assume_old`: an old version passes the cases that it was not asked.
        """
        pairs: Counter[tuple[int, int, int, int]] = Counter()
        for state, count in self._counts.items():
            passed_before, asked_before, passed, asked = state.history.first
            passed_before, asked_before = state.even or (passed_before, asked_before)
            if state.live and not asked_before and assume_old:
                passed_before = asked_before = asked + state.errors + state.missing
            elif asked and state.live and not asked_before:
                return None
            more = () if self._shallow else state.history.in_rounds
            if unknown_passes is not None:
                more += (unknown_passes,) * (state.errors + state.missing)
            if (asked or more) and asked_before and not state.regraded:
                pairs[passed_before, asked_before, passed + sum(more), asked + len(more)] += count
        return pairs

    def could_miss(self, limit: Fraction) -> float | None:
        if not any(state.random for state in self._groups):
            return None
        return min(1.0, self._falls.could_miss(shallow=self._shallow) + float(limit))

    def wanted(self, *, all_old: bool = False) -> list[Wanted]:
        if old := self._old_wanted(all_old):
            return old
        needs = self._needs
        by_history: defaultdict[History, list[State]] = defaultdict(list)
        # Those that gave no trouble come first, so that one that cannot be graded blocks no other.
        for state in sorted(filter(_is_testable, self._groups), key=lambda state: state.troubled):
            by_history[state.history].append(state)
        good = sum(self._counts[s] for s in self._groups if _is_good(s))
        wanted = [
            Wanted("again", self._positions(by_history[history], most), times, self.live)
            for history, (most, times) in needs.asks.items()
        ]
        # An old version that is asked alongside shares most outages, so a few pairs go unguarded.
        near = not self.live or sum(len(w.positions) * w.times for w in wanted) > _FEW_PAIRS
        if wanted and good and near:
            times = max(each.times for each in wanted)
            wanted.append(Wanted("control", self._controls(), times, guarded=True))
        elif wanted and not good and all(h.total == h.first for h in by_history):
            many = sum(len(each.positions) for each in wanted) >= _FEWEST_TO_GUARD
            wanted[0] = wanted[0]._replace(wait=many)
        for history, states in by_history.items():
            if (times := needs.full_rounds - len(history.in_rounds)) > 0:
                guarded = good >= _FEWEST_TO_GUARD
                wanted.append(Wanted("full", self._positions(states), times, guarded=guarded))
        return wanted

    @cached_property
    def _needs(self) -> Needs:
        needs = self._falls.needs(naming=self._naming)
        return needs._replace(full_rounds=0) if self._shallow else needs

    def _old_wanted(self, every_case: bool) -> list[Wanted]:
        """Asked for cases that failed; and for a few others, to know that it can answer at all."""
        unasked = [
            state
            for state in self._groups
            if state.live and state.history.first.asked and not state.history.first.asked_before
        ]
        positions = self._positions(s for s in unasked if every_case or lacks_old(s))
        if self.old_is_silent and not every_case:
            others = self._positions((s for s in unasked if not lacks_old(s)), 1 + (not positions))
            positions = array("I", chain(positions, others))
        return [Wanted("old", positions)] if positions else []

    def _controls(self) -> Sequence[int]:
        """One is enough, until some asks have come to nothing."""
        good = sorted(
            filter(_is_good, self._groups),
            key=lambda s: (s.troubled, -s.history.total.passed_before - s.history.total.passed),
        )
        return self._positions(good, 3 if any(state.troubled for state in self._groups) else 1)

    def _positions(self, states: Iterable[State], most: int | None = None) -> Sequence[int]:
        each: Iterator[int] = chain.from_iterable(
            group.positions for state in states for group in self._groups[state]
        )
        return array("I", islice(each, most))

    def _test(self, chosen: Callable[[State], bool]) -> Falls:
        histories: Counter[History] = Counter()
        size = 0
        for state, count in self._counts.items():
            if _is_testable(state) and chosen(state):
                histories[state.history] += count
                size += count
            elif state.random and (state.missing or lacks_old(state)):
                size += count
        return Falls(histories, live=self.live, alpha=self._alpha, size=size)


def lacks_old(state: State) -> bool:
    _, asked_before, passed, asked = state.history.first
    return state.live and passed < asked and not asked_before


def _is_testable(state: State) -> bool:
    first = state.history.first
    has_other_side = first.asked_before > 0 or state.live
    return state.random and first.asked > 0 and has_other_side and not lacks_old(state)


def _is_good(state: State) -> bool:
    """Whether it has always passed in this run, and nearly always before."""
    passed_before, asked_before, passed, asked = state.history.total
    return state.random and 0 < passed == asked and passed_before >= 0.9 * asked_before
