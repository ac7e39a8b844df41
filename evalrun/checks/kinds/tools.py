"""Checks on the tool calls of a conversation, or of one turn. Each call matches once."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from evalrun.checks.extraction import given_data, given_list
from evalrun.checks.kinds.json import difference, holds, shown, unmatched
from evalrun.checks.records import Check, CheckInput, CheckVerdict, Ungradable, quoted, refuse_blank
from evalrun.checks.unknowns import require_known
from evalrun.core.calls import Step
from evalrun.core.fragments import SOME_TEXT, either, list_of, mapping, typed
from evalrun.core.plan import CheckSpec
from evalrun.core.steps import tool_steps
from evalrun.core.text import as_text, plural, shorten

_LOOP = 3  # Calls running.


class _Wanted(NamedTuple):
    name: str
    args: dict[str, Any] | None

    def fits(self, call: Step) -> bool:
        if call.name != self.name:
            return False
        return self.args is None or holds(self.args, call.input or {})

    def __str__(self) -> str:
        return f"{self.name}({shown(self.args)})" if self.args else self.name


def tool_called(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    answer = seen.subject.answer
    wanted, calls = _wanted(spec.value, spec.options.get("args")), tool_steps(answer)
    _require_arguments(seen, [wanted], calls)
    fitting = matching = list(filter(wanted.fits, calls))
    least, most = _times(spec)
    expected, unsure = f"{_amount(least, most)} to {wanted}", 0
    if "result" in spec.options:
        part = as_text(spec.options["result"])
        matching = [call for call in fitting if part.lower() in (call.output or "").lower()]
        unsure = sum(call.output is None for call in fitting)
        expected += f" whose result holds {quoted(part)}"
    count = len(matching)
    if count < least or count <= most < math.inf:  # Calls that nobody saw could change this.
        require_known(answer, "tool_calls")
        if count < least <= count + unsure or count <= most < count + unsure:
            require_known(answer, "tool_results")
    if least <= count <= most:
        reason = ""
    elif count:
        reason = f"{count:,} matched"
    else:
        reason = (
            f"it gave {quoted(fitting[0].output or '')}" if fitting else _absence(wanted, calls)
        )
    return CheckVerdict(not reason, expected, reason, actual=_listed(calls))


def tool_sequence(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    sequence, calls = _sequence(spec), tool_steps(seen.subject.answer)
    _require_arguments(seen, sequence, calls)
    ordered, only = spec.options.get("ordered", True), spec.options.get("only", False)
    reason = ""
    if left := unmatched(sequence, calls, _Wanted.fits):
        reason = _absence(sequence[left[0]], calls)
    elif ordered:
        remaining = iter(calls)
        late = next((each for each in sequence if not any(map(each.fits, remaining))), None)
        reason = f"{late} was called out of order" if late else ""
    if only and len(calls) > len(sequence):
        reason = reason or f"it made {plural(len(calls) - len(sequence), 'other call')}"
    elif reason or only:
        require_known(seen.subject.answer, "tool_calls")
    expected = (
        f"{'only ' if only else ''}calls to "
        f"{(', then ' if ordered else ' and ').join(map(str, sequence))}"
    )
    return CheckVerdict(not reason, shorten(expected, 500), reason, actual=_listed(calls))


def tool_errors(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    answer = seen.subject.answer
    calls = tool_steps(answer)
    failed = [call for call in calls if call.error]
    if within := len(failed) <= spec.value:
        require_known(answer, "tool_calls")
        if sum(bool(call.error) or call.output is None for call in calls) > spec.value:
            require_known(answer, "tool_results")
    return CheckVerdict(
        within,
        f"at most {plural(spec.value, 'failed tool call')}",
        "" if within else f"{len(failed):,} of {len(calls):,} failed",
        actual="; ".join(f"{c.name}: {shorten(c.error, 200)}" for c in failed[:5]) or "none failed",
    )


def loops(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    calls = tool_steps(seen.subject.answer)
    keys = [(call.name, call.input or {}) for call in calls]
    start = next((n for n, key in enumerate(keys) if keys[n : n + _LOOP] == [key] * _LOOP), None)
    if start is None:
        require_known(seen.subject.answer, "tool_calls")
    elif any(not call.input for call in calls[start : start + _LOOP]):
        require_known(seen.subject.answer, "tool_arguments")
    return CheckVerdict(
        (start is not None) == spec.value,
        f"{'a' if spec.value else 'no'} call made {_LOOP} times running",
        "" if start is None else f"it repeated {_listed([calls[start]])}",
        actual=_listed(calls),
    )


def _require_arguments(seen: CheckInput, wanted: Sequence[_Wanted], calls: Sequence[Step]) -> None:
    names = {each.name for each in wanted if each.args}
    if any(not call.input and call.name in names for call in calls):
        require_known(seen.subject.answer, "tool_arguments")


def _times(spec: CheckSpec) -> tuple[int, float]:
    times = spec.options.get("times")
    if times is None:
        return spec.options.get("least", 1), math.inf  # Above 1 for a check that its list repeats.
    if isinstance(times, dict):
        return times.get("min", 0), times.get("max", math.inf)
    return times, times


def _amount(least: int, most: float) -> str:
    if most == math.inf:
        return "a call" if least == 1 else f"{least} calls"
    calls = plural(int(most), "call")
    return (
        f"exactly {calls}"
        if least == most
        else f"{least} to {calls}"
        if least
        else f"at most {calls}"
    )


def _absence(wanted: _Wanted, calls: Sequence[Step]) -> str:
    same = [call for call in calls if call.name == wanted.name]
    if not same:
        return f"{wanted.name} was not called"
    if any(map(wanted.fits, same)):
        return f"{wanted} was called too few times"
    arguments = same[0].input or {}
    if not isinstance(arguments, dict):
        return f"the arguments of {wanted.name} are not a JSON object"
    return difference(wanted.args, arguments, wanted.name)


def _listed(calls: Sequence[Step]) -> str:
    listed = [f"{call.name}({shown(call.input or {})})" for call in calls[:20]]
    more = f" and {len(calls) - 20:,} more" if len(calls) > 20 else ""
    return ", ".join(listed) + more or "no tool calls"


def _wanted(name: Any, args: Any) -> _Wanted:
    if not isinstance(name, str) or not name.strip():
        raise Ungradable("each step of 'tool_sequence' is a tool's name, or {name, args}")
    return _Wanted(name.strip(), None if args is None else given_data(args, "args", dict))


def _sequence(spec: CheckSpec) -> list[_Wanted]:
    sequence = []
    for item in given_list(spec.value, spec.kind):
        if isinstance(item, dict) and not item.keys() - {"name", "args"}:
            sequence.append(_wanted(item.get("name"), item.get("args")))
        else:
            sequence.append(_wanted(item, None))
    return sequence


def _validate_called(spec: CheckSpec) -> str:
    if problem := refuse_blank(spec):
        return problem
    _wanted(spec.value, spec.options.get("args"))
    if "result" in spec.options and not as_text(spec.options["result"]).strip():
        return "'result' is empty, so it tests nothing"
    least, most = _times(spec)
    if least > most:
        return "'times' has a min above its max, so it cannot pass"
    return (
        "'times' allows any number of calls, so it cannot fail"
        if (least, most) == (0, math.inf)
        else ""
    )


def _validate_sequence(spec: CheckSpec) -> str:
    if _sequence(spec) or spec.options.get("only"):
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
            "times": either(
                "How many calls must match: a number, or {min, max}. Default: at least one.",
                {"type": "integer", "minimum": 0},
                mapping(
                    min=typed("integer", "The fewest. Default 0.", minimum=0),
                    max=typed("integer", "The most.", minimum=0),
                ),
            ),
            "result": typed("string", "Text that the call's result must hold, in any letter case."),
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
    "tool_errors": Check(
        tool_errors,
        value=typed("integer", "Passes when at most this many tool calls failed.", minimum=0),
        reads="facts",
    ),
    "loops": Check(
        loops,
        value=typed(
            "boolean",
            "false: passes when no call is made three times running with the same arguments.",
        ),
        reads="facts",
    ),
}
