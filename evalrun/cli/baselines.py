"""`baseline save`."""

from typing import TYPE_CHECKING, Any, cast

import click

from evalrun.cli import run_options
from evalrun.cli.common import command_suffix, format_option, in_workspace, say, show
from evalrun.cli.running import attend, forecast_and_exit, refuse_dry_run_of

if TYPE_CHECKING:
    from evalrun.api.options import RunOptions
    from evalrun.api.workspace import Workspace


@click.group()
def baseline() -> None:
    """Save the baseline that `check` compares against."""


@baseline.command()
@in_workspace
@run_options.running
@click.option("--run", metavar="REF", help="Start from this stored run.")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False),
    help="Write here, not to the evalfile's baseline.",
)
@format_option("table", "json")
def save(
    workspace: "Workspace",
    run: str | None,
    output: str | None,
    dry_run: bool,
    quiet: bool,
    format: str,
    **given: Any,
) -> None:
    """Run SUITEs, ask passing cases again until each is known stable or flaky, and write the file.

    What a filter leaves out stays in the file. Failing cases are fine; on errors it writes nothing
    and exits 3.
    """
    from evalrun.api.gating import save_baseline
    from evalrun.core.text import plural
    from evalrun.reports import check, literal, tables
    from evalrun.reports.plain import plain

    options = cast("RunOptions", given)
    refuse_dry_run_of(run, dry_run)
    if dry_run:
        forecast_and_exit(workspace, options, format)
    saved, stored = attend(
        workspace,
        lambda observer: save_baseline(workspace, options, observer, run=run, output=output),
        resumed_by=None if run else "baseline save",
        quiet=quiet,
    )
    suffix = command_suffix(workspace)
    if format == "json":
        fields = {name: value for name, value in plain(saved).items() if name != "report"}
        show(literal.json_document(check.as_json(saved.report) | {"baseline": fields}))
    elif saved.unfinished or not quiet:
        show([*tables.paragraphs(check.sections(saved.report, stored, suffix)), "\n"])
    if saved.unfinished:
        say(f"NOT SAVED: errors or a stop left {plural(saved.unfinished, 'case')} unsettled.")
        if not run:
            say(f"Go on with: evalrun baseline save --resume {stored.run.id}{suffix}")
        raise SystemExit(3)
    if format == "table":
        counts = f"{saved.stable:,} stable, {saved.flaky:,} flaky, {saved.failing:,} failing"
        show([literal.line(f"Saved {saved.file}: {counts}. Commit it.") + "\n"])
    if not saved.declared:
        say("For `check` to use it, name it under `baseline:` in the evalfile, or pass --baseline.")
