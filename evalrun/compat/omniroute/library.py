"""OmniRoute's library calls, in Python spelling. Rates are fractions."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import Struct

from evalrun import config
from evalrun.analysis.records import Report
from evalrun.api import running, suites
from evalrun.api.grading import grade_answer
from evalrun.api.running import Launch
from evalrun.api.suites import SuiteEntry
from evalrun.api.workspace import Location, Workspace, run_blocking
from evalrun.core.calls import Message, last_user_text
from evalrun.core.errors import UsageError
from evalrun.core.files import write_file
from evalrun.core.plan import Selection
from evalrun.core.results import CaseInfo, CheckResult, Result, Status
from evalrun.engine.describing import new_run
from evalrun.engine.merging import restore
from evalrun.engine.session import Unobserved
from evalrun.store import StoredRun, export_file

_SNIPPET = 240
_DETAIL_NAMES = {"exact": "expected", "contains": "search_term", "regex": "pattern"}


class CaseResult(Struct, frozen=True, kw_only=True):
    case_id: str
    case_name: str
    passed: bool
    status: Status
    score: float | None
    duration_ms: int
    error: str | None
    details: dict[str, str]
    target: str
    input: str
    output: str | None
    checks: tuple[CheckResult, ...]

    def __bool__(self) -> bool:
        """So that `assert evaluate_case(...)` cannot pass by accident."""
        return self.passed


class Summary(Struct, frozen=True, kw_only=True):
    total: int
    passed: int
    failed: int  # With the errors, as OmniRoute counts.
    errors: int
    pass_rate: float


class SuiteRun(Struct, frozen=True, kw_only=True):
    id: str
    suite_id: str
    suite_name: str
    results: tuple[CaseResult, ...]
    summary: Summary
    exported: tuple[bytes, ...]  # What `save_run` stores.

    def __repr__(self) -> str:
        return f"SuiteRun(id={self.id!r}, suite_id={self.suite_id!r}, summary={self.summary!r})"


class SuiteRate(Struct, frozen=True, kw_only=True):
    id: str
    name: str
    pass_rate: float


class SuiteScorecard(Struct, frozen=True, kw_only=True):
    suites: int
    total_cases: int
    total_passed: int
    overall_pass_rate: float
    per_suite: tuple[SuiteRate, ...]


def register_suite(suite: Mapping[str, Any]) -> SuiteEntry:
    """Make a suite, ours or OmniRoute's, runnable by its id in this process."""
    return suites.register_suite(config.validate_suite(dict(suite), trusted=True))


def list_suites(
    *, evalfile: Location | None = None, db: Location | None = None
) -> list[SuiteEntry]:
    with Workspace(evalfile, db) as workspace:
        return suites.list_suites(workspace)


def get_suite(
    suite_id: str, *, evalfile: Location | None = None, db: Location | None = None
) -> SuiteEntry | None:
    with Workspace(evalfile, db) as workspace:
        return suites.find_suite(workspace, suite_id)


def evaluate_case(
    case: Mapping[str, Any],
    output: str | Mapping[str, Any],
    *,
    judge: str | None = None,
    evalfile: Location | None = None,
) -> CaseResult:
    """Grade one answer. Judged checks call `judge`, else the judge of `evalfile`."""
    made, result = grade_answer(case, output, judge, evalfile)
    return _case_result(made.name, made.messages, result)


def run_suite(
    suite_id: str,
    outputs: Mapping[str, Any],
    *,
    evalfile: Location | None = None,
    db: Location | None = None,
) -> SuiteRun:
    """Grade `outputs`, which maps case ids to answers. Only `save_run` stores the run."""
    with Workspace(evalfile, db) as workspace:
        return run_blocking(grade_outputs(workspace, suite_id, outputs))


async def grade_outputs(
    workspace: Workspace, suite_id: str, outputs: Mapping[str, Any]
) -> SuiteRun:
    plan = workspace.plan(Selection(suites=(suite_id,), outputs=dict(outputs), repeats=1))
    (suite,) = (suite for suite in plan.suites if not suite.skipped)
    with (
        TemporaryDirectory() as scratch,
        Launch(Path(scratch) / "runs.db", plan, new_run(plan), {}) as started,
    ):
        report = await running.carry_out(started, Unobserved())
        stored, (score,) = started.stored, report.scores
        return SuiteRun(
            id=report.run.id,
            suite_id=suite.name,
            suite_name=suite.title or suite.name,
            results=tuple(stored_result(stored, *pair) for pair in stored.results()),
            summary=_summary(score.total, score.passed, score.errors),
            exported=tuple(export_file.lines(stored, report, None)),
        )


def create_scorecard(runs: Iterable[SuiteRun | Report | Mapping[str, Any]]) -> SuiteScorecard:
    """Pool what `run_suite`, `run` or `check` returned, or OmniRoute's own run dicts."""
    return pooled([part for run in runs for part in _parts(run)], _rate)


def pooled(
    parts: list[tuple[str, str, int, int]], rate: Callable[[int, int], float]
) -> SuiteScorecard:
    """Each part is an id, a name, a total and how many of those passed."""
    total, passed = sum(part[2] for part in parts), sum(part[3] for part in parts)
    return SuiteScorecard(
        suites=len(parts),
        total_cases=total,
        total_passed=passed,
        overall_pass_rate=rate(passed, total),
        per_suite=tuple(
            SuiteRate(id=suite_id, name=name, pass_rate=rate(passed, total))
            for suite_id, name, total, passed in parts
        ),
    )


def save_run(
    run: SuiteRun | Report | Mapping[str, Any],
    *,
    evalfile: Location | None = None,
    db: Location | None = None,
) -> str:
    """Store what `run_suite` returned, and return its id. A dict's `outputs` are graded anew."""
    if isinstance(run, Report):  # `run` and `check` have stored it.
        return run.run.id
    if isinstance(run, Mapping):
        run = run_suite(
            _field(run, "suiteId", "suite_id"), _field(run, "outputs"), evalfile=evalfile, db=db
        )
    with Workspace(evalfile, db) as workspace, TemporaryDirectory() as scratch:
        if not workspace.store.find(run.id):
            write_file(Path(scratch) / "run.jsonl", run.exported)
            restore(Path(scratch) / "run.jsonl", workspace.db)
    return run.id


def stored_result(stored: StoredRun, case: CaseInfo, result: Result) -> CaseResult:
    asked = result.transcript or stored.case_input(result.suite, result.position).messages
    return _case_result(case.name, asked, result)


def _case_result(name: str, asked: tuple[Message, ...], result: Result) -> CaseResult:
    answer = result.whole_answer
    details = {"actual_snippet": answer.text[:_SNIPPET]} if answer else {}
    for check in ([c for c in result.checks if c.status == "fail"] or result.checks)[:1]:
        details |= {"expected": check.expected, "reason": check.reason}
        if answer and check.kind in _DETAIL_NAMES:
            details[_DETAIL_NAMES[check.kind]] = check.value
            details |= {"actual": answer.text} if check.kind == "exact" else {}
    return CaseResult(
        case_id=result.case,
        case_name=name or result.case,
        passed=result.status == "pass",
        status=result.status,
        score=result.score,
        duration_ms=round(1000 * ((answer and answer.latency) or 0)),
        error=result.error or None,
        details=details,
        target=result.target,
        input=last_user_text(asked),
        output=answer.text if answer else None,
        checks=result.checks,
    )


def _summary(total: int, passed: int, errors: int) -> Summary:
    rate = _rate(passed, total)
    return Summary(total=total, passed=passed, failed=total - passed, errors=errors, pass_rate=rate)


def _parts(run: SuiteRun | Report | Mapping[str, Any]) -> list[tuple[str, str, int, int]]:
    """The id, name, total and passes of each suite in a run."""
    if isinstance(run, Report):
        return [(s.suite, f"{s.suite} on {s.target}", s.total, s.passed) for s in run.scores]
    if isinstance(run, SuiteRun):
        return [(run.suite_id, run.suite_name, run.summary.total, run.summary.passed)]
    suite_id, summary = _field(run, "suiteId", "suite_id"), _field(run, "summary")
    name = run.get("suiteName") or run.get("suite_name") or suite_id
    return [(suite_id, name, _field(summary, "total"), _field(summary, "passed"))]


def _field(run: Mapping[str, Any], *spellings: str) -> Any:
    for key in spellings:
        if key in run:
            return run[key]
    raise UsageError(f"the run has no '{spellings[0]}'")


def _rate(passed: int, total: int) -> float:
    return passed / total if total else 0.0
