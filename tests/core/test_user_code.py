import asyncio
import os
import sys
import threading
import time

import pytest

from evalrun.core import usercode
from evalrun.core.commands import run_command
from evalrun.core.errors import UserCodeError
from tests.support.project import wait_until


def call(project, source, *values, timeout=20, **offered):
    reference = f"{project.write('code.py', source)}:f"
    return asyncio.run(usercode.call(reference, *values, offered=offered, timeout=timeout))


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_function_gets_only_the_extras_that_it_names(project, kind):
    assert call(project, f"{kind} f(text, vars): return text, vars", "a", vars=1, case=2) == (
        "a",
        1,
    )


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
def test_a_parameter_gets_what_it_names_even_in_first_place(project, parameters, got):
    assert call(project, f"def f({parameters}): return locals()", "a", messages=[1], vars=2) == got
    assert usercode.mismatch(f"{project.folder / 'code.py'}:f", ("messages", "vars")) == ""


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    ("body", "message"),
    [("1 / 0", r"ZeroDivisionError.*code\.py:1"), ("raise SystemExit(0)", "SystemExit")],
)
def test_whatever_a_function_raises_is_its_own_error(project, kind, body, message):
    with pytest.raises(UserCodeError, match=message):
        call(project, f"{kind} f(text): {body}", "a")


def test_an_endless_loop_is_ended_at_its_deadline(project):
    seen = []
    source = (
        "import threading\ndef f(seen):\n  seen.append(threading.current_thread())\n  while 1: pass"
    )
    with pytest.raises(UserCodeError, match=r"timed out after 0\.2s"):
        call(project, source, seen, timeout=0.2)
    wait_until(lambda: not seen[0].is_alive())


def test_async_code_that_blocks_does_not_block_the_run(project):
    source = "import threading\nasync def f(_): return threading.current_thread()"
    assert call(project, source, None) is not threading.current_thread()


def test_an_edited_file_is_imported_again(project):
    path = project.write("code.py", "def f(_): return 1")
    assert usercode.load(f"{path}:f")(0) == 1
    project.write("code.py", "def f(_): return 2")
    os.utime(path, (time.time() + 5,) * 2)
    assert usercode.load(f"{path}:f")(0) == 2


def test_a_missing_function_gets_a_suggestion(project):
    path = project.write("code.py", "def answer(_): pass")
    with pytest.raises(UserCodeError, match="did you mean 'answer'"):
        usercode.load(f"{path}:anser")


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
