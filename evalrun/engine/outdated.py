"""What today's evalfile asks for that a stored run does not hold."""

from collections.abc import Iterator

from evalrun.core.errors import Mistake
from evalrun.core.plan import Plan, Suite
from evalrun.core.results import Run, SuiteInfo
from evalrun.store import StoredRun

_RUN_AGAIN = "make a new run; with --cache it pays only for what is new"
_REGRADE = "bring it up to date with `evalrun regrade`, which calls no target, and gate that run"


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


def asked_otherwise(plan: Plan, run: Run) -> Iterator[str]:
    """The suites and targets that might answer differently today."""
    asking = {suite.name: suite.asking for suite in plan.suites if suite.cases}
    for suite in run.suites:
        if suite.cases and asking.get(suite.name, suite.asking) != suite.asking:
            yield f"suite '{suite.name}'"
    for then in run.targets:
        now = plan.targets.get(then.name)
        if now and now.fingerprint != then.fingerprint and then.name != "outputs":
            yield f"target '{then.name}'"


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
