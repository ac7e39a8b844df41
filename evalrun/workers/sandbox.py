"""Running code that a model wrote: choosing a sandbox, watching the code, and reading its ending.

isolation.py builds the walls. run_tests.py and run_tests.js run inside them.
"""

import asyncio
import json
import os
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache
from mmap import PAGESIZE
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from evalrun.core.errors import Place, UsageError
from evalrun.workers import isolation, trees
from evalrun.workers.isolation import MEMORY, PROCESSES, Launch, NoSandbox
from evalrun.workers.pool import current
from evalrun.workers.trees import NEW_TREE, Tree

OUTPUT = 8 << 20  # Bytes.
IMAGES = {"python": "python:3.13-slim", "javascript": "node:22-slim"}

_START_SECONDS = 120.0
_LONGEST_WAIT = 600.0  # Seconds without a processor, after which the machine is at fault.
# What a right answer may need, so that the lack of it is never taken for a wrong answer.
_PROBES = {
    "python": "import os, sys, threading\nthreading.Thread().start()\nopen('file', 'w')\n"
    "[os.listdir(folder) for folder in sys.path if os.path.isdir(folder)]",
    "javascript": "require('node:fs').writeFileSync('file', '')",
}


class Job(NamedTuple):
    language: str
    code: str
    tests: str
    before: str = ""
    uncalled: tuple[str, ...] = ()  # Functions and classes of the tests that are still to be run.
    timeout: float = 10.0


class Ending(NamedTuple):
    passed: bool | None  # None: the tests themselves are at fault.
    reason: str = ""


class _Sandbox(NamedTuple):
    kind: str
    python: str
    image: str
    private: tuple[Path, ...]


def require(language: str, place: Place | None) -> None:
    """Raises UsageError, with what to install, unless code in `language` can be run."""
    try:
        _first_that_works(language, *_choices(language))
    except NoSandbox as error:
        raise UsageError(f"'run_tests' has {error}", place, _advice(str(error), language)) from None


async def run(job: Job) -> Ending:
    """Raises NoSandbox."""
    choices, cancelled = _choices(job.language), threading.Event()

    def work() -> Ending:
        return _run(_first_that_works(job.language, *choices), job, cancelled)

    try:
        return await asyncio.wrap_future(_executor(os.getpid()).submit(work))
    finally:
        cancelled.set()


@cache
def _executor(pid: int) -> ThreadPoolExecutor:
    """One more than the processors, since a sandbox waits for the kernel as it starts and ends."""
    count = os.cpu_count()
    if sys.platform == "linux":
        count = len(os.sched_getaffinity(0))
    return ThreadPoolExecutor(min(16, (count or 1) + 1), "evalrun-sandbox")


def _choices(language: str) -> tuple[_Sandbox, ...]:
    pool = current()
    setting: Mapping[str, Any] = pool.sandbox
    image = setting.get("images", {}).get(language)
    kinds = ["bubblewrap"] * (sys.platform == "linux" and not image) + ["podman", "docker"]
    private = (setting.get("project", Path.cwd()), Path(os.path.expanduser("~")))  # noqa: PTH111
    return tuple(
        _Sandbox(kind, pool.runtime.python, image or IMAGES[language], private)
        for kind in ([setting["use"]] if "use" in setting else kinds)
    )


@cache
def _first_that_works(language: str, *choices: _Sandbox) -> _Sandbox:
    faults = []
    for sandbox in choices:
        try:
            probe = Job(language, _PROBES[language], "", timeout=_START_SECONDS)
            passed, reason = _run(sandbox, probe, threading.Event())
        except NoSandbox as error:
            passed, reason = False, str(error)
        if passed:
            return sandbox
        faults.append(reason if reason.startswith(sandbox.kind) else f"{sandbox.kind}: {reason}")
    raise NoSandbox(f"no sandbox to run {language} in ({'; '.join(faults)})")


def _advice(faults: str, language: str) -> str:
    if "node is not installed" in faults:
        return "install Node.js"
    image = _choices(language)[0].image
    first = "install bubblewrap (apt install bubblewrap), or " if "bwrap is not" in faults else ""
    if any(words in faults for words in ("uid map", "RTM_NEWADDR", "namespace")):
        first = "let bubblewrap make namespaces (see 'The sandbox' in docs/ci.md), or "
    return (
        f"{first}install podman or Docker and pull the image {image}. "
        "On a machine with nothing to lose, 'sandbox: none' in the evalfile runs the code bare"
    )


def _run(sandbox: _Sandbox, job: Job, cancelled: threading.Event) -> Ending:
    start, end = secrets.token_hex(16), secrets.token_hex(16)
    with ExitStack() as stack:
        folder = None
        if sandbox.kind == "bubblewrap":
            private = tuple(path.resolve() for path in sandbox.private)
            number = threading.get_native_id()
            launch = isolation.bubblewrap(job.language, sandbox.python, private, number)
        elif sandbox.kind == "none":
            folder = stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
            launch = isolation.bare(job.language, sandbox.python, folder)
        else:
            name, seconds = f"evalrun-{start}", int(job.timeout) + 5
            launch = isolation.container(sandbox.kind, job.language, sandbox.image, name, seconds)
        given = job._asdict() | {"start": start, "end": end, "packages": launch.packages}
        if job.language == "python":
            flags, text = ["-sBuXutf8", *["-S"] * (not launch.remove), "-c"], ascii(given)
        else:
            flags, text = ["-e"], json.dumps(given)
        try:
            process = subprocess.Popen(
                [*launch.command, *flags, _runner(job.language)],
                cwd=folder,
                env=launch.env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                **NEW_TREE,
            )
        except OSError as error:
            raise NoSandbox(f"the sandbox did not start: {error}") from None
        watch = _Watch(process, launch, start.encode(), end.encode())
        excess = watch.follow(text.encode(), job.timeout, cancelled)
    early, started, printed = watch.output.decode(errors="replace").partition(start)
    if not started:
        raise NoSandbox(f"the sandbox did not start: {_last(early) or process.returncode}")
    printed, *report = printed.split(end)
    if len(report) == 2:
        ending, _, reason = report[0].partition(" ")
        if ending == "failed" and not reason:
            reason = f"a test failed: {_failure(printed)}"
        return Ending({"passed": True, "failed": False}.get(ending), reason)
    how = f"it exited with {process.returncode} before the tests ended"
    if process.returncode == 137 or "out of memory" in printed:
        how = "it was killed before the tests ended, as it is when memory runs out"
    return Ending(
        False, excess or how + (_last(printed) and f", after printing {_last(printed)!r}")
    )


@cache
def _runner(language: str) -> str:
    name = "run_tests.py" if language == "python" else "run_tests.js"
    return Path(__file__).with_name(name).read_text("utf-8")


def _last(printed: str) -> str:
    return printed.strip().rpartition("\n")[2][-300:]


def _failure(printed: str) -> str:
    """From what node:test printed."""
    at = max(printed.find("not ok"), printed.find("\u2716"), 0)
    return " ".join(printed[at : at + 2000].split())[:400]


class _Thread(NamedTuple):
    process: int
    is_ready: bool  # It runs, or waits only for a processor or the disk.
    seconds: float  # Of processor time, with that of the children that its process has reaped.
    memory: int


class _Watch:
    """Holds a running sandbox to its bounds, from outside, where the code cannot interfere."""

    def __init__(
        self, process: "subprocess.Popen[bytes]", launch: Launch, start: bytes, end: bytes
    ) -> None:
        self._process, self._launch, self._start, self._end = process, launch, start, end
        self._over = threading.Event()
        self.output = bytearray()

    def follow(self, job: bytes, timeout: float, cancelled: threading.Event) -> str:
        """Wait until the code ends, or end it and say which bound it passed."""
        tree = Tree(self._process.pid)
        talk = threading.Thread(target=self._talk, args=(job,), daemon=True)
        try:
            talk.start()
            return self._excess(timeout, cancelled)
        finally:
            if self._launch.remove and self.output.count(self._end) < 2:
                _ask(self._launch.remove)
            elif not self._over.is_set():
                tree.survey()
            # The exit code is lost if the command is killed on its way out.
            if self._over.is_set() and len(self.output) <= OUTPUT:
                self._await_exit()
            tree.end()
            self._process.wait()
            talk.join(1)

    def _await_exit(self) -> None:
        if self._launch.remove or self.output.count(self._end) < 2:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(10 if self._launch.remove else 1)

    def _talk(self, job: bytes) -> None:
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        with suppress(OSError), stdin:
            stdin.write(job)
        with stdout:
            while len(self.output) <= OUTPUT and (chunk := os.read(stdout.fileno(), 1 << 16)):
                self.output += chunk
                if self.output.count(self._end, -len(chunk) - 8192) == 2:
                    break
        self._over.set()

    def _excess(self, timeout: float, cancelled: threading.Event) -> str:
        """Time spent waiting for a processor is not the code's, so a busy machine fails nothing."""
        shortest, longest = (1.0, 1.0) if self._launch.inspect else (0.01, 0.1)
        tick = min(max(timeout / 10, shortest), longest)
        began, starting, computed, slept = time.monotonic(), 0.0, 0.0, 0.0
        looked: float | None = None
        while not self._over.wait(tick) and self._process.poll() is None:
            waited = time.monotonic() - began
            if cancelled.is_set() or not threading.main_thread().is_alive():
                raise NoSandbox("the run was stopped")
            if self._start not in self.output:
                if waited > _START_SECONDS:
                    raise NoSandbox(f"the sandbox did not start in {_START_SECONDS:g}s")
                continue
            threads = list(self._threads())
            computed = max(computed, sum(thread.seconds for thread in threads))
            if looked is None:
                starting = computed  # The interpreter's time, not the code's.
            elif not any(thread.is_ready for thread in threads):
                slept += min(waited - looked, longest)
            looked = waited
            if computed - starting + slept > timeout:
                return f"it was stopped after {timeout:g}s"
            if sum({thread.process: thread.memory for thread in threads}.values()) > MEMORY:
                return f"it used over {MEMORY >> 30} GB of memory"
            if len(threads) > 2 * PROCESSES:  # Where the kernel does not refuse them.
                return f"it started over {PROCESSES} processes and threads"
            if waited > timeout + _LONGEST_WAIT:
                raise NoSandbox(f"the machine was too busy to run the code in {waited:.0f}s")
        self._over.wait(0 if self._process.poll() is None else 5)
        return f"it printed over {OUTPUT >> 20} MB" if len(self.output) > OUTPUT else ""

    def _threads(self) -> Iterator[_Thread]:
        """None where there is no /proc, so that all time counts."""
        if self._launch.inspect:
            for line in _ask(self._launch.inspect).splitlines():
                with suppress(ValueError, IndexError):
                    if b" (cat) R 0 " not in line:  # The one who looks.
                        yield _thread(0, line)._replace(memory=0)  # The container bounds that.
            return
        children: dict[int, list[int]] = {}
        if sys.platform == "linux":
            for child, parent, _ in trees.processes():
                children.setdefault(parent, []).append(child)
        family = [self._process.pid]
        for pid in family:
            family += children.pop(pid, ())
            with suppress(OSError, IndexError):
                for task in Path(f"/proc/{pid}/task").iterdir():
                    yield _thread(pid, (task / "stat").read_bytes())


def _thread(process: int, stat: bytes) -> _Thread:
    """The fields are those of proc_pid_stat(5)."""
    fields = stat.rpartition(b")")[2].split()
    is_first = fields[35] != b"-1"  # Later threads have no exit signal, and repeat the children.
    ticks = sum(map(int, fields[11 : 15 if is_first else 13]))
    return _Thread(process, fields[0] in (b"R", b"D"), ticks / 100, int(fields[21]) * PAGESIZE)


def _ask(command: list[str]) -> bytes:
    with suppress(OSError, subprocess.TimeoutExpired):
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60
        ).stdout
    return b""
