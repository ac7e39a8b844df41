"""Checks through the installed command."""

import pytest

from tests.support.judging import judged_by, likes_please, section
from tests.support.server import Reply


def test_a_judge_that_is_mostly_down_gives_no_verdict(project, serve):
    server = serve(lambda c: likes_please(c) if "please" in section(c) else Reply("down", 503))
    cases = [{"input": text} for text in ("a", "b", "please")]
    suite = {"expect": [{"judge": "Is polite to {{ input }}."}], "cases": cases}
    project.evalfile(judged_by(server, suites={"s": suite}))
    ran = project.run("check", "--format", "json")
    score = ran.json["scores"][0]
    assert (ran.code, score["passed"], score["failed"], score["errors"]) == (3, 1, 0, 2)
    assert any("Is polite to please." in call.prompt for call in server.calls)


def test_an_installed_package_adds_a_check(project):
    project.write(
        "site/rhymes.py",
        """
        def check(answer, value, letters=2):
            return answer[-letters:] == value[-letters:]
        check.schema = {"value": {"type": "string"}, "options": {"letters": {"type": "integer"}}}
        """,
    )
    project.write("site/rhymes-1.dist-info/METADATA", "Name: rhymes\nVersion: 1\n")
    project.write(
        "site/rhymes-1.dist-info/entry_points.txt", "[evalrun.checks]\nrhymes_with = rhymes:check\n"
    )
    cases = [{"input": "cat", "expect": [{"rhymes_with": "hat", "letters": n}]} for n in (2, 3)]
    project.evalfile({"targets": {"t": "echo"}, "suites": {"s": {"cases": cases}}})
    (score,) = project.json("run", env={"PYTHONPATH": str(project.folder / "site")})["scores"]
    assert (score["passed"], score["failed"]) == (1, 1)


@pytest.mark.live
def test_a_real_model_judges_and_embeds(project, live_url):
    model = {"provider": "openai", "model": "local", "base_url": live_url}
    text = "Paris is the capital of France."
    expect = [
        {"judge": "Names a city.", "sees": [], "name": "judged"},
        {"similar": text, "name": "same"},
        {"similar": "7 8 9 10", "name": "other"},
    ]
    project.evalfile(
        {
            "targets": {"t": "echo"},
            "judge": {**model, "params": {"temperature": 0, "max_tokens": 200}},
            "embedder": model,
            "suites": {"s": {"cases": [{"input": text, "expect": expect}]}},
        }
    )
    project.run("run")
    judged, same, other = project.json("results", "latest")[0]["checks"]
    assert judged["status"] in ("pass", "fail"), judged["reason"]
    assert judged["reason"]
    assert same["score"] == pytest.approx(1, abs=0.01)
    assert other["score"] < same["score"]
