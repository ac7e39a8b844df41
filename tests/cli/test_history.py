import pytest

import evalrun
from tests.support.evalfiles import outcomes


@pytest.fixture
def runs(project):
    """Three runs, oldest first: 30, 29 and 10 of 30 cases pass."""
    ids = []
    for passed, label in ((30, "good@1"), (29, None), (10, None)):
        project.evalfile(outcomes(passed, 30 - passed, 0))
        ids.append(evalrun.check(project.folder, label=label).run.id)
    return ids


def test_a_ref_is_an_id_a_prefix_a_label_or_latest(project, runs):
    refs = [runs[1], runs[1][:8], "good@1", "good@1@t", "latest", "latest~2"]
    found = [evalrun.get_run(ref, evalfile=project.folder).run.id for ref in refs]
    assert found == [runs[n] for n in (1, 1, 0, 0, 2, 0)]


@pytest.mark.parametrize("ref", ["latest~3", "nope", "latest@nope", "gone.json", "%", ""])
def test_an_unknown_ref_is_a_usage_error(project, runs, ref):
    with pytest.raises(evalrun.UsageError):
        evalrun.get_run(ref, evalfile=project.folder)


def test_list_filters(project, runs):
    def listed(*flags):
        return [run["id"] for run in project.json("list", *flags)]

    assert listed("--suite", "s", "--status", "completed", "--since", "1h") == runs[::-1]
    assert listed("--limit", 1) == runs[-1:]
    assert (
        listed("--suite", "other") == listed("--status", "failed") == listed("--until", "1h") == []
    )
    assert project.run("list", "--since", "soon").code == 2


def test_diff_exits_1_only_for_a_drop_beyond_chance_and_only_when_asked(project, runs):
    assert project.run("diff", runs[0], runs[2]).code == 0
    assert project.run("diff", runs[0], runs[2], "--exit-code").code == 1
    assert project.run("diff", runs[0], runs[1], "--exit-code").code == 0


def test_results_filters(project, runs):
    assert [r["case"] for r in project.json("results", runs[1], "--status", "fail")] == ["c29"]
    assert [r["case"] for r in project.json("results", "--case", "c3")] == ["c3"]
    for flag in ("--case", "--suite", "--target", "--tag"):
        ran = project.run("results", flag, "nope", "--format", "json")
        assert (ran.code, ran.out) == (2, "")


def test_a_scorecard_pools_the_named_runs_or_takes_the_newest(project, runs):
    assert project.json("scorecard", *runs, "latest")["overall"]["passed"] == 69
    assert project.json("scorecard")["overall"]["passed"] == 10


def test_prune_keeps_the_newest_and_the_labelled(project, runs):
    assert project.run("prune").code == 2
    assert "Would remove 1 run" in project.run("prune", "--keep", 1, "--dry-run").out
    assert "Removed 0 runs" in project.run("prune", "--older-than", "1d").out
    assert "Removed 1 run" in project.run("prune", "--keep", 1).out
    assert [run["id"] for run in project.json("list")] == [runs[2], runs[0]]
    assert len(project.json("results", runs[0])) == 30


@pytest.mark.parametrize("name", ["evalfile.yaml", ".evalrun/runs.db"])
def test_report_replaces_neither_the_evalfile_nor_the_store(project, name):
    cases = [{"input": "hi", "expect": [{"exact": "hi"}]}]
    project.evalfile({"targets": {"t": "echo"}, "suites": {"s": {"cases": cases}}})
    project.run("run")
    ran = project.run("report", "-o", name)
    assert (ran.code, "the report would replace" in ran.err) == (2, True)
    assert project.run("check", "--run", "latest").code == 0
