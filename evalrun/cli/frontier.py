"""`frontier`."""

from typing import TYPE_CHECKING, Any

import click

from evalrun.cli.common import format_option, in_workspace, show

if TYPE_CHECKING:
    from evalrun.api.workspace import Workspace


def _yaml(text: str) -> Any:
    import yaml

    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        raise ValueError("this is not valid YAML; put a pattern in single quotes") from None


def _rate(text: str) -> float:
    try:
        rate = round(float(text[:-1]) / 100, 12) if text.endswith("%") else float(text)
    except ValueError:
        rate = -1
    if not 0 <= rate <= 1:
        raise ValueError(f"'{text}' is not a rate such as 90% or 0.9")
    return rate


@click.command()
@click.argument("ref", default="latest")
@in_workspace
@click.option("--suite", metavar="NAME", help="Only this suite.")
@click.option("--target", "targets", metavar="NAME", multiple=True, help="Only these targets.")
@click.option(
    "--accept",
    metavar="CHECK",
    type=_yaml,
    multiple=True,
    help="Also try cascades that accept by this check, such as '{json: true}'.",
)
@click.option(
    "--extract",
    metavar="RULE",
    type=_yaml,
    help="What votes compare, such as last_number. Default: each case's extract.",
)
@click.option(
    "--min-pass-rate",
    metavar="RATE",
    type=_rate,
    help="Choose the cheapest that reaches this rate, not the best.",
)
@click.option("--pick", metavar="NAME", help="Choose this row.")
@click.option("--all", "everything", is_flag=True, help="List dominated combos too.")
@format_option()
def frontier(workspace: "Workspace", everything: bool, format: str, **question: Any) -> None:
    """Weigh the targets of run REF (default: latest), and votes and cascades of them.

    Combos are simulated from the stored answers, so nothing is called. One half of the cases
    chooses, and the other half is reported.
    """
    from evalrun.api import frontier as api
    from evalrun.reports.frontier import render

    show(render(api.frontier(workspace, **question), format, everything=everything))
