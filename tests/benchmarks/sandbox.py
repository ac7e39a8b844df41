"""HumanEval's 164 canonical solutions: in the sandbox, bare, and in Inspect's local sandbox.

python -m tests.benchmarks.sandbox [INSPECT], where INSPECT is the `inspect` command of another
virtual environment. All run with no network, taking turns.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.support.project import COMMAND, SHARED

ROUNDS = 3
EVALFILE = """
targets:
  canonical: {provider: recorded, output: "{{ canonical_solution }}"}
sandbox: bubblewrap
suites:
  humaneval:
    cases: tasks.jsonl
    prompt: "{{ prompt }}"
    expect:
      - {run_tests: "{{ test }}\\ncheck({{ entry_point }})", before: "{{ prompt }}"}
"""
PROGRAMS = """
import json, sys
PROGRAMS = [
    "{prompt}{canonical_solution}\\n{test}\\ncheck({entry_point})".format(**json.loads(line))
    for line in open("tasks.jsonl")
]
"""
BARE = """
import os, subprocess
from concurrent.futures import ThreadPoolExecutor
def passes(program):
    # In a session, as a sandbox is: a busy kernel shares the processors among sessions.
    command = [sys.executable, "-I", *sys.argv[1:], "-c", program]
    return subprocess.run(command, start_new_session=True).returncode == 0
print(sum(ThreadPoolExecutor(os.cpu_count()).map(passes, PROGRAMS)), "passed")
"""
# It calls no model, and runs the same interpreter as the others.
INSPECT = """
import os
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.util import sandbox

@scorer(metrics=[accuracy()])
def ran():
    async def score(state, target):
        command = [os.environ["BARE_PYTHON"], "-I", "-c", state.input_text]
        return Score(value=int((await sandbox().exec(command, timeout=30)).success))
    return score

@task
def humaneval():
    samples = [Sample(input=program) for program in PROGRAMS]
    return Task(dataset=samples, solver=[], scorer=ran(), sandbox="local")
"""


def measure(command, folder):
    """Wall time, and what was printed."""
    started = time.perf_counter()
    env = {**os.environ, "BARE_PYTHON": os.path.realpath(sys.executable)}
    printed = subprocess.check_output(["unshare", "-n", *command], cwd=folder, env=env, text=True)
    return time.perf_counter() - started, printed


def passed_in_inspect(inspect, folder):
    log = max((folder / "logs").glob("*.eval"))
    results = json.loads(subprocess.check_output([inspect, "log", "dump", "--header-only", log]))
    results = results["results"]
    return results["scores"][0]["metrics"]["accuracy"]["value"] * results["completed_samples"]


def main(folder, inspect=None):
    shutil.copy(SHARED / "data/humaneval/tasks.jsonl", folder)
    files = {"evalfile.yaml": EVALFILE, "bare.py": PROGRAMS + BARE, "task.py": PROGRAMS + INSPECT}
    for name, text in files.items():
        (folder / name).write_text(text)
    python = os.path.realpath(sys.executable)
    commands = {
        "evalrun": [COMMAND, "check"],
        "bare": [python, "bare.py"],
        "bare, without site": [python, "bare.py", "-S"],
    }
    if inspect:
        commands["Inspect"] = [inspect, "eval", "task.py", "--model=none", "--display=none"]
    times = {name: [] for name in commands}
    for _ in range(ROUNDS):
        for name, command in commands.items():
            seconds, printed = measure(command, folder)
            if name == "Inspect":
                assert passed_in_inspect(inspect, folder) == 164
            else:
                assert "164 passed" in printed, printed
            times[name].append(seconds)
            print(f"{name}: {seconds:.2f} s", flush=True)
    for name, each in times.items():
        ratio = median(each) / median(times["evalrun"])
        print(f"{name:20}{median(each):6.2f} s ({min(each):.2f} to {max(each):.2f}) {ratio:5.2f}x")
    print(f"load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:])
