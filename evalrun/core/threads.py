"""Running evalrun's own slow work without stalling the event loop or the exit.

The standard executors join their threads at exit, so one hung call would keep the process alive.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

Ending = tuple[Any, BaseException | None]  # What was returned, or what was raised.


async def run(function: Callable[[], Any], timeout: float) -> Ending:
    """Raises TimeoutError, and then leaves the thread to finish unheeded."""
    done: Future[Ending] = Future()
    done.set_running_or_notify_cancel()

    def job() -> None:
        try:
            done.set_result((function(), None))
        except BaseException as error:
            done.set_result((None, error))

    threading.Thread(target=job, daemon=True, name="evalrun-slow-work").start()
    return await asyncio.wait_for(asyncio.wrap_future(done), timeout)
