"""`serve`."""

from typing import TYPE_CHECKING

import click

from evalrun.cli.common import in_workspace, say

if TYPE_CHECKING:
    from evalrun.api.workspace import Workspace


@click.command()
@in_workspace
@click.option(
    "--host", default="127.0.0.1", help="The address to bind. Any but loopback needs a token."
)
@click.option("--port", type=click.IntRange(0, 65535), default=20128, help="Default 20128.")
@click.option(
    "--token", envvar="EVALRUN_TOKEN", help="Require this bearer token. Default: EVALRUN_TOKEN."
)
@click.option(
    "--allow-host",
    "allowed",
    metavar="NAME",
    multiple=True,
    help="Also answer to this host name, as behind a proxy. Repeatable.",
)
def serve(
    workspace: "Workspace", host: str, port: int, token: str | None, allowed: tuple[str, ...]
) -> None:
    """Serve the viewer and OmniRoute's eval routes, on the same store as the commands."""
    from evalrun.core.errors import missing_extra

    try:
        from evalrun.server.app import serve as serve_until_stopped
    except ModuleNotFoundError:
        raise missing_extra("evalrun serve", "server") from None

    serve_until_stopped(workspace, host, port, token, allowed, say)
