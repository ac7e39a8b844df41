"""Exporting and merging runs."""

from collections.abc import Sequence
from pathlib import Path

from evalrun.analysis.records import Report
from evalrun.api.history import report_of
from evalrun.api.workspace import Workspace
from evalrun.core.errors import UsageError
from evalrun.core.files import write_file
from evalrun.store import StoredRun, export_file
from evalrun.store.runs import UNDER_WAY


def export(workspace: Workspace, ref: str, output: Path) -> str:
    stored = workspace.find_run(ref)
    if stored.run.status in UNDER_WAY:
        hint = f"wait for it with `evalrun get {stored.run.id} --watch`"
        raise UsageError(f"run {stored.run.id} is still {stored.run.status}", hint=hint)
    if output.resolve() == stored.path.resolve():
        raise UsageError(f"{output} is the store itself")
    report = report_of(stored)
    write_file(output, export_file.lines(stored, report, report.verdict if report.gates else None))
    return stored.run.id


def merge(workspace: Workspace, files: Sequence[Path], label: str) -> tuple[Report, StoredRun]:
    from evalrun.engine import merging

    run_id = merging.merge(files, workspace.db, label)
    stored = workspace.writable_store.get(run_id)
    return report_of(stored), stored
