"""A disk that is really full or read-only: a small tmpfs, mounted where only the test sees it."""

import subprocess
import sys

import pytest

from tests.support.evalfiles import model, questions
from tests.support.project import COMMAND

_PRIVATELY = ["unshare", "--map-root-user", "--mount", "sh", "-c"]


@pytest.fixture
def on_disk(project):
    """Runs shell lines in a copy of the project on such a disk, and gives their exit codes."""
    (project.folder / "disk").mkdir()

    def run(size, *lines):
        script = [
            f"mount -t tmpfs -o size={size} none disk && cp evalfile.yaml disk && cd disk || exit",
            f'evalrun() {{ "{COMMAND}" "$@"; }}',
            *(f"({line}) >&2; echo $?" for line in lines),
        ]
        command = [*_PRIVATELY, "\n".join(script)]
        ran = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
        if not ran.stdout:
            pytest.skip(f"a private tmpfs cannot be mounted here: {ran.stderr}")
        assert "Traceback" not in ran.stderr
        return [int(code) for code in ran.stdout.split()], ran.stderr

    if sys.platform != "linux":
        pytest.skip("it needs Linux's mount namespaces")
    return run


def test_a_read_only_folder_costs_no_call_and_its_runs_can_be_read(project, serve, on_disk):
    server = serve()
    project.evalfile(questions(3, model(server)))
    codes, said = on_disk(
        "4m",
        "evalrun check",
        "mount -o remount,ro .",
        "evalrun check",
        "evalrun check --run latest",
        "evalrun results",
        "evalrun export -o run.jsonl",
        "evalrun prune --keep 0",
        "evalrun check --db ../runs.db --junit report.xml",
        "evalrun baseline save --db ../runs.db",
    )
    assert codes == [0, 0, 2, 0, 0, 2, 2, 2, 2], said
    assert len(server.calls) == 3


def test_a_disk_that_fills_gives_no_verdict_and_loses_no_answer(project, serve, on_disk):
    server = serve(lambda call: "q" * 20_000)
    project.evalfile(questions(100, model(server, concurrency=8)))
    codes, said = on_disk(
        "1500k",
        "evalrun check",
        "evalrun list",
        "mount -o remount,size=32m .",
        "evalrun check --run latest",
        "evalrun check --resume latest",
    )
    assert codes == [3, 0, 0, 3, 0], said
    assert "disk space" in said
    assert len(server.calls) == 100


def test_a_full_disk_is_named_and_spoils_no_baseline(project, serve, on_disk):
    server = serve()
    project.evalfile(questions(3, model(server), baseline="base.json"))
    codes, said = on_disk(
        "1m",
        "evalrun baseline save && cp base.json ../before.json",
        "head -c 2000000 /dev/zero > filler",
        "evalrun check",
        "evalrun get latest",
        "evalrun check --db ../runs.db --junit report.xml",
        "evalrun baseline save --db ../runs.db",
        "cmp base.json ../before.json",
    )
    assert codes == [0, 1, 2, 2, 2, 2, 0], said
    assert said.count("free some disk space") == 2
