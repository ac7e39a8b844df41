"""The real gates and rounds of extra asks, on answers that are drawn and kept in memory."""

import asyncio
from types import SimpleNamespace
from unittest import mock

from msgspec.structs import replace

from evalrun.core.baselines import Baseline, BaselineCase
from evalrun.core.plan import Case, OldVersion, Suite, TargetSpec
from evalrun.core.results import Result
from evalrun.engine import evidence
from evalrun.gates.baselines import depth_for
from evalrun.gates.verdict import Gates, evaluate
from tests.analysis.rows import FAIL, PASS, Rows, case


def steady(rng, size):
    """Each case's chance to pass: 70% always, 20% at uniform rates, 10% never."""
    rates = [1.0] * (size * 7 // 10) + [rng.random() for _ in range(size // 5)]
    return rates + [0.0] * (size - len(rates))


def agent(rng, size):
    return sorted((rng.betavariate(0.63, 0.88) for _ in range(size)), reverse=True)


def unchanged(rates):
    return rates


def best(share, kept):
    """The best cases, at least one, keep only this much of their chance."""

    def change(rates):
        count = max(1, int(len(rates) * share))
        return [rate * kept for rate in rates[:count]] + rates[count:]

    return change


def thin(rates, points=0.1):
    kept = max(0, 1 - points * len(rates) / sum(rates))
    return [rate * kept for rate in rates]


def saved(rng, suites, *, format=2):
    """The baseline of these suites, which are lists of rates."""

    def record(rate, depth):
        asks = [rng.random() < rate for _ in range(depth if format == 2 else 5)]
        if format == 2:
            return BaselineCase("", "", sum(asks), depth)
        return BaselineCase("", "", int(asks[0]), 1, all(asks))

    return Baseline(
        cases={
            (f"s{number}", "t"): {
                f"c{n}": record(rate, depth_for(len(rates))) for n, rate in enumerate(rates)
            }
            for number, rates in enumerate(suites)
        }
    )


class Check:
    """One `evalrun check`. It stands in for the session and the store.

    `now` and `old` are lists of suites. A case is its chance to pass, or a function from the
    number of calls so far to an Outcome.
    """

    def __init__(self, rng, now, *, old=None, baseline=None, thresholds=()):
        self._rng, self._sides, self._thresholds = rng, (now, old), thresholds
        self.calls = self.rounds = self._last = 0
        self.rows = Rows(
            case([self._draw(chance)], suite=f"s{number}")
            for number, rates in enumerate(now)
            for chance in rates
        )
        suites = {f"s{n}": _suite(f"s{n}", len(rates)) for n, rates in enumerate(now)}
        version = OldVersion(source="@old", identity="", targets=TARGETS, suites=suites)
        self._other = version if old else baseline
        self.plan = SimpleNamespace(suites=suites.values(), old=old and version)
        self.targets = self.writer = self.stored = self.examiner = self
        self.stopped, self.examine, self.resumed = "", None, False
        with mock.patch.object(evidence, "PAUSE", 0):
            asyncio.run(evidence.buy_evidence(self, self._wanted))
        statuses = {gate.status for gate in self._gates.judge()}
        self.verdict = next((s for s in ("fail", "undecided") if s in statuses), "pass")

    @property
    def report(self):
        return evaluate(self.rows, self._thresholds, self._other)

    def _wanted(self):
        self._gates = Gates(self.rows.run, self._thresholds, self._other).read(self.rows)
        return self._gates.wanted()

    def _draw(self, chance):
        self.calls += 1
        if callable(chance):
            return chance(self.calls)
        return PASS if self._rng.random() < chance else FAIL

    def expect(self, asks):
        self.rounds += 1

    async def work_through(self, jobs, work):
        for job in jobs:
            await work(job)

    async def put(self, ask, targets, examine):
        suite, position = ask.suite.name, ask.case.position
        drawn = self._draw(self._sides[ask.old][int(suite[1:])][position])
        outcome = replace(drawn, repeat=ask.repeat, full_round=ask.full_round)
        self._keep(suite, position, "old" if ask.old else "extras", outcome)
        self._last = max(self._last, ask.repeat)
        fields = {"old": ask.old, "repeat": ask.repeat, "status": outcome.status}
        return [SimpleNamespace(**fields, target="t", position=position, outcome=lambda: outcome)]

    def _keep(self, suite, position, field, outcome):
        rows = self.rows.cases[suite, "t"]
        others = (o for o in getattr(rows[position], field) if o.repeat != outcome.repeat)
        rows[position] = replace(rows[position], **{field: (*others, outcome)})

    def last_repeat(self):
        return self._last

    def result(self, suite, target, position, repeat):
        where = {"suite": suite, "target": target, "position": position, "repeat": repeat}
        return Result(**where, case="", status="fail")

    def add(self, result):
        self._keep(result.suite, result.position, "extras", result.outcome())

    def record(self, key, answer):
        pass

    def flush(self):
        pass


TARGETS = {"t": TargetSpec(name="old", provider="any")}
_CASES = []


def _suite(name, size):
    _CASES.extend(Case(id=f"c{n}", position=n) for n in range(len(_CASES), size))
    return Suite(name=name, cases=_CASES[:size], total=size, targets=("t",))
