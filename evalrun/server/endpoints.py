"""What every route shares: reading a request, answering it, and its OpenAPI description."""

import asyncio
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from evalrun.api.workspace import Workspace
from evalrun.core.codec import encode, well_formed
from evalrun.core.errors import Mistake, Place, StoreError, UsageError
from evalrun.core.version import __version__
from evalrun.server.queue import RunQueue

T = TypeVar("T")

MAX_BODY_BYTES = 16 * 1024 * 1024

_FIELD = re.compile(r"(.*?)(?: field `(.*?)`)?(?: - at `\$\.?(.*)`)?", re.DOTALL)

_REFUSAL = {
    "description": "The cause: as text, or for a 400 as a message with the fields at fault.",
    "content": {"application/json": {"schema": {"type": "object", "required": ["error"]}}},
}


class Call(msgspec.Struct, frozen=True):
    """One request, for a handler that runs in a thread."""

    workspace: Workspace
    queue: RunQueue
    id: str  # From the path.
    query: Mapping[str, str]
    data: bytes

    def body(self, shape: type[T]) -> T:
        try:
            parsed = json.loads(self.data)
        except (ValueError, RecursionError) as error:
            raise bad("body", f"it is not JSON: {error}") from None
        try:
            return msgspec.convert(msgspec.json.decode(encode(parsed)), shape)
        except RecursionError:
            raise bad("body", "it is nested too deeply") from None
        except msgspec.ValidationError as error:
            found = _FIELD.fullmatch(str(error))
            field = ".".join(filter(None, [found[3], found[2]])) if found else ""
            raise bad(field or "body", str(error).partition(" - at `")[0]) from None

    def number(self, name: str, default: int, least: int, most: int) -> int:
        text = self.query.get(name) or str(default)
        if not re.fullmatch(r"[0-9]{1,12}", text) or int(text) < least:
            raise bad(name, f"it must be a whole number from {least}")
        return min(int(text), most)


class Later(msgspec.Struct, frozen=True):
    """A handler's answer that must wait for runs to end, without holding a thread."""

    run_ids: list[str]
    then: Callable[[Call], object]


class Operation(msgspec.Struct, frozen=True):
    """One method on one path. The router and the OpenAPI description both come from these."""

    method: str
    path: str
    handler: Callable[[Call], object]  # Its docstring describes it.
    replies: tuple[type, ...]
    body: Any = None
    query: tuple[str, ...] = ()
    status: int = 200


def bad(field: str, message: str) -> UsageError:
    return UsageError(message, Place(field))


async def answer(request: Request, operation: Operation) -> Response:
    data = await _read(request)
    queue: RunQueue = request.app.state.queue

    def handle(handler: Callable[[Call], object]) -> object:
        with request.app.state.project.open() as workspace:
            name = well_formed(request.path_params.get("id", ""))
            return handler(Call(workspace, queue, name, request.query_params, data))

    reply = await run_in_threadpool(handle, operation.handler)
    if isinstance(reply, Later):
        while any(run_id in queue for run_id in reply.run_ids):
            await asyncio.sleep(0.02)
        reply = await run_in_threadpool(handle, reply.then)
    return _json(reply, operation.status)


def refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, StoreError):
        return _json({"error": error.mistakes[0].message}, 503)
    if isinstance(error, UsageError):
        details = [_detail(mistake) for mistake in error.mistakes[:100]]
        return _json({"error": {"message": "Invalid request", "details": details}}, 400)
    return _json({"error": "a bug in evalrun; the server's log has the details"}, 500)


def _detail(mistake: Mistake) -> dict[str, str]:
    message = "; ".join(filter(None, [mistake.message, mistake.hint]))
    return {"field": str(mistake.place or "") or "body", "message": message}


async def _read(request: Request) -> bytes:
    data = bytearray()
    too_large = HTTPException(413, f"the body is over {MAX_BODY_BYTES >> 20} MB")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    try:
        async for chunk in request.stream():
            data += chunk
            if len(data) > MAX_BODY_BYTES:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short") from None
    return bytes(data)


def _json(value: object, status: int, headers: Mapping[str, str] | None = None) -> Response:
    safe = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store", **(headers or {})}
    return Response(encode(value), status, safe, "application/json")


def describe(operations: Sequence[Operation]) -> dict[str, Any]:
    shapes = [*{s: None for each in operations for s in (*each.replies, each.body) if s}]
    references, components = msgspec.json.schema_components(
        shapes, ref_template="#/components/schemas/{name}"
    )
    schemas = dict(zip(shapes, references, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for each in operations:
        parameters = [{"name": "id", "in": "path", "required": True}] if "{id}" in each.path else []
        parameters += [{"name": name, "in": "query"} for name in each.query]
        reply = _json_content({"anyOf": [schemas[shape] for shape in each.replies]})
        described = paths.setdefault(each.path, {})[each.method.lower()] = {
            "summary": each.handler.__doc__,
            "parameters": [p | {"schema": {"type": "string"}} for p in parameters],
            "responses": {str(each.status): {"description": "Done.", **reply}, "4XX": _REFUSAL},
        }
        if each.body:
            described["requestBody"] = {"required": True, **_json_content(schemas[each.body])}
    return {
        "openapi": "3.1.0",
        "info": {"title": "evalrun", "version": __version__},
        "paths": paths,
        "security": [{}, {"token": []}],
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _json_content(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
