"""Labelling under `evalrun serve`."""

import pytest
from playwright.sync_api import expect

import evalrun
from tests.support.labelling import answered, kept, mixed, read_sheet, truth
from tests.support.serving import serving


@pytest.fixture
def served(project):
    project.run_id = answered(project, mixed(30, " <img src=x>")).run.id
    with serving(project) as client:
        yield client


def test_one_key_labels_an_answer_and_only_then_shows_the_verdict(page, project, served):
    sheet = project.folder / "s.csv"
    evalrun.write_label_sheet("latest", sheet, check="good", evalfile=project.folder)
    rows = read_sheet(sheet)
    page.goto(f"{served.base_url}/#run={project.run_id}")
    page.get_by_role("link", name="Label", exact=True).click()
    answer, verdict = page.locator("#label-answer"), page.locator("#label-verdict")
    page.get_by_label("Your name").fill("")
    page.get_by_label("Your name").press_sequentially("pf su\n")
    expect(page.locator("main")).not_to_contain_text("judge said")
    for row in rows[:12]:
        expect(answer).to_contain_text(row["output"])
        page.keyboard.press(truth(row)[0])
        said = "fail" if "rude" in row["output"] else "pass"
        expect(verdict).to_contain_text(f"saved: {row['case']}")
        expect(verdict).to_contain_text(f"the judge said {said}")
    assert [(one["case"], one["by"]) for one in kept(project)] == [
        (row["case"], "pf su") for row in rows[:12]
    ]
    found = evalrun.calibrate(run="latest", check="good", evalfile=project.folder)
    assert found.corrected.labels == 12

    page.keyboard.press("s")
    expect(answer).to_contain_text(rows[13]["output"])
    page.keyboard.press("u")
    page.keyboard.press("u")
    page.get_by_label("Note").fill("a slip")
    page.get_by_role("button", name="Fail").click()
    expect(answer).to_contain_text(rows[12]["output"])
    assert kept(project)[-1].items() >= {"case": rows[11]["case"], "note": "a slip"}.items()
    page.reload()
    expect(page.locator("#label-count")).to_have_text("12 of 30 answers labelled")

    # A failed write is shown, and the answer stays.
    path = project.folder / "evalrun.labels.jsonl"
    aside = path.rename(path.with_name("aside"))
    path.mkdir()
    page.keyboard.press("p")
    expect(page.locator(".unsaved")).to_contain_text("The label was not saved: cannot read")
    expect(answer).to_contain_text(rows[12]["output"])
    path.rmdir()
    aside.rename(path)
    page.keyboard.press("p")
    expect(answer).to_contain_text(rows[13]["output"])
    served.process.terminate()
    served.process.wait()
    page.keyboard.press("p")
    expect(page.locator(".unsaved")).to_contain_text("not saved: The server cannot be reached")


def test_the_write_route_is_guarded_and_takes_only_real_answers(project):
    answered(project, mixed(3))
    with serving(project, env={"EVALRUN_TOKEN": "a-token-for-this-test"}) as client:
        route, token = "/api/labels/latest", {"Authorization": "Bearer a-token-for-this-test"}
        offered = client.get(route, headers=token)
        assert "pass" not in offered.text and "fail" not in offered.text
        place = offered.json()["next"][0]["place"]
        body = {"place": place, "check": "good", "label": "fail"}
        refused = [
            (body, {}, 401),
            (body, token | {"Origin": "http://example.com"}, 403),
            (body, token | {"Host": "example.com"}, 403),
            (body | {"label": "maybe"}, token, 400),
            (body | {"check": "other"}, token, 400),
            (body | {"place": place | {"answer": "0" * 16}}, token, 400),
        ]
        for sent, headers, status in refused:
            assert client.post(route, json=sent, headers=headers).status_code == status
        assert evalrun.list_labels(evalfile=project.folder) == []
        assert client.post(route, json=body, headers=token).json()["verdict"] == "pass"
    assert [(one["label"], one["random"]) for one in kept(project)] == [("fail", False)]
