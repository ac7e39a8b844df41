import shutil

import pytest
from playwright.sync_api import expect

from tests.support.project import REPOSITORY, Project
from tests.viewer import projects
from tests.viewer.browser import absence, launched

expect.set_options(timeout=30_000)


# Playwright keeps an event loop running in this thread, which other tests must not meet.
@pytest.fixture(scope="module")
def browser(request):
    """Chromium, unless the module asks for others."""
    name = getattr(request, "param", "chromium")
    if reason := absence(name):
        pytest.skip(reason)
    with launched(name) as started:
        yield started


@pytest.fixture(scope="module")
def context(browser):
    return browser.new_context()


@pytest.fixture
def page(context):
    """A tab. A script error or a breach of the page's policy fails the test."""
    tab = context.new_page()
    problems = []
    tab.on("pageerror", lambda error: problems.append(str(error)))
    tab.on("console", lambda said: "Failed to load" in said.text or problems.append(said.text))
    yield tab
    tab.close()
    assert problems == []


@pytest.fixture(scope="session")
def quickstart(tmp_path_factory):
    """The example after a green run and a red one, which wrote red.html."""
    project = Project(tmp_path_factory.mktemp("quickstart"))
    source = REPOSITORY / "examples" / "quickstart"
    ignored = shutil.ignore_patterns(".evalrun")
    shutil.copytree(source, project.folder, dirs_exist_ok=True, ignore=ignored)
    assert project.run("check", "--label", "green").code == 0
    project.red = project.run("check", "--html", "red.html", env={"BOT_VERSION": "v2"})
    assert project.red.code == 1
    project.url = (project.folder / "red.html").as_uri()
    return project


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    return projects.shop(Project(tmp_path_factory.mktemp("shop")))


@pytest.fixture(scope="session")
def sweep(tmp_path_factory):
    return projects.sweep(Project(tmp_path_factory.mktemp("sweep")))
