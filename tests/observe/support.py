"""Projects around the apps in apps/, and what their results should hold."""

import shutil
from pathlib import Path

APPS = Path(__file__).with_name("apps")
KEY = "sk-observed-4f9a1c7e52d8b036"
PRICE = {"input": 10, "output": 100}  # So a call costs $0.002.


def variables(server):
    others = ("ANTHROPIC_BASE_URL", "AZURE_OPENAI_ENDPOINT", "GOOGLE_GEMINI_BASE_URL")
    keys = (f"{vendor}_API_KEY" for vendor in ("OPENAI", "ANTHROPIC", "AZURE_OPENAI", "GEMINI"))
    return {
        "OPENAI_BASE_URL": server.url,
        **dict.fromkeys(others, server.origin),
        **dict.fromkeys(keys, KEY),
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "LANGSMITH_TRACING": "false",
    }


def observed(function, **more):
    provider = "python" if ".py:" in function else "javascript"
    return {"provider": provider, "function": function, "observe": True, "price": PRICE, **more}


def set_up(project, targets, cases=1, expect=({"contains": "shipped"},), **more):
    shutil.copytree(APPS, project.folder, dirs_exist_ok=True)
    listed = [{"id": f"o{n}", "input": f"o{n}"} for n in range(cases)]
    suite = {"cases": listed, "expect": list(expect)}
    project.evalfile({"targets": targets, "suites": {"orders": suite}, **more})


def told(result):
    """Each step's name or kind, and what came of it."""
    return [
        (s["name"], s["arguments"], s["result"]) if s["kind"] == "tool" else s["output"]
        for s in result["steps"] or ()
    ]


def story(order):
    return ["", ("lookup", {"order": order}, f"{order} shipped"), f"It is {order} shipped"]
