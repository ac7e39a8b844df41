import os

import pytest

from tests.packaging.building import build_wheel, install_alone
from tests.support.project import REPOSITORY

EXAMPLE = REPOSITORY / "examples" / "plugin"
EVALFILE = (EXAMPLE / "links.yaml").read_text("utf-8")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    return {"PYTHONPATH": str(install_alone(build_wheel(EXAMPLE, folder), folder / "site"))}


def test_the_example_passes_once_it_is_installed(project, installed):
    project.evalfile(EVALFILE)
    before = project.run("check")
    assert before.code == 2
    assert "'faq'" in before.err
    assert "'links_only_to'" in before.err
    report = project.json("check", env=installed)
    assert (report["verdict"], report["scores"][0]["passed"]) == ("pass", 3)


def test_a_check_gets_its_options_and_gives_its_reason(project, installed):
    project.evalfile(EVALFILE.replace("subdomains: true", "subdomains: false"))
    ran = project.run("check", env=installed)
    assert ran.code == 1
    assert "it links to help.shop.example" in ran.out


@pytest.mark.parametrize(
    ("right", "wrong", "line", "message"),
    [
        ("cutoff: 0.7", "cutoff: 7", 4, "cutoff"),
        ("cutoff: 0.7", "cutof: 0.7", 4, "did you mean 'cutoff'?"),
        ("provider: faq", "provider: fak", 3, "fak"),
        ("provider: faq", "provider: echo", 4, "cutoff"),
        ("entries:", "params:", 3, "entries"),
        ("links_only_to: [shop.example]", "links_only_to: []", 12, "links_only_to"),
        ("links_only_to:", "links_only_too:", 12, "did you mean 'links_only_to'?"),
        ("subdomains: true", "subdomains: often", 13, "subdomains"),
        ("subdomains: true", "tolerance: 1", 13, "tolerance"),
    ],
)
def test_mistakes_are_found_as_in_built_in_kinds(project, installed, right, wrong, line, message):
    project.evalfile(EVALFILE.replace(right, wrong))
    ran = project.run("validate", env=installed)
    assert ran.code == 2
    assert f"evalfile.yaml:{line}:" in ran.err
    assert message in ran.err


def test_a_plug_in_that_cannot_be_imported_is_named(project, installed):
    project.evalfile(EVALFILE)
    shadow = project.write("broken/evalrun_faq.py", "import a_missing_library").parent
    paths = os.pathsep.join([str(shadow), installed["PYTHONPATH"]])
    ran = project.run("check", env={"PYTHONPATH": paths})
    assert ran.code == 2
    assert "the plug-in 'faq' cannot be loaded" in ran.err
    assert "a_missing_library" in ran.err
