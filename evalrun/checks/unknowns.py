"""What a target left unreported. What was seen stands, but nothing follows from its absence."""

from evalrun.checks.records import Ungradable
from evalrun.core.calls import Answer
from evalrun.core.steps import tool_steps

_OR_OBSERVE = ", or call its model where `observe: true` sees it"
_WHY = {
    "tool_calls": "the target did not report its tool calls: "
    "it must give `tool_calls` ([] for none) or `messages` with every reply" + _OR_OBSERVE,
    "tool_results": "the target did not report the result of every tool call: "
    "it must give `messages`, or `tool_calls` with `result`",
    "tool_arguments": "the target did not report the arguments of every tool call: "
    "it must give `arguments` ({} for none), or its traces must capture content",
    "context": "the target did not report its context: "
    "it must give `context` ([] for none) with every reply",
    "metadata": "the target gave no `metadata`",
    "model_calls": "the target did not report its model calls: "
    "it must give `messages` with every reply" + _OR_OBSERVE,
    "steps": "the target did not report its steps: "
    "it must give `messages` or `tool_calls` with every reply" + _OR_OBSERVE,
    "usage": "the target did not report its tokens: it must give `usage` with every reply",
    "cost": "the answer's cost is unknown: it needs the target's `cost`, or usage and `price`",
    "latency": "the answer's latency is unknown",
    "finish_reason": "the target gave no finish reason",
}


def why_unknown(answer: Answer, fact: str) -> str:
    """Why there may be more of `fact` than the answer holds, or "" if it is known in full."""
    if fact == "tool_results":
        lacking = any(step.output is None and not step.error for step in tool_steps(answer))
        return why_unknown(answer, "tool_calls") or (_WHY[fact] if lacking else "")
    if fact == "steps":
        return _WHY[fact] if "tool_calls" in answer.unreported else ""
    if fact == "tool_arguments":
        return _WHY[fact] if fact in answer.unreported else ""
    return _WHY[fact] if fact in answer.unreported or getattr(answer, fact) in (None, "") else ""


def require_known(answer: Answer, fact: str) -> None:
    if why := why_unknown(answer, fact):
        raise Ungradable(why)
