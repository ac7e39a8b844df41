"""`check`, `run`, `regrade` and `baseline`."""

from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar, cast

import click

from evalrun import flags
from evalrun.cli import report_files
from evalrun.flags import command_suffix, format_option, in_workspace, progress, say, show

if TYPE_CHECKING:
    from evalrun.analysis.records import Report
    from evalrun.api.workspace import Workspace
    from evalrun.core.options import RunOptions
    from evalrun.engine.session import Observer
    from evalrun.store import StoredRun


T = TypeVar("T")


@click.command(cls=report_files.Command)
@in_workspace
@flags.running
@click.option("--run", metavar="REF", help="Gate this stored run, in place of making one.")
@click.option("--baseline", metavar="REF", help="Compare with this, not the evalfile's baseline.")
@click.option("--early-stop", is_flag=True, help="Stop as soon as the verdict is settled.")
@report_files.options
@format_option()
def check(
    workspace: "Workspace",
    run: str | None,
    baseline: str | None,
    early_stop: bool,
    **given: Any,
) -> None:
    """Run SUITEs (default: all), store the run and apply the gates.

    Exits 0 when every gate holds, 1 when one fails, 2 on wrong input, and 3 when errors leave
    the verdict open.
    """
    from evalrun.api import gating

    refuse_dry_run_of(run, given["dry_run"])
    output, options = _split(workspace, given)
    report, stored = attend(
        workspace,
        lambda observer: gating.check(
            workspace, options, observer, baseline=baseline, early_stop=early_stop, run=run
        ),
        resumed_by=None if run else "check",
        quiet=output["quiet"],
    )
    _conclude(workspace, report, stored, output)


@click.command(cls=report_files.Command)
@in_workspace
@flags.running
@click.option("--watch", is_flag=True, help="Show progress from the start, and wait for the end.")
@click.option("--detach", is_flag=True, help="Run in the background, and print the run's id.")
@report_files.options
@format_option()
def run(workspace: "Workspace", watch: bool, detach: bool, **given: Any) -> None:
    """Run SUITEs (default: all) and store the results, with no gates.

    A SUITE is declared, built in or stored, or is a suite file. Exits 0 when every result got a
    grade, else 3.
    """
    from evalrun.api import running

    output, options = _split(workspace, given)
    if not detach:
        report, stored = attend(
            workspace,
            lambda observer: running.run(workspace, options, observer),
            resumed_by="run",
            quiet=output["quiet"],
            watch=watch,
        )
        _conclude(workspace, report, stored, output)

    from evalrun.api import history
    from evalrun.api.detaching import detach as start_detached
    from evalrun.reports.literal import json_document

    if not watch and any(output[name] for name in report_files.NAMES):
        raise click.UsageError("a detached run writes no report files: add --watch, or use `get`")
    with progress(quiet=output["quiet"], watch=watch) as observer:
        run_id = start_detached(workspace, options)
        if watch:
            stored = history.follow(workspace, run_id, observer)
    if watch:
        _conclude(workspace, history.report_of(stored), stored, output)
    started = {"run": {"id": run_id, "status": workspace.store.get(run_id).run.status}}
    show(json_document(started) if output["format"] == "json" else [f"{run_id}\n"])
    say(f"Follow it with: evalrun get {run_id} --watch{command_suffix(workspace)}")


@click.command(cls=report_files.Command)
@click.argument("ref")
@in_workspace
@flags.run_options("judge", "label")
@flags.calling
@flags.quiet
@report_files.options
@format_option()
def regrade(workspace: "Workspace", ref: str, **given: Any) -> None:
    """Apply today's checks to the answers of run REF, as a new run. No target is called.

    Gate the new run with `evalrun check --run latest`.
    """
    from evalrun.api import running

    output, options = _split(workspace, given)
    report, stored = attend(
        workspace,
        lambda observer: running.regrade(workspace, ref, options, observer),
        resumed_by=None,
        quiet=output["quiet"],
    )
    _conclude(workspace, report, stored, output)


def attend(
    workspace: "Workspace",
    work: Callable[["Observer"], Coroutine[Any, Any, T]],
    *,
    resumed_by: str | None,
    quiet: bool,
    watch: bool = False,
) -> T:
    """Do a run with its progress shown; after Ctrl-C, say how to go on."""
    from evalrun.api.workspace import run_blocking

    try:
        with progress(quiet=quiet, watch=watch) as observer:
            return run_blocking(work(observer))
    except KeyboardInterrupt:
        if resumed_by and workspace.launched:
            command = (
                f"evalrun {resumed_by} --resume {workspace.launched}{command_suffix(workspace)}"
            )
            say(f"Interrupted. What arrived is stored; go on with: {command}")
        raise


def refuse_dry_run_of(run: str | None, dry_run: bool) -> None:
    if run and dry_run:
        raise click.UsageError("--dry-run counts the calls of a new run: it cannot go with --run")


def forecast_and_exit(workspace: "Workspace", options: "RunOptions", format: str) -> None:
    from evalrun.api import running
    from evalrun.api.workspace import run_blocking
    from evalrun.reports import listings

    with progress(quiet=True):
        found = run_blocking(running.dry_run(workspace, options))
    show(
        listings.render_forecast(found.results, found.calls, found.judge_calls, found.cost, format)
    )
    raise SystemExit(0)


def _split(workspace: "Workspace", given: dict[str, Any]) -> tuple[dict[str, Any], "RunOptions"]:
    """The flags that shape the output, and those that shape the run. --dry-run ends here."""
    output = {name: given.pop(name) for name in ("format", "quiet", *report_files.NAMES)}
    dry_run = given.pop("dry_run", False)
    options = cast("RunOptions", given)
    if dry_run:
        forecast_and_exit(workspace, options, output["format"])
    report_files.require_writable(output)
    return output, options


def _conclude(
    workspace: "Workspace", report: "Report", stored: "StoredRun", output: dict[str, Any]
) -> None:
    from evalrun.reports.check import render

    suffix = command_suffix(workspace)
    show(render(report, stored, output["format"], command_suffix=suffix, quiet=output["quiet"]))
    report_files.write(workspace, report, stored, output)
    report_files.tell_github(report, stored, suffix)
    raise SystemExit(report.exit_code)


@click.group()
def baseline() -> None:
    """Save the baseline that `check` compares against."""


@baseline.command()
@in_workspace
@flags.running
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
    from evalrun.reports.formats import plain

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
