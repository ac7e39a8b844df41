"""`list`, `get`, `results`, `scorecard` and `cancel`."""

from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from evalrun.cli import report_files
from evalrun.cli.common import (
    MOST,
    command_suffix,
    format_option,
    in_workspace,
    progress,
    say,
    show,
)
from evalrun.cli.moments import moment

if TYPE_CHECKING:
    from evalrun.api.workspace import Workspace

_RUN_STATUSES = ("queued", "running", "completed", "cancelled", "interrupted", "failed")


@click.command("list")
@in_workspace
@click.option("--suite", metavar="NAME", help="Only runs of this suite.")
@click.option(
    "--status",
    "statuses",
    type=click.Choice(_RUN_STATUSES),
    multiple=True,
    help="Only runs in this state. Repeatable.",
)
@click.option("--since", metavar="WHEN", callback=moment, help="From a date, or an age like 7d.")
@click.option("--until", metavar="WHEN", callback=moment, help="Up to a date, or an age like 7d.")
@click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(0, MOST),
    default=50,
    help="At most N runs; 0 for all. Default 50.",
)
@format_option()
def list_runs(
    workspace: "Workspace",
    suite: str | None,
    statuses: tuple[str, ...],
    since: datetime | None,
    until: datetime | None,
    limit: int,
    format: str,
) -> None:
    """List stored runs, newest first."""
    from evalrun.reports.runs import render

    found = workspace.store.list_runs(suite=suite, statuses=statuses, since=since, until=until)
    show(render(islice(found, limit or None), format))
    if next(found, None):
        say(f"Only the newest {limit} are shown; --limit 0 shows all.")


@click.command()
@click.argument("ref", default="latest")
@in_workspace
@click.option("--watch", is_flag=True, help="Wait for the run to end, showing its progress.")
@report_files.options
@format_option()
def get(workspace: "Workspace", ref: str, watch: bool, format: str, **files: Any) -> None:
    """Show run REF (default: latest) as `check` or `run` did. Exits 0 whatever its verdict."""
    from evalrun.api import history
    from evalrun.reports.check import render
    from evalrun.store.runs import UNDER_WAY

    stored = workspace.find_run(ref)
    if watch and stored.run.status in UNDER_WAY:
        with progress(watch=True) as observer:
            ended = history.follow(workspace, stored.run.id, observer)
        stored = ended.only(stored.picked) if stored.picked else ended
    report = history.report_of(stored)
    show(render(report, stored, format, command_suffix=command_suffix(workspace)))
    report_files.write(workspace, report, stored, files)


@click.command()
@click.argument("ref", default="latest")
@in_workspace
@click.option(
    "--status",
    "statuses",
    type=click.Choice(["pass", "fail", "error"]),
    multiple=True,
    help="Only results with this status. Repeatable.",
)
@click.option("--failed", is_flag=True, help="Only results that did not pass.")
@click.option("--suite", metavar="NAME", help="Only this suite.")
@click.option("--target", metavar="NAME", help="Only this target.")
@click.option("--case", "cases", metavar="ID", multiple=True, help="Only this case, in detail.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Only cases with this tag.")
@click.option("--reasks", is_flag=True, help="Also the extra asks that settled stability.")
@click.option("--limit", metavar="N", type=click.IntRange(1, MOST), help="At most N results.")
@click.option("--detail", is_flag=True, help="With the conversation and every check's reason.")
@format_option()
def results(
    workspace: "Workspace", ref: str, failed: bool, detail: bool, format: str, **filters: Any
) -> None:
    """Show the results of run REF (default: latest), in case order."""
    from evalrun.api import history
    from evalrun.reports.results import render

    if failed:
        filters["statuses"] += ("fail", "error")
    stored = workspace.find_run(ref)
    detail = detail or bool(filters["cases"] and format == "table")
    show(render(stored, history.results(stored, **filters), format, detail=detail))


@click.command()
@click.argument("refs", nargs=-1, metavar="[REF]...")
@in_workspace
@format_option()
def scorecard(workspace: "Workspace", refs: tuple[str, ...], format: str) -> None:
    """Pool runs: overall, and by suite, target and tag.

    With no REF, it takes the newest completed run of each suite and target, among the last 50.
    """
    from evalrun.api import history
    from evalrun.reports.scorecard import render

    show(render(history.scorecard(workspace, refs), format))


@click.command()
@click.argument("ref")
@in_workspace
@click.option("--yes", is_flag=True, expose_value=False, help="As in OmniRoute; nothing is asked.")
@format_option("table", "json")
def cancel(workspace: "Workspace", ref: str, format: str) -> None:
    """Stop run REF, in whichever process it runs. Its results are kept, and it can be resumed."""
    from evalrun.api import history
    from evalrun.reports.literal import json_document
    from evalrun.reports.runs import as_json
    from evalrun.store.runs import UNDER_WAY

    entry = history.cancel(workspace, ref)
    run = entry.run
    kept = f"{entry.done:,} of {run.expected:,} results"
    state = {"cancelled": "is cancelled"}.get(run.status, f"had already ended as {run.status}")
    if run.status in UNDER_WAY:
        state = "was asked to stop, but is still running"
    show(
        json_document(as_json(entry))
        if format == "json"
        else [f"Run {run.id} {state}, with {kept}.\n"]
    )
    raise SystemExit(3 if run.status in UNDER_WAY else 0)
