"""Checks that score an answer against a reference text."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable
from functools import cache
from itertools import pairwise
from typing import Any
from unicodedata import normalize

import regex
from msgspec.structs import replace

from evalrun.checks.judges import request_for, spent
from evalrun.checks.kinds.text import comparable
from evalrun.checks.records import (
    IGNORE_CASE,
    MIN,
    TRIM,
    Check,
    CheckInput,
    CheckVerdict,
    Ungradable,
    its_value,
    refuse_blank,
    refuse_without,
    scored,
)
from evalrun.core.calls import Answer
from evalrun.core.errors import TargetError
from evalrun.core.fragments import among, defined, typed
from evalrun.core.plan import CheckSpec
from evalrun.core.text import plural, shorten

# These scripts put no spaces between words, so each letter, with its marks, counts as one.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]"
_LETTER = regex.compile(rf"[{_UNSPACED}&&[\p{{L}}\p{{N}}]]\p{{M}}*+", regex.V1)
_WORD = regex.compile(
    rf"{_LETTER.pattern}|(?:[[\p{{L}}\p{{N}}]--{_UNSPACED}]\p{{M}}*+)++", regex.V1
)
_ASCII_WORD = re.compile("[a-z0-9]+")
# In pairs of characters, one of the answer and one of the reference.
_MOST_ON_LOOP = 50_000_000
_MOST_COMPARED = 100_000_000_000

_DEFAULT_MIN = 0.75


def edit_distance(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    from rapidfuzz.distance import Levenshtein

    text, reference = comparable(seen.text, spec, False), comparable(spec.value, spec, False)
    longest = max(len(text), len(reference), 1)
    # The library cannot be interrupted, so two huge texts never reach it.
    if len(text) * len(reference) > _MOST_COMPARED:
        return CheckVerdict(None, "", "the answer and the reference are too long to compare")
    edits = Levenshtein.distance(text, reference)
    most = spec.options.get("max")
    if most is None:
        return scored(1 - edits / longest, "similarity", spec, 0.8)
    expected = f"text within {plural(most, 'edit')} of {shorten(spec.value, 200)!r}"
    return CheckVerdict(edits <= most, expected, f"it is {plural(edits, 'edit')} away")


def f1(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    return scored(_overlap(_words(seen.text), _words(spec.value)), "F1", spec, 0.5)


def rouge(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    from rapidfuzz.distance import LCSseq

    variant = spec.options.get("variant", "rougeL")
    answer, reference = _words(seen.text), _words(spec.value)
    if variant == "rouge1":
        score = _overlap(answer, reference)
    elif variant == "rouge2":
        score = _overlap(pairwise(answer), pairwise(reference))
    elif len(answer) * len(reference) > _MOST_COMPARED:
        return CheckVerdict(None, "", "the answer and the reference are too long to compare")
    else:
        # As numbers: the library would compare words by a hash.
        numbers = {word: n for n, word in enumerate({*answer, *reference})}
        shared = LCSseq.similarity([numbers[w] for w in answer], [numbers[w] for w in reference])
        score = 2 * shared / (len(answer) + len(reference))
    return scored(score, variant, spec, 0.5)


def bleu(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    scorer = _bleu_scorer("zh" if _LETTER.search(spec.value) else "13a")
    answer, reference = (_LETTER.sub(r" \g<0> ", text) for text in (seen.text, spec.value))
    return scored(scorer.sentence_score(answer, [reference]).score / 100, "BLEU", spec, 0.5)


def _words(text: str) -> list[str]:
    """As the rouge-score package splits ASCII, extended to every script."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    return _WORD.findall(normalize("NFC", text).lower())


def _overlap(answer: Iterable[Hashable], reference: Iterable[Hashable]) -> float:
    """The F-measure of the items that two texts share."""
    given, wanted = Counter(answer), Counter(reference)
    return 2 * (given & wanted).total() / max(1, given.total() + wanted.total())


@cache
def _bleu_scorer(tokenizer: str) -> Any:
    from sacrebleu.metrics import BLEU

    return BLEU(effective_order=True, tokenize=tokenizer)


def _validate(spec: CheckSpec) -> str:
    if not _WORD.search(spec.value):
        return refuse_blank(spec) or f"the reference of '{spec.kind}' has no words"
    return ""


def _validate_edits(spec: CheckSpec) -> str:
    both = "min" in spec.options and "max" in spec.options
    return "'edit_distance' takes min or max, not both" if both else refuse_blank(spec)


async def similar(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    if not seen.text.strip():  # Embedding services refuse an empty text.
        return replace(scored(0, "similarity", spec, _DEFAULT_MIN), reason="the answer is empty")
    if not spec.judges:
        raise Ungradable("no embedder is set")
    request = request_for(
        seen.subject, embed=(seen.text, spec.value), usable=lambda a: _cosine(a) is not None
    )
    try:
        answer = await seen.judges[spec.judges[0]].ask(request)
    except TargetError as error:
        usage, cost = spent([error.billed] if error.billed else [])
        return CheckVerdict(
            None, "", f"the embedder gave no reply: {error}", usage=usage, cost=cost
        )
    usage, cost = spent([answer])
    cosine = _cosine(answer)
    if cosine is None:
        verdict = CheckVerdict(
            None, "", "the embedder did not give two non-zero vectors of one size"
        )
    else:
        verdict = scored(cosine, "similarity", spec, _DEFAULT_MIN)
    return replace(verdict, usage=usage, cost=cost)


def _cosine(answer: Answer) -> float | None:
    if len(answer.vectors) != 2 or len(answer.vectors[0]) != len(answer.vectors[1]):
        return None
    a, b = answer.vectors
    sizes = math.hypot(*a) * math.hypot(*b)
    if not sizes or not math.isfinite(sizes):
        return None
    return sum(x * y for x, y in zip(a, b, strict=True)) / sizes


CHECKS = {
    "edit_distance": Check(
        edit_distance,
        _validate_edits,
        value=defined(
            "text_or_file",
            "Passes when the answer is close to this text: a similarity of at least min, or at "
            "most max edits.",
        ),
        options={
            "min": MIN,
            "max": typed("integer", "The most edits that pass.", minimum=0),
            "ignore_case": IGNORE_CASE,
            "trim": TRIM,
        },
        file="text",
        tells=its_value,
        slow=lambda text, spec: len(text) * len(spec.value) > _MOST_ON_LOOP,
    ),
    "f1": Check(
        f1,
        _validate,
        value=defined(
            "text_or_file", "Passes when the word overlap (F1) with this reference reaches min."
        ),
        options={"min": MIN},
        file="text",
        tells=its_value,
    ),
    "rouge": Check(
        rouge,
        _validate,
        value=defined("text_or_file", "Passes when ROUGE against this reference reaches min."),
        options={
            "min": MIN,
            "variant": among(["rouge1", "rouge2", "rougeL"], "Which ROUGE. Default rougeL."),
        },
        file="text",
        tells=its_value,
        slow=lambda text, spec: len(text) * len(spec.value) > _MOST_ON_LOOP,
    ),
    "bleu": Check(
        bleu,
        lambda spec: _validate(spec) or refuse_without("sacrebleu", spec, "text"),
        value=defined(
            "text_or_file", "Passes when BLEU against this reference, from 0 to 1, reaches min."
        ),
        options={"min": MIN},
        file="text",
        tells=its_value,
    ),
    "similar": Check(
        similar,
        refuse_blank,
        value=defined(
            "text_or_file",
            "Passes when the cosine similarity to this reference reaches min, by the top-level "
            "embedder.",
        ),
        options={"min": MIN},
        file="text",
        tells=its_value,
        needs="embedder",
        paid=True,
    ),
}
