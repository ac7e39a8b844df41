"""Starting, resuming and regrading runs, without gates."""

import re

from msgspec.structs import replace

from evalrun.analysis.records import Report
from evalrun.analysis.report import summarize
from evalrun.api.launch import Launch
from evalrun.api.options import RunOptions, calling_of, selection_of, shard_of
from evalrun.api.workspace import Workspace
from evalrun.core.codec import digest
from evalrun.core.errors import Mistake, UsageError
from evalrun.core.plan import Plan, Selection, Suite
from evalrun.core.results import SuiteInfo
from evalrun.engine import asking
from evalrun.engine.describing import differences, new_run
from evalrun.engine.forecast import Forecast, forecast
from evalrun.engine.session import Observer
from evalrun.store import StoredRun


def plan_for(
    workspace: Workspace, options: RunOptions, *, gating: bool = False, calling: bool = True
) -> Plan:
    """A resumed run is planned with its own selection, but for what `options` sets."""
    selection = selection_of(options)
    if (ref := options.get("resume")) is not None:
        given = {
            name: value
            for name in Selection.__struct_fields__
            if (value := getattr(selection, name)) not in (None, ())
        }
        selection = replace(workspace.store.get(ref).run.selection, **given)
    return workspace.plan(selection, calling=calling, gating=gating)


def launch(workspace: Workspace, plan: Plan, options: RunOptions, **record: str) -> Launch:
    """Store a new run as queued, or reopen the one that `resume` names.

    `record` sets the `origin` or `group` of a new run.
    """
    calling, shard, label = calling_of(options), shard_of(options), options.get("label")
    if label and re.fullmatch(r"latest(~\d+)?", label):
        raise UsageError(f"'{label}' cannot be a label, as it already names a run")
    run = replace(
        new_run(plan), shard=shard, label=label or "", concurrency=calling.concurrency, **record
    )
    if ref := options.get("resume"):
        old = workspace.store.get(ref).run
        reasons = list(differences(old, run))
        reasons += ["it is another shard"] if shard and shard != old.shard else []
        if reasons:
            hint = "old and new results are never mixed: start a new run, with --cache if you like"
            raise UsageError(
                Mistake(f"cannot resume run {old.id}: {reason}", hint=hint) for reason in reasons
            )
        run = replace(old, status="queued", stopped="", finished=None, label=label or old.label)
    started = Launch(workspace.db, plan, run, calling, reopen=bool(ref))
    _ = workspace.writable_store  # A store that this run has just made is readable from here on.
    workspace.launched = run.id
    return started


async def carry_out(started: Launch, observer: Observer) -> Report:
    """Get every result of a launched run."""
    async with started.under_way(observer) as session:
        await asking.ask_all(session)
    return _summed_up(started)


async def run(
    workspace: Workspace, options: RunOptions, observer: Observer
) -> tuple[Report, StoredRun]:
    with launch(workspace, plan_for(workspace, options), options) as started:
        report = await carry_out(started, observer)
    return report, workspace.store.get(report.run.id)


async def dry_run(workspace: Workspace, options: RunOptions) -> Forecast:
    return await forecast(plan_for(workspace, options, calling=False), shard_of(options))


async def regrade(
    workspace: Workspace, ref: str, options: RunOptions, observer: Observer
) -> tuple[Report, StoredRun]:
    """Today's checks on the answers of a stored run, as a new run. No target is called."""
    old = workspace.find_run(ref)
    selection = replace(as_it_was(old), judge=options.get("judge") or old.run.selection.judge)
    today = workspace.plan(selection, calling="judges")
    ran = {suite.name: suite for suite in old.run.suites}
    if not any(s.cases and s.name in ran and ran[s.name].cases for s in today.suites):
        raise UsageError(f"the evalfile has none of the suites of run {old.run.id}")
    suites = tuple(
        _as_regraded(suite, then)
        if (then := ran.get(suite.name))
        else replace(suite, cases=(), skipped=suite.skipped or "it is not in the run")
        for suite in today.suites
    )
    plan = replace(today, suites=suites, targets={})
    record = replace(
        new_run(plan),
        targets=old.run.targets,
        selection=replace(old.run.selection, judge=selection.judge),
        shard=old.run.shard,
        label=options.get("label") or "",
        origin=f"regrade of {old.run.id}",
    )
    with Launch(workspace.db, plan, record, calling_of(options)) as started:
        async with started.under_way(observer) as session:
            await asking.regrade_all(session, old)
        report = _summed_up(started)
    return report, workspace.writable_store.get(report.run.id)


def as_it_was(stored: StoredRun) -> Selection:
    """The selection that gives a stored run's cases again, whatever git or files say by now."""
    run = stored.run
    selection = run.selection
    if selection.changed:
        active = tuple(suite.name for suite in run.suites if not suite.skipped)
        selection = replace(selection, changed=None, suites=selection.suites or active)
    if [target.name for target in run.targets] == ["outputs"] and run.targets[0].deterministic:
        selection = replace(selection, outputs={})
    return selection


def _as_regraded(suite: Suite, then: SuiteInfo) -> Suite:
    """Today's checks on what was asked then. Only if that is the same can it be asked again."""
    same = suite.asking == then.asking
    return replace(
        suite,
        cases=() if then.skipped else suite.cases,
        skipped=then.skipped or suite.skipped,
        targets=then.targets,
        filtered_targets=then.filtered_targets,
        repeats=then.repeats,
        asking=then.asking,
        fingerprint=suite.fingerprint if same else digest(suite.fingerprint, then.asking),
    )


def _summed_up(started: Launch) -> Report:
    report = summarize(started.stored)
    started.conclude(report, gated=False)
    return report
