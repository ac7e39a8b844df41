"""Telling a model's thinking from its answer, where both come in one text."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

# What a target's `reasoning_tags` holds: the opening and closing tag, "none", or nothing.
Tags = Sequence[str] | None

_NAMES = ("think", "thinking", "thought", "reasoning", "scratchpad", "seed:think", "mm:think")
_USUAL = (
    *((f"<{name}>", f"</{name}>") for name in _NAMES),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel>thought", "<channel|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
)
_WRAPPERS = {
    "<|START_RESPONSE|>": "<|END_RESPONSE|>",
    "<|begin_of_solution|>": "<|end_of_solution|>",
}
_HARMONY = re.compile(r"\s*(<\|start\|>assistant)?<\|channel\|>(analysis|commentary|final)\b")
_HARMONY_FINAL = re.compile(r"<\|channel\|>final\b.{0,80}?<\|message\|>")
_HARMONY_TOKEN = re.compile(r"<\|start\|>assistant|<\|channel\|>\w+|<\|(message|end|return)\|>")
# How reasoning models talk to themselves.
_MUSING = re.compile(
    r"\A\s*((okay|ok|alright|all right),? (so|let|the user|i need|i have|we)|hmm|we need to"
    r"|let me think|first, i need|i need to (figure|find|work|determine|think)"
    r"|(here's a )?thinking process|嗯|好的，(我|用户|现在)|首先，(我|用户))"
    r"|\bthe user( just)? (wants|asks|asked|is asking|says|said)\b"
    r"|\b(but wait|wait, (no|let me|but|maybe))\b|\bhmm+[,.]",
    re.IGNORECASE,
)


class Split(NamedTuple):
    thinking: str
    answer: str
    unclosed: str = ""  # The tag of thinking that never ended.


def split(text: str, tags: Tags, has_reasoning: bool) -> Split | None:
    """None for a text that is all answer."""
    if tags == "none" or not (tags or "<" in text or "◁" in text or "THINK]" in text):
        return None
    if not tags and _HARMONY.match(text):
        return _channels(text)
    pairs = ((tags[0], tags[1]),) if tags else _USUAL
    thoughts: list[str] = []
    start = 0
    while opened := _opening(pairs).match(text, start):
        opening, closing = pairs[(opened.lastindex or 1) - 1]
        end = _closed_at(text, opened.end(), opening, closing)
        if end < 0:
            return Split("\n".join([*thoughts, text[opened.end() :].strip()]), "", opening)
        thoughts.append(text[opened.end() : end].strip())
        start = end + len(closing)
    if thoughts:
        return Split("\n".join(thoughts), _unwrapped(text[start:].lstrip()))
    # Some chat templates write the opening tag themselves. But an answer may also quote the tag.
    for opening, closing in () if has_reasoning else pairs:
        before, closed, after = text.partition(closing)
        if closed and not (
            opening.rstrip(">") in before
            or before.lstrip().startswith(("{", "[", "```"))
            or (before.endswith(("`", '"', "'")) and after.startswith(before[-1]))
        ):
            return Split(before.strip(), _unwrapped(after.lstrip()))
    return None


def may_be_thinking(text: str, tags: Tags) -> bool:
    """Of a reply that was cut off before any tag. A target that names its tags does think."""
    return tags != "none" and bool(tags or _MUSING.search(text, 0, 4000))


@lru_cache(maxsize=32)
def _opening(pairs: tuple[tuple[str, str], ...]) -> re.Pattern[str]:
    tags = "|".join(f"({re.escape(opening)})" for opening, _ in pairs)
    return re.compile(rf"\s*(?:{tags})", re.IGNORECASE)


def _closed_at(text: str, start: int, opening: str, closing: str) -> int:
    """Where the block ends. Thinking may speak of its own tags, in pairs or not."""
    depth, last = 1, -1
    tags = re.compile(f"({re.escape(closing)})|{re.escape(opening)}", re.IGNORECASE)
    for tag in tags.finditer(text, start):
        depth += -1 if tag[1] else 1
        last = tag.start() if tag[1] else last
        if not depth:
            break
    return last


def _channels(text: str) -> Split:
    """OpenAI's Harmony format, in which only the channel `final` is for the user."""
    thinking, *finals = _HARMONY_FINAL.split(text)
    thinking = _HARMONY_TOKEN.sub("", thinking).strip()
    if not finals:
        return Split(thinking, "", "<|channel|>analysis")
    return Split(thinking, re.split(r"<\|(?:end|return)\|>", finals[-1])[0])


def _unwrapped(answer: str) -> str:
    for opening, closing in _WRAPPERS.items():
        if answer.startswith(opening):
            return answer.removeprefix(opening).rstrip().removesuffix(closing).strip()
    return answer
