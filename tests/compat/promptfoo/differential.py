"""Real promptfoo against evalrun, on generated assertions and on whole projects.

    python -m tests.compat.promptfoo.differential PATH/TO/promptfoo [--save]

It needs Linux, and Node 22 or later on the PATH. It moves itself into a network namespace that
has only loopback. With --save, the verdicts that both gave become the expected values in CI.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.compat.promptfoo import comparing, generated
from tests.support.server import Server

QUIET = {f"PROMPTFOO_DISABLE_{name}": "1" for name in ("TELEMETRY", "UPDATE", "SHARING")}


def promptfoo_rows(command, folder, server):
    env = {**comparing.environment(server), **QUIET, "HOME": str(folder.parent)}
    report = folder.parent / "report.json"
    report.unlink(missing_ok=True)
    flags = ["--no-cache", "--no-write", "--no-table", "--no-share", "-o", report]
    ran = subprocess.run([command, "eval", *flags], cwd=folder, env=env, capture_output=True)
    assert report.exists(), (ran.stdout + ran.stderr).decode()
    rows = []
    for result in json.loads(report.read_bytes())["results"]["results"]:
        status = (
            "pass" if result["success"] else "fail" if result["failureReason"] == 1 else "error"
        )
        output = (result.get("response") or {}).get("output")
        if not isinstance(output, str):
            output = json.dumps(output, ensure_ascii=False, separators=(",", ":"))
        name = result["testCase"].get("description")
        rows.append(comparing.row(name, status, result["score"], output))
    return comparing.in_order(rows, folder)


def compare(command, folder, server):
    """The rows, if both tools gave the same."""
    theirs = promptfoo_rows(command, folder, server)
    ours = comparing.evalrun_rows(folder, server)
    counts = ", ".join(f"{sum(r[1] == s for r in theirs)} {s}" for s in ("pass", "fail", "error"))
    print(f"{folder.name}: {'same' if ours == theirs else 'DIFFERENT'} ({counts})")
    for tool, rows, others in (("promptfoo", theirs, ours), ("evalrun", ours, theirs)):
        for row in rows:
            if rows.count(row) != others.count(row):
                print(f"  {tool:9} {row}")
    return theirs if ours == theirs else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("promptfoo", type=os.path.abspath)
    parser.add_argument("--only", help="one project, or `assertions`")
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--save", action="store_true")
    options = parser.parse_args()
    if "EVALRUN_ISOLATED" not in os.environ:
        isolate = [
            "unshare",
            "-rn",
            "sh",
            "-c",
            'ip link set lo up && EVALRUN_ISOLATED=1 exec "$@"',
            "sh",
        ]
        return subprocess.call([*isolate, sys.executable, "-m", __spec__.name, *sys.argv[1:]])

    server, agreed = Server(comparing.respond), {}
    with tempfile.TemporaryDirectory() as scratch:
        for source in comparing.PROJECTS:
            if options.only in (None, source.name):
                folder = shutil.copytree(source, Path(scratch, source.name))
                agreed[source.name] = compare(options.promptfoo, folder, server)
        if options.only in (None, "assertions"):
            tests, folder = (
                generated.tests(options.count, options.seed),
                Path(scratch, "assertions"),
            )
            comparing.write_assertions(folder, tests)
            rows = {row[0]: row for row in compare(options.promptfoo, folder, server) or ()}
            agreed["assertions"] = rows and [[*rows[t["description"]][1:3], t] for t in tests]
    for name, rows in agreed.items():
        if options.save and rows:
            lines = "".join(json.dumps(row) + "\n" for row in rows)
            comparing.AGREED.mkdir(exist_ok=True)
            (comparing.AGREED / f"{name}.jsonl").write_text(lines, "utf-8")
    return 0 if agreed and all(agreed.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
