"""A judge on loopback, and an evalfile that calls it."""

import json
import re


def section(call, name="answer"):
    return re.search(rf"<({name}-\w+)>\n(.*?)\n</\1>", call.prompt, re.S)[2]


def likes_please(call):
    return json.dumps({"reason": "as read", "pass": "please" in section(call)})


def judged_by(server, **evalfile):
    judge = {"provider": "openai", "model": "m", "base_url": server.url, "retries": 0}
    suites = {"s": {"cases": [{"input": "hi", "expect": [{"exact": "hi"}]}]}}
    return {"targets": {"t": "echo"}, "judge": judge, "suites": suites, **evalfile}
