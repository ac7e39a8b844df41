"""`check`: a run with gates, and the extra asks that gates need."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec.structs import replace

from evalrun.analysis.records import Forecast, Gate, Report
from evalrun.analysis.scores import summarize
from evalrun.api.reuse import require_current
from evalrun.api.running import Launch, as_it_was, forecast_of, launch, plan_for
from evalrun.api.workspace import Workspace
from evalrun.core.baselines import Baseline
from evalrun.core.errors import UsageError
from evalrun.core.options import RunOptions, selection_of
from evalrun.core.plan import Plan, Selection
from evalrun.core.results import RunRows
from evalrun.engine import passes
from evalrun.engine.describing import unchanged_part
from evalrun.engine.evidence import buy_evidence
from evalrun.engine.following import following
from evalrun.engine.session import Observer, Session, Unobserved
from evalrun.gates import baselines
from evalrun.gates.pairing import OtherSide
from evalrun.gates.rule import Want
from evalrun.gates.rules import RULES
from evalrun.gates.verdict import Assessment, Gates, evaluate, require_gates
from evalrun.store import StoredRun, baseline_file
from evalrun.store.runs import UNDER_WAY

# Extra asks a case when nothing changed, between those of a steady suite and of a flaky agent.
_USUAL_ASKS_LIVE, _USUAL_ASKS_STORED = 1.5, 0.5


async def check(
    workspace: Workspace,
    options: RunOptions,
    observer: Observer,
    *,
    baseline: str | None = None,
    against: str | None = None,
    early_stop: bool = False,
    run: str | None = None,
) -> tuple[Report, StoredRun]:
    if early_stop and (run or options.get("shard")):
        raise UsageError("--early-stop samples a whole new run: it cannot go with --run or --shard")
    if run is not None:
        return await _check_stored(workspace, run, options, observer, baseline, against)
    planned = plan_for(workspace, options, gating=True, against=against)
    if options.get("dask") and planned.selection.against and not planned.old:
        raise UsageError("--against runs the old files on this machine: it cannot go with --dask")
    with ExitStack() as stack:
        compared = stack.enter_context(ExitStack())
        plan, other = compared.enter_context(
            other_side(workspace, planned, baseline, observer, calling=True)
        )
        started = stack.enter_context(launch(workspace, plan, options, gated=True))
        try:
            require_gates(started.stored, plan.thresholds, other)
        except UsageError:
            if not options.get("resume"):
                started.discard()
            raise
        settled: tuple[Gate, ...] = ()
        begun: list[Assessment] = []
        assessed: list[Assessment] = []

        def assessment() -> Assessment:
            return Assessment(started.stored.run, plan.thresholds, other, settled)

        def wanted() -> Iterator[Want]:
            # Extra asks change rows that were read, so each later round reads all anew.
            assessed[:] = [(begun.pop() if begun else assessment()).read(started.stored)]
            return assessed[0].gates.wanted()

        async with started.under_way(observer) as session:
            if early_stop and not started.run.shard:
                settled = await _ask_until_settled(started, session, other)
            else:
                begun.append(assessment())
                with following(session, started.stored, begun[0]):
                    await passes.ask_all(session)
            await buy_evidence(session, wanted)
        report = assessed[0].report(started.stored)
        compared.close()  # It may yet refuse the comparison, and then no verdict is kept.
        started.conclude(report, gated=True)
    return report, workspace.store.get(report.run.id)


async def dry_run(
    workspace: Workspace, options: RunOptions, baseline: str | None, against: str | None
) -> Forecast:
    planned = plan_for(workspace, options, calling=False, against=against)
    usual = _USUAL_ASKS_STORED if baseline or planned.baseline else 0
    if planned.selection.against is not None:
        with other_side(workspace, planned, baseline, Unobserved()):
            both_sides = any(RULES[each.rule].asks_all_old for each in planned.thresholds)
            usual = _USUAL_ASKS_LIVE + both_sides
    return await forecast_of(workspace, planned, options, usual)


@contextmanager
def other_side(
    workspace: Workspace,
    plan: Plan,
    baseline: str | None,
    observer: Observer,
    *,
    calling: bool = False,
) -> Iterator[tuple[Plan, OtherSide | None]]:
    """What the run is compared with, for as long as it may be asked; and the plan that asks it."""
    against = plan.selection.against
    if against is None:
        yield plan, load_baseline(workspace, plan, baseline)
    elif baseline is not None:
        raise UsageError("--against takes the place of a baseline: it cannot go with --baseline")
    elif plan.old:
        yield plan, plan.old
    else:
        with workspace.old_version(plan, against, observer.notice, calling=calling) as old:
            yield replace(plan, old=old), old


async def _ask_until_settled(
    started: Launch, session: Session, other: OtherSide | None
) -> tuple[Gate, ...]:
    from evalrun.gates.early_stop import EarlyStop

    failed: list[Gate] = []

    def read() -> Gates:
        return Gates(started.run, started.plan.thresholds, other).read(started.stored)

    async def has_failed() -> bool:
        await buy_evidence(session, lambda: read().wanted())
        failed[:] = (gate for gate in read().judge() if gate.status == "fail")
        return bool(failed)

    watch = EarlyStop(started.stored, started.plan.thresholds, other)
    await passes.ask_until_settled(session, watch.observe, has_failed if other else None)
    return (*watch.settled, *failed)


async def _check_stored(
    workspace: Workspace,
    ref: str,
    options: RunOptions,
    observer: Observer,
    baseline: str | None,
    against: str | None,
) -> tuple[Report, StoredRun]:
    """Today's gates on a stored run. Only the extra asks that it lacks are made."""
    stored, planned = stored_with_plan(
        workspace,
        ref,
        options,
        observer,
        gating=True,
        against="" if baseline and not against else against,
    )
    with other_side(workspace, planned, baseline, observer) as (plan, other):
        if plan.old and stored.run.against_identity not in ("", plan.old.identity):
            raise UsageError(
                f"run {stored.run.id} was compared with another version than {plan.old.source}",
                hint="old and new results are never mixed: make a new run",
            )
        require_gates(stored, plan.thresholds, other)

        def wanted(rows: RunRows) -> Iterator[Want]:
            return Gates(rows.run, plan.thresholds, other).read(rows).wanted()

        stored = await ask_stored(workspace, stored, plan, options, observer, wanted)
        report = evaluate(stored, plan.thresholds, other)
    if not stored.picked and _can_be_reopened(stored):
        nothing = replace(plan, targets={}, judges={}, old=None)
        with Launch(stored.path, nothing, stored.run, {}, reopen=True) as reopened:
            reopened.conclude(report, gated=True)
    return report, stored


def load_baseline(workspace: Workspace, plan: Plan, ref: str | None) -> Baseline | None:
    """What --baseline names, else the evalfile's own."""
    if ref is not None:
        found, target = workspace.locate(ref)
        if isinstance(found, Path):
            return baselines.picked(baseline_file.read(found), target)
        return baselines.picked(
            baselines.from_run(found, settled=False, source=ref, means=baselines.MEANS), target
        )
    if plan.baseline is None:
        return None
    return baseline_file.read(plan.baseline)


def stored_with_plan(
    workspace: Workspace,
    ref: str,
    options: RunOptions,
    observer: Observer,
    *,
    gating: bool,
    against: str | None = "",
) -> tuple[StoredRun, Plan]:
    """`against`: None keeps the run's own, and "" is none."""
    others = [options.get("resume"), options.get("shard"), options.get("label")]
    hint = "to pick one target, write --run REF@target"
    if selection_of(options) != Selection() or any(others):
        raise UsageError("--run takes a run as it is, so nothing else can select cases", hint=hint)
    stored = workspace.find_run(ref)
    selection = as_it_was(stored)
    if against is not None:
        selection = replace(selection, against=against or None)
    offline = bool(options.get("offline"))
    plan = workspace.plan(selection, calling=False, gating=gating, offline=offline)
    if any(f"@{t.name}" == against and t.name not in plan.targets for t in stored.run.targets):
        raise UsageError(f"run {stored.run.id} has {against} among its own targets", hint=hint)
    require_current(workspace.store, plan, stored, observer.notice, gating=gating)
    return stored, plan


async def ask_stored(
    workspace: Workspace,
    stored: StoredRun,
    plan: Plan,
    options: RunOptions,
    observer: Observer,
    wanted: Callable[[RunRows], Iterable[Want]],
) -> StoredRun:
    """Make the extra asks that a stored run lacks, of the targets that are still the same."""
    lacking = {(want.suite, want.target) for want in wanted(stored)}
    if not lacking or not _can_be_reopened(stored):
        return stored
    today = workspace.plan(plan.selection, offline=bool(options.get("offline")))
    plan = unchanged_part(replace(today, old=today.old or plan.old), stored.run)
    askable = {(suite.name, target) for suite in plan.suites for target in suite.targets}
    for suite, target in sorted(lacking - askable):
        observer.notice(f"{suite} on {target} has changed since the run, so it is not asked again")
    if not lacking & askable:
        return stored
    stored = workspace.kept(stored)
    whole, picked = stored.refreshed().run, stored.picked
    if plan.old:
        whole = replace(whole, against_identity=plan.old.identity)
    with Launch(stored.path, plan, whole, options, reopen=True) as reopened:
        async with reopened.under_way(observer) as session:
            rows = reopened.stored.only(picked) if picked else reopened.stored
            await buy_evidence(session, lambda: wanted(rows))
        reopened.conclude(summarize(reopened.stored), gated=False)
    return stored.refreshed().only(picked) if picked else stored.refreshed()


def _can_be_reopened(stored: StoredRun) -> bool:
    return stored.run.status not in UNDER_WAY and os.access(stored.path.parent, os.W_OK)
