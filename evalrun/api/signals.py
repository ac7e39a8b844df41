"""Running a coroutine so that a first signal cancels it, and a second ends it at once."""

import signal
import threading
import time
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

_ECHO = 0.05  # Seconds. `timeout` and other wrappers deliver one signal twice.


class _Canceller:
    """The handler while a task runs. A program's own handlers are left in place."""

    def __init__(self, task: "asyncio.Task[Any]") -> None:
        self._task = task
        self._first_at = 0.0
        self.received = 0
        self.before = {
            number: handler
            for number, usual in (
                (signal.SIGINT, (signal.default_int_handler, signal.SIG_IGN)),
                (signal.SIGTERM, (signal.SIG_DFL,)),
            )
            if (handler := signal.getsignal(number)) in usual
        }

    def __call__(self, number: int, frame: FrameType | None) -> None:
        # A background job ignores Ctrl-C, but the command line hands SIGTERM to its handler.
        if self.before.get(signal.Signals(number)) is signal.SIG_IGN:
            return
        if not self.received:
            self.received, self._first_at = number, time.monotonic()
            if self._task.cancel():
                self._task.get_loop().call_soon_threadsafe(lambda: None)  # To wake it.
        elif time.monotonic() - self._first_at > _ECHO:
            raise KeyboardInterrupt


@contextmanager
def _handlers(wanted: dict[signal.Signals, Any]) -> Iterator[None]:
    ours = wanted if threading.current_thread() is threading.main_thread() else {}
    before = {number: signal.signal(number, handler) for number, handler in ours.items()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def interruptible() -> Iterator[None]:
    """For code that never awaits, where a signal must raise."""
    handler = signal.getsignal(signal.SIGINT)
    raising = {signal.SIGINT: signal.default_int_handler} if callable(handler) else {}
    with _handlers(handler.before if isinstance(handler, _Canceller) else raising):
        yield


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end, even where a loop is running already, as in a notebook."""
    import asyncio

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_in_a_thread(work)
    canceller = None
    try:
        with asyncio.Runner() as runner:
            task = runner.get_loop().create_task(work)
            canceller = _Canceller(task)
            with _handlers(dict.fromkeys(canceller.before, canceller)):
                return runner.get_loop().run_until_complete(task)
    finally:
        if canceller and canceller.received:
            if canceller.received == signal.SIGTERM:
                signal.raise_signal(signal.SIGTERM)  # Now it does what it would have done.
            raise KeyboardInterrupt from None


def _run_in_a_thread(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    loop, over = asyncio.new_event_loop(), threading.Event()
    task = loop.create_task(work)

    def run() -> None:
        try:
            loop.run_until_complete(asyncio.wait([task]))
        finally:
            over.set()

    threading.Thread(target=run).start()
    interrupted = False
    while not over.is_set():
        try:
            over.wait()
        except KeyboardInterrupt:
            interrupted = True
            loop.call_soon_threadsafe(task.cancel)
    loop.close()
    if interrupted:
        raise KeyboardInterrupt
    return task.result()
