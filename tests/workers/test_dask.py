"""`--dask`, against real schedulers and workers on loopback."""

import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import distributed
import pytest

import evalrun
from tests.support.evalfiles import counts, questions
from tests.support.project import finish, wait_until

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
BOT = {"provider": "python", "function": "bot.py:answer"}

# The workers can open nothing in a folder of this name, as if it were on another machine.
BLINDNESS = """
import os, sys

def refuse(event, details):
    if event == "open" and f"{os.sep}out-of-sight{os.sep}" in str(details[0]):
        raise FileNotFoundError(details[0])

sys.addaudithook(refuse)
"""


@contextmanager
def dask(folder, *arguments):
    command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK, "--scheduler-file", "at.json"]
    environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(folder)}
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL) as child:
        try:
            yield child
        finally:
            child.kill()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler with three workers. One test kills a worker, and the last the scheduler."""
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "blind.py").write_text(BLINDNESS)
    with ExitStack() as stack:
        scheduler = stack.enter_context(dask(folder, "scheduler", "--port", "0"))
        for _ in range(3):
            worker = ["worker", "--no-nanny", "--nthreads", "1", "--preload", "blind.py"]
            stack.enter_context(dask(folder, *worker))
        wait_until((folder / "at.json").exists)
        with distributed.Client(scheduler_file=str(folder / "at.json")) as client:
            client.wait_for_workers(3, timeout=60)
            address = client.scheduler.address
        yield SimpleNamespace(address=address, kill=scheduler.kill)


def answers(project):
    return [result["output"] for result in project.json("results", "latest")]


def test_a_local_cluster_runs_the_code_elsewhere_on_loopback_and_keeps_json_clean(project):
    project.write(
        "hooks/sitecustomize.py",
        """
        import sys

        def note(event, details):
            if event in ("socket.bind", "socket.connect") and isinstance(details[1], tuple):
                with open("hosts.txt", "a") as hosts:
                    print(details[1][0], file=hosts)
                assert details[1][0] == "127.0.0.1"

        sys.addaudithook(note)
        """,
    )
    project.write(
        "bot.py",
        """
        import os, psutil
        print("importing")

        def answer(prompt):
            os.write(1, b"noise")
            parent = str(psutil.Process().parent().cmdline())
            return "elsewhere" if "multiprocessing" in parent else "here"
        """,
    )
    project.evalfile(questions(4, BOT, check="elsewhere"))
    report = project.json("check", "--dask", "local", env={"PYTHONPATH": "hooks"})
    assert counts(report) == (4, 0, 0)
    assert set((project.folder / "hosts.txt").read_text().split()) == {"127.0.0.1"}


@pytest.mark.parametrize("folder", ["shared", "out-of-sight"])
def test_targets_checks_and_their_imports_reach_the_workers_and_are_never_stale(
    project, cluster, folder
):
    project.write(
        f"{folder}/bot.py",
        """
        import dataclasses, psutil
        from words.chosen import WORD

        @dataclasses.dataclass
        class Reply:
            output: str

        def answer(prompt):
            return Reply(WORD + (" in place" if "shared" in __file__ else " from a copy"))

        def grade(answer):
            return "worker" in psutil.Process().parent().cmdline()
        """,
    )
    evalfile = questions(6, {**BOT, "function": f"{folder}/bot.py:answer"})
    evalfile["suites"]["s"]["expect"] = [{"python": f"{folder}/bot.py:grade"}]
    project.evalfile(evalfile)
    for word in ("first", "the second"):
        project.write(f"{folder}/words/chosen.py", f"WORD = {word!r}")
        assert counts(project.json("check", "--dask", cluster.address)) == (6, 0, 0)
        where = "in place" if folder == "shared" else "from a copy"
        assert answers(project) == [f"{word} {where}"] * 6


def test_two_runs_at_once_do_not_mix_their_code(project, cluster):
    runs = []
    for name in ("left", "right"):
        project.write(f"{name}/side.py", f"NAME = {name!r}")
        project.write(
            f"{name}/bot.py",
            "import time\ndef answer(_):\n import side\n time.sleep(0.2)\n return side.NAME",
        )
        project.write(f"{name}/evalfile.yaml", questions(9, BOT, check=name))
        runs.append(
            project.start("check", "-f", name, "--dask", cluster.address, "--format", "json")
        )
    assert [counts(finish(run).json) for run in runs] == [(9, 0, 0)] * 2


def test_a_killed_worker_loses_no_result_and_a_raise_is_only_an_error(project, cluster):
    project.write(
        "bot.py",
        """
        import os, pathlib, psutil

        def answer(prompt):
            died = pathlib.Path(__file__).with_name("died")
            if prompt == "q3" and not died.exists():
                died.touch()
                psutil.Process().parent().kill()
                os._exit(1)
            return prompt if prompt != "q9" else 1 / 0
        """,
    )
    project.evalfile(questions(10, BOT))
    ran = project.run("check", "--dask", cluster.address)
    assert (project.folder / "died").exists()
    assert ran.code == 3
    assert "9 passed, 0 failed, 1 error" in ran.out
    assert "answer raised ZeroDivisionError" in ran.out


def test_rpm_and_the_budget_hold_across_workers(project, cluster):
    project.write(
        "bot.py",
        """
        import time

        def answer(prompt):
            return {"output": str(time.time()), "cost": 1.0}
        """,
    )
    project.evalfile(questions(20, {**BOT, "rpm": 300}, check="."))
    ran = project.run("check", "--dask", cluster.address, "--budget", 5)
    times = sorted(map(float, answers(project)))
    assert (ran.code, len(times)) == (3, 5)
    assert times[-1] - times[0] > 0.6


def test_a_lost_scheduler_ends_the_run_with_no_verdict_and_it_can_be_resumed(project, cluster):
    project.write(
        "bot.py",
        """
        import pathlib, psutil, time

        def answer(prompt):
            if "worker" in psutil.Process().parent().cmdline():
                pathlib.Path(__file__).with_name("asked").touch()
                time.sleep(60)
            return prompt
        """,
    )
    project.evalfile(questions(10, BOT))
    running = project.start("check", "--dask", cluster.address)
    wait_until((project.folder / "asked").exists)
    cluster.kill()
    assert finish(running).code == 3
    assert counts(project.json("check", "--resume", "latest")) == (10, 0, 0)


def test_losing_every_worker_ends_the_run_with_no_verdict(project, tmp_path_factory, monkeypatch):
    monkeypatch.setattr("evalrun.workers.dask._WAIT_FOR_NEW_WORKERS", 1)
    project.write("bot.py", "import psutil\nanswer = lambda _: psutil.Process().parent().kill()")
    evalfile = questions(5, "echo")
    evalfile["suites"]["s"]["expect"] = [{"python": "bot.py:answer"}]
    project.evalfile(evalfile)
    folder = tmp_path_factory.mktemp("doomed")
    with dask(folder, "scheduler", "--port", "0"), dask(folder, "worker", "--no-nanny"):
        address = wait_until(lambda: re.search(r"tcp://[\d.:]+", written(folder / "at.json")))[0]
        report = evalrun.check(project.folder, dask=address)
    assert report.exit_code == 3
    result = next(evalrun.results(report, evalfile=project.folder))
    assert "the Dask cluster has had no worker" in result.error


def written(file):
    return file.read_text() if file.exists() else ""


def test_a_malformed_address_gets_one_plain_message(project):
    project.evalfile(questions(1, "echo"))
    ran = project.run("check", "--dask", "127.0.0.1")
    assert (ran.code, len(ran.err.splitlines())) == (2, 2)
    assert "missing port number" in ran.err


def test_an_unreachable_cluster_is_wrong_input_and_leaves_no_run(project):
    project.evalfile(questions(1, "echo"))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        ran = project.run("check", "--dask", address)
    assert ran.code == 2
    assert f"error: cannot use the Dask cluster {address}" in ran.err
    assert project.json("list") == []


def test_without_the_extra_the_error_says_how_to_install_it(project):
    project.write("hooks/distributed.py", "raise ModuleNotFoundError")
    project.evalfile(questions(1, "echo"))
    ran = project.run("check", "--dask", "local", env={"PYTHONPATH": "hooks"})
    assert ran.code == 2
    assert "pip install '.[dask]'" in ran.err
