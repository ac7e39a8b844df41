"""`baseline save`, `update` and `accept`: the runs that write the baseline file."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path

from msgspec.structs import asdict, replace

from evalrun.analysis.records import MOST_CASES_LISTED, Forecast, Regression, Report
from evalrun.analysis.scores import summarize
from evalrun.analysis.selecting import left_out
from evalrun.api.gating import ask_stored, stored_with_plan
from evalrun.api.running import launch, plan_for
from evalrun.api.workspace import Location, Workspace
from evalrun.checks.injection import names_variant
from evalrun.core.baselines import Baseline
from evalrun.core.calls import Record
from evalrun.core.errors import Mistake, UsageError, shown_path
from evalrun.core.files import merge_by_union, require_writable
from evalrun.core.options import RunOptions, require_type
from evalrun.core.plan import Case, Plan, Suite
from evalrun.core.text import some
from evalrun.engine import passes
from evalrun.engine.describing import new_run
from evalrun.engine.evidence import buy_evidence
from evalrun.engine.forecast import forecast
from evalrun.engine.session import Observer
from evalrun.gates import baselines
from evalrun.gates.rules import RULES
from evalrun.store import StoredRun, baseline_file

DEFAULT_BASELINE = "evalrun.baseline.json"
MOST_ASKS = 200
_PLAINLY_BROKEN = 10  # So many first asks without a pass are not worth repeating.


class Worsened(Regression, frozen=True, kw_only=True):
    suite: str
    target: str


class SavedBaseline(Record, frozen=True, kw_only=True):
    report: Report
    file: str
    unfinished: int  # Cases without all their grades. With any, nothing was written.
    # Of the cases that were asked: those that always passed, sometimes, and never.
    stable: int = 0
    flaky: int = 0
    failing: int = 0
    declared: bool = True  # Whether the evalfile names this file, so that `check` uses it.
    worse: tuple[Worsened, ...] = ()  # Than the file had them.
    dropped: int = 0  # Lines of cases that the evalfile no longer has.
    attributes: str = ""  # The .gitattributes that was edited, so that branches merge.


async def save_baseline(
    workspace: Workspace,
    options: RunOptions,
    observer: Observer,
    *,
    run: str | None = None,
    output: Location | None = None,
    asks: int | None = None,
    command: str = "save",
) -> tuple[SavedBaseline, StoredRun | None]:
    """`update` asks only what the file lacks. `accept` is `save` of the cases named."""
    stored = None
    if run is not None:
        stored, whole = stored_with_plan(workspace, run, options, observer, gating=False)
        baselines.require_whole(stored)  # Before anything is paid.
    else:
        whole = plan_for(workspace, options)
    path, old, plan = _prepared(whole, options, output, asks, command)
    require_writable(path)
    saved = SavedBaseline(
        report=Report(run=new_run(plan), verdict="pass", scores=()),
        file=shown_path(path),
        unfinished=0,
        declared=plan.baseline is not None and plan.baseline.resolve() == path.resolve(),
    )
    if stored:
        wanted = baselines.Depth(stored.run, asks).wanted
        stored = await ask_stored(workspace, stored, plan, options, observer, wanted)
    elif any(suite.cases for suite in plan.suites):
        stored = await _ask(workspace, plan, options, observer, asks, command)
    new = Baseline(cases={})
    if stored:
        unfinished = baselines.Depth(stored.run, asks).unfinished(stored)
        saved = replace(saved, report=summarize(stored), unfinished=unfinished)
        if unfinished:
            return saved, stored
        new = baselines.from_run(stored, settled=True, means=_means(plan))
    if old and command == "update":
        new = _only_outdated(old, new, _means(plan))
    keep = _keeping(whole)
    merged = baselines.merged(old, new, keep)
    found = islice(baselines.worse(old, new, merged), MOST_CASES_LISTED) if old else ()
    worse = tuple(Worsened(suite=s, target=t, **asdict(each)) for s, t, each in found)
    if command != "accept":
        idle = (
            key
            for key in new.cases
            if not any(
                c.passed and not names_variant(name) for name, c in merged.cases[key].items()
            )
        )
        _refuse_idle(idle, worse)
    baseline_file.write(path, merged)
    attributes = merge_by_union(path)
    kinds = Counter(
        "stable" if case.passed == case.asked else "flaky" if case.passed else "failing"
        for part in new.cases.values()
        for case in part.values()
    )
    before = old.cases if old else {}
    dropped = sum(
        c not in merged.cases.get(key, ()) for key, cases in before.items() for c in cases
    )
    return replace(
        saved,
        **kinds,
        worse=worse,
        dropped=dropped,
        attributes=shown_path(attributes) if attributes else "",
    ), stored


async def dry_run(
    workspace: Workspace,
    options: RunOptions,
    output: Location | None,
    asks: int | None,
    command: str,
) -> Forecast:
    _, _, plan = _prepared(
        plan_for(workspace, options, calling=False), options, output, asks, command
    )

    def extra(suite: Suite) -> float:
        return max(0, (asks or baselines.depth_for(suite.total)) - suite.repeats)

    return await forecast(plan, None, extra_asks=extra)


def _prepared(
    plan: Plan, options: RunOptions, output: Location | None, asks: int | None, command: str
) -> tuple[Path, Baseline | None, Plan]:
    """The file, what it holds, and the plan of what is to be asked."""
    if options.get("shard"):
        raise UsageError("a shard cannot be a baseline", hint="merge the shards, then use --run")
    require_type("asks", asks, int | None)
    if asks is not None and not 1 <= asks <= MOST_ASKS:
        raise UsageError(f"--asks must be a number, from 1 to {MOST_ASKS}")
    if command == "accept" and not plan.selection.cases:
        raise UsageError("name the cases to accept")
    path = Path(output).absolute() if output else plan.baseline or plan.root / DEFAULT_BASELINE
    old = baseline_file.read(path) if path.exists() or command != "save" else None
    if old and command == "update":
        suites = tuple(_outdated_part(suite, old, _means(plan)) for suite in plan.suites)
        plan = replace(plan, suites=suites)
    return path, old, plan


async def _ask(
    workspace: Workspace,
    plan: Plan,
    options: RunOptions,
    observer: Observer,
    asks: int | None,
    command: str,
) -> StoredRun:
    with launch(workspace, plan, options, origin=f"baseline {command}") as started:
        depth = baselines.Depth(started.run, asks)
        async with started.under_way(observer) as session:
            await passes.ask_all(session)
            whole = {suite.name for suite in plan.suites if len(suite.cases) == suite.total}
            broken = [
                (score.suite, score.target)
                for score in summarize(started.stored).scores
                if command != "accept"
                and score.suite in whole
                and score.total == score.failed >= _PLAINLY_BROKEN
            ]
            if not (session.writer.tally["error"] or broken):
                await buy_evidence(session, lambda: depth.wanted(started.stored))
        started.conclude(summarize(started.stored), gated=False)
    _refuse_idle(broken)
    return workspace.store.get(started.run.id)


def _refuse_idle(keys: Iterable[tuple[str, str]], worse: Sequence[Worsened] = ()) -> None:
    hint = "a baseline of it could never fail; see why with `evalrun results latest`"
    mistakes = []
    for suite, target in keys:
        message = f"nothing was saved, as no case of '{suite}' passes on '{target}'"
        if fell := [each.case for each in worse if (each.suite, each.target) == (suite, target)]:
            message += f"; worse than the baseline has them: {some(fell, len(fell))}"
        mistakes.append(Mistake(message, hint=hint))
    if mistakes:
        raise UsageError(mistakes)


def _means(plan: Plan) -> list[str]:
    return sorted({name for each in plan.thresholds for name in RULES[each.rule].records})


def _is_outdated(
    old: Baseline, key: tuple[str, str], case: str, hashes: tuple[str, str], means: list[str]
) -> bool:
    record = old.cases.get(key, {}).get(case)
    if record is None or (record.input_hash, record.grading_hash) != hashes:
        return True
    unmeasured = bool(means) and all(getattr(record, name) is None for name in means)
    return unmeasured or (*key, case) in old.doubled


def _outdated_part(suite: Suite, old: Baseline, means: list[str]) -> Suite:
    cases: list[Case] = []
    targets = set()
    for case in suite.cases:
        hashes = case.input_hash, case.grading_hash
        due = {
            t for t in suite.targets if _is_outdated(old, (suite.name, t), case.id, hashes, means)
        }
        cases += [case] if due else []
        targets |= due
    if not cases:
        return replace(suite, cases=(), skipped=suite.skipped or "its baseline is up to date")
    return replace(suite, cases=cases, targets=tuple(t for t in suite.targets if t in targets))


def _only_outdated(old: Baseline, new: Baseline, means: list[str]) -> Baseline:
    """A case that one target lacked was put to the others too. Their lines stay as they are."""
    cases = {
        key: baseline_file.collected(
            (case, record)
            for case, record in records.items()
            if _is_outdated(old, key, case, (record.input_hash, record.grading_hash), means)
        )
        for key, records in new.cases.items()
    }
    return replace(new, cases=cases)


def _keeping(plan: Plan) -> Callable[[str, str, str], bool]:
    """Whether a line of the file stays: the evalfile still has its case, or may have."""
    run, suites = new_run(plan), {suite.name: suite for suite in plan.suites}
    ids: dict[str, set[str]] = {}

    def keep(name: str, target: str, case: str) -> bool:
        suite = suites.get(name)
        if suite is None or not suite.cases or target not in suite.targets:
            return left_out(run, name, target)
        if len(suite.cases) < suite.total or case in suite.skipped_cases:
            return True
        if name not in ids:
            ids.clear()
            ids[name] = {each.id for each in suite.cases}
        return case in ids[name]

    return keep
