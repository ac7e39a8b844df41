"""Starting a project, and checking one without running it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evalrun.api.workspace import Workspace
from evalrun.core.errors import Mistake, UsageError, shown_path
from evalrun.core.files import write_file
from evalrun.core.plan import Selection, all_checks
from evalrun.store import baseline_file

_STARTER = Path(__file__).parents[1] / "starter"


def init(
    folder: Path, agent: str | None = None, api_key_env: str | None = None
) -> tuple[list[Path], str]:
    """Write the starter project, or one for `agent`. Gives its files, and what was found.

    Nothing is written if any of the files is there already.
    """
    if agent is None:
        if api_key_env:
            raise UsageError("--api-key-env applies only to --from URL")
        files, note = {each.stem: each.read_text("utf-8") for each in _STARTER.glob("*.in")}, ""
    else:
        from evalrun.api.starting import start_from

        _refuse_taken([folder / "evalfile.yaml"])  # Before the agent is imported or asked.
        start = start_from(agent, folder, api_key_env)
        files, note = start.files(), start.note
    _refuse_taken(paths := sorted(folder / name for name in files))
    for path in paths:
        write_file(path, [files[path.name].encode()])
    return paths, note


def _refuse_taken(paths: list[Path]) -> None:
    if taken := [path for path in paths if path.exists()]:
        hint = "init overwrites nothing: name another folder, as in `evalrun init evals`"
        raise UsageError(f"{shown_path(taken[0])} exists already", hint=hint)


def validate(evalfiles: Sequence[str]) -> list[dict[str, Any]]:
    """Counts for each evalfile (default: the nearest), or one UsageError with all mistakes."""
    found = []
    mistakes: list[Mistake] = []
    nearest: Sequence[str | None] = [None]
    for given in evalfiles or nearest:
        try:
            with Workspace(given) as workspace:
                plan = workspace.plan(Selection(), calling=False, gating=True)
            if plan.baseline and plan.baseline.exists():
                baseline_file.read(plan.baseline)
        except UsageError as error:
            mistakes += error.mistakes
            continue
        found.append(
            {
                "evalfile": shown_path(plan.evalfile or ""),
                "suites": len(plan.suites),
                "cases": sum(suite.total for suite in plan.suites),
                "targets": len(plan.targets),
                "cases_with_todo": sum(
                    any(check.kind == "todo" for check in all_checks(case))
                    for suite in plan.suites
                    for case in suite.cases
                ),
            }
        )
    if mistakes:
        raise UsageError(mistakes)
    return found
