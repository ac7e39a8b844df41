"""Picking chats that differ from each other: in their words, their tools and their length."""

import re
import zlib
from collections.abc import Iterable, Sequence

POOL = 3000  # Candidates, which are compared with each other.
MOST_COMPARED = 500

_BITS = 1024
# Numbers set no two chats apart. Where no spaces are written, each character is a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3000-\u9fff]|[^\W\d_]{2,}")


def sketch(question: str, tools: Iterable[str], turns: int) -> tuple[int, bytes]:
    """A kind, which like chats tend to share, and the chat's features as a set of bits."""
    words = sorted(zlib.crc32(word.encode()) for word in set(_WORD.findall(question[:600].lower())))
    shape = [f"{min(turns, 3)} turns", *sorted(set(tools))]
    marks = [zlib.crc32(f"{each} {n}".encode()) for each in shape for n in range(3)]
    bits = sum({1 << feature % _BITS for feature in (*words, *marks)})
    return zlib.crc32(repr((shape, words[:2])).encode()), bits.to_bytes(_BITS // 8)


def varied(sketches: Sequence[bytes], count: int) -> list[int]:
    """The places of `count` of them. Each next one is the least like all that were picked."""
    if count > MOST_COMPARED or count >= len(sketches):
        return list(range(min(count, len(sketches))))
    features = list(map(int.from_bytes, sketches))
    likeness, picked = [0.0] * len(features), []
    for _ in range(count):
        picked.append(place := likeness.index(min(likeness)))
        own = features[place]
        likeness = [
            max(before, (own & other).bit_count() / (own | other).bit_count())
            for before, other in zip(likeness, features, strict=True)
        ]
        likeness[place] = 2.0
    return picked
