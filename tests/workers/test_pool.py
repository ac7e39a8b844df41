"""The pool, with real processes that really block, exit, crash and hold the interpreter."""

import asyncio
import os
import sys
import threading
from contextlib import closing

import pytest

from evalrun import workers
from evalrun.core.errors import UserCodeError
from evalrun.workers import Call, Runtime
from evalrun.workers.commands import run_command
from tests.support.project import wait_until
from tests.support.sandbox import needs_node
from tests.workers.test_unruly_code import gone, posix

IMPORTS = "import asyncio, ctypes, os, pathlib, re, signal, subprocess, sys, time"


@pytest.fixture
def pool():
    with closing(workers.Pool()) as pool:
        yield pool


@pytest.fixture
def define(project, monkeypatch):
    """Writes a file, and gives the reference of its `f`."""
    monkeypatch.chdir(project.folder)
    return lambda source, name="own.py": (
        f"{project.write(name, f'{IMPORTS}{os.linesep}{source}')}:f"
    )


def ask(pool, *calls):
    """Each call's value, or its error's text, with all under way at once."""

    async def one(call):
        try:
            return (await pool.call(call)).value
        except UserCodeError as error:
            return str(error)

    async def together():
        return await asyncio.gather(*map(one, calls))

    return asyncio.run(together())


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_function_gets_only_the_extras_that_it_names(pool, define, kind):
    f = define(f"{kind} f(text, vars): return text, vars")
    assert ask(pool, Call(f, ("a",), {"vars": 1, "case": 2})) == [["a", 1]]


@pytest.mark.parametrize(
    ("parameters", "got"),
    [
        ("messages", {"messages": [1]}),
        ("messages, text", {"messages": [1], "text": "a"}),
        ("messages, temperature=0", {"messages": [1], "temperature": 0}),
        ("*, vars", {"vars": 2}),
        ("vars, /", {"vars": "a"}),
    ],
)
def test_a_parameter_gets_what_it_names_even_in_first_place(pool, define, parameters, got):
    f = define(f"def f({parameters}): return locals()")
    pool.load(f, ("messages", "vars"))
    assert ask(pool, Call(f, ("a",), {"messages": [1], "vars": 2})) == [got]


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_whatever_a_function_raises_is_its_own_error(pool, define, kind):
    f = define(f"{kind} f(code): eval(code)")
    assert ask(pool, Call(f, ("1 / 0",)), Call(f, ("sys.exit(0)",))) == [
        "own.py:f raised ZeroDivisionError: division by zero (own.py:2)",
        "own.py:f raised SystemExit: 0 (own.py:2)",
    ]


def test_a_missing_function_gets_a_suggestion(pool, define):
    file = define("class Bot:\n  def answer(self, _): pass\nbot = Bot()").removesuffix(":f")
    for name, hint in (("bot.anser", "'answer'"), ("bots.answer", "'bot'")):
        with pytest.raises(UserCodeError, match=f"no function '{name}'; did you mean {hint}"):
            pool.load(f"{file}:{name}")


def test_objects_come_back_as_data(pool, define):
    f = define(
        "import dataclasses, datetime, decimal, enum\n"
        "Point, Color = dataclasses.make_dataclass('P', ['x']), enum.Enum('C', {'RED': 'red'})\n"
        "f = lambda code: eval(code)"
    )
    expected = {
        "Point({Color.RED})": {"x": ["red"]},
        "{datetime.date(2026, 1, 2): decimal.Decimal('1.10')}": {"2026-01-02": "1.10"},
        "['\\ud83d', float('inf'), 10**30]": ["\ud83d", float("inf"), 10**30],
        "'x' * 3_000_000": "x" * 3_000_000,
        "[object()]": "own.py:f gave a value that is not JSON data: it holds a object",
    }
    assert ask(pool, *(Call(f, (code,), strict=True) for code in expected)) == [*expected.values()]


UNRULY = """
def f(code):
    exec(code)
    time.sleep(0.2)
    return "fine"
async def g(code):
    exec(code)
    await asyncio.sleep(0.2)
    return "fine"
async def leave():
    sys.exit(5)
"""


@posix
@pytest.mark.parametrize(
    ("name", "code", "said"),
    [
        ("f", "os._exit(0)", "its process exited with 0"),
        ("f", "ctypes.string_at(0)", "its process was killed by SIGSEGV"),
        ("f", "os.kill(os.getpid(), 9)", "its process was killed by SIGKILL"),
        ("f", "os.execvp('sleep', ['sleep', '500'])", "was replaced by another program"),
        ("f", "os.fork() and os._exit(3) or time.sleep(500)", "its process exited with 3"),
        ("g", "asyncio.create_task(leave())", "its process exited with 5"),
        ("f", "ctypes.PyDLL(None).sleep(500)", "timed out after 1s"),  # It holds the interpreter.
        ("g", "time.sleep(500)", "timed out after 1s"),
    ],
)
def test_only_the_culprit_errs(pool, define, name, code, said):
    f = define(UNRULY).removesuffix("f") + name
    # The padding is more than a pipe holds, and a stuck worker does not read it.
    codes = ["", code, "#" * 200_000, ""]
    before, culprit, *after = ask(pool, *(Call(f, (each,), timeout=1) for each in codes))
    assert said in culprit
    assert [before, *after, *ask(pool, Call(f, ("",)))] == ["fine"] * 4


@posix
@pytest.mark.parametrize("session", [False, True])
def test_a_slow_call_is_made_once_and_what_it_started_is_ended(pool, define, project, session):
    f = define(
        "while time.process_time() < 0.3: pass\n"  # A heavy import holds up no call.
        "def f(seconds):\n"
        f"  child = subprocess.Popen(['sleep', seconds], start_new_session={session})\n"
        "  with open('pids', 'a') as pids: print(child.pid, file=pids)\n"
        "  return child.wait()"
    )
    calls = Call(f, ("500",), timeout=0.8), Call(f, ("1",))
    assert ask(pool, *calls) == ["own.py:f timed out after 0.8s", 0]
    pids = [int(pid) for pid in (project.folder / "pids").read_text().split()]
    assert len(pids) == 2
    wait_until(lambda: all(map(gone, pids)))


@pytest.mark.parametrize("kind", ["def", "async def", pytest.param("js", marks=needs_node)])
def test_an_answer_that_is_only_a_little_late_times_out(pool, define, project, kind):
    if kind == "js":
        source = "export function f() { for (const end = Date.now() + 6; Date.now() < end; ); }"
        f = f"{project.write('own.mjs', source)}:f"
    else:
        f = define(f"{kind} f(): time.sleep(0.005)")
    for _ in range(5):
        assert ask(pool, Call(f, timeout=0.002))[0].endswith(":f timed out after 0.002s")


def test_a_short_timeout_is_not_used_up_by_other_calls(pool, define):
    f = define(
        "async def f(seconds):\n"
        "  await asyncio.sleep(0.01 * (not seconds))\n"  # So the other has come meanwhile.
        "  time.sleep(seconds)\n"
        "  return 'fine'"
    )
    assert ask(pool, Call(f, (0,))) == ["fine"]
    pool.notify = (notices := []).append
    quick, _ = ask(pool, Call(f, (0,), timeout=0.1), Call(f, (0.13,)))
    # On a busy machine it may be late by itself too, but only once it has been asked alone.
    assert quick == "fine" or "asked again, apart" in "".join(notices)


def test_a_conversation_that_loses_its_process_is_told_again(pool, define):
    f = define("heard = []\ndef f(text):\n  heard.append(text or os._exit(1))\n  return heard")

    async def talk():
        with workers.one_case():
            await pool.call(Call(f, ("a",), conversation="one"))
            with workers.one_case(), pytest.raises(UserCodeError, match="exited with 1"):
                await pool.call(Call(f, ("",), conversation="other"))
            return (await pool.call(Call(f, ("b",), conversation="one"))).value

    assert asyncio.run(talk()) == ["a", "b"]


def test_neither_the_timeout_nor_the_latency_counts_a_restart(pool, define):
    f = define("time.sleep(0.6)\nf = lambda: 1")
    pool.load(f)
    pool.renew()
    value, seconds = asyncio.run(pool.call(Call(f, timeout=0.5)))
    assert (value, seconds < 0.5) == (1, True)


def test_no_cache_in_memory_answers_a_fresh_call(pool, define):
    f = define("f = os.getpid")
    first, again, one, also_one, two = ask(pool, *(Call(f, fresh=n) for n in (0, 0, 1, 1, 2)))
    assert (first, one) == (again, also_one)
    pool.renew()
    assert len({first, one, two, *ask(pool, Call(f))}) == 4
    wait_until(lambda: gone(first))


@posix
def test_an_app_that_only_one_process_can_import_is_still_asked_afresh_and_apart(pool, define):
    f = define(
        "import fcntl\nlock = open('lock', 'w')\nfcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)\n"
        "def f(code=''):\n  exec(code)\n  time.sleep(0.05)\n  return os.getpid()"
    )
    pids = ask(pool, *(Call(f, fresh=n) for n in (0, 1, 2, 3)))
    assert len({pid for pid in pids if isinstance(pid, int)}) == 4
    before, culprit, after = ask(pool, Call(f), Call(f, ("os._exit(7)",)), Call(f))
    assert (type(before), type(after)) == (int, int)
    assert "exited with 7" in culprit


def test_functions_share_a_process_and_its_modules_unless_a_name_has_two_meanings(
    pool, define, project
):
    source = "def f():\n  import words\n  return words.WORD, os.getpid()"
    on_path = "sys.path.insert(0, os.path.dirname(__file__) + '/%s')\n" + source
    for folder in ("one", "two"):
        project.write(f"{folder}/words.py", f"WORD = '{folder}'")
    functions = [define(on_path % folder, f"with_{folder}.py") for folder in ("one", "two")]
    (one, _), (two, _) = ask(pool, *map(Call, functions))
    assert (one, two) == ("one", "two")

    app = define("asked = []\nf = lambda: asked.append(1)", "app/app.py")
    check = define("import app\nf = lambda: app.asked", "evals/check.py")
    with closing(workers.Pool()) as other:
        assert ask(other, Call(app)) + ask(other, Call(check)) == [None, [1]]


def test_a_folder_can_have_a_runtime_and_a_call_its_variables_and_context(pool, define, project):
    setup = project.write("setup.py", "import builtins\nbuiltins.CALL = worker.call_context")
    project.write("front/words.py", "WORD = 'front'")
    old = project.folder / "old"
    f = define(
        "import words\n"
        "async def f():\n"
        "  context = await asyncio.to_thread(CALL.get)\n"
        "  return os.path.basename(os.getcwd()), words.WORD, os.getenv('A'), context",
        "old/own.py",
    )
    front = (str(project.folder / "front"),)
    pool.runtimes[old] = Runtime(cwd=str(old), front=front, env=(("A", "1"),), setup=(str(setup),))
    assert ask(pool, Call(f, context=7), Call(f, env=(("A", "2"),), context=8)) == [
        ["old", "front", "1", 7],
        ["old", "front", "2", 8],
    ]


def test_the_files_that_were_read_and_written_are_known(pool, define, project):
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    project.write("words.py", "")
    project.write("data.txt", "")
    f = define(
        "def f():\n  import words, email, yaml\n  open('data.txt').read()\n"
        "  open('new', 'w').close()\n  os.rename('new', 'log')\n  open('log').read()"
    )
    ask(pool, Call(f))
    with closing(workers.Pool()) as second:  # Which finds bytecode.
        ask(second, Call(f))
    for each in (pool, second):
        assert {file.name for file in each.files_read()} == {"own.py", "words.py", "data.txt"}
        assert {file.name for file in each.files_written()} == {"new", "log"}


def test_a_lasting_pool_runs_a_file_as_it_is_now(pool, define, project):
    pool.prepare(Runtime())
    assert pool.call_now(define("f = lambda: 1")) == 1
    f = define("f = lambda: 2")
    os.utime(project.folder / "own.py", (1, 1))
    pool.prepare(Runtime())
    assert pool.call_now(f) == 2


def test_a_callable_keeps_its_closure_and_can_time_out(pool):
    seen, never = [], threading.Event()

    async def note(text):
        seen.append(text)
        return seen

    calls = (
        Call(workers.reference_to(note), ("a",)),
        Call(workers.reference_to(never.wait), timeout=0.1),
    )
    assert ask(pool, *calls) == [["a"], "Event.wait timed out after 0.1s"]
    assert seen == ["a"]
    never.set()


def test_a_callable_that_holds_the_interpreter_past_its_timeout_times_out(pool):
    def hold():
        return sum(range(3_000_000))

    (said,) = ask(pool, Call(workers.reference_to(hold), timeout=0.002))
    assert str(said).endswith("hold timed out after 0.002s")


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("import sys; print('fine'); sys.exit('why')", "exited with 1: why"),
        ("import time; time.sleep(60)", "timed out"),
        ("while True: print('x' * 999999)", "printed over 32 MB"),
    ],
)
def test_a_command_that_goes_wrong_says_how(tmp_path, program, message):
    timeout = 0.3 if "sleep" in program else 30
    with pytest.raises(UserCodeError, match=message):
        asyncio.run(run_command([sys.executable, "-c", program], b"", str(tmp_path), timeout))
