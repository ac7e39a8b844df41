"""The page tells the truth, can be read, and finds its way back: in Chromium and in Firefox."""

import re
import signal
import sys

import pytest
from playwright.sync_api import expect

from tests.support.project import finish
from tests.support.serving import serving
from tests.viewer.browser import PROGRAMS
from tests.viewer.projects import MANY_TARGETS, MIXED, WAITING_APP

pytestmark = pytest.mark.parametrize("browser", PROGRAMS, indirect=True)
with_signals = pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")


def go(page, address):
    page.evaluate("address => { location.hash = address }", address)


def row(page, case):
    return page.get_by_role("row").filter(has=page.locator(f"strong:text-is('{case}')"))


def test_a_cell_shows_why_it_counts_against_the_run(page, shop):
    page.goto(shop.url + "#view=cases")
    talk = row(page, "talk").get_by_role("gridcell").nth(1)
    expect(talk.locator(".gist")).to_contain_text("turn 1 (also 2): expected")
    expect(talk.locator(".preview")).to_have_text("You said first.")
    expect(row(page, "empty").locator(".fail")).to_contain_text(["known failure"])
    expect(row(page, "empty")).to_contain_text("(empty answer)")
    expect(row(page, "empty")).not_to_contain_text("region")
    talk.click()
    turn = r"turn {0}user{1}answerYou said {1}\.\W*{2}contains, turn {0}.*"
    turns = [(1, "first", "fail"), (2, "second", "fail"), (3, "third", "pass")]
    page.get_by_role("button", name="ask 1", exact=True).click()
    expect(page.locator("dialog .result")).to_have_text(
        re.compile("".join(turn.format(*each) for each in turns))
    )

    for name, case, why in [
        ("check warmth", "rude", "warmth failed.*It reads as curt"),
        ("max_p95_latency", "slow", r"took \d"),
    ]:
        go(page, "")
        page.get_by_text("more gates failed or undecided").click()
        page.locator(".gate").filter(has_text=name).get_by_role("link").click()
        expect(row(page, case).locator("[role=gridcell].fail")).to_contain_text(re.compile(why))

    go(page, "case=order")
    page.get_by_role("button", name="ask 1", exact=True).click()
    expect(page.locator("dialog .checks .badge")).to_have_text(["✕fail"])
    go(page, "case=rude")
    expect(page.locator("dialog")).to_contain_text("ada says passwarmth")


def test_errors_and_failures_are_grouped_and_lead_to_their_cause(page, shop, sweep):
    page.goto(shop.url)
    errors = page.locator("section").filter(has_text=re.compile("^Errors")).locator(".gate")
    expect(errors).to_contain_text([re.compile("17 results.*503"), re.compile("3 results.*401")])
    errors.last.get_by_role("link").click()
    expect(page.locator("[role=rowheader] strong")).to_have_text(["d0", "d1", "d2"])

    page.goto(sweep.url)
    for words in ("on the 8 targets of triage", "size matters", "What each class was taken for"):
        expect(page.locator("main")).to_contain_text(words)
    causes = page.locator(".causes").first
    expect(causes).to_contain_text("tag fourth")
    largest = causes.locator("td a").first
    results = largest.text_content()
    largest.click()
    expect(page.locator("#total")).to_have_text(f"{results} of 96 cases")


def test_the_old_version_stands_beside_this_one(page, shop):
    page.goto(shop.url)
    assert "Step 2 is the first that differs" in shop.checked.out
    first = page.locator(".card").first
    expect(first).to_be_in_viewport()
    expect(first.locator("summary")).to_have_text("Step 2 is the first that differs")
    expect(first.locator(".first :is(del, ins)")).to_have_text(["A1", "A7"])

    page.get_by_role("link", name="Side by side").click()
    page.get_by_label("suite").select_option(label="texts on texts (2 regressed)")
    long, spaced = page.locator(".card").nth(0), page.locator(".card").nth(1)
    expect(long.locator("del, ins")).to_have_text(["30", "14"])
    expect(long.locator("ins")).to_be_in_viewport()
    expect(long.locator(".checks")).to_contain_text(re.compile("for 30 days.*for 14 days"))
    assert spaced.locator("ins.blank").text_content() == " "
    long.locator(".fold").first.click()
    expect(long.locator(".fold")).to_have_count(1)

    long.get_by_role("link").click()
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#case-title")).to_have_text("texts / spaced")
    expect(page.get_by_role("button", name="Next")).to_have_attribute("aria-disabled", "true")


def test_each_paragraph_has_its_direction_and_code_a_fixed_width(page, shop):
    page.goto(shop.url + "#case=mixed")
    answer = page.locator("dialog .is-answer .text")
    expect(answer.locator(".code")).to_have_css("font-family", re.compile("monospace"))
    assert answer.text_content() == MIXED
    lefts = answer.evaluate(
        """(text, words) => words.map((word) => {
            const block = [...text.children].find((each) => each.textContent.includes(word));
            const node = block.firstChild;
            const range = new Range();
            range.setStart(node, node.data.indexOf(word));
            range.setEnd(node, node.data.indexOf(word) + word.length);
            return range.getBoundingClientRect().left - text.getBoundingClientRect().left;
        })""",
        ["שלום", "def", "):", "In Arabic", "مرحبا", "!"],
    )
    hebrew, code, its_end, english, arabic, mark = lefts
    assert code < its_end < 200 < hebrew
    assert english < 200 < mark < arabic


def test_search_and_keys(page, shop):
    page.goto(shop.url + "#view=cases")
    search, total, title = (page.locator(each) for each in ("#search", "#total", "#case-title"))
    expect(total).to_have_text("28 cases")
    page.keyboard.press("j")
    expect(page.locator(".active")).to_have_attribute("id", "cell-1-0")
    for query, cases in [("warmth", ["rude"]), ("containing", []), ("AS  CURT", ["rude"])]:
        search.fill(query)
        expect(page).to_have_url(re.compile(query[-4:]))
        expect(page.locator("[role=rowheader] strong")).to_have_text(cases)
    expect(page.locator("mark")).to_have_text("as curt")

    steps = page.evaluate("history.length")
    for query, case in [("Fine, what", "slow"), ("spaced", "spaced"), ("Fine, what", "slow")]:
        search.fill(query)
        page.keyboard.press("Enter")
        page.keyboard.press("Enter")
        expect(title).to_have_text(f"texts / {case}")
        page.keyboard.press("Escape")
        expect(page).not_to_have_url(re.compile("case="))
    assert page.evaluate("history.length") <= steps + 1

    row(page, "slow").get_by_role("rowheader").click()
    title.click()
    page.keyboard.press("j")
    expect(title).to_have_text("texts / rude")
    page.locator(".question .text").hover()
    page.mouse.down()
    page.mouse.move(5, 300)
    page.mouse.up()
    expect(title).to_be_visible()
    page.mouse.click(5, 300)
    expect(page).not_to_have_url(re.compile("case="))

    page.get_by_label("Targets disagree").check()
    page.keyboard.press("/")
    expect(search).to_be_focused()
    page.get_by_role("link", name="Overview").click()
    page.get_by_role("link", name="Cases", exact=True).click()
    expect(search).to_have_value("Fine, what")
    page.locator("#theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 23)")
    page.locator("#theme").click()


def test_partial_runs_and_many_targets_are_shown_as_what_they_are(page, sweep):
    page.goto(sweep.url + "#view=trends")
    history, costs = page.locator("figure").nth(0), page.locator("figure").nth(1)
    stopped_early = history.locator("a").filter(has_text="of 96 results, run feature/x")
    expect(stopped_early.locator(".hollow")).to_have_count(MANY_TARGETS)
    whole = history.locator("g").filter(has_text="run nightly")
    expect(whole.locator(".dot:not(.hollow)")).to_have_count(MANY_TARGETS)
    expect(history.locator("svg")).to_contain_text("nightly-2031-01-01")
    expect(history).to_contain_text("Earlier points are of router[")
    expect(costs).to_contain_text(re.compile(r"On the \d+ of 96 cases that every target"))
    expect(costs.locator("td:nth-child(2)").first).to_contain_text("100%")
    expect(costs.locator(".name")).to_have_text([str(n + 1) for n in range(MANY_TARGETS)])

    go(page, "view=compare")
    expect(page.get_by_label("A", exact=True)).to_contain_text("run feature/x")
    page.get_by_label("A", exact=True).select_option("targets/6")
    page.get_by_label("B", exact=True).select_option("targets/6/3")
    expect(page.locator(".lead")).to_contain_text(re.compile("large.* -> .*small.*worse"))
    expect(page.locator(".figures")).to_contain_text("cost for each result")

    go(page, "view=cases")
    page.locator("#cell-0-7").scroll_into_view_if_needed()
    expect(page.get_by_role("rowheader").first).to_be_in_viewport(ratio=0.9)


@with_signals
def test_it_draws_what_the_address_names_once_the_server_is_back(context, sweep):
    runs, pair, more = pages = [context.new_page() for _ in range(3)]
    with serving(sweep) as client:
        url = str(client.base_url)
        runs.goto(url)
        expect(runs.locator("tr").nth(2)).to_contain_text(re.compile(r"pass \(settled after \d+"))
        pair.goto(url + "#run=feature/x&view=compare&with=against/v1.0.0")
        expect(pair.locator(".titles")).to_contain_text("in run v1.0.0")
        more.goto(url + "#run=nightly-2031-01-01&view=compare&with=targets/0/1")
        expect(more.locator(".card")).to_have_count(20)
    more.evaluate("opened.run.forgetCases()")  # As if the next twenty were in another block.
    more.get_by_role("button", name="Show more").click()
    runs.locator("td a").first.click()
    pair.get_by_label("A", exact=True).select_option("targets/4")
    for page in pages:
        expect(page.get_by_role("alert")).to_have_text("The server cannot be reached.")
    expect(pair.locator(".titles")).to_have_count(0)
    with serving(sweep, "--port", client.base_url.port) as client:
        expect(runs.locator("h1")).to_be_visible()
        expect(pair.locator(".titles")).to_contain_text("large")
        more.get_by_role("button", name="Show more").click()
        expect(more.locator(".card .title")).to_have_text([f"t{n}" for n in range(40)])
        for page in pages:
            expect(page.get_by_role("alert")).to_be_hidden()
            page.close()


@with_signals
def test_it_follows_the_latest_run_and_says_how_to_resume_a_check(page, project):
    project.write("app.py", WAITING_APP)
    target = {"provider": "python", "function": "app.py:answer"}
    cases = [{"input": word, "expect": [{"contains": "o"}]} for word in ("one", "two", "four")]
    project.write("my evals.yaml", {"targets": {"app": target}, "suites": {"s": {"cases": cases}}})
    flags = ("-f", "my evals.yaml")
    with serving(project, *flags) as client:
        page.goto(f"{client.base_url}#run=latest")
        expect(page.get_by_role("alert")).to_contain_text("there is no run 'latest'")
        running = project.start("check", *flags)
        try:
            expect(page.locator("h1")).to_have_text("RUNNING 0 of 3 results so far.")
            expect(page.get_by_role("alert")).to_be_hidden()
            go(page, "")
            page.locator("td a").evaluate("link => getSelection().selectAllChildren(link)")
            project.write("one", "")
            expect(page.locator("td .badge")).to_have_text("running (1 of 3)")
            assert page.evaluate("String(getSelection())") == page.locator("td a").text_content()
            go(page, "run=latest")
        finally:
            running.send_signal(signal.SIGINT)
            for word in ("two", "four"):
                project.write(word, "")
        told = re.search("go on with: (.*)", finish(running).err)[1]
        assert told.startswith("evalrun check --resume") and told.endswith("-f 'my evals.yaml'")
        expect(page.locator(".verdict")).to_contain_text(told)
        project.run("check", *flags)
        expect(page.locator("h1")).to_contain_text("PASSED")
