"""A bounded stream: a few workers take jobs from one lazy iterator."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar

Job = TypeVar("Job")

# Work that never waits, such as recorded answers, must still let timers and signals in.
_LONGEST_TURN = 0.02


async def drain(
    jobs: Iterable[Job], work: Callable[[Job], Awaitable[None]], width: Callable[[], int]
) -> None:
    """Do every job, with as many under way as `width` says at the time."""
    pending = iter(jobs)
    hired = 0
    exhausted = asyncio.get_running_loop().create_future()

    async def worker() -> None:
        rested = time.monotonic()
        for job in pending:
            await work(job)
            hire()
            if time.monotonic() - rested > _LONGEST_TURN:
                await asyncio.sleep(0)
                rested = time.monotonic()
        if not exhausted.done():
            exhausted.set_result(None)

    def hire() -> None:
        nonlocal hired
        while not exhausted.done() and hired < width():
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
