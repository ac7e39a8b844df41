"""What observing an app costs, and what replay saves: python -m tests.benchmarks.observe

The app times its own calls, by turns through the relay and straight to the same server.
"""

import json
import statistics
import tempfile
import threading
import time
from pathlib import Path

from tests.benchmarks.scale import print_table
from tests.observe.model import respond
from tests.observe.support import observed, set_up, story, told, variables
from tests.support.project import Project
from tests.support.server import Reply, Server

IN_FLIGHT, ROUNDS, CASES, TOKENS = 64, 10, 100, 200
TIMER = """
import http.client, json, os, time
from urllib.parse import urlsplit

ways = {name: urlsplit(os.environ[name]) for name in ("OPENAI_BASE_URL", "DIRECT")}
connections = {name: http.client.HTTPConnection(url.netloc) for name, url in ways.items()}

def send(way, stream):
    messages = [{"role": "user", "content": "word " * 400}]
    body = json.dumps({"model": "m", "messages": messages, "stream": stream}).encode()
    # The worker would report a call that goes past the relay, which takes time.
    path = "/chat/completions" if way != "DIRECT" else "/direct"
    connections[way].request("POST", ways[way].path + path, body)
    return connections[way].getresponse()

def calls(_):
    times = {way: [] for way in ways}
    for way in [*ways] * 10:
        time.sleep(0.003)
        began = time.perf_counter()
        send(way, False).read()
        times[way].append(time.perf_counter() - began)
    return json.dumps(times)

def tokens(_):
    def delays(way):
        lines = (line for line in send(way, True) if line.startswith(b"data: {"))
        return [time.monotonic() - json.loads(line[6:])["at"] for line in lines]
    return json.dumps({way: delays(way) for way in ways})
"""


def crowds(project, server):
    names, rows = ("plain", "asynchronous", "pooled", "threaded", "queued"), []
    together = threading.Barrier(IN_FLIGHT)

    def when_all_are_there(call):
        if len(call.json["messages"]) == 1:
            together.wait(120)
        return respond(call)

    server.respond = when_all_are_there
    for name in names:
        set_up(
            project, {"a": observed(f"sdks.py:{name}", concurrency=IN_FLIGHT)}, IN_FLIGHT * ROUNDS
        )
        project.run("run", env=variables(server) | {"THREADS": str(IN_FLIGHT)})
        results = project.json("results")
        rows.append((name, len(results), sum(told(r) != story(r["input"]) for r in results)))
    title = f"One OpenAI client, {IN_FLIGHT} cases in flight"
    print_table(title, ("the app is", "cases", "with a step wrong or missing"), rows)


def delays(project, server):
    def timed():
        for n in range(TOKENS):
            time.sleep(0.01)
            choice = {
                "delta": {"content": "a"},
                "finish_reason": "stop" if n == TOKENS - 1 else None,
            }
            yield f"data: {json.dumps({'at': time.monotonic(), 'choices': [choice]})}\n\n"

    server.respond = lambda call: Reply(chunks=timed()) if call.json["stream"] else "word " * 100
    project.write("timer.py", TIMER)
    rows = []
    for function, cases, what in (("calls", 50, "a call"), ("tokens", 1, "a streamed token")):
        set_up(project, {"a": observed(f"timer.py:{function}", concurrency=1)}, cases)
        project.run("run", env=variables(server) | {"DIRECT": server.url})
        outputs = [json.loads(result["output"]) for result in project.json("results")]
        relayed, direct = (
            statistics.quantiles([1000 * t for each in outputs for t in each[way]], n=20)
            for way in ("OPENAI_BASE_URL", "DIRECT")
        )
        for name, place in (("5th percentile", 0), ("median", 9), ("95th percentile", 18)):
            figures = (direct[place], relayed[place], relayed[place] - direct[place])
            rows.append((f"{what}, {name}", *(f"{each:.2f}" for each in figures)))
    print_table("Milliseconds; tokens are 10 ms apart", ("", "direct", "relayed", "added"), rows)


def replay(project, server):
    rows, env = [], variables(server)

    def bought(label, *arguments):
        server.calls.clear()
        code = project.run("check", *arguments, env=env).code
        rows.append((label, len(server.calls), code))

    def edit(old, new):
        project.write("bare.py", (project.folder / "bare.py").read_text().replace(old, new))

    server.respond = respond
    set_up(project, {"a": observed("bare.py:answer")}, CASES, thresholds=[{"min_pass_rate": 1}])
    bought("the first run")
    edit('startswith("NEVER")', 'endswith(("0", "5"))')
    bought("--cache, after an edit that reaches a fifth", "--cache")
    edit("starts at once", "is quick")
    bought("--cache, after one that reaches no request", "--cache")

    def noisy(call):
        is_last = call.json["messages"][-1]["role"] == "tool"
        return "lost" if is_last and time.monotonic_ns() // 1000 % 2 else respond(call)

    server.respond = noisy
    set_up(project, {"a": observed("bare.py:answer")}, CASES, thresholds=[{"max_regressions": 0}])
    project.commit()
    edit("starts at once", "is quick")
    for _ in range(3):
        bought("--against, after such an edit; the model fails half", "--against", "main")
    print_table(f"{CASES} cases of two calls", ("", "calls bought", "exit code"), rows)


if __name__ == "__main__":
    for part in (delays, replay, crowds):
        with tempfile.TemporaryDirectory() as folder:
            part(Project(Path(folder)), served := Server())
            served.close()
