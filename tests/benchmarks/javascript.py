"""One promptfoo project with JavaScript assertions, run by promptfoo and, imported, by evalrun.

    unshare -rn python -m tests.benchmarks.javascript PATH/TO/promptfoo

promptfoo needs Node 22 or later on the PATH. The provider is `echo`, so nothing is called.
"""

import json
import os
import sqlite3
import statistics
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.benchmarks.peers.measuring import cost_of
from tests.benchmarks.peers.tools import SETTINGS
from tests.support.project import COMMAND, Project

CASES, RUNS = 2000, 3
ASSERTIONS = [
    "output.includes(context.vars.wanted)",
    "const words = output.split(' ');\nreturn Math.min(1, 20 / words.length);",
    "file://checks.js:numbers",
]
CHECKS = """
exports.numbers = (output) => {
  const count = output.match(/\\d+/g).length;
  return { pass: count === 1, score: 1 / count, reason: `${count} numbers` };
};
"""


def write_project(project):
    """Every tenth case fails, so a tool that grades nothing is found out."""
    tests = [{"vars": {"n": str(n), "wanted": f"sold {n + (n % 10 == 9)} p"}} for n in range(CASES)]
    config = {
        "prompts": ["A shop sold {{n}} pairs of shoes. How many shoes is that?"],
        "providers": ["echo"],
        "defaultTest": {"assert": [{"type": "javascript", "value": code} for code in ASSERTIONS]},
        "tests": tests,
    }
    project.write("promptfooconfig.json", config)
    project.write("checks.js", CHECKS)
    assert project.run("import", "promptfoo").code == 0


def main(promptfoo):
    passing = CASES * 9 // 10
    costs = {"evalrun": [], "promptfoo": []}
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as scratch:
            write_project(Project(Path(scratch)))
            options = {"cwd": scratch, "env": {**os.environ, **SETTINGS, "HOME": scratch}}
            cost, said = cost_of([COMMAND, "run", "--quiet", "--format", "json"], **options)
            assert json.loads(said)["scores"][0]["passed"] == passing, said
            costs["evalrun"].append(cost)
            flags = ["--no-cache", "--no-table", "--no-progress-bar"]
            cost, _ = cost_of([promptfoo, "eval", *flags], **options)
            with closing(sqlite3.connect(Path(scratch, ".promptfoo", "promptfoo.db"))) as stored:
                counted = stored.execute("SELECT count(*), sum(success) FROM eval_results")
                assert counted.fetchone() == (CASES, passing)
            costs["promptfoo"].append(cost)
    print(f"{CASES:,} cases, three JavaScript assertions each; medians of {RUNS} runs")
    for unit, label in (("wall", "s of wall time"), ("cpu", "s of CPU"), ("megabytes", "MB")):
        ours, theirs = (statistics.median(getattr(c, unit) for c in costs[t]) for t in costs)
        print(f"evalrun {ours:.3g}, promptfoo {theirs:.3g} {label}: {theirs / ours:.1f}x")


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]))  # noqa: PTH100
