"""The project's own Python files that a file names in its imports.

Installed libraries, and modules whose names are computed, are not among them.
"""

import importlib.util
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
