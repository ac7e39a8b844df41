"""Stands in for a model as judge, so that no key is needed. Like a model, it makes mistakes."""

import re


def helpful(answer: str) -> dict:
    if re.search(r"\d| > ", answer):
        return {"pass": True, "reason": "it gives a figure or a place to go"}
    return {"pass": False, "reason": "it gives nothing to act on"}
