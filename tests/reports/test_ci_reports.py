import json
import os
import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

AWKWARD = "\0\x1b[2J\ud800\uffff ]]></failure><script>|`@octocat\n::error::a ##[error]b 100%0A"


def suite_of(project, statuses, thresholds):
    """A case for each letter: p passes, f fails, e errors."""
    project.write("grade.py", "def grade(answer):\n    return {'p': True, 'f': False}[answer]\n")
    rows = "".join(f"c{number},{status}\n" for number, status in enumerate(statuses))
    project.write("cases.csv", "id,input\n" + rows)
    suite = {"cases": "cases.csv", "expect": [{"python": "grade.py:grade"}]}
    project.evalfile({"targets": {"app": "echo"}, "suites": {"s": suite}, "thresholds": thresholds})


def marked(root):
    return {test.get("name"): test[0].tag for test in root.iter("testcase") if len(test)}


def junit(project, code):
    ran = project.run("check", "--junit", "out.xml")
    assert ran.code == code, ran.err
    if schema := os.environ.get("EVALRUN_JUNIT_XSD"):
        import xmlschema

        xmlschema.validate(project.folder / "out.xml", schema)
    root = ElementTree.parse(project.folder / "out.xml").getroot()
    for element in (root, *root):
        counted = [len(element.findall(f".//{tag}")) for tag in ("testcase", "failure", "error")]
        assert [int(element.get(name)) for name in ("tests", "failures", "errors")] == counted
    for suite in root:
        took = sum(float(test.get("time")) for test in suite.iter("testcase"))
        assert float(suite.get("time")) == pytest.approx(took, abs=0.001 * len(suite))
    return root


@pytest.mark.parametrize(
    ("statuses", "code", "expected"),
    [
        ("ppppfe", 0, {"c4": "skipped", "c5": "skipped"}),
        (
            "pfffe",
            1,
            dict.fromkeys(["gate: min_pass_rate", "c1", "c2", "c3"], "failure") | {"c4": "skipped"},
        ),
        ("pfe", 3, {"gate: min_pass_rate": "error", "c1": "skipped", "c2": "error"}),
    ],
)
def test_junit_is_red_exactly_when_the_verdict_is(project, statuses, code, expected):
    suite_of(project, statuses, [{"min_pass_rate": "60%"}])
    assert marked(junit(project, code)) == expected


def test_junit_blames_no_case_that_a_threshold_allows_to_fail(project):
    project.evalfile("""
        targets: {app: echo}
        suites:
          s:
            cases:
              - {id: allowed, input: a, tags: [hard], expect: [{exact: b}]}
              - {id: required, input: b, expect: [{exact: c}]}
        thresholds:
          - {tag: hard, min_pass_rate: 0%}
    """)
    found = marked(junit(project, 1))
    assert (found["allowed"], found["required"]) == ("skipped", "failure")


@pytest.fixture
def awkward(project):
    project.write("app/bot.py", f"def answer(question):\n    return {AWKWARD!a}\n")
    rows = [{"id": f"a,b:<i>|{number}", "input": f"question {number}"} for number in range(30)]
    project.write("app/my, cases.jsonl", "\n".join(map(json.dumps, rows)))
    project.write(
        "app/evalfile.yaml",
        """
        targets:
          "::warning::t": {provider: python, function: "bot.py:answer"}
        suites:
          "::warning::s|<b>": {cases: "my, cases.jsonl", expect: [{exact: fine}]}
        thresholds:
          - min_pass_rate: 50%
        """,
    )
    return project


def test_an_awkward_answer_is_text_in_junit_and_markdown(awkward):
    assert awkward.run("check", "-f", "app", "--junit", "j.xml", "--markdown", "m.md").code == 1
    failure = ElementTree.parse(awkward.folder / "j.xml").findall(".//failure")[-1]
    assert "]]></failure><script>" in failure.text
    html = MarkdownIt().enable("table").render((awkward.folder / "m.md").read_text("utf-8"))
    assert not re.search("<(script|i|b)>", html)
    assert "@octocat" in html
    assert "@octocat" not in re.sub("<code.*?</code>", "", html, flags=re.DOTALL)


def test_github_gets_annotations_at_lines_and_no_command_from_an_answer(awkward):
    summary = awkward.write("summary.md", "earlier\n")
    variables = {
        "GITHUB_ACTIONS": "true",
        "GITHUB_WORKSPACE": str(awkward.folder),
        "GITHUB_STEP_SUMMARY": str(summary),
    }
    ran = awkward.run("check", "-f", "app", env=variables)
    log = ran.out + ran.err + awkward.run("results", "latest", "-f", "app", "--detail").out
    commands = [line for line in log.split("\n") if line.lstrip().startswith("::")]
    assert [command.partition(",title=")[0] for command in commands] == [
        "::error file=app/evalfile.yaml,line=6",
        *(f"::error file=app/my%2C cases.jsonl,line={line}" for line in range(1, 9)),
    ]
    _, properties, message = commands[1].split("::", 2)
    assert "a%2Cb%3A<i>|0" in properties
    assert "input:  'question 0'%0A" in message
    assert "100%250A" in message
    assert "##[" not in log
    assert summary.read_text("utf-8").startswith("earlier\n## evalrun failed")


def test_a_huge_report_fits_a_comment_and_keeps_the_worst_news(project):
    checks = [{"exact": "雪" * 900 + str(number)} for number in range(6)]
    suites = {f"s{n}": {"cases": [{"input": "雪" * 900, "expect": checks}]} for n in range(80)}
    project.evalfile({"targets": {"app": "echo"}, "suites": suites})
    assert project.run("check", "--markdown", "out.md").code == 1
    comment = (project.folder / "out.md").read_text("utf-8")
    assert 30_000 < len(comment.encode()) < 65_536
    assert comment.startswith("## evalrun failed: all 80 gates failed\n")
    assert comment.count("```") % 2 == 0
    assert "cut to fit a comment" in comment


@pytest.mark.parametrize(
    ("least", "sorted_as", "blamed"),
    [("50%", "b", {"plain", "both"}), ("100%", "a", {"plain", "both", "sorted"})],
)
def test_a_rule_on_classes_hides_no_case_that_it_does_not_cover(project, least, sorted_as, blamed):
    cases = [
        {"id": "sorted", "input": sorted_as, "expect": [{"class": "b"}]},
        {"id": "both", "input": "a", "expect": [{"class": "a"}, {"contains": "z"}]},
        {"id": "plain", "input": "a", "expect": [{"contains": "z"}]},
    ]
    suites, thresholds = {"s": {"cases": cases}}, [{"min_macro_f1": least}]
    project.evalfile({"targets": {"app": "echo"}, "suites": suites, "thresholds": thresholds})
    failures = {name for name, tag in marked(junit(project, 1)).items() if tag == "failure"}
    assert {name for name in failures if not name.startswith("gate: ")} == blamed
