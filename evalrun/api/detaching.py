"""A run that is checked and stored here, and carried out by a process of its own.

That process imports the user's code afresh, and outlives this one.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress

from msgspec.structs import replace

from evalrun.api import running
from evalrun.api.workspace import Workspace
from evalrun.core.errors import RunFailed, UsageError
from evalrun.core.options import RunOptions, calling_flags
from evalrun.core.plan import Plan
from evalrun.core.results import RunStatus
from evalrun.store import RunWriter, Store
from evalrun.store.liveness import Claim
from evalrun.store.runs import timestamp


class QueuedRun:
    """It reads as queued for as long as this object is open, or until its process takes it."""

    def __init__(
        self, workspace: Workspace, plan: Plan, options: RunOptions, **record: str
    ) -> None:
        with running.launch(workspace, plan, options, **record) as launched:
            self.id = launched.run.id
            self._waiting = Claim(workspace.db, self.id, waiting=True)
        self._db = workspace.db
        self._arguments = ["run", "--quiet", f"--resume={self.id}", f"--db={workspace.db}"]
        self._arguments += [f"--evalfile={workspace.evalfile}"] if workspace.evalfile else []
        self._arguments += calling_flags(options)
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115 - closed by close().
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> subprocess.Popen[bytes]:
        frozen = getattr(sys, "frozen", False)
        self.process = subprocess.Popen(
            [sys.executable, *(() if frozen else ("-P", "-m", "evalrun")), *self._arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=self._complaints,
            start_new_session=True,
            creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
        )
        return self.process

    def give_up(self, status: RunStatus, reason: str = "") -> None:
        """End a run that no process took. The default reason is what its process said."""
        self._complaints.seek(0)
        said = self._complaints.read().decode(errors="replace").splitlines()
        reason = reason or next((line for line in said if "error: " in line), "it could not start")
        with suppress(UsageError), Store(self._db) as store:
            run = store.get(self.id).run
            if run.status == "queued":
                run = replace(run, status=status, stopped=reason, finished=timestamp())
                with closing(RunWriter(self._db, run, resume=True)) as writer:
                    writer.save(run)

    def close(self) -> None:
        self._waiting.release()
        self._complaints.close()


def detach(workspace: Workspace, options: RunOptions) -> str:
    """Start a run in the background, and return its id once its process has taken it."""
    with closing(QueuedRun(workspace, running.plan_for(workspace, options), options)) as queued:
        process = queued.start()
        while process.poll() is None and workspace.store.get(queued.id).run.status == "queued":
            time.sleep(0.02)
        if process.returncode is not None:
            queued.give_up("failed")
    run = workspace.store.get(queued.id).run
    if run.status == "failed":
        raise RunFailed(f"error: run {run.id} failed: {run.stopped.removeprefix('error: ')}")
    return run.id
