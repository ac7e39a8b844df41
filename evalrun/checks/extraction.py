"""Narrowing an answer to the part that a check or a vote looks at: code, JSON, a match."""

import json
import re
import textwrap
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NoReturn

from evalrun.checks import deadline
from evalrun.checks.records import Ungradable, quoted
from evalrun.core.calls import Answer
from evalrun.core.steps import tool_results
from evalrun.core.text import as_text

_FENCE = re.compile(r"^[ \t]*+(`{3,}+|~{3,}+)([^`\n]*+)$", re.MULTILINE)
_LOOSE_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_OBJECT_START = re.compile(r'\{\s*+(?:\}|"(?:[^"\\]++|\\.)*+"\s*+:)')
_EXTRACTS = {
    "last_number": "number",
    "code_block": "code block",
    "boxed": "boxed answer",
    "choice": "clear choice",
}


class NotJson(ValueError):
    """Its message says where the text stops being JSON."""


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


_decoder = json.JSONDecoder(parse_constant=_refuse_constant)


def code_blocks(text: str) -> list[str]:
    """The content of each closed Markdown code fence."""
    blocks = []
    opening = None
    for fence in _FENCE.finditer(text):
        if opening is None:
            opening = fence
        elif fence[1].startswith(opening[1]) and not fence[2].strip():
            block = text[opening.end() + 1 : fence.start()].rstrip("\r\n")
            blocks.append(textwrap.dedent(block) if opening[0][0] in " \t" else block)
            opening = None
    return blocks


def parse(text: str) -> Any:
    """The value of a text that is JSON and nothing else. Raises NotJson."""
    try:
        return _decoder.decode(text)
    except json.JSONDecodeError as error:
        what = error.msg.removesuffix(" at").lower()
        raise NotJson(f"not JSON: {what} at line {error.lineno}, column {error.colno}") from None
    except RecursionError:
        raise NotJson("not JSON: it is nested too deeply") from None
    except ValueError as error:
        raise NotJson(f"not JSON: {str(error).partition(':')[0]}") from None


def parse_answer(text: str, *, strict: bool = False) -> Any:
    """The value of an answer that is JSON or, unless `strict`, has it in its one code fence."""
    try:
        return parse(text)
    except NotJson:
        if strict:
            raise
        blocks = code_blocks(text)
        if len(blocks) > 1:
            raise NotJson(f"not JSON: it has {len(blocks)} code fences, not one") from None
        if blocks:
            return parse(blocks[0])
        if loose := _LOOSE_FENCE.fullmatch(text.strip()):
            return parse(loose[1])
        raise


def objects_in(text: str) -> Iterator[dict[str, Any]]:
    """Each outermost JSON object. A whole object inside a broken one does not count."""
    at = 0
    while start := _OBJECT_START.search(text, at):
        at = start.start()
        if at > 16_384:  # A decoding error counts the lines before it, so keep those few.
            text, at = text[at:], 0
        try:
            found, at = _decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            at = max(error.pos, at + 1)
        except (ValueError, RecursionError):
            return
        else:
            yield found


def given_data(value: Any, what: str, *shapes: type) -> Any:
    """A list or mapping that a check was given, maybe as JSON text, as from a CSV cell."""
    try:
        data = parse(value) if isinstance(value, str) else value
    except NotJson:
        data = None
    if not isinstance(data, shapes):
        shape = " or ".join("a list" if shape is list else "a mapping" for shape in shapes)
        raise Ungradable(f"'{what}' needs {shape}, or one as JSON; it got {quoted(as_text(value))}")
    return data


def given_list(value: Any, what: str) -> list[Any]:
    """Like `given_data`, but plain text that cannot be taken for several items is one item."""
    if isinstance(value, int | float):
        return [value]
    if isinstance(value, str) and not re.search(r"^\s*\[|[,;|\n]", value):
        return [value]
    items: list[Any] = given_data(list(value) if isinstance(value, tuple) else value, what, list)
    return items


def extract(text: str, how: Any) -> str | None:
    """The part of `text` that `how` selects; None if there is none, or its pattern overruns."""
    try:
        return deadline.patiently(lambda: find(text, how))
    except Ungradable:
        return None


def answer_key(text: str, how: Any) -> str | None:
    """The extracted answer, spelt so that answers which mean the same are equal."""
    from evalrun.checks.numerals import as_number, canonical

    part = extract(text, how)
    if part is None:
        return None
    if (number := as_number(part)) is not None:
        return canonical(number)
    return " ".join(part.casefold().split()).strip("*_`\"'().! ") or part.strip() or None


def validate_extract(how: Any) -> str:
    """Why an `extract` is refused, or ""."""
    try:
        if isinstance(how, dict) and "regex" in how:
            from evalrun.checks.kinds.regex import compiled

            compiled(how["regex"])
        elif isinstance(how, dict):
            _json_path(how["json"])
    except Ungradable as error:
        return f"extract: {error}"
    return ""


def find(text: str, how: Any) -> str | None:
    if not how or how == "none":
        return text
    if how == "last_number":
        from evalrun.checks.numerals import stated_number

        return stated_number(text, or_last=True).text
    if how == "boxed":
        from evalrun.checks.statements import boxed

        box = boxed(text)
        return box and box.text
    if how == "choice":
        from evalrun.checks.kinds.choice import picked

        return picked(text, {}).text
    if how == "code_block":
        blocks = code_blocks(text)
        return blocks[-1] if blocks else None
    if "regex" in how:
        from evalrun.checks.kinds.regex import last_match

        return last_match(how["regex"], text)
    from jmespath.exceptions import JMESPathTypeError

    try:
        found = _json_path(how["json"]).search(parse_answer(text))
    except (NotJson, JMESPathTypeError):
        return None
    return None if found is None else as_text(found)


def not_found(how: Any) -> tuple[str, str]:
    """What was expected, and the reason, when `find` gives None."""
    if isinstance(how, str):
        thing = _EXTRACTS[how]
        return f"text with a {thing}", f"extract found no {thing}"
    if "regex" in how:
        return f"text matching {quoted(how['regex'])}", "extract found no match"
    return f"JSON with a value at {quoted(how['json'])}", "extract found no such value"


def field_text(answer: Answer, field: str) -> str:
    """Passages and tool results as paragraphs; tool calls and metadata as JSON."""
    if field == "tool_calls":
        return as_text([{"name": c.name, "arguments": c.arguments} for c in answer.tool_calls])
    if field == "tool_results":
        return "\n\n".join(step.output or "" for step in tool_results(answer))
    return "\n\n".join(answer.context or ()) if field == "context" else as_text(answer.metadata)


@lru_cache(maxsize=1024)
def _json_path(source: str) -> Any:
    import jmespath

    try:
        return jmespath.compile(source)
    except (ValueError, RecursionError) as error:
        why = str(error).partition("\n")[0].removesuffix(", for expression:").rstrip(":")
        raise Ungradable(f"{quoted(source)} is not a JMESPath: {why}") from None
