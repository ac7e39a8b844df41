"""Bringing exported runs into a store: one as it was, or the shards of a run as one."""

from collections.abc import Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path

from msgspec.structs import replace

from evalrun.core.errors import Mistake, Place, UsageError, shown_path
from evalrun.core.results import Run, Spend, share_of
from evalrun.engine.app_files import disagreements, joined
from evalrun.engine.describing import differences
from evalrun.store import RunWriter, Store, export_file
from evalrun.store.runs import new_run_id


def restore(path: Path, db: Path) -> str:
    """Store an exported run as it was, and return its id."""
    header = export_file.read_header(path)
    _copy([(path, header.run)], db, header.run, header.report, header.verdict)
    return header.run.id


def merge(paths: Sequence[Path], db: Path, label: str = "") -> str:
    """Store the shards of one run, or one whole run, as a new run, and return its id."""
    parts = [(path, export_file.read_header(path).run) for path in paths]
    _require_one_whole(parts)
    runs = [run for _, run in parts]
    unfinished = next((run for run in runs if run.status != "completed"), None)
    merged = replace(
        runs[0],
        id=new_run_id(),
        status="interrupted" if unfinished else "completed",
        stopped=f"run {unfinished.id} did not finish" if unfinished else "",
        started=min(run.started for run in runs),
        finished=max(run.finished or run.started for run in runs),
        label=label or runs[0].label,
        shard=None,
        app=joined(apps) if (apps := [run.app for run in runs if run.app]) else None,
        spend=sum((run.spend for run in runs), Spend()),
        origin=f"merge of {', '.join(run.id for run in runs)}",
    )
    _copy(parts, db, merged)
    return merged.id


def _require_one_whole(parts: Sequence[tuple[Path, Run]]) -> None:
    first_path, first = parts[0]
    count = first.shard[1] if first.shard else 1
    mistakes = []
    written = {name for _, run in parts if run.app for name in run.app.written}
    seen: dict[int, Path] = {}
    for path, run in parts:
        number, of = run.shard or (1, 1)
        reasons = list(differences(first, run))
        if of != count:
            reasons.append(f"it is shard {number}/{of}, not one of {count}")
        elif number in seen:
            what = f"shard {number}/{of}" if run.shard else "a whole run"
            message = f"this is {what}, and so is {shown_path(seen[number])}"
            mistakes.append(Mistake(message, Place(str(path))))
        if run.git_commit and first.git_commit and run.git_commit != first.git_commit:
            reasons.append("it ran at another git commit")
        elif run.app and first.app and (names := list(disagreements(first.app, run.app, written))):
            reasons.append(f"it ran another version of the app ({names[0]})")
        seen[number] = path
        mistakes += [
            Mistake(f"this does not go with {shown_path(first_path)}: {reason}", Place(str(path)))
            for reason in reasons
        ]
    if not mistakes and len(seen) < count:
        absent = [f"{n}/{count}" for n in range(1, min(count, len(seen) + 10) + 1) if n not in seen]
        mistakes.append(Mistake(f"these shards are missing: {', '.join(absent)}"))
    if mistakes:
        raise UsageError(mistakes)


def _copy(
    parts: Sequence[tuple[Path, Run]],
    db: Path,
    run: Run,
    report: object = None,
    verdict: str | None = None,
) -> None:
    with closing(RunWriter(db, replace(run, status="running"))) as writer:
        try:
            for number, (path, part) in enumerate(parts):
                _copy_part(path, part, writer, with_cases=number == 0)
            writer.save(run, report, verdict)
        except BaseException:
            with Store(db) as store:
                store.delete([run.id], compact=False)
            raise


def _copy_part(path: Path, part: Run, writer: RunWriter, *, with_cases: bool) -> None:
    shares = {suite.name: share_of(part.shard, n) for n, suite in enumerate(part.suites)}
    for suite, lines in groupby(export_file.read_lines(path, part), lambda line: line.suite):
        if not suite:
            for line in lines:
                if line.result and shares[line.result.suite](line.result.position):
                    writer.add(line.result)
        elif with_cases:
            cases = ((line.case, line.input) for line in lines if line.case)
            writer.add_cases(suite, cases)
    if with_cases and any(writer.stored.case_count(s.name) != s.cases for s in part.suites):
        raise UsageError("the export lacks some of its run's cases", Place(str(path)))
