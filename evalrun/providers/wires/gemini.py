"""Gemini generateContent and batchEmbedContents."""

from typing import Any
from urllib.parse import quote

from msgspec import Struct

from evalrun.core.calls import Answer, Message, Request
from evalrun.core.errors import TargetError
from evalrun.core.text import as_text
from evalrun.providers.replies import (
    MADE_UP_ID,
    at,
    count,
    rate_of,
    shaped,
    tool_call,
    unusable,
    usage_of,
)
from evalrun.providers.wires.base import (
    Json,
    Stream,
    Wire,
    alternating,
    arguments_object,
    declared,
    inline_image,
    merged,
    renamed,
    system_texts,
)

_NAMES = {"max_tokens": "maxOutputTokens", "stop": "stopSequences"}
# Every other parameter belongs in generationConfig.
_TOP_LEVEL = {
    "generationConfig",
    "safetySettings",
    "tools",
    "toolConfig",
    "cachedContent",
    "serviceTier",
    "labels",
    "store",
    "cacheControl",
    "continuationToken",
    "modelArmorConfig",
    "outputConfig",
}
_FILTERED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR")
_IMAGE_FILTERED = ("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION")
_FINISH_REASONS = {
    "STOP": "stop",
    "MAX_TOKENS": "length",
    "CONTINUATION": "length",
    **dict.fromkeys((*_FILTERED, *_IMAGE_FILTERED, "ESCALATION"), "content_filter"),
}


class _Call(Struct):
    name: str
    args: Any = None
    id: str | None = None


class _Part(Struct, rename="camel"):
    text: str = ""
    thought: bool | None = None
    function_call: _Call | None = None


class _Content(Struct):
    parts: list[_Part] = []


class _Candidate(Struct, rename="camel"):
    content: _Content | None = None
    finish_reason: str | None = None
    finish_message: str | None = None
    index: int = 0


class _Reply(Struct, rename="camel"):
    candidates: list[_Candidate] = []
    model_version: str | None = None
    usage_metadata: Any = None


class _Vector(Struct):
    values: tuple[float, ...]


class _Vectors(Struct):
    embeddings: list[_Vector]


class _GeminiStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._parts: list[Json] = []
        self._candidate: Json = {}
        self._rest: Json = {}

    def add(self, event: Any) -> bool:
        read = shaped(event, _Reply)
        self._rest |= event
        if not read.candidates or read.candidates[0].index:
            return False
        self._candidate |= event["candidates"][0]
        parts = at(event, "candidates", 0, "content", "parts") or []
        self._parts += parts
        return bool(parts)

    def reply(self) -> Json | None:
        if self._candidate.get("finishReason"):
            candidate = self._candidate | {"content": {"parts": self._parts}}
            return self._rest | {"candidates": [candidate]}
        return self._rest if _is_blocked(self._rest) else None


class Gemini(Wire):
    name = "gemini"
    stream = _GeminiStream

    def request(self, request: Request, stream: bool) -> tuple[str, Json]:
        contents = [
            {"role": "model" if role == "assistant" else role, "parts": parts}
            for role, parts in alternating(request.messages, self._parts)
        ]
        body: Json = {"contents": contents}
        if system := system_texts(request.messages):
            body["systemInstruction"] = {"parts": [{"text": text} for text in system]}
        if request.tools:
            functions = [declared(tool, "parametersJsonSchema") for tool in request.tools]
            body["tools"] = [{"functionDeclarations": functions}]
        params = {_camel(key): value for key, value in renamed(request.params, _NAMES).items()}
        config = {key: value for key, value in params.items() if key not in _TOP_LEVEL}
        if request.schema:
            asked = {"responseMimeType": "application/json", "responseJsonSchema": request.schema}
            config = asked | config
        if config:
            body["generationConfig"] = config
        merged(body, {key: value for key, value in params.items() if key in _TOP_LEVEL})
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"/{_resource(request.model)}:{method}", body

    def _parts(self, message: Message) -> list[Json]:
        if echoed := self.echoed(message):
            return list(echoed)
        if message.role == "tool":
            result = {"name": message.tool_name, "response": {"output": message.content}}
            return [{"functionResponse": result | _id(message.tool_call_id)}]
        calls = [
            {"functionCall": {"name": call.name, "args": arguments_object(call), **_id(call.id)}}
            for call in message.tool_calls
        ]
        others = [*map(_image, message.images), *calls]
        return [{"text": message.content}, *others] if message.content or not others else others

    def answer(self, reply: Any) -> Answer:
        read = shaped(reply, _Reply)
        counts = read.usage_metadata
        # A count of zero is left out of the reply.
        prompt, tool_use = (
            count(counts, "promptTokenCount"),
            count(counts, "toolUsePromptTokenCount"),
        )
        usage = usage_of(
            None if prompt is None else prompt + (tool_use or 0),
            count(counts, "candidatesTokenCount") or 0,
            cached=count(counts, "cachedContentTokenCount"),
            reasoning=count(counts, "thoughtsTokenCount"),
            reasoning_is_extra=True,
        )
        model = read.model_version or ""
        rate = rate_of(at(counts, "serviceTier"), at(counts, "trafficType"))
        if not read.candidates:
            if _is_blocked(reply):
                return Answer(finish_reason="content_filter", usage=usage, rate=rate, model=model)
            raise TargetError(f"the reply holds no candidate: {as_text(reply)}")
        candidate = read.candidates[0]
        parts = candidate.content.parts if candidate.content else []
        reason = candidate.finish_reason or ""
        calls = tuple(
            tool_call(call.name, call.args, call.id, position)
            for position, part in enumerate(parts)
            if (call := part.function_call)
        )
        answer = Answer(
            text="".join(part.text for part in parts if not part.thought),
            reasoning="".join(part.text for part in parts if part.thought),
            tool_calls=calls,
            finish_reason=_FINISH_REASONS.get(reason, reason),
            usage=usage,
            rate=rate,
            model=model,
            echo=self.echo(reply["candidates"][0]["content"]["parts"]) if calls else None,
        )
        if reason not in _FINISH_REASONS and (reason or not (answer.text or calls)):
            why = ": ".join(filter(None, (reason, candidate.finish_message))) or "no reason given"
            raise unusable(f"the model gave no answer: {why}", answer)
        return answer

    def embedding(self, request: Request) -> tuple[str, Json]:
        model = _resource(request.model)
        named = renamed(request.params, {"dimensions": "outputDimensionality"})
        params = {_camel(key): value for key, value in named.items()}
        requests = [
            {"model": model, "content": {"parts": [{"text": text}]}, **params}
            for text in request.embed
        ]
        return f"/{model}:batchEmbedContents", {"requests": requests}

    def vectors(self, reply: Any) -> Answer:
        return Answer(
            vectors=tuple(vector.values for vector in shaped(reply, _Vectors).embeddings),
            usage=usage_of(count(reply, "usageMetadata", "promptTokenCount"), 0),
        )


def _is_blocked(reply: Json) -> bool:
    return bool(at(reply, "promptFeedback", "blockReason"))


def _resource(model: str) -> str:
    collection = "tunedModels/" if model.startswith("tunedModels/") else "models/"
    return collection + quote(model.removeprefix(collection), safe="", errors="replace")


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


def _id(call_id: str) -> Json:
    return {"id": call_id} if call_id and not call_id.startswith(MADE_UP_ID) else {}


def _image(url: str) -> Json:
    if inline := inline_image(url):
        return {"inlineData": {"mimeType": inline[0], "data": inline[1]}}
    from mimetypes import guess_type

    kind = guess_type(url.partition("?")[0])[0] or "image/jpeg"
    return {"fileData": {"mimeType": kind, "fileUri": url}}
