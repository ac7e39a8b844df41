"""evalrun beside its peers, on the same work: python -m tests.benchmarks.peers

Needs Linux, with git, GNU time, unshare, ip and (to install Node) micromamba.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import click
from tabulate import tabulate

from tests.benchmarks.peers import tools
from tests.benchmarks.peers.measuring import Cost, Workload, cost_of, measure, serving
from tests.benchmarks.peers.tools import TOOLS

WORKLOADS = {
    "small": Workload(10, 4, 0),
    "medium": Workload(2_000, 64, 0.05),
    "wide": Workload(10_000, 256, 0.05),
}
ENOUGH = 20  # Seconds of one tool on one workload, after which it gets no further run.
TOO_SLOW = {("inspect", "wide")}  # Minutes long, so run only for --tool inspect.


@click.command(help=__doc__)
@click.option("--workload", "workloads", multiple=True, type=click.Choice(["help", *WORKLOADS]))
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
            measure(name, WORKLOADS["small"], scratch, port)
    for key in workloads or ["help", *WORKLOADS]:
        if key == "help":
            show("Start-up", help_costs(scratch / "evalrun/bin", runs))
        else:
            able = [name for name in names if chosen or (name, key) not in TOO_SLOW]
            show(WORKLOADS[key], run_costs(able, WORKLOADS[key], scratch, runs))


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


def run_costs(names, workload, scratch, runs):
    with serving(workload.delay) as port:
        return in_turns(names, lambda name: measure(name, workload, scratch, port), runs)


def in_turns(names, run, runs):
    """The tools take turns, so that a change in the machine's load falls on all of them."""
    costs = {name: [] for name in names}
    for _ in range(runs):
        for name, so_far in costs.items():
            if sum(cost.wall for cost in so_far) < ENOUGH:
                so_far.append(run(name))
    return costs


def show(title, costs):
    """A Markdown table of medians, with each as a multiple of evalrun's."""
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
