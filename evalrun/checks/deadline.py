"""Keeping a slow check from stalling other cases.

Checks run on the event loop, which is quickest, unless they declare that a text is slow for them.
Nothing tells beforehand how long a user's pattern takes, so it gets a moment on the loop, and
if it overruns, its full time in a thread.
"""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from time import thread_time
from typing import TypeVar

from evalrun.checks.records import Ungradable
from evalrun.core import threads

PATTERN_SECONDS = 1.0
CHECK_SECONDS = 10.0
_ON_LOOP_SECONDS = 0.002
_OWN_SHARE = 0.8

_T = TypeVar("_T")


class PatternOverran(Exception):
    """A pattern used up `pattern_seconds`."""


class _Thread(threading.local):
    seconds = 0.0  # That a pattern is given off the loop.


_here = _Thread()


def is_off_loop() -> bool:
    return bool(_here.seconds)


def pattern_seconds() -> float:
    return _here.seconds or _ON_LOOP_SECONDS


def patiently(work: Callable[[], _T]) -> _T:
    """Do `work` in this thread with its full time. Raises Ungradable when a pattern overruns."""
    _here.seconds = PATTERN_SECONDS
    try:
        while True:
            began = thread_time()
            with suppress(PatternOverran):
                return work()
            if thread_time() - began > _OWN_SHARE * PATTERN_SECONDS:
                raise Ungradable(
                    f"the pattern was stopped after {PATTERN_SECONDS:g}s; it backtracks too much"
                )
            _here.seconds *= 2  # Its clock counts the CPU of all threads, and others took much.
    finally:
        _here.seconds = 0.0


@lru_cache(maxsize=16)
def _turn(loop: asyncio.AbstractEventLoop) -> asyncio.Lock:
    """One check at a time, as threads share the GIL and would use up each other's deadlines."""
    return asyncio.Lock()


async def off_loop(work: Callable[[], _T]) -> _T:
    try:
        async with _turn(asyncio.get_running_loop()):
            returned, raised = await threads.run(lambda: patiently(work), CHECK_SECONDS)
    except TimeoutError:
        raise Ungradable(f"the check was stopped after {CHECK_SECONDS:g}s") from None
    if raised:
        raise raised
    result: _T = returned
    return result
