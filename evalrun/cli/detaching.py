"""`run --detach`: the run is checked and stored here, and carried out by a process of its own."""

import subprocess
import sys
import tempfile
import time

from evalrun.api import running
from evalrun.api.options import RunOptions
from evalrun.api.workspace import Workspace
from evalrun.cli.common import command_suffix, say, show
from evalrun.core.errors import RunFailed
from evalrun.reports.literal import json_document


def start_detached(workspace: Workspace, options: RunOptions) -> str:
    """Return the run's id, once its process has taken it over."""
    with running.launch(workspace, running.plan_for(workspace, options), options) as queued:
        run_id = queued.run.id
    program = [sys.executable, *(() if getattr(sys, "frozen", False) else ("-P", "-m", "evalrun"))]
    arguments = ["run", "--quiet", "--resume", run_id, *workspace.flags]
    for name in ("concurrency", "budget", "dask"):
        arguments += [] if options.get(name) is None else [f"--{name}={options.get(name)}"]
    arguments += [f"--{name}" for name in ("cache", "offline") if options.get(name)]
    with tempfile.TemporaryFile() as complaints:
        child = subprocess.Popen(
            [*program, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=complaints,
            start_new_session=True,
            creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
        )
        # Until the child claims it, the run reads as one whose process died.
        while True:
            ended = child.poll() is not None
            run = workspace.store.get(run_id).run
            if run.finished or run.status != "interrupted":
                return run_id
            if ended:
                complaints.seek(0)
                said = complaints.read().decode(errors="replace").strip()
                raise RunFailed(f"error: run {run_id} did not start\n{said}")
            time.sleep(0.02)


def announce(workspace: Workspace, run_id: str, format: str) -> None:
    if format == "json":
        status = workspace.store.get(run_id).run.status
        show(json_document({"run": {"id": run_id, "status": status}}))
    else:
        show([f"{run_id}\n"])
    say(f"Follow it with: evalrun get {run_id} --watch{command_suffix(workspace)}")
