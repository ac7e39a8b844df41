"""`suites list`, `get`, `create` and `delete`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from evalrun.flags import (
    command_suffix,
    format_option,
    in_workspace,
    progress,
    say,
    shell_word,
    show,
)

if TYPE_CHECKING:
    from evalrun.api.suites import SuiteEntry
    from evalrun.api.workspace import Workspace


@click.group()
def suites() -> None:
    """List, show, store and delete suites."""


@suites.command("list")
@in_workspace
@format_option()
def list_suites(workspace: "Workspace", format: str) -> None:
    """List the declared, built-in and stored suites."""
    from evalrun.api import suites as api
    from evalrun.reports import listings as report

    with progress(quiet=True):
        found = api.list_suites(workspace)
    show(report.render_list([_fields(entry, "cases", "settings") for entry in found], format))


@suites.command()
@click.argument("suite")
@in_workspace
@format_option()
def get(workspace: "Workspace", suite: str, format: str) -> None:
    """Show the cases of SUITE."""
    from evalrun.api import suites as api
    from evalrun.reports import listings as report

    with progress(quiet=True):
        entry = api.get_suite(workspace, suite)
    show(report.render_suites(_fields(entry, "settings") | entry.settings, format))


@suites.command()
@in_workspace
@click.option(
    "--file",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A suite file, ours or OmniRoute's.",
)
@format_option("table", "json")
def create(workspace: "Workspace", file: Path, format: str) -> None:
    """Store a suite under its id (default: the file's name), in place of any with that id."""
    from evalrun.api import suites as api
    from evalrun.config import read_suite_file
    from evalrun.core.text import plural
    from evalrun.reports import literal

    with progress(quiet=True):
        entry = api.create_suite(workspace, read_suite_file(file))
    if format == "json":
        show(literal.json_document(_fields(entry, "settings") | entry.settings))
        return
    show([literal.line(f"Stored suite {entry.id} with {plural(entry.case_count, 'case')}."), "\n"])
    say(f"Run it with: evalrun run {shell_word(entry.id)}{command_suffix(workspace)}")


@suites.command()
@click.argument("suite")
@in_workspace
def delete(workspace: "Workspace", suite: str) -> None:
    """Remove a stored suite. Its past runs stay."""
    from evalrun.api import suites as api
    from evalrun.reports import literal

    api.delete_suite(workspace, suite)
    show([literal.line(f"Deleted suite {suite}."), "\n"])


def _fields(entry: "SuiteEntry", *without: str) -> dict[str, object]:
    return {name: getattr(entry, name) for name in entry.__struct_fields__ if name not in without}
