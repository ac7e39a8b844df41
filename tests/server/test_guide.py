"""OmniRoute's eval guide, step by step, through each interface."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import evalrun
from evalrun.api.workspace import registered_suites
from tests.support.project import wait_until
from tests.support.serving import serving


def case(case_id, question, strategy, value, *tags):
    return {
        "id": case_id,
        "name": f"Case {case_id}",
        "model": "small",
        "input": {"messages": [{"role": "user", "content": question}]},
        "expected": {"strategy": strategy, "value": value},
        "tags": list(tags),
    }


SUITE = {
    "id": "shop",
    "name": "Shop",
    "cases": [
        case("a", " Returns take 30 DAYS ", "contains", "30 days", "policy"),
        case("b", "red\nblue", "regex", "^red.blue$"),
        case("c", "Yes", "exact", "yes"),
    ],
}


@pytest.fixture(autouse=True)
def gateway(serve, monkeypatch):
    """Echoes, but never answers for the model `stuck`."""
    release = threading.Event()
    server = serve(lambda call: (call.json["model"] != "stuck" or release.wait(60)) and call.prompt)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key-0123456789")
    yield server
    release.set()
    registered_suites.clear()


def test_by_command_line(project, gateway):
    project.write("suite.json", SUITE)
    assert project.json("suites", "create", "--file", "suite.json")["case_count"] == 3
    assert {"shop", "golden-set"} <= {suite["id"] for suite in project.json("suites", "list")}
    assert project.json("suites", "get", "shop")["cases"][0]["name"] == "Case a"

    report = project.json("run", "shop", "--watch", "--detach", "--concurrency", 2)
    run_id = report["run"]["id"]
    assert (report["run"]["status"], report["scores"][0]["passed"]) == ("completed", 2)
    assert {(call.json["model"], call.json["max_tokens"]) for call in gateway.calls} == {
        ("small", 512)
    }
    assert [run["id"] for run in project.json("list", "--suite", "shop")] == [run_id]
    assert project.json("get", run_id)["scores"] == report["scores"]
    assert [result["case"] for result in project.json("results", run_id, "--failed")] == ["c"]
    assert project.json("scorecard", run_id)["overall"]["pass_rate"] == 2 / 3
    assert project.json("run", "shop", "--tag", "policy", "-m", "big")["scores"][0]["total"] == 1

    stuck = project.json("run", "shop", "--model", "stuck", "--detach")["run"]["id"]
    assert project.json("cancel", stuck, "--yes")["status"] == "cancelled"
    assert project.run("suites", "delete", "shop").code == 0
    assert (project.run("run", "shop").code, len(project.json("list"))) == (2, 3)


def test_by_http(project):
    with serving(project) as client:
        created = client.post("/api/evals/suites", json=SUITE)
        assert (created.status_code, created.json()["suite"]["caseCount"]) == (201, 3)
        assert "shop" in [suite["id"] for suite in client.get("/api/evals/suites").json()["items"]]
        assert client.get("/api/evals/shop").json()["cases"][2]["sortOrder"] == 2

        queued = client.post("/api/evals", json={"suiteId": "shop", "model": "big"}).json()
        address = f"/api/evals/{queued['id']}"
        seen = [queued["status"]]
        wait_until(
            lambda: seen.append(client.get(address).json()["status"]) or seen[-1] == "completed"
        )
        assert seen[0] == "queued"
        assert set(seen) <= {"queued", "running", "completed"}
        run = client.get(address).json()
        assert run["summary"] == {"total": 3, "passed": 2, "failed": 1, "errors": 0, "passRate": 67}
        assert (run["target"]["key"], run["outputs"]["c"]) == ("model:big", "Yes")
        assert run["results"][0]["details"]["searchTerm"] == "30 days"
        failed = client.get(address, params={"filter": "failed"}).json()["results"]
        assert [(result["id"], result["input"]) for result in failed] == [("c", "Yes")]
        card = client.get(address, params={"scorecard": "true"}).json()
        assert (card["score"], card["breakdown"]) == (2 / 3, {"tag:policy": 1})

        overview = client.get("/api/evals", params={"status": "completed"}).json()
        assert overview["items"][0]["id"] == overview["recentRuns"][0]["id"] == run["id"]
        assert overview["scorecard"]["perSuite"] == [
            {"id": "shop:model:big", "name": "Shop · Model: big", "passRate": 67}
        ]
        assert "model:small" in [target["key"] for target in overview["targets"]]

        compared = {"suiteId": "shop", "compareTarget": {"type": "model", "id": "big"}}
        finished = client.post("/api/evals", json=compared).json()
        assert [run["target"]["label"] for run in finished["runs"]] == [
            "Suite defaults",
            "Model: big",
        ]
        assert {run["runGroupId"] for run in finished["runs"]} == {finished["runGroupId"]} != {None}
        assert (
            finished["scorecard"]["totalPassed"] == finished["historyScorecard"]["totalPassed"] == 4
        )

        graded = client.post("/api/evals", json={"suiteId": "shop", "outputs": {"c": "yes"}}).json()
        assert graded["summary"]["passRate"] == 33
        assert len(client.get("/api/evals/shop/history").json()["runs"]) == 3

        stuck = client.post("/api/evals", json={"suiteId": "shop", "model": "stuck"}).json()
        cancelled = client.post(f"/api/evals/{stuck['id']}", json={"op": "cancel"})
        assert cancelled.json()["status"] == "cancelled"
        renamed = client.put("/api/evals/suites/shop", json={**SUITE, "id": "x", "name": "New"})
        assert (renamed.json()["suite"]["id"], renamed.json()["suite"]["name"]) == ("shop", "New")
        assert client.delete("/api/evals/suites/shop").json() == {"success": True}
        assert client.get("/api/evals/suites/shop").status_code == 404
        assert len(client.get("/api/evals/scorecard").json()["runs"]) == 4


def test_in_python(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    custom = {"strategy": "custom", "fn": lambda output, case: output == case["id"]}
    evalrun.register_suite(
        {**SUITE, "cases": [*SUITE["cases"], {**case("d", "d", "", ""), "expected": custom}]}
    )
    assert {suite.id: suite.case_count for suite in evalrun.list_suites()}["shop"] == 4
    assert evalrun.get_suite("nope") is None
    assert evalrun.evaluate_case(evalrun.get_suite("shop").cases[0], "In 30 days.").passed
    assert not evalrun.evaluate_case(SUITE["cases"][2], "yes ")

    graded = evalrun.run_suite("shop", {"a": "30 days", "b": "no", "c": "yes", "d": "d"})
    assert (graded.summary.pass_rate, evalrun.list_runs()) == (0.75, [])
    theirs = {"suiteId": "other", "summary": {"total": 4, "passed": 1}}
    assert evalrun.create_scorecard([graded, theirs]).overall_pass_rate == 0.5
    assert evalrun.get_run(evalrun.save_run(graded)).scores[0].passed == 3

    report = evalrun.run(suites="shop", models="big")
    assert [entry.run.id for entry in evalrun.list_runs()] == [report.run.id, graded.id]
    assert [result.case for result in evalrun.results(report, status="fail")] == ["c"]
    assert evalrun.scorecard([report]).overall.passed == 3
    assert evalrun.diff(graded.id, report)[0].regressed.ids == ("c",)

    with ThreadPoolExecutor() as pool:
        stuck = pool.submit(evalrun.run, suites="shop", models="stuck")
        (entry,) = wait_until(lambda: evalrun.list_runs(status="running"))
        assert evalrun.cancel(entry.run.id).run.status == "cancelled"
        assert stuck.result().exit_code == 3


def test_both_forms_work_inside_a_running_loop(project):
    suite = str(project.write("suite.json", SUITE))
    db = project.folder / "runs.db"

    async def notebook():
        blocking = evalrun.check(db=db, suites=suite)
        awaited = await evalrun.check_async(db=db, suites=suite)
        return blocking.verdict, awaited.verdict, await evalrun.diff_async(blocking, awaited, db=db)

    first, second, (pair,) = asyncio.run(notebook())
    assert (first, second, pair.paired) == ("fail", "fail", 3)
