"""Refusing a stored run whose answers might not be today's."""

from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from itertools import islice, takewhile

from evalrun.core.errors import Mistake, UsageError, shown_path
from evalrun.core.plan import Plan
from evalrun.core.results import AppFiles, Run
from evalrun.core.text import plural
from evalrun.engine import describing
from evalrun.engine.app_files import Project, Unknown
from evalrun.store import Store, StoredRun

Notify = Callable[[str], None]

_MOST_NAMED = 3
_RECENT_RUNS = 20


def require_current(
    store: Store, plan: Plan, stored: StoredRun, notify: Notify, *, gating: bool
) -> None:
    """For `check --run` and `baseline save --run`. Raises UsageError."""
    run = stored.run
    mistakes = list(describing.gaps(plan, stored)) if gating else []
    if not mistakes:
        reasons = list(describing.asked_otherwise(plan, stored))
        reasons = reasons or list(app_changes(store, plan, run, notify))
        hint = "its answers are those of an earlier version: make a new run"
        mistakes = [Mistake(f"run {run.id} is out of date: {why}", hint=hint) for why in reasons]
    if mistakes:
        raise UsageError(mistakes)


def app_changes(store: Store, plan: Plan, run: Run, notify: Notify) -> Iterator[str]:
    """Why the user's app may no longer be the one that `run` asked, in words."""
    if not (run.app or plan.app.is_run):
        return
    project = Project(plan)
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
        yield f"the app has changed ({listed([shown_path(project.path(n)) for n in names])})"


def listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {plural(more, 'other')}" if more > 0 else "")


def written_lately(store: Store) -> Collection[str]:
    """The files that the app wrote in recent runs, named from the project's root."""
    recent = islice(store.list_runs(), _RECENT_RUNS)
    return {name for entry in recent if entry.run.app for name in entry.run.app.written}


def paths_changed(store: Store, project: Project, plan: Plan, run_id: str) -> float:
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


def _by_commit(project: Project, run: Run) -> AppFiles | None:
    """A run of store format 1 noted nothing but its commit."""
    if run.git_commit and project.repository:
        tree = project.repository.object(f"{run.git_commit}^{{tree}}")
        return AppFiles(tree=tree) if tree else None
    return None
