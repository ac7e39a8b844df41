"""What OpenAI's two protocols share: embeddings, and the form of a schema."""

from typing import Any

from msgspec import Struct

from evalrun.core.calls import Answer, Request
from evalrun.providers.replies import count, shaped, usage_of
from evalrun.providers.wires.base import Json, Wire


class _Vector(Struct):
    embedding: tuple[float, ...]
    index: int = 0


class _Vectors(Struct):
    data: list[_Vector]
    model: str | None = None


class OpenAIWire(Wire):
    def embedding(self, request: Request) -> tuple[str, Json]:
        return "/embeddings", {**request.params, "model": request.model, "input": request.embed}

    def vectors(self, reply: Any) -> Answer:
        read = shaped(reply, _Vectors)
        return Answer(
            vectors=tuple(item.embedding for item in sorted(read.data, key=lambda v: v.index)),
            usage=usage_of(count(reply, "usage", "prompt_tokens"), 0),
            model=read.model or "",
        )


def named_schema(schema: Json) -> Json:
    return {"name": "reply", "schema": schema, "strict": _is_closed(schema)}


def _is_closed(schema: Any) -> bool:
    """Strict mode takes only objects that require all their properties and allow no others."""
    if isinstance(schema, list):
        return all(map(_is_closed, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object" and (
        schema.get("additionalProperties") is not False
        or set(schema.get("required", ())) != set(schema.get("properties", ()))
    ):
        return False
    return all(map(_is_closed, schema.values()))
