"""Reading, comparing, exporting, stopping and removing stored runs."""

import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from evalrun.analysis.counting import of_check
from evalrun.analysis.records import Pair, Report, Scorecard
from evalrun.api.workspace import Workspace
from evalrun.core.errors import UsageError, did_you_mean
from evalrun.core.files import write_file
from evalrun.core.results import CaseInfo, CheckOutcome, Outcome, Result, RunRows
from evalrun.store import RunEntry, StoredRun, export_file
from evalrun.store.database import explained
from evalrun.store.runs import UNDER_WAY, timestamp

if TYPE_CHECKING:
    from evalrun.engine.session import Observer


RECENT_RUNS = 50
_CANCEL_WAIT = 10.0


def report_of(stored: StoredRun) -> Report:
    """What the run came to, with its gates if any were applied; for an unfinished one, so far."""
    saved = None if stored.picked else stored.saved_report()
    if saved is None:
        from evalrun.analysis.scores import summarize

        return summarize(stored)
    with explained(stored.path):
        return replace(msgspec.json.decode(saved, type=Report), run=stored.run)


def diff(workspace: Workspace, a: str, b: str) -> tuple[tuple[Pair, ...], RunRows, RunRows]:
    from evalrun.analysis.diff import compare

    (rows_a, target_a), (rows_b, target_b) = workspace.find_rows(a), workspace.find_rows(b)
    return compare(rows_a, rows_b, target_a=target_a, target_b=target_b), rows_a, rows_b


def results(
    stored: StoredRun,
    *,
    suite: str | None = None,
    target: str | None = None,
    cases: Sequence[str] = (),
    tags: Sequence[str] = (),
    statuses: Sequence[str] = (),
    check: str | None = None,
    reasks: bool = False,
    limit: int | None = None,
) -> Iterator[tuple[CaseInfo, Result]]:
    """Raises UsageError at once, not while streaming, for a name that the run lacks."""
    stored.require(suite=suite, target=target)
    suites = [each.name for each in stored.run.suites if suite in (None, each.name)]
    for case in cases:
        if all(stored.find_case(name, case) is None for name in suites):
            raise UsageError(f"run {stored.run.id} has no case '{case}'")
    for tag in tags:
        if not any(tag in info.tags for name in suites for info, _ in stored.cases(name)):
            raise UsageError(f"no case of run {stored.run.id} has the tag '{tag}'")
    found = stored.results(
        suite=suite, target=target, cases=cases, statuses=() if check else statuses, extras=reasks
    )
    if check:
        found = _by_check(stored, suite, check, found)
        found = (pair for pair in found if not statuses or pair[1].status in statuses)
    if tags:
        found = (pair for pair in found if not set(tags).isdisjoint(pair[0].tags))
    return islice(found, limit)


def _by_check(
    stored: StoredRun, suite: str | None, name: str, found: Iterator[tuple[CaseInfo, Result]]
) -> Iterator[tuple[CaseInfo, Result]]:
    """The results that were given to this check, as if it were their only one."""
    from evalrun.api.labelling import check_names, checks_named

    if not any(checks_named(result.checks, name) for _, result in stored.results(suite=suite)):
        hint = did_you_mean(name, check_names(stored, suite))
        raise UsageError(f"no result of run {stored.run.id} has a check '{name}'", hint=hint)

    def narrowed() -> Iterator[tuple[CaseInfo, Result]]:
        for case, result in found:
            if own := [c for c in checks_named(result.checks, name) if c.status != "skipped"]:
                graded = tuple(CheckOutcome(name, c.status, c.score) for c in own)
                outcome = of_check(Outcome(result.status, checks=graded), name)
                error = "; ".join(c.reason for c in own if c.status == outcome.status == "error")
                checks = tuple(replace(check, gate=True) for check in own)
                verdict = {"status": outcome.status, "score": outcome.score, "error": error}
                yield case, replace(result, checks=checks, **verdict)

    return narrowed()


def scorecard(workspace: Workspace, refs: Sequence[str]) -> Scorecard:
    from evalrun.analysis.scores import scorecard as pooled

    named = {(run.run.id, run.picked): run for run in map(workspace.find_run, refs)}
    reports = [*map(report_of, named.values())] or newest_scores(workspace)
    if not reports:
        raise UsageError("there is no completed run to score", hint="`evalrun run` makes one")
    return pooled(reports)


def newest_scores(
    workspace: Workspace, suite: str | None = None, among: int = RECENT_RUNS
) -> list[Report]:
    """Recent completed runs, each cut to the suites and targets of which it is the newest."""
    seen: set[tuple[str, str]] = set()
    reports = []
    for entry in islice(workspace.store.list_runs(suite=suite, statuses=["completed"]), among):
        run = entry.run
        ran = [each for each in run.suites if not each.skipped and suite in (None, each.name)]
        new = {(each.name, target) for each in ran for target in each.targets} - seen
        if new and not run.shard:
            seen |= new
            report = report_of(workspace.store.get(run.id))
            scores = tuple(score for score in report.scores if (score.suite, score.target) in new)
            reports.append(replace(report, scores=scores))
    return reports


def follow(workspace: Workspace, run_id: str, observer: "Observer") -> StoredRun:
    """Wait for a run of another process to end."""
    entry = _entry(workspace, run_id)
    observer.start(entry.run, entry.done)
    while entry.run.status in UNDER_WAY:
        time.sleep(0.1)
        entry = _entry(workspace, run_id)
        observer.update(entry.done, entry.passed, entry.failed, entry.errors)
    return workspace.store.get(run_id)


def cancel(workspace: Workspace, ref: str) -> RunEntry:
    """Stop a run, in whatever process, and wait until it has. One that has ended stays as it is."""
    stored = workspace.store.get(ref)
    deadline = time.monotonic() + _CANCEL_WAIT
    while (entry := workspace.store.entry(stored)).run.status in UNDER_WAY:
        if time.monotonic() > deadline:
            break
        # Again each time, as a process that takes over a queued run clears the request.
        workspace.store.request_cancel(stored)
        time.sleep(0.05)
    return entry


def prunable(workspace: Workspace, *, keep: int | None, before: datetime | None) -> list[RunEntry]:
    """The runs beyond the newest `keep` and older than `before`; never a labelled or live one."""
    if keep is None and before is None:
        raise UsageError("say which runs to remove", hint="give --keep N, --older-than AGE or both")
    return [
        entry
        for entry in islice(workspace.store.list_runs(), keep, None)
        if not entry.run.label
        and entry.run.status not in UNDER_WAY
        and (before is None or entry.run.started < timestamp(before))
    ]


def _entry(workspace: Workspace, run_id: str) -> RunEntry:
    return workspace.store.entry(workspace.store.get(run_id))


def export(workspace: Workspace, ref: str, output: Path) -> str:
    stored = workspace.find_run(ref)
    if stored.run.status in UNDER_WAY:
        hint = f"wait for it with `evalrun get {stored.run.id} --watch`"
        raise UsageError(f"run {stored.run.id} is still {stored.run.status}", hint=hint)
    if output.resolve() == stored.path.resolve():
        raise UsageError(f"{output} is the store itself")
    report = report_of(stored)
    write_file(output, export_file.lines(stored, report, report.verdict if report.gates else None))
    return stored.run.id


def merge(workspace: Workspace, files: Sequence[Path], label: str) -> tuple[Report, StoredRun]:
    from evalrun.engine import merging

    run_id = merging.merge(files, workspace.db, label)
    stored = workspace.writable_store.get(run_id)
    return report_of(stored), stored
