"""Masking what a log must not bring into a repository: secrets, emails, phones and cards."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from evalrun.core.secrets import MASK, mask_message

_DOMAIN = re.compile(r"(?:@|%40)(?:[^\W_][\w-]{0,62}\.){1,8}(?:[A-Za-z]{2,24}|[^\W\d_]{2,24})")
_LOCAL_PART = re.compile(r"(?:[^\W\u0e00-\u0e7f\u3000-\u9fff]|[.%+'-]){1,64}$")
_GAP = r"[ \u00a0\u202f.\u2010-\u2013-]"
_MANY_DIGITS = re.compile(r"\d(?:[^\w\n]{0,3}\d){6}")
_CARD = re.compile(
    rf"(?<!\d)(?<!\d[.-])(?<![A-Za-z_]-)(?<![A-Za-z_])(?:\d{{13,19}}"
    rf"|\d{{4}}({_GAP})(?:\d{{6}}\1\d{{4,5}}|\d{{4}}\1\d{{4}}\1\d{{4}}(?:\1\d{{3}}(?!\d))?))(?!\d)"
)
_PHONE = re.compile(
    rf"""(?<![A-Za-z_\d$€£#])(?<![A-Za-z\d][-./])(?:
      (?:\+|00(?=\d\d?\d?\ ))[1-9](?:{_GAP}?(?:\d|\(\d{{1,4}}\))){{7,14}}   # +44 (0)20 7946 0958
    | (?:1{_GAP}?)?(?:\(\d{{3}}\){_GAP}?|\d{{3}}{_GAP})\d{{3}}{_GAP}\d{{4}} # (415) 555-0132
    | \(?0[1-9]\d{{0,3}}\)?(?:{_GAP}|/)\d{{3,8}}(?:{_GAP}\d{{2,4}}){{0,2}}  # 020 7946 0958
    | 0[1-9](?:[ .]\d\d){{4}}                                               # 06 12 34 56 78
    )(?!\d|[-./:]\d)""",
    re.VERBOSE,
)
_PHONE_WORD = r"phone|mobile|\bcell|\btel\b|\bfax|whatsapp|t[eé]l[eé]fono?"
# A bare run of digits is a phone number only where the words before it say so.
_NAMED_PHONE = re.compile(
    rf"(?:{_PHONE_WORD}|\b(?:call|text|reach|ring)(?: me| us| back)*(?= at| on| \d)|\bmy number)"
    rf"(?:[\W_]|number|no|is|at|on){{0,12}}?(\(?\d(?:\)?{_GAP}?\d){{6,14}})(?!\d)",
    re.IGNORECASE,
)
_DATE = re.compile(r"\d{4}[-./]\d\d?[-./]\d\d?|\d\d?[-./]\d\d?[-./]\d{4}")
_PHONE_KEY = re.compile(_PHONE_WORD, re.IGNORECASE)
_SECRET_KEY = re.compile(r"passw|secret|api.?key|(^|access|auth).?token$|authorization", re.I)
_SECRET_FIELD = re.compile(
    r'(?i)((?:passw(?:or)?d|secret|api.?key|(?:access|auth).?token)": ?")(?:[^"\\]|\\.)+'
)
_TOKEN = re.compile(
    r"eyJ[\w-]{8,2000}\.eyJ[\w-]+\.[\w-]*"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s\\+/=]*(-----END.*?-----)?"
)


class Masker:
    """Secrets are always masked. `counts` says how many of each kind were."""

    def __init__(self, *, personal: bool) -> None:
        self.counts: Counter[str] = Counter()
        self._personal = personal

    def data(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {self.text(name): self.data(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self.data(item, key) for item in value]
        if isinstance(value, bool) or not isinstance(value, str | int):
            return value
        text = str(value)
        if text and _SECRET_KEY.search(key):
            return self._mask("secret")
        if self._personal and _PHONE_KEY.search(key) and _MANY_DIGITS.search(text):
            text = f"phone {text}"
            masked = self.text(text)
            return value if masked == text else masked.removeprefix("phone ")
        return value if (masked := self.text(text)) == text else masked

    def text(self, text: str) -> str:
        masked = mask_message(text)
        if "eyJ" in masked or "-----BEGIN" in masked:
            masked = _TOKEN.sub(MASK, masked)
        if '":' in masked:  # A tool's result is often JSON.
            masked = _SECRET_FIELD.sub(rf"\1{MASK}", masked)
        if masked is not text:
            self.counts["secret"] += masked.count(MASK) - text.count(MASK)
        if not self._personal:
            return masked
        if "@" in masked or "%40" in masked:
            masked = self._without_emails(masked)
        if _MANY_DIGITS.search(masked):
            masked = _CARD.sub(self._card, masked)
            masked = _PHONE.sub(self._phone(0, 9), masked)
            masked = _NAMED_PHONE.sub(self._phone(1, 7), masked)
        return masked

    def _mask(self, kind: str) -> str:
        self.counts[kind] += 1
        return f"[{kind}]"

    def _without_emails(self, text: str) -> str:
        """From the @ outward: a search from the left is slow on a long word, such as base64."""
        kept, done = [], 0
        for domain in _DOMAIN.finditer(text):
            if local := _LOCAL_PART.search(text, max(done, domain.start() - 64), domain.start()):
                start = local.end() - len(local[0].lstrip(".'-"))
                # In JSON text, the n of a line break is not the address's.
                start += text[start - 1 : start + 1] in ("\\n", "\\t", "\\r")
                kept += [text[done:start], self._mask("email")]
                done = domain.end()
        return "".join([*kept, text[done:]])

    def _card(self, found: re.Match[str]) -> str:
        text = found[0]
        # What follows four groups may be the card's security code.
        for number in (text, text[:19]) if found[1] else (text,):
            digits = [int(each) for each in number if each.isdecimal()]
            doubled = (sum(divmod(2 * digit, 10)) for digit in digits[-2::-2])
            if 2 <= digits[0] <= 6 and (sum(digits[::-2]) + sum(doubled)) % 10 == 0:  # Luhn's sum.
                return self._mask("card")
        return text

    def _phone(self, group: int, fewest: int) -> Callable[[re.Match[str]], str]:
        def replace(found: re.Match[str]) -> str:
            number = found[group]
            if sum(map(str.isdecimal, number)) < fewest or _DATE.match(number):
                return found[0]
            return found[0].removesuffix(number) + self._mask("phone")

        return replace
