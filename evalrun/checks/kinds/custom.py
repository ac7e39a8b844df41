"""Checks that the user writes: a function, a command, or an installed plug-in."""

from copy import deepcopy
from functools import lru_cache
from numbers import Real
from typing import Any

from msgspec.structs import asdict

from evalrun import workers
from evalrun.checks.extraction import NotJson, parse
from evalrun.checks.records import (
    MIN,
    TIMEOUT,
    Check,
    CheckInput,
    CheckVerdict,
    Subject,
    Ungradable,
    quoted,
    reaches,
)
from evalrun.checks.unknowns import why_unknown
from evalrun.core import fragments, plugins
from evalrun.core.calls import Message, last_user_text
from evalrun.core.codec import encode, well_formed
from evalrun.core.fragments import SOME_TEXT, defined, either, mapping, typed
from evalrun.core.plan import CheckSpec
from evalrun.core.prompts import as_dict
from evalrun.core.steps import plain_steps
from evalrun.core.text import as_text, shorten

_TIMEOUT = 30.0
_PASSING_SCORE = 0.5
_REPORTED = ("metadata", "tool_calls", "context", "steps", "usage")
_OFFERED = ("case", "vars", "messages", *_REPORTED, "options")


async def function(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    if isinstance(spec.value, str):
        returned = await _call(spec.value, (seen.text,), seen.subject, spec)
        return _verdict(returned, spec, _shown(spec.value))
    code = spec.value["code"]
    returned = await _call(workers.EVALUATE, (seen.text, code), seen.subject, spec, _names_in(code))
    return _verdict(returned, spec, f"`{shorten(' '.join(code.split()), 80)}`")


async def transformed(subject: Subject, spec: CheckSpec) -> str:
    """The answer as the check's `transform` gives it."""
    reference = spec.options["transform"]
    returned = await _call(reference, (subject.answer.text,), subject, spec)
    if returned is None:
        raise Ungradable(f"the transform {_shown(reference)} gave nothing")
    return well_formed(as_text(returned))


async def _call(
    reference: str,
    values: tuple[str, ...],
    subject: Subject,
    spec: CheckSpec,
    named: tuple[str, ...] | None = None,
) -> Any:
    pool = workers.current()
    named = pool.named(reference, _OFFERED) if named is None else named
    offered = _offered(subject, spec, named)
    unknown = tuple(name for name in named if offered[name] is None)
    known = {name: value for name, value in offered.items() if value is not None}
    timeout = spec.options.get("timeout", _TIMEOUT)
    try:
        # Node sees what is read. Python with **kwargs takes them all, and can see what is missing.
        # Python's worker sees it of `metadata` alone, which many a function only hands on.
        lacking = [name for name in unknown if name != "metadata"]
        if lacking and len(named) < len(_OFFERED) and not _is_javascript(reference):
            raise workers.ReadUnknown(lacking[0])
        async with pool.check_slots:
            return (
                await pool.call(workers.Call(reference, values, known, timeout, unknown=unknown))
            ).value
    except workers.ReadUnknown as read:
        why = why_unknown(subject.answer, str(read))
        raise Ungradable(f"{_shown(reference)} takes `{read}`, but {why}") from None


def _is_javascript(reference: str) -> bool:
    return workers.is_javascript(workers.file_of(reference))


@lru_cache(maxsize=4096)
def _names_in(code: str) -> tuple[str, ...]:
    return tuple(name for name in _OFFERED if name in code)


async def command(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    from evalrun.workers.commands import run_command, shown_command

    given = encode({"output": seen.text, **_offered(seen.subject, spec, _OFFERED)})
    folder, timeout = spec.options.get("folder", "."), spec.options.get("timeout", _TIMEOUT)
    async with workers.current().check_slots:
        printed = await run_command(spec.value, given, folder, timeout)
    name = shown_command(spec.value)
    try:
        return _verdict(parse(printed), spec, name)
    except NotJson:
        raise Ungradable(f"{name} printed {quoted(printed)}, which is not a JSON verdict") from None


def todo(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    raise Ungradable(f"this check is still to be written: {spec.value}")


def plug_in(kind: str) -> Check:
    """The check of an entry point: `function(answer, value, **options)`, with a `schema`."""
    theirs = plugins.load("evalrun.checks", kind)

    def apply(text: str, spec: CheckSpec) -> Any:
        return theirs(text, spec.value, **spec.options)

    apply.__qualname__ = kind  # Errors name the function.
    reference = workers.reference_to(apply)

    async def run(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
        call = workers.Call(reference, (seen.text, spec), timeout=_TIMEOUT)
        returned, _ = await workers.current().call(call)
        return _verdict(returned, spec, kind)

    return Check(run, value={}, templates="data")


def _offered(subject: Subject, spec: CheckSpec, names: tuple[str, ...]) -> dict[str, Any]:
    """What the target left unreported is None."""
    answer = subject.answer
    return {
        name: None
        if name in _REPORTED and why_unknown(answer, name)
        else _value(name, subject, spec)
        for name in names
    }


def _value(name: str, subject: Subject, spec: CheckSpec) -> Any:
    """Copies: what one check changes must not reach the next, or the stored answer."""
    answer, case = subject.answer, subject.case
    match name:
        case "case":
            asked = {"input": last_user_text(case.messages), "vars": deepcopy(case.vars)}
            return {"id": case.id, "name": case.name, "tags": list(case.tags), **asked}
        case "vars":
            return deepcopy(case.vars)
        case "messages":
            return [as_dict(message) for message in subject.messages]
        case "metadata":
            return deepcopy(answer.metadata)
        case "tool_calls":
            said = as_dict(Message(role="assistant", tool_calls=answer.tool_calls))
            return deepcopy(said.get("tool_calls") or [])
        case "context":
            return list(answer.context or ())
        case "steps":
            return deepcopy(plain_steps(answer))
        case "usage":
            return answer.usage and asdict(answer.usage)
    return deepcopy(spec.options.get("with", {}))


def _verdict(returned: Any, spec: CheckSpec, name: str) -> CheckVerdict:
    """Read a bool, a score, or {pass, score, reason}."""
    if isinstance(returned, dict):
        passed, score = _plain(returned.get("pass")), _plain(returned.get("score"))
        reason = as_text(returned.get("reason"))
    else:
        value = _plain(returned)
        passed, score, reason = (value, None, "") if isinstance(value, bool) else (None, value, "")
    is_score = isinstance(score, Real) and not isinstance(score, bool) and 0 <= float(score) <= 1
    readable = isinstance(passed, bool | None) and (is_score if score is not None else True)
    if not readable or (passed is None and score is None):
        raise Ungradable(
            f"{name} gave {'nothing' if returned is None else shorten(repr(returned), 200)}; "
            "a verdict is true, false, a score from 0 to 1, or {pass, score, reason}"
        )
    least = spec.options.get("min", _PASSING_SCORE if passed is None else None)
    if score is None or least is None:
        score = None if score is None else float(score)
        return CheckVerdict(passed, f"a pass from {name}", reason, score)
    return CheckVerdict(
        passed is not False and reaches(score, least),
        f"a score of at least {least:g} from {name}",
        reason or f"the score is {float(score):.4g}",
        float(score),
    )


def _plain(value: Any) -> Any:
    """A NumPy scalar as Python's own."""
    return value.item() if getattr(value, "shape", None) == () else value


_shown = lru_cache(maxsize=256)(workers.shown)


def _loadable(spec: CheckSpec) -> str:
    if isinstance(spec.value, str):
        workers.current().load(spec.value, _OFFERED)
    else:
        _compile(spec.value["code"], workers.current())
    return ""


@lru_cache(maxsize=4096)
def _compile(code: str, pool: workers.Pool) -> None:
    if not code.strip():
        raise Ungradable("'code' is empty, so it tests nothing")
    pool.call_now(workers.COMPILE, code)


_WITH = typed("object", "Values for the function or command, which gets them as `options`.")

CHECKS = {
    "python": Check(
        function,
        _loadable,
        value=defined(
            "function",
            "Passes when this function, given the answer, returns true, a score of at least "
            "min, or {pass, score, reason}.",
        ),
        options={"min": MIN, "timeout": TIMEOUT, "with": _WITH},
        templates="never",
        code="function",
    ),
    "javascript": Check(
        function,
        _loadable,
        value=either(
            "As python, with a function in JavaScript or TypeScript, or with {code: EXPRESSION}.",
            fragments.reference("function"),
            mapping("code", code={"description": "An expression over `output`.", **SOME_TEXT}),
        ),
        options={"min": MIN, "timeout": TIMEOUT, "with": _WITH},
        templates="never",
        code="function",
        privilege="run code",
    ),
    "exec": Check(
        command,
        value=defined(
            "command",
            "Passes when this command, given the answer and its case as JSON on stdin, prints a"
            " passing verdict.",
        ),
        options={
            "min": MIN,
            "timeout": TIMEOUT,
            "with": _WITH,
            "folder": typed(
                "string",
                "exec: where the command runs. Default: the folder of the file that names it.",
                minLength=1,
            ),
        },
        code="command",
        privilege="run code",
    ),
    "todo": Check(
        todo,
        value=typed(
            "string", "A check that is still to be written. It is an error until it is replaced."
        ),
        reads="whole",
        templates="never",
    ),
}
