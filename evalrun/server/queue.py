"""The project that is served, and its runs: a few at a time, each in a process of its own."""

import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from starlette.exceptions import HTTPException

from evalrun import targets
from evalrun.api import running
from evalrun.api.detaching import QueuedRun
from evalrun.api.workspace import Workspace
from evalrun.core.errors import UsageError
from evalrun.core.options import RunOptions
from evalrun.engine.session import CANCELLED
from evalrun.engine.stream import GRACE

MAX_RUNNING = 4
MAX_QUEUED = 100
ORIGIN = "serve"


class Project(Struct, frozen=True):
    evalfile: Path | None
    db: Path

    def open(self) -> Workspace:
        """A workspace for one request: each thread needs its own connection."""
        return Workspace(self.evalfile, self.db)


class RunQueue:
    def __init__(self, project: Project, say: Callable[[str], None]) -> None:
        self._project = project
        self._say = say
        self._runs: dict[str, QueuedRun] = {}
        self._adding = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._tend, daemon=True)

    def __contains__(self, run_id: str) -> bool:
        return run_id in self._runs

    def open(self) -> None:
        """Start work, first on whatever an earlier server left unfinished."""
        with self._project.open() as workspace:
            left = workspace.store.list_runs(statuses=["interrupted"])
            for run in reversed([entry.run for entry in left if entry.run.origin == ORIGIN]):
                try:
                    self.add(workspace, [{"resume": run.id, "concurrency": run.concurrency}])
                    self._say(f"Going on with run {run.id}.")
                except (UsageError, HTTPException) as error:
                    self._say(f"Run {run.id} stays interrupted: {error}")
        self._thread.start()

    def close(self) -> None:
        """Interrupt the runs, so that nothing is spent while no server is up."""
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join()
        processes = [run.process for run in self._runs.values() if run.process]
        for process in processes:
            process.terminate()
        try:
            if processes:
                self._say(f"Stopping: waiting up to {GRACE:g}s for the calls in flight.")
            deadline = time.monotonic() + 2 * GRACE
            for process in processes:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(deadline - time.monotonic())
        finally:
            for process in processes:
                process.terminate()  # A second signal ends them at once.
            for run in self._runs.values():
                run.close()

    def add(self, workspace: Workspace, wanted: Sequence[RunOptions], group: str = "") -> list[str]:
        """Queue all of the runs, or none."""
        plans = [running.plan_for(workspace, options) for options in wanted]
        for plan in plans:
            targets.require_keys(plan.called)
        with self._adding:
            if len(self._runs) + len(plans) > MAX_RUNNING + MAX_QUEUED:
                raise HTTPException(429, f"{MAX_QUEUED} runs are waiting", {"Retry-After": "5"})
            ids = []
            for plan, options in zip(plans, wanted, strict=True):
                run = QueuedRun(workspace, plan, options, origin=ORIGIN, group=group)
                self._runs[run.id] = run
                ids.append(run.id)
        return ids

    def _tend(self) -> None:
        while not self._closing.wait(0.05):
            try:
                if self._runs:
                    self._advance()
            except (UsageError, OSError) as error:
                self._say(str(error))
                self._closing.wait(5)

    def _advance(self) -> None:
        runs = list(self._runs.values())
        cancelled: set[str] = set()
        if any(run.process is None for run in runs):
            with self._project.open() as workspace:
                cancelled = workspace.store.cancel_requests()
        busy = 0
        for run in runs:
            if run.process is None and run.id in cancelled:
                run.give_up("cancelled", CANCELLED)
            elif run.process is not None and run.process.poll() is not None:
                run.give_up("failed")
            else:
                if run.process is None and busy < MAX_RUNNING:
                    run.start()
                busy += 1
                continue
            run.close()
            del self._runs[run.id]
