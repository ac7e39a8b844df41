"""Turns the text of an invoice into JSON, with patterns where your app would ask a model."""

import json
import re
from datetime import datetime

CURRENCIES = {"$": "USD", "€": "EUR", "£": "GBP"}
DATES = {r"\d{4}-\d\d-\d\d": "%Y-%m-%d", r"\d{1,2} [A-Z][a-z]+ \d{4}": "%d %B %Y"}


def extract(text: str) -> str:
    number = re.search(r"\b[A-Z]{2,3}-\d+\b", text)
    total = re.search(r"\b(?:total|amount due)\W+?(?:is )?([$€£])([\d,]*\.?\d+)", text, re.I)
    return json.dumps(
        {
            "number": number[0] if number else None,
            "total": float(total[2].replace(",", "")) if total else None,
            "currency": CURRENCIES[total[1]] if total else None,
            "due": due_date(text),
        }
    )


def due_date(text: str) -> str | None:
    for pattern, layout in DATES.items():
        if found := re.search(rf"(?i:due|pay by)\D{{1,8}}({pattern})", text):
            return datetime.strptime(found[1], layout).date().isoformat()
    return None
