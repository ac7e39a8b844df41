"""Answers questions from the handbook: retrieve passages, then answer from them."""

import re
from pathlib import Path

FILLER = re.compile(r"a|an|and|are|at|can|do|does|for|how|i|if|in|is|it|my|of|on|the|to|what|when")
PASSAGES = [
    (page.name, paragraph.strip())
    for page in sorted(Path(__file__).with_name("handbook").glob("*.md"))
    for paragraph in page.read_text(encoding="utf-8").split("\n\n")
    if not paragraph.startswith("#")
]


def answer(question: str) -> dict:
    found = retrieve(question)
    if not found:
        return {"output": "The handbook does not cover that.", "context": []}
    # Your app would hand the passages to a model. This one quotes the closest sentence.
    sentences = [(page, line) for page, text in found for line in re.split(r"(?<=\.) ", text)]
    page, sentence = max(sentences, key=lambda pair: overlap(question, pair[1]))
    return {"output": f"{sentence} [{page}]", "context": [text for _, text in found]}


def retrieve(question: str, count: int = 2) -> list[tuple[str, str]]:
    ranked = sorted(PASSAGES, key=lambda passage: -overlap(question, passage[1]))
    return [passage for passage in ranked[:count] if overlap(question, passage[1]) >= 2]


def overlap(question: str, text: str) -> int:
    return len(terms(question) & terms(text))


def terms(text: str) -> set[str]:
    words = re.findall(r"\w+", text.lower())
    return {word.removesuffix("s") for word in words if not FILLER.fullmatch(word)}
