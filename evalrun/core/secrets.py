"""Masking secrets in all that is stored or shown."""

import json
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

MASK = "[secret]"
# Masking a placeholder key such as "none" or "ollama" would garble ordinary answers.
SHORTEST_SECRET = 8


class Secrets:
    """Known secrets, each as written, as JSON escapes it and as a URL does."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        forms = {
            form
            for value in values
            if len(value) >= SHORTEST_SECRET
            for form in (value, _in_json(value), quote(value, safe=""), quote_plus(value))
        }
        self._forms = sorted(forms, key=len, reverse=True)
        self._encoded = [_in_json(form).encode(errors="replace") for form in self._forms]

    def mask(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, MASK)
        return text

    def mask_json(self, data: bytes) -> bytes:
        """Mask inside the strings of encoded JSON, leaving its numbers and keys alone."""
        if not any(form in data for form in self._encoded):
            return data
        masked = self._mask_strings(json.loads(data))
        return json.dumps(masked, ensure_ascii=False, separators=(",", ":")).encode()

    def _mask_strings(self, value: object) -> object:
        if isinstance(value, str):
            return self.mask(value)
        if isinstance(value, list):
            return [self._mask_strings(item) for item in value]
        if isinstance(value, dict):
            return {key: self._mask_strings(item) for key, item in value.items()}
        return value


def _in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
