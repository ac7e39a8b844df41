"""A run beside others: a comparison of two, and the points of the charts."""

from collections.abc import Sequence
from typing import Any

from evalrun.analysis.records import Pair, Report, Score
from evalrun.core.calls import total_cost
from evalrun.core.results import Run, RunRows
from evalrun.reports import formats
from evalrun.reports.diff import CHANGE_KINDS, pair_findings, run_title
from evalrun.store import StoredRun


def key(stored: StoredRun) -> str:
    """What the names of a run's documents start with, after "runs/"."""
    return stored.run.id + (f"@{stored.target_numbers[stored.picked]}" if stored.picked else "")


def label(other: Run) -> str:
    facts = ", ".join(filter(None, [other.label, other.started and formats.moment(other.started)]))
    return f"Against {other.id}" + (f" ({facts})" if facts else "")


def comparison(pairs: Sequence[Pair], a: RunRows, b: RunRows) -> dict[str, Any]:
    return {"a": _side(a), "b": _side(b), "pairs": [*map(_pair, pairs)]}


def _side(rows: RunRows) -> dict[str, str | None]:
    """A baseline has no key, as it keeps no answers."""
    return {"title": run_title(rows), "key": key(rows) if isinstance(rows, StoredRun) else None}


def _pair(pair: Pair) -> dict[str, Any]:
    return {
        "suite": pair.suite,
        "targets": [pair.target_a, pair.target_b],
        "realDrop": pair.real_drop,
        "findings": [*pair_findings(pair)],
        "figures": [
            ("paired cases", formats.count(pair.paired)),
            ("A", formats.rate(pair.pass_rate_a)),
            ("B", formats.rate(pair.pass_rate_b)),
            ("points, B less A", formats.points(pair.delta)),
            ("95% interval", formats.points_interval(pair.interval)),
        ],
        "kinds": {kind: found for kind in CHANGE_KINDS if (found := getattr(pair, kind)).count},
    }


def trends(report: Report, stored: RunRows, earlier: Sequence[Report]) -> list[dict[str, Any]]:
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
