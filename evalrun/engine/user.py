"""The simulated user: a model that talks to the target until its goal is met or lost."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from evalrun.checks.judges import spent
from evalrun.core.calls import Answer, Message, Request, Target, total_cost
from evalrun.core.codec import digest
from evalrun.core.errors import TargetError, UserCodeError
from evalrun.core.plan import User
from evalrun.core.results import UserPart

END = "[END]"

_SIDES = ("user", "assistant")
_ENDING = re.compile(r"[*`\"]*\[\s*END\s*\][*`\".]*", re.IGNORECASE)
_OWN_LABEL = re.compile(r"\A(?:you|user):\s*", re.IGNORECASE)
_OTHERS_PART = re.compile(r"\n\W{0,4}Assistant\W{0,2}:")
_SHORTEST_COPY = 40  # Characters. Both sides may well say "Hello".
_RULES = (
    "Write only what this person would type next: one short message, in the first person. "
    "Do not write the assistant's part. Give details when they are needed, not all at once, "
    "and invent none that the goal lacks."
)
_WHEN_TO_END = (
    f"If the goal has been met, or clearly never will be, write only {END}. "
    "While the assistant waits for an answer or a confirmation, give it."
)


def question(user: User, seen: Sequence[Message]) -> str:
    """All that the model is told. It is one message, which every kind of target can take."""
    role = "You play a user who is asking an assistant for help. You are not the assistant."
    person = [
        user.persona and f"Who you are:\n{user.persona}",
        f"Your goal:\n{user.goal}",
    ]
    if not seen:
        return "\n\n".join(filter(None, [role, *person, _RULES, "Write your first message."]))
    text = "\n\n".join(f"{m.role.title()}: {m.content}" for m in seen)
    tag = f"conversation-{digest(text)[:8]}"  # No reply can hold its own hash, and so close it.
    # The goal comes after the talk, or a small model goes on as whoever spoke last.
    talk = f"The conversation so far:\n<{tag}>\n{text}\n</{tag}>"
    parts = [role, talk, *person, _RULES, _WHEN_TO_END, "As the user, write your next message."]
    return "\n\n".join(filter(None, parts))


class SimulatedUser:
    """One conversation's user. It reads what a person would: no system message and no tools."""

    def __init__(self, user: User, model: Target, opening: Request, shared: dict[str, Any]) -> None:
        self._user, self._model = user, model
        self._seen = [m for m in opening.messages if m.role in _SIDES and m.content]
        self.opens = user.opens
        self._turns = int(not user.opens)
        self._billed: list[Answer] = []
        self._ended = False
        # Not the case's variables, which may hold what the checks look for.
        self._request = Request(
            suite=opening.suite,
            case_id=opening.case_id,
            position=opening.position,
            repeat=opening.repeat,
            fresh=opening.fresh,
            shared=shared,
            once_a_run=True,
        )

    @property
    def part(self) -> UserPart:
        usage, cost = spent(self._billed)
        reused = total_cost(answer.cost for answer in self._billed if answer.cached)
        return UserPart(
            turns=self._turns, ended=self._ended, usage=usage, cost=cost, reused_cost=reused
        )

    async def reply_to(self, said: str | None) -> Message | None:
        """Its next message, or None when it is done. Raises TargetError, or Stopped."""
        if said is not None:
            self._seen.append(Message(role="assistant", content=said or "(nothing)"))
        if self._ended or self._turns >= self._user.max_turns:
            return None
        # Words beside the mark may be a confirmation, so the target still gets to act on them.
        text, self._ended = _read(await self._ask())
        if not text:
            return None
        self._turns += 1
        self._seen.append(Message(role="user", content=text))
        return self._seen[-1]

    async def _ask(self) -> Answer:
        prompt = question(self._user, self._seen)
        for _ in range(2):
            request = replace(
                self._request,
                messages=(Message(role="user", content=prompt),),
                usable=lambda answer: not self._fault(answer),
            )
            try:
                answer = await self._model.ask(request)
            except (TargetError, UserCodeError) as error:
                self._billed += filter(None, [getattr(error, "billed", None)])
                raise TargetError(f"the simulated user gave no reply: {error}") from None
            self._billed.append(answer)
            if not (fault := self._fault(answer)):
                return answer
            prompt += f"\n\nAn earlier reply could not be used: {fault}. Write one short message."
        raise TargetError(f"the simulated user's reply is unusable: {fault}")

    def _fault(self, answer: Answer) -> str:
        if answer.finish_reason in ("length", "refusal", "content_filter"):
            return f"it was cut off ({answer.finish_reason})"
        text, ends = _read(answer)
        said = {role: [m.content for m in self._seen if m.role == role] for role in _SIDES}
        is_copy = text in (each.strip(' \n"') for each in said["assistant"])
        if is_copy and len(text) >= _SHORTEST_COPY and text not in said["user"]:
            return "it only repeats what the assistant said"
        if text or (ends and self._turns):
            return ""
        return "it ended before it had said anything" if ends else "it is empty"


def _read(answer: Answer) -> tuple[str, bool]:
    """The message, and whether it is the last."""
    text, marks = _ENDING.subn("", _OTHERS_PART.split(answer.text.strip())[0])
    text = _OWN_LABEL.sub("", text.strip())
    if text.count('"') == 2 and text[0] == text[-1] == '"':
        text = text[1:-1].strip()
    return ("", True) if text == "END" else (text, marks > 0)
