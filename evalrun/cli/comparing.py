"""`diff`."""

from typing import TYPE_CHECKING

import click

from evalrun.cli import run_options
from evalrun.cli.calibrate import judge_budget
from evalrun.cli.common import MOST, format_option, in_workspace, progress, say, show

if TYPE_CHECKING:
    from evalrun.api.workspace import Workspace


@click.command()
@click.argument("a", default="latest~1")
@click.argument("b", default="latest")
@in_workspace
@click.option("--exit-code", is_flag=True, help="Exit 1 when B is worse than A beyond chance.")
@click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(0, MOST),
    default=10,
    help="Show up to N regressed and N fixed cases. Default 10.",
)
@click.option(
    "--prefer",
    "rubric",
    metavar="RUBRIC",
    help="Also ask a judge which side's answer better meets this, for each case, in both orders.",
)
@run_options.judge
@judge_budget
@run_options.cache
@format_option()
def diff(
    workspace: "Workspace",
    a: str,
    b: str,
    exit_code: bool,
    limit: int,
    rubric: str | None,
    judge: str | None,
    budget: float | None,
    cache: bool,
    format: str,
) -> None:
    """Compare run B with run A, case by case (default: the last two).

    Each is an id or its prefix, latest, latest~1, a label, or an exported or baseline file.
    REF@target picks one target, so that two targets of one run can be compared.
    """
    from evalrun.api import history
    from evalrun.reports.diff import render

    if rubric is None and (judge or cache or budget is not None):
        raise click.UsageError("--judge, --budget and --cache apply only with --prefer")
    pairs, rows_a, rows_b = history.diff(workspace, a, b)
    chunks = render(pairs, rows_a, rows_b, format, limit=limit)
    dropped = any(pair.real_drop for pair in pairs)
    undecided = any(not pair.paired or pair.errored.count for pair in pairs)
    if rubric is not None:
        from evalrun.api.prefer import prefer
        from evalrun.reports import prefer as report

        with progress(quiet=True):
            found = prefer(
                workspace, a, b, rubric, judge=judge, budget=budget, cache=cache, notify=say
            )
        chunks = report.render(found, chunks, format, limit=limit)
        dropped |= any(pair.winner == "A" for pair in found.pairs)
        undecided |= any(pair.errored.count for pair in found.pairs)
    show(chunks)
    if exit_code and (dropped or undecided):
        raise SystemExit(1 if dropped else 3)
