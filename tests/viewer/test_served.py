"""The viewer under `evalrun serve`."""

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
