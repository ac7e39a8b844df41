"""The old side of --against: an earlier evalfile's targets, prompts and tools on today's cases."""

import io
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain, count, repeat
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from evalrun import workers
from evalrun.checks.injection import STYLES
from evalrun.config import sources
from evalrun.config.cases import CaseMaker
from evalrun.config.document.nodes import Map, Mistakes, bare, entries
from evalrun.config.document.parsing import read_text
from evalrun.config.loading import unset_in
from evalrun.config.old_apps import WAY_OUT, doubt_about, refuse_built, refuse_unversioned
from evalrun.config.old_files import OldFiles, checked_out
from evalrun.config.origin import Origin
from evalrun.config.prompts import ANY_VARIABLE
from evalrun.config.rows import CaseReader
from evalrun.config.selection import choose_suites
from evalrun.config.sources import SuiteDocument
from evalrun.config.spool import Spool
from evalrun.config.suites import read_tools
from evalrun.config.targets import TargetReader, family, judges_of
from evalrun.config.users import opens
from evalrun.core.codec import digest
from evalrun.core.errors import Mistake, RunFailed, UsageError, shown_path
from evalrun.core.git import merge_base
from evalrun.core.plan import Case, CheckSpec, OldVersion, Plan, Selection, Suite, TargetSpec
from evalrun.targets import apps_among

Notify = Callable[[str], None]

_ASKING_KEYS = ("system", "prompt", "tools", "params", "max_steps", "user")
_LOCK_FILE = re.compile(
    r".*\.lockb?|.*[-.]lock\.(json|yaml)|(requirements|constraints).*\.txt|pylock\..*toml"
    r"|npm-shrinkwrap\.json|go\.sum"
)


@contextmanager
def old_version(
    plan: Plan,
    revision: str,
    notify: Notify,
    stored: Mapping[str, dict[str, Any]],
    *,
    calling: bool,
) -> Iterator[OldVersion]:
    """The plan as the merge base with `revision` would ask it, for as long as the block lasts.

    Raises UsageError, also on leaving if today's code was reached; RunFailed if it cannot start.
    """
    repository, commit = merge_base("--against", revision, plan.root)
    refuse_unversioned(plan, repository.top)
    pool = workers.current()
    with checked_out(repository, commit) as files:
        if locks := [n for n in files.changed if _LOCK_FILE.fullmatch(n.rpartition("/")[2])]:
            notify(
                f"{', '.join(locks[:3])} changed, but both versions use the libraries installed now"
            )
        if not files.changed:
            notify(f"no tracked file differs from {revision}, so the app is compared with itself")
        try:
            with _environment(files, plan.root) as added:
                reader = _Reader(plan, files, notify, stored, added)
                old = reader.read(revision, calling)
            yield old
        finally:
            pool.drop(files.top)
            if why := files.refusal():
                problem = f"--against cannot keep the old version apart from today's: {why}"
                hint = f"let the app find its files from its own place; or {WAY_OUT}"
                raise UsageError(problem, hint=hint) from None


@contextmanager
def _environment(files: OldFiles, root: Path) -> Iterator[dict[str, str]]:
    """Ours is the old version's within the block. It yields how that differs."""
    before = dict(os.environ)
    wanted = dict(before)
    today, old = _dotenv(root), _dotenv(files.of(root) or root)
    # A variable that is as today's .env has it came from there, and not from the user's shell.
    wanted |= {k: v for k, v in old.items() if v and before.get(k) in (None, today.get(k))}
    wanted = {name: files.translated(value) for name, value in wanted.items()}
    added = {name: value for name, value in wanted.items() if before.get(name) != value}
    os.environ.update(added)
    try:
        yield added
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def _dotenv(folder: Path) -> dict[str, str | None]:
    with suppress(UsageError):  # There is none, or it cannot be read.
        text = read_text(folder / ".env", None)
        from dotenv import dotenv_values

        return dotenv_values(stream=io.StringIO(text))
    return {}


def _observed_like(old: TargetSpec, today: TargetSpec) -> TargetSpec:
    """`observe` is how the app is tested, so it holds for both versions, as the checks do."""
    if old.provider != today.provider or ("url" in old.settings and "start" not in old.settings):
        return old
    settings = {key: value for key, value in old.settings.items() if key != "observe"}
    if today.settings.get("observe"):
        return replace(old, settings=settings | {"observe": True}, price=old.price or today.price)
    return replace(old, settings=settings)


class _Asker(CaseMaker):
    """Makes what a case asks, and none of its checks."""

    def _own_checks(self, written: dict[str, Any]) -> tuple[CheckSpec, ...]:
        return ()

    def _require_a_check(self, *_: object) -> None: ...

    def _user(self, *_: object) -> None:
        """Today's user talks to both sides."""


def _asked_as(case: Case, old: Case, variables: dict[str, Any]) -> Case:
    user = case.user and replace(case.user, opens=opens(old.messages))
    return replace(
        case, messages=old.messages, vars=variables, tool_results=old.tool_results, user=user
    )


def _asking_keys(document: SuiteDocument, mistakes: Mistakes) -> Map:
    """The keys of a suite that shape what is asked."""
    asking_keys = document.written.emptied()
    asking_keys.update(
        {key: document.written[key] for key in _ASKING_KEYS if key in document.written}
    )
    Origin(document.origin.folder, document.origin.trust, mistakes).resolve_suite(asking_keys)
    return asking_keys


def _former_name(target: str, new: dict[str, Any], gone: dict[str, Any]) -> str | None:
    """A target that is gone and was written alike, or the only one that it can have replaced."""
    if target not in new:
        return None
    alike = (name for name, written in gone.items() if bare(written) == bare(new[target]))
    return next(alike, next(iter(gone)) if len(new) == len(gone) == 1 else None)


class _Reader:
    def __init__(
        self,
        plan: Plan,
        files: OldFiles,
        notify: Notify,
        stored: Mapping[str, dict[str, Any]],
        variables: dict[str, str],
    ) -> None:
        self._plan, self._files, self._notify, self._stored = plan, files, notify, stored
        self._mistakes = Mistakes()
        self._lacking: dict[str, set[str]] = {}  # By suite, the ids of the cases that are new.
        self._removed: dict[str, tuple[str, ...]] = {}  # And of those that are gone.
        self._listed: dict[str, set[str]] = {}  # By suite, today's targets that it ran on.
        guard, script = files.guard()
        pool, here = workers.current(), Path.cwd()
        cwd = files.of(here) or here
        cwd.mkdir(parents=True, exist_ok=True)
        # A program that calls the Python API may have put the app on its own path.
        moved = (old for each in sys.path if (old := files.translated(each)) != each)
        pool.runtimes[files.top] = replace(
            pool.runtime,
            cwd=str(cwd),
            front=() if pool.runtime.python else tuple(moved),
            env=(*pool.runtime.env, *(variables | guard).items()),
            setup=(str(script), *pool.runtime.setup),
        )
        # What is wrong with the old checks, judges or thresholds is of no account.
        evalfile = plan.evalfile and files.of(plan.root / plan.evalfile.name)
        is_there = bool(evalfile and evalfile.is_file())
        if plan.evalfile and (not evalfile or files.is_shared(plan.evalfile.resolve())):
            problem = (
                f"--against: git ignores {shown_path(plan.evalfile)}, so it has no old version"
            )
            raise UsageError(problem, hint=f"commit it; or {WAY_OUT}")
        try:
            written, origin = sources.read_evalfile(evalfile if is_there else None, Mistakes())
        except UsageError as error:
            raise self._cannot_start(error) from None
        if plan.evalfile and not is_there:
            notify(f"the old version has no {shown_path(plan.evalfile)}, so every case is added")
        self._written: Map = self._translated(written)
        self._origin = Origin(origin.folder, "file", self._mistakes)
        self._target_reader = TargetReader(self._written, self._origin)
        self._today = sources.read_evalfile(plan.evalfile, Mistakes())[0]

    def read(self, revision: str, calling: bool) -> OldVersion:
        plan = self._plan
        refuse_built(plan, self._files)
        try:
            named = dict(self._targets())
            self._mistakes.raise_any()
            renamed = self._renamed_suites(named)
            suites = {
                suite.name: self._suite(suite, document, named)
                for suite in plan.suites
                if suite.cases
                and (document := self._old_document(renamed.get(suite.name, suite.name)))
            }
            self._mistakes.raise_any()
        except UsageError as error:
            raise self._cannot_start(error) from None
        self._mistakes.extend(unset_in(named.values(), self._target_reader) if calling else ())
        for app in apps_among(named.values()):
            if why := doubt_about(app, self._files):
                today = plan.targets.get(app.name)
                self._mistakes.add(
                    f"--against: '{app.name}' {why}", today.place if today else None, WAY_OUT
                )
        try:
            self._mistakes.raise_any()
        except UsageError as error:
            raise UsageError(map(self._shown, error.mistakes)) from None
        lacking, listed = self._lacking, self._listed

        def added(suite: str, target: str, case_id: str) -> bool:
            return target not in listed.get(suite, ()) or case_id in lacking[suite]

        judges = {name for spec in named.values() for name in judges_of(spec)}
        return OldVersion(
            source=revision,
            identity=self._files.commit,
            targets={name: replace(self._apart(s), name=name) for name, s in named.items()},
            suites=suites,
            judges={self._judge_name(name): self._target_reader.judges[name] for name in judges},
            added=added,
            removed=self._removed,
        )

    def _targets(self) -> Iterator[tuple[str, TargetSpec]]:
        """By today's names. One that the command line adds is the same, under the old prompts."""
        target_reader, selection = self._target_reader, self._plan.selection
        new, gone = self._renames("targets")
        gone = {name: written for name, written in gone.items() if name in target_reader.names}
        for name, today in self._plan.targets.items():
            if name in target_reader.names:
                yield name, _observed_like(target_reader.declared(name), today)
            elif today.place is None or name in (*selection.models, *selection.combos):
                if not apps_among([today]):
                    yield name, today
            elif then := _former_name(name, new, gone):
                self._notify(f"{name} is compared with the old version's {then}")
                yield name, _observed_like(target_reader.declared(then), today)
            elif self._written.place.file:
                self._notify(f"the old version has no target {name}, so its cases are added")

    def _renames(self, key: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """The targets or suites that only today's evalfile has, and only the old one."""
        now, then = (
            dict(found) if isinstance(found := each.get(key), Map) else {}
            for each in (self._today, self._written)
        )
        return (
            {name: each for name, each in now.items() if name not in then},
            {name: each for name, each in then.items() if name not in now},
        )

    def _renamed_suites(self, targets: dict[str, TargetSpec]) -> dict[str, str]:
        """A new suite was the one, of those that are gone, that had most of its inputs."""
        new, gone = self._renames("suites")
        inputs = {name: self._old_inputs(name, targets) for name in gone}
        renamed = {}
        for suite in self._plan.suites:
            if gone and suite.name in new and suite.cases:
                asked = {case.input_hash for case in suite.cases}
                shared = {name: len(asked.intersection(inputs[name].values())) for name in gone}
                if shared[then := max(shared, key=shared.__getitem__)]:
                    self._notify(f"{suite.name} is compared with the old version's suite {then}")
                    renamed[suite.name] = then
        if all(suite.cases for suite in self._plan.suites if suite.name in new):
            self._removed |= {n: tuple(inputs[n]) for n in gone if n not in renamed.values()}
        return renamed

    def _old_inputs(self, suite: str, targets: dict[str, TargetSpec]) -> dict[str, str]:
        """By id. A suite that is gone may well be broken, and that stops nothing."""
        target_reader = self._target_reader
        with suppress(UsageError):
            if (document := self._old_document(suite)) and "cases" in document.written:
                _, columns = self._variables(targets)
                asking_keys = _asking_keys(document, document.origin.mistakes)
                asker = _Asker(
                    asking_keys, target_reader, target_reader.fingerprints, document.origin, columns
                )
                rows = CaseReader(document.written, document.origin, asker.wanted - {ANY_VARIABLE})
                return {case.id: case.input_hash for case in map(asker.make, rows, count())}
        return {}

    def _apart(self, spec: TargetSpec) -> TargetSpec:
        """An app is another at another commit, even with the same settings and main file."""
        if combo := spec.combo:
            members, fuser = tuple(map(self._apart, combo.members)), combo.fuser
            accept = tuple(map(self._with_old_judges, combo.accept))
            fuser = fuser and self._apart(fuser)
            combo = replace(combo, members=members, fuser=fuser, accept=accept)
        elif not apps_among([spec]) and not any(
            p and p.function for p in (spec.system, spec.prompt)
        ):
            return spec
        return replace(spec, combo=combo, fingerprint=digest(spec.fingerprint, self._files.commit))

    def _with_old_judges(self, check: CheckSpec) -> CheckSpec:
        children = tuple(map(self._with_old_judges, check.children))
        return replace(check, judges=tuple(map(self._judge_name, check.judges)), children=children)

    def _judge_name(self, name: str) -> str:
        return f"{name}@{self._files.commit[:7]}"

    def _old_document(self, name: str) -> SuiteDocument | None:
        declared = self._written.get("suites")
        if isinstance(declared, Map) and name in declared:
            origin = Origin(self._origin.folder, "file", Mistakes())
            document = sources.declared_suite(declared, name, origin)
            return document and SuiteDocument(self._translated(document.written), document.origin)
        today = self._todays_document(name)
        file = Path(today.written.place.file)
        if file == self._plan.evalfile:
            return None
        # A suite that the command line names: built in, stored, or a file that may have a past.
        if name in sources.builtin_names() or not (old := file.is_file() and self._files.of(file)):
            return today
        return sources.suite_in_file(old, None, Mistakes()) if old.is_file() else None

    def _todays_document(self, name: str) -> SuiteDocument:
        """Anew, as reading a suite alters it."""
        written, origin = sources.read_evalfile(self._plan.evalfile, Mistakes())
        selection = Selection(suites=self._plan.selection.suites)
        document = choose_suites(written, origin, selection, self._stored)[0][name]()
        assert document
        return document

    def _suite(
        self, today: Suite, document: SuiteDocument, targets: dict[str, TargetSpec]
    ) -> Suite:
        written = document.written
        if written.faulty.intersection(_ASKING_KEYS):
            document.origin.mistakes.raise_any()
        asking_keys = _asking_keys(document, self._mistakes)
        tools = read_tools(asking_keys, self._mistakes)
        self._mistakes.raise_any()
        names = {name for name, _ in entries(written, "targets")}
        self._listed[today.name] = {
            name
            for name, old in targets.items()
            if not names or old.name in names or old.name not in self._target_reader.names
        }
        return replace(
            today,
            cases=self._cases(today, document, asking_keys, targets),
            tools=tools,
            params=bare(asking_keys.get("params", {})),
            max_steps=int(asking_keys.get("max_steps", 8)),
            fingerprint=digest(today.fingerprint, self._files.commit),
        )

    def _cases(
        self,
        today: Suite,
        document: SuiteDocument,
        asking_keys: Map,
        targets: dict[str, TargetSpec],
    ) -> Spool:
        """Today's cases under the old prompts.

        An old case lends the variables that today's has lost, and its recorded answers.
        """
        target_reader, slips = self._target_reader, Mistakes()
        read, columns = self._variables(targets)
        now = self._todays_document(today.name)
        old_asker, asker = (
            _Asker(
                asking_keys,
                target_reader,
                target_reader.fingerprints,
                Origin(at.folder, at.trust, slips),
                columns,
            )
            for at in (document.origin, now.origin)
        )
        slips.raise_any()
        wanted = old_asker.wanted.union(read, *(case.vars for case in today.cases))
        wanted -= {ANY_VARIABLE}
        olds, numbers, by_input = Spool(), dict[str, int](), dict[str, int]()
        if "cases" in document.written:
            for entry in CaseReader(document.written, document.origin, wanted):
                olds.append(case := old_asker.make(entry, len(olds)))
                numbers[case.id] = by_input[case.input_hash] = case.position
        unmatched = {number: case_id for case_id, number in numbers.items()}

        @cache
        def ids_today() -> set[str]:
            again = self._todays_document(today.name)
            namer = _Asker(
                asking_keys, target_reader, target_reader.fingerprints, again.origin, columns
            )
            rows = CaseReader(again.written, again.origin, wanted)
            return {case.id for case in map(namer.make, rows, count())}

        def by_id(case: Case) -> Case | None:
            return olds[numbers[case.id]] if case.id in numbers else None

        def renamed(case: Case) -> Case | None:
            """A new case may well share its input with one that is still there."""
            old = olds[by_input[case.input_hash]] if case.input_hash in by_input else None
            return old if old and old.id not in ids_today() else None

        def lent(case: Case, old: Case | None) -> dict[str, Any]:
            theirs = old.vars if old else {}
            return theirs | case.vars | {name: theirs[name] for name in columns & theirs.keys()}

        positions = count(0, 1 + len(STYLES) * ("inject" in now.written))
        rows = zip(positions, CaseReader(now.written, now.origin, wanted), strict=False)
        cases, lacking = Spool(), self._lacking.setdefault(today.name, set())
        for case in today.cases:
            if case.planted:  # No gate compares it.
                cases.append(case)
                continue
            entry = next(entry for position, entry in rows if position == case.position)
            old = by_id(case) or renamed(case)
            keys, before = {**entry.keys, "vars": lent(case, old)}, slips.count
            made = asker.make(replace(entry, keys=keys), case.position)
            # An input, and an id that is made from it, go by the variables that the prompt reads.
            old = old or by_id(made) or renamed(made)
            unmatched.pop(old.position if old else -1, None)
            if old is None or slips.count > before:
                lacking.add(case.id)
            old_rows = chain(old.later if old else (), repeat(old))
            later = tuple(
                _asked_as(row, asked, lent(row, next(old_rows)))
                for row, asked in zip(case.later, made.later, strict=False)
            )
            cases.append(replace(_asked_as(case, made, lent(case, old)), later=later))
        if len(today.cases) == today.total:
            gone = (each for each in unmatched.values() if each not in today.skipped_cases)
            self._removed[today.name] = tuple(gone)
        return cases

    def _variables(self, targets: dict[str, TargetSpec]) -> tuple[set[str], frozenset[str]]:
        """Those that the targets read, and those of them that hold recorded answers."""
        read = [
            (name, part.provider == "recorded")
            for spec in targets.values()
            for part in family(spec)
            for template in self._target_reader.needs(part).templates
            for name in template.names
        ]
        return {name for name, _ in read}, frozenset(name for name, is_one in read if is_one)

    def _translated(self, node: Any) -> Any:
        if isinstance(node, dict | list):
            for key in node if isinstance(node, dict) else range(len(node)):
                if key != "cases":
                    node[key] = self._translated(node[key])
        elif isinstance(node, str) and str(self._files.today) in node:
            return self._files.translated(node)
        return node

    def _shown(self, mistake: Mistake) -> Mistake:
        """The old files will be gone by the time that it is printed."""
        if not (mistake.place and Path(mistake.place.file).is_relative_to(self._files.top)):
            return replace(mistake, message=self._files.shown(mistake.message))
        message = self._files.shown(f"{mistake.message} ({mistake.place})")
        return Mistake(message, None, self._files.shown(mistake.hint))

    def _cannot_start(self, error: UsageError) -> Exception:
        first = self._shown(error.mistakes[0])
        for built in self._files.built:
            if re.search(
                rf"\b{re.escape(built.name.partition('.')[0] or built.name)}\b", first.message
            ):
                why = f"it may need {shown_path(built)}, which is built from today's code"
                return UsageError(f"--against: {first.message}; {why}", hint=WAY_OUT)
        return RunFailed(f"error: the old version cannot start: {first.message}")
