"""The page of a run whose gates went red."""

import random
import re
from itertools import pairwise

import pytest
from playwright.sync_api import expect


def test_the_first_screen_says_what_the_terminal_said_and_why(page, quickstart):
    page.goto(quickstart.url)
    word, _, sentence = quickstart.red.out.splitlines()[-1].partition(": ")
    expect(page.locator("h1")).to_have_text(f"{word} {sentence}")
    reasons = re.findall(r"^Gate failed: .*\n  (.*)", quickstart.red.out, re.MULTILINE)
    assert reasons
    expect(page.locator(".gate p:visible")).to_have_text(reasons)
    why = page.locator(".card").first
    expect(why).to_contain_text(re.compile("membership.*Shipping costs.*text containing 'free'"))
    expect(why).to_be_in_viewport()
    for figure in ("80%", "49.0% to 94.3%"):
        assert figure in quickstart.red.out
        expect(page.locator("table").first).to_contain_text(figure)


def test_a_gate_leads_to_its_cases_and_their_reasks(page, quickstart):
    page.goto(quickstart.url)
    page.get_by_role("link", name="See 2 cases").first.click()
    expect(page.locator("[role=rowheader] strong")).to_have_text(["membership", "personal-data"])
    page.get_by_role("gridcell").filter(has_text="regressed").first.click()
    asks = page.locator(".asks button")
    expect(asks.nth(0)).to_have_text("✕ask 1")
    expect(asks.nth(2)).to_have_text("✕re-ask 2")
    asks.last.click()
    expect(page.locator("dialog")).to_contain_text("It enters no score")
    page.reload()
    expect(page.locator("#case-title")).to_have_text("support / membership")
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()


def test_the_keyboard_alone_finds_and_walks_the_cases(page, quickstart):
    page.goto(quickstart.url)
    expect(page.locator("h1")).to_be_visible()
    page.keyboard.press("/")
    expect(page.locator("#search")).to_be_focused()
    page.keyboard.type("SHIPPING COSTS")
    expect(page.locator("#total")).to_have_text("3 of 10 cases")
    for key in ("Enter", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#case-title")).to_have_text("support / delivery-time")
    page.keyboard.press("j")
    expect(page.locator("#case-title")).to_have_text("support / membership")
    page.keyboard.press("Escape")
    expect(page.locator("#grid")).to_be_focused()
    expect(page.locator(".active")).to_contain_text("regressed")
    expect(page).not_to_have_url(re.compile("case="))


def test_the_previous_run_stands_beside_it_with_changed_words_marked(page, quickstart):
    page.goto(quickstart.url + "#view=compare")
    finding = quickstart.run("diff", "green", "latest").out.splitlines()[-1]
    expect(page.locator(".lead")).to_have_text(finding)
    first = page.locator(".card").first
    expect(first.locator("del")).to_have_text(["Club membership is free", "gives you 10% off"])
    expect(first.locator("ins")).to_have_text(["Shipping costs $4.90", "takes 2 to 4 days"])
    page.get_by_role("link", name="all 10").click()
    expect(page.locator(".card")).to_have_count(10)
    expect(page.locator(".card").first.locator("ins, del")).to_have_count(0)


def test_a_baseline_can_be_the_other_side(page, quickstart):
    assert quickstart.run("report", "--compare", "evalrun.baseline.json", "-o", "b.html").code == 0
    page.goto((quickstart.folder / "b.html").as_uri() + "#view=compare")
    expect(page.locator(".card")).to_contain_text(["A baseline keeps no answers"] * 2)


def test_pass_rate_over_time_has_a_point_and_an_interval_for_each_run(page, quickstart):
    page.goto(quickstart.url + "#view=trends")
    expect(page.locator("svg title")).to_contain_text(
        ["bot: 100% (72.2% to 100%), run green", "bot: 80% (49.0% to 94.3%)"]
    )
    green, red = (float(dot.get_attribute("cy")) for dot in page.locator(".dot").all())
    assert green < red


@pytest.mark.parametrize("view", ["overview", "cases", "compare", "trends"])
def test_a_narrow_window_needs_no_sideways_scrolling(page, quickstart, view):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{quickstart.url}#view={view}")
    expect(page.locator(".card, [role=gridcell]").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_theme_follows_the_system_until_it_is_switched(page, quickstart):
    page.goto(quickstart.url)
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 23)")
    page.locator("#theme").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_a_link_to_a_case_that_the_run_lacks_says_so(page, quickstart):
    page.goto(quickstart.url + "#in=support&case=gone")
    expect(page.get_by_role("alert")).to_contain_text("no case “gone”")
    expect(page.locator("h1")).to_contain_text("FAILED")


def test_marked_texts_stay_whole_and_keep_only_shared_words(page, quickstart):
    page.goto(quickstart.url)
    pairs = {
        ("a b c", "a c"): ["a [b ]c", "a []c"],
        ("", "new"): ["[]", "[new]"],
        ("雪が降る", "雨が降る"): ["[雪]が降る", "[雨]が降る"],
        ("x  y\n", "x y"): ["x [ ]y[\n]", "x []y[]"],
        ("same", "same"): ["same", "same"],
    }
    marked = page.evaluate(
        """pairs => pairs.map(pair => changesOf(...pair).map((spans, side) => spans.reduceRight(
            (all, {from, to}) => `${all.slice(0, from)}[${all.slice(from, to)}]${all.slice(to)}`,
            pair[side])))""",
        [list(pair) for pair in pairs],
    )
    assert marked == list(pairs.values())


def test_as_many_words_are_kept_as_can_be(page, quickstart):
    page.goto(quickstart.url)
    chance = random.Random(1)
    pairs = [[chance.choices("abc", k=chance.randrange(14)) for _ in "ab"] for _ in range(300)]
    found = page.evaluate("pairs => pairs.map(pair => commonWords(...pair))", pairs)
    for (a, b), kept in zip(pairs, found, strict=True):
        longest = [0] * (len(b) + 1)
        for word in a:
            above, longest = longest, [0]
            for j, other in enumerate(b):
                longest.append(above[j] + 1 if word == other else max(above[j + 1], longest[j]))
        assert len(kept) == longest[-1]
        assert all(a[i] == b[j] for i, j in kept)
        assert all(i < k and j < m for (i, j), (k, m) in pairwise(kept))
    # Far more edits than are searched for at once.
    many = """() => {
        const a = Array.from({length: 20000}, (_, n) => `w${n}`);
        return commonWords(a, a.map((word, n) => n % 10 ? word : "other")).length;
    }"""
    assert page.evaluate(many) == 18000
