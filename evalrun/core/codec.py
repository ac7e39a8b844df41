"""Records as JSON bytes, and short stable hashes of them."""

import hashlib
import json
from typing import Any

import msgspec

_encoder = msgspec.json.Encoder(enc_hook=str)
_encode, _encode_into = _encoder.encode, _encoder.encode_into
_encode_sorted = msgspec.json.Encoder(enc_hook=str, order="deterministic").encode
_new_hash = hashlib.blake2b(digest_size=8).copy


def encode(value: Any) -> bytes:
    """Compact UTF-8 JSON. Lone surrogates become U+FFFD, and unknown objects their `str`."""
    try:
        return _encode(value)
    except (UnicodeEncodeError, TypeError):
        # TypeError: a user's dict has keys that are not text.
        text = json.dumps(
            msgspec.to_builtins(value, enc_hook=str), ensure_ascii=False, skipkeys=True
        )
        return _encode(json.loads(well_formed(text)))


def encode_row(value: Any) -> bytearray:
    """`encode` for SQLite, which binds a bytearray at once, but seeks an adapter for bytes."""
    data = bytearray(480)  # Most fit, so it need not grow.
    try:
        _encode_into(value, data)
    except (UnicodeEncodeError, TypeError):
        return bytearray(encode(value))
    return data


def well_formed(text: str) -> str:
    """`text` with lone surrogates, which UTF-8 cannot hold, replaced by U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def digest(*values: Any) -> str:
    """A 16-digit hash of JSON-like values or records. Baselines store it, so it never changes."""
    try:
        data = _encode_sorted(values)
    except (UnicodeEncodeError, TypeError):
        data = _encode_sorted(msgspec.json.decode(encode(values)))
    hashed = _new_hash()
    hashed.update(data)
    return hashed.hexdigest()
