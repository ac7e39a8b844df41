"""`report`: a stored run as one page."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from evalrun.cli.common import in_workspace, say

if TYPE_CHECKING:
    from evalrun.api.workspace import Workspace


@click.command()
@click.argument("ref", default="latest")
@in_workspace
@click.option(
    "-o",
    "--output",
    default="evalrun-report.html",
    show_default=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write.",
)
@click.option(
    "--compare",
    metavar="REF",
    help="The run to set beside it. Default: the previous one, unless that is large.",
)
@click.option("--no-compare", is_flag=True, help="Leave the previous run's answers out.")
def report(
    workspace: "Workspace", ref: str, output: Path, compare: str | None, no_compare: bool
) -> None:
    """Write run REF (default: latest) as one HTML page that needs no server and no network."""
    from evalrun.api.history import report_of
    from evalrun.api.viewing import page
    from evalrun.core.files import write_file

    if compare and no_compare:
        raise click.UsageError("give --compare or --no-compare, not both")
    stored = workspace.find_run(ref)
    chunks = page(workspace, report_of(stored), stored, against=compare, previous=not no_compare)
    write_file(output, chunks)
    say(f"Wrote run {stored.run.id} to {output}.")
