"""Commands that read stored runs, or stop one."""

from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalrun import flags
from evalrun.cli import report_files
from evalrun.core.options import given_options
from evalrun.flags import (
    command_suffix,
    format_option,
    in_workspace,
    moment,
    progress,
    say,
    show,
    whole_number,
)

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
    type=whole_number(0),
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
    from evalrun.reports.listings import render_runs

    found = workspace.store.list_runs(suite=suite, statuses=statuses, since=since, until=until)
    show(render_runs(islice(found, limit or None), format))
    if next(found, None):
        say(f"Only the newest {limit} are shown; --limit 0 shows all.")


@click.command(cls=report_files.Command)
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
    show(render(report, stored, format, command_suffix=command_suffix(workspace, stored.run)))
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
@click.option(
    "--check", metavar="NAME", help="Only results with this check; --status is then the check's."
)
@click.option("--reasks", is_flag=True, help="Also the extra asks that a gate or a baseline made.")
@click.option("--limit", metavar="N", type=whole_number(1), help="At most N results.")
@click.option("--detail", is_flag=True, help="With the conversation and every check's reason.")
@click.option("--as-cases", is_flag=True, help="As JSON lines that a suite can load, one a case.")
@format_option()
def results(
    workspace: "Workspace",
    ref: str,
    failed: bool,
    detail: bool,
    as_cases: bool,
    format: str,
    **filters: Any,
) -> None:
    """Show the results of run REF (default: latest), in case order."""
    from evalrun.api import history
    from evalrun.reports.results import case_rows, render

    if failed:
        filters["statuses"] += ("fail", "error")
    stored = workspace.find_run(ref)
    if as_cases:
        if detail or format != "table":
            raise click.UsageError("--as-cases writes JSON lines: drop --detail and --format")
        show(case_rows(stored, history.results(stored, **filters), filters["suite"], say))
        return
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
    from evalrun.reports.listings import render_scorecard

    show(render_scorecard(history.scorecard(workspace, refs), format))


@click.command()
@click.argument("ref")
@in_workspace
@click.option("--yes", is_flag=True, expose_value=False, help="As in OmniRoute; nothing is asked.")
@format_option("table", "json")
def cancel(workspace: "Workspace", ref: str, format: str) -> None:
    """Stop run REF, in whichever process it runs. Its results are kept, and it can be resumed."""
    from evalrun.api import history
    from evalrun.reports.listings import as_json
    from evalrun.reports.literal import json_document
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


@click.command()
@click.argument("a", default="latest~1")
@click.argument("b", default="latest")
@in_workspace
@click.option("--exit-code", is_flag=True, help="Exit 1 when B is worse than A beyond chance.")
@click.option(
    "--limit",
    metavar="N",
    type=whole_number(0),
    default=10,
    help="Show up to N regressed and N fixed cases. Default 10.",
)
@click.option(
    "--prefer",
    "rubric",
    metavar="RUBRIC",
    help="Also ask a judge which side's answer better meets this, for each case, in both orders.",
)
@flags.judging
@format_option()
def diff(
    workspace: "Workspace",
    a: str,
    b: str,
    exit_code: bool,
    limit: int,
    rubric: str | None,
    format: str,
    **options: Any,
) -> None:
    """Compare run B with run A, case by case (default: the last two).

    Each is an id or its prefix, latest, latest~1, a label, or an exported or baseline file.
    REF@target picks one target, so that two targets of one run can be compared.
    """
    from evalrun.api import history
    from evalrun.reports.diff import render

    if rubric is None and given_options(options):
        raise click.UsageError("--judge, --budget and --cache apply only with --prefer")
    pairs, rows_a, rows_b = history.diff(workspace, a, b)
    chunks = render(pairs, rows_a, rows_b, format, limit=limit)
    dropped = any(pair.real_drop for pair in pairs)
    undecided = any(not pair.paired or pair.errored.count for pair in pairs)
    if rubric is not None:
        from evalrun.advice import prefer

        with progress(quiet=True):
            found = prefer.prefer(workspace, a, b, rubric, notify=say, **options)
        chunks = prefer.render(found, chunks, format, limit=limit)
        dropped |= any(pair.winner == "A" for pair in found.pairs)
        undecided |= any(pair.errored.count for pair in found.pairs)
    show(chunks)
    if exit_code and (dropped or undecided):
        raise SystemExit(1 if dropped else 3)


@click.command(cls=report_files.PageCommand)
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

    report_files.refuse_input(output, "-o")
    report_files.remove(output)
    if compare and no_compare:
        raise click.UsageError("give --compare or --no-compare, not both")
    stored = workspace.find_run(ref)
    chunks = page(
        workspace,
        report_of(stored),
        stored,
        against=compare,
        previous=not no_compare,
        command_suffix=command_suffix(workspace, stored.run),
    )
    write_file(output, chunks)
    say(f"Wrote run {stored.run.id} to {output}.")
