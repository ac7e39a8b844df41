"""A model for agents to talk to, in four APIs, whole or streamed.

Offered tools, it looks the question up with `lookup`, and then says what that returned.
"""

import json

from tests.support.server import Reply

USAGE = (100, 10)


def respond(call):
    path, body = call.path.partition("?")[0], call.json
    if path.endswith("/chat/completions"):
        return _chat(body)
    if path.endswith("/responses"):
        return _responses(body)
    return _messages(body) if path.endswith("/messages") else _gemini(body, "stream" in path)


def _events(events, named=False):
    head = "event: {type}\n" if named else ""
    return Reply(chunks=[f"{head.format_map(e)}data: {json.dumps(e)}\n\n" for e in events])


def _text(content):
    return content if isinstance(content, str) else content[0]["text"]


def _chat(body):
    last, tools = body["messages"][-1], [t["function"]["name"] for t in body.get("tools", ())]
    said = _text(last["content"])
    called = None
    if "lookup" in tools and last["role"] != "tool":
        called = {"name": "lookup", "arguments": json.dumps({"order": said})}
    elif "final_result" in tools:
        called = {"name": "final_result", "arguments": json.dumps({"said": said})}
    message = {"role": "assistant", "content": None if called else f"It is {said}"}
    if called:
        id = f"call_{len(body['messages'])}"
        message["tool_calls"] = [{"index": 0, "id": id, "type": "function", "function": called}]
    reason = "tool_calls" if called else "stop"
    usage = {"prompt_tokens": USAGE[0], "completion_tokens": USAGE[1], "total_tokens": sum(USAGE)}
    about = {"id": "c", "object": "chat.completion", "created": 1, "model": body["model"]}
    if not body.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": reason}
        return Reply({**about, "choices": [choice], "usage": usage})
    events = [
        {**about, "choices": [{"index": 0, "delta": message}]},
        {**about, "choices": [{"index": 0, "delta": {}, "finish_reason": reason}]},
        *([{**about, "choices": [], "usage": usage}] if body.get("stream_options") else []),
    ]
    return Reply(chunks=[*_events(events).chunks, "data: [DONE]\n\n"])


def _responses(body):
    last = body["input"][-1]
    if "output" in last:
        words = {"type": "output_text", "text": f"It is {last['output']}", "annotations": []}
        item = {"type": "message", "id": "m", "role": "assistant", "content": [words]}
    else:
        arguments = json.dumps({"order": _text(last["content"])})
        item = {"type": "function_call", "call_id": "c1", "name": "lookup", "arguments": arguments}
    usage = {
        "input_tokens": USAGE[0],
        "output_tokens": USAGE[1],
        "total_tokens": sum(USAGE),
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    whole = {
        "id": "r",
        "object": "response",
        "created_at": 1,
        "model": body["model"],
        "status": "completed",
        "output": [{**item, "status": "completed"}],
        "usage": usage,
    }
    done = {"type": "response.completed", "response": whole, "sequence_number": 0}
    return _events([done], named=True) if body.get("stream") else Reply(whole)


def _messages(body):
    last = body["messages"][-1]["content"]
    if isinstance(last, str):
        block = {"type": "tool_use", "id": "t1", "name": "lookup", "input": {"order": last}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        empty, reason = {**block, "input": {}}, "tool_use"
    else:
        block = {"type": "text", "text": f"It is {last[0]['content']}"}
        delta = {"type": "text_delta", "text": block["text"]}
        empty, reason = {**block, "text": ""}, "end_turn"
    usage = {"input_tokens": USAGE[0], "output_tokens": USAGE[1]}
    about = {"id": "m", "type": "message", "role": "assistant", "model": "m", "usage": usage}
    if not body.get("stream"):
        return Reply({**about, "content": [block], "stop_reason": reason})
    events = [
        {"type": "message_start", "message": {**about, "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]
    return _events(events, named=True)


def _gemini(body, streamed):
    last = body["contents"][-1]["parts"][0]
    if "text" in last:
        part = {"functionCall": {"name": "lookup", "args": {"order": last["text"]}}}
    else:
        part = {"text": f"It is {last['functionResponse']['response']['result']}"}
    whole = {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": USAGE[0], "candidatesTokenCount": USAGE[1]},
    }
    return _events([whole]) if streamed else Reply(whole)
