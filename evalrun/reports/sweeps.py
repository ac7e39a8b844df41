"""The targets of a `matrix` as one table, with a column for each key, and which keys mattered."""

from collections.abc import Iterator

from evalrun.analysis.records import Level, Report, Score, Sweep
from evalrun.core.numbers import p_value
from evalrun.core.text import plural, some
from evalrun.reports import formats, literal, scores
from evalrun.reports.tables import Column, Table


def unswept(report: Report) -> list[Score]:
    swept = {(sweep.suite, target) for sweep in report.sweeps for target in sweep.targets}
    return [score for score in report.scores if (score.suite, score.target) not in swept]


def detailed(report: Report) -> list[Score]:
    """The scores whose details are printed: of a sweep, only the best."""
    return unswept(report) + [best_first(report, sweep)[0] for sweep in report.sweeps]


def title(sweep: Sweep) -> str:
    return f"{sweep.suite} on the {plural(len(sweep.targets), 'target')} of {sweep.matrix}"


def table(report: Report, sweep: Sweep) -> Table:
    ranked = best_first(report, sweep)
    factors = {target.name: target.factors for target in report.run.targets}
    keys = [factor.name for factor in sweep.factors] or list(factors[sweep.targets[0]])
    columns, rows = scores.for_people(report, ranked)
    named = [Column(f"key {key}", title=literal.line(key.removeprefix("params."))) for key in keys]
    return [*named, *columns[2:]], [
        [*(factors[score.target][key] for key in keys), *row[2:]]
        for score, row in zip(ranked, rows, strict=True)
    ]


def findings(sweep: Sweep) -> Iterator[str]:
    """A first line, then an indented one for each key."""
    if not sweep.factors:
        yield "To tell which keys matter, every combination needs grades on the same cases."
        return
    yield f"Each key, averaged over the others, on {plural(sweep.cases, 'case')}:"
    for factor in sweep.factors:
        if not factor.matters:
            yield f"  {factor.name} is within chance: {_levels(factor.levels)}"
            continue
        ahead = _levels(tuple(level for level in factor.levels if not level.worse))
        behind = _levels(tuple(level for level in factor.levels if level.worse))
        yield f"  {factor.name} matters ({p_value(factor.p_value)}): {ahead}, ahead of {behind}"


def _levels(levels: tuple[Level, ...]) -> str:
    return some([f"{each.value} ({formats.rate(each.pass_rate)})" for each in levels], len(levels))


def best_first(report: Report, sweep: Sweep) -> list[Score]:
    targets = set(sweep.targets)
    own = [s for s in report.scores if s.suite == sweep.suite and s.target in targets]
    return sorted(own, key=lambda score: (-score.pass_rate, score.target_cost or 0))
