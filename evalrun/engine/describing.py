"""What a run keeps of its plan, and whether a later plan is still the same one."""

from collections.abc import Iterable, Iterator
from itertools import repeat

from msgspec.structs import replace

from evalrun.checks import votes_on
from evalrun.checks.registry import are_plain, expected_classes
from evalrun.core.git import head_commit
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
from evalrun.store.runs import new_run_id, timestamp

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
        git_commit=head_commit(plan.root),
        version=__version__,
        against_identity=plan.old.identity if plan.old else "",
    )


def stored_cases(suite: Suite) -> Iterator[tuple[CaseInfo, CaseInput]]:
    no_traits = suite.answer_columns | {"id", "name", "tags", "input"}
    return map(_stored_case, suite.cases, repeat(no_traits))


def _stored_case(case: Case, no_traits: frozenset[str]) -> tuple[CaseInfo, CaseInput]:
    info = CaseInfo(
        case.id,
        case.position,
        case.input_hash,
        case.grading_hash,
        case.name,
        case.tags,
        place=case.place,
    )
    traits = {}
    for name, value in case.vars.items():
        if name not in no_traits and (
            len(value) <= _LONGEST_TRAIT if type(value) is str else isinstance(value, (int, float))
        ):
            traits[name] = value
    asked = CaseInput(
        messages=case.messages,
        vars={} if case.messages else case.vars,
        traits=traits,
        extract=case.extract,
    )
    if case.known_failure or case.planted:
        info = replace(info, known_failure=case.known_failure, planted=case.planted)
    if case.user or case.turns or not are_plain(case.checks):
        return _with_checks(info, case), replace(asked, votes_on=votes_on(case), user=case.user)
    return info, asked


def _with_checks(info: CaseInfo, case: Case) -> CaseInfo:
    specs = every_check(case.checks, case.turns)
    inner, classes = walk(specs), expected_classes(specs)
    return replace(
        info,
        check_names=tuple(dict.fromkeys([spec.name for spec in inner if spec.name])),
        judged=bool(case.user or [spec for spec in inner if spec.judges]),
        classes=classes,
        beyond_class=bool(classes) and _is_beyond_class(specs),
    )


def _is_beyond_class(specs: Iterable[CheckSpec]) -> bool:
    return any(
        _is_beyond_class(spec.children) if spec.kind == "all" else not expected_classes([spec])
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
        asking_hash=suite.asking_hash,
        setup_hash=suite.setup_hash,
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
