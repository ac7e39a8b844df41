"""How replies pass from reqwest's thread to the event loop, for which that thread needs the GIL."""

import asyncio
import atexit
import sys
import threading
import time
from typing import Any

MANY_CALLS = 64  # With fewer in flight, a pause would hold up more than it gathers.
_PAUSE = 0.0005  # Seconds.


class Handover:
    """Makes that cheaper. Tell it of each reply that comes while `MANY_CALLS` are in flight."""

    def __init__(self) -> None:
        self._replied_at: float | None = None
        self._will_pause = False

    def replied(self) -> None:
        before, self._replied_at = self._replied_at, time.perf_counter()
        if before is None:
            _keep_thread_state(asyncio.get_running_loop())
        elif self._replied_at - before < _PAUSE and not self._will_pause:
            self._will_pause = True
            asyncio.get_running_loop().call_soon(self._pause)

    def _pause(self) -> None:
        """While replies pour in, leave the thread the GIL for a moment, to hand over several.

        Else it and the loop wake each other three times for each, and replies queue for longer.
        """
        time.sleep(_PAUSE)  # An `await` would let the first reply wake the loop.
        self._will_pause = False


def _keep_thread_state(loop: asyncio.AbstractEventLoop) -> None:
    """Python builds a state for a foreign thread at every visit, and maps a stack for it.

    It keeps both for a thread that has entered once more than it has left. Only the thread itself
    can do that, and the one call that it makes is to wake the loop, so we stand in for that once.
    """
    # A loop in C, such as uvloop's, needs no stack.
    if not isinstance(loop, asyncio.BaseEventLoop) or "call_soon_threadsafe" in vars(loop):
        return
    try:
        import ctypes

        enter = ctypes.pythonapi.PyGILState_Ensure
    except (ImportError, AttributeError):  # Python can be built without either.
        return
    wake = loop.call_soon_threadsafe

    def stand_in(*args: Any, **keywords: Any) -> asyncio.Handle:
        is_foreign = sys._getframe().f_back is None
        if is_foreign and vars(loop).get("call_soon_threadsafe") is stand_in:
            vars(loop).pop("call_soon_threadsafe", None)
            enter()
        return wake(*args, **keywords)

    vars(loop)["call_soon_threadsafe"] = stand_in


@atexit.register
def _wait_for_native_threads() -> None:
    """Let reqwest's thread leave Python, or the process aborts and its exit code is lost.

    That thread wakes the event loop and then needs the GIL once more, by when a quick main
    thread has begun to shut the interpreter down.
    """
    for _ in range(1000):
        ours = {thread.ident for thread in threading.enumerate()}
        if sys._current_frames().keys() <= ours:
            return
        time.sleep(0.001)
