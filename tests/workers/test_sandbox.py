"""The sandbox's walls and bounds, tried with harmless code on things that the tests set up."""

import asyncio
import os
import shutil
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from evalrun import workers
from evalrun.workers import isolation, sandbox
from tests.checks.support import check
from tests.support.project import finish, wait_until
from tests.support.sandbox import needs_node, sandboxed  # noqa: F401

pytestmark = pytest.mark.usefixtures("sandboxed")

# An image with python3 and node, already in podman's store.
IMAGE = os.environ.get("EVALRUN_TEST_IMAGE")


@pytest.fixture
def pool(request):
    return request.getfixturevalue("sandboxed")


@pytest.fixture(params=["root or whoever runs the tests", "an ordinary user", "podman"])
def walled(request, pool, monkeypatch):
    if request.param == "podman":
        if not IMAGE:
            pytest.skip("EVALRUN_TEST_IMAGE names no image for podman")
        pool.sandbox |= {"use": "podman", "images": {"python": IMAGE, "javascript": IMAGE}}
    elif request.param == "an ordinary user":
        if os.geteuid() or not Path("/usr/bin/python3").exists():
            pytest.skip("it takes root to be another user, and a Python that all can read")
        pool.runtime = workers.Runtime(python="/usr/bin/python3")
        real = isolation.bubblewrap

        def as_another(*arguments):
            launch = real(*arguments)
            become = [shutil.which("setpriv"), "--reuid=54321", "--regid=54321", "--clear-groups"]
            return launch._replace(command=become + launch.command)

        monkeypatch.setattr(isolation, "_is_root", lambda: False)
        monkeypatch.setattr(isolation, "bubblewrap", as_another)


def run(code, language="python", timeout=10):
    return asyncio.run(sandbox.run(sandbox.Job(language, code, "", timeout=timeout)))


def running(mark):
    return [p for p in psutil.process_iter(["cmdline"]) if mark in (p.info["cmdline"] or ())]


@pytest.fixture
def reaches(tmp_path, monkeypatch):
    """Programs that pass only if they reach a file, a variable or a port of this test's."""
    file = tmp_path / "private.txt"
    file.write_text("private")
    monkeypatch.setenv("SANDBOX_TEST_MARK", "private")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        yield {
            "read": f"open({str(file)!r}).read()",
            "write": f"open({str(file)!r}, 'a')",
            "connect": f"import socket; socket.create_connection(('127.0.0.1', {port}), 5)",
            "variable": "import os; os.environ['SANDBOX_TEST_MARK']",
            "js read": f"require('fs').readFileSync({str(file)!r})",
            "js connect": f"require('net').connect({port}, '127.0.0.1', function () "
            "{ this.destroy() })",
        }


def reached(reaches):
    return {
        name
        for name, code in reaches.items()
        if (shutil.which("node") or "js" not in name)
        and run(code, "javascript" if "js" in name else "python").passed
    }


def test_code_reaches_no_file_variable_or_port(walled, reaches):
    assert run("import os; assert os.getuid()").passed
    assert reached(reaches) == set()


@needs_node
def test_bare_code_reaches_all_but_the_variable(pool, reaches):
    pool.sandbox["use"] = "none"
    assert reached(reaches) == reaches.keys() - {"variable"}


@pytest.mark.parametrize("venv", [".venv", "."])
def test_a_venv_in_the_project_shows_its_packages_and_nothing_else(pool, tmp_path, reaches, venv):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / venv], check=True)
    (packages,) = (tmp_path / venv).glob("lib/*/site-packages")
    (packages / "installed.py").write_text("")
    (packages / "editable.pth").write_text(str(tmp_path))
    pool.runtime = workers.Runtime(python=str(tmp_path / venv / "bin/python"))
    assert run("import installed").passed
    assert "FileNotFoundError" in run(reaches["read"]).reason
    assert not run(f"open({str(packages / 'installed.py')!r}, 'a')").passed


def test_a_project_below_a_folder_that_is_shown_stays_unseen(tmp_path, reaches, monkeypatch):
    shown = tmp_path / "lib"
    (shown / "project").mkdir(parents=True)
    for name in ("library.txt", "project/private.txt"):
        (shown / name).write_text("")
    monkeypatch.setattr(isolation, "_SYSTEM", (*isolation._SYSTEM, str(shown)))
    sandbox.current().sandbox["project"] = shown / "project"
    assert run(f"open({str(shown / 'library.txt')!r})").passed
    assert not run(f"open({str(shown / 'project/private.txt')!r})").passed


FORKS = """import os, time
for _ in range(100):
    if not os.fork():
        time.sleep(20)
        os._exit(0)
"""


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (FORKS, "BlockingIOError"),
        ("bytes(3 << 29)", "MemoryError"),
        ("for _ in range(20): print('x' * 1_000_000)", "printed over 8 MB"),
        ("for n in range(3): open(f'{n}', 'wb').truncate(1 << 28)", "OSError"),
        ("while True: pass", "stopped after 0.2s"),
        ("import time; time.sleep(60)", "stopped after 0.2s"),
    ],
)
def test_code_is_bounded(walled, pool, code, reason):
    if "truncate" in code and pool.sandbox["use"] == "podman":
        code = "open('big', 'wb').write(bytes(200 << 20))"
    ending = run(code, timeout=0.2 if "stopped" in reason else 10)
    assert ending.passed is False
    assert reason in ending.reason


def test_a_short_timeout_is_kept_closely():
    # A busy machine may let some through, which is the side to err on.
    reasons = (run("import time; time.sleep(0.09)", timeout=0.02).reason for _ in range(20))
    assert "it was stopped after 0.02s" in reasons


def test_the_start_of_the_interpreter_is_not_counted(monkeypatch):
    slow = (
        f"import time\nwhile time.process_time() < 0.7: pass\nexec({sandbox._runner('python')!r})"
    )
    monkeypatch.setattr(sandbox, "_runner", lambda language: slow)
    assert run("import time; time.sleep(0.15)", timeout=0.6) == (True, "")


@needs_node
def test_javascript_is_bounded(walled):
    assert "stopped after" in run("for (;;);", "javascript", 0.3).reason
    assert "RangeError" in run("new ArrayBuffer(3 * 2 ** 29)", "javascript").reason


def test_memory_is_bounded_over_all_processes(monkeypatch):
    assert run("").passed
    monkeypatch.setattr(sandbox, "MEMORY", 100 << 20)
    code = "import os, time; os.fork(); os.fork(); held = b'x' * (30 << 20); time.sleep(20)"
    assert "of memory" in run(code).reason


def test_waiting_for_a_processor_is_not_counted():
    code = f"""import os, time
os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])
os.nice(10)
began = time.monotonic()
while time.monotonic() < began + 1: pass
"""
    spin = f"import os\nos.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])\nwhile 1: pass"
    # In a session each, as the kernel may share the processor among sessions.
    rivals = [subprocess.Popen([sys.executable, "-c", spin], start_new_session=True) for _ in "abc"]
    try:
        assert run(code, timeout=0.7) == (True, "")
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()


def lingering(mark):
    return f"import subprocess; subprocess.Popen(['{mark}', '60'], executable='sleep', "


def test_nothing_outlives_its_answer(walled):
    mark = uuid.uuid4().hex
    assert run(lingering(mark) + "start_new_session=True)").passed
    wait_until(lambda: not running(mark), 20)


def evalfile(answer, **top):
    case = {"input": "Write it.", "expect": [{"run_tests": "assert done", "timeout": 60}]}
    targets = {"model": {"provider": "recorded", "output": answer}}
    return {"targets": targets, "suites": {"code": {"cases": [case]}}, **top}


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_nothing_outlives_evalrun(project, how):
    mark = uuid.uuid4().hex
    project.evalfile(evalfile(lingering(mark) + ").wait()", sandbox="bubblewrap"))
    process = project.start("check")
    wait_until(lambda: running(mark))
    with suppress(subprocess.TimeoutExpired):
        for _ in range(2):
            process.send_signal(how)
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
        process.wait(20)
    assert process.poll() is not None
    assert finish(process).code != 0
    wait_until(lambda: not running(mark), 20)


def stand_in(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


def test_with_no_sandbox_nothing_is_asked_unless_the_evalfile_says_none(project):
    programs = {"PATH": str(project.folder)}
    project.evalfile(evalfile("done = True"))
    ran = project.run("check", env=programs)
    assert ran.code == 2
    assert "apt install bubblewrap" in ran.err
    assert not (project.folder / ".evalrun").exists()

    stand_in(project.folder, "bwrap", "echo 'bwrap: setting up uid map: Permission denied'; exit 1")
    ran = project.run("check", env=programs)
    assert (ran.code, "uid map" in ran.err, "docs/ci.md" in ran.err) == (2, True, True)

    project.evalfile(evalfile("done = True", sandbox="none"))
    assert project.run("check", env=programs).code == 0


def test_a_container_engine_is_next_and_gets_the_image(project):
    stand_in(
        project.folder, "docker", 'echo "no image in: $*" | /usr/bin/grep -o "ours:1"; exit 125'
    )
    project.evalfile(evalfile("done = True", sandbox={"images": {"python": "ours:1"}}))
    ran = project.run("check", env={"PATH": str(project.folder)})
    assert ran.code == 2
    assert "podman is not installed; docker: the sandbox did not start: ours:1" in ran.err


def test_a_sandbox_that_stops_starting_is_an_error_that_resuming_may_mend(tmp_path, monkeypatch):
    assert check({"run_tests": "assert done"}, "done = True").status == "pass"
    stand_in(tmp_path, "bwrap", "echo 'bwrap: No space left on device'; exit 1")
    monkeypatch.setenv("PATH", str(tmp_path))
    result = check({"run_tests": "assert done"}, "done = True")
    assert (result.status, result.lasting) == ("error", False)
    assert "No space left" in result.reason
