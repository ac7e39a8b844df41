"""Finding the cases whose checks are too easy to pass."""

from collections.abc import Callable
from itertools import islice
from typing import Literal

from msgspec.structs import replace

from evalrun.analysis.lint import Lint
from evalrun.api.history import RECENT_RUNS
from evalrun.api.workspace import Workspace, run_blocking
from evalrun.core.calls import Answer
from evalrun.core.errors import UsageError
from evalrun.core.plan import Case, Plan, Selection, Suite
from evalrun.engine import lint as engine
from evalrun.engine.judging import Judging
from evalrun.store import StoredRun


def lint(
    workspace: Workspace,
    selection: Selection,
    *,
    with_judge: bool = False,
    cache: bool = False,
    notify: Callable[[str], None],
) -> Lint:
    plan = _plan(workspace, selection, "judges" if with_judge else False)
    newest: dict[str, tuple[StoredRun, str]] = {}
    for entry in islice(workspace.store.list_runs(statuses=["completed"]), RECENT_RUNS):
        # An echo is a probe of its own, and nobody's answer.
        real = {target.name for target in entry.run.targets if target.provider != "echo"}
        for info in entry.run.suites:
            target = next((name for name in info.targets if name in real), None)
            if target and not info.skipped and info.name not in newest:
                newest[info.name] = workspace.store.get(entry.run.id), target

    def recall(suite: Suite, case: Case) -> Answer | None:
        if suite.name not in newest:
            return None
        run, target = newest[suite.name]
        position = run.find_case(suite.name, case.id)
        result = None if position is None else run.result(suite.name, target, position)
        return result.answer if result and result.status != "error" else None

    how = Judging(workspace.db, notify, cache=cache)
    return run_blocking(engine.lint(plan, recall, how, with_judge=with_judge))


def _plan(workspace: Workspace, selection: Selection, calling: Literal["judges", False]) -> Plan:
    """Lint asks no target, so a suite that has none to run on, or a faulty one, will do."""
    try:
        return workspace.plan(selection, calling=calling)
    except UsageError:
        return workspace.plan(replace(selection, models=("echo",)), calling=calling)
