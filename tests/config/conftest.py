import pytest

from evalrun import config
from evalrun.core.errors import UsageError
from evalrun.core.plan import Selection


@pytest.fixture
def load(project, monkeypatch):
    """Loads the project, after writing its evalfile if one is given. Keywords are a Selection."""
    monkeypatch.chdir(project.folder)

    def load_plan(evalfile=None, *, stored={}, calling=True, gating=True, **selection):  # noqa: B006
        if evalfile is not None:
            project.evalfile(evalfile)
        return config.load(
            config.find_evalfile(None),
            Selection(**selection),
            stored=stored,
            calling=calling,
            gating=gating,
        )

    return load_plan


@pytest.fixture
def refused(load):
    """Loads like `load`, and returns the error as the user sees it."""

    def refusal(*arguments, **keywords):
        with pytest.raises(UsageError) as raised:
            load(*arguments, **keywords)
        return str(raised.value)

    return refusal


@pytest.fixture
def cases(load):
    """The cases of one suite on `echo`, given the suite as a line of YAML."""

    def of_suite(suite):
        return list(load(f"targets: {{t: echo}}\nsuites:\n  s: {suite}\n").suites[0].cases)

    return of_suite


@pytest.fixture
def refused_suite(cases):
    def refusal(suite):
        with pytest.raises(UsageError) as raised:
            cases(suite)
        return str(raised.value)

    return refusal
