"""For tests that run code."""

import shutil
from contextlib import closing

import pytest

from evalrun import workers

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")


@pytest.fixture
def sandboxed(monkeypatch, tmp_path):
    """The pool of a project in `tmp_path` that says `sandbox: bubblewrap`."""
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    with closing(workers.Pool()) as pool:
        pool.sandbox = {"use": "bubblewrap", "project": tmp_path}
        monkeypatch.setattr("evalrun.workers.sandbox.current", lambda: pool)
        yield pool


def no_docker(project):
    """Variables for a command that chooses its sandbox, which keep it off the machine's engines."""
    nowhere = f"unix://{project.folder}/no.sock"
    return {"DOCKER_HOST": nowhere, "CONTAINER_HOST": nowhere}
