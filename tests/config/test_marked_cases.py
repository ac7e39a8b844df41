"""`skip` and `known_failure`."""

import csv
import io
from xml.etree import ElementTree

import pytest

SUITE = "{prompt: '{{ q }}', expect: [contains: a], cases: rows.csv}"


@pytest.mark.parametrize("header", ["skip", "Skip", " SKIP "])
def test_a_column_skips_only_the_rows_that_give_a_reason(project, load, header):
    cells = ["", "no", "FALSE", "0", "flaky shop", "yes"]
    project.write(
        "rows.csv", f"id,q,{header}\n" + "".join(f"c{n},a{n},{c}\n" for n, c in enumerate(cells))
    )
    [suite] = load(f"targets: {{t: echo}}\nsuites:\n  s: {SUITE}\n").suites
    assert suite.skipped_cases == {"c4": "flaky shop", "c5": "yes"}
    assert (len(suite.cases), suite.total) == (4, 4)


def test_a_column_that_the_prompt_reads_is_only_a_variable(project, cases):
    project.write("rows.csv", "skip\nrope\n")
    [case] = cases(SUITE.replace("{{ q }}", "{{ skip }}"))
    assert case.messages[0].content == "rope"


def test_a_run_whose_cases_are_all_skipped_is_refused(refused_suite):
    assert "say 'skip'" in refused_suite("{cases: [{input: a, expect: [exact: a], skip: later}]}")


def test_every_report_counts_marked_cases(project):
    project.evalfile(
        f"targets: {{t: echo}}\nsuites:\n  s: {SUITE}\nthresholds: [min_pass_rate: 50%]"
    )
    rows = "ok,a,,\nlater,b,shop is down,\nfrench,c,,no French\nmended,aa,,was slow\n"
    project.write("rows.csv", "id,q,skip,Known failure\n" + rows)
    ran = project.run("check", "--junit", "j.xml")
    assert ran.out.endswith("the gate held, with 1 known failure and 1 skipped case.\n")
    assert "Skipped in s: later (shop is down)" in ran.out
    assert "Marked known_failure, but passed in s on t: mended." in ran.out
    [score] = csv.DictReader(io.StringIO(project.run("get", "--format", "csv").out))
    assert (score["total"], score["skipped"], score["known_failures"]) == ("3", "1", "1")
    tests = ElementTree.parse(project.folder / "j.xml").findall(".//testcase[skipped]")
    said = {test.get("name"): test[0].get("message") for test in tests}
    assert said["later"] == "shop is down"
    assert said["french"].startswith("known failure (no French)")
