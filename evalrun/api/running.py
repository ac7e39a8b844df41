"""A run's life in the store: started, resumed or regraded, and ended one way or another."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import chain, repeat
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from evalrun import targets, workers
from evalrun.analysis.records import Forecast, Report
from evalrun.analysis.scores import summarize
from evalrun.api import reuse
from evalrun.api.workspace import Workspace
from evalrun.core.codec import digest
from evalrun.core.errors import Mistake, RunFailed, StoreError, UsageError
from evalrun.core.options import Calling, RunOptions, require_valid, selection_of, shard_of
from evalrun.core.plan import Plan, Selection, Suite
from evalrun.core.results import AppFiles, Run, RunStatus, SuiteInfo
from evalrun.core.secrets import mask_message
from evalrun.engine import passes
from evalrun.engine.app_files import FileWatch, ProjectFiles
from evalrun.engine.describing import differences, new_run, stored_cases
from evalrun.engine.forecast import forecast
from evalrun.engine.session import Observer, Session, open_session
from evalrun.store import RunWriter, Store, StoredRun
from evalrun.store.runs import UNDER_WAY, timestamp


class Launch:
    """A run that this process may write, until the `with` block ends.

    Creating it checks keys and stores the run with its cases; it calls nothing.
    """

    def __init__(
        self,
        db: Path,
        plan: Plan,
        run: Run,
        options: Calling,
        *,
        reopen: bool = False,
        asks_app: bool = True,
    ) -> None:
        specs = plan.called
        targets.require_callable(specs, options)
        self._asks_app = asks_app and plan.app.is_run
        self._watch: FileWatch | None = None
        self.plan = plan
        self._options = options
        targets.remember_keys(specs)
        self._writer = RunWriter(db, run, resume=reopen)
        try:
            self._store = Store(db)
            # A run that is still queued may have died before all its cases were stored.
            if run.status == "queued":
                for suite in plan.suites:
                    self._writer.add_cases(suite.name, stored_cases(suite))
        except BaseException:
            self._writer.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._store.close()
        self._writer.close()

    @property
    def run(self) -> Run:
        return self._writer.stored.run

    @property
    def stored(self) -> StoredRun:
        return self._store.get(self.run.id)

    def discard(self) -> None:
        """Remove a new run that has turned out to be a mistake before its first call."""
        self._store.delete([self.run.id], compact=False)

    @asynccontextmanager
    async def under_way(self, observer: Observer) -> AsyncIterator[Session]:
        """However the block ends, all that arrived is stored and the run's status says how."""
        session = None
        try:
            plan = self._begin_watch() if self._asks_app else self.plan
            if self.run.status in UNDER_WAY:
                self._writer.save(replace(self.run, status="running"))
            observer.start(self.run, self._writer.done)
            opened = open_session(plan, self._writer, self._options, observer)
            async with opened as session, self._watching(session):
                yield session
            # The calls in flight at an early stop may have been the last.
            whole = session.settled and self._writer.done >= self.run.expected
            stopped = "" if whole else session.targets.stopped
            self._end(session, "cancelled" if stopped else "completed", stopped)
        except (asyncio.CancelledError, KeyboardInterrupt):
            self._end(session, "interrupted", "it was interrupted")
            raise
        except Exception as error:
            is_mistake = isinstance(error, UsageError) and not isinstance(error, StoreError)
            if is_mistake and session is None and not self._writer.resumed:
                self.discard()
                raise
            with suppress(StoreError):
                self._end(session, "failed", mask_message(str(error)))
            if isinstance(error, StoreError):
                kept = f"run {self.run.id} keeps what it had stored, and can be resumed"
                raise RunFailed(f"{error}\n  {kept}") from None
            raise

    def conclude(self, report: Report, *, gated: bool) -> None:
        """Keep the report with the run, so that history need not work it out again."""
        self._writer.save(self.run, report, report.verdict if gated else None)

    def _begin_watch(self) -> Plan:
        """Note the app's files. The plan then says since when its earlier answers hold."""
        plan, project = self.plan, ProjectFiles(self.plan)
        if plan.app.paths and any(app.version for app in targets.apps_among(plan.called)):
            changed = reuse.paths_changed(self._store, project, plan, self.run.id)
            plan = replace(plan, app=replace(plan.app, paths_changed=changed))
        written = reuse.written_lately(self._store)
        self._watch = FileWatch(project, workers.current(), self.run.app, written)
        self._note(self._watch.files)
        return plan

    @asynccontextmanager
    async def _watching(self, session: Session) -> AsyncIterator[None]:
        """What the app writes is noted as it goes, as a run that is killed has no last look."""
        if (watch := self._watch) is None:
            yield
            return

        async def keep_looking() -> None:
            for seconds in chain((1, 1, 2, 4), repeat(10)):
                await asyncio.sleep(seconds)
                self._note(await asyncio.to_thread(watch.look))

        session.before_first_result = lambda: self._note(watch.look(answered=True))
        looking = asyncio.create_task(keep_looking())
        try:
            yield
        finally:
            looking.cancel()
            await asyncio.gather(looking, return_exceptions=True)

    def _note(self, files: AppFiles) -> None:
        if files != self.run.app:
            self._writer.save(replace(self.run, app=files))

    def _end(self, session: Session | None, status: RunStatus, stopped: str) -> None:
        run = (
            replace(self.run, spend=self.run.spend + session.targets.spend) if session else self.run
        )
        if self._watch:
            run = replace(run, app=self._watch.look(last=True))
        # Extra asks for a run that had ended leave its status as it was.
        if run.status in UNDER_WAY:
            run = replace(run, status=status, stopped=stopped, finished=timestamp())
        self._writer.save(run)


def plan_for(
    workspace: Workspace,
    options: RunOptions,
    *,
    gating: bool = False,
    calling: bool = True,
    against: str | None = None,
) -> Plan:
    """A resumed run is planned with its own selection, but for what `options` sets."""
    selection = replace(selection_of(options), against=against)
    if (ref := options.get("resume")) is not None:
        given = {
            name: value
            for name in Selection.__struct_fields__
            if (value := getattr(selection, name)) not in (None, ())
        }
        selection = replace(workspace.store.get(ref).run.selection, **given)
    offline, cache = bool(options.get("offline")), bool(options.get("cache"))
    plan = workspace.plan(selection, calling=calling, gating=gating, offline=offline, cache=cache)
    # Under --changed, which suites run is not the user's choice.
    if ref is None and not selection.changed:
        _refuse_idle_judge(options.get("judge"), plan)
    return plan


def _refuse_idle_judge(judge: str | None, plan: Plan) -> None:
    if judge and not any(judge in (name, name.rpartition("#")[0]) for name in plan.judges):
        hint = "it replaces the evalfile's judge, but not a check's own `by`; leave it out"
        raise UsageError("--judge would do nothing: no selected case calls the judge", hint=hint)


def launch(workspace: Workspace, plan: Plan, options: RunOptions, **record: str | bool) -> Launch:
    """Store a new run as queued, or reopen the one that `resume` names.

    `record` sets the `origin`, `group` or `gated` of a new run.
    """
    require_valid(options)
    shard, label = shard_of(options), options.get("label")
    run = replace(
        new_run(plan),
        shard=shard,
        label=label or "",
        concurrency=options.get("concurrency"),
        **record,
    )
    if ref := options.get("resume"):
        old = resumable(workspace, ref, plan, shard).run
        run = replace(old, status="queued", stopped="", finished=None, label=label or old.label)
        run = replace(run, gated=old.gated or "gated" in record)
    started = Launch(workspace.db, plan, run, options, reopen=bool(ref))
    _ = workspace.writable_store  # A store that this run has just made is readable from here on.
    workspace.launched = run.id
    return started


def resumable(
    workspace: Workspace, ref: str, plan: Plan, shard: tuple[int, int] | None
) -> StoredRun:
    """The run that REF names, if today's answers can go with its own. Raises UsageError."""
    store = workspace.store
    old = store.get(ref)
    reasons = list(differences(old.run, new_run(plan)))
    reasons += ["it is another shard"] if shard and shard != old.run.shard else []
    if not reasons and (old.run.app or store.entry(old).done):
        reasons += reuse.app_changes(store, plan, old.run, lambda text: None)
    if reasons:
        hint = "old and new results are never mixed: start a new run"
        hint += "" if plan.app.is_run else ", with --cache if you like"
        raise UsageError(
            Mistake(f"cannot resume run {old.run.id}: {reason}", hint=hint) for reason in reasons
        )
    return old


async def carry_out(started: Launch, observer: Observer) -> Report:
    """Get every result of a launched run."""
    async with started.under_way(observer) as session:
        await passes.ask_all(session)
    return _summed_up(started)


async def run(
    workspace: Workspace, options: RunOptions, observer: Observer
) -> tuple[Report, StoredRun]:
    with launch(workspace, plan_for(workspace, options), options) as started:
        report = await carry_out(started, observer)
    return report, workspace.store.get(report.run.id)


async def dry_run(workspace: Workspace, options: RunOptions) -> Forecast:
    return await forecast_of(workspace, plan_for(workspace, options, calling=False), options)


async def forecast_of(
    workspace: Workspace, plan: Plan, options: RunOptions, extra_asks: float = 0
) -> Forecast:
    """Of a new run, or of what is left of the one that `resume` names."""
    ref, shard = options.get("resume"), shard_of(options)
    old = resumable(workspace, ref, plan, shard) if ref else None
    return await forecast(
        plan, old.run.shard if old else shard, old, extra_asks=lambda _: extra_asks
    )


async def regrade(
    workspace: Workspace, ref: str, options: RunOptions, observer: Observer
) -> tuple[Report, StoredRun]:
    """Today's checks on the answers of a stored run, as a new run. No target is called."""
    require_valid(options)
    old = workspace.find_run(ref)
    selection = replace(as_it_was(old), judge=options.get("judge") or old.run.selection.judge)
    today = workspace.plan(selection, calling="judges", offline=bool(options.get("offline")))
    _refuse_idle_judge(options.get("judge"), today)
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
    # A run stores today's prompts, so only this hash can tell later that it was asked otherwise.
    alike = {
        s.name for s in today.suites if s.name in ran and reuse.asks_alike(s, ran[s.name], old)
    }
    infos = (each if each.name in alike else replace(each, setup_hash="") for each in record.suites)
    record = replace(record, suites=tuple(infos))
    # The answers stay those of the app as it was. A judge that is an app is asked today.
    of_app = targets.apps_among(today.targets.values()) or any(
        tool.function for suite in today.suites for tool in suite.tools
    )
    if of_app:
        record = replace(record, app=old.run.app, git_commit=old.run.git_commit)
    with Launch(workspace.db, plan, record, options, asks_app=not of_app) as started:
        async with started.under_way(observer) as session:
            await passes.regrade_all(session, old)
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
    same = suite.asking_hash == then.asking_hash
    return replace(
        suite,
        cases=() if then.skipped else suite.cases,
        skipped=then.skipped or suite.skipped,
        targets=then.targets,
        filtered_targets=then.filtered_targets,
        repeats=then.repeats,
        asking_hash=then.asking_hash,
        fingerprint=suite.fingerprint if same else digest(suite.fingerprint, then.asking_hash),
    )


def _summed_up(started: Launch) -> Report:
    report = summarize(started.stored)
    started.conclude(report, gated=False)
    return report
