"""Images and PDFs that a prompt takes from a case's variables."""

import json
import os
import re
from pathlib import Path
from typing import Any

from evalrun import datasets
from evalrun.config.document.parsing import read_bytes
from evalrun.config.origin import Origin
from evalrun.core.calls import Message
from evalrun.core.errors import Place, UsageError
from evalrun.core.text import shorten

_URL = re.compile("data:|https?://")


def attachments(messages: tuple[Message, ...], place: Place, origin: Origin) -> dict[str, Any]:
    """The URLs that each rendered image stands for, unless it is one. `place` is the case's."""
    found = {}
    for named in (image for message in messages for image in message.images):
        if not _URL.match(named):
            with origin.mistakes.gathering():
                found[named] = tuple(_url(each, place, origin) for each in _listed(named))
    return found


def _listed(cell: str) -> list[str]:
    """A cell names none, one or a list. Parquet files hold an image as {bytes, path}."""
    try:
        value = json.loads(cell) if cell.startswith(("[", "{")) else cell
    except (ValueError, RecursionError):
        value = cell
    items = value if isinstance(value, list) else [value]
    items = [(i.get("bytes") or i.get("path") or i) if isinstance(i, dict) else i for i in items]
    return [text for item in items if item is not None and (text := str(item).strip())]


def _url(name: str, place: Place, origin: Origin) -> str:
    if _URL.match(name):
        return name
    origin.allow("read a file", place)
    folder = Path(place.file).absolute().parent
    path = Path(os.path.normpath(folder / name.replace("\\", "/")))
    # A cell is data: it must not send the user's other files to a model, by a link or otherwise.
    if "\0" in name or not Path(os.path.realpath(path)).is_relative_to(folder.resolve()):
        hint = "keep images and PDFs in that folder, or below it"
        raise UsageError(f"'{shorten(name, 80)}' is outside this file's folder", place, hint)
    origin.files.add(path)
    if not (url := datasets.data_url(read_bytes(path, place), name)):
        raise UsageError(f"'{shorten(name, 80)}' is not a PNG, JPEG, GIF, WebP or PDF file", place)
    return url
