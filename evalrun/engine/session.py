"""What stays open while a run calls anything: its targets, its writer and its watch for cancels."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import takewhile
from typing import Protocol, TypeVar

from evalrun import workers
from evalrun.core.errors import Stopped
from evalrun.core.options import Calling
from evalrun.core.plan import Plan
from evalrun.core.results import Result, Run
from evalrun.core.secrets import mask_message
from evalrun.engine.examiner import Ask, Examiner
from evalrun.engine.stream import drain, together
from evalrun.store import RunWriter
from evalrun.targets import Targets

Job = TypeVar("Job")
Examine = Callable[[Ask, str], Awaitable[Result]]

CANCELLED = "it was cancelled"
_WRITE_AFTER = 0.005  # Seconds of answers that a hard kill can cost.
_CANCEL_POLL = 0.2


class Observer(Protocol):
    """Told how a run is getting on."""

    def start(self, run: Run, done: int) -> None: ...

    def update(self, done: int, passed: int, failed: int, errors: int) -> None: ...

    def notice(self, text: str) -> None: ...


class Unobserved:
    def start(self, run: Run, done: int) -> None: ...

    def update(self, done: int, passed: int, failed: int, errors: int) -> None: ...

    def notice(self, text: str) -> None: ...


class Session:
    def __init__(self, plan: Plan, writer: RunWriter, targets: Targets, observer: Observer) -> None:
        self.plan = plan
        self.writer = writer
        self.targets = targets
        self.examiner = Examiner(plan, targets, writer.stored.run.id)
        self.settled = False  # Whether an early stop is what stopped it.
        self.before_first_result: Callable[[], None] | None = None
        self._observer = observer
        self._free = {name for name, spec in plan.targets.items() if spec.deterministic}
        self._pending = asyncio.Event()
        writer.on_pending = self._pending.set

    async def work_through(
        self, jobs: Iterable[Job], work: Callable[[Job], Awaitable[None]]
    ) -> None:
        """Do the jobs until they run out or the run is stopped, storing all that they yield."""
        remaining: Iterator[Job] = takewhile(lambda _: not self.targets.stopped, jobs)
        tasks = [
            asyncio.create_task(drain(remaining, work, lambda: self.targets.width)),
            asyncio.create_task(self._keep_writing()),
            asyncio.create_task(self._wait_for_cancel()),
        ]
        try:
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        for task in ended:
            task.result()
        self.writer.flush()

    async def put(self, ask: Ask, targets: Sequence[str], examine: Examine) -> list[Result]:
        """Put one ask to several targets, and store each result as it comes."""
        results: list[Result] = []

        async def one(target: str) -> None:
            with suppress(Stopped):
                results.append(result := await examine(ask, target))
                self.keep(result)

        if len(targets) > 1 and not self._free.issuperset(targets):
            await together([one(target) for target in targets])
        else:
            for target in targets:
                await one(target)
        return results

    def keep(self, result: Result) -> None:
        if first := self.before_first_result:
            self.before_first_result = None
            first()
        self.writer.add(result)
        tally = self.writer.tally
        passed, failed, errors = tally["pass"], tally["fail"], tally["error"]
        self._observer.update(passed + failed + errors, passed, failed, errors)

    async def _keep_writing(self) -> None:
        while await self._pending.wait():
            await asyncio.sleep(_WRITE_AFTER)
            self._pending.clear()
            self.writer.flush()

    async def _wait_for_cancel(self) -> None:
        while not self.writer.cancel_requested():
            await asyncio.sleep(_CANCEL_POLL)
        self.targets.stop(CANCELLED)


@asynccontextmanager
async def open_session(
    plan: Plan, writer: RunWriter, options: Calling, observer: Observer
) -> AsyncIterator[Session]:
    def notify(text: str) -> None:
        observer.notice(mask_message(text))

    async with AsyncExitStack() as stack:
        pool, code_slots = workers.current(), workers.CALLS_AT_ONCE
        pool.notify = notify
        if address := options.get("dask"):
            from evalrun.workers.dask import on_cluster

            code_slots = await stack.enter_async_context(on_cluster(address, pool))
        stack.callback(setattr, pool, "check_slots", pool.check_slots)
        pool.check_slots = asyncio.Semaphore(options.get("concurrency") or code_slots)
        targets = Targets(
            plan.targets.values(),
            judges=plan.judges,
            journal=writer,
            notify=notify,
            options=options,
            code_slots=code_slots,
            paths_changed=plan.app.paths_changed,
        )
        yield Session(plan, writer, await stack.enter_async_context(targets), observer)
