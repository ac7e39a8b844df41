"""A CPU-bound Python target on two Dask workers, against one process.

python -m tests.benchmarks.cluster
"""

import tempfile
import time
from pathlib import Path

import distributed
from tabulate import tabulate

from tests.support.evalfiles import questions
from tests.support.project import Project

CASES = 60
BOT = """
def answer(prompt):
    state = int(prompt[1:])
    for step in range(15_000_000):
        state = (state * 31 + step) % 1_000_003
    return str(state)
"""


def timed(project, *arguments):
    started = time.monotonic()
    ran = project.run("run", *arguments)
    seconds = time.monotonic() - started
    assert ran.code == 0, ran.err
    return seconds, [(r["case"], r["output"], r["status"]) for r in project.json("results")]


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
    ):
        project = Project(Path(folder))
        project.write("bot.py", BOT)
        project.evalfile(questions(CASES, {"provider": "python", "function": "bot.py:answer"}, "7"))
        ways = {
            "one process": ["--concurrency", 1],
            "--dask ADDRESS, two workers": ["--dask", cluster.scheduler_address],
            "--dask local, its start included": ["--dask", "local"],
        }
        runs = {name: timed(project, *arguments) for name, arguments in ways.items()}
    alone, expected = runs["one process"]
    assert len(expected) == CASES
    assert all(results == expected for _, results in runs.values()), "the results differ"
    rows = [[name, f"{took:.1f} s", f"{alone / took:.2f}x"] for name, (took, _) in runs.items()]
    print(tabulate(rows, [f"{CASES} cases", "wall time", "speed"], "github"))


if __name__ == "__main__":
    main()
