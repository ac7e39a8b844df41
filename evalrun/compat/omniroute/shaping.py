"""Stored runs and suites in OmniRoute's shapes."""

import math
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from evalrun.analysis.records import Report
from evalrun.api import history
from evalrun.api.suites import SuiteEntry
from evalrun.compat.omniroute import shapes
from evalrun.compat.omniroute.library import CaseResult, pooled, stored_result
from evalrun.core.results import Run
from evalrun.store import RunEntry, StoredRun

SUITE_DEFAULT = "suite-default"
_CAMEL = {"actual_snippet": "actualSnippet", "search_term": "searchTerm"}


def percent(passed: int, total: int) -> int:
    """Halves go up, as in JavaScript."""
    return math.floor(passed / total * 100 + 0.5) if total else 0


def summary(total: int, passed: int, failed: int, errors: int) -> shapes.Summary:
    rate = percent(passed, total)
    return shapes.Summary(
        total=total, passed=passed, failed=failed + errors, errors=errors, pass_rate=rate
    )


def target(kind: shapes.TargetType, name: str | None, description: str = "") -> shapes.Target:
    if kind == SUITE_DEFAULT:
        key, label, name = f"{kind}:__default__", "Suite defaults", None
    else:
        key, label = f"{kind}:{name}", f"{kind.capitalize()}: {name}"
    return shapes.Target(type=kind, id=name, key=key, label=label, description=description)


def target_of(run: Run, names: Sequence[str]) -> shapes.Target:
    """Several targets at once are what the suite runs on by default."""
    if len(names) != 1 or names[0] == SUITE_DEFAULT:
        return target("suite-default", None)
    is_combo = names[0] in run.selection.combos or any(
        each.members for each in run.targets if each.name == names[0]
    )
    return target("combo" if is_combo else "model", names[0])


def run(entry: RunEntry) -> shapes.Run:
    """Without its results."""
    record, total = entry.run, entry.run.expected
    suites = [suite for suite in record.suites if not suite.skipped]
    names = [each.name for each in record.targets]
    return shapes.Run(
        id=record.id,
        status=record.status,
        run_group_id=record.group or None,
        suite_id=",".join(suite.name for suite in suites),
        suite_name=", ".join(suite.title or suite.name for suite in suites),
        target=target_of(record, names),
        model=",".join(names),
        summary=summary(total, entry.passed, entry.failed, entry.errors),
        passed=entry.passed,
        total=total,
        score=entry.passed / total if total else 0.0,
        verdict=entry.verdict,
        stopped=record.stopped or None,
        progress=shapes.Progress(completed=entry.done, total=total),
        duration=None if record.seconds is None else round(record.seconds * 1000),
        created_at=record.started,
        started_at=record.started,
    )


def run_with_results(
    entry: RunEntry, stored: StoredRun, limit: int, offset: int = 0, statuses: Sequence[str] = ()
) -> shapes.Run:
    found = list(stored.results(statuses=statuses, limit=limit + 1, offset=offset))
    results = [result(stored_result(stored, *pair)) for pair in found[:limit]]
    shaped = replace(
        run(entry),
        results=results,
        outputs={each.case_id: each.output for each in results if each.output is not None},
        next_offset=offset + limit if len(found) > limit else UNSET,
    )
    if not entry.run.finished:
        return shaped
    scores = history.report_of(stored).scores
    timed = [(s.mean_latency, s.total) for s in scores if s.mean_latency is not None]
    mean = sum(each * count for each, count in timed) / max(1, sum(count for _, count in timed))
    return replace(shaped, avg_latency_ms=round(mean * 1000))


def result(graded: CaseResult) -> shapes.Result:
    return shapes.Result(
        case_id=graded.case_id,
        case_name=graded.case_name,
        passed=graded.passed,
        status=graded.status,
        duration_ms=graded.duration_ms,
        details={_CAMEL.get(name, name): text for name, text in graded.details.items()},
        error=graded.error or UNSET,
        id=graded.case_id,
        score=graded.score,
        input=graded.input,
        output=graded.output,
        target=graded.target,
    )


def scorecard(reports: Iterable[Report]) -> shapes.Scorecard | None:
    parts = []
    for report in reports:
        titles = {suite.name: suite.title or suite.name for suite in report.run.suites}
        for score in report.scores:
            shown = target_of(report.run, [score.target])
            name = f"{titles[score.suite]} · {shown.label}"
            parts.append((f"{score.suite}:{shown.key}", name, score.total, score.passed))
    card = pooled(parts, percent)
    return msgspec.convert(card, shapes.Scorecard, from_attributes=True) if parts else None


def suite(entry: SuiteEntry, *, with_cases: bool = True) -> shapes.Suite:
    strategies = {case["expected"]["strategy"] for case in entry.cases if "expected" in case}
    dates = (
        {"createdAt": entry.created_at, "updatedAt": entry.updated_at} if entry.updated_at else {}
    )
    cases = [
        {"name": case["id"], "model": None, "tags": [], **case}
        | {"suiteId": entry.id, "sortOrder": order, **dates}
        for order, case in enumerate(entry.cases if with_cases else ())
    ]
    return shapes.Suite(
        id=entry.id,
        name=entry.name,
        description=entry.description,
        source=entry.source,
        case_count=entry.case_count,
        samples=entry.case_count,
        rubric=", ".join(sorted(strategies)) or "checks",
        cases=cases if with_cases else UNSET,
        settings=entry.settings or UNSET,
        created_at=entry.created_at or UNSET,
        updated_at=entry.updated_at or UNSET,
    )
