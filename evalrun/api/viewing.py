"""The viewer's documents: all of a run's in one page, or one at a time for the server."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from itertools import combinations, islice
from typing import Any

from evalrun.analysis.causes import explained
from evalrun.analysis.diff import Match, both_ways, compare, compare_matches, match_targets
from evalrun.analysis.records import Report
from evalrun.analysis.selecting import suites_and_targets
from evalrun.api import labelling
from evalrun.api.history import report_of
from evalrun.api.workspace import Workspace
from evalrun.core.codec import digest, encode
from evalrun.core.errors import UsageError
from evalrun.core.results import CaseInput, Result, Run, RunRows
from evalrun.reports import formats, html, listings, wording
from evalrun.reports.viewer import details, grid, history, overview
from evalrun.store import StoredRun, labels_file
from evalrun.store.runs import UNDER_WAY

MOST_RESULTS_OF_PREVIOUS_RUN = 10_000
MOST_RESULTS_EXPLAINED = 20_000
# Up to these, a file holds every pair of targets.
MOST_PAIRS, MOST_PAIRED_CASES = 300, 200_000
_EARLIER_RUNS = 30
_RUNS_SEARCHED = 300


def page(
    workspace: Workspace,
    report: Report,
    stored: StoredRun,
    *,
    against: str | None = None,
    previous: bool = True,
    command_suffix: str = "",
) -> Iterator[str]:
    """One run, beside the REF `against`, or else beside the `previous` run if that is small."""
    others = [_picked(workspace, against)] if against else []
    for other, target in others:
        match_targets(other.run, stored.run, target, stored.picked)  # Refuse before writing.
    if previous and not others:
        before = islice(_earlier(workspace, stored.run), 1)
        small = [run for run in before if run.expected <= MOST_RESULTS_OF_PREVIOUS_RUN]
        others = [(_narrowed(workspace.store.get(run.id), stored.picked), None) for run in small]
    title = f"{wording.verdict(report)[0]}: evalrun {stored.run.label or stored.run.id}"
    return html.render(title, _documents(workspace, report, stored, others, command_suffix))


def served_page() -> str:
    return "".join(html.render("evalrun", None))


def listed_runs(workspace: Workspace, most: int) -> list[dict[str, Any]]:
    return [
        listings.as_json(entry)
        | {"outcome": listings.outcome(entry), "rate": formats.rate(listings.pass_rate(entry))}
        for entry in islice(workspace.store.list_runs(), most)
    ]


def find(workspace: Workspace, ref: str) -> dict[str, str]:
    """The run that REF names now. Its stamp changes as it goes on, ends, is resumed or is gated."""
    stored = workspace.store.get(ref)
    return {"id": stored.run.id, "stamp": digest(workspace.store.entry(stored))}


def served_overview(workspace: Workspace, stored: StoredRun, suffix: str) -> dict[str, Any]:
    others = list(_earlier(workspace, stored.run))
    return _overview(workspace, report_of(stored), stored, others, suffix)


def grid_of(stored: StoredRun) -> Iterator[bytes]:
    # A live run has no gates yet, so its rows need not be scored for this.
    live = stored.run.status in UNDER_WAY
    report = Report(run=stored.run, verdict="undecided", scores=()) if live else report_of(stored)
    return grid.rows(report, stored)


def block_of(workspace: Workspace, stored: StoredRun, suite: int, number: int) -> dict[int, Any]:
    if suite >= len(stored.run.suites):
        raise UsageError(f"run {stored.run.id} has no suite number {suite}")
    return details.block(stored, stored.run.suites[suite].name, number, _labels(workspace)[0])


def causes_of(stored: StoredRun) -> list[dict[str, Any]] | None:
    """None for a run that is too large to read again for this."""
    if stored.run.expected > MOST_RESULTS_EXPLAINED:
        return None
    return overview.explanation(explained(stored, None, None))


def trends_of(workspace: Workspace, report: Report, stored: StoredRun) -> list[dict[str, Any]]:
    earlier = [report_of(workspace.store.get(run.id)) for run in _earlier(workspace, stored.run)]
    return history.trends(report, stored, earlier[::-1])


def compare_runs(stored: StoredRun, other: RunRows, target: str | None = None) -> dict[str, Any]:
    try:
        matches = match_targets(other.run, stored.run, target, stored.picked)
    except UsageError:
        if not (matches := _in_order(other.run, stored.run)):
            raise
    return history.comparison(compare_matches(other, stored, matches), other, stored)


def compare_versions(stored: StoredRun) -> dict[str, Any]:
    return history.against_old(report_of(stored), stored)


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
    suffix: str,
) -> Iterator[html.Document]:
    key, names = history.key(stored), [target.name for target in stored.run.targets]
    yield "start", [encode(key)]
    yield from _run_documents(workspace, report, stored, [each.run for each, _ in others], suffix)
    yield f"runs/{key}/trends", [encode(trends_of(workspace, report, stored))]
    if any(score.failed for score in report.scores):
        yield f"runs/{key}/causes", [encode(causes_of(stored))]
    if report.against and report.changes:
        yield f"runs/{key}/old", [encode(history.against_old(report, stored))]
    for a, b in _target_pairs(stored.run):
        ways = zip((f"{a}/{b}", f"{b}/{a}"), both_ways(stored, names[a], names[b]), strict=True)
        for way, pairs in ways:
            yield f"runs/{key}/targets/{way}", [encode(history.comparison(pairs, stored, stored))]
    for other, target in others:
        yield f"runs/{key}/against/{other.run.id}", [encode(compare_runs(stored, other, target))]
        if isinstance(other, StoredRun) and history.key(other) != key:
            yield from _run_documents(workspace, report_of(other), other, [], suffix)


def _run_documents(
    workspace: Workspace, report: Report, stored: StoredRun, others: list[Run], suffix: str
) -> Iterator[html.Document]:
    name, (labels, _) = f"runs/{history.key(stored)}", _labels(workspace)
    yield name, [encode(_overview(workspace, report, stored, others, suffix))]
    yield f"{name}/grid", grid.rows(report, stored)
    for index, suite in enumerate(stored.run.suites):
        for number, block in details.blocks(stored, suite.name, labels):
            yield f"{name}/cases/{index}/{number}", [encode(block)]


def _overview(
    workspace: Workspace, report: Report, stored: StoredRun, others: list[Run], suffix: str
) -> dict[str, Any]:
    document = overview.document(report, stored, suffix)
    document["notes"] += _labels(workspace)[1]
    return document | {"key": history.key(stored), "others": [*map(history.named, others)]}


def _labels(workspace: Workspace) -> tuple[details.Labels, list[str]]:
    """And why they could not be read, which must not cost anyone their report."""
    by_answer: dict[str, list[labels_file.Label]] = {}
    trouble = []
    try:
        for label in labels_file.read(labelling.labels_path(workspace)):
            by_answer.setdefault(label.answer, []).append(label)
    except UsageError as error:
        trouble.append(f"Labels are not shown: {error}")

    def of(asked: CaseInput, result: Result) -> list[labels_file.Label]:
        known = by_answer and result.answer
        return by_answer.get(labelling.answer_key(asked, result), []) if known else []

    return of, trouble


def _picked(workspace: Workspace, ref: str) -> tuple[RunRows, str | None]:
    rows, target = workspace.find_rows(ref)
    return _narrowed(rows, target) if isinstance(rows, StoredRun) else rows, target


def _narrowed(stored: StoredRun, target: str | None) -> StoredRun:
    return stored.only(target) if target and target in stored.target_numbers else stored


def _target_pairs(run: Run) -> list[tuple[int, int]]:
    """Targets that share a suite: each with its suite's first, and the rest while they are few."""
    numbers = {target.name: number for number, target in enumerate(run.targets)}
    cases: Counter[tuple[int, int]] = Counter()
    with_first = set()
    for suite in run.suites:
        own = sorted(numbers[name] for name in suite.targets if suite.cases)
        with_first |= {(own[0], other) for other in own[1:]}
        cases.update(dict.fromkeys(combinations(own, 2), suite.cases * suite.repeats))
    few = len(cases) <= MOST_PAIRS and cases.total() <= MOST_PAIRED_CASES
    return sorted(cases if few else with_first)


def _in_order(a: Run, b: Run) -> list[Match]:
    """For runs whose targets have nothing in common: the first with the first, and so on."""
    theirs = {suite.name: suite.targets for suite in a.suites if suite.cases}
    return [
        (suite.name, *names)
        for suite in b.suites
        if suite.cases
        for names in zip(theirs.get(suite.name, ()), suite.targets, strict=False)
    ]


def _earlier(workspace: Workspace, run: Run) -> Iterator[Run]:
    """Finished runs that share a suite with this one, newest first."""
    suites = {suite for suite, _ in suites_and_targets(run)}
    entries = workspace.store.list_runs(until=datetime.fromisoformat(run.started))
    found = (
        entry.run
        for entry in islice(entries, _RUNS_SEARCHED)
        if entry.run.is_finished and not entry.run.shard
        if any(suite in suites for suite, _ in suites_and_targets(entry.run))
    )
    return islice(found, _EARLIER_RUNS)
