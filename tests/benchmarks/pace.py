"""How well the default pace fills a server: python -m tests.benchmarks.pace

Times are the whole command's, start-up included. It takes about four minutes, half of them
for the run at a fixed 4.
"""

import random
import sys
import tempfile
import threading
import time
from pathlib import Path

from tests.support.project import Project
from tests.support.server import Reply, Server

LATENCY = 1.0
WIDE = 0.8  # The sigma of a log-normal latency: one call in twenty takes 2.7 times the mean.


class Model:
    """It refuses calls beyond `allows` at once, and queues those beyond `works_on`."""

    def __init__(self, *, allows=10_000, works_on=10_000, spread=0.0):
        self.places, self.workers = threading.Semaphore(allows), threading.Semaphore(works_on)
        self.spread = spread
        self.refusals, self.work = [], []

    def __call__(self, call):
        if not self.places.acquire(blocking=False):
            self.refusals.append(call)
            return Reply({"error": {"message": "slow down"}}, 429, {"retry-after": "1"})
        factor = random.Random(call.prompt).lognormvariate(-(self.spread**2) / 2, self.spread)
        self.work.append(LATENCY * factor)
        with self.workers:
            time.sleep(LATENCY * factor)
        self.places.release()
        return "ok"


def run(model, cases, *options):
    """The seconds that the command took, and the server."""
    server = Server(model)
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.write("cases.csv", "input\n" + "".join(f"case {n}\n" for n in range(cases)))
        target = {"provider": "openai", "model": "m", "base_url": server.url}
        suite = {"cases": "cases.csv", "expect": [{"exact": "ok"}]}
        project.evalfile({"targets": {"m": target}, "suites": {"pace": suite}})
        began = time.monotonic()
        process = project.start("check", *options)
        _, errors = process.communicate()
        seconds = time.monotonic() - began
    server.close()
    assert process.returncode == 0, errors
    return seconds, server


def main():
    met = True
    for spread, latencies in ((0.0, "even"), (WIDE, "varied")):
        model = Model(allows=24, spread=spread)
        seconds, server = run(model, 1000)
        used, refused = sum(model.work) / 24 / seconds, len(model.refusals) / len(server.calls)
        print(f"allows 24, {latencies} latency: {used:.0%} of capacity, {refused:.1%} refused")
        met &= used >= 0.8 and refused < 0.05

    model = Model(works_on=8, spread=WIDE / 2)
    seconds, server = run(model, 200)
    used = sum(model.work) / 8 / seconds
    print(f"queues beyond 8: {used:.0%} of capacity, at most {server.most_in_flight} in flight")

    fixed, _ = run(Model(), 500, "--concurrency", 4)
    adaptive, _ = run(Model(), 500)
    print(f"no limit, even latency: {adaptive:.1f}s, {fixed / adaptive:.1f}x sooner than 4 at once")
    met &= fixed / adaptive >= 8

    model = Model(spread=WIDE)
    seconds, _ = run(model, 500)
    sooner = sum(model.work) / 4 / seconds
    print(
        f"no limit, varied latency: {seconds:.1f}s (the slowest call took {max(model.work):.1f}s),"
        f" {sooner:.1f}x sooner than 4 at once could be"
    )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
