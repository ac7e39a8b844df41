import pytest


@pytest.mark.parametrize("columns", [80, 100])
def test_the_list_fits_the_terminal(project, columns):
    lines = project.run("suites", "list", env={"COLUMNS": str(columns)}).out.splitlines()
    assert columns - 5 < max(map(len, lines)) <= columns
    assert "..." not in project.run("suites", "list", "--format", "csv").out


def test_a_suite_reads_as_it_was_written(project):
    project.evalfile(r"""
        targets: {a: echo}
        suites:
          s:
            cases:
              - {id: a, name: One, tags: x, input: "a\nb", expect: [regex: '\d', not: {json: true}]}
              - {id: b, turns: [input: Hi, {input: Bye, expect: [contains_any: [c, d]]}]}
    """)
    assert project.run("suites", "get", "s").out.splitlines() == [
        "s (declared, 2 cases)",
        "",
        "a (One) [x]",
        r"  input:  'a\nb'",
        r"  expect: regex: '\d'",
        "  expect: not: {json: true}",
        "",
        "b",
        "  input:  'Hi'",
        "  input:  'Bye'",
        "  expect: contains_any: ['c', 'd']",
    ]


def test_a_stored_suite_shows_what_its_cases_share(project):
    cases = [{"id": "a", "vars": {"q": "x"}}]
    project.write("s.json", {"prompt": "{{ q }}", "expect": [{"exact": "x"}], "cases": cases})
    project.run("suites", "create", "--file", "s.json")
    out = project.run("suites", "get", "s").out
    assert "  prompt: '{{ q }}'\n  expect: exact: 'x'\n\na\n  input:  q: 'x'\n" in out
