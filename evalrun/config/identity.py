"""Giving each case of a suite an id of its own."""

from array import array

from evalrun.core.errors import Place

_LINE_BITS = 32


class Ids:
    """Ids are kept as their hashes, and places as numbers, since there may be millions.

    They are in a hash table of two arrays, which takes half a dict's memory.
    """

    def __init__(self) -> None:
        self._hashes = array("q", [0]) * 64  # At most half are taken.
        self._places = array("q", [0]) * 64
        self._count = 0
        self._files: dict[str, int] = {}
        self._occurrences: dict[int, int] = {}

    def claim(self, case_id: str, place: Place) -> Place | None:
        """Take an id; if an earlier case has it, return that case's place."""
        key = hash(case_id) or 1
        slot = self._slot(key)
        if self._hashes[slot]:
            file, line = divmod(self._places[slot], 1 << _LINE_BITS)
            return Place(list(self._files)[file], line)
        file = self._files.setdefault(place.file, len(self._files))
        self._hashes[slot], self._places[slot] = key, file << _LINE_BITS | place.line
        self._count += 1
        if 2 * self._count > len(self._hashes):
            self._grow()
        return None

    def numbered(self, stem: str, place: Place) -> str:
        """Take `stem`, or for its second occurrence `stem-2`, and so on."""
        case_id, key = stem, hash(stem)
        while self.claim(case_id, place) is not None:
            self._occurrences[key] = self._occurrences.get(key, 1) + 1
            case_id = f"{stem}-{self._occurrences[key]}"
        return case_id

    def _slot(self, key: int) -> int:
        """Where the hash is, else the free slot for it."""
        hashes = self._hashes
        slot = key % len(hashes)
        while hashes[slot] not in (0, key):
            slot = (slot + 1) % len(hashes)
        return slot

    def _grow(self) -> None:
        old = zip(self._hashes, self._places, strict=True)
        self._hashes = array("q", [0]) * (2 * len(self._hashes))
        self._places = self._hashes[:]
        for key, place in old:
            if key:
                slot = self._slot(key)
                self._hashes[slot], self._places[slot] = key, place
