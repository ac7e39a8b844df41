"""The viewer's documents: all of a run's in one page, or one at a time for the server."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import combinations, islice
from typing import Any

from evalrun.analysis.diff import compare, match_targets
from evalrun.analysis.records import Report
from evalrun.analysis.selecting import suites_and_targets
from evalrun.api.history import report_of
from evalrun.api.workspace import Workspace
from evalrun.core.codec import digest, encode
from evalrun.core.errors import UsageError
from evalrun.core.results import Run, RunRows
from evalrun.reports import formats, html, listings, wording
from evalrun.reports.viewer import details, grid, history, overview
from evalrun.store import StoredRun
from evalrun.store.runs import UNDER_WAY

MOST_RESULTS_OF_PREVIOUS_RUN = 10_000
MOST_TARGETS_ALL_PAIRED = 6
_EARLIER_RUNS = 30
_RUNS_SEARCHED = 300


def page(
    workspace: Workspace,
    report: Report,
    stored: StoredRun,
    *,
    against: str | None = None,
    previous: bool = True,
) -> Iterator[str]:
    """One run, beside the REF `against`, or else beside the `previous` run if that is small."""
    others = [_picked(workspace, against)] if against else []
    for other, target in others:
        match_targets(other.run, stored.run, target, stored.picked)  # Refuse before writing.
    if previous and not others:
        before = islice(_comparable(workspace, stored), 1)
        small = [run for run in before if run.expected <= MOST_RESULTS_OF_PREVIOUS_RUN]
        others = [(_narrowed(workspace.store.get(run.id), stored.picked), None) for run in small]
    title = f"{wording.verdict(report)[0]}: evalrun {stored.run.label or stored.run.id}"
    return html.render(title, _documents(workspace, report, stored, others))


def served_page() -> str:
    return "".join(html.render("evalrun", None))


def listed_runs(workspace: Workspace, most: int) -> list[dict[str, Any]]:
    found = map(listings.as_json, islice(workspace.store.list_runs(), most))
    return [
        run | {"rate": formats.rate(run["pass_rate"] if run["done"] >= run["total"] else None)}
        for run in found
    ]


def stamp(workspace: Workspace, stored: StoredRun) -> str:
    """It changes as the run goes on, ends, is resumed or is gated; cheap enough to poll."""
    return digest(workspace.store.entry(stored))


def served_overview(workspace: Workspace, stored: StoredRun) -> dict[str, Any]:
    return _overview(report_of(stored), stored, list(_comparable(workspace, stored)))


def grid_of(stored: StoredRun) -> Iterator[bytes]:
    # A live run has no gates yet, so its rows need not be scored for this.
    live = stored.run.status in UNDER_WAY
    report = Report(run=stored.run, verdict="undecided", scores=()) if live else report_of(stored)
    return grid.rows(report, stored)


def block_of(stored: StoredRun, suite: int, number: int) -> dict[int, Any]:
    if suite >= len(stored.run.suites):
        raise UsageError(f"run {stored.run.id} has no suite number {suite}")
    return details.block(stored, stored.run.suites[suite].name, number)


def trends_of(workspace: Workspace, report: Report, stored: StoredRun) -> list[dict[str, Any]]:
    earlier = [report_of(workspace.store.get(run.id)) for run in _earlier(workspace, stored.run)]
    return history.trends(report, stored, earlier[::-1])


def compare_runs(stored: StoredRun, other: RunRows, target: str | None = None) -> dict[str, Any]:
    pairs = compare(other, stored, target_a=target, target_b=stored.picked)
    return history.comparison(pairs, other, stored)


def compare_targets(stored: StoredRun, a: int, b: int) -> dict[str, Any]:
    names = [target.name for target in stored.run.targets]
    if max(a, b) >= len(names):
        raise UsageError(f"run {stored.run.id} has no target number {max(a, b)}")
    pairs = compare(stored, stored, target_a=names[a], target_b=names[b])
    return history.comparison(pairs, stored, stored)


def _documents(
    workspace: Workspace,
    report: Report,
    stored: StoredRun,
    others: list[tuple[RunRows, str | None]],
) -> Iterator[html.Document]:
    key = history.key(stored)
    yield "start", [encode(key)]
    yield from _run_documents(report, stored, [other.run for other, _ in others])
    yield f"runs/{key}/trends", [encode(trends_of(workspace, report, stored))]
    for a, b in _target_pairs(stored.run):
        yield f"runs/{key}/targets/{a}/{b}", [encode(compare_targets(stored, a, b))]
    for other, target in others:
        yield f"runs/{key}/against/{other.run.id}", [encode(compare_runs(stored, other, target))]
        if isinstance(other, StoredRun) and history.key(other) != key:
            yield from _run_documents(report_of(other), other, [])


def _run_documents(report: Report, stored: StoredRun, others: list[Run]) -> Iterator[html.Document]:
    name = f"runs/{history.key(stored)}"
    yield name, [encode(_overview(report, stored, others))]
    yield f"{name}/grid", grid.rows(report, stored)
    for index, suite in enumerate(stored.run.suites):
        for number, block in details.blocks(stored, suite.name):
            yield f"{name}/cases/{index}/{number}", [encode(block)]


def _overview(report: Report, stored: StoredRun, others: list[Run]) -> dict[str, Any]:
    names = [target.name for target in stored.run.targets]
    offers = [(f"against/{run.id}", history.label(run)) for run in others]
    offers += [
        (f"targets/{a}/{b}", f"{names[a]} → {names[b]}") for a, b in _target_pairs(stored.run)
    ]
    return overview.document(report, stored) | {"key": history.key(stored), "offers": offers}


def _picked(workspace: Workspace, ref: str) -> tuple[RunRows, str | None]:
    rows, target = workspace.find_rows(ref)
    return _narrowed(rows, target) if isinstance(rows, StoredRun) else rows, target


def _narrowed(stored: StoredRun, target: str | None) -> StoredRun:
    return stored.only(target) if target and target in stored.target_numbers else stored


def _target_pairs(run: Run) -> list[tuple[int, int]]:
    """Targets that share a suite; of very many, only each with its suite's first."""
    numbers = {target.name: number for number, target in enumerate(run.targets)}
    pairs = set()
    for suite in run.suites:
        own = sorted(numbers[name] for name in suite.targets if suite.cases)
        few = len(own) <= MOST_TARGETS_ALL_PAIRED
        pairs |= {(a, b) for a, b in combinations(own, 2) if few or a == own[0]}
    return sorted(pairs)


def _earlier(workspace: Workspace, run: Run) -> Iterator[Run]:
    """Completed runs that share a suite with this one, newest first."""
    suites = {suite for suite, _ in suites_and_targets(run)}
    entries = workspace.store.list_runs(until=datetime.fromisoformat(run.started))
    found = (
        entry.run
        for entry in islice(entries, _RUNS_SEARCHED)
        if entry.run.status == "completed" and not entry.run.shard
        if any(suite in suites for suite, _ in suites_and_targets(entry.run))
    )
    return islice(found, _EARLIER_RUNS)


def _comparable(workspace: Workspace, stored: StoredRun) -> Iterator[Run]:
    for run in _earlier(workspace, stored.run):
        with suppress(UsageError):
            match_targets(run, stored.run, None, stored.picked)
            yield run
