"""One step of a support agent: given the conversation, call a tool or reply.

It follows rules where a model would decide, so the example needs no key.
"""

import json
import re


def step(text: str, messages: list[dict]) -> str | dict:
    said = " ".join(message["content"] for message in messages if message["role"] == "user")
    order_ids = re.findall(r"\bA\d{3}\b", said)
    if not order_ids:
        # The empty list says that no tool was called. Without it, that would be unknown.
        return {"output": "What is your order number?", "tool_calls": []}
    order_id, last = order_ids[-1], messages[-1]
    if last["role"] != "tool":
        return call("look_up_order", order_id=order_id)

    result = json.loads(last["content"])
    if last["name"] == "refund":
        return f"I have refunded order {order_id}. Your reference is {result['reference']}."
    if result["status"] == "unknown":
        return f"I cannot find order {order_id}."
    if "refund" not in said.lower():
        return f"Order {order_id} is {result['status']}."
    if result["status"] != "delivered":
        return f"Order {order_id} is {result['status']}. I can refund it once it is delivered."
    return call("refund", order_id=order_id, amount=result["total"])


def call(name: str, **arguments: object) -> dict:
    return {"output": "", "tool_calls": [{"name": name, "arguments": arguments}]}
