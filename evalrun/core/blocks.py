"""Taking many items through one step before the next step begins.

A case passes through more code than a processor's caches hold. The same work takes about a quarter
less time when each step runs over a block of cases.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from time import monotonic
from typing import TypeVar

T = TypeVar("T")

MOST_ITEMS = 256
LONGEST = 0.004  # Seconds to fill one. Large items are slow to make, so this bounds its memory.


def ahead(items: Iterable[T]) -> Iterator[T]:
    """The same items, made a block at a time. An error comes after those that were before it."""
    return chain.from_iterable(blocks(items))


def blocks(items: Iterable[T]) -> Iterator[list[T]]:
    """The last may be empty."""
    block: list[T] = []
    due = monotonic() + LONGEST
    try:
        for item in items:
            block.append(item)
            if len(block) == MOST_ITEMS or monotonic() > due:
                yield block
                block, due = [], monotonic() + LONGEST
    except Exception:
        yield block
        raise
    yield block
