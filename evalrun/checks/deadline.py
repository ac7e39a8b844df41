"""Keeping a slow check from stalling other cases.

Checks run on the event loop, which is quickest, unless they declare that a text is slow for them.
Nothing tells beforehand how long a user's pattern takes, so it gets a moment on the loop, and
if it overruns, its full time in a thread.
"""

import threading
from collections.abc import Callable
from typing import TypeVar

from evalrun.checks.records import Ungradable
from evalrun.core import threads

PATTERN_SECONDS = 1.0
CHECK_SECONDS = 10.0
_ON_LOOP_SECONDS = 0.002

_T = TypeVar("_T")


class PatternOverran(Exception):
    """A pattern used up `pattern_seconds`."""


class _Thread(threading.local):
    off_loop = False


_here = _Thread()


def is_off_loop() -> bool:
    return _here.off_loop


def pattern_seconds() -> float:
    return PATTERN_SECONDS if _here.off_loop else _ON_LOOP_SECONDS


def patiently(work: Callable[[], _T]) -> _T:
    """Do `work` in this thread with its full time. Raises Ungradable when a pattern overruns."""
    _here.off_loop = True
    try:
        return work()
    except PatternOverran:
        raise Ungradable(
            f"the pattern was stopped after {PATTERN_SECONDS:g}s; it backtracks too much"
        ) from None
    finally:
        _here.off_loop = False


async def off_loop(work: Callable[[], _T]) -> _T:
    try:
        returned, raised = await threads.run(lambda: patiently(work), CHECK_SECONDS)
    except TimeoutError:
        raise Ungradable(f"the check was stopped after {CHECK_SECONDS:g}s") from None
    if raised:
        raise raised
    result: _T = returned
    return result
