"""The ids and input hashes of cases, which must outlast a rewording of the prompt."""

import sqlite3
import weakref
from collections import defaultdict
from itertools import count
from operator import attrgetter
from typing import Any

from evalrun.config.prompts import ANY_VARIABLE
from evalrun.config.rows import MARKS
from evalrun.core.codec import digest
from evalrun.core.errors import Place
from evalrun.store.database import insert

_IN_MEMORY = 4096
_OFTEN = 8
_MARKS = 1 << 21


class Inputs:
    """`names` are the variables that a suite asks with.

    `answer_columns` hold recorded answers, which are no part of a case's input.
    """

    def __init__(self, names: frozenset[str], answer_columns: frozenset[str]) -> None:
        self._names = names
        self._are_known = bool(names) and ANY_VARIABLE not in names
        self._no_input = answer_columns | {"name", "tags", *MARKS}

    def hash_of(self, asked: Any, variables: dict[str, Any]) -> str:
        inputs = {}
        if self._are_known:
            for name in self._names:
                if name in variables:
                    inputs[name] = variables[name]
        elif self._names or not asked:
            inputs = {k: v for k, v in variables.items() if k not in self._no_input} or variables
        return digest(asked, inputs)


class Ids:
    """Those that are taken. There may be millions, so all but the latest lie in SQLite."""

    def __init__(self) -> None:
        # SQLite keeps a nameless database in memory until it grows large.
        self._db = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._latest: dict[str, Place] = {}
        self._files: dict[str, int] = defaultdict(count().__next__)  # Numbered as they come.
        self._marks = bytearray()  # By hash: an id that is not marked here is not in SQLite.
        self._last_number: dict[str, int] = {}  # Of the stems that come often.

    def claim(self, case_id: str, place: Place) -> Place | None:
        """Take an id; if an earlier case has it, return that case's place."""
        latest, marks = self._latest, self._marks
        if case_id in latest:
            return Place(latest[case_id].file, latest[case_id].line)
        if marks:
            slot = hash(case_id) % _MARKS
            if marks[slot] and (first := self._stored(case_id)):
                return first
            marks[slot] = 1
        latest[case_id] = place
        if len(latest) == _IN_MEMORY:
            self._store_latest()
        return None

    def numbered(self, stem: str, place: Place) -> str:
        """Take `stem`, or for its second occurrence `stem-2`, and so on."""
        case_id, number = stem, self._last_number.get(stem, 1)
        while self.claim(case_id, place) is not None:
            number += 1
            case_id = f"{stem}-{number}"
        if number >= _OFTEN:
            self._last_number[stem] = number
        return case_id

    def _stored(self, case_id: str) -> Place | None:
        query = "SELECT file, line FROM ids WHERE id = ?"
        found = self._db.execute(query, (_key(case_id),)).fetchone()
        return found and Place(list(self._files)[found[0]], found[1])

    def _store_latest(self) -> None:
        ids = sorted(self._latest)  # Those that are hashes would else visit pages at random.
        places = [*map(self._latest.__getitem__, ids)]
        if not self._marks:
            self._db.execute("CREATE TABLE ids (id PRIMARY KEY, file, line) WITHOUT ROWID")
            self._marks = bytearray(_MARKS)
            for case_id in ids:
                self._marks[hash(case_id) % _MARKS] = 1
        files = map(self._files.__getitem__, map(attrgetter("file"), places))
        lines = map(attrgetter("line"), places)
        keys = ids if "".join(ids).isascii() else map(_key, ids)
        # To be able to abort, SQLite would copy each page that a statement changes.
        insert(self._db, "INSERT OR FAIL INTO ids", [*zip(keys, files, lines, strict=True)])
        self._latest.clear()


def _key(case_id: str) -> str | bytes:
    """SQLite's text cannot hold a lone surrogate."""
    return case_id if case_id.isascii() else case_id.encode("utf-8", "surrogatepass")
