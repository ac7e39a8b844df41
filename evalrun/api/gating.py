"""`check` and `baseline save`: runs with gates, and the extra asks that gates need."""

import os
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from evalrun.analysis.records import Gate, Report
from evalrun.analysis.selecting import is_filtered, suites_and_targets
from evalrun.api.reuse import require_current
from evalrun.api.running import Launch, as_it_was, launch, plan_for
from evalrun.api.workspace import Location, Workspace
from evalrun.core.baselines import Baseline
from evalrun.core.calls import Record
from evalrun.core.errors import UsageError, shown_path
from evalrun.core.files import require_writable
from evalrun.core.options import RunOptions, selection_of
from evalrun.core.plan import Plan, Selection
from evalrun.core.results import CaseRow
from evalrun.engine import passes
from evalrun.engine.describing import unchanged_part
from evalrun.engine.session import Observer
from evalrun.gates import baselines
from evalrun.gates.pairing import Reasks
from evalrun.gates.verdict import evaluate, require_gates, summarize
from evalrun.store import StoredRun, baseline_file
from evalrun.store.runs import UNDER_WAY

DEFAULT_BASELINE = "evalrun.baseline.json"


class SavedBaseline(Record, frozen=True, kw_only=True):
    report: Report
    file: str
    unfinished: int  # Cases without a settled grade. With any, nothing was written.
    stable: int = 0
    flaky: int = 0
    failing: int = 0
    declared: bool = True  # Whether the evalfile names this file, so that `check` uses it.


async def check(
    workspace: Workspace,
    options: RunOptions,
    observer: Observer,
    *,
    baseline: str | None = None,
    early_stop: bool = False,
    run: str | None = None,
) -> tuple[Report, StoredRun]:
    if early_stop and (run or options.get("shard")):
        raise UsageError("--early-stop samples a whole new run: it cannot go with --run or --shard")
    if run is not None:
        return await _check_stored(workspace, run, options, observer, baseline)
    plan = plan_for(workspace, options, gating=True)
    compared = load_baseline(workspace, plan, baseline)
    with launch(workspace, plan, options) as started:
        try:
            require_gates(started.stored, plan.thresholds, compared)
        except UsageError:
            if not options.get("resume"):
                started.discard()
            raise
        wanted = Reasks(started.run, plan.thresholds, compared).wanted
        settled: tuple[Gate, ...] = ()
        async with started.under_way(observer) as session:
            if early_stop and not started.run.shard:
                from evalrun.gates.early_stop import EarlyStop

                watch = EarlyStop(started.stored, plan.thresholds, compared)
                await passes.ask_until_settled(session, wanted, watch.observe)
                settled = watch.settled
            else:
                await passes.ask_all(session)
                if compared:
                    await passes.ask_again(session, started.stored, wanted)
        report = evaluate(started.stored, plan.thresholds, compared, settled=settled)
        started.conclude(report, gated=True)
    return report, workspace.store.get(report.run.id)


async def _check_stored(
    workspace: Workspace, ref: str, options: RunOptions, observer: Observer, baseline: str | None
) -> tuple[Report, StoredRun]:
    """Today's gates on a stored run. Only suspected regressions are asked again."""
    stored, plan = _stored_with_plan(workspace, ref, options, observer, gating=True)
    compared = load_baseline(workspace, plan, baseline)
    require_gates(stored, plan.thresholds, compared)
    if compared:
        wanted = Reasks(stored.run, plan.thresholds, compared).wanted
        stored = await _ask_again(workspace, stored, plan, options, observer, wanted)
    report = evaluate(stored, plan.thresholds, compared)
    if not stored.picked and _can_be_reopened(stored):
        nothing = replace(plan, targets={}, judges={})
        with Launch(stored.path, nothing, stored.run, {}, reopen=True) as reopened:
            reopened.conclude(report, gated=True)
    return report, stored


async def save_baseline(
    workspace: Workspace,
    options: RunOptions,
    observer: Observer,
    *,
    run: str | None = None,
    output: Location | None = None,
) -> tuple[SavedBaseline, StoredRun]:
    if options.get("shard"):
        raise UsageError("a shard cannot be a baseline", hint="merge the shards, then use --run")
    if run is not None:
        stored, plan = _stored_with_plan(workspace, run, options, observer, gating=False)
        baselines.require_whole(stored)  # Before anything is paid.
    else:
        plan = plan_for(workspace, options)
    path = Path(output).absolute() if output else plan.baseline or plan.root / DEFAULT_BASELINE
    require_writable(path)
    old = baseline_file.read(path) if path.exists() else None
    sure = {name for name, spec in plan.targets.items() if spec.deterministic}

    def wanted(row: CaseRow) -> bool:
        return baselines.wants_another(row, row.target in sure)

    if run:
        sure = {target.name for target in stored.run.targets if target.deterministic}
        stored = await _ask_again(workspace, stored, plan, options, observer, wanted)
        report = summarize(stored)
    else:
        with launch(workspace, plan, options, origin="baseline save") as started:
            async with started.under_way(observer) as session:
                await passes.ask_all(session)
                if not session.writer.tally["error"]:
                    await passes.ask_again(session, started.stored, wanted)
            report = summarize(started.stored)
            started.conclude(report, gated=False)
        stored = workspace.store.get(report.run.id)
    saved = SavedBaseline(
        report=report,
        file=shown_path(path),
        unfinished=baselines.unfinished(stored),
        declared=plan.baseline is not None and plan.baseline.resolve() == path.resolve(),
    )
    if saved.unfinished:
        return saved, stored
    new = baselines.from_run(stored, settled=True)
    if old and not is_filtered(stored.run):
        known = {(suite.name, target) for suite in plan.suites for target in suite.targets}
        old = replace(old, cases={key: old.cases[key] for key in old.cases.keys() & known})
    baseline_file.write(path, baselines.merged(old, new))
    kinds = Counter(
        "stable" if case.stable else "flaky" if case.passed else "failing"
        for part in new.cases.values()
        for case in part.values()
    )
    return replace(saved, **kinds), stored


def load_baseline(workspace: Workspace, plan: Plan, ref: str | None) -> Baseline | None:
    """What --baseline names, else the evalfile's own."""
    if ref is not None:
        found, target = workspace.locate(ref)
        if isinstance(found, Path):
            return baselines.picked(baseline_file.read(found), target)
        return baselines.picked(baselines.from_run(found, settled=False, source=ref), target)
    if plan.baseline is None:
        return None
    return baseline_file.read(plan.baseline)


def _stored_with_plan(
    workspace: Workspace, ref: str, options: RunOptions, observer: Observer, *, gating: bool
) -> tuple[StoredRun, Plan]:
    others = [options.get("resume"), options.get("shard"), options.get("label")]
    if selection_of(options) != Selection() or any(others):
        hint = "to pick one target, write --run REF@target"
        raise UsageError("--run takes a run as it is, so nothing else can select cases", hint=hint)
    stored = workspace.find_run(ref)
    plan = workspace.plan(as_it_was(stored), calling=False, gating=gating)
    require_current(workspace.store, plan, stored, observer.notice, gating=gating)
    return stored, plan


async def _ask_again(
    workspace: Workspace,
    stored: StoredRun,
    plan: Plan,
    options: RunOptions,
    observer: Observer,
    wanted: passes.Wanted,
) -> StoredRun:
    """Make the extra asks that a stored run lacks, of the targets that are still the same."""
    lacking = {
        (suite, target)
        for suite, target in suites_and_targets(stored.run)
        if any(wanted(_without_errored_extras(row)) for row in stored.rows(suite, target))
    }
    if not lacking or not _can_be_reopened(stored):
        return stored
    plan = unchanged_part(workspace.plan(plan.selection), stored.run)
    askable = {(suite.name, target) for suite in plan.suites for target in suite.targets}
    for suite, target in sorted(lacking - askable):
        observer.notice(f"{suite} on {target} has changed since the run, so it is not asked again")
    if not lacking & askable:
        return stored
    stored = workspace.kept(stored)
    whole = stored.refreshed().run
    with Launch(stored.path, plan, whole, options, reopen=True) as reopened:
        async with reopened.under_way(observer) as session:
            await passes.ask_again(session, reopened.stored, wanted)
        reopened.conclude(summarize(reopened.stored), gated=False)
    return stored.refreshed().only(stored.picked) if stored.picked else stored.refreshed()


def _without_errored_extras(row: CaseRow) -> CaseRow:
    return replace(row, extras=tuple(each for each in row.extras if each.status != "error"))


def _can_be_reopened(stored: StoredRun) -> bool:
    return stored.run.status not in UNDER_WAY and os.access(stored.path.parent, os.W_OK)
