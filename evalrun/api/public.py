"""`check`, `run`, `diff` and their kin, for programs. Arguments are named as the flags are."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import Any, Unpack

from evalrun.analysis.records import Pair, Report, Scorecard
from evalrun.api import baselines, gating, history, running
from evalrun.api.baselines import SavedBaseline
from evalrun.api.workspace import Location, Workspace, run_blocking
from evalrun.core.options import RunOptions
from evalrun.core.results import Result
from evalrun.engine.session import Unobserved
from evalrun.store import RunEntry


async def check_async(
    evalfile: Location | None = None,
    *,
    db: Location | None = None,
    baseline: str | None = None,
    against: str | None = None,
    early_stop: bool = False,
    run: str | None = None,
    **options: Unpack[RunOptions],
) -> Report:
    """Run, store and gate; with `run`, gate that stored run. A failed gate raises nothing."""
    with Workspace(evalfile, db) as workspace:
        report, _ = await gating.check(
            workspace,
            options,
            Unobserved(),
            baseline=baseline,
            against=against,
            early_stop=early_stop,
            run=run,
        )
    return report


def check(
    evalfile: Location | None = None,
    *,
    db: Location | None = None,
    baseline: str | None = None,
    against: str | None = None,
    early_stop: bool = False,
    run: str | None = None,
    **options: Unpack[RunOptions],
) -> Report:
    """Run, store and gate; with `run`, gate that stored run. A failed gate raises nothing."""
    return run_blocking(
        check_async(
            evalfile,
            db=db,
            baseline=baseline,
            against=against,
            early_stop=early_stop,
            run=run,
            **options,
        )
    )


async def run_async(
    evalfile: Location | None = None, *, db: Location | None = None, **options: Unpack[RunOptions]
) -> Report:
    """Run and store, with no gates."""
    with Workspace(evalfile, db) as workspace:
        report, _ = await running.run(workspace, options, Unobserved())
    return report


def run(
    evalfile: Location | None = None, *, db: Location | None = None, **options: Unpack[RunOptions]
) -> Report:
    """Run and store, with no gates."""
    return run_blocking(run_async(evalfile, db=db, **options))


def diff(
    a: str | Report,
    b: str | Report,
    *,
    evalfile: Location | None = None,
    db: Location | None = None,
) -> tuple[Pair, ...]:
    """Compare two runs case by case."""
    with Workspace(evalfile, db) as workspace:
        return history.diff(workspace, _ref(a), _ref(b))[0]


async def diff_async(
    a: str | Report,
    b: str | Report,
    *,
    evalfile: Location | None = None,
    db: Location | None = None,
) -> tuple[Pair, ...]:
    """Compare two runs case by case."""
    import asyncio

    return await asyncio.to_thread(diff, a, b, evalfile=evalfile, db=db)


def save_baseline(
    evalfile: Location | None = None,
    *,
    db: Location | None = None,
    run: str | None = None,
    output: Location | None = None,
    asks: int | None = None,
    **options: Unpack[RunOptions],
) -> SavedBaseline:
    """Write the baseline file, unless some case is left `unfinished`."""
    return _saved(evalfile, db, options, run=run, output=output, asks=asks)


def update_baseline(
    evalfile: Location | None = None,
    *,
    db: Location | None = None,
    output: Location | None = None,
    asks: int | None = None,
    **options: Unpack[RunOptions],
) -> SavedBaseline:
    """Ask only the cases that are added, edited or regraded, and drop those that are gone."""
    return _saved(evalfile, db, options, output=output, asks=asks, command="update")


def accept_baseline(
    evalfile: Location | None = None,
    *,
    db: Location | None = None,
    output: Location | None = None,
    asks: int | None = None,
    **options: Unpack[RunOptions],
) -> SavedBaseline:
    """Record how the `cases` do now, as an intended regression."""
    return _saved(evalfile, db, options, output=output, asks=asks, command="accept")


def _saved(
    evalfile: Location | None, db: Location | None, options: RunOptions, **how: Any
) -> SavedBaseline:
    with Workspace(evalfile, db) as workspace:
        return run_blocking(baselines.save_baseline(workspace, options, Unobserved(), **how))[0]


def list_runs(
    *,
    suite: str | None = None,
    status: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: int | None = history.RECENT_RUNS,
    evalfile: Location | None = None,
    db: Location | None = None,
) -> list[RunEntry]:
    """Stored runs, newest first."""
    with Workspace(evalfile, db) as workspace:
        statuses = [status] if status else []
        found = workspace.store.list_runs(suite=suite, statuses=statuses, since=since, until=until)
        return list(islice(found, limit))


def get_run(ref: str, *, evalfile: Location | None = None, db: Location | None = None) -> Report:
    """A stored run's report; while it runs, its scores so far."""
    with Workspace(evalfile, db) as workspace:
        return history.report_of(workspace.find_run(ref))


def results(
    ref: str | Report,
    *,
    suite: str | None = None,
    target: str | None = None,
    status: str | None = None,
    check: str | None = None,
    evalfile: Location | None = None,
    db: Location | None = None,
) -> Iterator[Result]:
    """A run's results in case order, read as they are asked for."""
    with Workspace(evalfile, db) as workspace:
        stored, statuses = workspace.find_run(_ref(ref)), [status] if status else []
        found = history.results(stored, suite=suite, target=target, statuses=statuses, check=check)
        for _, result in found:
            yield result


def scorecard(
    refs: Sequence[str | Report] = (),
    *,
    evalfile: Location | None = None,
    db: Location | None = None,
) -> Scorecard:
    """Several runs pooled; by default, the newest of each suite and target."""
    with Workspace(evalfile, db) as workspace:
        return history.scorecard(workspace, [*map(_ref, [refs] if isinstance(refs, str) else refs)])


def cancel(ref: str, *, evalfile: Location | None = None, db: Location | None = None) -> RunEntry:
    """Stop a run of any thread or process, keeping its results."""
    with Workspace(evalfile, db) as workspace:
        return history.cancel(workspace, ref)


def _ref(run: str | Report) -> str:
    return run if isinstance(run, str) else run.run.id
