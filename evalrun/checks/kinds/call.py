"""Checks on what an answer took: time, money, tokens and model calls, and why it ended."""

from evalrun.checks.records import Check, CheckInput, CheckVerdict, quoted, reaches
from evalrun.checks.unknowns import require_known
from evalrun.core.fragments import defined, typed
from evalrun.core.numbers import dollars, limit_of
from evalrun.core.plan import CheckSpec
from evalrun.core.steps import steps_of
from evalrun.core.text import plural


def latency(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    require_known(seen.subject.answer, "latency")
    took = seen.subject.answer.latency or 0.0
    return CheckVerdict(
        took <= spec.value, f"an answer within {spec.value:g}s", actual=f"{took:.4g}s"
    )


def cost(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    require_known(seen.subject.answer, "cost")
    paid = seen.subject.answer.cost or 0.0
    expected = f"a cost of at most {limit_of(dollars, spec.value)}"
    return CheckVerdict(reaches(spec.value, paid), expected, actual=dollars(paid, spec.value))


def tokens(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    usage = seen.subject.answer.usage
    return _at_most(usage.input + usage.output if usage else 0, "token", "usage", seen, spec)


def steps(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    answer = seen.subject.answer
    made = answer.model_calls or sum(step.kind == "model" for step in steps_of(answer))
    return _at_most(made, "model call", "model_calls", seen, spec)


def _at_most(count: int, unit: str, fact: str, seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    if within := count <= spec.value:
        require_known(seen.subject.answer, fact)
    return CheckVerdict(within, f"at most {plural(spec.value, unit)}", actual=plural(count, unit))


def finish_reason(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    require_known(seen.subject.answer, "finish_reason")
    given = seen.subject.answer.finish_reason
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
        instant=True,
    ),
    "cost": Check(
        cost,
        value=defined("dollars", "Passes when the answer cost at most this many dollars."),
        reads="facts",
        instant=True,
    ),
    "tokens": Check(
        tokens,
        value=typed(
            "integer", "Passes when at most this many tokens were used, in and out.", minimum=0
        ),
        reads="facts",
        instant=True,
    ),
    "steps": Check(
        steps,
        value=typed("integer", "Passes when at most this many model calls were made.", minimum=1),
        reads="facts",
        instant=True,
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
        instant=True,
    ),
}
