"""How a run is getting on: live on a terminal, a line now and then in a log."""

import os
import threading
import time
from typing import TYPE_CHECKING, Self, TextIO

import click

from evalrun.core.results import Run
from evalrun.core.text import plural
from evalrun.reports import formats
from evalrun.reports.literal import line

if TYPE_CHECKING:
    from rich.console import Console

_BAR_WIDTH = 20


class Progress:
    """A thread of its own draws, so `update` only stores its numbers. A short run shows nothing.

    The live line appears after `live_after` seconds; a log gets a line after `log_after`, then at
    doubling gaps of up to a minute.
    """

    def __init__(self, stream: TextIO, *, live_after: float = 0.5, log_after: float = 5.0) -> None:
        self._stream = stream
        self._live_after = live_after
        self._log_after = log_after
        self._counts = (0, 0, 0, 0)
        self._total = self._done_before = 0
        self._extra = (0, 0)
        self._started = 0.0
        self._over = threading.Event()
        self._thread: threading.Thread | None = None
        self._console: Console | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        if self._thread:
            self._thread.join()

    def start(self, run: Run, done: int) -> None:
        """`done`: the results that a resumed run has already."""
        self._total = _share(run)
        self._done_before = done
        self._counts = (done, 0, 0, 0)
        self._started = time.monotonic()
        if self._thread is None:
            live = self._stream.isatty() and os.getenv("TERM") != "dumb" and not os.getenv("CI")
            self._thread = threading.Thread(target=self._draw if live else self._log, daemon=True)
            self._thread.start()

    def update(self, done: int, passed: int, failed: int, errors: int) -> None:
        self._counts = (done, passed, failed, errors)

    def extra_asks(self, done: int, planned: int) -> None:
        self._extra = done, planned

    def notice(self, text: str) -> None:
        """A line that stays, such as a wait for a rate limit."""
        if console := self._console:
            console.out(line(text), highlight=False)
        else:
            click.echo(line(text), self._stream)

    def _log(self) -> None:
        gap = self._log_after
        while not self._over.wait(gap):
            click.echo(self._status(), self._stream)
            gap = min(gap * 2, 60)

    def _draw(self) -> None:
        if self._over.wait(self._live_after):
            return
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        console = Console(file=self._stream)
        # stdout may be a pipe that awaits data, so only stderr is moved above the live line.
        with Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False
        ) as live:
            console.show_cursor()  # A second Ctrl-C ends the process with no time to restore it.
            self._console = console
            while not self._over.is_set():
                text = Text(f"{self._bar()} {self._status()}", no_wrap=True, overflow="crop")
                text.highlight_regex(r"[1-9][\d,]* failed", "red")
                text.highlight_regex(r"[1-9][\d,]* errors?", "yellow")
                live.update(text, refresh=True)
                self._over.wait(0.125)
            self._console = None

    def _bar(self) -> str:
        filled = min(_BAR_WIDTH, _BAR_WIDTH * self._counts[0] // max(1, self._total))
        return f"[{'=' * filled:{_BAR_WIDTH}}]"

    def _status(self) -> str:
        done, passed, failed, errors = self._counts
        elapsed = time.monotonic() - self._started
        facts = [f"{passed:,} passed", f"{failed:,} failed"]
        facts += [plural(errors, "error")] if errors else []
        if planned := self._extra[1]:
            asks = f"{self._extra[0]:,} of {plural(planned, 'extra ask')}"
            facts.append(f"{asks}, {formats.duration(elapsed)} so far")
        elif done >= self._total:
            facts.append(f"finishing, {formats.duration(elapsed)} so far")
        elif done > self._done_before:
            left = (self._total - done) * elapsed / (done - self._done_before)
            facts.append(
                f"about {left:.0f}s left" if left < 59 else f"about {formats.duration(left)} left"
            )
        else:
            facts = [f"waiting for the first answer, {formats.duration(elapsed)} so far"]
        return f"{done:,} of {max(done, self._total):,}: {', '.join(facts)}"


def _share(run: Run) -> int:
    """About how many results this process will make."""
    return -(-run.expected // run.shard[1]) if run.shard else run.expected
