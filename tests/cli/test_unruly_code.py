"""The user's code shares the process, but decides neither its exit code nor its output."""

import signal
import sys

import pytest

from tests.support.evalfiles import counts, model, questions
from tests.support.project import finish, wait_until

posix = pytest.mark.skipif(sys.platform == "win32", reason="it sends signals")


def bot(project, top="", body="pass"):
    imports = "import atexit, os, pathlib, signal, sys, threading, time"
    project.write("bot.py", f"{imports}\n{top}\ndef answer(_):\n    {body}\n    return 'wrong'")
    project.evalfile(questions(2, {"provider": "python", "function": "bot.py:answer"}))


@pytest.mark.parametrize(
    ("top", "body", "code"),
    [
        ("", "sys.exit(0)", 3),
        ("sys.exit(0)", "pass", 2),
        ("", "os._exit(0)", 3),
        ("os._exit(0)", "pass", 3),
        ("atexit.register(os._exit, 0)", "pass", 1),
        ("threading.Thread(target=time.sleep, args=[500]).start()", "pass", 1),
    ],
)
def test_user_code_neither_turns_a_run_green_nor_keeps_it_from_ending(project, top, body, code):
    bot(project, top, body)
    assert project.run("check").code == code


@posix
def test_a_forked_child_still_ends_with_its_own_code(project):
    bot(project, body="pid = os.fork() or os._exit(0); assert os.waitpid(pid, 0)[1] == 0")
    assert counts(project.json("check")) == (0, 2, 0)


def test_nothing_that_user_code_writes_gets_into_the_json(project):
    top = "os.write(1, b'loading'); atexit.register(print, 'bye')"
    bot(project, top, "os.system('echo child'); print('direct', file=sys.__stdout__)")
    ran = project.run("check", "--format", "json")
    assert ran.json["verdict"] == "fail"
    assert all(word in ran.err for word in ("loading", "child", "direct", "bye"))


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("stage", ["top", "body"])
def test_a_signal_ends_loading_at_once_and_an_apps_handler_cannot_hide_it(project, number, stage):
    stall = "pathlib.Path('stalled').touch(); time.sleep(500)"
    if stage == "top":
        bot(project, stall)
    else:
        bot(project, f"signal.signal({int(number)}, lambda *_: sys.exit(0))", stall)
    process = project.start("check")
    wait_until((project.folder / "stalled").exists)
    process.send_signal(number)
    assert finish(process).code == 128 + number


@posix
def test_ctrl_c_on_the_way_out_prints_no_traceback(project):
    bot(project, "atexit.register(lambda: (pathlib.Path('leaving').touch(), time.sleep(500)))")
    process = project.start("check")
    wait_until((project.folder / "leaving").exists)
    process.send_signal(signal.SIGINT)
    assert finish(process).code == -signal.SIGINT


@pytest.mark.parametrize(("top", "body"), [("raise ValueError(KEY)", "pass"), ("", "int(KEY)")])
def test_a_key_that_only_the_app_reads_is_masked_too(project, top, body):
    key = "sk-0123456789abcdefghij"
    project.write(".env", f"SEARCH_API_KEY={key}")
    bot(project, f"KEY = os.environ['SEARCH_API_KEY']\n{top}", body)
    ran = project.run("check")
    stored = b"".join(file.read_bytes() for file in project.folder.glob(".evalrun/*"))
    assert "[secret]" in ran.out + ran.err
    assert key not in ran.out + ran.err + stored.decode("latin-1")


def test_a_wide_run_does_not_start_hundreds_of_checks_at_once(project, serve):
    project.write(
        "grade.py",
        """
        import time
        inside = []
        def few(answer):
            inside.append(answer)
            time.sleep(0.02)
            crowd = len(inside)
            inside.remove(answer)
            return crowd <= 4
        """,
    )
    evalfile = questions(60, model(serve(), concurrency=100))
    evalfile["suites"]["s"]["expect"] = [{"python": "grade.py:few"}]
    project.evalfile(evalfile)
    assert counts(project.json("check")) == (60, 0, 0)
