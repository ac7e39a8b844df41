"""The grid, its filters and a case's details, on a run with several suites and targets."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.project import Project

CASES = 450

APP = """
    asked = set()

    def right(n):
        return {"output": f"It is {n}", "usage": {"input": 1000, "output": 0}}

    def odd(n):
        if n == "7":
            raise RuntimeError("seven is broken")
        return f"It is {n}" if int(n) % 2 else f"no idea about #{n}#"

    def agent(question):
        first = question not in asked
        asked.add(question)
        return {
            "output": "sunny" if first else "rainy",
            "context": ["a passage on clouds"],
            "tool_calls": [{"name": "forecast", "arguments": {"city": "Oslo"}}],
        }

    def judge(prompt):
        return '{"reason": "It names the weather plainly.", "pass": true}'
"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("grid"))
    project.write("app.py", APP)
    rows = (f"n{n},{n},{'tenth' if n % 10 == 0 else ''}\n" for n in range(CASES))
    project.write("numbers.csv", "id,input,tags\n" + "".join(rows))
    project.evalfile("""
        targets:
          right: {provider: python, function: "app.py:right", price: {input: 2, output: 2}}
          odd: {provider: python, function: "app.py:odd", retries: 0}
          agent: {provider: python, function: "app.py:agent", concurrency: 1}
        judge: {provider: python, function: "app.py:judge"}
        suites:
          numbers: {cases: numbers.csv, targets: [right, odd], expect: [{contains: It is}]}
          weather:
            targets: [agent]
            repeats: 2
            cases: [{id: oslo, input: Weather, expect: [{contains: sunny}, {judge: Is plain.}]}]
        thresholds:
          - {suite: numbers, min_pass_rate: 90%}
          - {suite: numbers, tag: tenth, min_pass_rate: 90%}
          - {suite: numbers, min_pass_rate: 49.9%}
    """)
    ran = project.run("check", "--html", "run.html")
    assert ran.code == 1, ran.err
    return (project.folder / "run.html").as_uri()


def test_filters_narrow_the_grid_together(page, url):
    page.goto(url + "#view=cases")
    total = page.locator("#total")
    expect(total).to_have_text("451 cases")
    for name, value, left in [
        ("status", "error", 1),
        ("status", "flaky", 1),
        ("status", "fail", 226),
        ("suite", "numbers", 225),
        ("tag", "tenth", 45),
        ("target", "right", 0),
    ]:
        page.get_by_label(name, exact=True).select_option(value)
        expect(page).to_have_url(re.compile(f"{name}={value}"))
        expect(total).to_have_text(f"{left} of 451 cases")
    expect(page.get_by_role("columnheader")).to_contain_text(["Case", "right"])
    page.get_by_role("link", name="Clear").click()
    expect(total).to_have_text("451 cases")
    page.get_by_label("Targets disagree").check()
    expect(total).to_have_text("225 of 451 cases")


def test_search_reaches_answers_far_down_and_judge_reasons(page, url):
    page.goto(url + "#view=cases")
    for query, case in [("#448#", "n448"), ("weather plainly", "oslo"), ("is broken", "n7")]:
        page.locator("#search").fill(query)
        expect(page.locator("[role=rowheader] strong")).to_have_text([case])


def test_only_the_rows_in_sight_are_drawn(page, url):
    page.goto(url + "#view=cases&suite=numbers")
    expect(page.get_by_role("rowheader").first).to_contain_text("n0")
    page.locator("#grid").press("End")
    expect(page.get_by_role("gridcell").filter(has_text="It is 449").first).to_be_in_viewport()
    assert page.get_by_role("row").count() < 30


def test_each_gate_leads_to_the_cases_that_count_against_it(page, url):
    page.goto(url)
    links = page.locator(".gate").filter(has_text="numbers on odd").get_by_role("link")
    # Two failed gates that overlap; one that the error leaves undecided; the error itself.
    expect(links).to_have_text(["See 225 cases", "See 45 cases", "See 1 case", "See 1 case"])
    links.nth(2).click()
    expect(page.get_by_role("gridcell")).to_contain_text(["seven is broken"])


def test_a_case_shows_context_calls_judge_and_each_repeat(page, url):
    page.goto(url + "#in=weather&case=oslo")
    case = page.locator("dialog")
    for text in ("1/2 pass", "flaky", "rainy", "a passage on clouds", 'forecast({"city": "Oslo"})'):
        expect(case).to_contain_text(text)
    case.get_by_role("button", name="ask 1").click()
    expect(case.locator(".is-answer .text")).to_have_text("sunny")
    expect(case).to_contain_text("It names the weather plainly.")


def test_two_targets_stand_side_by_side(page, url):
    page.goto(url + "#view=compare")
    expect(page.locator(".lead")).to_contain_text("numbers on right -> odd: B is 50.1 points worse")
    expect(page.locator("main nav a")).to_have_text(["regressed 225", "no grade 1", "all 450"])
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".card")).to_have_count(40)


def test_an_unknown_cost_is_not_drawn_as_zero(page, url):
    page.goto(url + "#view=trends")
    costs = page.locator("figure").filter(has_text="Quality against cost").first
    expect(costs.locator("td:last-child")).to_have_text(["$2.00", "unknown"])
    dearest, unknown = (float(dot.get_attribute("cx")) for dot in costs.locator(".dot").all())
    assert dearest < float(costs.locator(".divider").get_attribute("x1")) < unknown
