"""A check of your own. evalrun passes `context` because the function names it."""

import re


def numbers_are_retrieved(answer: str, context: list[str]) -> dict:
    invented = set(re.findall(r"\d+", answer)) - set(re.findall(r"\d+", " ".join(context)))
    reason = f"in no passage: {', '.join(sorted(invented))}" if invented else ""
    return {"pass": not invented, "reason": reason}
