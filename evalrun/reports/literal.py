"""Users' and models' text, made inert for the place where it is shown."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import click
import msgspec

from evalrun.core.codec import encode
from evalrun.core.text import printable

# CI runners obey a log line that opens with `::`, and `##[` or `##vso[` anywhere in one.
_OPENING_COMMAND = re.compile(r"\A(\W*?):(?=:)")
_INNER_COMMAND = re.compile(r"##(?=(?:vso)?\[)")
# A word that no Markdown dialect, mention, link or emoji can take for its own.
_PLAIN_WORD = re.compile(
    r"""[("']*(?:[+$]|--?)?(?!www\.)[^\W_]+(?:[-_.,/'^][^\W_]+|:\d+)*[%)"'.,;:?!]*|[-/=<]|->""",
    re.IGNORECASE,
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\n")
_NUMBER = re.compile(r"[-+]\d+(?:\.\d+)?", re.ASCII)


def line(text: str) -> str:
    """Text on one line of a terminal or a CI log."""
    if not text.isprintable():
        text = printable(text).replace("\n", r"\n").replace("\t", r"\t")
    if "::" in text:
        text = _OPENING_COMMAND.sub(r"\1\\x3a", text)
    return _INNER_COMMAND.sub(r"#\\x23", text) if "##" in text else text


def quoted(text: str, limit: int = 300) -> str:
    """Text in quotes, so that whitespace shows. A long one keeps both ends: answers end there."""
    if len(text) <= limit:
        return line(repr(text))
    half = limit // 2
    return line(f"{text[:half]!r} ... {text[-half:]!r}")


def markdown(text: str) -> str:
    """Text within a line or a table cell. Code spans, as a backslash does not stop a mention."""
    runs = groupby(line(text).split(), key=lambda word: bool(_PLAIN_WORD.fullmatch(word)))
    return " ".join(" ".join(words) if plain else code(" ".join(words)) for plain, words in runs)


def bullets(lines: Iterable[str]) -> Iterator[str]:
    """Terminal lines as a Markdown list; the indented ones nest."""
    for text in lines:
        # A first word such as `1.` or `-` would open a list of its own.
        item = re.sub(r"\A(\d*)([-.)])(?= |\Z)", r"\1\\\2", markdown(text))
        yield f"  - {item}" if text.startswith("  ") else f"- {item}"


def code(text: str) -> str:
    """A Markdown code span."""
    ticks = _backticks(text, 1)
    padding = " " if "`" in text else ""
    return f"{ticks}{padding}{line(text)}{padding}{ticks}"


def code_block(lines: Iterable[str]) -> str:
    """Terminal lines as a Markdown block that nothing in them can close."""
    text = click.unstyle("\n".join(lines))
    fence = _backticks(text, 3)
    return f"{fence}text\n{text}\n{fence}\n"


def spreadsheet(text: str) -> str:
    """A CSV cell that a spreadsheet will not run as a formula."""
    if not text.isprintable():
        text = printable(text.replace("\r\n", "\n"))
    risky = text.lstrip(" ").startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(text)
    return "'" + text if risky else text


def json_document(value: Any) -> Iterator[str]:
    yield _json_text(msgspec.json.format(encode(value), indent=2)) + "\n"


def json_list(items: Iterable[Any]) -> Iterator[str]:
    """A JSON list of any length, an item to a line."""
    opening = "[\n"
    for item in items:
        yield opening + _json_text(encode(item))
        opening = ",\n"
    yield "[]\n" if opening == "[\n" else "\n]\n"


def _json_text(data: bytes) -> str:
    """ASCII that decodes to the same value, whatever console or log it passes through."""
    text = data.decode()
    if not text.isascii() or "\x7f" in text:
        text = re.sub("[^\x00-\x7e]+", lambda found: json.dumps(found[0])[1:-1], text)
    return _INNER_COMMAND.sub(r"#\\u0023", text) if "##" in text else text


def _backticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])
