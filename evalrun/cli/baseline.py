"""`baseline save`, `update` and `accept`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

import click

from evalrun import flags
from evalrun.cli.running import attend, forecast_and_exit, refuse_dry_run_of
from evalrun.flags import Command, command_suffix, format_option, in_workspace, say, show

if TYPE_CHECKING:
    from evalrun.api.baselines import SavedBaseline
    from evalrun.api.workspace import Workspace
    from evalrun.core.options import RunOptions


_MOST_WORSE = 20


@click.group()
def baseline() -> None:
    """Keep the baseline file that `check` compares against."""


def _writing(command: Command) -> Command:
    asks = click.option(
        "--asks", metavar="N", type=int, help="Ask each case N times. Default: by the suite's size."
    )
    output = click.option(
        "-o",
        "--output",
        metavar="FILE",
        type=click.Path(dir_okay=False),
        help="Write here, not to the evalfile's baseline.",
    )
    return asks(output(format_option("table", "json")(command)))


@baseline.command(cls=flags.RunCommand)
@in_workspace
@flags.running
@click.option("--run", metavar="REF", help="Start from this stored run.")
@_writing
def save(workspace: "Workspace", **given: Any) -> None:
    """Ask each case of SUITEs several times, and write how often it passed.

    What a filter leaves out stays in the file. Failing cases are fine, if some pass; on errors it
    writes nothing and exits 3.
    """
    _write(workspace, "save", **given)


@baseline.command(cls=flags.RunCommand)
@in_workspace
@flags.running
@_writing
def update(workspace: "Workspace", **given: Any) -> None:
    """Ask only the cases that are added, edited or regraded, and drop those that are gone.

    Every other line of the file stays as it is.
    """
    _write(workspace, "update", **given)


@baseline.command(cls=flags.RunCommand)
@click.argument("cases", metavar="CASE...", nargs=-1, required=True)
@in_workspace
@click.option("--suite", "suites", metavar="NAME", multiple=True, help="Only in this suite.")
@flags.run_options("targets", "judge", "label")
@flags.calling
@flags.quiet
@_writing
def accept(workspace: "Workspace", **given: Any) -> None:
    """Accept an intended regression: record how each CASE does now."""
    _write(workspace, "accept", **given)


def _write(
    workspace: "Workspace",
    command: str,
    *,
    output: str | None,
    asks: int | None,
    quiet: bool,
    format: str,
    run: str | None = None,
    dry_run: bool = False,
    **given: Any,
) -> None:
    from evalrun.api import baselines
    from evalrun.core.text import plural
    from evalrun.reports import check, literal, tables
    from evalrun.reports.formats import plain

    options = cast("RunOptions", given)
    refuse_dry_run_of(run, dry_run)
    if dry_run:
        forecast_and_exit(baselines.dry_run(workspace, options, output, asks, command), format)
    again = f"baseline {'save' if command == 'accept' else command}"
    again += f" --asks {asks}" if asks else ""
    saved, stored = attend(
        workspace,
        lambda observer: baselines.save_baseline(
            workspace, options, observer, run=run, output=output, asks=asks, command=command
        ),
        resumed_by=None if run else again,
        quiet=quiet,
    )
    suffix = command_suffix(workspace)
    if format == "json":
        fields = {name: value for name, value in plain(saved).items() if name != "report"}
        show(literal.json_document(check.as_json(saved.report) | {"baseline": fields}))
    else:
        if saved.worse:
            show(tables.paragraphs([map(literal.line, _worse(saved))]))
        if stored and (saved.unfinished or not quiet):
            gap = ["\n"] if saved.worse else []
            show([*gap, *tables.paragraphs(check.sections(saved.report, stored, suffix)), "\n"])
    if saved.unfinished:
        say(f"NOT SAVED: errors or a stop left {plural(saved.unfinished, 'case')} unsettled.")
        if not run:
            say(f"Go on with: evalrun {again} --resume {saved.report.run.id}{suffix}")
        raise SystemExit(3)
    if format == "table":
        show([literal.line(_summary(saved, command, asked=stored is not None)) + "\n"])
    if saved.attributes:
        say(f"Added a line to {saved.attributes}, so that git merges the baseline. Commit it too.")
    if not saved.declared:
        say("For `check` to use it, name it under `baseline:` in the evalfile, or pass --baseline.")


def _worse(saved: "SavedBaseline") -> Iterator[str]:
    from evalrun.reports.findings import both_sides

    yield "Worse than the baseline had them, and now recorded so:"
    for each in saved.worse[:_MOST_WORSE]:
        yield f"  {each.suite} / {each.case} on {each.target}: {both_sides(each)}"
    if len(saved.worse) > _MOST_WORSE:
        yield f"  ... and {len(saved.worse) - _MOST_WORSE:,} more"


def _summary(saved: "SavedBaseline", command: str, *, asked: bool) -> str:
    from evalrun.core.text import plural

    if not (asked or saved.dropped):
        return f"{saved.file} is up to date."
    counts = [f"{saved.stable:,} stable, {saved.flaky:,} flaky, {saved.failing:,} failing"] * asked
    if asked and command != "save":  # Or the counts would read as those of the whole file.
        cases = plural(saved.stable + saved.flaky + saved.failing, "case")
        counts = [f"{cases} asked ({counts[0]})"]
    counts += [f"{saved.dropped:,} dropped"] if saved.dropped else []
    return f"Saved {saved.file}: {', '.join(counts)}. Commit it."
