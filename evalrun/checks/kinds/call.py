"""Checks on the call that gave the answer: its time, its price, and why it ended."""

from evalrun.checks.records import (
    Check,
    CheckInput,
    CheckVerdict,
    Ungradable,
    quoted,
    reaches,
)
from evalrun.core.fragments import (
    defined,
)
from evalrun.core.numbers import dollars, limit_of
from evalrun.core.plan import CheckSpec


def latency(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    took = seen.subject.answer.latency
    if took is None:
        raise Ungradable("the answer's latency is unknown")
    return CheckVerdict(
        took <= spec.value, f"an answer within {spec.value:g}s", actual=f"{took:.4g}s"
    )


def cost(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    paid = seen.subject.answer.cost
    if paid is None:
        raise Ungradable("the answer's cost is unknown: it needs the target's usage and `price`")
    expected = f"a cost of at most {limit_of(dollars, spec.value)}"
    return CheckVerdict(reaches(spec.value, paid), expected, actual=dollars(paid, spec.value))


def finish_reason(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    given = seen.subject.answer.finish_reason
    if not given:
        raise Ungradable("the target gave no finish reason")
    allowed = _reasons(spec)
    expected = f"the finish reason {' or '.join(map(quoted, allowed))}"
    return CheckVerdict(given.lower() in allowed, expected, actual=given)


def _reasons(spec: CheckSpec) -> list[str]:
    reasons = [spec.value] if isinstance(spec.value, str) else spec.value
    return [reason.strip().lower() for reason in reasons]


def _refuse_blank(spec: CheckSpec) -> str:
    return "" if spec.value and all(_reasons(spec)) else "'finish_reason' is empty"


CHECKS = {
    "latency": Check(
        latency,
        value=defined("duration", "Passes when the answer took at most this long."),
        reads="facts",
    ),
    "cost": Check(
        cost,
        value=defined("dollars", "Passes when the answer cost at most this many dollars."),
        reads="facts",
    ),
    "finish_reason": Check(
        finish_reason,
        _refuse_blank,
        value=defined(
            "names",
            "Passes when the model stopped for this reason, or one of these: stop, length, "
            "tool_calls, content_filter, refusal.",
        ),
        reads="facts",
    ),
}
