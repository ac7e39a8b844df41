"""A run's life in the store: created or reopened, under way, and ended one way or another."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from evalrun import targets
from evalrun.analysis.records import Report
from evalrun.core.errors import RunFailed, StoreError, UsageError
from evalrun.core.plan import Plan
from evalrun.core.results import Run, RunStatus
from evalrun.core.secrets import Secrets
from evalrun.engine.describing import stored_case
from evalrun.engine.session import Calling, Observer, Session, open_session
from evalrun.store import RunWriter, Store, StoredRun
from evalrun.store.runs import UNDER_WAY, timestamp


class Launch:
    """A run that this process may write, until the `with` block ends.

    Creating it checks keys and stores the run with its cases; it calls nothing.
    """

    def __init__(
        self, db: Path, plan: Plan, run: Run, calling: Calling, *, reopen: bool = False
    ) -> None:
        specs = plan.called
        if not calling.offline:
            targets.require_keys(specs)
        self.plan = plan
        self._calling = calling
        self._secrets = Secrets([*plan.secrets, *targets.secrets_of(specs)])
        self._writer = RunWriter(db, run, self._secrets, resume=reopen)
        try:
            self._store = Store(db)
            # A run that is still queued may have died before all its cases were stored.
            if run.status == "queued":
                for suite in plan.suites:
                    self._writer.add_cases(suite.name, map(stored_case, suite.cases))
        except BaseException:
            self._writer.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._store.close()
        self._writer.close()

    @property
    def run(self) -> Run:
        return self._writer.stored.run

    @property
    def stored(self) -> StoredRun:
        return self._store.get(self.run.id)

    def discard(self) -> None:
        """Remove a new run that has turned out to be a mistake before its first call."""
        self._store.delete([self.run.id], compact=False)

    @asynccontextmanager
    async def under_way(self, observer: Observer) -> AsyncIterator[Session]:
        """However the block ends, all that arrived is stored and the run's status says how."""
        session = None
        try:
            if self.run.status in UNDER_WAY:
                self._writer.save(replace(self.run, status="running"))
            if self._writer.resumed:
                self._writer.drop_errored_reasks()
            observer.start(self.run, self._writer.tally.total())
            opened = open_session(self.plan, self._writer, self._secrets, self._calling, observer)
            async with opened as session:
                yield session
            # The calls in flight at an early stop may have been the last.
            whole = session.settled and self._writer.tally.total() >= self.run.expected
            stopped = "" if whole else session.targets.stopped
            self._end(session, "cancelled" if stopped else "completed", stopped)
        except (asyncio.CancelledError, KeyboardInterrupt):
            self._end(session, "interrupted", "it was interrupted")
            raise
        except Exception as error:
            is_mistake = isinstance(error, UsageError) and not isinstance(error, StoreError)
            if is_mistake and session is None and not self._writer.resumed:
                self.discard()
                raise
            with suppress(StoreError):
                self._end(session, "failed", self._secrets.mask(str(error)))
            if isinstance(error, StoreError):
                kept = f"run {self.run.id} keeps what it had stored, and can be resumed"
                raise RunFailed(f"{error}\n  {kept}") from None
            raise

    def conclude(self, report: Report, *, gated: bool) -> None:
        """Keep the report with the run, so that history need not work it out again."""
        self._writer.save(self.run, report, report.verdict if gated else None)

    def _end(self, session: Session | None, status: RunStatus, stopped: str) -> None:
        run = (
            replace(self.run, spend=self.run.spend + session.targets.spend) if session else self.run
        )
        # Extra asks for a run that had ended leave its status as it was.
        if run.status in UNDER_WAY:
            run = replace(run, status=status, stopped=stopped, finished=timestamp())
        self._writer.save(run)
