"""Telling a project's files apart: those that a glob names, and those that are only output."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

SOURCE_CODE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|php|c|cc|cpp|h|sh|swift|exs?)$")

_WILDCARD = re.compile(r"\*\*/|\*\*|\*|\?|\[(!?)([^\]\[\\/]+)\]")
_MEANINGS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}

_BY_PRODUCT = re.compile(r"/(__pycache__|\.git|\.evalrun|\.(pytest|mypy|ruff)_cache)(/|$)")
_OUTPUT_NAME = re.compile(r"evalrun\.(.+\.)?(jsonl?|xml|html|md)|\.gitattributes")
# How a baseline, an export, each kind of report, a sheet to label, and a store begin.
_OUTPUT_START = re.compile(
    rb'\{\s*("evalrun_baseline"|"format":\s*"evalrun-|"run":\s*\{\s*"id":\s*"[0-9a-f]{12}")'
    rb'|<\?xml[^>]*>\s*<testsuites name="evalrun"'
    rb"|(\xef\xbb\xbf)?case.input.output.context.label.note.expected.key"
    rb"|## evalrun \w+:"
    rb'|<!doctype html>.*<meta name="generator" content="evalrun"'
    rb"|SQLite format 3\0.{52}EVRU",
    re.DOTALL,
)
_BESIDE_A_STORE = re.compile(r"-(wal|shm|journal)$|-[0-9a-f]{12}\.(lock|wait)$")


def real(path: str | Path) -> str:
    """The one spelling by which files are compared."""
    return os.path.normcase(os.path.realpath(path)).replace(os.sep, "/")


def matcher(pattern: str) -> re.Pattern[str]:
    """For `real` paths. A pattern that matches a folder matches all that lies in it."""
    spelt = real(pattern)
    return re.compile(f"(?:{re.escape(spelt)}|{_expression(spelt)})(?:/.*)?", re.DOTALL)


def matching(pattern: str) -> Iterator[str]:
    """The files on disk that an absolute pattern names, as `real` paths."""
    spelt, matches = real(pattern), matcher(pattern).fullmatch
    if os.path.isfile(spelt):  # noqa: PTH113
        yield spelt
        return
    start = spelt
    while not os.path.isdir(start) and "/" in start[1:]:  # noqa: PTH112
        start = start.rpartition("/")[0]
    depth = float("inf") if "**" in spelt else spelt.count("/")
    for folder, inner, names in os.walk(start):
        here = os.path.normcase(folder).replace(os.sep, "/")
        inner[:] = [
            name
            for name in inner
            if not _BY_PRODUCT.search(f"/{name}")
            and (here.count("/") < depth or matches(f"{here}/{os.path.normcase(name)}"))
        ]
        yield from filter(matches, (f"{here}/{os.path.normcase(name)}" for name in names))


def files_under(folder: Path) -> Iterator[Path]:
    """Nearest first, without what is hidden or installed."""
    waiting = deque([folder])
    while waiting:
        with suppress(OSError):
            for entry in sorted(os.scandir(waiting.popleft()), key=lambda entry: entry.name):
                path = Path(entry)
                if is_set_aside(entry.name):
                    continue
                if entry.is_file():
                    yield path
                elif entry.is_dir(follow_symlinks=False) and not (path / "pyvenv.cfg").exists():
                    waiting.append(path)


def is_set_aside(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or holds what a tool put there."""
    return name.startswith(".") or name in ("node_modules", "site-packages", "__pycache__")


def is_output(path: str) -> bool:
    """Whether evalrun or Python wrote the file at this `real` path, or is printing to it.

    It goes by content, so it holds for any name and on any machine.
    """
    if _BY_PRODUCT.search(path) or _OUTPUT_NAME.fullmatch(path.rpartition("/")[2]):
        return True
    file = Path(_BESIDE_A_STORE.sub("", path))
    with suppress(OSError):
        if file.is_file():
            if any(os.path.samestat(file.stat(), os.fstat(stream)) for stream in (1, 2)):
                return True
            with file.open("rb") as opened:
                return bool(_OUTPUT_START.match(opened.read(1024)))
    return False


def _expression(pattern: str) -> str:
    parts, end = [], 0
    for found in _WILDCARD.finditer(pattern):
        members = re.sub(r"(.)-(.)", lambda r: r[0] if r[1] <= r[2] else "", found[2] or "")
        choice = f"[{'^' if found[1] else ''}\0{re.escape(members).replace(chr(92) + '-', '-')}]"
        parts += [re.escape(pattern[end : found.start()]), _MEANINGS.get(found[0], choice)]
        end = found.end()
    return "".join(parts) + re.escape(pattern[end:])
