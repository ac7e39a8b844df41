"""Runs an answer and then its tests, inside the sandbox. It is passed to Python with -c.

Standard library only, Python 3.9 syntax, and few imports, since it starts once for each answer.
The job comes on stdin. Its `start` token is printed before the answer runs, and its `end` token,
which the answer is never given, before the ending: "passed", "failed" or "broken", and a reason.
"""

from __future__ import annotations

import _ast
import builtins
import os
import site
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

ANSWER, TESTS = "<answer>", "<tests>"


def main() -> None:
    job = eval(sys.stdin.buffer.read())
    # Taken now, so that it does not matter what the answer replaces.
    out, write, leave, getpid, run = os.dup(1), os.write, os._exit, os.getpid, exec
    pid, end, caught = getpid(), job.pop("end"), BaseException

    def finish(ending: str, reason: str = "") -> NoReturn:
        if getpid() == pid:  # A fork does not speak for the whole.
            write(out, f"{end}{ending} {reason[:1000]}{end}".encode(errors="replace"))
        leave(0)

    sys.path[:] = [*filter(None, sys.path), *job["packages"]]
    site.setquit()
    # Not "__main__", so that an answer's own demonstration stays out of it.
    module = sys.modules["solution"] = sys.modules["__main__"] = type(sys)("solution")
    scope, sources = vars(module), {ANSWER: job["before"] + job["code"], TESTS: job["tests"]}
    tests = compiled_tests(job["tests"], scope, finish)
    restore = guard(job["tests"])
    write(out, job["start"].encode())
    try:
        for part in compiled(job["before"], job["code"]):
            run(part, scope)
        restore()
        scope["__name__"] = "__main__"
        run(tests, scope)
        for name, value in list(scope.items()):
            if name in job["uncalled"] or is_test_case(value):
                run_test(value, restore, finish)
    except caught as error:
        restore()
        finish(*explain(error, sources, job["before"].count("\n")))
    finish("passed")


def compiled(before: str, code: str) -> list[Any]:
    try:
        return [compile(before + code, ANSWER, "exec", dont_inherit=True)]
    except SyntaxError as error:
        if "__future__" not in str(error):
            raise
    padded = "\n" * before.count("\n") + code
    return [compile(part, ANSWER, "exec", dont_inherit=True) for part in (before, padded)]


def compiled_tests(source: str, scope: dict[str, Any], finish: Callable[[str, str], None]) -> Any:
    """What they compare is looked at first: an object equal to everything would pass them all."""
    tree: Any = compile(source, TESTS, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)
    names, unread = set(), [tree]
    stranger, plain = object(), frozenset((int, float, str, bool, bytes, type(None)))
    kind_of, frame = type, sys._getframe

    def seen(value: Any) -> Any:
        parts = [value]
        for part in parts:  # It grows, but only so far: a test may compare a great deal, in a loop.
            if (kind := kind_of(part)) in plain:
                continue
            if kind in (list, tuple, dict):
                inner = iter(part.values() if kind is dict else part)
                parts += [next(inner) for _ in range(min(len(part), 8, 32 - len(parts)))]
            elif kind.__module__ != "__main__" and kind.__name__.strip("_") not in names:
                try:  # The tests may well use such an object themselves, as mock.ANY.
                    is_wild = (part == stranger) is True or (part != stranger) is False
                except Exception:
                    continue
                if is_wild:
                    said = f"it gave a {kind.__name__} that equals everything"
                    finish("failed", f"{said}, at line {frame(1).f_lineno} of the tests")
        return value

    def watched(node: Any) -> Any:
        if isinstance(node, (_ast.Constant, _ast.Starred)):
            return node
        at = {key: getattr(node, key) for key in node._attributes}
        return _ast.Call(_ast.Name("<seen>", _ast.Load(), **at), [node], [], **at)

    while unread:
        node = unread.pop()
        names.add(
            getattr(node, "id", None) or getattr(node, "attr", None) or getattr(node, "name", "")
        )
        for field in (getattr(node, key, None) for key in node._fields):
            children = field if isinstance(field, list) else [field]
            unread += [child for child in children if isinstance(child, _ast.AST)]
        if isinstance(node, _ast.Compare):
            node.left = watched(node.left)
            if isinstance(node.ops[0], (_ast.Eq, _ast.NotEq)):
                node.comparators = list(map(watched, node.comparators))
        elif isinstance(node, _ast.Call) and getattr(node.func, "attr", "").startswith("assert"):
            node.args = list(map(watched, node.args))
    scope["<seen>"] = seen
    return compile(tree, TESTS, "exec", dont_inherit=True)


def guard(tests: str) -> Callable[[], None]:
    """What undoes an answer's changes to the things that tests judge with."""
    owners: list[Any] = [builtins]
    if "math" in tests:
        owners.append(__import__("math"))
    if "unittest" in tests:
        unittest = __import__("unittest")
        # It would exit. `run_test` runs the classes.
        vars(unittest)["main"] = lambda *args, **kwargs: None
        owners += [unittest, unittest.TestCase, unittest.TestSuite, unittest.TestResult]
    kept, put = [(owner, vars(owner), dict(vars(owner))) for owner in owners], setattr

    def restore() -> None:
        for owner, now, then in kept:
            for name, value in then.items():
                if now.get(name) is not value:
                    put(owner, name, value)

    return restore


def is_test_case(value: Any) -> bool:
    """Of the tests' own, since the answer's classes are of the module "solution"."""
    base = getattr(sys.modules.get("unittest"), "TestCase", ())
    return isinstance(value, type) and value.__module__ == "__main__" and issubclass(value, base)


def run_test(test: Any, restore: Callable[[], None], finish: Callable[[str, str], None]) -> None:
    """A function or class that the tests define, and leave to a test runner."""
    if not isinstance(test, type):
        if hasattr(returned := test(), "__await__"):
            __import__("asyncio").run(returned)
    elif is_test_case(test):
        unittest = sys.modules["unittest"]

        def fail(case: Any, raised: Any) -> None:
            errors.extend(raised[1:2] if raised else ())

        def skip(case: Any, why: str) -> None:
            method = getattr(case, getattr(case, "_testMethodName", ""), None)
            if not any(getattr(each, "__unittest_skip__", False) for each in (case, method)):
                errors.append(AssertionError(f"{case} was skipped as it ran: {why}"))

        errors: list[BaseException] = []
        result = unittest.TestResult()
        result.addError = result.addFailure = fail
        result.addSubTest = lambda case, part, raised: fail(case, raised)
        result.addSkip, result.stopTest = skip, lambda case: restore()
        unittest.TestLoader().loadTestsFromTestCase(test).run(result)
        if errors:
            raise errors[0]
    else:
        for name in [name for name in dir(test) if name.startswith("test")]:
            instance = test()
            if hasattr(instance, "setup_method"):
                finish("broken", f"{test.__name__} has a setup_method, which needs pytest")
            run_test(getattr(instance, name), restore, finish)


def explain(error: BaseException, sources: dict[str, str], given_lines: int) -> tuple[str, str]:
    """The ending, and the error with the lines of the tests and the answer that led to it."""
    lines: dict[str, int] = {}
    trace, last = error.__traceback__, ""
    while trace:
        if (file := trace.tb_frame.f_code.co_filename) in sources:
            lines[file], last = trace.tb_lineno, file
        trace = trace.tb_next
    said = str(error)
    if isinstance(error, SyntaxError) and error.filename == ANSWER:
        said, lines[ANSWER] = error.msg, error.lineno or 1
    said = type(error).__name__ + (said and f": {said[:300]}")
    if isinstance(error, SystemExit):
        said = "it exited before the tests ended"
    for file, number in lines.items():
        text = "".join(sources[file].split("\n")[number - 1 : number]).strip()[:200]
        if file == TESTS:
            said += f", at line {number} of the tests: {text}"
        elif number > given_lines:
            said += f", at line {number - given_lines} of the code: {text}"
    is_ours = last == TESTS or lines.get(ANSWER, given_lines + 1) <= given_lines
    return "broken" if is_ours and isinstance(error, ModuleNotFoundError) else "failed", said


if __name__ == "__main__":
    main()
