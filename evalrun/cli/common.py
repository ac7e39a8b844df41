"""The options and the output that commands share."""

import errno
import os
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

import click

from evalrun.cli.process import stdout_to_stderr

if TYPE_CHECKING:
    from evalrun.api.workspace import Workspace
    from evalrun.engine.session import Observer

Command = TypeVar("Command", bound=Callable[..., Any])

MOST = 1_000_000_000  # Of anything that a flag counts.
_WRITE_SIZE = 1 << 16


def options(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def format_option(*formats: str) -> Callable[[Command], Command]:
    choices = click.Choice(formats or ("table", "json", "csv", "markdown"))
    return click.option("--format", type=choices, default="table", help="How to print it.")


evalfile_option = click.option(
    "-f",
    "--evalfile",
    metavar="FILE_OR_DIR",
    type=click.Path(),
    help="The evalfile. Default: the nearest one upward.",
)


def in_workspace(command: Callable[..., None]) -> Callable[..., None]:
    """Add -f and --db, and pass the command the Workspace that they name."""

    @evalfile_option
    @click.option(
        "--db",
        metavar="FILE",
        type=click.Path(),
        help="The store. Default: EVALRUN_DB, else .evalrun/runs.db beside the evalfile.",
    )
    @wraps(command)
    def with_workspace(evalfile: str | None, db: str | None, **arguments: Any) -> None:
        from evalrun.api.workspace import Workspace

        with Workspace(evalfile, db) as workspace:
            command(workspace, **arguments)

    return with_workspace


def shell_word(text: str) -> str:
    """One argument of a suggested command. cmd.exe knows no single quotes."""
    if sys.platform == "win32":
        from subprocess import list2cmdline

        return list2cmdline([text])
    return shlex.quote(text)


def command_suffix(workspace: "Workspace") -> str:
    """What ends a suggested command, so that it reaches the same project."""
    return "".join(f" {shell_word(flag)}" for flag in workspace.flags)


@contextmanager
def progress(*, quiet: bool = False, watch: bool = False) -> Iterator["Observer"]:
    """Show progress on stderr, where what the user's code prints goes too: stdout is for data."""
    from evalrun.engine.session import Unobserved
    from evalrun.reports.progress import Progress

    with stdout_to_stderr():
        if quiet:
            yield Unobserved()
        else:
            with Progress(sys.stderr, log_after=0.5 if watch else 5.0) as shown:
                yield shown


def show(chunks: Iterable[str]) -> None:
    """Print a report. A reader that leaves early, as `head` does, changes no exit code."""
    from evalrun.core.errors import UsageError

    color = False if os.getenv("NO_COLOR") else True if os.getenv("FORCE_COLOR") else None
    batch: list[str] = []
    size = 0
    try:
        for chunk in chunks:
            batch.append(chunk)
            if (size := size + len(chunk)) > _WRITE_SIZE:
                click.echo("".join(batch), nl=False, color=color)
                batch, size = [], 0
        click.echo("".join(batch), nl=False, color=color)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows gives the second.
            raise UsageError(f"cannot write the output: {error.strerror}") from None


def say(text: str) -> None:
    """A line for people, on stderr."""
    from evalrun.reports.literal import line

    click.echo(line(text), err=True)
