"""`export`, `merge` and `prune`: runs leaving and entering the store."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from evalrun.flags import (
    command_suffix,
    format_option,
    in_workspace,
    moment,
    say,
    show,
    whole_number,
)

if TYPE_CHECKING:
    from evalrun.api.workspace import Workspace


@click.command()
@click.argument("ref", default="latest")
@in_workspace
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write.",
)
def export(workspace: "Workspace", ref: str, output: Path) -> None:
    """Write run REF (default: latest), whole, as JSON Lines. The file can stand for it as a REF."""
    from evalrun.api import history

    say(f"Wrote run {history.export(workspace, ref, output)} to {output}.")


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@in_workspace
@click.option("--label", metavar="NAME", default="", help="A name for the merged run.")
@format_option("table", "json")
def merge(workspace: "Workspace", files: tuple[Path, ...], label: str, format: str) -> None:
    """Store the exported shards of one run as a new run, which becomes `latest`.

    A missing, repeated or mismatched shard is refused. Exits 3 when a shard did not finish.
    """
    from evalrun.api import history
    from evalrun.reports.check import render

    report, stored = history.merge(workspace, files, label)
    show(render(report, stored, format, command_suffix=command_suffix(workspace)))
    raise SystemExit(0 if stored.run.status == "completed" else 3)


@click.command()
@in_workspace
@click.option("--keep", metavar="N", type=whole_number(0), help="Keep the newest N runs.")
@click.option(
    "--older-than",
    "before",
    metavar="WHEN",
    callback=moment,
    help="Remove only runs before a date, or older than an age like 30d.",
)
@click.option("--dry-run", is_flag=True, help="List what would go, and remove nothing.")
def prune(workspace: "Workspace", keep: int | None, before: datetime | None, dry_run: bool) -> None:
    """Remove old runs, with their cached answers. Labelled and running ones are kept."""
    from evalrun.api import history
    from evalrun.core.text import plural
    from evalrun.reports.listings import render_runs

    doomed = history.prunable(workspace, keep=keep, before=before)
    if doomed and dry_run:
        show(render_runs(doomed, "table"))
    elif doomed:
        workspace.writable_store.delete([entry.run.id for entry in doomed], compact=True)
    show([f"{'Would remove' if dry_run else 'Removed'} {plural(len(doomed), 'run')}.\n"])
