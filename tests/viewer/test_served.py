"""The viewer under `evalrun serve`."""

import signal
import sys

import pytest
from playwright.sync_api import expect

from tests.support.project import finish
from tests.support.serving import serving
from tests.viewer.projects import WAITING_APP


def test_it_follows_a_run_from_its_start_to_its_verdict(page, project):
    project.write("app.py", WAITING_APP)
    project.evalfile("""
        targets: {app: {provider: python, function: "app.py:answer"}}
        suites:
          words:
            expect: [{contains: o}]
            cases: [{id: one, input: one}, {id: two, input: two}, {id: three, input: three}]
    """)
    project.write("one", "")
    with serving(project) as client:
        page.goto(str(client.base_url))
        expect(page.locator("main")).to_contain_text("No runs yet")
        running = project.start("check")
        try:
            page.locator("td a").click()
            expect(page.locator("h1")).to_have_text("RUNNING 1 of 3 results so far.")
            expect(page.locator("td")).to_have_text(["words", "app", "1", "0", "0", "2"])
            page.get_by_role("link", name="Cases").click()
            cells = page.get_by_role("gridcell")
            expect(cells).to_contain_text(["<script>one</script>", "missing", "missing"])
            cells.nth(1).click()
            expect(page.locator("dialog")).to_contain_text("No result.")
            project.write("two", "")
            expect(page.locator("dialog")).to_contain_text("<script>two</script>")
            page.keyboard.press("Escape")
            expect(page.locator("dialog")).to_be_hidden()
            page.get_by_role("link", name="Overview").click()
        finally:
            project.write("two", "")
            project.write("three", "")
            assert finish(running).code == 1
        expect(page.locator("h1")).to_have_text("FAILED the gate failed.")
        expect(page.locator(".card")).to_contain_text("<script>three</script>")
    expect(page.get_by_role("alert")).to_have_text("The server cannot be reached.")


def test_with_a_token_it_lists_and_compares_runs(page, quickstart):
    with serving(quickstart, env={"EVALRUN_TOKEN": "a-long-made-up-token"}) as client:
        page.goto(f"{client.base_url}?token=a-long-made-up-token")
        expect(page.locator("td:last-child")).to_have_text(["80%", "100%"])
        page.locator("td a").first.click()
        page.get_by_role("link", name="Compare").click()
        expect(page.locator("del").first).to_have_text("Club membership is free")
        page.goto(f"{client.base_url}#run=nothing")
        expect(page.get_by_role("alert")).to_contain_text("there is no run 'nothing'")
        assert client.get("/api/viewer/runs").status_code == 401


def test_a_bad_address_gets_its_cause(quickstart):
    with serving(quickstart) as client:
        for path, cause in {
            "evalrun.baseline.json": "there is no run",
            "latest/against/evalrun.baseline.json": "there is no run",
            "latest/cases/1/0": "no suite number 1",
            f"latest/cases/0/{10**30}": "too large",
            "latest/targets/0/1": "no target number 1",
        }.items():
            reply = client.get(f"/api/viewer/runs/{path}")
            assert reply.is_client_error
            assert cause in reply.text


@pytest.mark.skipif(sys.platform == "win32", reason="there is no SIGSTOP")
def test_a_paused_server_leaves_no_old_view_under_a_new_tab(page, quickstart):
    with serving(quickstart) as client:
        page.goto(f"{client.base_url}#run=latest")
        expect(page.locator("h1")).to_be_visible()
        client.process.send_signal(signal.SIGSTOP)
        try:
            page.get_by_role("link", name="Trends").click()
            expect(page.locator("main")).to_have_text("Loading…")
            expect(page.get_by_role("alert")).to_contain_text("slow to answer")
        finally:
            client.process.send_signal(signal.SIGCONT)
        expect(page.locator("main")).to_contain_text("Pass rate over time")
        expect(page.get_by_role("alert")).to_be_hidden()


def test_a_sweep_in_a_second_evalfile(page, project):
    project.write("app.py", "def answer(word, params): return word")
    project.evalfile("suites: {s: {cases: [{input: a, expect: [{exact: a}]}]}}")
    project.write(
        "more.yaml",
        """
        targets:
          app:
            provider: python
            function: app.py:answer
            matrix: {params.n: [1, 2, 3, 4, 5, 6, 7, 8, 9]}
        suites: {s: {repeats: 2, expect: [{exact: a}], cases: [{input: a}, {id: b, input: b}]}}
        """,
    )
    assert project.run("check", "-f", "more.yaml").code == 1
    with serving(project) as client:
        assert client.get("/api/viewer/runs/latest").json()["commandSuffix"] == " -f more.yaml"
        page.goto(f"{client.base_url}#run=latest&view=cases&status=fail")
        page.get_by_role("link", name="Overview").click()
        expect(page.locator(".causes").first).to_contain_text("1 failed every time: b")

        page.reload()
        page.get_by_role("link", name="Cases", exact=True).click()
        expect(page.locator("#total")).to_have_text("1 of 2 cases")

        page.get_by_role("link", name="Trends").click()
        swatches = page.locator("figure").first.locator(".swatch")
        expect(swatches).to_have_count(9)
        assert len({each.get_attribute("class") for each in swatches.all()}) == 9
        expect(page.locator("rect.dot")).to_have_count(1)

        page.set_viewport_size({"width": 390, "height": 800})
        page.get_by_title("All runs").click()
        expect(page.locator(".runs td").last).to_be_in_viewport(ratio=1)
    assert " -f more.yaml" in project.run("get", "latest").out


def test_a_gate_on_one_class_counts_only_its_own_mistakes(page, project):
    project.write("app.py", "def answer(word): return word")
    project.write("cases.csv", "id,input,want\nright,a,a\nmissed,b,a\nclaimed,a,b\nother,b,c\n")
    project.evalfile("""
        targets: {app: {provider: python, function: "app.py:answer"}}
        suites: {s: {cases: cases.csv, expect: [{class: "{{ want }}"}]}}
        thresholds: [{min_recall: {a: 90%}, min_precision: {a: 90%, c: 90%}}]
    """)
    assert project.run("check", "--html", "red.html").code == 1
    for gate, case in {
        "min_recall (class a)": "missed",
        "min_precision (class a)": "claimed",
        "min_precision (class c)": "other",
    }.items():
        page.goto((project.folder / "red.html").as_uri())
        page.locator(".gate", has_text=gate).get_by_role("link").click()
        expect(page.get_by_role("rowheader").locator("strong")).to_have_text([case])
