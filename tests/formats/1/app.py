def answer(question, messages):
    paid = {"usage": {"input": 10, "output": 5}, "cost": 0.001}
    if messages[-1]["content"] == "In stock?":
        return {"output": "", "tool_calls": [{"name": "stock", "arguments": {}}], **paid}
    return {"output": "30 days", "context": ["Returns take 30 days."], **paid}
