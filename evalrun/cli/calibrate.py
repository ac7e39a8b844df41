"""`calibrate`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from evalrun.cli import run_options
from evalrun.cli.common import Command, format_option, in_workspace, progress, say, show

if TYPE_CHECKING:
    from evalrun.api.workspace import Workspace

_CHECKS = ("judge", "factual", "faithful", "relevant", "context_recall", "context_precision")

judge_budget = click.option(
    "--budget", metavar="USD", type=float, help="Spend at most this on the judge."
)


def _column(name: str, holding: str) -> Callable[[Command], Command]:
    text = f"The column of {holding}. Default: {name}."
    return click.option(f"--{name}", metavar="COLUMN", default=name, help=text)


@click.command()
@click.argument("file", type=click.Path())
@in_workspace
@click.option(
    "--rubric",
    metavar="TEXT",
    help="The rubric or reference, a template over the columns. Default: the column `rubric`, "
    "or `reference`.",
)
@click.option("--check", type=click.Choice(_CHECKS), default="judge", help="Default: judge.")
@click.option(
    "--min", "min_score", metavar="SCORE", type=float, help="Judge by score, from 0 to 1."
)
@_column("output", "answers")
@_column("label", "your labels: pass or fail, true or false, yes or no, 1 or 0")
@_column("input", "questions, if any")
@run_options.judge
@judge_budget
@run_options.cache
@click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(0),
    default=10,
    help="Show up to N disagreements. Default 10.",
)
@format_option()
def calibrate(workspace: "Workspace", file: str, limit: int, format: str, **options: Any) -> None:
    """Measure how well a judge agrees with your labels in FILE.

    FILE is in any case-file format, with an answer and a label in each row. Exit 3 if the judge
    gave no verdict on some of them.
    """
    from evalrun.api import calibrate as api
    from evalrun.reports.calibrate import render

    with progress(quiet=True):
        found = api.calibrate(workspace, file, notify=say, **options)
    show(render(found, format, limit=limit))
    raise SystemExit(found.exit_code)
