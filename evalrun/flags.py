"""The flags and the output that commands share."""

import errno
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from datetime import UTC, datetime, timedelta
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

import click

from evalrun.core.options import FLAGS, Calling, Selecting

if TYPE_CHECKING:
    from evalrun.api.workspace import Workspace
    from evalrun.core.results import Run
    from evalrun.engine.session import Observer


Command = TypeVar("Command", bound=Callable[..., Any])

_WRITE_SIZE = 1 << 16

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def whole_number(least: int, most: int = 1_000_000_000) -> Callable[[Any], int]:
    """A flag's type. click's IntRange would print the range in every line of help."""

    def read(value: Any) -> int:
        number: int = click.INT(value)
        if not least <= number <= most:
            raise click.BadParameter(f"it must be from {least} to {most:,}")
        return number

    return read


_SECTIONS = {
    "What to run": {*Selecting.__annotations__, "shard", "resume", "run", "asks"},
    "What to compare with": {"against", "baseline"},
    "How to run it": {*Calling.__annotations__, "dry_run", "early_stop", "detach", "label"},
    "Output": {"quiet", "watch", "junit", "markdown", "html", "output", "format"},
}


class RunCommand(click.Command):
    """Has so many options that its help groups them."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {t: [] for t in (*_SECTIONS, "Other options")}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                titles = (title for title, names in _SECTIONS.items() if parameter.name in names)
                sections[next(titles, "Other options")].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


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
        help="The store of runs. Default: EVALRUN_DB, else .evalrun/runs.db beside the evalfile.",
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


def command_suffix(workspace: "Workspace", run: "Run | None" = None) -> str:
    """What ends a suggested command, so that it reaches the same project.

    The evalfiles of a folder share a store, so a command about a `run` names the run's own.
    """
    flags = dict(zip(workspace.flags[::2], workspace.flags[1::2], strict=True))
    if run:
        from pathlib import Path

        # By its name alone, as the folder may have been moved or copied since.
        own = workspace.root / Path(run.evalfile).name
        if own != workspace.evalfile and own.is_file():
            flags["-f"] = own.name if own.parent == Path.cwd() else str(own)
    return "".join(f" {flag} {shell_word(value)}" for flag, value in flags.items())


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


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Also what child processes and compiled libraries print."""
    kept = divert_stdout()
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        if kept is not None:
            _flush()
            os.dup2(kept, 1)
            os.close(kept)


def divert_stdout() -> int | None:
    """Returns the real one, or None when a stream is closed."""
    _flush()
    try:
        kept = os.dup(1)
        os.dup2(2, 1)
    except OSError:
        return None
    return kept


def _flush() -> None:
    with suppress(OSError, ValueError):
        if sys.__stdout__:
            sys.__stdout__.flush()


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


def run_options(*names: str) -> Callable[[Command], Command]:
    """The flags of these options, as core/options.py declares them."""

    def option(name: str) -> Callable[[Any], Any]:
        flag = FLAGS[name]
        takes: dict[str, Any] = {"type": flag.read, "metavar": flag.metavar}
        return click.option(
            *flag.spelling.split(),
            name,
            multiple=flag.repeatable,
            help=flag.help,
            **(takes if flag.metavar else {"is_flag": True}),
        )

    return options(*map(option, names))


quiet = click.option(
    "-q", "--quiet", is_flag=True, help="Print only what is wrong, and the verdict."
)
running = options(
    click.argument("suites", nargs=-1, metavar="[SUITE]..."),
    run_options(*FLAGS),
    click.option(
        "--dry-run", is_flag=True, help="Count the results, calls and cost, and call nothing."
    ),
    quiet,
)
calling = run_options(*Calling.__annotations__)
judging = run_options("judge", "budget", "cache")


def moment(_: click.Context, parameter: click.Parameter, text: str | None) -> datetime | None:
    """An age such as 7d, or an ISO date or time, local unless it names a zone."""
    if text is None:
        return None
    try:
        if age := re.fullmatch(r"(\d+(?:\.\d+)?)([smhdw])", text):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: float(age[1])})
        given = datetime.fromisoformat(text)
        # "Until the 5th" takes in the 5th.
        whole_day = parameter.name == "until" and len(text) <= len("2000-01-01")
        return (given + timedelta(days=whole_day)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise click.BadParameter("write a date such as 2027-01-31, or an age such as 7d") from None
