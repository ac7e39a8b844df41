"""A row of a spreadsheet as a test, and the short form of an assertion in a cell."""

import math
import re
from typing import Any

from evalrun.importers.promptfoo import javascript as js

# A cell that starts with any other word is an `equals`, so all of promptfoo's types are here.
_TYPES = """
agent-rubric answer-relevance bleu classifier contains contains-all contains-any contains-html
contains-json contains-sql contains-xml context-faithfulness context-recall context-relevance
conversation-relevance cost equals factuality finish-reason g-eval gleu guardrails icontains
icontains-all icontains-any is-html is-json is-refusal is-sql is-valid-function-call
is-valid-openai-function-call is-valid-openai-tools-call is-xml javascript latency levenshtein
llm-rubric meteor model-graded-closedqa model-graded-factuality moderation perplexity
perplexity-score pi python regex rouge-l rouge-n rouge-s ruby search-rubric similar similar:cosine
similar:dot similar:euclidean skill-used starts-with tool-call-f1 trace-error-spans
trace-span-count trace-span-duration trajectory:goal-success trajectory:step-count
trajectory:tool-args-match trajectory:tool-sequence trajectory:tool-used webhook word-count
"""
_TYPE = "|".join(sorted(_TYPES.split(), key=len, reverse=True))
_CELL = re.compile(rf"((?:not-)?({_TYPE}))(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?", re.DOTALL)
_ALIASES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_HAS_THRESHOLD = re.compile("answer-|context-|cost|latency|levenshtein|rouge-")
_CONFIG = re.compile(r"__config:__expected(\d{0,6}):threshold")
_TEST_KEYS = {"__description": "description", "__provideroutput": "providerOutput"}


def test_in(row: dict[str, Any]) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "assert": [], "options": {}, "metadata": {}}
    thresholds, metric = {}, ""
    for header, cell in row.items():
        column = header.lower()
        if not column.startswith("__"):
            test["vars"][header] = cell
        elif column.startswith("__expected"):
            test["assert"] += [assertion_in(cell.strip())] if cell.strip() else []
        elif column in ("__prefix", "__suffix"):
            test["options"][column[2:]] = cell
        elif column in _TEST_KEYS:
            test[_TEST_KEYS[column]] = cell or None
        elif column == "__threshold":
            test["threshold"] = _number(cell)
        elif column.startswith("__metadata:") and cell.strip():
            key = header.partition(":")[2]
            items = [item.strip().replace("\\,", ",") for item in re.split(r"(?<!\\),", cell)]
            test["metadata"][key.removesuffix("[]")] = items if key.endswith("[]") else cell
        elif found := _CONFIG.fullmatch(column):
            thresholds[int(found[1] or 1)] = _number(cell)
        elif column == "__metric":
            metric = cell
        elif not column.startswith(("__metadata", "__config:")):
            test["vars"][header] = cell
    for position, assertion in enumerate(test["assert"], 1):
        if metric:
            assertion["metric"] = metric
        if thresholds.get(position) is not None:
            assertion["threshold"] = thresholds[position]
    return test


def assertion_in(cell: str) -> dict[str, Any]:
    prefix, colon, rest = cell.partition(":")
    if colon and prefix in _ALIASES:
        return {"type": _ALIASES[prefix], "value": rest.strip()}
    if cell.startswith("file://") and (cell.endswith(".py") or ".py:" in cell):
        return {"type": "python", "value": cell}
    if cell.startswith("file://") and cell.endswith(js.SUFFIXES):
        return {"type": "javascript", "value": cell}
    if not (found := _CELL.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    written, kind, threshold, value = found.groups()
    assertion = {"type": written, "value": value and value.strip()}
    if threshold:
        assertion["threshold"] = js.whole(float(threshold))
    elif kind == "similar":
        assertion["threshold"] = 0.8
    elif _HAS_THRESHOLD.match(kind):
        assertion["threshold"] = 0.75
    return assertion


def _number(cell: str) -> Any:
    """None for a blank cell. Other text stays text, and is refused with its place later."""
    number = js.number(cell.replace(",", ".")) if cell.strip() else None
    return js.whole(number) if number is None or math.isfinite(number) else cell
