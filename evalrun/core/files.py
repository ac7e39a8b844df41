"""Finding the evalfile, and writing a file whole or not at all."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from evalrun.core.errors import UsageError, shown_path

_EVALFILE_NAMES = ("evalfile.yaml", "evalfile.yml")


def find_evalfile(given: str | Path | None) -> Path | None:
    """The file or folder given, else the nearest evalfile upward from the working folder."""
    start = absolute(given or ".")
    if given is not None and os.path.isfile(start):  # noqa: PTH113
        return start
    for folder in [start] if given is not None else [start, *start.parents]:
        for name in _EVALFILE_NAMES:
            if os.path.isfile(folder / name):  # noqa: PTH113
                return folder / name
    if given is None:
        return None
    if os.path.isdir(start):  # noqa: PTH112
        raise UsageError(f"there is no evalfile.yaml in {given}", hint="'evalrun init' writes one")
    raise UsageError(f"there is no file {given}")


def absolute(path: str | Path) -> Path:
    """Links are not followed: paths are relative to where the user sees the file."""
    return Path(os.path.normpath(Path(path).absolute()))


def up_to_repository(folder: Path) -> list[Path]:
    """`folder` and those above it, as far as its repository's root. Outside one, it alone."""
    folders = [folder, *folder.parents]
    top = next((n for n, each in enumerate(folders) if os.path.lexists(each / ".git")), 0)
    return folders[: top + 1]


def require_writable(path: Path) -> None:
    """Refuse a place that `write_file` could not use now, before any call is paid for."""
    if path.is_file() or not path.exists():
        folder = next(parent for parent in path.resolve().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise UsageError(f"cannot write {shown_path(path)}: {folder} is not a writable folder")


def write_file(path: Path, chunks: Iterable[str | bytes]) -> None:
    """Write UTF-8, making folders as needed. A failure leaves an older file as it was."""
    try:
        # A device or a pipe, such as /dev/stdout, cannot be replaced.
        in_place = path.exists() and not path.is_file()
        final = path if in_place else path.resolve()
        draft = path if in_place else final.with_name(f".{final.name}.{os.getpid()}.tmp")
        final.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                for chunk in chunks:
                    file.write(chunk.encode(errors="replace") if isinstance(chunk, str) else chunk)
            if not in_place:
                draft.replace(final)
        finally:
            if not in_place:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {shown_path(path)}: {error.strerror}") from None


def merge_by_union(path: Path) -> Path | None:
    """Have git keep both sides' lines where they meet. Gives the file edited, if any."""
    if not path.is_file() or not any((folder / ".git").exists() for folder in path.parents):
        return None
    attributes = path.with_name(".gitattributes")
    pattern = "/" + re.sub(r"[\s\[\]\\*]", "?", path.name)
    text = attributes.read_bytes() if attributes.is_file() else b""
    if re.search(rb"^/?%s\s.*merge" % re.escape(pattern[1:].encode()), text, re.MULTILINE):
        return None
    gap = b"\n" if text and not text.endswith(b"\n") else b""
    write_file(attributes, [text, gap, f"{pattern} merge=union\n"])
    return attributes
