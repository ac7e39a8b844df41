"""Gemini and Messages as Vertex AI serves them."""

from typing import Any
from urllib.parse import quote

from msgspec import Struct

from evalrun.core.calls import Answer, Request
from evalrun.providers.replies import at, count, shaped, usage_of
from evalrun.providers.wires.base import Json
from evalrun.providers.wires.gemini import Gemini
from evalrun.providers.wires.messages import Messages


class _Predictions(Struct):
    predictions: list[Json]


class VertexGemini(Gemini):
    def embedding(self, request: Request) -> tuple[str, Json]:
        route, body = super().embedding(request)
        asks = body["requests"]
        config = {key: value for key, value in asks[0].items() if key not in ("model", "content")}
        if "gemini" in request.model:
            extra = {"embedContentConfig": config} if config else {}
            return route, {"requests": [{"content": ask["content"], **extra} for ask in asks]}
        task = {"task_type": config.pop("taskType")} if "taskType" in config else {}
        body = {"instances": [{"content": text, **task} for text in request.embed]}
        return route.replace(":batchEmbedContents", ":predict"), body | {"parameters": config}

    def vectors(self, reply: Any) -> Answer:
        if at(reply, "predictions") is None:
            return super().vectors(reply)
        found = [each.get("embeddings") for each in shaped(reply, _Predictions).predictions]
        counts = [count(each, "statistics", "token_count") for each in found]
        return Answer(
            vectors=super().vectors({"embeddings": found}).vectors,
            usage=usage_of(None if None in counts else sum(filter(None, counts)), 0),
        )


class VertexMessages(Messages):
    def request(self, request: Request, stream: bool) -> tuple[str, Json]:
        _, body = super().request(request, stream)
        model = quote(body.pop("model"), safe="@", errors="replace")
        method = "streamRawPredict" if stream else "rawPredict"
        # The older version, since later ones refuse `temperature`.
        return f"/models/{model}:{method}", {"anthropic_version": "vertex-2023-10-16", **body}
