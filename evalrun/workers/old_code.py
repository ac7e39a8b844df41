"""Keeps an old version's Python processes off today's code, however the app is installed.

Each of them runs it first, as `sitecustomize`, so it uses the standard library alone and nothing
that Python 3.9 lacks. An import that would end in the working tree, or in an installed copy of the
project, is sent to the old files. Where that fails, the process says why and ends.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import os
import re
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

SETTINGS = "EVALRUN_OLD_VERSION"  # The variable that names the file which `Guard` reads.

_INSTALLED = ("site-packages", "dist-packages")
_WRITING = os.O_WRONLY | os.O_RDWR


def project_name(name: str) -> str:
    """As Python's packaging compares names."""
    return re.sub(r"[-_.]+", "-", name).lower()


def _is_in(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


class Guard:
    """A finder of modules, which corrects what the others find."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._today: str = settings["today"]
        self._old: str = settings["old"]
        self._shared: list[str] = settings["shared"]  # Ignored files, and evalrun itself.
        self._changed = frozenset(settings["changed"])
        self._projects: dict[str, str] = settings["projects"]  # Their old folders, by name.
        self._refusals: str = settings["refusals"]
        self._standard = os.path.realpath(os.path.dirname(os.__file__))
        self._sites: dict[str, dict[str, str] | None] = {}

    def install(self) -> None:
        roots = (os.path.join(f, sub) for f in self._projects.values() for sub in ("src", ""))
        # For a package that has been renamed since, and so is not installed.
        self._last_resort = [root for root in roots if os.path.isdir(root)]
        sys.path[:] = map(self._moved, sys.path)
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._audit)
        for name, module in list(sys.modules.items()):  # What a .pth file has imported.
            if os.path.realpath(getattr(module, "__file__", None) or os.sep) in self._changed:
                self._refuse(f"Python imports today's '{name}' as it starts")

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if path is None:
            sys.path[:] = map(self._moved, sys.path)
        finders = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        if spec is None and path is None:
            return importlib.machinery.PathFinder.find_spec(name, self._last_resort)
        if spec is None or not spec.has_location:
            return spec
        file = os.path.realpath(str(spec.origin))
        if _is_in(file, self._old):
            return spec
        if self._is_todays(file):
            return self._from(name, self._moved(file))
        if _is_in(file, self._standard) and not any(p in _INSTALLED for p in file.split(os.sep)):
            return spec
        return self._from_elsewhere(name, spec)

    def _from_elsewhere(self, name: str, spec: Any) -> Any:
        is_package = spec.submodule_search_locations is not None
        site = spec.origin
        for _ in range(name.count(".") + 1 + is_package):
            site = os.path.dirname(site)
        inside = os.path.relpath(spec.origin, site).replace(os.sep, "/")
        if site not in self._sites:
            self._sites[site] = self._installed_from_here(site)
        own = self._sites[site]
        if own and inside in own:
            return self._from(name, self._old_file(name, inside, own[inside]))
        file = os.path.realpath(spec.origin)
        is_library = own is not None or any(part in _INSTALLED for part in file.split(os.sep))
        if not (is_library or any(_is_in(file, folder) for folder in self._shared)):
            self._refuse(f"it imports {file}, which is outside the repository and no library")
        return spec

    def _installed_from_here(self, site: str) -> dict[str, str] | None:
        """The files of this repository's projects, with their old folders. None for no library."""
        try:
            entries = [e for e in os.listdir(site) if e.endswith((".dist-info", ".egg-info"))]
        except OSError:
            return None
        found = {}
        for entry in entries:
            if (folder := self._source_of(os.path.join(site, entry))) is not None:
                for line in _read(os.path.join(site, entry, "RECORD")).splitlines():
                    found[line.partition(",")[0]] = folder
        return found if any(entry.endswith(".dist-info") for entry in entries) else None

    def _source_of(self, info: str) -> str | None:
        name = project_name(os.path.splitext(os.path.basename(info))[0].partition("-")[0])
        if name == "evalrun":
            return None
        if name in self._projects:
            return self._projects[name]
        origin = json.loads(_read(os.path.join(info, "direct_url.json")) or "{}")
        if "dir_info" not in origin:
            return None
        from urllib.parse import unquote

        folder = unquote(origin["url"].partition("://")[2])
        folder = os.path.realpath(folder[1:] if folder[2:3] == ":" else folder)
        if self._is_todays(folder):
            return str(self._moved(folder))
        return "" if _is_in(self._today, folder) else None

    def _old_file(self, name: str, inside: str, folder: str) -> str:
        """The nearest of the project's old files that would be installed as `inside`."""
        for here, inner, _ in os.walk(folder) if folder else ():
            inner[:] = sorted(n for n in inner if n[0] != "." and not n.startswith("test"))
            inner.sort(key=lambda each: each != "src")
            stem = os.path.join(here, *name.split("."))
            for file in (os.path.join(stem, "__init__.py"), stem + ".py"):
                if os.path.isfile(file) and not os.path.isfile(os.path.join(here, "__init__.py")):
                    return file
        return self._refuse(
            f"it imports {inside} as installed today, and no old file stands for that"
        )

    def _from(self, name: str, file: str) -> Any:
        stem = os.path.splitext(file)[0]
        stem = os.path.dirname(stem) if os.path.basename(stem) == "__init__" else stem
        for each in (file, os.path.join(stem, "__init__.py"), stem + ".py"):
            if os.path.isfile(each):
                return importlib.util.spec_from_file_location(name, each)
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)

    def _is_todays(self, path: str) -> bool:
        if not _is_in(path, self._today) or _is_in(path, self._old):
            return False
        return not any(_is_in(path, folder) for folder in self._shared)

    def _moved(self, entry: Any) -> Any:
        """The old place of what lies in the working tree, and anything else as it is."""
        if not isinstance(entry, str) or not self._is_todays(path := os.path.realpath(entry)):
            return entry
        return self._old + path[len(self._today) :]

    def _audit(self, event: str, details: tuple[Any, ...]) -> None:
        used: Any
        if event == "open":
            used = () if details[2] & _WRITING else details[:1]
        elif event == "cpython.run_file":
            used = details
        elif event == "subprocess.Popen":
            used = details[1] if isinstance(details[1], (list, tuple)) else ()
        else:
            return
        for each in used:
            try:
                file = os.path.realpath(os.fsdecode(each))
            except (TypeError, ValueError, OSError):  # It may be a number, and no path.
                continue
            if file in self._changed:
                self._refuse(f"it uses today's {file}")

    def _refuse(self, why: str) -> NoReturn:
        """No exception will do, as the app might catch it and answer all the same."""
        with open(self._refusals, "a", encoding="utf-8", errors="replace") as file:
            file.write(why + "\n")
        os._exit(70)


def _read(file: str) -> str:
    try:
        with open(file, encoding="utf-8", errors="replace") as opened:
            return opened.read()
    except OSError:
        return ""


def _start() -> None:
    if any(type(finder).__name__ == "Guard" for finder in sys.meta_path):
        return
    Guard(json.loads(_read(os.environ[SETTINGS]))).install()
    if __name__ == "sitecustomize":  # The environment may have one of its own.
        others = [each for each in sys.path if each != os.path.dirname(__file__)]
        spec: Any = importlib.machinery.PathFinder.find_spec(__name__, others)
        if spec:
            spec.loader.exec_module(importlib.util.module_from_spec(spec))


if not __name__.startswith("evalrun."):
    _start()
