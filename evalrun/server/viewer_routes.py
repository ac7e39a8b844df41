"""The viewer's page, and the documents that it asks for."""

from collections.abc import Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from evalrun.api import viewing
from evalrun.api.history import report_of
from evalrun.core.codec import encode
from evalrun.core.errors import UsageError
from evalrun.core.results import Run

MOST_RUNS_LISTED = 200
_LARGEST_NUMBER = 10**12
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def _page(request: Request) -> Response:
    # The rest of the policy is in the page itself, where this directive would be ignored.
    headers = _HEADERS | {"Content-Security-Policy": "frame-ancestors 'none'"}
    return HTMLResponse(viewing.served_page(), headers=headers)


def _document(path: str, make: Callable[..., Any], query: str = "") -> Route:
    """`make` gets the workspace, then the path's parameters: runs as stored, and numbers.

    Last comes the `query` parameter, for text that a path cannot hold, such as a label with a /.
    """

    def endpoint(request: Request) -> Response:
        values = request.path_params.values()
        if any(isinstance(value, int) and value > _LARGEST_NUMBER for value in values):
            raise UsageError("a number in the path is too large")
        with request.app.state.project.open() as workspace:
            found = [workspace.store.get(v) if isinstance(v, str) else v for v in values]
            found += [request.query_params.get(query, "")] if query else []
            body = make(workspace, *found)
        body = body if isinstance(body, bytes) else encode(body)
        return Response(body, media_type="application/json", headers=_HEADERS)

    return Route(f"/api/viewer/{path}", endpoint)


def routes(command_suffix: Callable[[Run], str]) -> list[Route]:
    return [
        Route("/", _page),
        _document("runs", lambda workspace: viewing.listed_runs(workspace, MOST_RUNS_LISTED)),
        _document("find", viewing.find, query="ref"),
        _document(
            "runs/{run}",
            lambda workspace, run: viewing.served_overview(workspace, run, command_suffix(run.run)),
        ),
        _document("runs/{run}/grid", lambda _, run: b"".join(viewing.grid_of(run))),
        _document("runs/{run}/cases/{suite:int}/{block:int}", viewing.block_of),
        _document("runs/{run}/causes", lambda _, run: viewing.causes_of(run)),
        _document(
            "runs/{run}/trends",
            lambda workspace, run: viewing.trends_of(workspace, report_of(run), run),
        ),
        _document("runs/{run}/old", lambda _, run: viewing.compare_versions(run)),
        _document("runs/{run}/against/{other}", lambda _, *runs: viewing.compare_runs(*runs)),
        _document(
            "runs/{run}/targets/{a:int}/{b:int}", lambda _, *at: viewing.compare_targets(*at)
        ),
    ]
