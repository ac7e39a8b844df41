"""How time and memory grow with a run: python -m tests.benchmarks.scale --help

The answers are recorded and have one check, so all that is measured is evalrun's own work.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import click
from tabulate import tabulate

from tests.benchmarks.peers.measuring import QUESTION, cost_of
from tests.support.project import COMMAND

EVALFILE = """\
targets:
  model: {provider: recorded, output: "{{ answer }}"}
suites:
  sums: {cases: cases.jsonl, prompt: "{{ question }}", expect: [{contains: "{{ truth }}"}]}
thresholds:
  - min_pass_rate: 85%
"""
PARSE = "import json; [0 for line in open('cases.jsonl') if not json.loads(line)]"
FORMATS = ("table", "json", "csv", "markdown")

# Each group follows a `check`, and a step may use what those before it left.
GROUPS = {
    "results": [f"results --format {format}" for format in FORMATS],
    "diff": ["export -o run.jsonl", "merge run.jsonl", "diff", "diff --format json"],
    "baseline": [
        "baseline save --run latest -o base.json",
        "check --baseline base.json",
        "diff base.json latest",
    ],
    "rest": ["get", "get --junit junit.xml --markdown run.md", "regrade latest", "prune --keep 1"],
}


def case_rows(count, padding=0):
    """Every tenth answer is wrong. `padding` makes each that many characters longer."""
    working = ("Let us work it out, one step at a time.\n" * (padding // 40 + 1))[:padding]
    for n in range(count):
        answer = f"{working}That makes {3 * n + (n % 10 == 9)} pairs."
        truth = f"makes {3 * n} pairs"
        yield {"id": f"case-{n}", "question": QUESTION.format(n), "answer": answer, "truth": truth}


def write_project(folder, count, padding=0):
    folder.mkdir(exist_ok=True)
    (folder / "evalfile.yaml").write_text(EVALFILE, encoding="utf-8")
    with (folder / "cases.jsonl").open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in case_rows(count, padding))
    return folder


def keep_bytecode(scratch):
    """As an installed package has it, whatever this shell says."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(scratch / "bytecode")


def cost_in(folder, *command):
    """Its output is dropped, and it must exit 0."""
    return cost_of(["sh", "-c", 'exec "$@" >/dev/null', "sh", *command], cwd=folder)[0]


def print_table(title, headers, rows):
    print(f"{title}\n\n{tabulate(rows, headers, 'github', disable_numparse=True)}\n", flush=True)


def measure(scratch, count, padding, steps):
    """The cost of each step, of only parsing the cases, and the bytes that `check` stored."""
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        folder = write_project(Path(name), count, padding)
        parsing = cost_in(folder, sys.executable, "-c", PARSE)
        costs = {"check": cost_in(folder, COMMAND, "check")}
        stored = (folder / ".evalrun" / "runs.db").stat().st_size
        (run,) = json.loads(cost_of([COMMAND, "list", "--format", "json"], cwd=folder)[1])
        if (run["done"], run["failed"]) != (count, count // 10):
            raise SystemExit(f"the run is wrong: {run}")
        costs |= {step: cost_in(folder, COMMAND, *step.split()) for step in steps}
    return costs, parsing, stored


def growth(sizes, costs):
    """A step's cells. From the second size on: CPU time for each case, against the size before."""
    for index, (size, cost) in enumerate(zip(sizes, costs, strict=True)):
        yield f"{cost.wall:.1f} s, {cost.megabytes:.0f} MB"
        if index:
            before = costs[index - 1]
            yield f"{cost.cpu / size / (before.cpu / sizes[index - 1]):.2f}x"
            yield f"{cost.megabytes / before.megabytes:.2f}x"


@click.command()
@click.argument("sizes", nargs=-1, type=click.IntRange(10))
@click.option("--only", type=click.Choice(list(GROUPS)), multiple=True, help="Default: all.")
@click.option("--padding", default=0, help="Make each answer this many characters longer.")
def main(sizes, only, padding):
    """Run SIZES cases (default: 20000 200000) through each command.

    \b
    A million:     200000 1000000 --only results --only diff
    Long answers:  2000 20000 --padding 50000
    """
    sizes = sizes or (20_000, 200_000)
    steps = [step for group, steps in GROUPS.items() if group in (only or GROUPS) for step in steps]
    with tempfile.TemporaryDirectory() as scratch:
        keep_bytecode(Path(scratch))
        measure(scratch, 10, padding, steps)
        found = [measure(scratch, size, padding, steps) for size in sizes]
    print_table(
        "`check` on recorded answers, start-up included:",
        ["cases", "results a second", "a CPU second", "time against parsing", "bytes a result"],
        [
            [
                f"{size:,}",
                f"{size / costs['check'].wall:,.0f}",
                f"{size / costs['check'].cpu:,.0f}",
                f"{costs['check'].cpu / parsing.cpu:.1f}x",
                f"{stored / size:,.0f}",
            ]
            for size, (costs, parsing, stored) in zip(sizes, found, strict=True)
        ],
    )
    later = [title for size in sizes[1:] for title in (f"{size:,}", "time a case", "memory")]
    print_table(
        "Ratios are to the size before; 1.00x time a case is linear.",
        ["command", f"{sizes[0]:,}", *later],
        [
            [f"`{step}`", *growth(sizes, [costs[step] for costs, _, _ in found])]
            for step in ("check", *steps)
        ],
    )


if __name__ == "__main__":
    main()
