"""The user's code decides neither evalrun's exit code, nor its output, nor other cases."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.support.evalfiles import counts, model, questions
from tests.support.project import COMMAND, finish, wait_until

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
        ("os._exit(0)", "pass", 2),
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
    if stage == "body":  # The first signal lets calls in flight finish.
        process.stderr.readline()
        time.sleep(0.6)  # One that follows at once counts as the same signal.
        process.send_signal(number)
    assert finish(process).code == 128 + number


@posix
def test_ctrl_c_on_the_way_out_prints_no_traceback(project):
    bot(project, "atexit.register(lambda: (pathlib.Path('leaving').touch(), time.sleep(500)))")
    process = project.start("check")
    wait_until((project.folder / "leaving").exists)
    process.send_signal(signal.SIGINT)
    assert finish(process).code == 130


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


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@posix
@pytest.mark.parametrize("kind", ["python", "exec"])
def test_nothing_outlives_an_evalrun_that_is_killed(project, kind):
    project.write(
        "bot.py",
        """
        import os, pathlib, re, subprocess
        def answer(_):
            child = subprocess.Popen(["sleep", "500"])
            pathlib.Path("new").write_text(f"{os.getpid()} {child.pid}")
            os.rename("new", "pids")
            re.match("(a+)+$", "a" * 60 + "b")
        if __name__ == "__main__":
            answer("")
        """,
    )
    settings = {
        "python": {"function": "bot.py:answer"},
        "exec": {"command": [sys.executable, "bot.py"]},
    }
    project.evalfile(questions(1, {"provider": kind, **settings[kind]}))
    process = project.start("check")
    wait_until((project.folder / "pids").exists)
    process.kill()
    finish(process)
    pids = [int(pid) for pid in (project.folder / "pids").read_text().split()]
    wait_until(lambda: all(map(gone, pids)))


@posix
def test_the_terminals_ctrl_c_does_not_reach_a_call_in_flight(project):
    wait = "while not os.path.exists('go'): time.sleep(0.01)"
    bot(project, body=f"pathlib.Path('asked').touch()\n    {wait}")
    with subprocess.Popen(
        [COMMAND, "run", "--concurrency=1"],
        cwd=project.folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        wait_until((project.folder / "asked").exists)
        os.killpg(process.pid, signal.SIGINT)
        process.stderr.readline()
        project.write("go", "")
        process.communicate()
    assert process.returncode == 130
    assert [result["output"] for result in project.json("results")] == ["wrong"]


def test_a_key_that_the_app_loads_and_prints_is_masked(project):
    top = "os.environ['SEARCH_TOKEN'] = 'Zq81' + 'xw7Kp2mN0vB4'; print(os.environ['SEARCH_TOKEN'])"
    bot(project, top, "os.write(1, b'is Zq81xw7'); time.sleep(0.05); os.write(1, b'Kp2mN0vB4\\n')")
    assert project.run("check", "-q", "--concurrency", 1).err.splitlines() == [
        "[secret]",
        *["is [secret]"] * 2,
    ]


def test_a_file_that_the_users_code_leaves_open_is_flushed_at_the_exit(project):
    bot(project, "log = [open('log.txt', 'w')]; log.append(log)", "log[0].write('q')")
    project.run("check")
    assert (project.folder / "log.txt").read_text() == "qq"


def test_no_function_of_any_kind_is_imported_by_evalrun_itself(project):
    project.write(
        "own.py",
        """
        import sys
        assert "evalrun" not in sys.modules
        class Agent:
            def run(self, text):
                return text
        agent = Agent()
        prompt = lambda vars: vars["input"] + "!"
        grade = lambda answer: answer == "q0!!"
        """,
    )
    built = {"python": "own.py:prompt"}
    target = {"provider": "python", "function": "own.py:agent.run", "prompt": built}
    suite = {"prompt": built, "cases": [{"vars": {"input": "q0"}}]}
    suite["expect"] = [{"contains": "q0!"}, {"not": {"python": "own.py:grade"}}]
    project.evalfile({"targets": {"bot": target}, "suites": {"s": suite}})
    assert counts(project.json("check")) == (1, 0, 0)


def test_python_names_an_environment_that_has_the_app_and_no_evalrun(project):
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", project.folder / "env"], check=True
    )
    (packages,) = project.folder.glob("env/[Ll]ib/**/site-packages")
    (packages / "only_here.py").write_text("WORD = 'q'")
    top = "import importlib.util, only_here; assert not importlib.util.find_spec('msgspec')"
    bot(project, top, "return only_here.WORD")
    evalfile = questions(2, {"provider": "python", "function": "bot.py:answer"})
    assert "No module named 'only_here'" in project.run("check").err
    project.evalfile({"python": "env", **evalfile})
    assert counts(project.json("check")) == (2, 0, 0)
    project.evalfile({"python": "gone/bin/python", **evalfile})
    ran = project.run("check")
    assert ran.code == 2
    assert "evalfile.yaml:2:12: error: there is no Python at 'gone/bin/python'" in ran.err


def test_processes_share_the_cases_and_each_conversation_stays_in_one(project):
    project.write(
        "bot.py",
        """
        import os, time
        heard = {}
        def answer(text, conversation_id):
            time.sleep(0.01)
            heard.setdefault(conversation_id, []).append(text)
            return f"{os.getpid()} {''.join(heard[conversation_id])}"
        def knows(answer):
            return answer.startswith(f"{os.getpid()} ")
        """,
    )
    cases = [{"id": f"c{n}", "turns": ["a", "b", "c"]} for n in range(12)]
    suite = {"cases": cases, "expect": [{"ends_with": " abc"}, {"python": "bot.py:knows"}]}
    target = {"provider": "python", "function": "bot.py:answer", "processes": 3}
    project.evalfile({"targets": {"bot": target}, "suites": {"s": suite}})
    assert counts(project.json("check")) == (12, 0, 0)
    assert len({result["output"] for result in project.json("results")}) == 3
