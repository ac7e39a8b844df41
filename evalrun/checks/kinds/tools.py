"""Checks on the tool calls of a whole conversation. Each call matches once."""

from typing import Any, NamedTuple

from evalrun.checks.extraction import given_data, given_list
from evalrun.checks.kinds.json import difference, holds, shown, unmatched
from evalrun.checks.records import (
    Check,
    CheckInput,
    CheckVerdict,
    Ungradable,
    refuse_blank,
)
from evalrun.core.calls import ToolCall
from evalrun.core.fragments import (
    SOME_TEXT,
    either,
    list_of,
    mapping,
    typed,
)
from evalrun.core.plan import CheckSpec
from evalrun.core.text import plural, shorten


class _Step(NamedTuple):
    name: str
    args: dict[str, Any] | None

    def fits(self, call: ToolCall) -> bool:
        if call.name != self.name:
            return False
        return self.args is None or holds(self.args, call.arguments or {})

    def __str__(self) -> str:
        return f"{self.name}({shown(self.args)})" if self.args else self.name


def tool_called(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    step, calls = _step(spec.value, spec.options.get("args")), seen.subject.answer.tool_calls
    count, times = sum(map(step.fits, calls)), spec.options.get("times")
    if times is None:
        least = spec.options.get("least", 1)  # Above 1 for a check that its list repeats.
        passed, amount = count >= least, "a call" if least == 1 else f"{least} calls"
    else:
        passed, amount = count == times, f"exactly {plural(times, 'call')}"
    reason = "" if passed else f"{count:,} matched" if count else _absence(step, calls)
    return CheckVerdict(passed, f"{amount} to {step}", reason, actual=_listed(calls))


def tool_sequence(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    steps, calls = _steps(spec), seen.subject.answer.tool_calls
    ordered, only = spec.options.get("ordered", True), spec.options.get("only", False)
    reason = ""
    if left := unmatched(steps, calls, _Step.fits):
        reason = _absence(steps[left[0]], calls)
    elif ordered:
        remaining = iter(calls)
        late = next((step for step in steps if not any(map(step.fits, remaining))), None)
        reason = f"{late} was called out of order" if late else ""
    if not reason and only and len(calls) > len(steps):
        reason = f"it made {plural(len(calls) - len(steps), 'other call')}"
    expected = (
        f"{'only ' if only else ''}calls to "
        f"{(', then ' if ordered else ' and ').join(map(str, steps))}"
    )
    return CheckVerdict(not reason, shorten(expected, 500), reason, actual=_listed(calls))


def _absence(step: _Step, calls: tuple[ToolCall, ...]) -> str:
    same = [call for call in calls if call.name == step.name]
    if not same:
        return f"{step.name} was not called"
    if any(map(step.fits, same)):
        return f"{step} was called too few times"
    arguments = same[0].arguments or {}
    if not isinstance(arguments, dict):
        return f"the arguments of {step.name} are not a JSON object"
    return difference(step.args, arguments, step.name)


def _listed(calls: tuple[ToolCall, ...]) -> str:
    listed = [f"{call.name}({shown(call.arguments or {})})" for call in calls[:20]]
    more = f" and {len(calls) - 20:,} more" if len(calls) > 20 else ""
    return ", ".join(listed) + more or "no tool calls"


def _step(name: Any, args: Any) -> _Step:
    if not isinstance(name, str) or not name.strip():
        raise Ungradable("each step of 'tool_sequence' is a tool's name, or {name, args}")
    return _Step(name.strip(), None if args is None else given_data(args, "args", dict))


def _steps(spec: CheckSpec) -> list[_Step]:
    steps = []
    for item in given_list(spec.value, spec.kind):
        if isinstance(item, dict) and not item.keys() - {"name", "args"}:
            steps.append(_step(item.get("name"), item.get("args")))
        else:
            steps.append(_step(item, None))
    return steps


def _validate_called(spec: CheckSpec) -> str:
    if not (problem := refuse_blank(spec)):
        _step(spec.value, spec.options.get("args"))
    return problem


def _validate_sequence(spec: CheckSpec) -> str:
    if _steps(spec) or spec.options.get("only"):
        return ""
    return "'tool_sequence' is empty, so it cannot fail"


CHECKS = {
    "tool_called": Check(
        tool_called,
        _validate_called,
        value=typed("string", "Passes when a tool of this name was called."),
        options={
            "args": typed(
                ["object", "string"], "Arguments that the call must hold; others may be there too."
            ),
            "times": typed(
                "integer", "Exactly how many calls must match. Default: at least one.", minimum=0
            ),
        },
        reads="facts",
        counts_repeats=True,
    ),
    "tool_sequence": Check(
        tool_sequence,
        _validate_sequence,
        value=either(
            "Passes when these tools were called in this order.",
            list_of(
                {
                    "anyOf": [
                        SOME_TEXT,
                        mapping(
                            "name",
                            name=typed("string", "The tool's name."),
                            args=typed("object", "Arguments that the call must hold."),
                        ),
                    ]
                }
            ),
            SOME_TEXT,
        ),
        options={
            "ordered": typed("boolean", "false: any order will do. Default true."),
            "only": typed("boolean", "true: no other call may be made. Default false."),
        },
        reads="facts",
        templates="data",
    ),
}
