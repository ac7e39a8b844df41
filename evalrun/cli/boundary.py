"""The one place where exceptions and signals become messages and exit codes."""

import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

import click

from evalrun.core.errors import RunFailed, UsageError


@contextmanager
def exit_codes() -> Iterator[None]:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Data that goes to a file or pipe is UTF-8, whatever the locale.
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    signals: list[int] = []
    try:
        with _terminating_as_interrupt(signals):
            yield
    except (click.ClickException, click.exceptions.Exit, click.Abort):
        raise
    except UsageError as error:
        _complain(str(error))
        raise SystemExit(2) from None
    except RunFailed as error:
        _complain(str(error))
        raise SystemExit(3) from None
    except KeyboardInterrupt:
        raise SystemExit(128 + (signals[0] if signals else signal.SIGINT)) from None
    except Exception as error:
        _complain(_bug_report(error))
        raise SystemExit(4) from None


@contextmanager
def _terminating_as_interrupt(signals: list[int]) -> Iterator[None]:
    """SIGTERM takes the path of Ctrl-C, on which a run stores what it has."""

    def terminate(number: int, frame: FrameType | None) -> None:
        signals.append(number)
        interrupt = signal.getsignal(signal.SIGINT)
        (interrupt if callable(interrupt) else signal.default_int_handler)(number, frame)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _complain(message: str) -> None:
    """With the log's disk full too, an uncaught error would exit 1, as a failed gate does."""
    with suppress(OSError):
        click.echo(message, err=True)


def _bug_report(error: Exception) -> str:
    import tempfile
    import traceback

    from evalrun.core.secrets import mask_message, remember_variables
    from evalrun.core.text import printable, shorten

    remember_variables(os.environ, private=True)  # The evalfile may not have been read yet.
    summary = printable(shorten(mask_message(f"{type(error).__name__}: {error}"), 500))
    details = mask_message("".join(traceback.format_exception(error)))
    try:
        handle, name = tempfile.mkstemp(prefix="evalrun-bug-", suffix=".log")
        with os.fdopen(handle, "w", encoding="utf-8", errors="replace") as log:
            log.write(details)
    except OSError:
        return f"error: a bug in evalrun: {summary}"
    return f"error: a bug in evalrun: {summary}\n  please report it, with the details in {name}"
