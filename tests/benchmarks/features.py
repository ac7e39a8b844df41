"""Each feature at its usual size and at ten times that: python -m tests.benchmarks.features --help

Each goes through the command, Python, and HTTP where it has a route. Times are CPU time with that
of child processes, but over HTTP wall time. The texts are drawn anew for each invocation.
"""

import csv
import json
import os
import random
import resource
import tempfile
import time
from contextlib import closing
from itertools import accumulate
from pathlib import Path
from string import ascii_lowercase
from typing import Any, NamedTuple

import click

import evalrun
from tests.benchmarks.logs import chat
from tests.benchmarks.scale import cost_in, keep_bytecode, print_table
from tests.support.project import COMMAND, Project
from tests.support.server import Server
from tests.support.serving import serving

chance = random.Random()
WORDS = ["".join(chance.choices(ascii_lowercase, k=chance.randint(2, 9))) for _ in range(20_000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
SKILLS = {"a": 0.9, "b": 0.8, "c": 0.7, "d": 0.6}
RUN = ("POST", "/api/evals", {"suiteId": "s", "wait": True})
OBSERVED = """
import json, os, urllib.request

def answer(text):
    for _ in range(2):
        body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]})
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        with urllib.request.urlopen(url, body.encode()) as reply:
            text = json.load(reply)["choices"][0]["message"]["content"]
    return text
"""


class Ways(NamedTuple):
    command: str
    python: Any
    http: tuple | None = None
    before: Any = None  # Called before each way, to undo what the last one did.


def words(count):
    return " ".join(chance.choices(WORDS, cum_weights=ZIPF, k=count))


def rows(count):
    """Four models' answers to questions of varied difficulty."""
    for n in range(count):
        ease, truth = chance.random(), chance.randrange(10_000)
        row = {"id": f"c{n}", "input": f"{words(30)} {truth}", "truth": truth, "level": n % 5}
        for name, skill in SKILLS.items():
            said = truth + (chance.random() / 2 + ease / 2 > skill) * chance.randint(1, 3)
            row[name] = f"{words(40)}. The answer is {said}."
        yield row | {"tags": f"topic{n % 8}"}


def write(project, cases, targets, expect, **more):
    project.write("cases.jsonl", "".join(json.dumps(case) + "\n" for case in cases))
    suite = {"cases": "cases.jsonl", "expect": expect}
    gate = {"thresholds": [{"min_pass_rate": "1%"}]}
    project.evalfile({"targets": targets, "suites": {"s": suite}} | gate | more)


def checking(project, **options):
    return lambda: evalrun.check(project.folder, **options)


def answered(project, count, models=SKILLS):
    """A stored run of recorded answers. Returns the arguments that name its project."""
    targets = {
        name: {"provider": "recorded", "output": f"{{{{ {name} }}}}", "cost": SKILLS[name] ** 9}
        for name in models
    }
    write(project, rows(count), targets, [{"number": "{{ truth }}", "name": "right"}])
    evalrun.run(project.folder)
    return {"evalfile": project.folder}


def echoing(project, count, **more):
    project.write("app.py", "def answer(text):\n    return text\n")
    target = {"provider": "python", "function": "app.py:answer"}
    write(project, rows(count), {"app": target}, [{"contains": "{{ truth }}"}], **more)


def against(project, count):
    """A harmless edit, where a tenth of the cases fail on both sides."""
    echoing(project, count, thresholds=[{"max_regressions": 0}])
    project.write("app.py", "def answer(text):\n    return '' if text[-1] == '7' else text\n")
    project.commit()
    project.write("app.py", "def answer(said):\n    return '' if said[-1] == '7' else said\n")
    return Ways("check --against main", checking(project, against="main"))


def baseline_update(project, count):
    """A tenth of the cases are new."""
    echoing(project, count, baseline="base.json", thresholds=[{"max_regressions": 0}])
    lines = (project.folder / "cases.jsonl").read_bytes().splitlines(keepends=True)
    project.write("cases.jsonl", b"".join(lines[count // 10 :]))
    evalrun.save_baseline(project.folder)
    project.write("cases.jsonl", b"".join(lines))
    saved = (project.folder / "base.json").read_bytes()
    return Ways(
        "baseline update",
        lambda: evalrun.update_baseline(project.folder),
        before=lambda: project.write("base.json", saved),
    )


def observe(project, count):
    """Two model calls a case."""
    project.write("app.py", OBSERVED)
    target = {"provider": "python", "function": "app.py:answer", "observe": True}
    write(project, rows(count), {"app": target}, [{"contains": "{{ truth }}"}])
    return Ways("check", checking(project), RUN)


def import_logs(project, count):
    log = project.write("chats.jsonl", "".join(chat(n, chance) for n in range(count)))
    return Ways(
        "import logs chats.jsonl -o out.jsonl --force --sample 200",
        lambda: evalrun.import_logs(log, project.folder / "out.jsonl", sample=200, force=True),
    )


def explain(project, count):
    here = answered(project, count, "c")
    return Ways(
        "explain", lambda: evalrun.explain(**here), ("GET", "/api/viewer/runs/latest/causes")
    )


def label(project, count):
    here, sheet = answered(project, count, "c"), project.folder / "sheet.csv"
    return Ways(
        "label --check right -o sheet.csv",
        lambda: evalrun.write_label_sheet("latest", sheet, check="right", **here),
        ("GET", "/api/labels/latest"),
        lambda: sheet.unlink(missing_ok=True),
    )


def calibrate(project, count):
    """A twentieth of the answers have labels."""
    here, sheet = answered(project, count, "c"), project.folder / "sheet.csv"
    evalrun.write_label_sheet("latest", sheet, check="right", sample=count // 20, **here)
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        filled = [row | {"label": chance.choice(["pass", "fail"])} for row in csv.DictReader(file)]
    with sheet.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, filled[0])
        writer.writeheader()
        writer.writerows(filled)
    evalrun.import_labels(sheet, by="benchmark", **here)
    return Ways(
        "calibrate --run latest --check right",
        lambda: evalrun.calibrate(run="latest", check="right", **here),
    )


def frontier(project, count):
    """Four targets."""
    here = answered(project, count)
    return Ways("frontier", lambda: evalrun.frontier(**here))


def matrix(project, count):
    """That many targets, on 50 cases."""
    project.write("app.py", "def answer(text, params):\n    return text[: params['x'] * 40]\n")
    factors = {"params.x": [4, 5, 6, 7], "params.y": list(range(count // 4))}
    target = {"provider": "python", "function": "app.py:answer", "matrix": factors}
    write(project, rows(50), {"app": target}, [{"regex": "[a-z]"}, {"contains": "{{ truth }}"}])
    written = json.loads((project.folder / "evalfile.yaml").read_bytes())
    project.evalfile(written | {"thresholds": [{"min_pass_rate": 0}]})
    return Ways("check", checking(project), RUN)


def run_tests(project, count):
    cases = (
        {"input": f"Add {n}.", "code": f"def add(x): return x + {n}", "n": n} for n in range(count)
    )
    target = {"provider": "recorded", "output": "{{ code }}"}
    expect = [{"run_tests": "assert add(0) == {{ n }}"}]
    write(project, cases, {"t": target}, expect, sandbox="bubblewrap")
    return Ways("check", checking(project), RUN)


def javascript(project, count):
    """A target and a check."""
    project.write("app.mjs", "export const answer = (text) => text;\n")
    target = {"provider": "javascript", "function": "app.mjs:answer"}
    write(project, rows(count), {"t": target}, [{"javascript": {"code": "output.length > 150"}}])
    return Ways("check", checking(project), RUN)


USUAL_SIZES = {
    against: 200,
    baseline_update: 200,
    observe: 50,
    import_logs: 1000,
    explain: 1000,
    label: 1000,
    calibrate: 1000,
    frontier: 500,
    matrix: 12,
    run_tests: 20,
    javascript: 200,
}
FEATURES = {feature.__name__: feature for feature in USUAL_SIZES}


def cpu_time():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure(feature, project, size):
    """Seconds by way, and the command's peak of memory."""
    ways = feature(project, size)

    def timed(clock, action):
        if ways.before:
            ways.before()
        began = clock()
        done = action()
        return clock() - began, done

    _, cost = timed(cpu_time, lambda: cost_in(project.folder, COMMAND, *ways.command.split()))
    seconds = {"command": cost.cpu, "Python": timed(cpu_time, ways.python)[0]}
    if ways.http:
        method, path, *body = ways.http
        with serving(project) as client:

            def ask():
                client.request(method, path, json=body[0] if body else None).raise_for_status()

            seconds["HTTP"] = timed(time.perf_counter, ask)[0]
    return seconds, cost.megabytes


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(FEATURES)))
@click.option(
    "--times", default=1, type=click.IntRange(1), help="Make both sizes this much larger."
)
def main(names, times):
    """Measure the features that are named (default: all)."""
    table = []
    with tempfile.TemporaryDirectory() as scratch, closing(Server(lambda c: c.prompt)) as model:
        keep_bytecode(Path(scratch))
        os.environ |= {"OPENAI_BASE_URL": model.url, "OTEL_SDK_DISABLED": "true"}
        for name in names or FEATURES:
            feature = FEATURES[name]
            size = USUAL_SIZES[feature]
            # The first pays for imports, and is not counted.
            _, (usual, memory), (large, large_memory) = (
                measure(feature, Project(Path(tempfile.mkdtemp(dir=scratch))), each)
                for each in (size, size * times, size * times * 10)
            )
            cells = [
                f"{usual[way]:.2f} s, {large[way] / usual[way]:.1f}x" if way in usual else ""
                for way in ("command", "Python", "HTTP")
            ]
            table.append([name, f"{size * times:,}", *cells, f"{large_memory / memory:.2f}x"])
    print_table(
        "The time at the usual size, and how much longer ten times the size takes:",
        ["", "usual size", "command", "Python", "HTTP", "memory"],
        table,
    )


if __name__ == "__main__":
    main()
