import pathlib


def answer(question, messages):
    paid = {"usage": {"input": 10, "output": 5}, "cost": 0.001}
    if messages[-1]["content"] == "In stock?":
        calls = [{"name": "stock", "arguments": {}, "result": "12 pairs"}]
        return {"output": "Yes.", "tool_calls": calls, **paid}
    if pathlib.Path(__file__).with_name("broken").exists():
        return {"output": "No idea.", **paid}
    return {"output": "30 days", "context": ["Returns take 30 days."], **paid}
