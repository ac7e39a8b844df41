"""What the boundary around the user's code costs, and what `processes` gains.

python -m tests.benchmarks.workers
"""

import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tabulate import tabulate

from tests.support.project import COMMAND, Project

ROUNDS = 5
BOT = """
def quick(prompt):
    return prompt

def busy(prompt):
    return prompt + str(sum(step * step for step in range(1_000_000)))
"""


def check(project, cases, function, **settings):
    """The command that checks this many cases."""
    project.write(f"{cases}.csv", "input\n" + "".join(f"q{n}\n" for n in range(cases)))
    target = {"provider": "python", "function": f"bot.py:{function}", **settings}
    suite = {"cases": f"{cases}.csv", "expect": [{"contains": "q"}]}
    evalfile = {"targets": {"bot": target if function else "echo"}, "suites": {"s": suite}}
    name = f"{cases}-{function}-{len(settings)}.yaml"
    return [COMMAND, "check", "-f", project.write(name, evalfile)]


def compare(project, title, commands):
    """The commands take turns, so that a busy machine slows them alike."""
    seconds = {name: [] for name in commands}
    for _ in range(ROUNDS):
        for name, command in commands.items():
            shutil.rmtree(project.folder / ".evalrun", ignore_errors=True)
            began = time.monotonic()
            subprocess.run(command, cwd=project.folder, check=True, capture_output=True)
            seconds[name].append(time.monotonic() - began)
    medians = {name: statistics.median(each) for name, each in seconds.items()}
    first = next(iter(medians.values()))
    rows = [[name, f"{took:.2f} s", f"{took / first:.2f}x"] for name, took in medians.items()]
    print(tabulate(rows, [title, "wall time", "ratio"], "github"), end="\n\n")


def main():
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.write("bot.py", BOT)
        start = {"echo": check(project, 5, ""), "python": check(project, 5, "quick")}
        compare(project, "5 cases", start)
        busy = {
            f"processes: {n}": check(project, 40, "busy", **extra)
            for n, extra in ((2, {"processes": 2}), (1, {}))
        }
        compare(project, "40 busy calls", busy)


if __name__ == "__main__":
    main()
