"""Records as JSON bytes, and short stable hashes of them."""

import hashlib
import json
from typing import Any

import msgspec

_encoder = msgspec.json.Encoder(enc_hook=str)


def encode(value: Any) -> bytes:
    """Compact UTF-8 JSON. Lone surrogates become U+FFFD, and unknown objects their `str`."""
    try:
        return _encoder.encode(value)
    except (UnicodeEncodeError, TypeError):
        # TypeError: a user's dict has keys that are not text.
        text = json.dumps(
            msgspec.to_builtins(value, enc_hook=str), ensure_ascii=False, skipkeys=True
        )
        return _encoder.encode(json.loads(well_formed(text)))


def well_formed(text: str) -> str:
    """`text` with lone surrogates, which UTF-8 cannot hold, replaced by U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def digest(*values: Any) -> str:
    """A 16-digit hash of JSON-like values or records. Baselines store it, so it never changes."""
    try:
        data = _sorted_encoder.encode(values)
    except (UnicodeEncodeError, TypeError):
        data = _sorted_encoder.encode(msgspec.json.decode(encode(values)))
    return hashlib.blake2b(data, digest_size=8).hexdigest()


_sorted_encoder = msgspec.json.Encoder(enc_hook=str, order="deterministic")
