"""Refusing a stored run whose answers might not be today's."""

from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from itertools import islice, takewhile

from evalrun.config.targets import family
from evalrun.core.codec import digest
from evalrun.core.errors import Mistake, UsageError, shown_path
from evalrun.core.plan import Plan, Suite, TargetSpec
from evalrun.core.results import AppFiles, Run, SuiteInfo
from evalrun.core.text import plural
from evalrun.engine.app_files import ProjectFiles, Unknown
from evalrun.store import Store, StoredRun

Notify = Callable[[str], None]

_MOST_NAMED = 3
_RECENT_RUNS = 20
_RUN_AGAIN = "make a new run; with --cache it pays only for what is new"
_REGRADE = "bring it up to date with `evalrun regrade`, which calls no target, and gate that run"


def require_current(
    store: Store, plan: Plan, stored: StoredRun, notify: Notify, *, gating: bool
) -> None:
    """For `check --run` and `baseline save --run`. Raises UsageError."""
    run = stored.run
    mistakes = list(_gaps(plan, stored)) if gating else []
    if not mistakes:
        reasons = list(_asked_otherwise(plan, stored))
        reasons = reasons or list(app_changes(store, plan, run, notify))
        hint = "its answers are those of an earlier version: make a new run"
        mistakes = [Mistake(f"run {run.id} is out of date: {why}", hint=hint) for why in reasons]
    if mistakes:
        raise UsageError(mistakes)


def _gaps(plan: Plan, stored: StoredRun) -> Iterator[Mistake]:
    """Why today's gates on this run would not be a verdict on today's cases and checks."""
    run = stored.run
    ran = {suite.name: suite for suite in run.suites}
    compare_grading = _judges_compare(plan, run)
    for suite in plan.suites:
        then = ran.get(suite.name)
        found: tuple[str, str] | None = None
        if then is None or (then.skipped and then.targets and not run.selection.changed):
            if suite.cases or (then is None and not run.selection.suites):
                found = "is not in it", _RUN_AGAIN
        elif not suite.skipped:
            found = _gap(suite, then, stored, compare_grading)
        if found:
            message = f"run {run.id} is out of date: suite '{suite.name}' {found[0]}"
            yield Mistake(message, hint=found[1])
    for name in [name for name, then in ran.items() if then.cases]:
        if not any(suite.name == name and suite.cases for suite in plan.suites):
            message = f"run {run.id} is out of date: the cases of suite '{name}' are gone"
            yield Mistake(message, hint=_REGRADE)


def _asked_otherwise(plan: Plan, stored: StoredRun) -> Iterator[str]:
    """Why the suites and targets might answer differently today, in words."""
    run = stored.run
    ran = {suite.name: suite for suite in run.suites if suite.cases}
    for suite in plan.suites:
        if suite.cases and suite.name in ran and not asks_alike(suite, ran[suite.name], stored):
            yield f"the prompt, tools or parameters of suite '{suite.name}' have changed"
    for then in run.targets:
        now = plan.targets.get(then.name)
        if not now or now.fingerprint == then.fingerprint or then.name == "outputs":
            continue
        if now.declared != then.settings or not _lacks_variables(now):
            yield f"the settings or code of target '{then.name}' have changed"


def asks_alike(suite: Suite, then: SuiteInfo, stored: StoredRun) -> bool:
    """Whether the cases that the run shares with the suite would be asked today as they were."""
    if suite.asking_hash == then.asking_hash:
        return True
    if suite.setup_hash != then.setup_hash:
        return False
    before = {
        info.id: (info.input_hash, digest(asked.messages))
        for info, asked in stored.cases(suite.name)
    }
    for case in suite.cases:
        own, messages = before.get(case.id, ("", ""))
        if own == case.input_hash and messages != digest(case.messages):
            return False
    return True


def _lacks_variables(spec: TargetSpec) -> bool:
    """Gating needs no keys, so a ${VAR} may be unset, and then stays as written."""
    return any(
        "${" in str((part.model, part.version, part.settings, part.params))
        and "${" in str(part.declared)
        for part in family(spec)
    )


def _gap(
    suite: Suite, then: SuiteInfo, stored: StoredRun, compare_grading: bool
) -> tuple[str, str] | None:
    if added := [t for t in suite.targets if t not in (*then.targets, *then.filtered_targets)]:
        return f"now also runs on '{added[0]}'", _RUN_AGAIN
    if then.skipped or suite.fingerprint == then.fingerprint:
        return None
    if suite.repeats > then.repeats:
        return "has more repeats now", _RUN_AGAIN
    old = (info for info, _ in stored.cases(suite.name))
    regraded = "" if len(suite.cases) == then.cases else "has fewer cases now"
    for case in suite.cases:
        info = next(old, None)
        if info is None or info.id != case.id:
            position = stored.find_case(suite.name, case.id)
            info = (
                None if position is None else stored.row(suite.name, then.targets[0], position).case
            )
        if info is None or info.input_hash != case.input_hash:
            return f"has a new or edited case, '{case.id}'", _RUN_AGAIN
        if info.tags != case.tags or (compare_grading and info.grading_hash != case.grading_hash):
            regraded = f"has other checks, judges or tags for '{case.id}'"
    return (regraded, _REGRADE) if regraded else None


def _judges_compare(plan: Plan, run: Run) -> bool:
    """False when a judge is declared as it was, and yet differs: its ${VAR}s are not set here."""
    return not any(
        (now := plan.judges.get(then.name))
        and "${" in str(now.declared)
        and now.declared == then.settings
        and now.fingerprint != then.fingerprint
        for then in run.judges
    )


def app_changes(store: Store, plan: Plan, run: Run, notify: Notify) -> Iterator[str]:
    """Why the user's app may no longer be the one that `run` asked, in words."""
    if not (run.app or plan.app.is_run):
        return
    project = ProjectFiles(plan)
    then = run.app or _by_commit(project, run)
    if then is None:
        notify(f"run {run.id} has no record of your app's files, so only its code is compared")
        return
    later = takewhile(lambda other: other.started > run.started, _runs_of_apps(store))
    written = {name for other in later if other.app for name in other.app.written}
    try:
        names = [n for n in project.changes(then) if n in then.inputs or n not in written]
        if not names:
            project.require_same_further_off(then)
    except Unknown as why:
        yield f"the app may have changed: {why}"
        return
    if names:
        yield f"the app has changed ({_listed([shown_path(project.path(n)) for n in names])})"


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {plural(more, 'other')}" if more > 0 else "")


def written_lately(store: Store) -> Collection[str]:
    """The files that the app wrote in recent runs, named from the project's root."""
    recent = islice(store.list_runs(), _RECENT_RUNS)
    return {name for entry in recent if entry.run.app for name in entry.run.app.written}


def paths_changed(store: Store, project: ProjectFiles, plan: Plan, run_id: str) -> float:
    """When the last run of these suites ended that had other files under `paths`, or 0."""
    suites = {suite.name for suite in plan.suites if not suite.skipped}
    today = project.named_by(plan.app.paths).difference(written_lately(store))
    next_start = datetime.now().astimezone().isoformat()
    for run in _runs_of_apps(store):
        is_alike = any(suite.name in suites and not suite.skipped for suite in run.suites)
        if run.app and is_alike and run.id != run_id and project.has_other_paths(run.app, today):
            return datetime.fromisoformat(run.finished or next_start).timestamp() + 0.001
        next_start = run.started
    return 0


def _runs_of_apps(store: Store) -> Iterator[Run]:
    return (entry.run for entry in store.list_runs() if entry.run.app)


def _by_commit(project: ProjectFiles, run: Run) -> AppFiles | None:
    """A run of store format 1 noted nothing but its commit."""
    if run.git_commit and project.repository:
        tree = project.repository.object(f"{run.git_commit}^{{tree}}")
        return AppFiles(tree=tree) if tree else None
    return None
