"""Markup in users' and models' text is shown, and never run or fetched."""

from playwright.sync_api import expect

from tests.support.serving import serving

MARKUP = '</script><script>window.ran = 1</script><!-- <img src="{}/a.png"> ![b]({}/b.png) 雪'


def test_markup_is_shown_as_written_in_a_file_and_under_serve(page, project, serve):
    elsewhere = serve()
    text = MARKUP.format(elsewhere.url, elsewhere.url)
    name = "</title><b>&#x&"
    case = {"id": text, "input": text, "tags": ["<i>"], "expect": [{"exact": "<u>", "name": name}]}
    project.evalfile(
        {"targets": {"<em>": "echo", "two": "echo"}, "suites": {"<s>": {"cases": [case]}}}
    )
    ran = project.run("check", "--label", name, "--html", "run.html")
    assert ran.code == 1, ran.err
    with serving(project) as client:
        for url in ((project.folder / "run.html").as_uri(), str(client.base_url)):
            asked = []
            page.on("request", lambda request, asked=asked: asked.append(request.url))
            for view in ("overview", "cases", "compare", "trends"):
                page.goto(f"{url}#run=latest&view={view}")
                expect(page.locator("[aria-current=page]")).to_have_text(view.title())
                expect(page.locator("main")).to_contain_text("<em>" if view == "trends" else text)
                assert page.locator("img, b, i, u, s, em, main script").count() == 0
            page.get_by_role("link", name="Cases").click()
            page.get_by_role("gridcell").first.click()
            expect(page.locator("dialog .is-answer .text")).to_have_text([text, text])
            assert page.title() == f"FAILED: evalrun {name}"
            assert page.evaluate("window.ran") is None
            assert all(each.startswith(url) for each in asked)
    assert not elsewhere.calls


def test_the_page_itself_may_fetch_nothing(context, quickstart, serve):
    elsewhere = serve()
    page = context.new_page()
    page.goto(quickstart.url)
    outcome = page.evaluate(
        "url => fetch(url, {mode: 'no-cors'}).then(() => 'sent', () => 'refused')",
        elsewhere.url,
    )
    assert outcome == "refused"
    assert not elsewhere.calls
