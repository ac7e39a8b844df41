"""The project's own files that a file names in its imports.

Installed libraries, and modules whose names are computed, are not among them.
"""

import importlib.util
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

# Parsing a large application would take seconds, and a match inside a string does no harm.
_IMPORT = re.compile(
    r"(?:from[ \t]+(?P<base>[\w.]+)[ \t]+)?import\b(?P<names>[ \t]*\([^)]*|(?:\\\n|[^\n;#])*)"
)
_NAME = re.compile(r"(?:^|[,(])[\s\\]*([\w.]+)")
_COMMENT = re.compile(r"#.*")
_RELATIVE_IMPORT = re.compile(
    r"""\b(?:from|import|require)\s*\(?\s*["'`](\.\.?(?:/[^"'`\n]*)?)["'`]"""
)
_ENDINGS = ("", ".js", ".ts", ".tsx", ".mjs", ".cjs", ".json", "/index.js", "/index.ts")

Homes = Callable[[str], Iterable[str]]  # Where a top-level module lies on the import path.


def imported_by(file: Path, homes: Homes) -> tuple[Path, ...]:
    """At any depth. Nothing is run to find them."""
    found: dict[str, Path] = {}
    seen = set()
    unread = [(file, "")]
    while unread:
        for name in _names_in(*unread.pop()):
            if name not in seen and (path := _find(name, file.parent, homes)):
                found[name] = path
                unread.append((path, name if path.stem == "__init__" else name.rpartition(".")[0]))
            seen.add(name)
    return tuple(found.values())


def imported_by_javascript(file: Path) -> tuple[Path, ...]:
    """Those that it names by a relative path, at any depth."""
    found, unread = {file: None}, [file]
    while unread:
        with suppress(OSError, ValueError):
            folder, source = unread[-1].parent, unread.pop().read_text("utf-8", errors="replace")
            for name in _RELATIVE_IMPORT.findall(source):
                # TypeScript names a .ts file by the .js that it would become.
                spellings = [*(name + end for end in _ENDINGS), re.sub(r"js$", "ts", name)]
                paths = (Path(os.path.normpath(folder / each)) for each in spellings)
                path = next(filter(Path.is_file, paths), file)
                if path not in found and "node_modules" not in path.parts:
                    found[path] = None
                    unread.append(path)
    return tuple(found)[1:]


def _names_in(file: Path, package: str) -> Iterator[str]:
    """All that may be a module, with the packages above it."""
    try:
        source = file.read_text("utf-8", errors="replace")
    except OSError:
        return
    for statement in _IMPORT.finditer(_COMMENT.sub("", source)):
        try:
            base = importlib.util.resolve_name(statement["base"] or "", package)
        except ImportError:
            continue
        for name in _NAME.findall(statement["names"]) or [""]:
            parts = [part for part in f"{base}.{name}".split(".") if part]
            yield from (".".join(parts[:end]) for end in range(1, len(parts) + 1))


def _find(name: str, folder: Path, homes: Homes) -> Path | None:
    top, *below = name.split(".")
    if top in ("evalrun", "__main__"):
        return None
    for home in _homes(top, folder, homes):
        path = home.joinpath(*below)
        for file in (path / "__init__.py", path.with_name(f"{path.name}.py")):
            with suppress(OSError):
                if file.is_file():
                    return file
    return None


def _homes(top: str, folder: Path, homes: Homes) -> Iterator[Path]:
    """Where a top-level module may lie, less its suffix: beside the file, or on the path."""
    yield folder / top
    if top not in sys.stdlib_module_names:
        yield from map(Path, homes(top))
