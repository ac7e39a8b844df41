import re

import pytest
from click.testing import CliRunner

from evalrun.cli import COMMANDS, cli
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


def test_help_lists_every_command_by_task_and_loads_click_alone(project):
    ran = project.run("--help")
    assert "\nRun and gate:\n  check " in ran.out
    assert [name for name in COMMANDS if f"\n  {name} " not in ran.out] == []
    ours = {name for name in imported(project, "--help") if name.startswith("evalrun")}
    assert ours <= {"evalrun", "evalrun.cli", "evalrun.core", "evalrun.core.version"}


def test_a_commands_help_groups_its_flags_and_says_what_a_ref_is():
    text = CliRunner().invoke(cli, ["check", "--help"]).output
    assert "What to compare with:\n  --against" in text
    assert "A REF names a run" in text
    others = text.partition("Other options:")[2]
    assert re.findall(r"--[\w-]+", others) == ["--evalfile", "--db", "--help"]
