import pytest

from tests.support.project import Project

HEAVY = {"asyncio", "jsonschema", "yaml", "evalrun.config", "evalrun.engine", "evalrun.targets"}


def imported(project, *arguments):
    ran = project.run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert ran.code == 0, ran.err
    return {line.rpartition("|")[2].strip() for line in ran.err.splitlines()}


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("checked"))
    project.run("init")
    assert {"asyncio", "yaml"} <= imported(project, "check")
    return project


@pytest.mark.parametrize(
    "command", ["list", "get", "results", "scorecard", "diff latest latest", "export -o run.jsonl"]
)
def test_history_is_read_without_loading_what_a_run_needs(checked, command):
    assert not HEAVY & imported(checked, *command.split())
