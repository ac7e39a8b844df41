"""`system` and `prompt` settings as Prompts, and the templates in them."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from evalrun import workers
from evalrun.config.document.nodes import Map, Mistakes, bare
from evalrun.config.document.schema import free_form
from evalrun.core.calls import Message, ToolCall
from evalrun.core.errors import Mistake, Place, TemplateError
from evalrun.core.prompts import Prompt
from evalrun.core.templates import names_in, strings_in
from evalrun.core.text import as_text

ANY_VARIABLE = "vars"

_DOUBLE_BRACED = re.compile(r"\{\{ *([A-Za-z_]\w*) *\}\}")
_TAKES_VARIABLE = re.compile(r"\{\{-? *[A-Za-z_].*?\}\}")
_RAW = re.compile(r"\{%-? *raw *-?%\}.*?(?:\{%-? *endraw *-?%\}|$)", re.DOTALL)
_SINGLE_BRACED = re.compile(r"(?<![\w{}\\^])\$?\{([A-Za-z_]\w*)\}(?!\})")  # Not LaTeX's \boxed{x}.


class Template(NamedTuple):
    """What must render for every case."""

    prompt: Prompt
    names: frozenset[str]  # The variables that it reads, or ANY_VARIABLE.
    label: str
    place: Place | None


def message_of(written: Map) -> Message:
    calls = (
        ToolCall(id=c["id"], name=c["name"], arguments=bare(free_form(c.get("arguments", {}))))
        for c in written.get("tool_calls", ())
    )
    return Message(
        role=written["role"],
        content=written["content"],
        images=tuple(written.get("images", ())),
        tool_calls=tuple(calls),
        tool_call_id=written.get("tool_call_id", ""),
        tool_name=written.get("name", ""),
    )


def template_of(parent: Map, key: str, label: str, mistakes: Mistakes) -> Template | None:
    """The resolved `system` or `prompt` of a suite or target."""
    if key not in parent:
        return None
    value, place = parent[key], parent.where(key)
    if isinstance(value, Map):
        [function] = value.values()
        return Template(Prompt(function=function), frozenset({ANY_VARIABLE}), label, place)
    messages: tuple[Message, ...]
    if isinstance(value, str):
        messages = (Message(role="user" if key == "prompt" else "system", content=value),)
        names = variables_in(value, place, mistakes)
    else:
        messages, names = tuple(map(message_of, value)), frozenset()
        for message in value:
            for source in (message["content"], *message.get("images", ())):
                names |= variables_in(source, message.where("content"), mistakes)
    # An empty system message is none: that is how a target drops the suite's.
    return Template(Prompt(messages=messages if value else ()), names, label, place)


def variables_in(source: str, place: Place | None, mistakes: Mistakes) -> frozenset[str]:
    try:
        return names_in(source)
    except TemplateError as error:
        if place and not place.line and place.file.count("/") + place.file.count("\\"):
            place = Place(place.file, error.line)
        hint = "wrap literal braces in {% raw %} and {% endraw %}"
        mistakes.add(str(error), place, hint)
        return frozenset()


def result_templates(suite: Map) -> Iterator[tuple[str, tuple[Any, Place]]]:
    """By name, the tools whose `result` takes a variable. Other braces in a result are data."""
    for tool in suite.get("tools", ()):
        result = bare(tool.get("result"))
        if any(map(_TAKES_VARIABLE.search, strings_in(result))):
            yield tool["name"], (result, tool.where("result"))


def unrendered_in(parent: Map, keys: Iterable[str]) -> Iterator[tuple[str, Mistake]]:
    """Each {{ name }} under keys that are no templates, with the mistake if it is a variable."""
    for key in keys:
        value = bare(parent.get(key))
        if key == "tools" and value:
            value = [{**tool, "result": None} for tool in value]
        for found in _DOUBLE_BRACED.finditer(as_text(value)):
            message = f"{found[0]} would stay as it is: '{key}' is not a template"
            yield found[1], Mistake(message, parent.where(key))


def braced_in(template: Template) -> Iterator[tuple[str, Mistake]]:
    """Each {name} in a template, with the mistake if it is a variable."""
    for message in template.prompt.messages:
        for found in _SINGLE_BRACED.finditer(_RAW.sub("", message.content)):
            problem = f"{template.label} would hold {found[0]} as it is, not the case's value"
            hint = f"write {{{{ {found[1]} }}}}, or keep it in {{% raw %}} and {{% endraw %}}"
            yield found[1], Mistake(problem, template.place, hint)


def prompt_identity(prompt: Prompt | None) -> Any:
    if prompt and prompt.function:
        return workers.current().fingerprint(prompt.function)
    return prompt
