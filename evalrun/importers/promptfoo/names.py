"""Short names that are easy to type on a command line, each given once."""

import re
from collections.abc import Iterable

_LONGEST = 40


class Names:
    def __init__(self, joiner: str = "-", taken: Iterable[str] = ()) -> None:
        self._joiner = joiner
        self._counts = dict.fromkeys(taken, 1)

    def new(self, label: str, default: str) -> str:
        words = re.sub(r"[^\w.]+", self._joiner, label)[:_LONGEST].strip("-_.")
        name = stem = words or default
        while name in self._counts:
            self._counts[stem] += 1
            name = f"{stem}{self._joiner}{self._counts[stem]}"
        self._counts[name] = 1
        return name
