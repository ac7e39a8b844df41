"""A judge's preference between the answers of two runs."""

from collections.abc import Callable

from evalrun.analysis.diff import match_targets
from evalrun.analysis.prefer import Preferences
from evalrun.api.options import calling_of
from evalrun.api.workspace import Workspace, run_blocking
from evalrun.config import load_judge
from evalrun.core.errors import UsageError
from evalrun.engine.judging import Judging
from evalrun.engine.prefer import preferences


def prefer(
    workspace: Workspace,
    a: str,
    b: str,
    rubric: str,
    *,
    judge: str | None = None,
    budget: float | None = None,
    cache: bool = False,
    notify: Callable[[str], None],
) -> Preferences:
    if not rubric.strip():
        raise UsageError("--prefer needs a rubric", hint='such as --prefer "Is more helpful."')
    how = Judging(workspace.db, notify, calling_of({"budget": budget}).budget, cache)
    side_a, side_b = workspace.find_run(a), workspace.find_run(b)
    matches = match_targets(side_a.run, side_b.run, side_a.picked, side_b.picked)
    spec, secrets = load_judge(workspace.evalfile, judge)
    return run_blocking(preferences(side_a, side_b, matches, rubric, spec, secrets, how))
