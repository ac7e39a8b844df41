"""The `ranking` check: how well a list of ids puts the relevant ones first, as trec_eval counts."""

import re
from collections.abc import Callable
from math import log2
from typing import Any

from evalrun.checks.extraction import NotJson, code_blocks, given_data, given_list, parse_answer
from evalrun.checks.records import (
    Check,
    CheckInput,
    CheckVerdict,
    Ungradable,
    quoted,
    reaches,
    unclear,
)
from evalrun.core.fragments import among, defined, typed
from evalrun.core.plan import CheckSpec
from evalrun.core.text import as_text

_BULLET = re.compile(r"^\s*+(?:[-*•]|\d++[.)])\s++")


def _ranks(gains: list[float]) -> list[int]:
    return [rank for rank, gain in enumerate(gains, 1) if gain]


def _discounted(gains: list[float]) -> float:
    return sum(gain / log2(rank + 1) for rank, gain in enumerate(gains, 1))


# Each takes the gains of the first k ids, those of all relevant ids from the highest, and k.
_METRICS: dict[str, Callable[[list[float], list[float], int | None], float]] = {
    "recall": lambda gains, best, k: len(_ranks(gains)) / len(best),
    "precision": lambda gains, best, k: len(_ranks(gains)) / (k or len(gains) or 1),
    "mrr": lambda gains, best, k: max((1 / rank for rank in _ranks(gains)), default=0.0),
    "ndcg": lambda gains, best, k: _discounted(gains) / _discounted(best[:k]),
    "map": lambda gains, best, k: sum(n / at for n, at in enumerate(_ranks(gains), 1)) / len(best),
}


def ranking(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    relevant, least = _relevant(spec.value), spec.options.get("min")
    metric, k = spec.options.get("metric", "recall"), int(spec.options.get("k", 0)) or None
    measure = f"{metric}@{k}" if k else metric
    limit = "above 0" if least is None else f"of at least {least:g}"
    expected = f"{measure} {limit} for {quoted(', '.join(relevant))}"
    ids = _ranked(seen.text)
    if ids is None:
        return unclear(expected, "it is not a list of ids")
    unfound = dict(relevant)  # An id that comes again takes a place, and gains nothing.
    gains = [unfound.pop(each, 0.0) for each in ids[:k]]
    score = min(1.0, _METRICS[metric](gains, sorted(relevant.values(), reverse=True), k))
    reason = f"{measure} is {score:.4g}"
    reason += f"; missed {quoted(', '.join(unfound))}" if unfound else ""
    return CheckVerdict(
        score > 0 if least is None else reaches(score, least), expected, reason, score
    )


def _relevant(value: Any) -> dict[str, float]:
    """Each relevant id, and its grade."""
    if isinstance(value, dict) or (isinstance(value, str) and value.lstrip().startswith("{")):
        grades = list(given_data(value, "ranking", dict).items())
    else:
        grades = [(item, 1) for item in _in_a_cell(value) or given_list(value, "ranking")]
    relevant = {}
    for item, written in grades:
        name, grade = _id(item), as_text(written)
        if name is None or not re.fullmatch(r"-?\d+(\.\d+)?", grade):
            shape = "a list of ids, or a mapping of ids to numbers"
            raise Ungradable(f"'ranking' needs {shape}; it got {quoted(as_text(value))}")
        if name and float(grade) > 0:
            relevant[name] = float(grade)
    if not relevant:
        raise Ungradable("'ranking' has no relevant id, so it tests nothing")
    return relevant


def _in_a_cell(value: Any) -> list[str]:
    """Ids as they are typed in a spreadsheet, or saved from Python, if that is beyond doubt."""
    text = value.strip() if isinstance(value, str) else ""
    if re.fullmatch(r"\[('[^'\\]*'(, *|(?=\])))+\]", text):
        return re.findall(r"'([^']*)'", text)
    if text.startswith("[") or re.fullmatch(r"\d{1,3}(,\d{3})+", text):
        return []
    if "\n" in text and not re.search("[,;|]", text):
        return text.splitlines()
    ids = [part.strip() for part in text.split(";" if ";" in text else ",")]
    return ids if len(ids) > 1 and not re.search(r"[\s,|'\"]", "".join(ids)) else []


def _id(item: Any) -> str | None:
    item = item.get("id") if isinstance(item, dict) else item
    is_id = isinstance(item, str | int | float) and not isinstance(item, bool)
    return as_text(item).strip() if is_id else None


def _ranked(text: str) -> list[str] | None:
    """A JSON list, or else ids on lines of their own or between commas."""
    try:
        data = parse_answer(text)
    except NotJson:
        text = (code_blocks(text) or [text])[-1].strip()
        if text.startswith("[") and text.endswith("]"):
            text = text[1:-1]
        elif text.startswith(("[", "{")):
            return None
        parts = text.splitlines() if "\n" in text else text.split(",")
        names = (_BULLET.sub("", part).strip(" \t,`'\"") for part in parts)
        return [name for name in names if name]
    if isinstance(data, int | float):  # As it was written: 1.10 is not 1.1.
        return [text.strip()]
    ids = [_id(item) for item in (data if isinstance(data, list) else [data])]
    return None if None in ids else [each or "" for each in ids]


def _refuse_unfit(spec: CheckSpec) -> str:
    _relevant(spec.value)
    return ""


CHECKS = {
    "ranking": Check(
        ranking,
        _refuse_unfit,
        value=typed(
            ["array", "object", "string"],
            "Passes when the answer, a list of ids, ranks these relevant ones well. A mapping "
            "gives each a grade.",
        ),
        options={
            "metric": among(list(_METRICS), "What scores the ranking. Default recall."),
            "k": typed("integer", "Only the first k ids count.", minimum=1),
            "min": defined("rate", "The least score that passes. Default: any above 0."),
        },
        templates="data",
    ),
}
