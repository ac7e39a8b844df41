"""evalrun beside its peers, on the same work: python -m tests.benchmarks.peers

Needs Linux, with git, GNU time, unshare, ip and (to install Node) micromamba.
"""

import math
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import click
from tabulate import tabulate

from tests.benchmarks import scale
from tests.benchmarks.peers import tools
from tests.benchmarks.peers.measuring import Cost, Workload, cost_of, measure, serving
from tests.benchmarks.peers.tools import ON_A_FUNCTION, TOOLS

WORKLOADS = {
    "small": Workload(10, 4, 0),
    "medium": Workload(2_000, 64, 0.05),
    "wide": Workload(10_000, 256, 0.05),
    "function": Workload(10_000, 4, 0, "sync"),
    "async-function": Workload(10_000, 4, 0, "asynchronous"),
}
PARTS = ["help", *WORKLOADS, "recorded"]
RECORDED = 200_000
ENOUGH = 20  # Seconds of one tool on one workload, after which it gets no further run.


@click.command(help=__doc__)
@click.option("--workload", "workloads", multiple=True, type=click.Choice(PARTS))
@click.option("--tool", "chosen", multiple=True, type=click.Choice(list(TOOLS)))
@click.option("--runs", default=5, type=click.IntRange(1), help="Take medians of up to this many.")
@click.option(
    "--scratch",
    type=click.Path(path_type=Path, resolve_path=True),
    default=Path(tempfile.gettempdir(), "evalrun-peers"),
    help="Where the tools are installed. Peers that are there already are reused.",
)
@click.option("--isolated", is_flag=True, hidden=True)
def main(workloads, chosen, runs, scratch, isolated):
    names = list(dict.fromkeys(["evalrun", *(chosen or TOOLS)]))
    homes = [scratch / home for home in dict.fromkeys(TOOLS[name].home for name in names)]
    if not isolated:
        (scratch / "home").mkdir(parents=True, exist_ok=True)
        os.environ["PATH"] = f"{scratch / 'node/bin'}:{os.environ['PATH']}"
        for home in homes:
            click.echo(f"Installing {home.name}", err=True)
            tools.install(home)
        os.execvp("unshare", ["unshare", "-rn", sys.executable, *sys.orig_argv[1:], "--isolated"])
    only_loopback()
    versions = ", ".join(f"{home.name} {tools.version(home)}" for home in homes)
    click.echo(f"{versions}; Python {sys.version.split()[0]}; {os.cpu_count()} cores")
    with serving(0) as port:  # Each tool's first start fills its own caches, and is not counted.
        for name in names:
            measure(TOOLS[name], WORKLOADS["small"], scratch, port)
    for key in workloads or PARTS:
        if key == "help":
            show("Start-up", help_costs(scratch / "evalrun/bin", runs))
        elif key == "recorded":
            show(f"{RECORDED:,} recorded answers", recorded_costs(scratch, runs))
        else:
            show(WORKLOADS[key], run_costs(names, WORKLOADS[key], scratch, runs))


def only_loopback():
    if subprocess.check_output(["ip", "-brief", "link", "show", "up"]):
        raise SystemExit("this is not a new network namespace")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def help_costs(programs, runs):
    commands = {
        "evalrun --help": [programs / "evalrun", "--help"],
        'python -c "import click"': [programs / "python", "-c", "import click"],
    }
    return in_turns(commands, lambda name: cost_of(commands[name], cwd=programs)[0], runs * 4)


def recorded_costs(scratch, runs):
    programs = scratch / "evalrun/bin"
    commands = {
        "only parsing the file": [programs / "python", "-c", scale.PARSE],
        "evalrun": [programs / "evalrun", "check"],
    }
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        folder = scale.write_project(Path(name), RECORDED)

        def run(name):
            shutil.rmtree(folder / ".evalrun", ignore_errors=True)
            return cost_of(commands[name], cwd=folder, env={"PATH": os.environ["PATH"]})[0]

        # One runs twenty times as long, and would else be timed in the first turns alone.
        return in_turns(commands, run, runs, enough=math.inf)


def run_costs(names, workload, scratch, runs):
    known = ON_A_FUNCTION if workload.function else TOOLS
    able = [name for name in names if name in known]
    with serving(workload.delay) as port:
        return in_turns(able, lambda name: measure(known[name], workload, scratch, port), runs)


def in_turns(names, run, runs, enough=ENOUGH):
    """The tools take turns, so that a change in the machine's load falls on all of them."""
    costs = {name: [] for name in names}
    for _ in range(runs):
        for name, so_far in costs.items():
            if sum(cost.wall for cost in so_far) < enough:
                so_far.append(run(name))
    return costs


def show(title, costs):
    """A Markdown table of medians, with each as a multiple of the first row's."""
    medians = [Cost(*map(median, zip(*runs, strict=True))) for runs in costs.values()]
    ours = medians[0]
    rows = [
        [
            name,
            f"{cost.wall:.3f} s ({cost.wall / ours.wall:.2f}x)",
            f"{cost.cpu:.3f} s ({cost.cpu / ours.cpu:.2f}x)",
            f"{cost.megabytes:.0f} MB ({cost.megabytes / ours.megabytes:.2f}x)",
            f"{cost.first_call:.2f} s" if cost.first_call else "",
            len(runs),
        ]
        for (name, runs), cost in zip(costs.items(), medians, strict=True)
    ]
    headers = [title, "wall time", "CPU", "peak memory", "first call", "runs"]
    click.echo("\n" + tabulate(rows, headers, "github"))


main(prog_name="python -m tests.benchmarks.peers")
