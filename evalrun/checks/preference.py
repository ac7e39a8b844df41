"""Asking a judge which of two answers is better, in both orders."""

from typing import Literal, NamedTuple

from evalrun.checks.asking import Heard, Question, ask, reply_schema, transcript
from evalrun.checks.grading import together
from evalrun.checks.records import Subject, Ungradable
from evalrun.checks.replies import own_objects
from evalrun.core.calls import Answer, Message, Target
from evalrun.core.text import as_text

_WINNERS = ("first", "second", "tie")
_REPLY = (
    "Reply with one JSON object and nothing else. Give your reasoning first, then decide:\n"
    '{"reason": <your reasoning, in a few sentences>, "winner": <"first", "second" or "tie">}'
)
_SCHEMA = reply_schema(reason={"type": "string"}, winner={"type": "string", "enum": [*_WINNERS]})


class Preferred(NamedTuple):
    # "split": the two orders disagree, as they do when a judge favours a position.
    side: Literal["a", "b", "tie", "split", "error"]
    reason: str


async def prefer(judge: Target, rubric: str, a: Subject, b: Answer) -> Preferred:
    """Whether `a`'s answer or `b` better meets the rubric. Raises only Stopped."""
    text_a, text_b = _shown(a.answer), _shown(b)
    if text_a == text_b:
        return Preferred("tie", "the answers are the same")
    forward, backward = await together(
        _compare(judge, rubric, a, *order) for order in ((text_a, text_b), (text_b, text_a))
    )
    if forward.value is None or backward.value is None:
        return Preferred("error", forward.error or backward.error)
    # With A first in the order whose reason is kept, "first" in that reason means A.
    winner, reason = forward.value
    match winner, backward.value[0]:
        case "first", "second":
            return Preferred("a", reason)
        case "second", "first":
            return Preferred("b", reason)
        case "tie", "tie":
            return Preferred("tie", reason)
    return Preferred("split", reason)


async def _compare(
    judge: Target, rubric: str, subject: Subject, first: str, second: str
) -> Heard[tuple[str, str]]:
    task = (
        "Decide which of an AI assistant's two answers better meets this rubric. Their order "
        f"means nothing, and longer is not better in itself.\n\nRubric:\n{rubric}"
    )
    data = {"conversation": transcript(subject.messages), "first": first, "second": second}

    def read(reply: str) -> tuple[str, str]:
        *others, last = own_objects(reply, data.values())
        if last.get("winner") not in _WINNERS:
            raise Ungradable('"winner" is not "first", "second" or "tie"')
        if any(other.get("winner") != last["winner"] for other in others):
            raise Ungradable("it holds verdicts that disagree")
        return last["winner"], as_text(last.get("reason"))

    return await ask(judge, Question(task, data, _REPLY, _SCHEMA), read, subject)


def _shown(answer: Answer) -> str:
    calls = transcript([Message(role="assistant", tool_calls=answer.tool_calls)])
    return f"{calls}\n{answer.text}".strip()
