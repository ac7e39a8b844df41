"""Running a promptfoo project through evalrun, in a form that can be set beside promptfoo's."""

import json
import os
import string
import sys
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.node import needs_node, needs_tsx
from tests.support.project import Project
from tests.support.server import Reply

HERE = Path(__file__).parent
PROJECTS = sorted(path for path in (HERE / "projects").iterdir() if path.is_dir())
_MARKS = {"javascript": needs_node, "tools": needs_node, "typescript": needs_tsx}
MARKED = [pytest.param(p, id=p.name, marks=_MARKS.get(p.name.split("-")[0], ())) for p in PROJECTS]
AGREED = HERE / "agreed"


def respond(call):
    """A model that repeats its request, a judge, an embedder and a user's own service."""
    address = urlsplit(call.path)
    if address.path == "/answer":
        seen = call.json if call.body else dict(parse_qsl(address.query))
        return Reply({"replies": [{"the text": json.dumps(seen, sort_keys=True)}]})
    if address.path == "/events":
        events = "".join(f"data: {json.dumps({'word': w})}\n\n" for w in call.json["q"].split())
        return Reply(events.encode(), headers={"content-type": "text/event-stream"})
    request = call.json
    if request.get("tools") and "weather" in json.dumps(request["messages"]):
        arguments = '{"city":5}' if b"nowhere" in call.body else '{"city":"Oslo"}'
        made = {
            "id": "c1",
            "type": "function",
            "function": {"name": "forecast", "arguments": arguments},
        }
        message = {"role": "assistant", "content": None, "tool_calls": [made]}
        return Reply({"choices": [{"message": message, "finish_reason": "tool_calls"}]})
    if request.get("model") == "structured":
        return json.dumps({"echo": request["messages"][-1]["content"]}, separators=(",", ":"))
    if address.path.endswith("/embeddings"):
        texts = request["input"] if isinstance(request["input"], list) else [request["input"]]
        vectors = [[text.count(letter) for letter in string.ascii_lowercase] for text in texts]
        return Reply({"data": [{"index": i, "embedding": v} for i, v in enumerate(vectors)]})
    if request["model"] not in ("judge", "lenient"):
        return "Asked " + json.dumps(request, sort_keys=True, ensure_ascii=False)
    passed = b"APPROVED" in call.body or request["model"] == "lenient"
    if b"single character" in call.body:  # How promptfoo asks a closed question.
        return "Y" if passed else "N"
    category = "A" if passed else "D"
    return json.dumps({"reason": "r", "pass": passed, "score": int(passed), "category": category})


def environment(server):
    return {
        "OPENAI_BASE_URL": server.url,
        "OPENAI_API_KEY": "not-a-real-key",
        "SERVICE_URL": server.origin,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    }


def row(name, status, score, output):
    graded = status != "error"
    return [name, status, round(score, 4) + 0.0 if graded else None, output if graded else None]


def in_order(rows, folder):
    """promptfoo keeps as the output what a transform or a tool call gave, which is not compared."""
    transformed = any(folder.glob("shape.*")) or folder.name == "tools"
    return sorted(([*r[:3], None if transformed else r[3]] for r in rows), key=json.dumps)


def evalrun_rows(folder, server):
    """The evalfile goes into a folder of its own, so that every path has to be adjusted."""
    project, env = Project(folder), environment(server)
    imported = project.run("import", "promptfoo", "-o", "evals/evalfile.yaml", env=env)
    assert imported.code == 0, imported.err
    assert "todo" not in imported.out, imported.out
    ran = project.run("run", "-f", "evals", env=env)
    assert ran.code in (0, 3), ran.err
    results = project.json("results", "latest", "-f", "evals", env=env)
    return in_order([row(r["name"], r["status"], r["score"], r["output"]) for r in results], folder)


def write_assertions(folder, tests):
    config = {"prompts": ["{{out}}"], "providers": ["echo"], "tests": tests}
    Project(folder).write("promptfooconfig.json", config)


def read_agreed(name):
    lines = (AGREED / f"{name}.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line) for line in lines]
