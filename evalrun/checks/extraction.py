"""Narrowing an answer to the part that a check or a vote looks at."""

from functools import lru_cache
from typing import Any

from evalrun.checks import deadline
from evalrun.checks.reading import NotJson, code_blocks, parse_answer
from evalrun.checks.records import Ungradable, quoted
from evalrun.core.calls import Answer
from evalrun.core.text import as_text


def extract(text: str, how: Any) -> str | None:
    """The part of `text` that `how` selects; None if there is none, or its pattern overruns."""
    try:
        return deadline.patiently(lambda: find(text, how))
    except Ungradable:
        return None


def answer_key(text: str, how: Any) -> str | None:
    """The extracted answer, spelt so that answers which mean the same are equal."""
    from evalrun.checks.numerals import canonical, whole_number

    part = extract(text, how)
    if part is None:
        return None
    if (number := whole_number(part)) is not None:
        return canonical(number)
    return " ".join(part.casefold().split()).strip("*_`\"'().! ") or part.strip() or None


def validate_extract(how: Any) -> str:
    """Why an `extract` is refused, or ""."""
    try:
        if isinstance(how, dict) and "regex" in how:
            from evalrun.checks.patterns import compiled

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
        from evalrun.checks.numerals import last_numeral

        return last_numeral(text)
    if how == "code_block":
        blocks = code_blocks(text)
        return blocks[-1] if blocks else None
    if "regex" in how:
        from evalrun.checks.patterns import last_match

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
        thing = "number" if how == "last_number" else "code block"
        return f"text with a {thing}", f"extract found no {thing}"
    if "regex" in how:
        return f"text matching {quoted(how['regex'])}", "extract found no match"
    return f"JSON with a value at {quoted(how['json'])}", "extract found no such value"


def field_text(answer: Answer, field: str) -> str | None:
    """Passages as paragraphs; tool calls and metadata as JSON. None if the target gave none."""
    if field == "tool_calls":
        return as_text([{"name": c.name, "arguments": c.arguments} for c in answer.tool_calls])
    if field == "context":
        return None if answer.context is None else "\n\n".join(answer.context)
    return None if answer.metadata is None else as_text(answer.metadata)


@lru_cache(maxsize=1024)
def _json_path(source: str) -> Any:
    import jmespath

    try:
        return jmespath.compile(source)
    except (ValueError, RecursionError) as error:
        why = str(error).partition("\n")[0].removesuffix(", for expression:").rstrip(":")
        raise Ungradable(f"{quoted(source)} is not a JMESPath: {why}") from None
