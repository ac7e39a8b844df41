"""A bounded stream: a few workers take jobs from one lazy iterator."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import takewhile
from typing import Any, TypeVar

from evalrun.core.text import plural
from evalrun.targets import Targets

Job = TypeVar("Job")

# Work that never waits, such as recorded answers, must still let timers and signals in.
_LONGEST_TURN = 0.02
_TURN_BESIDE_CALLS = 0.002  # A reply that waits for the loop has that in its latency.
# So many workers may queue for few slots, which are then taken again while answers are graded.
# For many slots, a queue only costs time and memory.
_FEW = 16

INTERRUPTED = "it was interrupted"
GRACE = 5.0  # Seconds. Docker kills 10 after its signal, and GitHub Actions sends a second at 7.5.
_LAST_GRADING = 0.25


async def drain(
    jobs: Iterable[Job],
    work: Callable[[Job], Awaitable[object]],
    targets: Targets,
    goes_on_after: Callable[[Exception], bool],
) -> None:
    """Do every job, with enough under way to leave no slot idle, up to the targets' `width`."""
    pending = iter(jobs)
    hired = busy = 0
    turn_ends: float | None = None
    loop = asyncio.get_running_loop()
    exhausted = loop.create_future()

    def is_turn_over() -> bool:
        """All workers share one turn of the loop. A turn each would be many times as long."""
        nonlocal turn_ends
        if turn_ends is not None:
            return time.monotonic() > turn_ends
        turn_ends = time.monotonic() + (_TURN_BESIDE_CALLS if targets.in_flight else _LONGEST_TURN)
        loop.call_soon(begin_turn)
        return False

    def begin_turn() -> None:
        nonlocal turn_ends
        turn_ends = None

    async def worker() -> None:
        nonlocal busy
        while is_turn_over():
            await asyncio.sleep(0)
        for job in pending:
            busy += 1
            try:
                await work(job)
            except Exception as error:
                if not goes_on_after(error):
                    raise
            busy -= 1
            if busy + targets.idle > hired:
                hire()
            while is_turn_over():
                await asyncio.sleep(0)
        if not exhausted.done():
            exhausted.set_result(None)

    def hire() -> None:
        nonlocal hired
        # One between jobs will take an idle slot itself. With one too many, every call would queue.
        needed = max(_FEW, busy + targets.idle)
        wanted = 0 if exhausted.done() else min(needed, targets.width)
        while hired < wanted:
            hired += 1
            group.create_task(worker())

    try:
        async with asyncio.TaskGroup() as group:
            hire()
            # The width also grows while every worker waits, as when calls rest before a retry.
            while not exhausted.done():
                await asyncio.wait([exhausted], timeout=0.1)
                hire()
    except BaseExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def drain_with(
    targets: Targets, jobs: Iterable[Job], work: Callable[[Job], Awaitable[None]]
) -> None:
    """`drain` for jobs that call `targets`. When it is cancelled, calls in flight may finish."""
    remaining = takewhile(lambda _: targets.stopped != INTERRUPTED, jobs)
    working = asyncio.create_task(
        drain(remaining, work, targets, lambda _: targets.stopped == INTERRUPTED)
    )
    try:
        await asyncio.shield(working)
    finally:
        await wind_down(working, targets, INTERRUPTED)


async def wind_down(working: asyncio.Task[None], targets: Targets, reason: str) -> None:
    """End `working`, but first give the calls that are being paid for a few seconds to finish.

    Cancelling this ends it at once.
    """
    if working.done():
        return
    targets.stop(reason)
    deadline = time.monotonic() + GRACE
    try:
        if calls := targets.in_flight:
            # Not a notice: whoever waits must be told why, with --quiet and from Python too.
            logging.getLogger("evalrun").warning(
                "Stopping: waiting up to %gs for %s in flight. Ctrl-C ends it at once.",
                GRACE,
                plural(calls, "call"),
            )
        while targets.in_flight and not working.done() and time.monotonic() < deadline:
            await asyncio.wait([working], timeout=0.05)
        await asyncio.wait([working], timeout=_LAST_GRADING)
    finally:
        working.cancel()
        await asyncio.gather(working, return_exceptions=True)


async def together(steps: Sequence[Awaitable[None]]) -> None:
    """Await all at once. If one fails, the others are cancelled."""
    tasks: list[asyncio.Future[Any]] = [asyncio.ensure_future(step) for step in steps]
    try:
        await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        raise
