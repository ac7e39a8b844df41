"""Giving each case of a suite an id of its own."""

from evalrun.core.errors import Place

_LINE_BITS = 32


class Ids:
    """Ids are kept as their hashes, and places as numbers, since there may be millions."""

    def __init__(self) -> None:
        self._first: dict[int, int] = {}
        self._files: dict[str, int] = {}
        self._occurrences: dict[int, int] = {}

    def claim(self, case_id: str, place: Place) -> Place | None:
        """Take an id; if an earlier case has it, return that case's place."""
        key = hash(case_id)
        if (first := self._first.get(key)) is not None:
            file, line = divmod(first, 1 << _LINE_BITS)
            return Place(list(self._files)[file], line)
        file = self._files.setdefault(place.file, len(self._files))
        self._first[key] = file << _LINE_BITS | place.line
        return None

    def numbered(self, stem: str, place: Place) -> str:
        """Take `stem`, or for its second occurrence `stem-2`, and so on."""
        case_id, key = stem, hash(stem)
        while hash(case_id) in self._first:
            self._occurrences[key] = self._occurrences.get(key, 1) + 1
            case_id = f"{stem}-{self._occurrences[key]}"
        self.claim(case_id, place)
        return case_id
