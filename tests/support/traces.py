"""OTLP JSON, written by hand."""

import json


def value(plain):
    if isinstance(plain, list):
        return {"arrayValue": {"values": list(map(value, plain))}}
    if isinstance(plain, dict):
        return {"kvlistValue": {"values": pairs(plain)}}
    return {"intValue": str(plain)} if isinstance(plain, int) else {"stringValue": plain}


def pairs(attributes):
    return [{"key": key, "value": value(each)} for key, each in attributes.items()]


def span(number, attributes=(), parent=0, trace="ab" * 15 + "cd", **more):
    return {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": "span",
        "startTimeUnixNano": str(number * 10**9),
        "endTimeUnixNano": str(number * 10**9 + 5 * 10**8),
        "attributes": pairs(dict(attributes)),
        **more,
    }


def export(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def tool(name, arguments=None, result=None):
    given = {"arguments": arguments and json.dumps(arguments), "result": result}
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        **{f"gen_ai.tool.call.{key}": each for key, each in given.items() if each},
    }


def chat(asked, said):
    def messages(role, text):
        return [{"role": role, "parts": [{"type": "text", "content": text}]}]

    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "m",
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 10,
        "gen_ai.input.messages": json.dumps(messages("user", asked)),
        "gen_ai.output.messages": messages("assistant", said),
    }


def retrieval(*passages):
    flat = {f"retrieval.documents.{n}.document.content": p for n, p in enumerate(passages)}
    return {"openinference.span.kind": "RETRIEVER", **flat}
