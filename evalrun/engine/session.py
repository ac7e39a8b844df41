"""What stays open while a run calls anything: its targets, its writer and its watch for cancels."""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import takewhile
from typing import Protocol, TypeVar

from evalrun import workers
from evalrun.core.errors import Stopped, StoreError
from evalrun.core.options import Calling
from evalrun.core.plan import Plan
from evalrun.core.results import Result, Run
from evalrun.core.secrets import mask_message
from evalrun.engine.examiner import Ask, Examiner
from evalrun.engine.stream import INTERRUPTED, drain, together, wind_down
from evalrun.store import RunWriter
from evalrun.targets import Targets
from evalrun.targets.pace import MOST, timing_of

Job = TypeVar("Job")
Examine = Callable[[Ask, str], Awaitable[Result | None]]

CANCELLED = "it was cancelled"
_WRITE_AFTER = 0.005  # Seconds of answers that a hard kill can cost.
_CANCEL_POLL = 0.2
_FEW_TARGETS, _MANY_TARGETS = 4, 32


class Observer(Protocol):
    """Told how a run is getting on."""

    def start(self, run: Run, done: int) -> None: ...

    def update(self, done: int, passed: int, failed: int, errors: int) -> None: ...

    def extra_asks(self, done: int, planned: int) -> None: ...

    def notice(self, text: str) -> None: ...


class Unobserved:
    def start(self, run: Run, done: int) -> None: ...

    def update(self, done: int, passed: int, failed: int, errors: int) -> None: ...

    def extra_asks(self, done: int, planned: int) -> None: ...

    def notice(self, text: str) -> None: ...


class Session:
    def __init__(self, plan: Plan, writer: RunWriter, targets: Targets, observer: Observer) -> None:
        self.plan = plan
        self.writer = writer
        self.targets = targets
        self.examiner = Examiner(plan, targets, writer.stored.run.id)
        self.settled = False  # Whether an early stop is what stopped it.
        self.before_first_result: Callable[[], None] | None = None
        self.after_write: Callable[[], None] | None = None
        self._observer = observer
        self._extra_asks = self._planned = 0
        self._free = {name for name, spec in plan.targets.items() if spec.deterministic}
        self._pending = asyncio.Event()
        self._crowd = 0  # Results under way, of the cases that go to many targets.
        # Each function of a matrix has slots of its own, and thousands of calls crowd out all work.
        self._most_of_many = 2 * max(MOST, targets.most_slots)
        self._in_line, self._thinned = asyncio.Lock(), asyncio.Event()
        self._failure: StoreError | None = None
        writer.batch.on_pending, writer.batch.on_failure = self._pending.set, self._fail

    async def work_through(
        self, jobs: Iterable[Job], work: Callable[[Job], Awaitable[object]]
    ) -> None:
        """Do the jobs until they run out or the run is stopped, storing all that they yield."""
        targets = self.targets
        remaining = takewhile(lambda _: not targets.stopped, jobs)
        if not all(spec.deterministic for spec in self.plan.called):
            self.writer.reserve_space()

        working = asyncio.create_task(drain(remaining, work, targets, self._goes_on_after))
        watching = asyncio.create_task(self._watch_store())
        writing = asyncio.create_task(self._keep_writing())
        try:
            await asyncio.wait([working, watching, writing], return_when=asyncio.FIRST_COMPLETED)
        finally:
            try:
                await wind_down(working, self.targets, INTERRUPTED)
            finally:
                watching.cancel()
                writing.cancel()
                await asyncio.gather(watching, writing, return_exceptions=True)
        for task in (working, watching, writing):
            if not task.cancelled():
                task.result()
        if self._failure:
            raise self._failure
        self._tell_progress()
        self.writer.flush()

    async def put(self, ask: Ask, targets: Sequence[str], examine: Examine) -> list[Result]:
        """Put one ask to several targets, and store each result as it comes."""
        if len(targets) > 1 and not self._free.issuperset(targets):
            return await self._put_at_once(ask, targets, examine)
        results = []
        for target in targets:
            try:
                result = await examine(ask, target)
            except Stopped:
                continue
            if result is not None:
                results.append(result)
                self.keep(result)
        return results

    async def _put_at_once(
        self, ask: Ask, targets: Sequence[str], examine: Examine
    ) -> list[Result]:
        results: list[Result] = []

        async def one(target: str) -> None:
            results.extend(await self.put(ask, (target,), examine))

        if len(targets) <= _FEW_TARGETS:
            await together([one(target) for target in targets])
        else:
            await self._when_there_is_room(one, targets)
        return results

    async def _when_there_is_room(
        self, ask_of: Callable[[str], Awaitable[None]], targets: Sequence[str]
    ) -> None:
        """The width counts calls. As many cases, each put to a whole matrix, would fill memory."""

        def ended(task: asyncio.Future[None]) -> None:
            self._crowd -= 1
            self._thinned.set()

        def room() -> int:
            width = self.targets.width
            return width if len(targets) <= _MANY_TARGETS else min(width, self._most_of_many)

        async def lane(left: Iterator[str]) -> None:
            for target in left:
                await ask_of(target)

        async with self._in_line:
            while self._crowd >= room():
                self._thinned.clear()
                await self._thinned.wait()
        lanes, left = min(len(targets), max(_MANY_TARGETS, room())), iter(targets)
        if lanes < len(targets):  # Neighbours share an endpoint, and the others would stand idle.
            left = iter(random.Random(0).sample(targets, len(targets)))
        self._crowd += lanes
        tasks = [asyncio.ensure_future(lane(left)) for _ in range(lanes)]
        for task in tasks:
            task.add_done_callback(ended)
        await together(tasks)

    def expect(self, extra_asks: int) -> None:
        self._planned = self._extra_asks + extra_asks
        self._observer.extra_asks(self._extra_asks, self._planned)

    def keep(self, result: Result) -> None:
        if first := self.before_first_result:
            self.before_first_result = None
            first()
        self.writer.add(result)
        if result.extra:
            self._extra_asks += 1
            self._observer.extra_asks(self._extra_asks, max(self._planned, self._extra_asks))

    def _tell_progress(self) -> None:
        tally = self.writer.tally
        passed, failed, errors = tally["pass"], tally["fail"], tally["error"]
        self._observer.update(passed + failed + errors, passed, failed, errors)

    async def _keep_writing(self) -> None:
        while await self._pending.wait():
            await asyncio.sleep(_WRITE_AFTER)
            self._pending.clear()
            self._tell_progress()
            try:
                self.writer.flush()
                if self.after_write:
                    self.after_write()
            except StoreError as error:
                self._fail(error)
                return

    async def _watch_store(self) -> None:
        """Until the store fails, or someone asks through it for the run to stop."""
        while not (self._failure or self.writer.cancel_requested()):
            await asyncio.sleep(_CANCEL_POLL)
        self.targets.stop(CANCELLED)

    def _goes_on_after(self, error: Exception) -> bool:
        if isinstance(error, StoreError):
            self._fail(error)
        return isinstance(error, StoreError)

    def _fail(self, error: StoreError) -> None:
        """No call starts whose answer could not be stored."""
        self._failure = self._failure or error
        self.targets.stop("the store cannot be written")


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
            plan.asked,
            judges=plan.all_judges,
            journal=writer,
            notify=notify,
            options=options,
            timing=timing_of(plan),
            code_slots=code_slots,
            paths_changed=plan.app.paths_changed,
            paired={old.name: name for name, old in plan.old.targets.items()} if plan.old else {},
        )
        yield Session(plan, writer, await stack.enter_async_context(targets), observer)
