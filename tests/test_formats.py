"""What a released version stored opens, whole, in every later one.

Each folder under formats/ was written by the release of that format version, and is never edited.
Until a format is released, `python -m tests.write_formats` writes its folder anew.
`printed.json` has what that release printed for it; later ones may add fields, and lose none.
"""

import json
import math
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from evalrun.store.journal import LooseJournal

VERSIONS = sorted((Path(__file__).parent / "formats").iterdir())


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def printed(request, project):
    shutil.copytree(request.param, project.folder, dirs_exist_ok=True)
    return json.loads((request.param / "printed.json").read_text("utf-8"))


def assert_holds(now, then, path="$"):
    if isinstance(then, dict):
        for key in then:
            assert_holds(now[key], then[key], f"{path}.{key}")
    elif isinstance(then, list):
        for number, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{path}.{number}")
    else:
        assert now == then, path


def test_runs_open_whole(project, printed):
    earlier = [(then["get"]["run"]["id"], then) for then in printed.get("earlier", ())]
    for ref, then in [("latest", printed), ("export.jsonl", printed), *earlier]:
        assert_holds(project.json("get", ref, "--db", "runs.db"), then["get"])
        results = project.json("results", ref, "--detail", "--reasks", "--db", "runs.db")
        assert_holds(results, then["results"])


def test_the_store_keeps_its_history_and_suites_and_takes_new_runs(project, printed):
    assert_holds(project.json("list", "--db", "runs.db"), printed["list"])
    assert project.json("run", "kept", "--model", "echo", "--db", "runs.db")["scores"][0]["passed"]


def test_the_store_keeps_its_paid_answers(project, printed):
    with closing(sqlite3.connect(project.folder / "runs.db")) as connection:
        keys = [key for (key,) in connection.execute("SELECT key FROM answers")]
    with closing(LooseJournal(project.folder / "runs.db")) as journal:
        assert keys and all(journal.recall(key, math.inf).cached for key in keys)
    report = project.json("regrade", printed["get"]["run"]["id"], "--db", "runs.db")
    assert (report["verdict"], report["run"]["spend"]["calls"]) == ("pass", 0)


def test_the_baseline_still_pairs_with_every_case(project, printed):
    report = project.json("check")
    assert report["verdict"] == "pass"
    for now, then in zip(report["changes"], printed["get"]["changes"], strict=True):
        assert (now["paired"], now["regraded"]) == (then["paired"], 0)
