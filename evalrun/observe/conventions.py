"""What a span means, in OpenTelemetry's GenAI conventions or in OpenInference's."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from evalrun.core.calls import Answer, Step, ToolCall
from evalrun.core.errors import TargetError
from evalrun.core.steps import tool_step
from evalrun.core.text import as_text
from evalrun.observe.otlp import Span
from evalrun.providers import histories
from evalrun.providers.replies import (
    amount,
    as_list,
    at,
    count,
    json_or_text,
    parsed_arguments,
    require_shallow,
    usage_of,
)
from evalrun.providers.vendors import VENDORS, Vendor, vendor_at

_KINDS = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "llm"), "model"),
    **dict.fromkeys(("embeddings", "embedding"), "embedding"),
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
    **dict.fromkeys(("retrieval", "retriever"), "retrieval"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "agent", "chain"), "agent"),
}
# Each fact's attributes: GenAI's, its earlier ones, and OpenInference's.
_NAMES = {
    "kind": ("openinference.span.kind", "gen_ai.operation.name"),
    "model": (
        *("gen_ai.response.model", "llm.response.model_name", "llm.model_name"),
        *("gen_ai.request.model", "llm.request.model_name", "embedding.model_name"),
    ),
    "vendor": ("gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system"),
    "input": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "output": (
        *("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
        "llm.token_count.completion",
    ),
    "cached": ("gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read"),
    "cache_write": (
        "gen_ai.usage.cache_creation.input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "reasoning": (
        "gen_ai.usage.reasoning.output_tokens",
        "llm.token_count.completion_details.reasoning",
    ),
    "finish": ("gen_ai.response.finish_reasons", "llm.finish_reason"),
    "tool": ("gen_ai.tool.name", "tool.name"),
    "call": ("gen_ai.tool.call.id", "tool_call.id", "tool.id"),
    "arguments": ("gen_ai.tool.call.arguments", "tool_call.function.arguments", "input.value"),
    "result": ("gen_ai.tool.call.result", "output.value"),
    "query": ("gen_ai.retrieval.query.text", "input.value"),
}
_VENDORS = {
    **dict.fromkeys(("gcp.gemini", "gcp.gen_ai", "google"), "gemini"),
    **dict.fromkeys(("gcp.vertex_ai", "vertexai"), "vertex"),
    **dict.fromkeys(("aws.bedrock", "aws"), "bedrock"),
    **dict.fromkeys(("mistral_ai", "mistralai"), "mistral"),
    "azure.ai.openai": "azure",
    "x_ai": "xai",
}
_DEEPEST = 50  # Spans between a step and one that wraps it.
_HIDDEN = "__REDACTED__"  # OpenInference's stand-in for what it was told not to record.


def kind_of(span: Span) -> str:
    """model, embedding, tool, retrieval or agent; "" for any other span."""
    if named := as_text(_fact(span, "kind")):
        return _KINDS.get(named.lower(), "")
    return "model" if "gen_ai.request.model" in span.attributes else ""


def of_steps(spans: Collection[Span]) -> list[Span]:
    """The spans that are steps, in order.

    Where two libraries wrap one call, the inner span stands; but of retrievers within a retriever,
    the outer, which has the last word on what was found.
    """
    by_id = {span.id: span for span in spans}
    deeds = {span.id: _deed(span) for span in spans if kind_of(span) not in ("", "agent")}
    repeats = set()
    for inner, deed in deeds.items():
        outer = by_id[inner].parent
        for _ in range(_DEEPEST):
            if outer in deeds or outer not in by_id:
                break
            outer = by_id[outer].parent
        if outer != inner and deeds.get(outer) == deed:
            repeats.add(inner if deed[0] == "retrieval" else outer)
    return sorted((by_id[id] for id in deeds if id not in repeats), key=lambda span: span.start)


def _deed(span: Span) -> tuple[str, str]:
    return kind_of(span), as_text(_fact(span, "tool"))


def step_of(span: Span) -> Step:
    """Of a tool or a retrieval."""
    latency = span.end - span.start
    if kind_of(span) == "retrieval":
        found = passages(span)
        return Step(
            kind="retrieval",
            name=as_text(span.attributes.get("gen_ai.data_source.id")) or span.name,
            input=as_text(_fact(span, "query")) or None,
            output=None if found is None else "\n\n".join(found),
            error=span.error,
            latency=latency,
        )
    name = as_text(_fact(span, "tool")) or span.name.removeprefix("execute_tool ")
    given, result = _fact(span, "arguments"), _fact(span, "result")
    arguments = None
    with suppress(TargetError):
        require_shallow(read := None if given is None else parsed_arguments(given))
        arguments = read
    call = ToolCall(name=name, arguments=arguments, id=as_text(_fact(span, "call")))
    step = tool_step(call, None if result is None else as_text(result))
    return replace(step, error=span.error or step.error, latency=latency)


def passages(span: Span) -> list[str] | None:
    """What a retrieval found. None if that, or the text of any of it, was not recorded."""
    if (listed := _data(span.attributes.get("gen_ai.retrieval.documents"))) is not None:
        texts = [
            each if isinstance(each, str) else at(each, "content") or at(each, "text")
            for each in as_list(listed)
        ]
    else:
        documents = _items(span.attributes, "retrieval.documents")
        texts = [document.get("document.content") for document in documents]
        if not texts:  # OpenInference has no way to say that nothing was found.
            return None
    if span.is_cut or any(text in (None, _HIDDEN) for text in texts):
        return None
    return list(map(as_text, texts))


def reply_of(span: Span) -> Answer:
    """A model's span as its reply. Its tool calls are `unreported` if they may be missing."""
    counts = {
        name: count({name: _fact(span, name)}, name)
        for name in ("input", "output", "cached", "cache_write", "reasoning")
    }
    is_embedding = kind_of(span) == "embedding"
    # Each item of a Responses reply may be a message of its own.
    said = [e.message for e in messages(span, "output") or () if e.message.role == "assistant"]
    reasons = [as_text(r).lower() for r in as_list(_data(_fact(span, "finish")))]
    is_plain = set(reasons) <= {"stop", "end_turn", "length", "max_tokens", "content_filter"}
    return Answer(
        text=next((message.content for message in said if message.content), ""),
        tool_calls=tuple(call for message in said for call in message.tool_calls),
        usage=usage_of(
            counts["input"],
            0 if is_embedding else counts["output"],
            cached=counts["cached"],
            cache_write=counts["cache_write"],
            reasoning=counts["reasoning"],
        ),
        cost=amount(span.attributes.get("llm.cost.total")),
        model=as_text(_fact(span, "model")),
        latency=span.end - span.start,
        unreported=() if said or is_plain or is_embedding else ("tool_calls",),
    )


def response_id(span: Span) -> str:
    """The vendor's. OpenInference keeps the whole reply."""
    own = span.attributes.get("gen_ai.response.id")
    return as_text(own or at(_data(span.attributes.get("output.value")), "id"))


def vendor_of(span: Span) -> Vendor | None:
    """Many servers speak OpenAI's protocol, so the address counts for more than the name."""
    if host := as_text(span.attributes.get("server.address")):
        return vendor_at(host)
    name = as_text(_fact(span, "vendor")).lower()
    return VENDORS.get(_VENDORS.get(name, name))


def messages(span: Span, side: str) -> list[histories.Entry] | None:
    """Its "input" or "output". None if they were not recorded, or not all of them."""
    attributes = span.attributes
    if (listed := _data(attributes.get(f"gen_ai.{side}.messages"))) is not None:
        system = _data(attributes.get("gen_ai.system_instructions")) if side == "input" else None
        given = [{"role": "system", "parts": system}] if system else []
        found = [each for m in (*given, *as_list(listed)) for each in _from_parts(m)]
    elif flat := _items(attributes, f"llm.{side}_messages"):
        found = list(map(_from_openinference, flat))
    else:
        earlier = "gen_ai.prompt" if side == "input" else "gen_ai.completion"
        found = [
            {"role": "assistant", **each, "tool_calls": _items(each, "tool_calls")}
            for each in _items(attributes, earlier)
        ]
    with suppress(TargetError):
        entries = histories.read_history(found)
        if not (span.is_cut or any(entry.message.content == _HIDDEN for entry in entries)):
            return entries or None
    return None


def _from_parts(message: Any) -> Iterator[Any]:
    """A GenAI message in OpenAI's form."""
    if at(message, "parts") is None:
        yield message
        return
    content, calls, results = [], [], []
    for part in as_list(message["parts"]):
        kind = "text" if isinstance(part, str) else as_text(at(part, "type"))
        if kind == "text":
            text = part if isinstance(part, str) else as_text(part.get("content"))
            content.append({"type": "text", "text": text})
        elif kind.endswith("tool_call"):
            calls.append({"arguments": part.get(kind), **part})
        elif kind.endswith("tool_call_response"):
            said = (part[key] for key in ("response", "result", kind) if key in part)
            results.append({**part, "type": "", "role": "tool", "content": next(said, "")})
        elif kind in ("uri", "blob") and part.get("modality") == "image":
            url = part.get("uri") or f"data:{part.get('mime_type')};base64,{part.get('content')}"
            content.append({"type": "image_url", "image_url": url})
    spoken = {"role": message.get("role") or "assistant", "content": content, "tool_calls": calls}
    if spoken["role"] in ("assistant", "model"):
        yield from (spoken | {"role": "assistant"}, *results)
    else:
        yield from (*results, spoken) if content or not results else results


def _from_openinference(flat: dict[str, Any]) -> dict[str, Any]:
    calls = [
        {
            "id": call.get("tool_call.id"),
            "name": call.get("tool_call.function.name"),
            "arguments": call.get("tool_call.function.arguments"),
        }
        for call in _items(flat, "message.tool_calls")
    ]
    if name := flat.get("message.function_call_name"):
        calls.append({"name": name, "arguments": flat.get("message.function_call_arguments_json")})
    parts = [
        {
            "type": part.get("message_content.type") or "text",
            "text": part.get("message_content.text"),
            "image_url": part.get("message_content.image.image.url"),
        }
        for part in _items(flat, "message.contents")
        if part.get("message_content.type") in (None, "text", "image")
    ]
    role = flat.get("message.role")
    return {
        "role": "tool" if "message.tool_call_id" in flat else "ai" if role == "model" else role,
        "content": flat.get("message.content") or parts or "",
        "name": flat.get("message.name"),
        "tool_call_id": flat.get("message.tool_call_id"),
        "tool_calls": calls,
    }


def _fact(span: Span, fact: str) -> Any:
    values = map(span.attributes.get, _NAMES[fact])
    return next((value for value in values if value not in (None, _HIDDEN)), None)


def _data(value: Any) -> Any:
    """An SDK that has no structured attributes writes them as JSON."""
    is_json = isinstance(value, str) and value.lstrip().startswith(("[", "{"))
    return json_or_text(value.encode(errors="replace")) if is_json else value


def _items(attributes: dict[str, Any], name: str) -> list[dict[str, Any]]:
    """A list that was flattened into `name.0.key`, `name.1.key` and so on."""
    items: dict[int, dict[str, Any]] = {}
    start = f"{name}."
    for key, value in attributes.items():
        if key.startswith(start):
            number, _, rest = key[len(start) :].partition(".")
            if number.isdecimal() and len(number) < 10:
                items.setdefault(int(number), {})[rest] = value
    return [items[number] for number in sorted(items)]
