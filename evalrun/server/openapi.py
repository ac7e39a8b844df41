"""The OpenAPI description, made from the same operations and shapes that answer requests."""

from collections.abc import Sequence
from typing import Any

import msgspec

from evalrun.core.version import __version__
from evalrun.server.endpoints import Operation

_REFUSAL = {
    "description": "The cause: as text, or for a 400 as a message with the fields at fault.",
    "content": {"application/json": {"schema": {"type": "object", "required": ["error"]}}},
}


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
        reply = _json({"anyOf": [schemas[shape] for shape in each.replies]})
        described = paths.setdefault(each.path, {})[each.method.lower()] = {
            "summary": each.handler.__doc__,
            "parameters": [p | {"schema": {"type": "string"}} for p in parameters],
            "responses": {str(each.status): {"description": "Done.", **reply}, "4XX": _REFUSAL},
        }
        if each.body:
            described["requestBody"] = {"required": True, **_json(schemas[each.body])}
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


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
