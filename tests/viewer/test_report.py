"""What `evalrun report` puts in its file. These need no browser."""

import base64
import json
import re
import zlib

import evalrun
from evalrun.analysis.scores import summarize
from evalrun.api import viewing
from evalrun.api.history import report_of
from evalrun.api.workspace import Workspace
from evalrun.gates.rules import RULES
from evalrun.reports import wording
from evalrun.reports.viewer.grid import FIGURES
from tests.analysis.rows import Rows
from tests.support.server import chat
from tests.support.serving import serving


def documents(page):
    found = re.findall(r'data-name="([^"]+)">([^<]*)</script>', page)
    return {name: json.loads(zlib.decompress(base64.b64decode(text))) for name, text in found}


def written(project, *arguments):
    ran = project.run("report", *arguments, "-o", "out.html")
    assert ran.code == 0, ran.err
    return documents((project.folder / "out.html").read_text("utf-8"))


def runs_in(found):
    return [name for name in found if re.fullmatch("runs/[^/]+", name)]


def test_the_file_and_the_server_give_the_same_documents(quickstart):
    found = written(quickstart)
    del found["start"]
    assert len(runs_in(found)) == 2
    with serving(quickstart) as client:
        assert {name: client.get(f"/api/viewer/{name}").json() for name in found} == found


def test_no_compare_leaves_the_previous_answers_out(quickstart):
    assert "Club membership is free" in json.dumps(written(quickstart))
    assert "Club membership is free" not in json.dumps(written(quickstart, "--no-compare"))


def test_a_large_previous_run_is_left_out(quickstart, monkeypatch):
    monkeypatch.setattr(viewing, "MOST_RESULTS_OF_PREVIOUS_RUN", 9)
    with Workspace(quickstart.folder) as workspace:
        stored = workspace.find_run("latest")
        page = "".join(viewing.page(workspace, report_of(stored), stored))
    assert len(runs_in(documents(page))) == 1


def test_the_page_names_no_folder_of_the_machine(quickstart):
    assert quickstart.folder.name not in json.dumps(written(quickstart))


def test_a_wrong_ref_writes_nothing(quickstart):
    ran = quickstart.run("report", "--compare", "nothing", "-o", "never.html")
    assert (ran.code, "there is no run 'nothing'" in ran.err) == (2, True)
    assert not (quickstart.folder / "never.html").exists()


def test_an_exported_run_and_one_target_of_it_can_be_shown(project):
    project.evalfile("""
        targets: {a: echo, b: {provider: recorded, output: kept out}}
        suites: {s: {cases: [{input: hello, expect: [{contains: hello}]}]}}
    """)
    project.run("run")
    project.run("export", "-o", "run.jsonl")
    alone = json.dumps(written(project, "run.jsonl@a", "--db", "other.db"))
    assert "hello" in alone
    assert "kept out" not in alone
    project.run("run")
    assert "kept out" not in json.dumps(written(project, "latest@a"))
    found = written(project, "latest@b", "--compare", "latest@a")
    (compared,) = (document for name, document in found.items() if "/against/" in name)
    assert compared["pairs"][0]["kinds"]["regressed"]["count"] == 1
    assert {f"runs/{compared[side]['key']}" for side in "ab"} == set(runs_in(found))


def test_a_cached_answer_keeps_its_price_and_its_reasoning(project, serve):
    server = serve(lambda _: chat("hello", usage=(1000, 0), reasoning_content="Greet back."))
    price = {"input": 3, "output": 3}
    target = {"provider": "openai", "model": "m", "base_url": server.url, "price": price}
    suite = {"cases": [{"input": "hi", "expect": [{"contains": "hello"}]}]}
    project.evalfile({"targets": {"m": target}, "suites": {"s": suite}})
    project.run("run", "--cache")
    assert project.json("run", "--cache")["scores"][0]["cached"] == 1
    found = written(project)
    name = f"runs/{found['start']}"
    assert found[f"{name}/trends"][0]["costs"][0]["costText"] == "$3.00"
    (result,) = found[f"{name}/cases/0/0"]["0"]["results"]
    assert result["turns"][0]["before"] == [["reasoning", "reasoning", "Greet back."]]


def overview_of(found):
    return found[f"runs/{found['start']}"]


def test_errors_are_counted_whole_and_a_target_without_a_grade_has_no_rate(project):
    project.write("app.py", "def down(n):\n    raise RuntimeError(f'HTTP 503: req_{n}f3a9c1')\n")
    project.write("cases.csv", "input\n" + "".join(f"{n}\n" for n in range(30)))
    project.evalfile("""
        targets: {up: echo, down: {provider: python, function: "app.py:down", retries: 0}}
        suites: {s: {cases: cases.csv, expect: [{regex: .}]}}
    """)
    ran = project.run("check", "-f", "evalfile.yaml", "--html", "out.html")
    found = documents((project.folder / "out.html").read_text("utf-8"))
    (errors,) = overview_of(found)["errors"]
    assert errors["title"] in ran.out
    assert errors["title"] == f"s on down, {len(errors['positions']):,} results"
    assert all(note in ran.out for note in overview_of(found)["notes"])
    assert "0%" not in overview_of(found)["scores"]["rows"][1]["texts"]
    (trend,) = found[f"runs/{found['start']}/trends"]
    for points in (trend["costs"], trend["history"][0]["points"]):
        assert [point["text"][:8] for point in points] == ["100% (88", "no grade"]


def test_runs_whose_targets_have_nothing_in_common_can_still_be_compared(project):
    suites = {"s": {"cases": [{"input": "hi", "expect": [{"contains": "a"}]}]}}
    for names in ("ab", "cd"):
        targets = {name: {"provider": "recorded", "output": name} for name in names}
        project.evalfile({"targets": targets, "suites": suites})
        evalrun.run(project.folder)
    (compared,) = (doc for name, doc in written(project).items() if "/against/" in name)
    assert [pair["targets"] for pair in compared["pairs"]] == [["a", "c"], ["b", "d"]]


def test_past_a_limit_a_file_pairs_each_target_with_the_first(sweep, monkeypatch):
    monkeypatch.setattr(viewing, "MOST_PAIRS", 27)
    with Workspace(sweep.folder) as workspace:
        stored = workspace.find_run("latest")
        found = documents("".join(viewing.page(workspace, report_of(stored), stored)))
    pairs = [name.split("/")[-2:] for name in found if "/targets/" in name]
    assert len(pairs) == 14 and all("0" in pair for pair in pairs)


def test_a_live_run_with_every_result_says_that_it_is_asking_again():
    report = summarize(Rows(["P", "F"], status="running"))
    assert wording.so_far(report).endswith("some are being asked again.")


def test_an_interrupted_check_is_resumed_by_check():
    for asks in ("-", "P"):
        report = summarize(Rows(["P", asks], status="interrupted", gated=True))
        assert [*wording.circumstances(report, " -f x")][-1].endswith("check --resume r1 -f x")
        assert wording.verdict(report)[0] == "INCOMPLETE"


def test_every_rule_on_time_or_money_shows_its_figure():
    assert {name for name, rule in RULES.items() if not rule.quality} == {
        *FIGURES,
        "max_error_rate",
    }
