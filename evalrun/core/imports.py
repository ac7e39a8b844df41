"""The project's own Python files that a file imports: finding them, and keeping them current.

Installed libraries, and modules whose names are computed, are not among them.
"""

import importlib.util
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

# Parsing a large application would take seconds, and a match inside a string does no harm.
_IMPORT = re.compile(
    r"(?:from[ \t]+(?P<base>[\w.]+)[ \t]+)?import\b(?P<names>[ \t]*\([^)]*|(?:\\\n|[^\n;#])*)"
)
_NAME = re.compile(r"(?:^|[,(])[\s\\]*([\w.]+)")
_COMMENT = re.compile(r"#.*")
_INSTALLED = frozenset({"site-packages", "dist-packages"})

_seen: dict[Path, tuple[str, int]] = {}  # Each file's module name, and when it was changed.
edits = 0  # How often `refresh` has found a change.


@cache
def imported_by(file: Path) -> tuple[Path, ...]:
    """At any depth, as of the last `refresh`. Nothing is run to find them."""
    return tuple(_track(file).values())


def refresh() -> None:
    """Call it before planning: if a file has been edited, all are imported anew."""
    global edits
    imported_by.cache_clear()
    seen = dict(_seen)
    if any(_changed(file) != then for file, (_, then) in seen.items()):
        _seen.clear()
        _unload(name for name, _ in seen.values())
        importlib.invalidate_caches()
        edits += 1


def make_way_for(file: Path) -> None:
    """Another folder's words.py, say of a version to compare with, is not this one's."""
    folder = str(file.parent)
    sys.path[:] = [folder, *(each for each in sys.path if each != folder)]
    own = _track(file)
    loaded = {name: Path(getattr(sys.modules.get(name), "__file__", None) or "") for name in own}
    _unload(name for name, path in loaded.items() if path != own[name] and path in _seen)


def _track(file: Path) -> dict[str, Path]:
    found = _search(file)
    for name, path in found.items():
        _seen.setdefault(path, (name, _changed(path)))
    _unload(name for name, path in found.items() if _drop_old_bytecode(path))
    return found


def _unload(names: Iterable[str]) -> None:
    """Whole packages, as each keeps hold of its modules."""
    packages = {name.partition(".")[0] for name in names}
    for name in list(sys.modules) if packages else ():
        if name.partition(".")[0] in packages:
            sys.modules.pop(name, None)


def _changed(file: Path) -> int:
    return file.stat().st_mtime_ns if file.exists() else 0


def _search(file: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    seen = set()
    unread = [(file, "")]
    while unread:
        for name in _names_in(*unread.pop()):
            if name not in seen and (path := _find(name, file.parent)):
                found[name] = path
                unread.append((path, name if path.stem == "__init__" else name.rpartition(".")[0]))
            seen.add(name)
    return found


def _drop_old_bytecode(file: Path) -> bool:
    """Python tells by whole seconds whether bytecode is current, so it can miss a quick edit."""
    with suppress(OSError):
        cached = Path(importlib.util.cache_from_source(str(file)))
        if cached.stat().st_mtime_ns < file.stat().st_mtime_ns:
            cached.unlink()
            return True
    return False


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


def _find(name: str, folder: Path) -> Path | None:
    top, *below = name.split(".")
    if top in ("evalrun", "__main__"):
        return None
    for home in _homes(top, folder):
        path = home.joinpath(*below)
        for file in (path / "__init__.py", path.with_name(f"{path.name}.py")):
            with suppress(OSError):
                if file.is_file():
                    return file
    return None


def _homes(top: str, folder: Path) -> Iterator[Path]:
    """Where a top-level module may lie, less its suffix: beside the file, or on the path."""
    yield folder / top
    try:
        spec = None if top in sys.stdlib_module_names else importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return
    if spec:
        places = spec.submodule_search_locations or [(spec.origin or "").removesuffix(".py")]
        homes = (Path(place) for place in places if place)
        yield from (home for home in homes if _INSTALLED.isdisjoint(home.parts))
