"""One run of one tool, measured and verified."""

import json
import multiprocessing
import os
import resource
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.benchmarks.peers import server
from tests.benchmarks.peers.tools import SETTINGS

QUESTION = "A shop sold {} pairs of shoes on Monday, and twice as many on Tuesday. How many in all?"


class Workload(NamedTuple):
    cases: int
    in_flight: int
    delay: float
    function: str = ""  # That of programs/functions.py which answers, in place of the server.

    def __str__(self):
        if self.function:
            return f"{self.cases:,} calls of the Python function `{self.function}`"
        return f"{self.cases:,} cases, {self.in_flight} in flight, {self.delay * 1000:g} ms delay"

    def rows(self):
        """An echo fails every tenth, so a tool that grades nothing is found out."""
        return [
            {"id": f"c{n}", "question": QUESTION.format(n), "wanted": f"sold {n + (n % 10 == 9)} p"}
            for n in range(self.cases)
        ]


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    first_call: float = 0.0


def cost_of(command, **options):
    """What the command and its children cost, and what it printed."""
    ended, sizes = threading.Event(), []

    def watch_memory():
        while not ended.wait(0.25):
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                sizes.append(sum(member.memory_info().rss for member in family))

    with tempfile.NamedTemporaryFile("r") as usage:
        # GNU time is small. A child of this process would start with our peak memory as its own.
        timed = ["time", "--quiet", "--format", "%M", "--output", usage.name, *command]
        before, started = _children_cpu(), time.monotonic()
        process = psutil.Popen(
            timed, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
        )
        threading.Thread(target=watch_memory).start()
        try:
            output, _ = process.communicate()
        finally:
            ended.set()
        wall, cpu = time.monotonic() - started, _children_cpu() - before
        if process.returncode:
            raise SystemExit(f"{command[0]} exited with {process.returncode}:\n{output[-2000:]}")
        return Cost(wall, cpu, max([int(usage.read()) * 1024, *sizes]) / 2**20), output


def _children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@contextmanager
def serving(delay):
    """The port of an echoing server."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        process = multiprocessing.Process(target=server.serve, args=(listener, delay))
        process.start()
        try:
            yield listener.getsockname()[1]
        finally:
            process.kill()
            process.join()


def measure(tool, workload, scratch, port):
    """Run a tool in a new project. It must ask every case once, and grade each rightly."""
    name, rows, url = tool.command, workload.rows(), f"http://127.0.0.1:{port}/v1"
    home = scratch / tool.home
    program, *arguments = tool.command.format(**workload._asdict()).split()
    environment = SETTINGS | {
        "PATH": os.environ["PATH"],
        "HOME": str(scratch / "home"),
        "PORT": str(port),
        "IN_FLIGHT": str(workload.in_flight),
        "OPENAI_BASE_URL": url,
        "LOCAL_BASE_URL": url,
    }
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        project = _project(Path(folder), rows)
        started = time.monotonic()
        cost, output = cost_of([home / program, *arguments], cwd=project, env=environment)
        passes = tool.passes(output, project, home)
    if passes != sum(row["wanted"] in row["question"] for row in rows):
        raise SystemExit(f"{name} passed {passes} of {len(rows)} cases, which is wrong")
    if workload.function:
        return cost
    seen = _tally(port)
    if sorted(seen["prompts"]) != sorted(row["question"] for row in rows):
        raise SystemExit(f"{name} made {len(seen['prompts'])} calls, not one for each case")
    if seen["most_in_flight"] > workload.in_flight:
        raise SystemExit(f"{name} had {seen['most_in_flight']} calls in flight")
    return cost._replace(first_call=seen["first_call"] - started)


def _project(folder, rows):
    shutil.copytree(Path(__file__).with_name("programs"), folder, dirs_exist_ok=True)
    (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "tests.jsonl").write_text("\n".join(json.dumps({"vars": row}) for row in rows))
    # Projects are repositories, and some tools record the commit.
    git = ["git", "-C", folder, "-c", "user.name=benchmark", "-c", "user.email=benchmark@invalid"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    subprocess.run([*git, "commit", "--quiet", "--allow-empty", "-m", "Start"], check=True)
    return folder


def _tally(port):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/tally")
    return json.load(connection.getresponse())
