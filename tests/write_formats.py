"""Writes the fixture of the format that is not released yet: `python -m tests.write_formats`.

Run it after a change to what is stored, and last before a release. Then raise `UNRELEASED`.
"""

import json
import shutil
import tempfile
from pathlib import Path

from tests.support.project import Project

UNRELEASED = "2"
FORMATS = Path(__file__).parent / "formats"
# A run keeps the path of its evalfile, which should say nothing of the machine.
WRITTEN_AT = Path("/project")
KEPT = ("app.py", "evalfile.yaml", "suite.json", "baseline.json", "export.jsonl", "runs.db")

APP = """
    import pathlib


    def answer(question, messages):
        paid = {"usage": {"input": 10, "output": 5}, "cost": 0.001}
        if messages[-1]["content"] == "In stock?":
            calls = [{"name": "stock", "arguments": {}, "result": "12 pairs"}]
            return {"output": "Yes.", "tool_calls": calls, **paid}
        if pathlib.Path(__file__).with_name("broken").exists():
            return {"output": "No idea.", **paid}
        return {"output": "30 days", "context": ["Returns take 30 days."], **paid}
"""


def write(project):
    def run(*arguments, code=0):
        ran = project.run(*arguments, "--db", "runs.db")
        assert ran.code == code, ran.out + ran.err

    for name in ("evalfile.yaml", "suite.json"):
        shutil.copy(FORMATS / "1" / name, project.folder)
    project.write("app.py", APP)
    project.write(".gitignore", "__pycache__\nruns.db*\n")
    run("suites", "create", "--file", "suite.json")
    run("baseline", "save", "--asks", 4)
    project.commit()
    broken = project.write("broken", "")
    run("check", "shop", "--target", "app", "--against", "HEAD", code=1)
    broken.unlink()
    run("check")
    run("export", "-o", "export.jsonl")


def printed(project):
    def of(*arguments):
        return project.json(*arguments, "--db", "runs.db")

    listed = of("list")
    latest, against = (
        {"get": of("get", run["id"]), "results": of("results", run["id"], "--detail", "--reasks")}
        for run in listed[:2]
    )
    return latest | {"list": listed, "earlier": [against]}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        first, moved = WRITTEN_AT, Path(scratch, "moved")
        first.mkdir()
        write(Project(first))
        shutil.move(first, moved)  # Tests read it elsewhere too, where its paths are shown in full.
        (folder := FORMATS / UNRELEASED).mkdir(exist_ok=True)
        for name in KEPT:
            shutil.copy(moved / name, folder)
        said = json.dumps(printed(Project(moved)), ensure_ascii=False)
        (folder / "printed.json").write_text(said + "\n", "utf-8")
