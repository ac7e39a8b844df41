"""Options that would do nothing are refused, and a failed report leaves no older one."""

import pytest

YES = {"contains": "a"}


def write(project, check, **top):
    suite = {"expect": [check], "cases": [{"input": "a"}]}
    project.evalfile({"targets": {"app": "echo"}, "suites": {"s": suite}, **top})


@pytest.mark.parametrize(
    ("check", "code"),
    [
        ({"not": YES | {"weight": 2}}, 2),
        ({"any": [YES, {"contains": "{{ input }}", "weight": 0}]}, 2),
        ({"any": [{"all": [YES | {"weight": 2}, YES]}], "weight": 3}, 0),
    ],
)
def test_a_weight_that_weighs_nothing(project, check, code):
    write(project, check)
    ran = project.run("validate")
    assert (ran.code, "'weight' does nothing inside" in ran.err) == (code, code == 2)


@pytest.mark.parametrize(
    ("check", "code"), [(YES, 2), ({"judge": "Kind?", "by": "echo"}, 2), ({"judge": "Kind?"}, 0)]
)
def test_a_judge_that_judges_nothing(project, check, code):
    write(project, check)
    ran = project.run("check", "--dry-run", "--judge", "app")
    assert (ran.code, "--judge would do nothing" in ran.err) == (code, code == 2)


@pytest.mark.parametrize("arguments", [("-o", "old.html"), ("--output=old.html", "--oops"), ()])
def test_a_report_that_fails_leaves_no_older_page(project, arguments):
    page = project.write("old.html" if arguments else "evalrun-report.html", "PASSED")
    assert project.run("report", "no-such-run", *arguments).code == 2
    assert not page.exists()
