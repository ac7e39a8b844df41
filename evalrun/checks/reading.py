"""Finding code blocks and JSON in a model's text, in time that grows with its length."""

import json
import re
import textwrap
from collections.abc import Iterator
from typing import Any, NoReturn

from evalrun.checks.records import Ungradable, quoted
from evalrun.core.text import as_text

_FENCE = re.compile(r"^[ \t]*+(`{3,}+|~{3,}+)([^`\n]*+)$", re.MULTILINE)
_LOOSE_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_OBJECT_START = re.compile(r'\{\s*+(?:\}|"(?:[^"\\]++|\\.)*+"\s*+:)')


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
