"""From an evalfile and a selection to a Plan."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from evalrun import workers
from evalrun.config import sources
from evalrun.config.document.nodes import Map, Mistakes, bare, entries
from evalrun.config.environment import Expansion
from evalrun.config.selection import TargetChoice, choose_suites
from evalrun.config.sources import SuiteDocument
from evalrun.config.suites import SuiteFacts, read_suite
from evalrun.config.targets import TargetReader, family, judges_of
from evalrun.config.thresholds import read_thresholds, refuse_split_tags
from evalrun.core.errors import Mistake, UsageError, did_you_mean
from evalrun.core.files import absolute
from evalrun.core.plan import (
    AppSources,
    OldVersion,
    Plan,
    Selection,
    Suite,
    TargetSpec,
    Threshold,
    walk,
)
from evalrun.core.secrets import remember_variables
from evalrun.targets import apps_among
from evalrun.workers.commands import find_program


def load(
    evalfile: Path | None,
    selection: Selection,
    *,
    stored: Mapping[str, dict[str, Any]] = {},
    calling: bool | Literal["judges"] = True,
    gating: bool = True,
    written: Collection[str] = (),
) -> Plan:
    """Check everything and build the plan. Raises one UsageError with every mistake.

    `calling` says whom the caller will call, and so whose ${VAR}s must be set. Without `gating`,
    a threshold may name a target that the selection replaced. `written` are files that the app is
    known to write, which are no change.
    """
    return _Loading(evalfile, selection, stored).plan(calling, gating, written)


def open_evalfile(
    evalfile: Path | None, judge: str | None, mistakes: Mistakes
) -> tuple[Map, TargetReader]:
    """The evalfile's content and its targets, with `judge` in place of its own."""
    remember_variables(os.environ)
    written, origin = sources.read_evalfile(evalfile, mistakes)
    python = _interpreter(written, origin.folder)
    pool, runtime = workers.current(), workers.Runtime(python=python) if evalfile else None
    if _observes_a_function(written):
        from evalrun.observe.relay import relay_of

        # An app makes its clients as it is imported, which reading its target does.
        runtime = relay_of(pool, unused=True).in_workers(runtime or workers.Runtime())
    pool.prepare(runtime)
    if evalfile:
        workers.current().sandbox = {**_sandbox(written), "project": origin.folder}
    target_reader = TargetReader(written, origin)
    if judge is not None:
        target_reader.defaults["judge"] = target_reader.for_model(judge, "openai"), None
    return written, target_reader


def _observes_a_function(written: Any) -> bool:
    if isinstance(written, dict):
        levels = (each for each in (written, written.get("matrix")) if isinstance(each, dict))
        keys = {key for each in levels for key in each if each[key]}
        inner = (value for key, value in written.items() if key != "cases")
        return {"observe", "function"} <= keys or any(map(_observes_a_function, inner))
    return isinstance(written, list) and any(map(_observes_a_function, written))


def _interpreter(evalfile: Map, folder: Path) -> str:
    """What `python` names, or "". Links are kept, as they make a virtual environment."""
    if not isinstance(evalfile.get("python"), str):
        return ""
    expansion, place = Expansion(), evalfile.where("python")
    name = os.path.expanduser(expansion.value(evalfile["python"], "model", place))  # noqa: PTH111
    if unset := expansion.unset.get("model"):
        raise UsageError(unset)
    for program in (f"{name}/bin/python", f"{name}/Scripts/python.exe", name):
        if "\0" not in name and (found := find_program(program, str(folder))):
            return found
    hint = "name an interpreter, or a virtual environment's folder, relative to this file"
    raise UsageError(f"there is no Python at '{evalfile['python']}'", place, hint)


def _sandbox(evalfile: Map) -> dict[str, Any]:
    written = bare(evalfile.get("sandbox"))
    if not isinstance(written, dict):
        return {"use": written} if isinstance(written, str) else {}
    if "images" in written and written.get("use") in ("bubblewrap", "none"):
        raise UsageError("only podman and Docker take 'images'", evalfile.where("sandbox"))
    return written


def unset_in(specs: Iterable[TargetSpec], target_reader: TargetReader) -> list[Mistake]:
    return [m for spec in specs for part in family(spec) for m in target_reader.needs(part).unset]


class _Loading:
    def __init__(
        self, evalfile: Path | None, selection: Selection, stored: Mapping[str, dict[str, Any]]
    ) -> None:
        self._evalfile = absolute(evalfile) if evalfile else None
        self._selection, self._mistakes = selection, Mistakes()
        self._written, self._target_reader = open_evalfile(
            evalfile, selection.judge, self._mistakes
        )
        self._openers, self._selected = choose_suites(
            self._written, self._target_reader.origin, selection, stored
        )
        self._selection = selection = replace(
            selection, targets=self._target_reader.each_of(selection.targets)
        )
        for entry, _ in entries(self._written, "thresholds"):
            self._target_reader.spell_out(entry, "target")
        self._choice = TargetChoice(self._target_reader, selection, self._mistakes)
        for role in self._target_reader.defaults:
            self._target_reader.judge(role, None, None)
        self._documents: dict[str, SuiteDocument] = {}
        for name, opener in self._openers.items():
            with self._mistakes.gathering():
                if document := opener():
                    self._documents[name] = document
                    self._target_reader.spell_out(document.written, "targets")
        self._listed = {
            name: self._choice.listed(self._documents[name].written)
            if name in self._documents
            else list(self._choice.declared)
            for name in self._openers
        }
        self._read: dict[str, tuple[Suite, SuiteFacts]] = {}

    def plan(
        self, calling: bool | Literal["judges"], gating: bool, written: Collection[str]
    ) -> Plan:
        # A stored run's outputs are in its results, so it is planned with none.
        if calling is True and self._selection.outputs == {}:
            self._mistakes.add("there are no answers in outputs")
        running = [name for name in self._selected if self._choice.chosen(self._listed[name])]
        for name in running:
            self._facts(name)
        thresholds = self._thresholds(gating)
        self._refuse_unclaimed_answers(running)
        self._refuse_idle_routes(running)
        if not self._mistakes.count:
            self._refuse_empty_selection(running)
        self._mistakes.raise_any()
        unchanged = self._unchanged(running, written)
        suites = tuple(self._suite(name, running, unchanged) for name in self._openers)
        live = [suite for suite in suites if not suite.skipped]
        known = self._choice.declared | self._choice.added
        targets = {n: spec for n, spec in known.items() if any(n in s.targets for s in live)}
        old = self._choice.old
        asked = [*targets.values(), *filter(None, [old])]
        judges = self._judges([suite.name for suite in live], asked)
        if calling:
            called = [*judges.values(), *(asked if calling is True else ())]
            self._mistakes.extend(unset_in(called, self._target_reader))
            self._require_sandbox([suite.name for suite in live], asked)
        self._mistakes.raise_any()
        root, baseline = self._target_reader.origin.folder, self._written.get("baseline")
        return Plan(
            evalfile=self._evalfile,
            root=root,
            suites=suites,
            targets=targets,
            judges=judges,
            thresholds=thresholds,
            baseline=absolute(root / baseline) if baseline else None,
            selection=self._selection,
            old=None
            if old is None
            else OldVersion(
                source=f"@{old.name}",
                identity=old.fingerprint,
                targets=dict.fromkeys(targets, old),
                suites={suite.name: suite for suite in live},
            ),
            app=self._app_sources([suite.name for suite in live]),
        )

    def _facts(self, name: str) -> SuiteFacts:
        """Reads the suite, if that has not been done."""
        if name not in self._documents:
            return SuiteFacts()
        if name not in self._read:
            targets = self._choice.chosen(self._listed[name]) if name in self._selected else []
            targets += [old] if (old := self._choice.old) and targets and old not in targets else []
            written, origin = self._documents[name]
            self._read[name] = read_suite(
                name, written, origin, self._target_reader, targets, self._selection
            )
        return self._read[name][1]

    def _thresholds(self, gating: bool) -> tuple[Threshold, ...]:
        choice = self._choice
        order = sorted(self._listed, key=lambda name: name not in self._read)
        by_suite = {name: [*self._listed[name], *choice.added] for name in order}
        targets = [*choice.declared, *choice.added]
        found = tuple(
            read_thresholds(self._written, by_suite, targets, self._facts, self._mistakes)
        )
        facts = {name: self._facts(name) for name in self._read}
        filters = (*self._selection.tags, *self._selection.exclude_tags)
        refuse_split_tags(((tag, None) for tag in filters), facts, self._mistakes)
        for each in found:
            chosen = {name: facts[name] for name in each.suites or facts if name in facts}
            refuse_split_tags(((tag, each.place) for tag in each.tags), chosen, self._mistakes)
        for threshold in found if gating else ():
            if threshold.suites and not any(name in self._selected for name in threshold.suites):
                continue
            for name in filter(choice.is_replaced, threshold.targets):
                message = f"this threshold names target '{name}', which the command line replaced"
                hint = f"add --target {name}, or use 'evalrun run', which applies no gates"
                self._mistakes.add(message, threshold.place, hint)
        return found

    def _parts(self, suites: list[str]) -> Iterable[TargetSpec]:
        """The targets of these suites, and every target inside them."""
        specs = [spec for name in suites for spec in self._choice.chosen(self._listed[name])]
        return {part.name: part for spec in specs for part in family(spec)}.values()

    def _refuse_idle_routes(self, running: list[str]) -> None:
        """A misspelt tag would send its cases to the first member."""
        for part in self._parts(running):
            for tag in part.combo.routes if part.combo else ():
                facts = map(self._facts, dict.fromkeys([*running, *self._listed]))
                if all(each.sound and tag not in each.checks_by_tag for each in facts):
                    known = {t for name in running for t in self._facts(name).checks_by_tag}
                    message = f"target '{part.name}' routes the tag '{tag}', which no case has"
                    self._mistakes.add(message, part.place, did_you_mean(tag, sorted(known)))

    def _require_sandbox(self, suites: list[str], targets: list[TargetSpec]) -> None:
        """Before any answer is paid for."""
        combos = [part.combo for spec in targets for part in family(spec) if part.combo]
        needed = {
            check.options.get("language", "python"): check.place
            for check in walk(check for combo in combos for check in combo.accept)
            if check.kind == "run_tests"
        }
        for name in suites:
            needed |= self._facts(name).sandboxed
        for language, place in needed.items():
            from evalrun.workers import sandbox

            with self._mistakes.gathering():
                sandbox.require(language, place)

    def _refuse_unclaimed_answers(self, running: list[str]) -> None:
        for part in self._parts(running):
            unclaimed = self._target_reader.needs(part).unclaimed
            for name in self._openers:
                if unclaimed and not self._facts(name).sound:
                    return
            for case_id, place in unclaimed.items():
                hint = "ids must match those of the cases"
                message = f"there is an answer for '{case_id}', but no such case"
                self._mistakes.add(message, place, hint, like=("unclaimed", part.name))

    def _refuse_empty_selection(self, running: list[str]) -> None:
        selection, facts = self._selection, [self._facts(name) for name in running]
        if not running:
            which = ", ".join(selection.targets) or f"another target than {selection.against}"
            raise UsageError(f"no selected suite runs on {which}")
        for target in selection.targets:
            if not any(target in self._listed[name] for name in running):
                self._mistakes.add(f"--target: no selected suite runs on {target}")
        tags = sorted({tag for one in facts for tag in one.checks_by_tag} - {""})
        for flag, given in (("--tag", selection.tags), ("--exclude-tag", selection.exclude_tags)):
            for tag in given:
                if tag not in tags:
                    message = f"{flag}: no case has the tag '{tag}'"
                    self._mistakes.add(message, hint=did_you_mean(tag, tags))
        for case_id in selection.cases:
            if not any(case_id in one.found_ids for one in facts):
                self._mistakes.add(f"--case: no case has the id or name '{case_id}'")
        if not self._mistakes.count and not any(self._read[name][0].cases for name in running):
            skips = any(self._read[name][0].skipped_cases for name in running)
            why = "those selected say 'skip'" if skips else "the filters have none in common"
            self._mistakes.add(f"no case is left: {why}")

    def _unchanged(self, running: list[str], written: Collection[str]) -> set[str]:
        if self._selection.changed is None:
            return set()
        from evalrun.config.changes import BranchChanges

        changes = BranchChanges(self._selection.changed, self._target_reader.origin.folder, written)
        for pattern, place in (each for name in running for each in self._facts(name).paths):
            if not changes.could_touch(pattern):
                message = "this matches no file that git knows, so --changed would never see it"
                self._mistakes.add(message, place, "mend it; it is relative to this file")
        if self._evalfile and changes.touch([self._evalfile]):
            return set()
        unchanged = set()
        for name in running:
            facts, called = self._facts(name), self._called(name)
            patterns = facts.patterns + [pattern for pattern, _ in facts.paths]
            if changes.touch(facts.files | self._files_of(called), patterns):
                continue
            # No list of imports can tell what else the user's code reads.
            is_open = not facts.paths and self._runs_app(name)
            if not (is_open and changes.reach_beyond(self._case_files())):
                unchanged.add(name)
        return unchanged

    def _called(self, suite: str) -> list[TargetSpec]:
        targets = [*self._choice.chosen(self._listed[suite]), *filter(None, [self._choice.old])]
        return [*targets, *self._judges([suite], targets).values()]

    def _files_of(self, specs: Iterable[TargetSpec]) -> set[Path]:
        return {
            f
            for spec in specs
            for part in family(spec)
            for f in self._target_reader.needs(part).files
        }

    def _runs_app(self, suite: str) -> bool:
        called = self._called(suite)
        prompts = (
            p for spec in called for part in family(spec) for p in (part.system, part.prompt)
        )
        has_code = self._facts(suite).has_code or any(p and p.function for p in prompts)
        return has_code or bool(apps_among(called))

    def _case_files(self) -> list[str]:
        """Patterns for every suite's own file and its cases. No suite need be read for them."""
        found = []
        for written, origin in self._documents.values():
            found.append(written.place.file)
            for item, _ in entries(written, "cases"):
                name = item.get("file") if isinstance(item, Map) else item
                found += [str(origin.folder / name)] if isinstance(name, str) else []
        return [pattern for pattern in found if Path(pattern).is_absolute()]

    def _app_sources(self, live: list[str]) -> AppSources:
        apps = {name: apps_among(self._called(name)) for name in live if self._runs_app(name)}
        named = {file for name in live for file in self._facts(name).files}
        # What a check imports may well be the app.
        named -= {f for file in named for f in workers.current().imported_by(file)}
        named -= {file for name in live for file in self._documents[name][1].loaded}
        baseline = self._written.get("baseline")
        named |= {absolute(self._target_reader.origin.folder / baseline)} if baseline else set()
        return AppSources(
            is_run=bool(apps),
            out_of_sight=any(
                app.provider not in ("python", "javascript") for name in apps for app in apps[name]
            ),
            is_open=self._evalfile is not None
            and any(not self._facts(name).paths for name in apps),
            files=tuple(self._files_of(app for name in apps for app in apps[name])),
            paths=tuple(sorted({p for name in apps for p, _ in self._facts(name).paths})),
            eval_files=(*named, *filter(None, [self._evalfile])),
            eval_globs=tuple(self._case_files()),
        )

    def _judges(self, suites: list[str], targets: Iterable[TargetSpec]) -> dict[str, TargetSpec]:
        names = {judge for suite in suites for judge in self._facts(suite).judges}
        names.update(*map(judges_of, targets))
        while (
            inner := {n for name in names for n in judges_of(self._target_reader.judges[name])}
            - names
        ):
            names |= inner
        return {name: spec for name, spec in self._target_reader.judges.items() if name in names}

    def _suite(self, name: str, running: list[str], unchanged: set[str]) -> Suite:
        chosen = tuple(spec.name for spec in self._choice.chosen(self._listed[name]))
        left_out = tuple(target for target in self._listed[name] if target not in chosen)
        unread = Suite(name=name, cases=(), total=0, targets=())
        suite = self._read[name][0] if name in self._read else unread
        skipped = ""
        if name not in self._selected:
            skipped = "not selected"
        elif name not in running:
            skipped = "none of its targets is selected"
        elif name in unchanged:
            skipped = f"unchanged since {self._selection.changed}"
        elif not suite.cases:
            skipped = "the filters leave none of its cases"
        cases = () if skipped else suite.cases
        return replace(
            suite, cases=cases, targets=chosen, filtered_targets=left_out, skipped=skipped
        )
