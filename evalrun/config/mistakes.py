"""Gathering mistakes, so that all of them are reported at once."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from evalrun.core.errors import Mistake, Place, UsageError
from evalrun.core.secrets import Secrets
from evalrun.core.text import plural

# Past this many different mistakes, reading on would only cost time and memory.
MOST_MISTAKES = 1000


def row_like(problem: str, place: Place | None) -> Hashable:
    """A data set's rows, which have no column, repeat one mistake; written cases are each named."""
    return (problem, place.file) if place and place.line and not place.column else None


class Mistakes:
    def __init__(self) -> None:
        self._first: dict[Hashable, Mistake] = {}
        self._repeats: Counter[Hashable] = Counter()
        self.count = 0  # Repeats included, so that a step can tell whether it added any.
        self.secrets: set[str] = set()  # A message may quote a value that a ${VAR} gave.

    def add(
        self, message: str, place: Place | None = None, hint: str = "", *, like: Hashable = None
    ) -> None:
        """Of the mistakes with an equal `like`, one a case, the first is shown with their count."""
        mistake = Mistake(message, place, hint)
        self.count += 1
        if like is not None and like in self._first:
            self._repeats[like] += 1
        elif len(self._first) < MOST_MISTAKES:
            self._first.setdefault(mistake if like is None else like, mistake)

    def extend(self, mistakes: Iterable[Mistake]) -> None:
        for mistake in mistakes:
            self.add(mistake.message, mistake.place, mistake.hint)

    @property
    def full(self) -> bool:
        return len(self._first) >= MOST_MISTAKES

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """A UsageError ends the block, and joins the rest."""
        try:
            yield
        except UsageError as error:
            self.extend(error.mistakes)

    def raise_any(self) -> None:
        if not self._first:
            return
        found = [
            replace(mistake, message=f"{mistake.message} (and {plural(more, 'more case')})")
            if (more := self._repeats[like])
            else mistake
            for like, mistake in self._first.items()
        ]
        mask = Secrets(self.secrets).mask
        found = [replace(m, message=mask(m.message), hint=mask(m.hint)) for m in found]
        files = list(dict.fromkeys(m.place.file for m in found if m.place))
        order = {file: index for index, file in enumerate(files)}
        found.sort(
            key=lambda m: (
                (order[m.place.file], m.place.line, m.place.column) if m.place else (-1, 0, 0)
            )
        )
        raise UsageError(found)
