"""Which suites and targets a selection names, or a change in git reaches."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from evalrun.config import sources
from evalrun.config.dialect import dialect
from evalrun.config.document.nodes import Map, Mistakes, entries, located
from evalrun.config.fit import SUITE_DEFAULT
from evalrun.config.origin import Origin
from evalrun.config.sources import BUILTIN, SuiteDocument
from evalrun.config.targets import TargetReader
from evalrun.core.errors import Place, UsageError, did_you_mean
from evalrun.core.files import absolute
from evalrun.core.plan import Selection, TargetSpec

Opener = Callable[[], SuiteDocument | None]


def choose_suites(
    evalfile: Map, origin: Origin, selection: Selection, stored: Mapping[str, dict[str, Any]]
) -> tuple[dict[str, Opener], list[str]]:
    """How to open each declared or selected suite, and the names of those selected."""
    mistakes, suites = origin.mistakes, evalfile.get("suites")
    declared = suites if isinstance(suites, Map) else Map(evalfile.place)
    openers: dict[str, Opener] = {
        name: partial(sources.declared_suite, declared, name, origin) for name in declared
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
        opener = partial(sources.suite_in_file, sources.builtin_path(name), None, mistakes)
    elif given in stored:
        opener = partial(sources.suite_in_data, stored[given], given, "stored", mistakes)
    elif os.path.isfile(given):  # noqa: PTH113
        path = absolute(given)
        for known, written in declared.items():
            if isinstance(written, str) and absolute(origin.folder / written) == path:
                return known
        document = sources.suite_in_file(path, None, mistakes)
        own_id = document.written.get("id")
        name = own_id if own_id and isinstance(own_id, str) else path.stem
        opener = lambda: document  # noqa: E731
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

    def __init__(
        self, target_reader: TargetReader, selection: Selection, mistakes: Mistakes
    ) -> None:
        self._target_reader, self._mistakes = target_reader, mistakes
        self.declared = {name: target_reader.declared(name) for name in target_reader.names}
        for name in selection.targets:
            if name not in self.declared:
                hint = did_you_mean(name, self.declared) or "--model runs one that is not declared"
                mistakes.add(f"unknown target '{name}'", hint=hint)
        named = [target_reader.for_model(text, "openai") for text in selection.models]
        named += [target_reader.for_model(text, dialect().GATEWAY) for text in selection.combos]
        if (outputs := selection.outputs) is not None:
            if named or selection.targets:
                mistakes.add("--outputs cannot go with --target, --model or --combo")
            with mistakes.gathering():
                given = located(outputs, Place("outputs"), fields=True)
                named.append(target_reader.for_outputs(given))
        # These run every suite, whatever targets it lists.
        self.added = {spec.name: spec for spec in named}
        self.replaces = bool(selection.models or selection.combos or outputs is not None)
        self._kept = selection.targets or (() if self.replaces else tuple(self.declared))
        self.old: TargetSpec | None = None  # What --against @TARGET names.
        if (against := selection.against or "").startswith("@"):
            self.old = self.declared.get(against[1:])
            if self.old is None:
                hint = did_you_mean(against[1:], self.declared)
                raise UsageError(f"--against: unknown target '{against[1:]}'", hint=hint)
            if not selection.targets:
                self._kept = tuple(name for name in self._kept if name != self.old.name)
            if not (self._kept or self.added):
                hint = "declare another target, or name one with --model"
                raise UsageError(f"there is no other target to compare with {against}", hint=hint)
        # A declared combo picks among the targets, as --target does.
        self._picks = bool(selection.combos) and self.added.keys() <= self.declared.keys()
        if not self.declared and not self.replaces and not selection.targets:
            self.added[SUITE_DEFAULT] = target_reader.build("openai", None, SUITE_DEFAULT)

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
