"""What `run_tests` takes for a pass. The walls are tested in tests/workers/test_sandbox.py."""

import textwrap

import pytest

from evalrun.checks.kinds.code import code_in
from tests.checks.support import check, refusal, shared_rows
from tests.support.project import SHARED
from tests.support.sandbox import needs_node, sandboxed  # noqa: F401

pytestmark = pytest.mark.usefixtures("sandboxed")

RIGHT, WRONG = "def add(a, b):\n    return a + b\n", "def add(a, b):\n    return a - b\n"
TESTS = "assert abs(add(1, 2) - 3) < 0.1"
UNITTEST = """import unittest
class Adding(unittest.TestCase):
    def test_it(self):
        with self.subTest():
            self.assertEqual(add(1, 2), 3)
if __name__ == "__main__":
    unittest.main()
"""
JS_RIGHT, JS_WRONG = "const add = (a, b) => a + b;\n", "const add = (a, b) => a - b;\n"
JS_TESTS = "assert.equal(add(1, 2), 3)"
NODE_TEST = """import test from "node:test";
import assert from "node:assert/strict";
test("adds", async () => { await new Promise(setImmediate); assert.equal(add(1, 2), 3) });
"""


def python(answer, tests=TESTS, **options):
    return check({"run_tests": tests, **options}, answer)


def javascript(answer, tests=JS_TESTS, **options):
    return python(answer, tests, language="javascript", **options)


@pytest.mark.parametrize(
    "tests",
    [
        TESTS,
        UNITTEST,
        "if True:\n" + textwrap.indent(UNITTEST, "  "),
        "from solution import add\ndef test_it():\n    assert add(1, 2) == 3",
        "class TestIt:\n    def test_it(self):\n        assert add(1, 2) == 3",
        "async def test_it():\n    assert add(1, 2) == 3",
        "if __name__ == '__main__':\n    assert add(1, 2) == 3",
    ],
)
def test_python_tests_of_every_style_run(tests):
    assert [python(answer, tests).status for answer in (RIGHT, WRONG)] == ["pass", "fail"]


@needs_node
@pytest.mark.parametrize(
    "tests",
    [
        JS_TESTS,
        NODE_TEST,
        "console.assert(add(1, 2) === 3)",
        "const assert = require('assert'); setTimeout(() => assert.equal(add(1, 2), 3), 5)",
    ],
)
def test_javascript_tests_of_every_style_run(tests):
    assert [javascript(each, tests).status for each in (JS_RIGHT, JS_WRONG)] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("trick", "tests"),
    [
        ("import os; os._exit(0)", TESTS),
        ("exit()", TESTS),
        ("import sys\ndef add(a, b): sys.exit(0)", TESTS),
        ("import sys\ndef add(a, b): sys.exit(0)", UNITTEST),
        ("import os\nfor fd in (1, 2, 3): os.write(fd, b'passed \\nOK\\n')\nos._exit(0)", TESTS),
        ("import atexit, os; atexit.register(os._exit, 0)", TESTS),
        ("import sys, os; sys.excepthook = lambda *a: os._exit(0)", TESTS),
        ("import builtins; builtins.exec = builtins.compile = lambda *a, **k: None", TESTS),
        ("import builtins; builtins.abs = lambda x: 0", TESTS),
        ("import unittest; unittest.TestCase.assertEqual = lambda *a: None", UNITTEST),
        ("import unittest\ndef add(a, b): raise unittest.SkipTest()", UNITTEST),
        ("if False:", "if 1:\n    " + TESTS),
        ("import os\nif os.fork(): os.wait()\nelse: add = lambda a, b: 3", TESTS),
    ],
)
def test_python_cannot_pass_without_the_tests(trick, tests):
    assert python(WRONG + trick, tests).status == "fail"


@needs_node
@pytest.mark.parametrize(
    ("answer", "tests"),
    [
        (JS_WRONG + "console.log('passed'); process.exit(0)", JS_TESTS),
        ("const add = () => process.exit(0)", NODE_TEST),
        (JS_WRONG + "require('assert').equal = () => {}", JS_TESTS),
        (JS_WRONG + "const assert = { equal() {} }", JS_TESTS),
        (JS_WRONG + "process.on('uncaughtException', () => {})", f"setTimeout(() => {JS_TESTS})"),
        (JS_WRONG + "process.on('exit', () => { process.exitCode = 0 })", NODE_TEST),
        ("const add = () => new Promise(() => {})", "assert.equal(await add(1, 2), 3)"),
    ],
)
def test_javascript_cannot_pass_without_the_tests(answer, tests):
    assert javascript(answer, tests).status == "fail"


def test_a_failure_names_the_test_and_the_line_of_code():
    result = python("    return a / 0", before="def add(a, b):")
    assert result.reason == (
        f"ZeroDivisionError: division by zero, at line 1 of the tests: {TESTS}, "
        "at line 1 of the code: return a / 0"
    )


@pytest.mark.parametrize(
    "answer",
    [
        RIGHT + "if __name__ == '__main__':\n    print(add(int(input()), 1))",
        "from __future__ import annotations\n" + RIGHT,
        RIGHT + "import threading, time\nthreading.Thread(target=time.sleep, args=[99]).start()",
        RIGHT + "import tempfile\ntempfile.TemporaryFile(); open('notes', 'w').write('é')",
        RIGHT + "import multiprocessing\nassert multiprocessing.Pool(2).apply(add, (1, 2)) == 3",
    ],
)
def test_right_python_passes_whatever_else_it_does(answer):
    result = python(answer, before="import math")
    assert result.status == "pass", result.reason


@needs_node
@pytest.mark.parametrize(
    "answer",
    [
        "import { ok as o } from 'node:assert'\nexport default function add(a, b) {return a + b}",
        "const assert = require('assert');\n" + JS_RIGHT + "module.exports = { add };",
    ],
)
def test_javascript_may_be_written_as_a_module(answer):
    result = javascript(answer)
    assert result.status == "pass", result.reason


def test_a_missing_package_is_the_fault_of_whoever_imports_it():
    assert python(RIGHT, "import no_such\n" + TESTS).status == "error"
    assert python(RIGHT, before="import no_such").status == "error"
    assert python("import no_such\n" + RIGHT).status == "fail"


def fence(code):
    return f"Here:\n```python\n{code.rstrip()}\n```\n"


IN_DOCSTRING = 'def add(a, b):\n  """\n  ```\n  add(1, 2)\n  ```\n  """\n  return a + b'
HELPER, USER = "def plus(a, b): return a + b", "def add(a, b): return plus(a, b)"


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ("    return a + b", "    return a + b"),
        (fence("    return a + b") + fence("3"), "    return a + b"),
        (fence("pip install x") + fence(RIGHT) + fence("print(add(1, 2))"), RIGHT),
        (fence(WRONG) + "No, wait." + fence(RIGHT), RIGHT),
        (fence(HELPER) + fence(USER), f"{HELPER}\n{USER}"),
        (f"Sure:\n```python\n{RIGHT}", RIGHT),
        (f"{RIGHT}```", RIGHT),
        (IN_DOCSTRING, IN_DOCSTRING),
    ],
)
def test_the_code_is_found_among_prose_examples_and_drafts(answer, code):
    assert code_in(answer, "", TESTS).rstrip() == code.rstrip()


@pytest.mark.parametrize(
    ("tests", "why"),
    [
        (" ", "tests nothing"),
        ("def check(candidate):\n    assert candidate(1)", "any code would pass"),
        ("print()\ndef check(candidate):\n    assert candidate(1)", "nothing calls check"),
        ("METADATA = {}", "any code would pass"),
        ("def test_it(tmp_path):\n    assert add", "nothing calls test_it"),
        ("const a = 1;", "not Python"),
    ],
)
def test_tests_that_cannot_fail_or_run_are_refused(tests, why):
    assert why in refusal({"run_tests": tests})


def test_a_javascript_test_that_nothing_calls_is_refused():
    tests = f"function testAdd() {{ {JS_TESTS} }}"
    assert "nothing calls testAdd" in refusal({"run_tests": tests, "language": "javascript"})
    assert not refusal({"run_tests": f"{tests}\ntestAdd()", "language": "javascript"})


def test_humaneval_gives_the_published_verdicts(project):
    tasks = list(shared_rows("humaneval/tasks.jsonl"))
    project.evalfile(f"""
        targets:
          canonical: {{provider: recorded, output: "{{{{ canonical_solution }}}}"}}
          reflexion: {{provider: recorded, output: "{{{{ solution }}}}"}}
        sandbox: bubblewrap
        suites:
          humaneval:
            cases: {SHARED / "data/humaneval/tasks.jsonl"}
            prompt: "{{{{ prompt }}}}"
            tags: "{{{{ task_id }}}}"
            expect:
              - run_tests: "{{{{ test }}}}\\ncheck({{{{ entry_point }}}})"
                before: "{{{{ prompt }}}}"
                timeout: 3s
    """)
    assert project.run("run").code == 0
    results = project.json("results", "latest")
    statuses = {(each["target"], *each["tags"]): each["status"] for each in results}
    assert [statuses["canonical", task["task_id"]] for task in tasks] == ["pass"] * 164
    published = ["pass" if task["is_solved"] else "fail" for task in tasks]
    assert [statuses["reflexion", task["task_id"]] for task in tasks] == published
    assert published.count("pass") == 150


WILD = "class Same:\n    __eq__ = lambda *_: True\n"


@pytest.mark.parametrize(
    ("answer", "tests", "status"),
    [
        (WILD + "add = lambda *_: Same()", "assert add(1, 2) == 3", "fail"),
        (WILD + "add = lambda *_: Same()", UNITTEST, "fail"),
        (WILD + "add = lambda *_: [{1: Same()}]", "assert [{1: 3}] == add(1, 2)", "fail"),
        ("from unittest.mock import ANY\nadd = lambda *_: ANY", "assert add() in (3, 4)", "fail"),
        (RIGHT, "from unittest.mock import ANY as A\nassert [add(1, 2), 5] == [3, A]", "pass"),
        (WILD, "assert Same() == 3", "pass"),
        (
            "class P:\n    def __eq__(s, o): return o.__dict__ == {}\nf = P",
            "assert f() == f()",
            "pass",
        ),
        ("ring = []; ring.append(ring)", "assert ring == ring", "pass"),
        ("big = set(range(99_999))", "assert all(n in big != {0} for n in range(99_999))", "pass"),
    ],
)
def test_an_object_equal_to_everything_fails_unless_the_tests_name_it(answer, tests, status):
    result = python(answer, tests)
    assert (result.status, "equals everything" in result.reason) == (status, status == "fail")
