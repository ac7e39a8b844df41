"""Holding one case's conversation with a target: its turns, and the tool calls within each."""

import time

from msgspec import Struct
from msgspec.structs import replace

from evalrun import workers
from evalrun.core.calls import Answer, Message, Request, Target, Tool, ToolCall, Usage
from evalrun.core.codec import well_formed
from evalrun.core.errors import TargetError, UserCodeError
from evalrun.core.plan import Case, Suite
from evalrun.core.results import UserPart
from evalrun.core.steps import joined, open_calls, steps_of, tool_step, with_steps
from evalrun.core.text import as_text
from evalrun.engine.user import SimulatedUser
from evalrun.providers.base import IN_SESSION
from evalrun.targets import will_run

TOOL_TIMEOUT = 300.0


class Conversation(Struct, frozen=True, gc=False):
    """The fields of a Result that a target fills. With an `error`, `answer` is only its bill."""

    answer: Answer | None
    transcript: tuple[Message, ...] = ()
    earlier: tuple[tuple[int, Answer], ...] = ()
    error: str = ""
    lasting: bool = False
    user: UserPart | None = None


async def converse(
    target: Target, suite: Suite, case: Case, opening: Request, user: SimulatedUser | None = None
) -> Conversation:
    """Raises Stopped when the run ends first."""
    answers: list[Answer] = []
    earlier: list[tuple[int, Answer]] = []
    followups: list[Message] = []
    error, lasting = "", False
    try:
        if user and user.opens and (first := await user.reply_to(None)):
            opening = replace(opening, messages=(*opening.messages, first))
        if opening.tools:
            await _take_turn(target, suite, opening, followups, answers)
        else:
            answers.append(await target.ask(opening))
        turn_start = 0
        while (user or case.turns) and (
            message := await _next_message(case, user, len(earlier) + 1, answers[-1])
        ):
            earlier.append((len(followups), _as_one(answers[turn_start:])))
            turn_start = len(answers)
            followups += _said(answers[-1]), message
            await _take_turn(target, suite, opening, followups, answers)
    except (TargetError, UserCodeError) as failure:
        error = str(failure) or type(failure).__name__
        lasting = getattr(failure, "lasting", False)
        if billed := getattr(failure, "billed", None):
            answers.append(billed)
    part = user.part if user else None
    if not answers:
        return Conversation(None, opening.messages if user else (), (), error, lasting, part)
    if not (followups or user or answers[0].asked):
        return Conversation(_as_one(answers), (), (), error, lasting)
    whole, transcript, turns = _put_together(opening, followups, answers, earlier)
    return Conversation(whole, transcript, turns, error, lasting, part)


def _put_together(
    opening: Request,
    followups: list[Message],
    answers: list[Answer],
    earlier: list[tuple[int, Answer]],
) -> tuple[Answer, tuple[Message, ...], tuple[tuple[int, Answer], ...]]:
    if any(message.role == "tool" for message in followups):
        answers = [*map(_with_calls_known, answers)]
        earlier = [(before, _with_calls_known(answer)) for before, answer in earlier]
    start = answers[0].asked or opening.messages
    turns = tuple((len(start) + before, answer) for before, answer in earlier)
    return _as_one(answers), (*start, *followups), turns


async def _next_message(
    case: Case, user: SimulatedUser | None, turns: int, last: Answer
) -> Message | None:
    if user is None:
        return case.turns[turns].message if turns < len(case.turns) else None
    # A target that stopped at a tool call has said nothing that a person could reply to.
    is_stuck = last.finish_reason == "max_steps" or (not last.text and open_calls(last))
    return None if is_stuck else await user.reply_to(last.text)


async def _take_turn(
    target: Target, suite: Suite, opening: Request, followups: list[Message], answers: list[Answer]
) -> None:
    """Ask, and run the tools that the target calls, until it replies in words."""
    for step in range(1, suite.max_steps + 1):
        request = opening
        if followups:
            messages = (*opening.messages, *followups)
            request = replace(opening, messages=messages, followups=len(followups))
        answer = await target.ask(request)
        answers.append(answer)
        waiting = open_calls(answer)
        if not (waiting and will_run(waiting, opening.tools)):
            return
        if step == suite.max_steps:
            answers[-1] = replace(answer, finish_reason="max_steps")
            return
        calls = tuple(
            call if call.id else replace(call, id=f"call_{len(answers)}_{n}")
            for n, call in enumerate(waiting)
        )
        followups.append(replace(_said(answer), tool_calls=calls, echo=answer.echo))
        steps = list(steps_of(answer))
        for place, call in enumerate(calls, len(steps) - len(calls)):
            began = time.perf_counter()
            content = await _run_tool(call, opening.tools)
            done = tool_step(waiting[place - len(steps)], content)
            steps[place] = replace(done, latency=time.perf_counter() - began)
            answers[-1] = with_steps(answer, steps)
            followups.append(
                Message(role="tool", content=content, tool_call_id=call.id, tool_name=call.name)
            )


async def _run_tool(call: ToolCall, tools: tuple[Tool, ...]) -> str:
    """The tool's result. The model is told of its own slips, as a real application would."""
    tool = next((tool for tool in tools if tool.name == call.name), None)
    if tool is None:
        return f"Error: there is no tool named {call.name}."
    arguments = {} if call.arguments is None else call.arguments
    if not isinstance(arguments, dict):
        return "Error: the arguments are not a JSON object."
    if not tool.function:
        return tool.result or ""
    try:
        asked = workers.Call(
            tool.function, (), arguments, TOOL_TIMEOUT, exact=True, context=workers.OF_A_TOOL
        )
        returned, _ = await workers.current().call(asked)
    except workers.WrongArguments as slip:
        return f"Error: {slip}."
    return well_formed(as_text(returned))


def _with_calls_known(answer: Answer) -> Answer:
    """An app that hands its calls to evalrun makes none when it replies in words."""
    if answer.members or not answer.unreported:  # Of a combo, another member may have called.
        return answer
    return replace(answer, unreported=tuple(n for n in answer.unreported if n != "tool_calls"))


def _said(answer: Answer) -> Message:
    # Blocks that hold a tool call may be sent back only with its result.
    echo = None if open_calls(answer) and answer.echo != IN_SESSION else answer.echo
    return Message(role="assistant", content=answer.text, echo=echo)


def _as_one(answers: list[Answer]) -> Answer:
    """The last answer, with the steps and the bill of them all."""
    last = answers[-1]
    if last.asked or last.echo is not None:
        last = replace(last, asked=(), echo=None)
    if len(answers) == 1:
        return last
    return replace(
        joined(last, answers),
        first_token=answers[0].first_token,
        members=tuple(member for answer in answers for member in answer.members),
        cached=all(answer.cached for answer in answers),
    )


def last_turn(whole: Answer, earlier: list[Answer]) -> Answer:
    """The conversation's answer less the steps and the bill of its earlier turns."""
    calls = whole.tool_calls[sum(len(each.tool_calls) for each in earlier) :]
    spent = sum((each.usage for each in earlier if each.usage), Usage())
    return replace(
        whole,
        tool_calls=calls,
        steps=whole.steps[sum(len(steps_of(each)) for each in earlier) :],
        model_calls=whole.model_calls
        and whole.model_calls - sum(each.model_calls or 0 for each in earlier),
        usage=whole.usage and whole.usage - spent,
        latency=whole.latency and whole.latency - sum(each.latency or 0 for each in earlier),
        cost=whole.cost and whole.cost - sum(each.cost or 0 for each in earlier),
    )
