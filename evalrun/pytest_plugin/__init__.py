"""Gates as pytest tests, and a fixture to check one answer.

pytest loads this module in every run, so all else is imported on use.
"""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from evalrun.pytest_plugin.answers import CheckAnswer


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("evalrun")
    group.addoption(
        "--evalrun", action="store_true", help="Collect evalfiles, with a test for each gate."
    )
    group.addoption("--evalrun-against", metavar="REF", help="As `evalrun check --against`.")
    group.addoption("--evalrun-baseline", metavar="REF", help="As `evalrun check --baseline`.")
    group.addoption(
        "--evalrun-budget",
        metavar="USD",
        type=float,
        help="As `evalrun check --budget`, for each evalfile.",
    )
    group.addoption("--evalrun-cache", action="store_true", help="As `evalrun check --cache`.")
    parser.addini("evalrun", "Collect evalfiles without --evalrun.", type="bool", default=False)
    parser.addini(
        "evalrun_files",
        "Glob patterns for the names of evalfiles.",
        type="args",
        default=["evalfile.yaml", "evalfile.yml"],
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "evalrun: a gate of an evalfile")
    if config.getoption("evalrun") or config.getini("evalrun"):
        from evalrun.pytest_plugin.collecting import Collection

        config.pluginmanager.register(Collection())


@pytest.fixture
def check_answer() -> "CheckAnswer":
    """Fail unless an answer passes evalrun checks: `check_answer(text, {"contains": "30"})`."""
    from evalrun.pytest_plugin.answers import CheckAnswer

    return CheckAnswer()
