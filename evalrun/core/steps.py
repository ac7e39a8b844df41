"""The steps behind an answer, and how the answers of several calls add up to one."""

import json
import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict, replace

from evalrun.core.calls import Answer, Step, ToolCall, total_cost, total_usage

_FAILURE = re.compile(r"\s*((?i:error\b|an error occurred)|\w*(Error|Exception):|Traceback \(most)")


def steps_of(answer: Answer) -> tuple[Step, ...]:
    """All that is known. `model_calls` and `unreported` say whether that is all there was."""
    if answer.steps:
        return answer.steps
    steps = []
    if answer.context is not None:
        steps.append(Step(kind="retrieval", output="\n\n".join(answer.context)))
    if is_model_reply(answer):
        steps.append(
            Step(
                kind="model",
                name=answer.model,
                output=answer.text,
                latency=answer.latency,
                usage=answer.usage,
                cost=answer.cost,
            )
        )
    return (*steps, *map(tool_step, answer.tool_calls))


def plain_steps(answer: Answer) -> list[dict[str, Any]] | None:
    """The steps as reports and the user's code get them. None if nothing is known of them."""
    steps = steps_of(answer)
    if not steps and answer.model_calls is None and "tool_calls" in answer.unreported:
        return None
    return [_plain(step) for step in steps]


def _plain(step: Step) -> dict[str, Any]:
    given, got = ("arguments", "result") if step.kind == "tool" else ("input", "output")
    return {
        "kind": step.kind,
        "name": step.name,
        given: step.input,
        got: step.output,
        "error": step.error or None,
        "latency": step.latency,
        "usage": step.usage and asdict(step.usage),
        "cost": step.cost,
    }


def logged_call(step: Step) -> dict[str, Any]:
    """A tool step as `recorded` reads it back."""
    result = {} if step.output is None else {"result": step.output}
    error = {"error": step.error if step.output is None else True} if step.error else {}
    return {"name": step.name, "arguments": step.input, **result, **error}


def is_model_reply(answer: Answer) -> bool:
    """One reply of a model API, whose tool calls are only wishes until something runs them."""
    return answer.model_calls == 1 and not answer.steps


def tool_steps(answer: Answer) -> list[Step]:
    return [step for step in steps_of(answer) if step.kind == "tool"]


def tool_step(call: ToolCall, result: str | None = None, failed: bool | None = None) -> Step:
    """Where nobody says whether the call `failed`, as in OpenAI's form, its result does."""
    if failed is None:
        failed = result is not None and _reads_as_failure(result)
    error = (result or "it failed") if failed else ""
    return Step(
        kind="tool", name=call.name, id=call.id, input=call.arguments, output=result, error=error
    )


def filled(known: Step, told: Step) -> Step:
    """A tool step, with what the app itself has `told` of the same call."""
    output = told.output if known.output is None else known.output
    return replace(known, output=output, error=known.error or told.error, latency=told.latency)


def _reads_as_failure(result: str) -> bool:
    if result.lstrip().startswith("{") and "rror" in result:
        try:
            fields = json.loads(result)
        except (ValueError, RecursionError):
            return False
        said = (fields.get(key) for key in ("error", "is_error", "isError"))
        return any(said) or fields.get("status") == "error"
    return _FAILURE.match(result) is not None


def with_steps(answer: Answer, steps: Sequence[Step]) -> Answer:
    """`answer` with these steps, and the tool calls among them."""
    calls = (ToolCall(name=s.name, arguments=s.input, id=s.id) for s in steps if s.kind == "tool")
    return replace(answer, steps=tuple(steps), tool_calls=tuple(calls))


def open_calls(answer: Answer) -> tuple[ToolCall, ...]:
    """The tool calls that an answer ends on, which still wait for their results."""
    if not answer.steps:
        return answer.tool_calls
    if answer.finish_reason == "stop":
        return ()
    waiting = 0
    for step in reversed(answer.steps):
        if step.kind != "tool" or step.output is not None or step.error:
            break
        waiting += 1
    return answer.tool_calls[len(answer.tool_calls) - waiting :]


def tool_results(answer: Answer) -> list[Step]:
    """The tool steps whose results are known."""
    return [step for step in answer.steps if step.kind == "tool" and step.output is not None]


def joined(last: Answer, parts: Sequence[Answer]) -> Answer:
    """`last` with the steps, context and bill of all the `parts`, which ran one after another."""
    contexts = [part.context for part in parts if part.context is not None]
    counts = [part.model_calls for part in parts if part.model_calls is not None]
    unreported = {name for part in parts for name in part.unreported}
    if contexts and any(part.context is None and not part.model_calls for part in parts):
        unreported.add("context")
    if any(part.usage is None and part.model_calls != 0 for part in parts):
        unreported.add("usage")
    whole = replace(
        last,
        context=tuple(dict.fromkeys(p for each in contexts for p in each)) if contexts else None,
        usage=total_usage(part.usage for part in parts),
        cost=total_cost(part.cost for part in parts),
        latency=total_cost(part.latency for part in parts),
        model_calls=sum(counts) if len(counts) == len(parts) else None,
        unreported=tuple(sorted(unreported)),
    )
    return with_steps(whole, [step for part in parts for step in steps_of(part)])
