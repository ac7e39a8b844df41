"""One reply in every protocol, whole and streamed: thinking, text and a tool call.

Each counts 80 tokens in (30 of them cached) and 40 out, in its own convention.
"""

import json
import struct
import zlib

from tests.providers.asking import target
from tests.support.server import Reply

ARGUMENTS = {"city": "Oslo"}
HALVES = ('{"city": ', '"Oslo"}')
_TEXT = "".join(HALVES)

_CHAT_CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": _TEXT}}
_CHAT_HEAD = {"id": "c", "created": 1, "model": "m"}
_CHAT_USAGE = {
    "prompt_tokens": 80,
    "completion_tokens": 40,
    "total_tokens": 120,
    "prompt_tokens_details": {"cached_tokens": 30},
    "completion_tokens_details": {"reasoning_tokens": 25},
}
_CHAT_SAID = {"role": "assistant", "content": "Snø", "reasoning_content": "Hm"}
_RESPONSE = {
    "id": "r",
    "object": "response",
    "model": "m",
    "status": "completed",
    "output": [
        {
            "type": "reasoning",
            "id": "t",
            "summary": [{"type": "summary_text", "text": "Hm"}],
            "encrypted_content": "c2ln",
        },
        {
            "type": "message",
            "id": "a",
            "role": "assistant",
            "content": [{"type": "output_text", "text": "Snø", "annotations": []}],
        },
        {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": _TEXT},
    ],
    "usage": {
        "input_tokens": 80,
        "output_tokens": 40,
        "input_tokens_details": {"cached_tokens": 30},
        "output_tokens_details": {"reasoning_tokens": 25},
    },
}
_MESSAGE = {
    "id": "a",
    "type": "message",
    "role": "assistant",
    "model": "m",
    "content": [
        {"type": "thinking", "thinking": "Hm", "signature": "c2ln"},
        {"type": "text", "text": "Snø"},
        {"type": "tool_use", "id": "c1", "name": "weather", "input": ARGUMENTS},
    ],
    "stop_reason": "tool_use",
    "usage": {"input_tokens": 50, "cache_read_input_tokens": 30, "output_tokens": 40},
}
_PARTS = [
    {"text": "Hm", "thought": True},
    {"text": "Snø"},
    {
        "functionCall": {"name": "weather", "args": ARGUMENTS, "id": "c1"},
        "thoughtSignature": "c2ln",
    },
]
_GEMINI_USAGE = {
    "promptTokenCount": 80,
    "cachedContentTokenCount": 30,
    "candidatesTokenCount": 15,
    "thoughtsTokenCount": 25,
}
_CONVERSE_USAGE = {"inputTokens": 50, "cacheReadInputTokens": 30, "outputTokens": 40}


def _gemini(parts, last=True):
    candidate = {"content": {"role": "model", "parts": parts}}
    if not last:
        return {"candidates": [candidate]}
    return {"candidates": [candidate | {"finishReason": "STOP"}], "usageMetadata": _GEMINI_USAGE}


WHOLE = {
    "chat": {
        **_CHAT_HEAD,
        "object": "chat.completion",
        "choices": [
            {
                "index": 0,
                "finish_reason": "tool_calls",
                "message": _CHAT_SAID | {"tool_calls": [_CHAT_CALL]},
            }
        ],
        "usage": _CHAT_USAGE,
    },
    "responses": _RESPONSE,
    "messages": _MESSAGE,
    "gemini": _gemini(_PARTS),
    "converse": {
        "output": {
            "message": {
                "role": "assistant",
                "content": [
                    {"reasoningContent": {"reasoningText": {"text": "Hm", "signature": "c2ln"}}},
                    {"text": "Snø"},
                    {"toolUse": {"toolUseId": "c1", "name": "weather", "input": ARGUMENTS}},
                ],
            }
        },
        "stopReason": "tool_use",
        "usage": _CONVERSE_USAGE,
    },
}


def event(data):
    name = f"event: {data['type']}\r\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data, ensure_ascii=False)}\r\n\r\n".encode()


def frame(kind, payload, message_type="event"):
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in {f":{message_type}-type": kind, ":message-type": message_type}.items()
    )
    body = json.dumps(payload).encode()
    sizes = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    whole = sizes + struct.pack(">I", zlib.crc32(sizes)) + headers + body
    return whole + struct.pack(">I", zlib.crc32(whole))


def _chunk(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return event({**_CHAT_HEAD, "object": "chat.completion.chunk", "choices": [choice]})


def _block(index, start, *deltas):
    yield event({"type": "content_block_start", "index": index, "content_block": start})
    for kind, field, piece in deltas:
        delta = {"type": f"{kind}_delta", field: piece}
        yield event({"type": "content_block_delta", "index": index, "delta": delta})
    yield event({"type": "content_block_stop", "index": index})


def _delta(index, delta):
    return frame("contentBlockDelta", {"contentBlockIndex": index, "delta": delta})


_FIRST_HALF = {"index": 0, "function": {"name": "weather", "arguments": HALVES[0]}}
STREAMED = {
    "chat": [
        b": keep-alive\n\n",
        _chunk(_CHAT_SAID),
        _chunk({"tool_calls": [_CHAT_CALL | _FIRST_HALF]}),
        _chunk({"tool_calls": [{"index": 0, "function": {"arguments": HALVES[1]}}]}),
        _chunk({}, "tool_calls"),
        event({**_CHAT_HEAD, "choices": [], "usage": _CHAT_USAGE}),
        b"data: [DONE]\n\n",
    ],
    "responses": [
        event({"type": "response.created", "response": _RESPONSE | {"output": []}}),
        event({"type": "response.output_text.delta", "delta": "Snø"}),
        event({"type": "response.completed", "response": _RESPONSE}),
    ],
    "messages": [
        event(
            {
                "type": "message_start",
                "message": _MESSAGE
                | {
                    "content": [],
                    "stop_reason": None,
                    "usage": _MESSAGE["usage"] | {"output_tokens": 1},
                },
            }
        ),
        event({"type": "ping"}),
        *_block(
            0,
            {"type": "thinking", "thinking": "", "signature": ""},
            ("thinking", "thinking", "Hm"),
            ("signature", "signature", "c2ln"),
        ),
        *_block(1, {"type": "text", "text": ""}, ("text", "text", "Sn"), ("text", "text", "ø")),
        *_block(
            2,
            _MESSAGE["content"][2] | {"input": {}},
            *(("input_json", "partial_json", half) for half in HALVES),
        ),
        event(
            {
                "type": "message_delta",
                "delta": {"stop_reason": "tool_use"},
                "usage": {"output_tokens": 40},
            }
        ),
        event({"type": "message_stop"}),
    ],
    "gemini": [*(event(_gemini([part], False)) for part in _PARTS[:2]), event(_gemini(_PARTS[2:]))],
    "converse": [
        frame("messageStart", {"role": "assistant"}),
        _delta(0, {"reasoningContent": {"text": "Hm"}}),
        _delta(0, {"reasoningContent": {"signature": "c2ln"}}),
        _delta(1, {"text": "Snø"}),
        frame(
            "contentBlockStart",
            {"contentBlockIndex": 2, "start": {"toolUse": {"toolUseId": "c1", "name": "weather"}}},
        ),
        *(_delta(2, {"toolUse": {"input": half}}) for half in HALVES),
        frame("messageStop", {"stopReason": "tool_use"}),
        frame("metadata", {"usage": _CONVERSE_USAGE}),
    ],
}


def replying(api, stream=False):
    return lambda call: Reply(chunks=STREAMED[api]) if stream else Reply(WHOLE[api])


def speaking(api, server, **settings):
    """A target that speaks `api` to `server`."""
    provider = {"messages": "anthropic", "gemini": "gemini", "converse": "bedrock"}.get(api)
    if provider:
        return target(provider, base_url=server.origin, **settings)
    return target(base_url=server.url, api=api, **settings)
