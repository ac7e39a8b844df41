"""Putting the server together, and running it."""

import socket
from collections.abc import Callable, Collection
from contextlib import closing
from functools import partial

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from evalrun.api.workspace import Workspace
from evalrun.core.errors import UsageError
from evalrun.core.results import Run
from evalrun.flags import command_suffix
from evalrun.server import endpoints, label_routes, run_routes, suite_routes, viewer_routes
from evalrun.server.endpoints import answer, refuse
from evalrun.server.guard import Guard, is_loopback
from evalrun.server.queue import Project, RunQueue

OPERATIONS = [*suite_routes.OPERATIONS, *run_routes.OPERATIONS, *label_routes.OPERATIONS]


def serve(
    workspace: Workspace,
    host: str,
    port: int,
    token: str | None,
    allowed_hosts: Collection[str],
    say: Callable[[str], None],
) -> None:
    """Answer requests until the process is told to stop."""
    exposed = not is_loopback(host)
    if (exposed or allowed_hosts) and not token:
        hint = "set EVALRUN_TOKEN to a long random text, which clients send as a bearer token"
        raise UsageError("serving beyond this machine needs a token", hint=hint)
    _ = workspace.writable_store  # A store that cannot be used is refused now.
    project = Project(workspace.evalfile, workspace.db)
    guard = Middleware(Guard, token or None, [host, *allowed_hosts], exposed)
    with _listen(host, port) as listener, closing(RunQueue(project, say)) as queue:
        app = Starlette(
            routes=_routes(partial(command_suffix, workspace)),
            middleware=[guard],
            exception_handlers=dict.fromkeys((HTTPException, UsageError, Exception), refuse),
        )
        app.state.project, app.state.queue = project, queue
        shown = f"[{host}]" if ":" in host else host
        say(f"Serving on http://{shown}:{listener.getsockname()[1]}")
        queue.open()
        # No access log: an address may hold the token.
        settings = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=2,
        )
        uvicorn.Server(settings).run([listener])


def _routes(suffix: Callable[[Run], str]) -> list[Route]:
    paths = dict.fromkeys(operation.path for operation in OPERATIONS)
    description = Route("/openapi.json", lambda _: JSONResponse(endpoints.describe(OPERATIONS)))
    return [*map(_route, paths), description, *viewer_routes.routes(suffix)]


def _route(path: str) -> Route:
    by_method = {each.method: each for each in OPERATIONS if each.path == path}

    async def endpoint(request: Request) -> Response:
        return await answer(
            request, by_method["GET" if request.method == "HEAD" else request.method]
        )

    return Route(path, endpoint, methods=list(by_method))


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except OSError as error:
        hint = "choose another with --port or --host"
        raise UsageError(f"cannot listen on {host}:{port}: {error.strerror}", hint=hint) from None
    # Connections inherit this; without it each reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
