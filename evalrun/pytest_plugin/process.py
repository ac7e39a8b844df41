"""An evalfile is read and run in a process of its own; this starts it, and says what passes.

Its .env, its import path and its modules then reach neither other tests nor other evalfiles.
"""

import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec import json
from msgspec.structs import replace

from evalrun.analysis.records import GateStatus
from evalrun.core.calls import Record
from evalrun.core.errors import RunFailed


class Job(Record, frozen=True, kw_only=True):
    evalfile: str
    output: str = ""  # The file that gets a list of GateTest, as JSON.
    run: bool = False  # Otherwise the gates are only listed.
    suites: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    baseline: str | None = None
    against: str | None = None
    budget: float | None = None
    cache: bool = False


class GateTest(Record, frozen=True, kw_only=True):
    name: str
    suite: str
    target: str
    line: int  # Of its threshold; 0 for a default gate.
    status: GateStatus = "undecided"
    story: str = ""

    @property
    def key(self) -> tuple[str, str, str]:
        return self.suite, self.target, self.name


def carry_out_once(job: Job, folder: Path, working_folder: Path) -> list[GateTest]:
    """Callers that share `folder` share one attempt, even a failed one. Raises RunFailed."""
    output, log = folder / "gates.json", folder / "log.txt"
    with _locked(folder / "lock"):
        if not log.exists():
            _carry_out(replace(job, output=str(output)), log, working_folder)
    if not output.exists():
        said = log.read_text("utf-8", errors="replace").strip()
        raise RunFailed(said or "evalrun was stopped before it reached a verdict")
    return json.decode(output.read_bytes(), type=list[GateTest])


def _carry_out(job: Job, log: Path, working_folder: Path) -> None:
    command = [sys.executable, "-P", "-m", "evalrun.pytest_plugin.worker"]
    with (
        log.open("wb") as said,
        subprocess.Popen(
            command, cwd=working_folder, stdin=subprocess.PIPE, stdout=said, stderr=said
        ) as worker,
    ):
        try:
            worker.communicate(json.encode(job))
        except BaseException:
            # A test's timeout must not leave paid calls going on.
            worker.terminate()
            worker.wait()
            raise


@contextmanager
def _locked(file: Path) -> Iterator[None]:
    """SQLite locks alike on every system. Its waits are short, so that Ctrl-C gets through."""
    with closing(sqlite3.connect(file, timeout=0.5)) as lock:
        while not lock.in_transaction:
            try:
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname != "SQLITE_BUSY":
                    raise
        yield
