"""`lint`."""

from typing import TYPE_CHECKING

import click

from evalrun.cli import run_options
from evalrun.cli.common import format_option, in_workspace, progress, say, show

if TYPE_CHECKING:
    from evalrun.api.workspace import Workspace


@click.command()
@click.argument("suites", nargs=-1, metavar="[SUITE]...")
@in_workspace
@click.option("--with-judge", is_flag=True, help="Lint judged checks too, which calls the judges.")
@run_options.judge
@run_options.cache
@format_option()
def lint(
    workspace: "Workspace",
    suites: tuple[str, ...],
    with_judge: bool,
    judge: str | None,
    cache: bool,
    format: str,
) -> None:
    """Find cases that also pass on a worthless answer. Exit 1 if there are any.

    Each case is graded on an empty answer, an echo of its prompt, a refusal, and the answers to
    other cases. No model is called.
    """
    from evalrun.api import lint as api
    from evalrun.core.plan import Selection
    from evalrun.reports.lint import not_linted, render

    with progress(quiet=True):
        selection = Selection(suites=suites, judge=judge)
        found = api.lint(workspace, selection, with_judge=with_judge, cache=cache, notify=say)
    show(render(found, format))
    if format in ("json", "csv"):
        for text in not_linted(found):
            say(text)
    raise SystemExit(found.exit_code)
