"""Weighing the targets of a stored run, and combos of them."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from evalrun import checks, config
from evalrun.analysis import frontier as analysis
from evalrun.analysis.frontier_records import Frontier
from evalrun.api.workspace import Workspace, run_blocking
from evalrun.core.errors import UsageError, did_you_mean
from evalrun.core.plan import CheckSpec, walk


def frontier(
    workspace: Workspace,
    ref: str,
    *,
    suite: str | None = None,
    targets: Sequence[str] = (),
    accept: Sequence[dict[str, Any]] = (),
    extract: Any = None,
    min_pass_rate: float | None = None,
    pick: str | None = None,
) -> list[Frontier]:
    """A frontier for each suite that ran on several targets. Nothing is called.

    `accept` and `extract` are as in a combo. `pick` names the point to choose.
    """
    stored = workspace.find_run(ref)
    stored.require(suite=suite, target=None)
    for target in targets:
        stored.require(suite=None, target=target)
    if extract:  # Only a check or a case can be compiled, so one carries it.
        [carrier] = _compiled([{"length": {"min": 1}, "extract": extract}], "--extract")
        extract = carrier.extract
    question = analysis.Question(
        accept=_compiled(accept, "--accept") if accept else (),
        accept_as_written=tuple(accept),
        extract=extract,
        min_pass_rate=min_pass_rate,
    )
    found = []
    for info in stored.run.suites:
        names = [name for name in info.targets if not targets or name in targets]
        if suite in (None, info.name) and info.cases and len(names) > 1:
            found.append(run_blocking(analysis.frontier(stored, info, names, question)))
    if not found:
        hint = "run a suite on several, as in: evalrun run --model A --model B --model C"
        raise UsageError(f"frontier needs at least two targets of run {stored.run.id}", hint=hint)
    return [_picked(each, pick) for each in found] if pick else found


def _compiled(written: Sequence[dict[str, Any]], option: str) -> tuple[CheckSpec, ...]:
    try:
        # With a judge at hand, a check that needs one compiles, and is refused in plain words.
        specs, _, _ = config.compile_checks(list(written), judge="echo")
    except UsageError as error:
        raise UsageError(
            replace(mistake, message=f"{option}: {mistake.message}", place=None)
            for mistake in error.mistakes
        ) from None
    for spec in walk(specs):
        if checks.needs(spec.kind):
            raise UsageError(f"{option}: '{spec.kind}' would call a model, and frontier calls none")
        if any(checks.templates(spec)):
            raise UsageError(f"{option}: a stored run lacks the variables that templates need")
    return specs


def _picked(found: Frontier, name: str) -> Frontier:
    names = [point.name for point in found.points]
    if name not in names:
        hint = did_you_mean(name, names) or "--all lists them"
        raise UsageError(f"suite '{found.suite}' has no target or combo '{name}'", hint=hint)
    return replace(found, chosen=name)
