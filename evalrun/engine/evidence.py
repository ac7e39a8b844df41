"""Buying evidence: rounds of the extra asks that gates, or a baseline, say they want.

What is wanted follows from the stored rows alone, so a run that was killed goes on where it was.
It first finishes its last round, which is noted in the journal beside the answers that it bought.
A round is made of waves. A wave asks each case at most once, under a repeat number of its own.
"""

import asyncio
import zlib
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from heapq import merge
from itertools import compress, count, cycle, groupby
from operator import methodcaller
from typing import NamedTuple

from msgspec import json
from msgspec.structs import replace

from evalrun.analysis.counting import of_check
from evalrun.core.calls import Answer
from evalrun.core.plan import Case, Suite
from evalrun.core.results import Result
from evalrun.engine.examiner import Ask
from evalrun.engine.session import Session
from evalrun.engine.stream import together
from evalrun.gates.rule import Want

OUTAGE = "not counted: no ask made at that moment passed, not even of cases known to be good"
PAUSE = 1.0  # Seconds, doubled each time that the service still seems down.

_PATIENCE = 4  # A round lost to an outage takes 1 of a case's, and one lost to errors 2.
_MOST_ROUNDS = 100
_LAST_ROUND = "the last round"  # Its key in the journal.


async def buy_evidence(session: Session, wanted: Callable[[], Iterable[Want]]) -> None:
    """Ask until nothing is wanted, or nothing that is wanted can be had.

    `wanted` is called last after the last ask, so what it read is how the run stands.
    """
    patience: Counter[tuple[str, str, int]] = Counter()
    outages = 0
    if session.writer.resumed and (noted := session.writer.recall(_LAST_ROUND, None)):
        await _Round(session, (), Counter()).finish(json.decode(noted.text, type=_Noted))
    for rounds in count():
        asks = _Round(session, wanted(), patience)
        if not asks.parts or session.targets.stopped or rounds == _MOST_ROUNDS:
            return
        if outages or asks.wait:
            await asyncio.sleep(PAUSE * 2 ** max(0, outages - 1))
        outages = min(3, outages + 1) if await asks.make() else 0


class _Part:
    """What one round asks of one suite and target. Lists are indexed by a case's position."""

    def __init__(self, size: int) -> None:
        # How often each case is asked, by kind and by whether the old version is asked too.
        self.times: defaultdict[tuple[str, bool], bytearray] = defaultdict(lambda: bytearray(size))
        self.graded = bytearray(size)
        self.checks: set[str] = set()  # Those that the asks are for; "" is the case as a whole.
        # How many waves hold good cases: of the other asks, and of full rounds.
        self.guards = {False: 0, True: 0}
        self.passing: set[int] = set()  # The repeats in which some ask passed.
        self.failed: defaultdict[int, list[int]] = defaultdict(list)  # In the other repeats.

    def note(self, result: Result) -> bool:
        """Takes in a result, and says whether it has the grades that it was asked for."""
        whole = result.outcome()
        names = {check.name for check in whole.checks}
        views = [of_check(whole, c) if c else whole for c in self.checks if not c or c in names]
        if not result.old and result.repeat not in self.passing:
            if any(view.status == "pass" for view in views):
                self.passing.add(result.repeat)
                self.failed.pop(result.repeat, None)
            elif result.status != "error":
                self.failed[result.repeat].append(result.position)
        return bool(views) and all(view.counts for view in views)

    def lacking_old(self) -> Iterator[tuple[int, bool]]:
        return ((at, True) for at in compress(count(), self.times.get(("old", False), b"")))

    def waves(self, full_round: bool) -> int:
        kinds = ("full",) if full_round else ("again", "control")
        return max((max(t) for (kind, _), t in self.times.items() if kind in kinds), default=0)

    def wave(self, number: int, full_round: bool) -> Iterator[tuple[int, bool]]:
        """Positions, each with whether it is a pair."""
        kinds = ("full",) if full_round else ("again", "control")
        lists = [(paired, t) for (kind, paired), t in self.times.items() if kind in kinds]
        due = map(max, *(times for _, times in lists), bytes(len(self.graded))) if lists else ()
        for position in compress(count(), (times > number for times in due)):
            yield position, any(paired and times[position] > number for paired, times in lists)


class _NotedPart(NamedTuple):
    suite: str
    target: str
    checks: set[str]
    guards: tuple[int, int]
    times: list[tuple[str, bool, bytes]]  # Compressed.


class _Noted(NamedTuple):
    """A round, as the journal keeps it."""

    starts: tuple[int, int]  # The first repeat of its other waves, and of its full rounds.
    parts: list[_NotedPart]


class _Job(NamedTuple):
    """One case, once, for all the targets that want it: combos can then share calls."""

    suite: str
    position: int
    repeat: int | None  # None: the old version's side of the ordinary asks.
    full_round: bool
    targets: dict[str, bool]  # Each with whether the old version is asked too.


class _Round:
    def __init__(
        self, session: Session, wants: Iterable[Want], patience: Counter[tuple[str, str, int]]
    ) -> None:
        self._session, self._patience = session, patience
        self._suites = {suite.name: suite for suite in session.plan.suites if suite.cases}
        self.wait = self._again = False
        parts: dict[tuple[str, str], _Part] = {}
        for name, target, check, asks in wants:
            if (suite := self._suites.get(name)) is None or target not in suite.targets:
                continue
            if (part := parts.get((name, target))) is None:
                part = parts[name, target] = _Part(suite.cases[-1].position + 1)
            times, most = part.times[asks.kind, asks.paired], min(255, asks.times)
            for position in asks.positions:
                if patience[name, target, position] < _PATIENCE:
                    times[position] = max(times[position], most)
            part.checks.add(check)
            full_round = asks.kind == "full"
            part.guards[full_round] = max(part.guards[full_round], most * asks.guarded)
            self.wait |= asks.wait
        self.parts = {
            key: part
            for key, part in parts.items()
            if any(any(times) for (kind, _), times in part.times.items() if kind != "control")
        }

    async def make(self) -> bool:
        """Says whether the service seemed down."""
        session = self._session
        repeats = max(suite.repeats for suite in self._suites.values())
        first = max(repeats, session.writer.stored.last_repeat() + 1)
        starts = {False: first, True: first + max(p.waves(False) for p in self.parts.values())}
        sides = (
            repeats if job.repeat is None else 1 + paired
            for job in self._jobs(starts)
            for paired in job.targets.values()
        )
        session.expect(sum(sides))
        parts = [
            _NotedPart(
                *key,
                part.checks,
                (part.guards[False], part.guards[True]),
                [(*how, zlib.compress(times)) for how, times in part.times.items()],
            )
            for key, part in self.parts.items()
        ]
        noted = json.encode(_Noted((starts[False], starts[True]), parts))
        session.writer.record(_LAST_ROUND, Answer(text=noted.decode()))
        return await self._make(starts)

    async def finish(self, noted: _Noted) -> None:
        """Get the grades that a round lacks. Under the same repeats, no answer is bought again."""
        for name, target, checks, guards, times in noted.parts:
            if (suite := self._suites.get(name)) and target in suite.targets:
                part = self.parts[name, target] = _Part(suite.cases[-1].position + 1)
                part.checks, part.guards = checks, {False: guards[0], True: guards[1]}
                for kind, paired, packed in times:
                    part.times[kind, paired] = bytearray(zlib.decompress(packed))
        self._again = True
        if self.parts and not self._session.targets.stopped:
            await self._make({False: noted.starts[0], True: noted.starts[1]})

    async def _make(self, starts: dict[bool, int]) -> bool:
        session = self._session
        await session.work_through(self._jobs(starts), self._ask)
        down = False
        for (suite, target), part in self.parts.items():
            void = [
                repeat
                for full_round, start in starts.items()
                for repeat in range(start, start + part.guards[full_round])
                if repeat not in part.passing
            ]
            for repeat in void:
                self._discount(suite, target, repeat, part.failed[repeat])
            outage = any(part.failed[repeat] for repeat in void) and not part.passing
            down |= outage
            for (kind, _), times in part.times.items():
                for position in compress(count(), times) if kind != "control" else ():
                    if outage or not part.graded[position]:
                        self._patience[suite, target, position] += 1 if outage else 2
        session.writer.flush()
        return down

    def _jobs(self, starts: dict[bool, int]) -> Iterator[_Job]:
        yield from self._wave(None, False, lambda part: part.lacking_old())
        for full_round, start in starts.items():
            for number in range(max(part.waves(full_round) for part in self.parts.values())):
                yield from self._wave(
                    start + number, full_round, methodcaller("wave", number, full_round)
                )

    def _wave(
        self,
        repeat: int | None,
        full_round: bool,
        due: Callable[[_Part], Iterator[tuple[int, bool]]],
    ) -> Iterator[_Job]:
        for suite in self._suites.values():
            targets = (name for name in suite.targets if (suite.name, name) in self.parts)
            streams = [zip(due(self.parts[suite.name, name]), cycle([name])) for name in targets]
            for position, asks in groupby(merge(*streams), lambda each: each[0][0]):
                paired = {name: paired for (_, paired), name in asks}
                yield _Job(suite.name, position, repeat, full_round, paired)

    async def _ask(self, job: _Job) -> None:
        session, suite = self._session, self._suites[job.suite]
        asks = []
        if job.repeat is not None:
            ask = Ask(suite, _case_at(suite, job.position), job.repeat, full_round=job.full_round)
            asks.append((ask, list(job.targets)))
        if (old := session.plan.old) and (paired := [*filter(job.targets.get, job.targets)]):
            then = old.suites[job.suite]
            case = _case_at(then, job.position)
            for repeat in range(suite.repeats) if job.repeat is None else [job.repeat]:
                asks.append((Ask(then, case, repeat, old=True, full_round=job.full_round), paired))
        graded: defaultdict[str, list[bool]] = defaultdict(list)

        async def put(ask: Ask, targets: list[str]) -> None:
            results = list(self._graded_before(ask, targets)) if self._again else []
            lacking = [name for name in targets if all(name != r.target for r in results)]
            for result in results + await session.put(ask, lacking, session.examiner.examine):
                graded[result.target].append(self.parts[job.suite, result.target].note(result))

        if len(asks) == 1:
            await put(*asks[0])
        else:  # Neither side is always the first to be sent.
            await together([put(*each) for each in asks[:: -1 if (job.repeat or 0) % 2 else 1]])
        for target, each in graded.items():
            if any(each) if job.repeat is None else all(each):
                self.parts[job.suite, target].graded[job.position] = True

    def _graded_before(self, ask: Ask, targets: list[str]) -> Iterator[Result]:
        stored, repeat = self._session.writer.stored, ~ask.repeat if ask.old else ask.repeat
        for target in targets:
            result = stored.result(ask.suite.name, target, ask.case.position, repeat)
            if result and result.status != "error":
                yield result

    def _discount(self, suite: str, target: str, repeat: int, positions: list[int]) -> None:
        writer = self._session.writer
        for position in positions:
            result = writer.stored.result(suite, target, position, repeat)
            # No outage makes a target obey a planted instruction.
            if result and not any(check.kind == "injection" for check in result.checks):
                writer.add(replace(result, status="error", score=None, error=OUTAGE, checks=()))


def _case_at(suite: Suite, position: int) -> Case:
    cases = suite.cases
    if position < len(cases) and (case := cases[position]).position == position:
        return case
    return cases[bisect_left(cases, position, key=lambda case: case.position)]
