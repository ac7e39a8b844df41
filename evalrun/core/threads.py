"""Running code that may block or hang, without stalling the event loop or the exit.

The standard executors join their threads at exit, so one hung call would keep the process alive.
"""

import asyncio
import inspect
import queue
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import Any

Ending = tuple[Any, BaseException | None]  # What was returned, or what was raised.

_idle: "list[_Worker]" = []


class _Abandoned(BaseException):
    """Raised inside a thread whose caller has given up on it."""


class _Worker(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True, name="evalrun-user-code")
        self.jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self.start()

    def run(self) -> None:
        with suppress(_Abandoned):
            while job := self.jobs.get():
                job()

    def abandon(self) -> None:
        """End the thread at its next bytecode, so that an endless loop stops taking the GIL."""
        import ctypes

        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(self.ident or 0), ctypes.py_object(_Abandoned)
        )
        self.jobs.put(None)


async def run(function: Callable[[], Any], timeout: float) -> Ending:
    """Call `function` in a thread, and await what it returns if need be. Raises TimeoutError."""
    loop = asyncio.get_running_loop()
    done: asyncio.Future[Ending] = loop.create_future()

    def settle(ending: Ending) -> None:
        if not done.done():
            done.set_result(ending)

    def job() -> None:
        try:
            ending: Ending = function(), None
        except BaseException as error:
            ending = None, error
        with suppress(RuntimeError):  # The loop has closed since.
            loop.call_soon_threadsafe(settle, ending)

    try:
        worker = _idle.pop()
    except IndexError:
        worker = _Worker()
    worker.jobs.put(job)
    async with asyncio.timeout(timeout):
        try:
            returned, raised = await done
        except asyncio.CancelledError:
            worker.abandon()
            raise
        _idle.append(worker)
        if inspect.isawaitable(returned):
            return await asyncio.wrap_future(_on_user_loop(returned))
        return returned, raised


def wait_for(awaitable: Awaitable[Any]) -> Any:
    """Block until `awaitable` is done, whether or not this thread runs a loop."""
    returned, raised = _on_user_loop(awaitable).result()
    if raised:
        raise raised
    return returned


def _on_user_loop(awaitable: Awaitable[Any]) -> Future[Ending]:
    async def ending() -> Ending:
        try:
            return await awaitable, None
        except BaseException as error:  # SystemExit would end the loop itself.
            return None, error

    return asyncio.run_coroutine_threadsafe(ending(), _user_loop())


@cache
def _user_loop() -> asyncio.AbstractEventLoop:
    """One loop for all async user code, whose clients are often tied to the loop they first met."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True, name="evalrun-user-loop").start()
    return loop
