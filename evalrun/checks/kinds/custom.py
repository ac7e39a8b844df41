"""Checks that the user writes: a Python function, a command, or an installed plug-in."""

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
    Ungradable,
    quoted,
    reaches,
)
from evalrun.checks.unknowns import why_unknown
from evalrun.core import plugins
from evalrun.core.calls import Message, last_user_text
from evalrun.core.codec import encode
from evalrun.core.fragments import (
    defined,
    typed,
)
from evalrun.core.plan import CheckSpec
from evalrun.core.prompts import as_dict
from evalrun.core.steps import plain_steps
from evalrun.core.text import as_text, shorten

_TIMEOUT = 30.0
_PASSING_SCORE = 0.5
_REPORTED = ("tool_calls", "context", "steps", "usage")
_OFFERED = ("case", "vars", "messages", "metadata", *_REPORTED, "options")


async def python(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    timeout = spec.options.get("timeout", _TIMEOUT)
    offered = {name: value for name, value in _offered(seen, spec).items() if value is not None}
    pool = workers.current()
    named = pool.named(spec.value, _OFFERED)
    # A function with **kwargs takes them all, and can see which are missing.
    for name in () if len(named) == len(_OFFERED) else named:
        if name not in offered:
            why = why_unknown(seen.subject.answer, name)
            raise Ungradable(f"{_shown(spec.value)} takes `{name}`, but {why}")
    async with pool.check_slots:
        returned, _ = await pool.call(workers.Call(spec.value, (seen.text,), offered, timeout))
    return _verdict(returned, spec, _shown(spec.value))


async def command(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    from evalrun.workers.commands import run_command

    given = encode({"output": seen.text, **_offered(seen, spec)})
    folder, timeout = spec.options.get("folder", "."), spec.options.get("timeout", _TIMEOUT)
    async with workers.current().check_slots:
        printed = await run_command(spec.value, given, folder, timeout)
    name = f"`{shorten(' '.join(spec.value), 80)}`"
    try:
        return _verdict(parse(printed), spec, name)
    except NotJson:
        raise Ungradable(f"{name} printed {quoted(printed)}, which is not a JSON verdict") from None


def todo(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    raise Ungradable(f"this check is still to be written: {spec.value}")


def plug_in(kind: str) -> Check:
    """The check of an entry point: `function(answer, value, **options)`, with a `schema`."""
    function = plugins.load("evalrun.checks", kind)

    def apply(text: str, spec: CheckSpec) -> Any:
        return function(text, spec.value, **spec.options)

    apply.__qualname__ = kind  # Errors name the function.
    reference = workers.reference_to(apply)

    async def run(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
        call = workers.Call(reference, (seen.text, spec), timeout=_TIMEOUT)
        returned, _ = await workers.current().call(call)
        return _verdict(returned, spec, kind)

    return Check(run, value={}, templates="data")


def _offered(seen: CheckInput, spec: CheckSpec) -> dict[str, Any]:
    """What the target left unreported is None."""
    answer, case = seen.subject.answer, seen.subject.case
    # Copies: what one check changes must not reach the next, or the stored answer.
    variables, metadata, options = deepcopy(
        (case.vars, answer.metadata or {}, spec.options.get("with", {}))
    )
    calls = as_dict(Message(role="assistant", tool_calls=answer.tool_calls)).get("tool_calls")
    offered: dict[str, Any] = {
        "case": {
            "id": case.id,
            "name": case.name,
            "tags": list(case.tags),
            "input": last_user_text(case.messages),
            "vars": variables,
        },
        "vars": variables,
        "messages": [as_dict(message) for message in seen.subject.messages],
        "tool_calls": deepcopy(calls) if calls else [],
        "context": list(answer.context or ()),
        "metadata": metadata,
        "steps": deepcopy(plain_steps(answer)),
        "usage": answer.usage and asdict(answer.usage),
        "options": options,
    }
    return offered | {name: None for name in _REPORTED if why_unknown(answer, name)}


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
    workers.current().load(spec.value, _OFFERED)
    return ""


_WITH = typed("object", "Values for the function or command, which gets them as `options`.")

CHECKS = {
    "python": Check(
        python,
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
