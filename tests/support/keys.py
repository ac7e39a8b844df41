"""Keys of each vendor's form, drawn at random. None is written out, lest a scanner finds it."""

import random
import string

_LETTERS, _DIGITS = string.ascii_letters, string.digits
_FORMS = {
    "sk-proj-": (_LETTERS + _DIGITS + "_-", 48),
    "sk_live_": (_LETTERS + _DIGITS, 24),
    "gsk_": (_LETTERS + _DIGITS, 52),
    "xai-": (_LETTERS + _DIGITS, 80),
    "hf_": (_LETTERS, 34),
    "ghp_": (_LETTERS + _DIGITS, 36),
    "ghu_": (_LETTERS + _DIGITS, 36),
    "github_pat_11": (_LETTERS + _DIGITS, 80),
    "glpat-": (_LETTERS + _DIGITS + "_-", 20),
    "xoxb-1234567890-": (_LETTERS + _DIGITS, 24),
    "AIza": (_LETTERS + _DIGITS + "_-", 35),
    "AKIA": (string.ascii_uppercase + "234567", 16),
    "ASIA": (string.ascii_uppercase + "234567", 16),
}


def vendor_keys(of_each):
    draw = random.Random(0).choices
    return [
        prefix + "".join(draw(alphabet, k=length))
        for prefix, (alphabet, length) in _FORMS.items()
        for _ in range(of_each)
    ]
