"""A prompt's messages, whether templates or the user's function make them."""

from typing import Any

from evalrun.core.calls import Message
from evalrun.core.errors import TemplateError, UserCodeError
from evalrun.core.prompts import Prompt, rendered
from evalrun.core.text import Variables
from evalrun.workers.functions import Call, shown
from evalrun.workers.pool import current


def build(prompt: Prompt, variables: Variables, role: str = "user") -> tuple[Message, ...]:
    """Plain text from a function takes `role`. Raises TemplateError."""
    if not prompt.function:
        return rendered(prompt, variables)
    try:
        return _messages(current().call_now(prompt.function, dict(variables)), prompt, role)
    except UserCodeError as error:
        raise TemplateError(str(error)) from None


async def build_in_run(
    prompt: Prompt, variables: Variables, role: str, timeout: float
) -> tuple[Message, ...]:
    """As `build`, while other cases go on."""
    if not prompt.function:
        return rendered(prompt, variables)
    try:
        built = await current().call(Call(prompt.function, (dict(variables),), timeout=timeout))
    except UserCodeError as error:
        raise TemplateError(str(error)) from None
    return _messages(built.value, prompt, role)


def _messages(built: Any, prompt: Prompt, role: str) -> tuple[Message, ...]:
    if isinstance(built, str):
        return (Message(role=role, content=built),)
    if isinstance(built, list) and built and all(map(_is_message, built)):
        return tuple(
            Message(role=m["role"], content=m["content"], images=tuple(m.get("images", ())))
            for m in built
        )
    shape = "text or a list of {role, content}, with no other key than images"
    raise TemplateError(f"{shown(prompt.function)} must return {shape}")


def _is_message(item: Any) -> bool:
    is_plain = isinstance(item, dict) and item.keys() <= {"role", "content", "images"}
    return is_plain and all(isinstance(item.get(key), str) for key in ("role", "content"))
