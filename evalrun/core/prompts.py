"""Building messages from a `system` or `prompt` setting and a case's variables."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from evalrun.core.calls import Message, Record, Request
from evalrun.core.templates import render, render_data
from evalrun.core.text import Variables


class Prompt(Record, frozen=True, kw_only=True):
    """Messages whose text and images are templates, or the user's function that builds them."""

    messages: tuple[Message, ...] = ()
    function: str = ""


def rendered(prompt: Prompt, variables: Variables) -> tuple[Message, ...]:
    """The messages of a prompt that has no function. Raises TemplateError."""
    messages: tuple[Message, ...] = ()
    for message in prompt.messages:
        made = replace(message, content=render(message.content, variables))
        if message.images:
            made = replace(made, images=tuple(render_data(message.images, variables)))
        messages += (made,)
    return messages


def reprompt(
    request: Request, system: tuple[Message, ...] | None, prompt: tuple[Message, ...] | None
) -> tuple[Message, ...]:
    """The request's messages with a target's own `system` and `prompt` in place of the suite's."""
    cut = len(request.messages) - request.followups
    opening, followups = request.messages[:cut], request.messages[cut:]
    if prompt is not None:
        replaces_system = any(message.role == "system" for message in prompt)
        opening = tuple(m for m in opening if m.role == "system" and not replaces_system)
        opening += attached(prompt, request.files)
    if system is not None:
        opening = system + tuple(message for message in opening if message.role != "system")
    return opening + followups


def attached(
    messages: tuple[Message, ...], files: dict[str, tuple[str, ...]]
) -> tuple[Message, ...]:
    """`messages` with the URLs of their files in place of the names."""
    if not files:
        return messages
    return tuple(
        replace(m, images=tuple(url for name in m.images for url in files.get(name, (name,))))
        for m in messages
    )


def target_variables(request: Request) -> dict[str, Any]:
    """What a target's templates see: the case's variables, and the request itself.

    `prompt` is the last user message, as is `input` unless the case has a variable of that name.
    A variable that one of the other names hides is still in `vars`.
    """
    text = request.last_user_text
    return {
        "input": text,
        **request.vars,
        "vars": request.vars,
        "prompt": text,
        "messages": [as_dict(message) for message in request.messages],
        "case_id": request.case_id,
        "conversation_id": request.conversation_id,
    }


def as_input(messages: Sequence[Message]) -> str | dict[str, Any]:
    """The `input` of a case that asks these."""
    if len(messages) == 1 and messages[0].role == "user" and not messages[0].images:
        return messages[0].content
    return {"messages": [as_dict(message) for message in messages]}


def as_dict(message: Message) -> dict[str, Any]:
    """A message as the user's own code and templates get it."""
    plain: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.images:
        plain["images"] = list(message.images)
    if message.tool_calls:
        plain["tool_calls"] = [
            {"id": call.id, "name": call.name, "arguments": call.arguments}
            for call in message.tool_calls
        ]
    if message.role == "tool":
        plain |= {"tool_call_id": message.tool_call_id, "name": message.tool_name}
    return plain
