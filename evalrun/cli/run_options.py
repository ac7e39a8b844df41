"""The flags that `check`, `run` and `baseline save` share."""

import re
from typing import Any

import click

from evalrun.cli.common import options


def _shard(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)):
        raise click.BadParameter("write it as K/N, such as 2/4")
    return int(found[1]), int(found[2])


def _many(flag: str, name: str, metavar: str, help: str) -> Any:
    return click.option(flag, name, metavar=metavar, multiple=True, help=help)


judge = click.option(
    "--judge", metavar="MODEL", help="Judge with this, in place of the evalfile's judge."
)
label = click.option("--label", metavar="NAME", help="A name for the run, usable as a REF.")
quiet = click.option(
    "-q", "--quiet", is_flag=True, help="Print only what is wrong, and the verdict."
)
cache = click.option("--cache", is_flag=True, help="Reuse answers that were paid for before.")

selecting = options(
    click.argument("suites", nargs=-1, metavar="[SUITE]..."),
    _many("--target", "targets", "NAME", "Only this declared target. Repeatable."),
    click.option(
        "-m",
        "--model",
        "models",
        metavar="MODEL",
        multiple=True,
        help="Test this in place of the declared targets: provider:model, echo, or a name at "
        "OPENAI_BASE_URL. Repeatable.",
    ),
    _many(
        "--combo", "combos", "NAME", "Test this combo: a declared one, else an OmniRoute gateway's."
    ),
    click.option(
        "--outputs",
        metavar="FILE",
        type=click.Path(),
        help="Grade these answers, by case id, in place of calling a target.",
    ),
    judge,
    _many("--tag", "tags", "TAG", "Only cases with this tag. Repeatable."),
    _many("--case", "cases", "ID", "Only this case. Repeatable."),
    click.option(
        "--sample",
        metavar="N",
        type=click.IntRange(1),
        help="Only N cases of each suite, the same ones every time.",
    ),
    click.option(
        "--changed", metavar="GITREF", help="Only suites whose files changed since GITREF."
    ),
    click.option(
        "--repeats", metavar="N", type=click.IntRange(1, 1000), help="Ask each case N times."
    ),
)

calling = options(
    click.option(
        "--concurrency",
        metavar="N",
        type=int,
        help="At most N calls at once to each endpoint. Default: adapt to the server.",
    ),
    cache,
    click.option("--offline", is_flag=True, help="Use stored answers only, and call nothing."),
    click.option(
        "--budget", metavar="USD", type=float, help="Stop before spending more than this."
    ),
    click.option(
        "--dask",
        metavar="ADDRESS",
        help="Run Python targets and checks on this Dask cluster, or on a `local` one.",
    ),
)

running = options(
    selecting,
    calling,
    label,
    click.option(
        "--resume", metavar="REF", help="Finish this run: ask only for what is missing or errored."
    ),
    click.option(
        "--shard", metavar="K/N", callback=_shard, help="Run only the Kth of N equal parts."
    ),
    click.option(
        "--dry-run", is_flag=True, help="Count the results, calls and cost, and call nothing."
    ),
    quiet,
)
