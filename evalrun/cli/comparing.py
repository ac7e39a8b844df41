"""`diff`."""

from typing import TYPE_CHECKING

import click

from evalrun.cli.common import format_option, in_workspace, show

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
    type=click.IntRange(0),
    default=10,
    help="Show up to N regressed and N fixed cases. Default 10.",
)
@format_option()
def diff(workspace: "Workspace", a: str, b: str, exit_code: bool, limit: int, format: str) -> None:
    """Compare run B with run A, case by case (default: the last two).

    Each is an id or its prefix, latest, latest~1, a label, or an exported or baseline file.
    REF@target picks one target, so that two targets of one run can be compared.
    """
    from evalrun.api import history
    from evalrun.reports.diff import render

    pairs, rows_a, rows_b = history.diff(workspace, a, b)
    show(render(pairs, rows_a, rows_b, format, limit=limit))
    if exit_code and any(pair.real_drop for pair in pairs):
        raise SystemExit(1)
    if exit_code and any(not pair.paired or pair.errored.count for pair in pairs):
        raise SystemExit(3)
