"""One worker process as evalrun sees it: requests, replies, deadlines, its log and its end.

Each message is a line of JSON, on the worker's stdin and stdout. Its stderr is the log.

    op      fields                                    reply, with the request's `id`
    start   cwd, env, front, path, setup              none; it comes first
    load    file, name, offered                       names (null for any), mismatch;
                                                      or raised and at; missing and known; clash
    call    file, name, values, offered, context,     value and seconds;
            strict, exact, unknown                    or raised and at; mismatch; unfit; unknown
    find    name                                      value: where that module lies
    cancel  call                                      none
    ping                                              {pong: CPU seconds}, once nothing blocks it

Unasked, it may say {read: PATH}, {wrote: PATH}, {spawned: true} and {set: [NAME, VALUE]}. After the
last it logs the byte FF, so that a new key is known before a later line is masked. It exits when
stdin closes.
"""

import asyncio
import itertools
import json
import os
import selectors
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from math import inf
from queue import SimpleQueue
from typing import Any

import msgspec

from evalrun.core.codec import encode
from evalrun.core.secrets import MaskedStream, mask_message, remember_variables
from evalrun.core.text import shorten
from evalrun.workers.trees import NEW_TREE, Tree, how_it_ended

Message = dict[str, Any]

_TICK = 0.05
_STUCK_AFTER = 0.1  # Seconds with a ping unanswered.
_TIME_TO_TELL = _STUCK_AFTER + 3 * _TICK  # Before which pings cannot show that a call is hindered.
_HINDERED = 0.1  # The share of a call's time that others may take before its timeout is in doubt.
_TIME_TO_EXIT = 10.0
_SURVEY_EVERY = 1.0
_PIPE_HOLDS = 3000 if sys.platform == "win32" else 12_000  # Bytes that never block a write.


def _decode(line: bytearray) -> Any:
    try:
        return msgspec.json.decode(line)
    except msgspec.DecodeError:  # NaN, or half of a surrogate pair.
        return json.loads(line)


class _Waiting:
    __slots__ = (
        "alone",
        "cpu",
        "deadline",
        "future",
        "is_call",
        "loop",
        "size",
        "stuck",
        "timeout",
    )

    future: Any
    loop: asyncio.AbstractEventLoop | None
    size: int
    is_call: bool
    alone: bool
    timeout: float
    deadline: float
    stuck: float  # How long the worker had been stuck before, in all.
    cpu: float  # Its CPU time at the first pong since, as an older one would count its imports.


class Worker:
    """Any thread or loop may ask. Two replies are made here, and have `doubt` where another call
    may be to blame: {overdue: SECONDS}, and {ended: HOW}.
    """

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        on_deed: Callable[[str, Any], None],
    ) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, env=env, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, **NEW_TREE
        )
        self._tree = Tree(self._process.pid)
        self.ended = ""  # How, once it has.
        self.spoilt = False  # A call that was given up may still be running.
        self._on_deed = on_deed
        self._variables_set = threading.Semaphore(0)
        self._lock = threading.RLock()
        self._numbers = itertools.count(1)
        self._waiting: dict[int, _Waiting] = {}
        self._calls = 0  # Made so far.
        self._outbox: list[bytes] = []
        self._unanswered = 0  # Bytes, which may all still be in the pipe.
        self._backlog: SimpleQueue[bytes | None] = SimpleQueue()
        self._backlogged = 0
        self._pinged: float | None = None
        self._stuck_for = self._cpu = 0.0
        self._exit_by: float | None = None
        self._survey_at: float | None = None
        self._over = threading.Event()
        # One may be started before the project's secrets are known, so what it prints waits.
        self._in_use = threading.Event()
        assert self._process.stdout
        self._replies: Any = self._process.stdout
        self._unread, self._at_end = bytearray(), False
        self._reading, self._wanted = threading.Lock(), threading.Event()
        self._loop: asyncio.AbstractEventLoop | None = None  # The one that reads.
        if sys.platform != "win32":
            os.set_blocking(self._replies.fileno(), False)
            self._readable = selectors.DefaultSelector()
            self._readable.register(self._replies, selectors.EVENT_READ)
        self._threads = [
            threading.Thread(target=job, daemon=True, name="evalrun-worker")
            for job in (self._read_log, self._read_replies, self._write_backlog, self._watch)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def gone(self) -> bool:
        return self._over.is_set()

    def tell(self, message: Message) -> None:
        with self._lock:
            self._outbox.append(encode(message) + b"\n")
            self._flush()

    def ask(self, message: Message, timeout: float) -> Future[Message]:
        future: Future[Message] = Future()
        future.set_running_or_notify_cancel()  # Several may wait, so none may cancel it.
        self._post(message, timeout, future, None)
        self._flush()
        self._wanted.set()
        return future

    async def call(self, message: Message, timeout: float) -> Message:
        """The calls of one turn of the loop go out in one write."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Message] = loop.create_future()
        if self._post(message, timeout, future, loop):
            loop.call_soon(self._flush)
        if loop is not self._loop:
            self._read_on(loop)
        try:
            return await future
        except asyncio.CancelledError:
            self.tell({"op": "cancel", "call": message["id"]})
            raise

    def close(self) -> None:
        """Let it run its exit handlers, then end what is left of its tree. It does not wait."""
        self._in_use.set()
        with self._lock:
            if self._exit_by is None and not self.ended:
                patient = not (self._waiting or self.spoilt)
                self._exit_by = time.monotonic() + (_TIME_TO_EXIT if patient else 0.5)
                self._backlogged += 1
                self._backlog.put(None)
                self._wanted.set()

    def wait(self) -> None:
        try:
            self._over.wait()
        finally:
            self._tree.end()
        self._threads[0].join(1)  # A process that got away may hold the log open.

    def _post(
        self, message: Message, timeout: float, future: Any, loop: asyncio.AbstractEventLoop | None
    ) -> bool:
        """Returns whether it is the first in the outbox."""
        message["id"] = number = next(self._numbers)
        line = encode(message) + b"\n"
        waiting = _Waiting()
        waiting.future, waiting.loop, waiting.size = future, loop, len(line)
        waiting.timeout, waiting.deadline = timeout, time.monotonic() + timeout
        waiting.is_call, waiting.stuck, waiting.cpu = message["op"] == "call", self._stuck_for, inf
        with self._lock:
            if self.ended:
                future.set_result({"ended": self.ended, "doubt": waiting.is_call})
                return False
            waiting.alone = not (self._waiting or self.spoilt)
            if len(self._waiting) == 1:
                next(iter(self._waiting.values())).alone = False
            self._calls += waiting.is_call
            self._waiting[number] = waiting
            self._unanswered += waiting.size
            self._outbox.append(line)
            return len(self._outbox) == 1

    def _flush(self) -> None:
        if not self._in_use.is_set():
            self._in_use.set()
        with self._lock:
            if not self._outbox:
                return
            data = b"".join(self._outbox)
            self._outbox.clear()
            # A worker whose interpreter is held reads nothing, and a full pipe would block us.
            if self._backlogged or self.spoilt or max(self._unanswered, len(data)) > _PIPE_HOLDS:
                self._backlogged += 1
                self._backlog.put(data)
            else:
                self._write(data)

    def _write(self, data: bytes) -> None:
        assert self._process.stdin
        unsent = memoryview(data)
        with suppress(OSError, ValueError):  # It has ended, as the reader will find.
            while unsent:
                unsent = unsent[self._process.stdin.write(unsent) :]

    def _write_backlog(self) -> None:
        assert self._process.stdin
        while data := self._backlog.get():
            self._write(data)
            with self._lock:
                self._backlogged -= 1
        if self._survey_at is not None:
            self._tree.survey()
        self._process.stdin.close()

    def _read_replies(self) -> None:
        """A loop that makes calls reads their replies itself, which saves a fifth of a quick call.

        This thread reads for all others, and on Windows, whose loops cannot watch a pipe.
        """
        self._in_use.wait()
        while self._read_some():
            if sys.platform != "win32":
                if self._loop and not self._others_wait():
                    self._wanted.wait(_TICK / 2)
                    self._wanted.clear()
                else:
                    self._readable.select(_TICK)
        if sys.platform != "win32":
            self._readable.close()
        with self._lock:
            if self._loop and not self._loop.is_closed():
                with suppress(RuntimeError):
                    self._loop.call_soon_threadsafe(self._stop_reading, self._loop)
            else:
                self._replies.close()
        # Its last words to the log, and its exit code, may be just behind.
        self._threads[0].join(_STUCK_AFTER)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.5)
        self._finish("was replaced by another program, or closed its pipes")

    def _others_wait(self) -> bool:
        with self._lock:
            loops = (each.loop for each in self._waiting.values())
            return self._exit_by is not None or any(loop is not self._loop for loop in loops)

    def _read_on(self, loop: asyncio.AbstractEventLoop) -> None:
        with self._lock:
            is_free = self._loop is None or self._loop.is_closed()
            if sys.platform != "win32" and is_free and not self._at_end:
                self._loop = loop
                loop.add_reader(self._replies, self._on_readable, loop)
        self._wanted.set()

    def _on_readable(self, loop: asyncio.AbstractEventLoop) -> None:
        if not self._read_some():
            loop.remove_reader(self._replies)
            self._wanted.set()

    def _stop_reading(self, loop: asyncio.AbstractEventLoop) -> None:
        loop.remove_reader(self._replies)
        self._replies.close()

    def _read_some(self) -> bool:
        """Returns whether more may come."""
        with self._reading:
            chunk = b"" if self._at_end else self._replies.read(1 << 16)
            if chunk is None:  # Nothing yet.
                return True
            self._unread += chunk
            if b"\n" in chunk:
                *lines, self._unread = self._unread.split(b"\n")
                self._settle([reply for line in lines if (reply := self._take(line))])
            self._at_end = not chunk
            return bool(chunk)

    def _take(self, line: bytearray) -> Message | None:
        try:
            message: Message = _decode(line)
            if "id" in message:
                return message
        except (ValueError, TypeError, RecursionError):  # A start-up script may print.
            _log(shorten(mask_message(line.decode(errors="replace")), 1000).encode() + b"\n")
            return None
        if "pong" in message:
            self._pinged, self._cpu = None, message["pong"]
            with self._lock:
                for each in self._waiting.values():
                    each.cpu = min(each.cpu, self._cpu)
        elif "set" in message:
            remember_variables(dict([message["set"]]))
            self._variables_set.release()
        elif "spawned" in message:
            self._survey_at = time.monotonic() + _TICK / 2
        for deed in ("read", "wrote", "spawned"):
            if deed in message:
                self._on_deed(deed, message[deed])
        return None

    def _settle(self, replies: list[Message]) -> None:
        by_loop: dict[asyncio.AbstractEventLoop | None, list[tuple[Any, Message]]] = {}
        with self._lock:
            for reply in replies:
                if waiting := self._waiting.pop(reply["id"], None):
                    self._unanswered -= waiting.size
                    late = is_late(reply, waiting.timeout)
                    outcome = self._overdue(reply["id"], waiting) if late else reply
                    by_loop.setdefault(waiting.loop, []).append((waiting.future, outcome))
        for loop, settled in by_loop.items():
            if loop is None or loop is asyncio._get_running_loop():
                set_results(settled)
            else:
                with suppress(RuntimeError):  # The loop has closed since.
                    loop.call_soon_threadsafe(set_results, settled)

    def _read_log(self) -> None:
        assert self._process.stderr
        self._in_use.wait()
        masked = MaskedStream()
        with self._process.stderr as log:
            while chunk := os.read(log.fileno(), 1 << 16):
                for _ in range(chunk.count(b"\xff")):
                    if not self._variables_set.acquire(timeout=0.5):
                        break
                _log(masked.feed(chunk.replace(b"\xff", b"")))
        if rest := masked.end():
            _log(rest + b"\n")

    def _watch(self) -> None:
        before = time.monotonic()
        while not self._over.wait(_TICK):
            now = time.monotonic()
            if self._survey_at is not None and now > self._survey_at:
                self._survey_at = now + _SURVEY_EVERY
                self._tree.survey()
            if self._process.poll() is not None:  # A child of its may keep the pipes open.
                self._threads[1].join(1)
                self._finish("")
            elif self._exit_by is not None and now > self._exit_by:
                self._finish("was stopped")
            else:
                self._keep_time(now, now - before)
            before = now

    def _keep_time(self, now: float, passed: float) -> None:
        pinged = self._pinged
        is_stuck = pinged is not None and now - pinged > _STUCK_AFTER
        self._stuck_for += passed if is_stuck else 0
        with self._lock:
            waiting = list(self._waiting.items())
        if pinged is None and any(each.is_call for _, each in waiting):
            self._pinged = now
            self.tell({"op": "ping"})
        overdue = [self._overdue(number, each) for number, each in waiting if now > each.deadline]
        if overdue:
            self.spoilt = True
            self._settle(overdue)
            # A short pause is no reason to lose the answers that other calls are paying for.
            if pinged is not None and now - pinged > min(r["overdue"] for r in overdue) / 2:
                self._finish("was stuck")
            for reply in overdue:
                self.tell({"op": "cancel", "call": reply["id"]})

    def _overdue(self, number: int, call: _Waiting) -> Message:
        hindrance = self._stuck_for - call.stuck + max(0, self._cpu - call.cpu)
        may_be_hindered = call.timeout < _TIME_TO_TELL or hindrance > _HINDERED * call.timeout
        return {"id": number, "overdue": call.timeout, "doubt": may_be_hindered and not call.alone}

    def _finish(self, otherwise: str) -> None:
        code = self._process.poll()
        with self._lock:
            if self.ended:
                return
            self.ended = otherwise if code is None else how_it_ended(code)
            replies = [
                {"id": number, "ended": self.ended, "doubt": each.is_call and self._calls > 1}
                for number, each in self._waiting.items()
            ]
            self._backlogged += 1
        if code is None or self._survey_at is not None:
            self._tree.survey()
        self._tree.end()
        self._process.kill()
        self._process.wait()
        self._backlog.put(None)
        self._settle(replies)
        self._over.set()


def is_late(reply: Message, timeout: float) -> bool:
    """By the function's own time, so that it does not matter whether a timer rang first."""
    seconds: float = reply.get("seconds", 0)
    return seconds > timeout


def set_results(settled: list[tuple[Any, Message]]) -> None:
    for future, reply in settled:
        if not future.done():
            future.set_result(reply)


def _log(data: bytes) -> None:
    with suppress(OSError, ValueError, AttributeError):  # It may be closed, or absent.
        sys.stderr.write(data.decode(errors="replace"))
        sys.stderr.flush()
