"""The `run_tests` check: finding the code in an answer, and running tests on it in the sandbox."""

import ast
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache

from evalrun.checks.extraction import code_blocks
from evalrun.checks.records import (
    Check,
    CheckInput,
    CheckVerdict,
    Ungradable,
    refuse_blank,
    unclear,
)
from evalrun.core.fragments import among, defined, typed
from evalrun.core.plan import CheckSpec
from evalrun.core.text import as_text

_TIMEOUT = 10.0
_LONGEST = 1_000_000  # Characters of an answer.
_EXPECTED = "code that passes the tests"
_DEFINED = re.compile(
    r"^(?:(?:export|default|async) )*+(?:def|class|function\*?|const|let|var) ++([\w$]++)"
    r"|^(\w++) *+(?::[^=\n]++)?=(?!=)|^(?:from \S++ )?import (.*)",
    re.MULTILINE,
)
_JAVASCRIPT_TEST = re.compile(r"^(?:async )?(?:function|const) ((?:test|check)\w*)", re.MULTILINE)
_WORD = re.compile(r"[\w$]+")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


async def run_tests(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    from evalrun.workers import sandbox
    from evalrun.workers.isolation import NoSandbox

    if len(seen.text) > _LONGEST:
        return unclear(_EXPECTED, f"it has over {_LONGEST:,} characters")
    language, before = spec.options.get("language", "python"), as_text(spec.options.get("before"))
    before += "\n" if before and not before.endswith("\n") else ""
    code = seen.text if seen.extracted else code_in(seen.text, before, spec.value)
    if not code.strip():
        return unclear(_EXPECTED, "it has no code")
    uncalled = _left_to_a_runner(spec.value) if language == "python" else ()
    timeout = spec.options.get("timeout", _TIMEOUT)
    job = sandbox.Job(language, code, spec.value, before, uncalled, timeout)
    try:
        passed, reason = await sandbox.run(job)
    except NoSandbox as error:  # Not raised, since resuming may well mend it.
        return CheckVerdict(None, _EXPECTED, str(error))
    if passed is None:
        raise Ungradable(f"the tests cannot run: {reason}")
    return CheckVerdict(passed, _EXPECTED, reason, actual=None if code == seen.text else code)


def fenced(answer: str) -> list[str]:
    """The code fences of an answer, of which the last may be left open."""
    return [block for block in code_blocks(answer + "\n```") if block.strip()]


def code_in(answer: str, before: str, tests: str) -> str:
    """The last fence to define each name that the tests need, and so not examples or drafts."""
    blocks = fenced(answer)
    if not blocks:
        return answer.rstrip().removesuffix("\n```") if answer.rstrip().endswith("```") else answer
    if '"""' in answer and _is_python(before + answer):  # The fence is in a docstring.
        return answer
    chosen: list[str] = []
    needed, known = set(_WORD.findall(tests)), _names(tests)
    for block in reversed(blocks):
        if (names := _names(block)) & needed - known:
            chosen.insert(0, block)
            needed.update(_WORD.findall(block))
            known |= names
    return "\n".join(chosen or blocks[:1])


def _names(code: str) -> set[str]:
    """Those that the code defines or imports at its top level."""
    found = _DEFINED.findall(code.replace("from solution import", "#"))
    return {word for each in found for word in _WORD.findall(" ".join(each))} - {"as", "from"}


def _parsed(source: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def _is_python(source: str) -> bool:
    try:
        _parsed(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


@lru_cache(maxsize=256)
def _left_to_a_runner(tests: str) -> tuple[str, ...]:
    """The test functions and classes that nothing calls. Raises Ungradable if nothing would run."""
    try:
        tree = _parsed(tests)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        why = str(error).replace("<unknown>, ", "")
        raise Ungradable(f"the tests are not Python: {why}; is 'language' missing?") from None
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    left = []
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            is_unittest = any("TestCase" in ast.unparse(base) for base in node.bases)
            has_tests = any(getattr(part, "name", "").startswith("test") for part in node.body)
            if is_unittest or (has_tests and node.name not in used):
                left.append(node.name)
        elif isinstance(node, _FUNCTIONS) and node.name.startswith("test"):
            if node.name in used:
                continue
            if len(node.args.args) > len(node.args.defaults):
                raise Ungradable(f"nothing calls {node.name}, and it takes arguments: call it")
            left.append(node.name)
        elif isinstance(node, _FUNCTIONS) and node.name == "check" and "check" not in used:
            raise Ungradable("nothing calls check, so any code would pass the tests: call it")
    if not left and not any(isinstance(n, ast.Assert | ast.Call | ast.Raise) for n in _run(tree)):
        raise Ungradable("the tests call and assert nothing, so any code would pass them")
    return tuple(left)


def _run(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes outside functions."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, _FUNCTIONS):
            yield child
            yield from _run(child)


def _refuse_idle_tests(spec: CheckSpec) -> str:
    if spec.options.get("language") == "javascript":
        words = _WORD.findall(spec.value)
        for name in _JAVASCRIPT_TEST.findall(spec.value):
            if words.count(name) == 1:
                return f"nothing calls {name}, so any code would pass it: call it"
    elif spec.value.strip():
        _left_to_a_runner(spec.value)
    return refuse_blank(spec)


CHECKS = {
    "run_tests": Check(
        run_tests,
        _refuse_idle_tests,
        value=defined(
            "text_or_file",
            "Passes when the answer's code and then these tests run to their end in the sandbox.",
        ),
        options={
            "before": typed("string", "Code that the answer's code follows, or continues."),
            "language": among(["python", "javascript"], "The code's language. Default python."),
            "timeout": defined("duration", "The code fails when it takes longer. Default 10s."),
        },
        file="text",
        privilege="run code",
    ),
}
