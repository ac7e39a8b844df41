"""What a run keeps of its plan, and whether a later plan is still the same one."""

import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from evalrun.checks import votes_on
from evalrun.checks.registry import expected_classes
from evalrun.core.codec import digest
from evalrun.core.errors import Mistake
from evalrun.core.plan import (
    Case,
    CheckSpec,
    Plan,
    Suite,
    TargetSpec,
    every_check,
    walk,
)
from evalrun.core.results import CaseInfo, CaseInput, Run, SuiteInfo, TargetInfo
from evalrun.core.version import __version__
from evalrun.store import StoredRun
from evalrun.store.runs import new_run_id, timestamp

_RUN_AGAIN = "make a new run; with --cache it pays only for what is new"
_REGRADE = "bring it up to date with `evalrun regrade`, which calls no target, and gate that run"

_LONGEST_TRAIT = 60


def new_run(plan: Plan) -> Run:
    selection = plan.selection
    if isinstance(selection.outputs, dict):  # The results hold these.
        selection = replace(selection, outputs=None)
    return Run(
        id=new_run_id(),
        status="queued",
        started=timestamp(),
        suites=tuple(map(_suite_info, plan.suites)),
        targets=tuple(map(_target_info, plan.targets.values())),
        judges=tuple(map(_target_info, plan.judges.values())),
        selection=selection,
        evalfile=str(plan.evalfile or ""),
        git_commit=_git_commit(plan.root),
        version=__version__,
        against_identity=plan.old.identity if plan.old else "",
    )


def stored_cases(suite: Suite) -> Iterator[tuple[CaseInfo, CaseInput]]:
    no_traits = suite.answer_columns | {"id", "name", "tags", "input"}
    return (_stored_case(case, no_traits) for case in suite.cases)


def _stored_case(case: Case, no_traits: frozenset[str]) -> tuple[CaseInfo, CaseInput]:
    specs, names, judged = every_check(case.checks, case.turns), {}, bool(case.user)
    for spec in walk(specs):
        judged = judged or bool(spec.judges)
        if spec.name:
            names[spec.name] = True
    classes = tuple(expected_classes(specs))
    info = CaseInfo(
        case.id,
        case.position,
        case.input_hash,
        case.grading_hash,
        case.name,
        case.tags,
        tuple(names),
        case.place,
        case.known_failure,
        judged=judged,
        classes=classes,
        planted=case.planted,
        beyond_class=bool(classes) and _is_beyond_class(specs),
    )
    variables = {} if case.messages else case.vars
    traits = {
        name: value
        for name, value in case.vars.items()
        if name not in no_traits
        and (len(value) <= _LONGEST_TRAIT if type(value) is str else isinstance(value, int | float))
    }
    return info, CaseInput(
        messages=case.messages,
        vars=variables,
        traits=traits,
        extract=case.extract,
        votes_on=votes_on(case),
        user=case.user,
    )


def _is_beyond_class(specs: Iterable[CheckSpec]) -> bool:
    return any(
        _is_beyond_class(spec.children) if spec.kind == "all" else not any(expected_classes([spec]))
        for spec in specs
        if spec.gate
    )


def differences(before: Run, now: Run) -> Iterator[str]:
    """Why results of the two could not be mixed, in words."""
    for kind, then, today in (
        ("suite", _active(before.suites), _active(now.suites)),
        ("target", _fingerprints(before.targets), _fingerprints(now.targets)),
        ("judge", _fingerprints(before.judges), _fingerprints(now.judges)),
    ):
        for name in then | today:
            if name not in today or name not in then:
                yield f"{kind} '{name}' is in only one of them"
            elif then[name] != today[name]:
                what = "cases, prompt, checks or targets" if kind == "suite" else "settings or code"
                yield f"{kind} '{name}' has other {what}"
    if len({before.against_identity, now.against_identity} - {""}) > 1:
        yield "it was compared with another old version"


def unchanged_part(plan: Plan, run: Run) -> Plan:
    """The plan cut down to what would be asked today exactly as `run` asked it."""
    targets = _fingerprints(run.targets)
    same = {n: spec for n, spec in plan.targets.items() if targets.get(n) == spec.fingerprint}
    ran = {suite.name: suite for suite in run.suites if not suite.skipped}
    suites = tuple(
        replace(suite, targets=tuple(t for t in suite.targets if t in same and t in then.targets))
        for suite in plan.suites
        if (then := ran.get(suite.name))
        and (then.fingerprint, then.repeats) == (suite.fingerprint, suite.repeats)
    )
    return replace(plan, targets=same, suites=suites)


def _active(suites: Iterable[SuiteInfo]) -> dict[str, object]:
    return {s.name: (s.fingerprint, s.repeats, s.cases, s.targets) for s in suites if not s.skipped}


def _fingerprints(targets: Iterable[TargetInfo]) -> dict[str, object]:
    return {target.name: target.fingerprint for target in targets}


def _suite_info(suite: Suite) -> SuiteInfo:
    return SuiteInfo(
        name=suite.name,
        targets=suite.targets,
        cases=len(suite.cases),
        total=suite.total,
        repeats=suite.repeats,
        filtered_targets=suite.filtered_targets,
        skipped=suite.skipped,
        skipped_cases=suite.skipped_cases,
        title=suite.title,
        fingerprint=suite.fingerprint,
        asking=suite.asking,
        setup=suite.setup,
    )


def _target_info(spec: TargetSpec) -> TargetInfo:
    return TargetInfo(
        name=spec.name,
        provider=spec.provider,
        model=spec.model,
        settings=spec.declared,
        fingerprint=spec.fingerprint,
        deterministic=spec.deterministic,
        matrix=spec.matrix,
        factors=spec.factors,
        members=tuple(member.name for member in spec.combo.members) if spec.combo else (),
    )


def _git_commit(folder: Path) -> str:
    if not any((parent / ".git").exists() for parent in (folder, *folder.parents)):
        return ""
    try:
        asked = subprocess.run(
            ["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, timeout=5, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return asked.stdout.decode().strip()


def gaps(plan: Plan, stored: StoredRun) -> Iterator[Mistake]:
    """Why today's gates on this run would not be a verdict on today's cases and checks."""
    run = stored.run
    ran = {suite.name: suite for suite in run.suites}
    compare_grading = _judges_compare(plan, run)
    for suite in plan.suites:
        then = ran.get(suite.name)
        found: tuple[str, str] | None = None
        if then is None or (then.skipped and then.targets and not run.selection.changed):
            if suite.cases or (then is None and not run.selection.suites):
                found = "is not in it", _RUN_AGAIN
        elif not suite.skipped:
            found = _gap(suite, then, stored, compare_grading)
        if found:
            message = f"run {run.id} is out of date: suite '{suite.name}' {found[0]}"
            yield Mistake(message, hint=found[1])
    for name in [name for name, then in ran.items() if then.cases]:
        if not any(suite.name == name and suite.cases for suite in plan.suites):
            message = f"run {run.id} is out of date: the cases of suite '{name}' are gone"
            yield Mistake(message, hint=_REGRADE)


def asked_otherwise(plan: Plan, stored: StoredRun) -> Iterator[str]:
    """Why the suites and targets might answer differently today, in words."""
    run = stored.run
    ran = {suite.name: suite for suite in run.suites if suite.cases}
    for suite in plan.suites:
        if suite.cases and suite.name in ran and not asks_alike(suite, ran[suite.name], stored):
            yield f"the prompt, tools or parameters of suite '{suite.name}' have changed"
    for then in run.targets:
        now = plan.targets.get(then.name)
        if not now or now.fingerprint == then.fingerprint or then.name == "outputs":
            continue
        if now.declared != then.settings or not _lacks_variables(now):
            yield f"the settings or code of target '{then.name}' have changed"


def asks_alike(suite: Suite, then: SuiteInfo, stored: StoredRun) -> bool:
    """Whether the cases that the run shares with the suite would be asked today as they were."""
    if suite.asking == then.asking:
        return True
    if suite.setup != then.setup:
        return False
    before = {
        info.id: (info.input_hash, digest(asked.messages))
        for info, asked in stored.cases(suite.name)
    }
    for case in suite.cases:
        own, messages = before.get(case.id, ("", ""))
        if own == case.input_hash and messages != digest(case.messages):
            return False
    return True


def _lacks_variables(spec: TargetSpec) -> bool:
    """Gating needs no keys, so a ${VAR} may be unset, and then stays as written."""
    inner = [*spec.combo.members, spec.combo.fuser] if spec.combo else []
    own = str((spec.model, spec.version, spec.settings, spec.params))
    is_unset = "${" in own and "${" in str(spec.declared)
    return is_unset or any(_lacks_variables(member) for member in inner if member)


def _gap(
    suite: Suite, then: SuiteInfo, stored: StoredRun, compare_grading: bool
) -> tuple[str, str] | None:
    if added := [t for t in suite.targets if t not in (*then.targets, *then.filtered_targets)]:
        return f"now also runs on '{added[0]}'", _RUN_AGAIN
    if then.skipped or suite.fingerprint == then.fingerprint:
        return None
    if suite.repeats > then.repeats:
        return "has more repeats now", _RUN_AGAIN
    old = (info for info, _ in stored.cases(suite.name))
    regraded = "" if len(suite.cases) == then.cases else "has fewer cases now"
    for case in suite.cases:
        info = next(old, None)
        if info is None or info.id != case.id:
            position = stored.find_case(suite.name, case.id)
            info = (
                None if position is None else stored.row(suite.name, then.targets[0], position).case
            )
        if info is None or info.input_hash != case.input_hash:
            return f"has a new or edited case, '{case.id}'", _RUN_AGAIN
        if info.tags != case.tags or (compare_grading and info.grading_hash != case.grading_hash):
            regraded = f"has other checks, judges or tags for '{case.id}'"
    return (regraded, _REGRADE) if regraded else None


def _judges_compare(plan: Plan, run: Run) -> bool:
    """False when a judge is declared as it was, and yet differs: its ${VAR}s are not set here."""
    return not any(
        (now := plan.judges.get(then.name))
        and "${" in str(now.declared)
        and now.declared == then.settings
        and now.fingerprint != then.fingerprint
        for then in run.judges
    )
