"""Measuring a judge against the user's labels."""

from collections.abc import Callable
from pathlib import Path

from evalrun.analysis.calibrate import Calibration
from evalrun.api.options import calling_of
from evalrun.api.workspace import Location, Workspace, run_blocking
from evalrun.config import load_judge
from evalrun.core.errors import UsageError, shown_path
from evalrun.core.plan import CheckSpec
from evalrun.engine import calibrate as engine
from evalrun.engine.judging import Judging
from evalrun.engine.labels import LabelFile

# The value of each check when no rubric is given. The other judged checks take none.
_FROM_COLUMN = {
    "judge": "{{ rubric }}",
    "factual": "{{ reference }}",
    "context_recall": "{{ reference }}",
}


def calibrate(
    workspace: Workspace,
    file: Location,
    *,
    check: str = "judge",
    rubric: str | None = None,
    min_score: float | None = None,
    output: str = "output",
    label: str = "label",
    input: str = "input",
    judge: str | None = None,
    budget: float | None = None,
    cache: bool = False,
    notify: Callable[[str], None],
) -> Calibration:
    """`output`, `label` and `input` name columns of `file`; `rubric` is a template over them."""
    path = Path(file).absolute()
    if not path.is_file():
        raise UsageError(f"there is no file {shown_path(path)}")
    if rubric is not None and check not in _FROM_COLUMN:
        raise UsageError(f"'{check}' takes no --rubric")
    if min_score is not None and not 0 <= min_score <= 1:
        raise UsageError("--min must be a score from 0 to 1")
    how = Judging(workspace.db, notify, calling_of({"budget": budget}).budget, cache)
    spec, secrets = load_judge(workspace.evalfile, judge)
    template = CheckSpec(
        kind=check,
        value=_FROM_COLUMN.get(check, True) if rubric is None else rubric,
        options={} if min_score is None else {"min": min_score},
        judges=(spec.name,),
    )
    labels = LabelFile(path, template, output, label, input)
    return run_blocking(engine.calibrate(labels, spec, secrets, how))
