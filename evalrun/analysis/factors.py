"""Which keys of a target's `matrix` moved the pass rate, beyond chance.

Every target got the same cases, so values are compared case by case, each averaged over the other
keys. A case is one observation, however often it was asked.
"""

from collections.abc import Iterator, Sequence
from math import comb, erfc, prod, sqrt

from evalrun.analysis.records import Factor, Level, Sweep
from evalrun.analysis.selecting import graded_by_all
from evalrun.core.results import RunRows, SuiteInfo, TargetInfo
from evalrun.stats.intervals import CHANCE


def sweeps(rows: RunRows) -> tuple[Sweep, ...]:
    """One for each suite and matrix with several targets in the run."""
    found = []
    for suite in rows.run.suites:
        grids: dict[str, list[TargetInfo]] = {}
        for target in rows.run.targets:
            if target.matrix and suite.cases and target.name in suite.targets:
                grids.setdefault(target.matrix, []).append(target)
        found += [_sweep(rows, suite, grid) for grid in grids.values() if len(grid) > 1]
    return tuple(found)


def _sweep(rows: RunRows, suite: SuiteInfo, grid: Sequence[TargetInfo]) -> Sweep:
    keys = [_Key(name, grid) for name in grid[0].factors]
    keys = [key for key in keys if len(key.targets) > 1]
    cases, factors = 0, tuple[Factor, ...]()
    # With a combination left out, one key's effect could pass for another's.
    if prod(len(key.targets) for key in keys) == len(grid):
        for passes in _passes(rows, suite, grid):
            cases += 1
            for key in keys:
                key.count(passes)
    if cases:
        for passes in _passes(rows, suite, grid):
            for key in keys:
                key.compare(passes)
        asks = cases * suite.repeats * len(grid)
        factors = tuple(key.factor(asks, len(keys)) for key in keys)
    return Sweep(
        suite=suite.name,
        matrix=grid[0].matrix,
        targets=tuple(target.name for target in grid),
        cases=cases,
        factors=tuple(sorted(factors, key=lambda factor: (not factor.matters, -factor.spread))),
    )


def _passes(rows: RunRows, suite: SuiteInfo, grid: Sequence[TargetInfo]) -> Iterator[list[int]]:
    """How often each target passed, for each case that all of them have every grade for."""
    for across in graded_by_all(rows, suite, [target.name for target in grid]):
        yield [sum(outcome.status == "pass" for outcome in row.outcomes) for row in across]


class _Key:
    def __init__(self, name: str, grid: Sequence[TargetInfo]) -> None:
        self.name = name
        self.targets: dict[str, list[int]] = {}  # Those with each value.
        for index, target in enumerate(grid):
            self.targets.setdefault(target.factors[name], []).append(index)
        self._passed = dict.fromkeys(self.targets, 0)
        self._squares = dict.fromkeys(self.targets, 0)  # Of each case's gap to the best value.

    def count(self, passes: Sequence[int]) -> None:
        for value, passed in self._by_value(passes).items():
            self._passed[value] += passed

    def compare(self, passes: Sequence[int]) -> None:
        """Only once all cases are counted."""
        by_value = self._by_value(passes)
        best = by_value[max(self._passed, key=self._passed.__getitem__)]
        for value, passed in by_value.items():
            self._squares[value] += (best - passed) ** 2

    def factor(self, asks: int, keys: int) -> Factor:
        most, each = max(self._passed.values()), asks / len(self.targets)
        # The best was picked by looking, so every pair of values counts as tried.
        tries = keys * comb(len(self.targets), 2)
        p_values = {
            value: min(1.0, tries * erfc((most - passed) / sqrt(2 * self._squares[value] or 1)))
            for value, passed in self._passed.items()
        }
        return Factor(
            name=self.name,
            levels=tuple(
                Level(value=value, pass_rate=passed / each, worse=p_values[value] < CHANCE)
                for value, passed in sorted(self._passed.items(), key=lambda item: -item[1])
            ),
            spread=(most - min(self._passed.values())) / each,
            p_value=min(p_values.values()),
            matters=min(p_values.values()) < CHANCE,
        )

    def _by_value(self, passes: Sequence[int]) -> dict[str, int]:
        return {value: sum(passes[i] for i in among) for value, among in self.targets.items()}
