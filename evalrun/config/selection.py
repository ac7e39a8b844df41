"""Which suites and targets a selection names, or a change in git reaches."""

import os
import re
import subprocess
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

from evalrun.config import sources
from evalrun.config.dialect import dialect
from evalrun.config.document.nodes import Map, Mistakes, entries, located
from evalrun.config.origin import Origin
from evalrun.config.sources import BUILTIN, Source
from evalrun.config.suites import SUITE_DEFAULT
from evalrun.config.targets import TargetReader
from evalrun.core.errors import Place, UsageError, did_you_mean
from evalrun.core.files import absolute
from evalrun.core.plan import Selection, TargetSpec

Opener = Callable[[], Source | None]

_WILDCARD = re.compile(r"\*\*/|\*\*|\*|\?|\[(!?)([^\]\[\\/]+)\]")
_MEANINGS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def choose_suites(
    evalfile: Map, origin: Origin, selection: Selection, stored: Mapping[str, dict[str, Any]]
) -> tuple[dict[str, Opener], list[str]]:
    """How to open each declared or selected suite, and the names of those selected."""
    mistakes, suites = origin.mistakes, evalfile.get("suites")
    declared = suites if isinstance(suites, Map) else Map(evalfile.place)
    openers: dict[str, Opener] = {
        name: partial(sources.declared_source, declared, name, origin) for name in declared
    }
    if not selection.suites:
        if not evalfile.place.file:
            hint = "'evalrun init' writes one; or name a suite, as in: evalrun run golden-set"
            raise UsageError("there is no evalfile.yaml here or in a folder above", hint=hint)
        return openers, list(openers)
    selected = {}
    for given in dict.fromkeys(selection.suites):
        with mistakes.gathering():
            name = given if given in declared else _add(given, openers, declared, origin, stored)
            selected[name] = True
    return openers, list(selected)


def _add(
    given: str,
    openers: dict[str, Opener],
    declared: Map,
    origin: Origin,
    stored: Mapping[str, dict[str, Any]],
) -> str:
    name, mistakes = given.removeprefix(BUILTIN), origin.mistakes
    opener: Opener
    if given != name or name in sources.builtin_names():
        opener = partial(sources.file_source, sources.builtin_path(name), None, mistakes)
    elif given in stored:
        opener = partial(sources.data_source, stored[given], given, "stored", mistakes)
    elif os.path.isfile(given):  # noqa: PTH113
        path = absolute(given)
        for known, written in declared.items():
            if isinstance(written, str) and absolute(origin.folder / written) == path:
                return known
        source = sources.file_source(path, None, mistakes)
        own_id = source.written.get("id")
        name = own_id if own_id and isinstance(own_id, str) else path.stem
        opener = lambda: source  # noqa: E731
    else:
        hint = did_you_mean(given, [*declared, *stored, *sources.builtin_names()])
        raise UsageError(
            f"unknown suite '{given}'", hint=hint or "'evalrun suites list' shows them"
        )
    if name in openers:
        if declared.get(name) == f"{BUILTIN}{name}":
            return name
        raise UsageError(f"'{given}' would be a second suite named '{name}'")
    openers[name] = opener
    return name


class TargetChoice:
    """The declared targets, as the command line narrows or replaces them."""

    def __init__(self, book: TargetReader, selection: Selection, mistakes: Mistakes) -> None:
        self._book, self._mistakes = book, mistakes
        self.declared = {name: book.declared(name) for name in book.names}
        for name in selection.targets:
            if name not in self.declared:
                hint = did_you_mean(name, self.declared) or "--model runs one that is not declared"
                mistakes.add(f"unknown target '{name}'", hint=hint)
        named = [book.for_model(text, "openai") for text in selection.models]
        named += [book.for_model(text, dialect().GATEWAY) for text in selection.combos]
        if (outputs := selection.outputs) is not None:
            if named or selection.targets:
                mistakes.add("--outputs cannot go with --target, --model or --combo")
            with mistakes.gathering():
                given = located(outputs, Place("outputs"), fields=True)
                named.append(book.for_outputs(given))
        # These run every suite, whatever targets it lists.
        self.added = {spec.name: spec for spec in named}
        self.replaces = bool(selection.models or selection.combos or outputs is not None)
        self._kept = selection.targets or (() if self.replaces else tuple(self.declared))
        # A declared combo picks among the targets, as --target does.
        self._picks = bool(selection.combos) and self.added.keys() <= self.declared.keys()
        if not self.declared and not self.replaces and not selection.targets:
            self.added[SUITE_DEFAULT] = book.build("openai", None, SUITE_DEFAULT)

    def listed(self, suite: Map) -> list[str]:
        """The declared targets that a suite runs on when nothing narrows them."""
        if "targets" not in suite or "targets" in suite.faulty:
            return list(self.declared)
        for name, place in entries(suite, "targets"):
            if name not in self.declared and (self.declared or not self.replaces):
                hint = did_you_mean(name, self.declared)
                self._mistakes.add(f"unknown target '{name}'", place, hint)
        names = {name for name, _ in entries(suite, "targets")}
        return [name for name in self.declared if name in names]

    def chosen(self, listed: list[str]) -> list[TargetSpec]:
        kept = {name: self.declared[name] for name in listed if name in self._kept}
        return list((kept | self.added).values())

    def is_replaced(self, name: str) -> bool:
        is_left_out = name not in self.added and name not in self._kept
        return self.replaces and is_left_out and not self._picks


class Changes:
    """All that differs from where this branch left `revision`, committed or not."""

    def __init__(self, revision: str, folder: Path) -> None:
        if not revision or revision.startswith("-"):
            raise UsageError(f"--changed needs a git revision, not '{revision}'")
        top = Path(_git(folder, "rev-parse", "--show-toplevel").rstrip("\r\n"))
        hint = "in CI, fetch the history too: fetch-depth: 0, or git fetch --unshallow"
        base = _git(top, "merge-base", revision, "HEAD", hint=hint).strip()
        names = _git(top, "diff", "--name-only", "--no-renames", "-z", base, "--")
        names += _git(top, "ls-files", "--others", "--exclude-standard", "-z")
        self._top = top
        self._paths = {_real(top / name) for name in names.split("\0") if name}

    def touch(self, files: Iterable[Path], patterns: Iterable[str] = ()) -> bool:
        """A pattern that matches a folder matches all that lies in it."""
        for file in map(_real, files):
            # A changed submodule is listed as its folder.
            if any(f"{file}/".startswith(f"{path}/") for path in self._paths):
                return True
        return any(any(map(_matcher(pattern).fullmatch, self._paths)) for pattern in patterns)

    def could_touch(self, pattern: str) -> bool:
        """Whether the pattern matches any file that git knows of."""
        return any(map(_matcher(pattern).fullmatch, chain(self._paths, self._tracked)))

    @cached_property
    def _tracked(self) -> list[str]:
        top, names = _real(self._top), _git(self._top, "ls-files", "-z").split("\0")
        return [f"{top}/{os.path.normcase(name).replace(os.sep, '/')}" for name in names if name]


def _matcher(pattern: str) -> re.Pattern[str]:
    real = _real(Path(pattern))
    return re.compile(f"(?:{re.escape(real)}|{_expression(real)})(?:/.*)?", re.DOTALL)


def _real(path: Path) -> str:
    return os.path.normcase(os.path.realpath(path)).replace(os.sep, "/")


def _expression(pattern: str) -> str:
    parts, end = [], 0
    for found in _WILDCARD.finditer(pattern):
        members = re.sub(r"(.)-(.)", lambda r: r[0] if r[1] <= r[2] else "", found[2] or "")
        choice = f"[{'^' if found[1] else ''}\0{re.escape(members).replace(chr(92) + '-', '-')}]"
        parts += [re.escape(pattern[end : found.start()]), _MEANINGS.get(found[0], choice)]
        end = found.end()
    return "".join(parts) + re.escape(pattern[end:])


def _git(folder: Path, *arguments: str, hint: str = "") -> str:
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, capture_output=True, stdin=subprocess.DEVNULL
        )
    except (OSError, ValueError) as error:
        raise UsageError(f"--changed needs git: {error}") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
        raise UsageError(f"--changed: {said or 'the two revisions share no history'}", hint=hint)
    return os.fsdecode(done.stdout)
