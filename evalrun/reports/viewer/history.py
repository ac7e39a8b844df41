"""A run beside others: a comparison of two, and the points of the charts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from evalrun.analysis.diff import match_targets
from evalrun.analysis.records import Pair, Report, Score
from evalrun.analysis.selecting import graded_by_all
from evalrun.core.calls import total_cost
from evalrun.core.errors import UsageError
from evalrun.core.results import Result, Run, RunRows, SuiteInfo
from evalrun.core.text import plural
from evalrun.reports import formats, wording
from evalrun.reports.diff import CHANGE_KINDS, means, pair_findings
from evalrun.reports.viewer import details
from evalrun.reports.viewer.grid import MARKS
from evalrun.stats.intervals import clustered, wilson
from evalrun.store import StoredRun

_MOST_ALIGNED = 200  # Of a pair's regressed cases, and of its fixed ones.
_RESULTS_PRICED = 1000


def key(stored: StoredRun) -> str:
    """What the names of a run's documents start with, after "runs/"."""
    return stored.run.id + (f"@{stored.target_numbers[stored.picked]}" if stored.picked else "")


def named(run: Run) -> dict[str, str]:
    """Times are left to the page, which knows the reader's zone."""
    return {"id": run.id, "label": run.label, "started": run.started}


def comparison(pairs: Sequence[Pair], a: RunRows, b: RunRows) -> dict[str, Any]:
    return {"a": _side(a), "b": _side(b), "pairs": [_pair(pair, a, b) for pair in pairs]}


def against_old(report: Report, stored: StoredRun) -> dict[str, Any]:
    """The old version is asked only some cases, so it has no rate to set beside this one's."""
    if not (report.against and report.changes):
        raise UsageError(f"run {stored.run.id} was not compared with another version")
    pairs = [
        {
            "suite": found.suite,
            "targets": [found.target, found.target],
            "realDrop": found.confirmed.count > 0,
            "findings": [*wording.changes(report, found)],
            "figures": [],
            "kinds": {mark: c for mark, name in MARKS.items() if (c := getattr(found, name)).count},
            "steps": {},
        }
        for found in report.changes
    ]
    return {"a": _side(stored), "b": _side(stored), "pairs": pairs}


def _side(rows: RunRows) -> dict[str, str | None]:
    """A baseline has no key, as it keeps no answers."""
    return {**named(rows.run), "key": key(rows) if isinstance(rows, StoredRun) else None}


def _pair(pair: Pair, a: RunRows, b: RunRows) -> dict[str, Any]:
    return {
        "suite": pair.suite,
        "targets": [pair.target_a, pair.target_b],
        "realDrop": pair.real_drop,
        "findings": [*pair_findings(pair, with_means=False)],
        "figures": [
            ("paired cases", formats.count(pair.paired)),
            ("A", formats.rate(pair.pass_rate_a)),
            ("B", formats.rate(pair.pass_rate_b)),
            ("points, B less A", formats.points(pair.delta)),
            ("95% interval", formats.points_interval(pair.interval)),
            *((f"{name} for each result", change) for name, change in means(pair)),
        ],
        "kinds": {kind: found for kind in CHANGE_KINDS if (found := getattr(pair, kind)).count},
        "steps": dict(_steps(pair, a, b)),
    }


def _steps(pair: Pair, a: RunRows, b: RunRows) -> Iterator[tuple[str, dict[str, Any]]]:
    """Of the cases that changed sides, by id, where both sides' steps are known."""
    if not (isinstance(a, StoredRun) and isinstance(b, StoredRun)):
        return
    for found, was, now in ((pair.regressed, "pass", "fail"), (pair.fixed, "fail", "pass")):
        if ids := found.ids[:_MOST_ALIGNED]:
            before = _first_of(a, pair.suite, pair.target_a, ids, was)
            for case, after in _first_of(b, pair.suite, pair.target_b, ids, now).items():
                if case in before and (steps := details.steps_beside(before[case], after)):
                    yield case, steps


def _first_of(
    stored: StoredRun, suite: str, target: str, ids: Sequence[str], status: str
) -> dict[str, Result]:
    first: dict[str, Result] = {}
    for case, result in stored.results(suite=suite, target=target, cases=ids, statuses=[status]):
        first.setdefault(case.id, result)
    return first


def trends(report: Report, stored: RunRows, earlier: Sequence[Report]) -> list[dict[str, Any]]:
    """An entry for each suite. `earlier` runs come oldest first."""
    runs = [(each, _points(each, report.run)) for each in (*earlier, report)]
    return [
        {
            "suite": suite.name,
            "targets": suite.targets,
            "history": [
                named(each.run) | {"points": points[suite.name]}
                for each, points in runs
                if suite.name in points
            ],
            **_costs(suite, [s for s in report.scores if s.suite == suite.name], stored),
        }
        for suite in report.run.suites
        if suite.cases
    ]


def _points(report: Report, today: Run) -> dict[str, list[dict[str, Any]]]:
    """By suite, under the names that the targets have `today`."""
    names = {}
    with suppress(UsageError):
        names = {(suite, a): b for suite, a, b in match_targets(report.run, today)}
    suites = {suite.name: suite for suite in report.run.suites}
    found: dict[str, list[dict[str, Any]]] = {}
    for score in report.scores:
        name = names.get((score.suite, score.target), score.target)
        found.setdefault(score.suite, []).append(_over_time(score, suites[score.suite], name))
    return found


def _over_time(score: Score, suite: SuiteInfo, name: str) -> dict[str, Any]:
    """A result without a grade is no failure: it is left out, and the point is marked."""
    graded, whole = score.passed + score.failed, suite.total * suite.repeats
    interval = score.interval
    if score.errors:
        interval = wilson(score.passed / score.repeats, graded / score.repeats)
    point = _point(name, score.passed, graded, interval)
    point["partial"] = graded < whole
    if 0 < graded < whole:
        point["text"] += f" on {graded:,} of {whole:,} results"
    if name != score.target:
        point |= {"text": f"{point['text']}, as {score.target}", "was": score.target}
    return point


def _point(target: str, passed: int, graded: int, interval: tuple[float, float]) -> dict[str, Any]:
    if not graded:
        return {"target": target, "rate": None, "text": "no grade"}
    text = f"{formats.rate(passed / graded)} ({formats.interval(interval)})"
    return {"target": target, "rate": passed / graded, "interval": interval, "text": text}


def _costs(suite: SuiteInfo, scores: Sequence[Score], stored: RunRows) -> dict[str, Any]:
    """On the same cases for all, as in `frontier`. Cached answers count at their price."""
    graded = [score.target for score in scores if score.passed + score.failed]
    passes: dict[str, Counter[int]] = {score.target: Counter() for score in scores}
    costs: dict[str, float | None] = dict.fromkeys(graded, 0.0)
    cases = 0
    for across in graded_by_all(stored, suite, graded):
        cases += 1
        for row in across:
            passes[row.target][sum(each.status == "pass" for each in row.outcomes)] += 1
            spent = (each.target_cost for each in row.outcomes)
            costs[row.target] = total_cost((costs[row.target], *spent))
    points: list[dict[str, Any]] = []
    for target, counts in passes.items():
        total, cost = counts.total() * suite.repeats, costs.get(target)
        cost = cost * _RESULTS_PRICED / total if cost is not None and total else None
        passed = sum(number * count for number, count in counts.items())
        point = _point(target, passed, total, clustered(counts, suite.repeats))
        points.append(point | {"cost": cost, "costText": formats.dollars(cost)})
    points.sort(
        key=lambda point: (point["rate"] is None, -(point["rate"] or 0), point["cost"] or 0)
    )
    note = (
        f"On the {cases:,} of {plural(suite.total, 'case')} that every target here has a grade on."
    )
    if not cases:
        note = "There is no case that every target has a grade on."
    notes = [note] if cases < suite.total else []
    if cases > 1 and len(graded) > 1:
        notes.append("Close targets may rank otherwise in frontier, which splits the cases in two.")
    return {"costs": points, "costNote": " ".join(notes)}
