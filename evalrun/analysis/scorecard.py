"""Several runs pooled: overall, and by suite, target, tag and named check."""

from collections.abc import Iterable, Sequence

from evalrun.analysis.records import Report, Score, Scorecard, Slice
from evalrun.core.calls import total_cost
from evalrun.stats.intervals import wilson

_Part = tuple[Score | Slice, int]  # With its repeats.


def scorecard(reports: Sequence[Report]) -> Scorecard:
    scores = tuple(score for report in reports for score in report.scores)
    return Scorecard(
        runs=tuple(report.run.id for report in reports),
        overall=_pooled("overall", [(score, score.repeats) for score in scores]),
        suites=_by_name((score.suite, (score, score.repeats)) for score in scores),
        targets=_by_name((score.target, (score, score.repeats)) for score in scores),
        tags=_by_name((tag.name, (tag, score.repeats)) for score in scores for tag in score.tags),
        checks=_by_name((c.name, (c, score.repeats)) for score in scores for c in score.checks),
        scores=scores,
        cost=total_cost(score.cost for score in scores),
    )


def _by_name(parts: Iterable[tuple[str, _Part]]) -> tuple[Slice, ...]:
    groups: dict[str, list[_Part]] = {}
    for name, part in parts:
        groups.setdefault(name, []).append(part)
    return tuple(_pooled(name, group) for name, group in groups.items())


def _pooled(name: str, group: list[_Part]) -> Slice:
    parts = [part for part, _ in group]
    total, passed = sum(part.total for part in parts), sum(part.passed for part in parts)
    graded = passed + sum(part.failed for part in parts)
    rate = passed / total if total else 0.0
    # How far repeats agreed is no longer known, so a case's repeats count as one result.
    cases = sum(part.total // repeats for part, repeats in group)
    points = sum((part.score or 0.0) * (part.passed + part.failed) for part in parts)
    return Slice(
        name=name,
        total=total,
        passed=passed,
        failed=graded - passed,
        errors=total - graded,
        pass_rate=rate,
        interval=parts[0].interval if len(parts) == 1 else wilson(rate * cases, cases),
        score=points / graded if graded else None,
    )
