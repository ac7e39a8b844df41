"""`check`, `run` and `regrade`."""

from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar, cast

import click

from evalrun import flags
from evalrun.cli import report_files
from evalrun.flags import command_suffix, format_option, in_workspace, progress, say, show

if TYPE_CHECKING:
    from evalrun.analysis.records import Forecast, Report
    from evalrun.api.workspace import Workspace
    from evalrun.core.options import RunOptions
    from evalrun.engine.session import Observer
    from evalrun.store import StoredRun


T = TypeVar("T")


@click.command(cls=report_files.Command)
@in_workspace
@flags.running
@click.option("--run", metavar="REF", help="Gate this stored run, in place of making one.")
@click.option(
    "--against",
    metavar="GITREF|@TARGET",
    help="Compare with the app as it is at the merge base with GITREF, or with another declared "
    "target, asked side by side. It needs no baseline.",
)
@click.option("--baseline", metavar="REF", help="Compare with this, not the evalfile's baseline.")
@click.option("--early-stop", is_flag=True, help="Stop as soon as the verdict is settled.")
@report_files.options
@format_option()
def check(
    workspace: "Workspace",
    run: str | None,
    baseline: str | None,
    against: str | None,
    early_stop: bool,
    **given: Any,
) -> None:
    """Run SUITEs (default: all), store the run and apply the gates.

    Exits 0 when every gate holds, 1 when one fails, 2 on wrong input, and 3 when errors leave
    the verdict open.
    """
    from evalrun.api import gating

    refuse_dry_run_of(run, given["dry_run"])
    output, options = _split(
        workspace, given, lambda options: gating.dry_run(workspace, options, baseline, against)
    )
    report, stored = attend(
        workspace,
        lambda observer: gating.check(
            workspace,
            options,
            observer,
            baseline=baseline,
            against=against,
            early_stop=early_stop,
            run=run,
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

    if given["dry_run"] and (watch or detach):
        raise click.UsageError("--dry-run runs nothing: it cannot go with --watch or --detach")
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
            from evalrun.reports.wording import resume_command

            command = resume_command(resumed_by, workspace.launched, command_suffix(workspace))
            say(f"Interrupted. What arrived is stored; go on with: {command}")
        raise


def refuse_dry_run_of(run: str | None, dry_run: bool) -> None:
    if run and dry_run:
        raise click.UsageError("--dry-run counts the calls of a new run: it cannot go with --run")


def forecast_and_exit(forecasting: Coroutine[Any, Any, "Forecast"], format: str) -> None:
    from evalrun.api.workspace import run_blocking
    from evalrun.reports import listings

    with progress(quiet=True):
        found = run_blocking(forecasting)
    show(listings.render_forecast(found, format))
    raise SystemExit(0)


def _split(
    workspace: "Workspace",
    given: dict[str, Any],
    forecast: Callable[["RunOptions"], Coroutine[Any, Any, "Forecast"]] | None = None,
) -> tuple[dict[str, Any], "RunOptions"]:
    """The flags that shape the output, and those that shape the run. --dry-run ends here."""
    output = {name: given.pop(name) for name in ("format", "quiet", *report_files.NAMES)}
    dry_run = given.pop("dry_run", False)
    options = cast("RunOptions", given)
    if dry_run:
        from evalrun.api import running

        if files := [f"--{name}" for name in report_files.NAMES if output[name]]:
            raise click.UsageError(f"--dry-run runs nothing, so {files[0]} would not be written")

        forecasting = forecast(options) if forecast else running.dry_run(workspace, options)
        forecast_and_exit(forecasting, output["format"])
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
