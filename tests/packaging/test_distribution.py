import ast
import os
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.packaging.building import build_wheel, install_alone
from tests.support.project import COMMAND, REPOSITORY

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text("utf-8"))["project"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    return install_alone(build_wheel(REPOSITORY, folder), folder / "site")


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder) for path in found}


def test_the_wheel_holds_the_whole_package_and_its_schema(site):
    source = files_in(REPOSITORY / "evalrun")
    assert files_in(site / "evalrun") == {*source, Path("evalfile.schema.json")}
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"evalrun", "bin"}


def test_the_wheel_runs_the_quickstart(site, project):
    env = {**os.environ, "PYTHONPATH": str(site)}
    where = [sys.executable, "-c", "import evalrun; print(evalrun.__file__)"]
    assert str(site) in subprocess.check_output(where, cwd=project.folder, env=env, text=True)
    assert project.run("init", env=env).code == 0
    assert project.json("check", env=env)["verdict"] == "pass"


def test_the_default_install_has_at_most_40_packages():
    needed = list(map(Requirement, PROJECT["dependencies"]))
    for requirement in needed:
        for each in map(Requirement, requires(requirement.name) or ()):
            extras = ["", *requirement.extras]
            applies = not each.marker or any(each.marker.evaluate({"extra": e}) for e in extras)
            if applies and each not in needed:
                needed.append(each)
    names = {"evalrun", *(canonicalize_name(each.name) for each in needed)}
    assert "markupsafe" in names
    assert len(names) <= 40


def test_the_extra_all_installs_every_optional_part():
    extras = PROJECT["optional-dependencies"]
    [everything] = map(Requirement, extras["all"])
    tools = {"all", "dev", "executable"}  # They test or build evalrun, and are no part of it.
    assert (everything.name, everything.extras) == ("evalrun", extras.keys() - tools)
    assert "evalrun[all]" in extras["dev"]


def test_the_source_imports_only_declared_libraries():
    extras = PROJECT["optional-dependencies"]
    declared = [*PROJECT["dependencies"], *(r for e in extras if e != "dev" for r in extras[e])]
    names = {canonicalize_name(Requirement(each).name) for each in declared}
    provided = {
        module
        for module, distributions in packages_distributions().items()
        if names.intersection(map(canonicalize_name, distributions))
    }
    imported = set()
    for file in (REPOSITORY / "evalrun").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    # Only pytest loads the plugin that imports it.
    assert imported - provided - sys.stdlib_module_names == {"evalrun", "pytest"}


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ch", ["check"]),
        ("re", ["results", "report", "regrade"]),
        ("baseline s", ["save"]),
        ("check --ju", ["--judge", "--junit"]),
        ("list --format j", ["json"]),
    ],
)
def test_bash_completes_commands_and_flags(typed, offered):
    script = f"""
        eval "$(_EVALRUN_COMPLETE=bash_source evalrun)"
        COMP_WORDS=(evalrun {typed}) COMP_CWORD={len(typed.split())}
        _evalrun_completion evalrun
        echo "${{COMPREPLY[@]}}"
    """
    path = os.pathsep.join([str(Path(COMMAND).parent), os.environ["PATH"]])
    out = subprocess.check_output(["bash", "-c", script], env={**os.environ, "PATH": path})
    assert sorted(out.decode().split()) == sorted(offered)


def test_the_pre_commit_hook_refuses_a_mistake(project):
    (hook,) = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_bytes())
    _, *arguments = hook["entry"].split()
    project.run("init")
    assert project.run(*arguments).code == 0
    project.write("eval_target.py", "def renamed(question): ...")
    assert project.run(*arguments).code == 2
