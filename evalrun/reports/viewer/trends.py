"""The points of the charts: pass rate over time, and against cost."""

from collections.abc import Sequence
from typing import Any

from evalrun.analysis.records import Report, Score
from evalrun.core.calls import total_cost
from evalrun.core.results import RunRows
from evalrun.reports import formats


def document(report: Report, stored: RunRows, earlier: Sequence[Report]) -> list[dict[str, Any]]:
    """An entry for each suite. `earlier` runs come oldest first."""
    runs = [_runs_by_suite(each) for each in (*earlier, report)]
    return [
        {
            "suite": suite,
            "history": [run[suite] for run in runs if suite in run],
            "costs": [_priced(score, stored) for score in scores],
        }
        for suite, scores in _scores_by_suite(report).items()
    ]


def _scores_by_suite(report: Report) -> dict[str, list[Score]]:
    found: dict[str, list[Score]] = {}
    for score in report.scores:
        found.setdefault(score.suite, []).append(score)
    return found


def _runs_by_suite(report: Report) -> dict[str, dict[str, Any]]:
    run = report.run
    filtered = {suite.name for suite in run.suites if suite.cases < suite.total}
    return {
        suite: {
            "id": run.id,
            "label": run.label,
            "started": run.started,
            "partial": suite in filtered or any(each.errors or each.not_asked for each in scores),
            "points": [*map(_point, scores)],
        }
        for suite, scores in _scores_by_suite(report).items()
    }


def _point(score: Score) -> dict[str, Any]:
    return {
        "target": score.target,
        "rate": score.pass_rate,
        "interval": score.interval,
        "text": f"{formats.rate(score.pass_rate)} ({formats.interval(score.interval)})",
    }


def _priced(score: Score, stored: RunRows) -> dict[str, Any]:
    """What a thousand results cost, without judges. Cached answers count at their price."""
    cost, graded = score.target_cost, score.passed + score.failed
    # A call that broke has no price, and must not make its target look cheap.
    if score.cached or score.errors:
        outcomes = (each for row in stored.rows(score.suite, score.target) for each in row.outcomes)
        cost = total_cost(each.target_cost for each in outcomes if each.status != "error")
    cost = cost * 1000 / graded if cost is not None and graded else None
    return _point(score) | {"cost": cost, "costText": formats.dollars(cost)}
