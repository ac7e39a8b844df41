"""A support agent that runs its own tools, and knows nothing of evalrun."""

import json
import os
import urllib.request

import stand_in

if "OPENAI_MODEL" not in os.environ:
    os.environ["OPENAI_BASE_URL"] = stand_in.start()

POLICY = "Look an order up before you act. Refund only delivered orders."
ORDERS = {"A100": "delivered", "A200": "in transit"}
TOOLS = {
    "look_up_order": lambda order_id: ORDERS.get(order_id, "Error: there is no such order"),
    "refund": lambda order_id: f"refunded as R-{order_id}",
}
TAKES_AN_ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}}


def complete(messages):
    tools = [{"name": name, "parameters": TAKES_AN_ORDER} for name in TOOLS]
    body = {
        "model": os.environ.get("OPENAI_MODEL", "stand-in"),
        "messages": messages,
        "tools": [{"type": "function", "function": tool} for tool in tools],
    }
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps(body).encode(),
        {
            "content-type": "application/json",
            "authorization": "Bearer " + os.environ.get("OPENAI_API_KEY", "none"),
        },
    )
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)["choices"][0]["message"]


def answer(question):
    messages = [{"role": "system", "content": POLICY}, {"role": "user", "content": question}]
    while (reply := complete(messages)).get("tool_calls"):
        messages.append(reply)
        for call in reply["tool_calls"]:
            result = TOOLS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return reply["content"].strip()
