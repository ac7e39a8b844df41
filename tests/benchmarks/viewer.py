"""How quick the report is to write, open and filter: python -m tests.benchmarks.viewer"""

import json
import re
import tempfile
import time
from pathlib import Path

from tabulate import tabulate

from tests.benchmarks.peers.measuring import QUESTION, cost_of
from tests.support.project import COMMAND, SHARED, Project
from tests.viewer.browser import absence, launched

TIMES = 3
WORKING = "Monday had {0} pairs, so Tuesday had 2 * {0}. Adding the two days gives the total. " * 3


def generated(folder, cases, targets):
    """A project in which each target gets another fifth of the cases wrong."""
    project = Project(folder)
    with project.write("cases.jsonl", "").open("w") as file:
        for n in range(1, cases + 1):
            row = {"id": f"c{n}", "input": QUESTION.format(n), "total": 3 * n}
            for t in range(targets):
                row[f"t{t}"] = f"{WORKING.format(n)}A: {3 * n + (n % 5 == t)}"
            print(json.dumps(row), file=file)
    recorded = {
        f"t{t}": {"provider": "recorded", "output": f"{{{{ t{t} }}}}"} for t in range(targets)
    }
    suite = {"cases": "cases.jsonl", "expect": [{"number": "{{ total }}"}]}
    return project.evalfile({"targets": recorded, "suites": {"sums": suite}})


def steps(page, url, results, failures):
    """Each step, with what must be on the screen when it is done."""
    total = page.locator("#total")

    def shows(selector, pattern):
        page.wait_for_function(
            "([selector, pattern]) => RegExp(pattern).test("
            "[...document.querySelectorAll(selector)].at(-1)?.textContent ?? '')",
            arg=[selector, pattern],
            timeout=120_000,
        )

    page.goto(url)
    shows("h1", f"{results - failures:,} passed, {failures:,} failed")
    yield "open"
    page.evaluate("location.hash = 'view=cases'")
    shows(".preview", ".")
    yield "show the grid"
    page.select_option("#choose-status", "fail")
    shows("#total", " of ")
    shows(".preview", ".")
    yield "filter"
    for step, query in (("first search", "A: 15"), ("next search", "A: 180")):
        before = re.escape(total.text_content())
        page.evaluate("q => location.hash = 'view=cases&q=' + q", query)
        shows("#total", f"^(?!{before}$)[1-9].* of ")
        yield step
    page.locator("#grid").press("End")
    page.keyboard.press("Enter")
    shows("dialog .is-answer", ".")
    yield "open the last case"


def measure(browser, evalfile, folder):
    where = ["-f", evalfile, "--db", folder / "runs.db"]
    running, output = cost_of([COMMAND, "run", *where, "--quiet", "--format", "json"])
    scores = json.loads(output)["scores"]
    results, failures = (sum(score[name] for score in scores) for name in ("total", "failed"))
    file = folder / "report.html"
    writing, _ = cost_of([COMMAND, "report", *where, "-o", file])
    seconds = {}
    for _ in range(TIMES):
        page = browser.new_page()
        started = time.perf_counter()
        for step in steps(page, file.as_uri(), results, failures):
            seconds.setdefault(step, []).append(time.perf_counter() - started)
            started = time.perf_counter()
        page.close()
    return {
        "results": f"{results:,}",
        "file": f"{file.stat().st_size / 1e6:.1f} MB",
        "write": f"{writing.wall:.2f} s",
        "write / run, CPU": f"{writing.cpu / running.cpu:.2f}",
        "memory to write": f"{writing.megabytes:.0f} MB",
    } | {step: f"{sorted(each)[TIMES // 2]:.2f} s" for step, each in seconds.items()}


def main():
    if reason := absence("chromium"):
        raise SystemExit(reason)
    with tempfile.TemporaryDirectory() as scratch, launched() as browser:
        evalfiles = {"GSM8K": SHARED / "data" / "gsm8k" / "evalfile.yaml"}
        if not evalfiles["GSM8K"].exists():
            print("Skipping GSM8K: it is not in ../shared/data/gsm8k")
            evalfiles.clear()
        for cases, targets in ((25_000, 4), (100_000, 1)):
            name = f"{cases:,} x {targets}"
            evalfiles[name] = generated(Path(scratch, name), cases, targets)
        found = {
            name: measure(browser, path, Path(scratch, name)) for name, path in evalfiles.items()
        }
    rows = [[step, *(each[step] for each in found.values())] for step in found[name]]
    print(tabulate(rows, ["", *found], disable_numparse=True, stralign="right"))


if __name__ == "__main__":
    main()
