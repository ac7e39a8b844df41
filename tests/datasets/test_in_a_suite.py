"""Case files through the command: each format gives the same cases and the same grades."""

import json

import pytest

from tests.datasets.saving import parquet, workbook

SUITE = """
    targets:
      saved: {{provider: recorded, output: "{{{{ answer }}}}"}}
    suites:
      prices:
        cases: {file}
        prompt: "{{{{ question }}}}"
        expect: [{{number: "{{{{ price }}}}"{options}}}]
"""
HEADER = [" Question", "ANSWER", "Price"]
ROWS = [["Two, please", "That is 1300.", 1300], ["雪?", "About 3.", 2.5]]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
FILES = {
    "a.csv": "\ufeffPrices;;\r\n Question;ANSWER;Price\r\n"
    "Two, please;That is 1300.;1300\r\n;;\r\n雪?;About 3.;2.5\r\n".encode(),
    "a.jsonl": "\n".join(map(json.dumps, OBJECTS)),
    "a.json": {"version": 1, "rows": OBJECTS},
    "a.xlsx": workbook(Prices=[["Prices"], HEADER, *ROWS]),
    "a.parquet": parquet({name: [row[name] for row in OBJECTS] for name in HEADER}),
}


def graded(project, file, content, options=""):
    project.write(file, content)
    project.evalfile(SUITE.format(file=file, options=options))
    assert project.run("run").code == 0
    return [(result["case"], result["status"]) for result in project.json("results", "latest")]


def test_every_format_grades_like_a_clean_csv(project):
    clean = 'question,answer,price\n"Two, please",That is 1300.,1300\n雪?,About 3.,2.5\n'
    expected = graded(project, "clean.csv", clean)
    assert [status for _, status in expected] == ["pass", "fail"]
    for file, content in FILES.items():
        assert graded(project, file, content) == expected, file


@pytest.mark.parametrize(("mark", "status"), [(",", "fail"), (".", "pass")])
def test_a_comma_in_a_semicolon_file_is_read_only_once_its_meaning_is_given(project, mark, status):
    content = "id;question;answer;price\nx;How much?;1300;1,300\n"
    project.write("a.csv", content)
    project.evalfile(SUITE.format(file="a.csv", options=""))
    ran = project.run("check")
    assert ran.code == 2
    assert "a.csv:2" in ran.err and "decimal_mark" in ran.err
    assert graded(project, "a.csv", content, f', decimal_mark: "{mark}"') == [("x", status)]
