"""evalrun.labels.jsonl: what people made of answers, a line for each label.

Lines are only ever added, and their order means nothing, so two branches merge as a union.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from evalrun.core.calls import Record
from evalrun.core.errors import Place, UsageError, shown_path
from evalrun.core.files import merge_by_union
from evalrun.core.secrets import encode_masked

NAME = "evalrun.labels.jsonl"

Mark = Literal["pass", "fail"]

# What a merge without the union rule leaves. The lines of both sides are wanted.
_CONFLICT_MARKS = (b"<<<<<<<", b"|||||||", b"=======", b">>>>>>>")


class Label(Record, frozen=True, kw_only=True):
    """One person's word on whether one answer should pass one check."""

    check: str
    answer: str  # A hash of the answer and of what it replied to.
    label: Mark
    by: str
    random: bool  # The answer was drawn by chance, and not picked by anyone.
    at: str = ""  # ISO 8601, UTC. A person's latest label on an answer is the one that counts.
    case: str = ""  # Only for those who read the file.
    note: str = ""


_decode = msgspec.json.Decoder(Label).decode


def read(path: Path) -> list[Label]:
    """The labels that count: each person's latest on each answer and check."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return []
    except OSError as error:
        raise UsageError(f"cannot read {shown_path(path)}: {error.strerror}") from None
    latest: dict[tuple[str, str, str], Label] = {}
    for number, line in enumerate(data.splitlines(), 1):
        text = line.removeprefix(b"\xef\xbb\xbf").strip()
        if not text or text.startswith(_CONFLICT_MARKS):
            continue
        try:
            label = _decode(text)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            place, hint = Place(str(path), number), "mend this line, or remove it"
            raise UsageError(f"this line is not a label: {error}", place, hint) from None
        key = label.check, label.answer, label.by
        latest[key] = max(label, latest.get(key, label), key=lambda one: (one.at, one.label))
    return list(latest.values())


def by_answer(labels: Iterable[Label], check: str) -> dict[str, list[Label]]:
    found = defaultdict(list)
    for label in labels:
        if label.check == check:
            found[label.answer].append(label)
    return dict(found)


def majority(labels: Sequence[Label]) -> Mark | None:
    """None when there are none, or as many on each side."""
    lead = sum(1 if one.label == "pass" else -1 for one in labels)
    return None if not lead else "pass" if lead > 0 else "fail"


def append(path: Path, labels: Sequence[Label]) -> Path | None:
    """All of them reach the disk, or none. Gives the .gitattributes, if that was edited."""
    data = b"".join(encode_masked(label) + b"\n" for label in labels)
    try:
        with path.open("a+b", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - 1))
            if size and file.read(1) != b"\n":
                data = b"\n" + data
            try:
                while data:
                    data = data[file.write(data) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise
    except OSError as error:
        raise UsageError(f"cannot write {shown_path(path)}: {error.strerror}") from None
    return merge_by_union(path)
