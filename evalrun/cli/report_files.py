"""The reports that go to files and to the CI system, beside the one on stdout."""

import os
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalrun import flags

if TYPE_CHECKING:
    from evalrun.analysis.records import Report
    from evalrun.api.workspace import Workspace
    from evalrun.store import StoredRun

NAMES = ("junit", "markdown", "html")

_INPUT_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".csv", ".tsv", ".xlsx", ".py", ".db")
_FILE = click.Path(dir_okay=False, path_type=Path)

options = flags.options(
    click.option("--junit", type=_FILE, help="Also write a JUnit XML report."),
    click.option("--markdown", type=_FILE, help="Also write a report for a pull request."),
    click.option("--html", type=_FILE, help="Also write a self-contained page."),
)


class Command(flags.RunCommand):
    """Removes the earlier reports first, so that however it ends, none shows an old verdict."""

    flags = tuple(f"--{name}" for name in NAMES)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Read from the words themselves, as a mistake in another flag ends the parsing.
        words = [part for arg in args for part in (arg.split("=", 1) if arg[:2] == "--" else [arg])]
        if not (ctx.resilient_parsing or {"--dry-run", "--help", "-h"} & set(words)):
            for flag, name in pairwise(words):
                if flag in self.flags:
                    remove(Path(name))
        return super().parse_args(ctx, args)


class PageCommand(Command):
    flags = ("-o", "--output")
    format_options = click.Command.format_options  # It has few.


def remove(path: Path) -> None:
    from evalrun.core.errors import UsageError

    # /dev/stdout may lead to a file, which is the shell's.
    is_stream = path.absolute().parts[1:2] in (("dev",), ("proc",)) and "shm" not in path.parts
    try:
        if os.path.isfile(path) and not is_stream and path.suffix.lower() not in _INPUT_SUFFIXES:  # noqa: PTH113
            path.resolve().unlink()
    except OSError as error:
        raise UsageError(f"cannot replace {path}: {error.strerror}") from None


def refuse_input(path: Path, flag: str) -> None:
    """As when the report's name is left out before that of a suite file."""
    from evalrun.core.errors import UsageError

    if path.suffix.lower() in _INPUT_SUFFIXES and path.is_file():
        hint = f"{flag} takes the name of the report to write"
        raise UsageError(f"the report would replace {path}", hint=hint)


def require_writable(files: dict[str, Any]) -> None:
    from evalrun.core.errors import UsageError
    from evalrun.core.files import require_writable as require

    taken: dict[Path, str] = {}
    for name in filter(files.get, NAMES):
        path = files[name]
        require(path)
        refuse_input(path, f"--{name}")
        is_stream = path.exists() and not path.is_file()
        if not is_stream and (other := taken.setdefault(path.resolve(), name)) != name:
            raise UsageError(f"--{other} and --{name} name the same file")


def write(
    workspace: "Workspace", report: "Report", stored: "StoredRun", files: dict[str, Any]
) -> None:
    from evalrun.core.files import write_file

    if files["junit"]:
        from evalrun.reports import junit

        write_file(files["junit"], junit.render(report, stored))
    suffix = flags.command_suffix(workspace, stored.run)
    if files["markdown"]:
        from evalrun.reports import markdown

        write_file(files["markdown"], markdown.render(report, stored, command_suffix=suffix))
    if files["html"]:
        from evalrun.api.viewing import page

        write_file(files["html"], page(workspace, report, stored, command_suffix=suffix))


def tell_github(report: "Report", stored: "StoredRun", suffix: str) -> None:
    if os.getenv("GITHUB_ACTIONS") != "true":
        return
    from evalrun.reports import github, markdown

    # The runner reads commands from both streams, and stdout may be carrying JSON.
    click.echo("".join(github.annotations(report, stored)), nl=False, err=True)
    if summary := os.getenv("GITHUB_STEP_SUMMARY"):
        try:
            with Path(summary).open("a", encoding="utf-8", errors="replace") as file:
                file.writelines(markdown.render(report, stored, command_suffix=suffix))
        except OSError as error:
            flags.say(f"warning: cannot write the step summary: {error.strerror}")
