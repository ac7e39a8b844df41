"""Every command, the Python API and the HTTP routes: python -m tests.benchmarks.breadth --help

Times are the least of several tries; CPU time, but over HTTP wall time. What lists recent runs
returns up to its limit of them from the large store, and one from the small.
"""

import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from statistics import quantiles

import click
import httpx
import yaml

import evalrun
from tests.benchmarks.scale import case_rows, cost_in, keep_bytecode, print_table, write_project
from tests.support.project import COMMAND, Project
from tests.support.serving import serving

CASES = 20
CLIENTS = 50
SUITE = {"prompt": "{{ question }}", "expect": [{"contains": "{{ truth }}"}]}
RECORDED = {"provider": "recorded", "output": "{{ answer }}"}
CASE = {"id": "a", "input": "2 + 2?", "expect": [{"contains": "4"}]}
POSTED = {"id": "posted", "name": "Posted", "cases": [CASE]}
VERDICT = {"provider": "python", "function": "app.py:judge"}
CODE = """
import time

def judge(prompt):
    return '{"reason": "It is.", "pass": true}'

def slowly(prompt):
    time.sleep(0.02)
    return prompt
"""

# Those that only read come first, so that the small store still holds one run.
# What comes before a semicolon is not timed, and {} is a new name each time.
COMMANDS = [
    *("--help", "schema", "validate", "lint", "suites list", "suites get sums"),
    *("list", "list --format json", "get", "results", "scorecard", "cancel latest"),
    *("diff latest latest", "export -o run.jsonl", "report", "frontier", "prune --keep 5000"),
    *("check --dry-run", "check", "run", "check --run latest", "regrade latest", "merge run.jsonl"),
    *("baseline save -o base.json", "check --baseline base.json"),
    *("suites create --file s.json", "suites create --file s.json; suites delete posted"),
    *("calibrate labels.csv --rubric Right", "import promptfoo p.json -o p.yaml --force"),
    "init {}",
]
ON_EACH_SHAPE = [
    *("validate", "lint", "check", "get", "results", "scorecard", "diff latest latest"),
    *("get --junit junit.xml", "report", "baseline save --run latest -o base.json"),
    *("check --baseline base.json", "regrade latest"),
]
CALLS = {
    "list_runs": lambda folder: evalrun.list_runs(evalfile=folder),
    "get_run": lambda folder: evalrun.get_run("latest", evalfile=folder),
    "results": lambda folder: list(evalrun.results("latest", evalfile=folder)),
    "scorecard": lambda folder: evalrun.scorecard(evalfile=folder),
    "diff": lambda folder: evalrun.diff("latest", "latest", evalfile=folder),
    "list_suites": lambda folder: evalrun.list_suites(evalfile=folder),
    "evaluate_case": lambda _: evalrun.evaluate_case(CASE, "It is 4."),
    "run_suite": lambda folder: evalrun.run_suite("sums", {"case-0": "0"}, evalfile=folder),
    "check": evalrun.check,
}
ROUTES = [
    *("/api/evals", "/api/evals/latest", "/api/evals/scorecard", "/api/evals/suites", "/"),
    *("/api/viewer/runs", "/api/viewer/runs/latest", "/api/viewer/runs/latest/grid"),
    ("/api/evals", {"suiteId": "sums", "outputs": {"case-0": "0"}}),
    ("/api/evals/suites", POSTED),
    ("/api/evals", {"suiteId": "sums"}),
]


def least(measure, tries):
    measure()
    return min(measure() for _ in range(tries))


def timed(clock, function, *arguments):
    started = clock()
    function(*arguments)
    return clock() - started


def command_time(folder, command, tries):
    def once():
        steps = command.format(time.time_ns()).split(";")
        costs = [cost_in(folder, COMMAND, *step.split()) for step in steps]
        return costs[-1].cpu

    return least(once, tries)


@cache
def click_time():
    return least(lambda: cost_in(".", sys.executable, "-c", "import click").cpu, 10)


def store_of(folder, runs):
    project = Project(write_project(folder, CASES))
    written = yaml.safe_load((folder / "evalfile.yaml").read_text(encoding="utf-8"))
    project.evalfile(written | {"targets": {"a": RECORDED, "b": RECORDED}, "judge": VERDICT})
    project.write("app.py", CODE)
    project.write("s.json", POSTED)
    project.write("labels.csv", "output,label\nYes,pass\nNo,fail\n")
    tests = [{"vars": row} for row in case_rows(CASES)]
    asserts = {"assert": [{"type": "contains", "value": "sold"}]}
    config = {"prompts": ["{{question}}"], "providers": ["echo"], "defaultTest": asserts}
    project.write("p.json", config | {"tests": tests})
    for _ in range(runs):
        evalrun.check(folder)
    return folder


def compare_stores(title, scratch, runs, times_in):
    """`times_in(folder)` gives seconds by name."""
    one, many = (times_in(store_of(scratch / str(count), count)) for count in (1, runs))
    print_table(
        title,
        ["", "store of one run", "against `import click`", f"with {runs:,} runs"],
        [
            [
                f"`{name}`",
                f"{took * 1000:.3g} ms",
                f"{took / click_time():.3g}x",
                f"{many[name] / took:.2f}x",
            ]
            for name, took in one.items()
        ],
    )


def commands(scratch, runs, tries, **_):
    def times_in(folder):
        return {command: command_time(folder, command, tries) for command in COMMANDS}

    compare_stores(f"Commands, on {CASES} cases:", scratch, runs, times_in)


def python(scratch, runs, tries, **_):
    def times_in(folder):
        return {
            name: least(lambda call=call: timed(time.process_time, call, folder), 10 * tries)
            for name, call in CALLS.items()
        }

    compare_stores("Python calls, once imported:", scratch, runs, times_in)


def http(scratch, runs, tries, **_):
    def times_in(folder):
        with serving(Project(folder)) as client:
            return dict(route_time(client, route, 10 * tries) for route in ROUTES)

    compare_stores("HTTP routes:", scratch, runs, times_in)


def route_time(client, route, tries):
    path, body = (route, None) if isinstance(route, str) else route
    method = "POST" if body else "GET"

    def ask():
        client.request(method, path, json=body).raise_for_status()

    name = f"{method} {path} {' '.join(body or ())}".strip()
    return name, least(lambda: timed(time.perf_counter, ask), tries)


def polling(scratch, **_):
    project = Project(write_project(scratch, 1000))
    project.write("app.py", CODE)
    slow = {"provider": "python", "function": "app.py:slowly"}
    suite = {"cases": "cases.jsonl", **SUITE}
    project.evalfile({"targets": {"slow": slow}, "suites": {"sums": suite}})

    def poll(address):
        """As fast as it is answered, until the run ends. Any error ends the benchmark."""
        times = []
        # This is plain HTTP, and loading certificates 50 times would outlast much of the run.
        with httpx.Client(timeout=60, trust_env=False, verify=False) as own:
            while True:
                reply = own.get(address).raise_for_status()
                if reply.json()["status"] not in ("queued", "running"):
                    return times
                times.append(reply.elapsed.total_seconds())

    rows = []
    with serving(project) as client:
        for clients in (1, CLIENTS):
            run = client.post("/api/evals", json={"suiteId": "sums", "model": "slow"}).json()
            address = client.base_url.join(f"/api/evals/{run['id']}")
            with ThreadPoolExecutor(clients) as pool:
                times = [took for each in pool.map(poll, [address] * clients) for took in each]
            run = client.get(address).json()
            if (run["status"], run["summary"]["errors"]) != ("completed", 0):
                raise SystemExit(f"the run ended as {run['status']}: {run['summary']}")
            cuts = quantiles(times, n=20)
            rows.append([clients, len(times), cuts[9] * 1000, cuts[18] * 1000, run["duration"]])
    print_table(
        "Clients that poll a run with no pause; none got an error:",
        ["clients", "replies", "median", "95th percentile", "the run took"],
        [
            [clients, f"{count:,}", f"{p50:.0f} ms", f"{p95:.0f} ms", f"{took / rows[0][4]:.2f}x"]
            for clients, count, p50, p95, took in rows
        ],
    )


def shaped(folder, results, *, suites=1, targets=2, inline=False, padding=0):
    """A project of that many results, with a threshold for each suite and each target."""
    count = results // suites // targets
    project = Project(write_project(folder, count, padding))
    cases = [{"id": row.pop("id"), "vars": row} for row in case_rows(count)]
    suite = {"cases": cases if inline else "cases.jsonl", **SUITE}
    written = {
        "targets": {f"t{n}": RECORDED for n in range(targets)},
        "suites": {f"s{n}": suite for n in range(suites)},
    }
    written["thresholds"] = [
        {kind: name, "min_pass_rate": "85%"}
        for kind in ("suite", "target")
        for name in written[f"{kind}s"]
    ]
    # By way of JSON, so that what repeats is written out and not made an alias.
    project.evalfile(yaml.safe_dump(json.loads(json.dumps(written))))
    return folder


def shapes(scratch, results, **_):
    kinds = {
        "one suite, two targets": {},
        "inline YAML": {"inline": True},
        "10 KB answers": {"padding": 10_000},
        f"{results // 20:,} suites": {"suites": results // 20},
        f"{results // 50:,} targets": {"targets": results // 50},
    }
    warm = shaped(scratch / "warm", 20)
    columns = []
    for folder in [warm, *(shaped(scratch / n, results, **kind) for n, kind in kinds.items())]:
        columns.append([cost_in(folder, COMMAND, *each.split()).cpu for each in ON_EACH_SHAPE])
    print_table(
        f"{results:,} results in other shapes, against the first:",
        ["", *kinds],
        [
            [f"`{command}`", f"{plain:.2f} s", *(f"{took / plain:.1f}x" for took in others)]
            for command, _, plain, *others in zip(ON_EACH_SHAPE, *columns, strict=True)
        ],
    )


PARTS = {part.__name__: part for part in (commands, python, http, polling, shapes)}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--runs", default=1000, type=click.IntRange(2), help="In the large store.")
@click.option("--results", default=10_000, type=click.IntRange(100), help="In each shape.")
@click.option("--tries", default=3, type=click.IntRange(1))
def main(parts, **sizes):
    """Measure the parts that are named (default: all)."""
    with tempfile.TemporaryDirectory() as name:
        keep_bytecode(Path(name))
        for part in parts or PARTS:
            (scratch := Path(name, part)).mkdir()
            PARTS[part](scratch, **sizes)


if __name__ == "__main__":
    main()
