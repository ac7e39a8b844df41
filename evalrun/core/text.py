"""Turning values into text, and text into something safe to show."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

Variables = Mapping[str, Any]  # What a template reads.

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def as_text(value: object) -> str:
    """Text as it is, null as nothing, and any other value as JSON, never as a Python repr."""
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=str)


def printable(text: str) -> str:
    """Spell out whatever could steer a terminal. Line breaks and tabs stay."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def shorten(text: str, limit: int) -> str:
    """The one way to cut text that is shown or stored: it masks first, as a cut can split a key."""
    if len(text) <= limit:
        return text
    from evalrun.core.secrets import LONGEST_FORM, mask

    head = mask(text[: limit + LONGEST_FORM])
    if len(text) > limit + LONGEST_FORM and len(head) < limit + LONGEST_FORM:
        head = mask(text)  # What was masked has brought the cut end nearer.
    return head if len(head) <= limit else head[: limit - 3] + "..."


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def some(names: Sequence[str], count: int, most: int = 8) -> str:
    """The first few of `count` names."""
    shown = [shorten(name, 60) for name in names[:most]]
    rest = count - len(shown)
    return ", ".join(shown) + (f" and {rest:,} more" if rest else "")
