"""The user's code shares this process, but must not choose its exit code or keep it alive."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from evalrun.flags import divert_stdout

_WAIT_FOR_THREADS = 2.0


@contextmanager
def owning_the_exit() -> Iterator[None]:
    """For the whole life of the process."""
    exit_now, pid = os._exit, os.getpid()
    decided: list[int] = []

    def exit_without_verdict(status: int) -> NoReturn:
        if os.getpid() != pid:  # A forked child.
            exit_now(status)
        if not decided:
            said = f"error: your code called os._exit({status}), so there is no verdict\n"
            os.write(2, said.encode())
        exit_now(decided[0] if decided else 3)

    def leave_threads() -> None:
        if _lingering():
            exit_now(decided[0])

    os._exit = exit_without_verdict
    try:
        yield
    except SystemExit as ending:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second Ctrl-C prints no traceback.
        decided.append(ending.code if isinstance(ending.code, int) else 0)
        divert_stdout()  # Exit handlers and leftover threads may still print.
        if _lingering():
            timer = threading.Timer(_WAIT_FOR_THREADS, leave_threads)
            timer.daemon = True
            timer.start()
        raise


def _lingering() -> bool:
    return any(not each.daemon for each in threading.enumerate() if each != threading.main_thread())
