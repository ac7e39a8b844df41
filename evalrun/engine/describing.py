"""What a run keeps of its plan, and whether a later plan is still the same one."""

import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from evalrun.core.plan import Case, Plan, Suite, TargetSpec, all_checks
from evalrun.core.results import CaseInfo, CaseInput, Run, SuiteInfo, TargetInfo
from evalrun.core.version import __version__
from evalrun.store.runs import new_run_id, timestamp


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
    )


def stored_case(case: Case) -> tuple[CaseInfo, CaseInput]:
    names = tuple(dict.fromkeys(spec.name for spec in all_checks(case) if spec.name))
    info = CaseInfo(
        case.id,
        case.position,
        case.input_hash,
        case.grading_hash,
        case.name,
        case.tags,
        names,
        case.place,
    )
    variables = {} if case.messages else case.vars
    return info, CaseInput(messages=case.messages, vars=variables, extract=case.extract)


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
        title=suite.title,
        fingerprint=suite.fingerprint,
        asking=suite.asking,
    )


def _target_info(spec: TargetSpec) -> TargetInfo:
    return TargetInfo(
        name=spec.name,
        provider=spec.provider,
        model=spec.model,
        settings=spec.declared,
        fingerprint=spec.fingerprint,
        deterministic=spec.deterministic,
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
