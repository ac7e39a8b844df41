import pytest

from tests.support.evalfiles import counts, outcomes


@pytest.fixture
def shards(project):
    project.evalfile(outcomes(9, 1, 0, thresholds=[{"min_pass_rate": 0.9, "max_error_rate": 1}]))
    for number in (1, 2, 3):
        db = ["--db", f"{number}.db"]
        assert project.run("run", "--shard", f"{number}/3", *db).code == 0
        assert project.run("export", "latest", "-o", f"{number}.jsonl", *db).code == 0


def test_merged_shards_equal_the_whole_run(project, shards):
    whole = project.json("check"), project.json("results")
    assert project.run("merge", "3.jsonl", "1.jsonl", "2.jsonl").code == 0
    merged = project.json("check", "--run", "latest"), project.json("results")
    assert merged[1] == whole[1]
    for part in ("verdict", "scores", "gates"):
        assert merged[0][part] == whole[0][part]


def test_a_missing_repeated_damaged_or_mismatched_shard_is_never_green(project, shards):
    assert project.run("check", "--run", "2.jsonl").code == 3
    lines = (project.folder / "3.jsonl").read_bytes().splitlines(keepends=True)
    project.write("cut.jsonl", b"".join(lines[:-1]))
    project.write("edited.jsonl", b"".join(lines[:-2] + lines[-1:]))
    project.evalfile(outcomes(10, 0, 0))
    project.run("run", "--shard", "3/3", "--db", "other.db")
    project.run("export", "-o", "other.jsonl", "--db", "other.db")
    for third, cause in [
        ([], "missing: 3/3"),
        (["2.jsonl"], "this is shard 2/3, and so is 2.jsonl"),
        (["cut.jsonl"], "cut short"),
        (["edited.jsonl"], "added or removed"),
        (["other.jsonl"], "does not go with 1.jsonl"),
        (["evalfile.yaml"], "not an exported run"),
    ]:
        ran = project.run("merge", "1.jsonl", "2.jsonl", *third)
        assert (ran.code, cause in ran.err) == (2, True), ran.err
    assert project.json("list") == []


def test_an_exported_file_stands_for_its_run(project):
    project.evalfile(outcomes(2, 1, 1))
    project.run("check")
    project.run("export", "-o", "run.jsonl")
    for command in ("get", "results"):
        assert project.json(command, "run.jsonl") == project.json(command, "latest")


def test_suites_of_one_case_are_spread_over_the_shards(project):
    suite = {"cases": [{"input": "a", "expect": [{"exact": "a"}]}]}
    project.evalfile({"targets": {"t": "echo"}, "suites": dict.fromkeys("abcd", suite)})
    reports = [project.json("run", "--shard", f"{number}/2") for number in (1, 2)]
    assert [counts(report) for report in reports] == [(2, 0, 0)] * 2
