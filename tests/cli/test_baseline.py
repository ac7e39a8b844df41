"""The baseline file in a team: `update`, `accept`, the lock, and git."""

import pytest

from tests.support.evalfiles import model

FILE = "evalrun.baseline.json"


@pytest.fixture
def team(project, serve):
    """A saved baseline of cases a and b, each in a file of its own."""
    server = serve()
    configure(project, server)
    for name in "ab":
        add(project, name)
    project.git("init", "-b", "main")
    assert project.run("baseline", "save").code == 0
    server.calls.clear()
    return server


def configure(project, server, **more):
    suites = {"s": {"cases": "cases/*.csv", "expect": [{"contains": "q"}]}}
    project.evalfile({"targets": {"t": model(server)}, "baseline": FILE, "suites": suites, **more})


def add(project, name):
    (project.folder / "cases").mkdir(exist_ok=True)
    project.write(f"cases/{name}.csv", f"id,input\n{name},q{name}\n")


def lines(project):
    return set((project.folder / FILE).read_text("utf-8").splitlines())


def test_a_renamed_case_is_exit_2_until_update_asks_only_what_is_new(project, team):
    before = lines(project)
    (project.folder / "cases/b.csv").unlink()
    add(project, "c")
    ran = project.run("check")
    assert (ran.code, "evalrun baseline update" in ran.err, team.calls) == (2, True, [])
    assert project.json("baseline", "update", "--asks", "5", "--dry-run")["extra_calls"] == 4
    updated = project.run("baseline", "update", "--asks", "5").out
    assert "1 case asked (1 stable, 0 flaky, 0 failing), 1 dropped. Commit it." in updated
    assert [call.prompt for call in team.calls] == ["qc"] * 5
    assert (len(before - lines(project)), len(lines(project) - before)) == (1, 1)
    assert project.run("check").code == 0


def test_update_hides_no_regression_but_accept_records_one(project, team):
    team.respond = lambda call: "no" if call.prompt == "qb" else call.prompt
    assert ("is up to date" in project.run("baseline", "update").out, team.calls) == (True, [])
    assert project.run("check").code == 1
    ran = project.run("baseline", "accept", "b")
    assert "s / b on t: passed 16 of 16 before, 0 of 16 now" in ran.out.splitlines()[1]
    assert project.run("check").code == 0


def test_a_suite_in_which_nothing_passes_is_not_saved(project, team):
    before, team.respond = lines(project), lambda call: "no"
    ran = project.run("baseline", "save")
    assert (ran.code, "worse than the baseline has them: a, b" in ran.err, lines(project)) == (
        2,
        True,
        before,
    )


@pytest.mark.parametrize("same_case", [False, True])
def test_branches_merge_with_no_conflict(project, team, same_case):
    project.git("add", "-A")
    project.git("commit", "-m", "start")
    for branch, asks in (("one", "5"), ("two", "6")):
        project.git("checkout", "-b", branch, "main")
        # With three gaps to land in, some of these meet.
        for name in "x" if same_case else (f"{branch}{n}" for n in range(4)):
            add(project, name)
        assert project.run("baseline", "update", "--asks", asks).code == 0
        project.git("add", "-A")
        project.git("commit", "-m", branch)
    project.git("merge", "one", "-m", "both")
    if same_case:
        assert "two lines for x" in project.run("check").err
        assert project.run("baseline", "update").code == 0
    report = project.json("check")
    assert (report["verdict"], report["changes"][0]["paired"]) == ("pass", 3 if same_case else 10)


def test_costs_are_kept_only_for_a_rule_that_compares_them(project, team):
    assert not any("tokens" in line for line in lines(project))
    configure(project, team, thresholds=[{"max_cost_increase": 0.1}])
    assert project.run("check").code == 3
    assert project.run("baseline", "update").code == 0
    assert project.run("check").code == 0
