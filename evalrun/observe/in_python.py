"""Runs in a Python worker before the app is imported, to say whose model call each one is.

All of an app's clients hold one address of the relay. As a request goes out, the token in it is
exchanged for that of the case, which follows the work into threads and through queues. Like the
worker, this uses the standard library alone, and nothing that Python 3.9 lacks.
"""

from __future__ import annotations

import asyncio
import asyncio.proactor_events
import asyncio.selector_events
import contextvars
import functools
import http.client
import json
import os
import queue
import re
import socket
import ssl
import subprocess
import sys
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_HEAD = 400  # Bytes, within which a request's path ends.
_UNSET = object()


def _around(owner: Any, name: str) -> Callable[[Any], None]:
    """Replace a method by the decorated function, which gets the original first."""

    def decorate(function: Any) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def replaced(*values: Any, **named: Any) -> Any:
            return function(original, *values, **named)

        setattr(owner, name, replaced)

    return decorate


class Hook:
    def __init__(self, settings: dict[str, Any], call_context: contextvars.ContextVar[Any]) -> None:
        self._settings = settings
        self._shared: str = settings["token"]  # It says only that a call is some worker's.
        self._start = settings["base"] + self._shared
        self._path = urlsplit(self._start).path.encode()
        self._relayed = urlsplit(settings["base"]).path.encode()
        self._generating = re.compile(rb"POST \S*" + settings["generating"].encode() + rb"[ ?]")
        self._embedding = re.compile(rb"POST \S*(/embeddings|mbedContents?)[ ?]")
        self._caseless: list[str] = settings["caseless"]
        self._of_call = call_context
        # For work that was handed over: the token, how it came, and the call that it overrides.
        self._handed: contextvars.ContextVar[Any] = contextvars.ContextVar("handed", default=None)
        self._taken: contextvars.ContextVar[Any] = contextvars.ContextVar("taken", default=_UNSET)
        # The modules that are yet to be imported, and how each is changed then.
        self._changes: dict[str, Callable[[Any], None]] = dict.fromkeys(
            ("httpx", "httpx2"), self._redirect
        )
        if settings["traces"]:
            self._changes["opentelemetry.sdk.trace"] = self._follow_spans
        self._is_fork = False

    def install(self) -> None:
        self._follow_threads()
        self._follow_queues()
        self._follow_children()
        self._follow_variables()
        self._mark_requests()
        os.environ.update(self._settings["traces"])
        sys.meta_path.insert(0, self)
        for name in self._changes.keys() & sys.modules.keys():
            self._changes.pop(name)(sys.modules[name])

    def token(self) -> str:
        if self._is_fork:
            return self._shared
        call = self._of_call.get(_UNSET)
        if (handed := self._handed.get()) and handed[2] is call:
            return str(handed[0])
        if call is not _UNSET:
            return str(call or self._settings["nobody"])
        is_import = threading.current_thread() is threading.main_thread()
        return str(self._settings["starting"] if is_import else self._shared)

    def _hand(self, token: str, how: str = "") -> Any:
        return self._handed.set((token, how, self._of_call.get(_UNSET)))

    def _carrying(self, function: Any, token: str) -> Any:
        def carried(*values: Any, **named: Any) -> Any:
            before = self._hand(token)
            try:
                return function(*values, **named)
            finally:
                self._handed.reset(before)

        return carried

    def _follow_threads(self) -> None:
        @_around(threading.Thread, "start")
        def start(original: Any, thread: Any) -> Any:
            token, job = self.token(), getattr(thread, "_target", None)
            # A pool's thread outlives its starter, as does one that no case started.
            is_pooled = str(getattr(job, "__module__", "")).startswith(
                ("concurrent.", "multiprocessing.", "__main__")
            )
            is_own = not is_pooled and token not in self._caseless
            thread.run = self._carrying(thread.run, token if is_own else self._shared)
            return original(thread)

        @_around(ThreadPoolExecutor, "submit")
        def submit(original: Any, pool: Any, job: Any, /, *values: Any, **named: Any) -> Any:
            return original(pool, self._carrying(job, self.token()), *values, **named)

    def _follow_queues(self) -> None:
        """A consumer works for whoever put the job there."""
        giver, took = self._giver, self._took

        def put(original: Any, jobs: Any, item: Any) -> None:
            original(jobs, item)
            vars(jobs).setdefault("_evalrun", deque()).append(giver(item))

        def get(original: Any, jobs: Any) -> Any:
            givers = vars(jobs).get("_evalrun")
            return took(original(jobs), givers.popleft() if givers else None)

        for kind in (queue.Queue, asyncio.Queue):
            _around(kind, "_put")(put)
            _around(kind, "_get")(get)

        class SimpleQueue(queue.SimpleQueue):  # type: ignore[type-arg]
            def put(self, item: Any, block: bool = True, timeout: Any = None) -> None:
                super().put((item, giver(item)))

            def get(self, block: bool = True, timeout: Any = None) -> Any:
                return took(*super().get(block, timeout))

            def get_nowait(self) -> Any:
                return self.get(False)

            put_nowait = put

        vars(queue)["SimpleQueue"] = SimpleQueue

    def _giver(self, item: Any) -> str | None:
        is_lent = item is self._taken.get()  # Such as a client, on its way back to a pool.
        return None if is_lent else self.token()

    def _took(self, item: Any, giver: str | None) -> Any:
        own, how = self.token(), (self._handed.get() or (None, None))[1]
        self._taken.set(item)
        if how == "queue" or (own == self._shared and how != "torn"):
            self._hand(giver or self._shared, "queue")
        elif giver not in (None, own, self._shared, *self._caseless):
            self._hand(self._shared, "torn")  # It began as one case's, and may work for either.
        return item

    def _follow_children(self) -> None:
        """Only a process that its starter waits for is sure to serve that case alone."""

        @_around(subprocess.Popen, "__init__")
        def start(original: Any, process: Any, *values: Any, **named: Any) -> None:
            if len(values) < 11:  # Else `env` is among them.
                is_awaited = sys._getframe(2).f_globals is vars(subprocess)
                own = self._settings["base"] + self.token() if is_awaited else self._start
                given = named.get("env")
                env = {**self._settings["for_children"], **os.environ} if given is None else given
                named["env"] = {
                    name: value.replace(self._start, own) if isinstance(value, str) else value
                    for name, value in env.items()
                }
            original(process, *values, **named)

        if sys.platform != "win32":
            os.register_at_fork(after_in_child=lambda: setattr(self, "_is_fork", True))

    def _follow_variables(self) -> None:
        """An address that the app sets, from a .env file or otherwise, is relayed as well."""

        @_around(type(os.environ), "__setitem__")
        def set_variable(original: Any, variables: Any, name: Any, value: Any) -> None:
            if name in self._settings["variables"] and isinstance(value, str):
                value = self._pointed(value)
            original(variables, name, value)

        for name in os.environ.keys() & self._settings["variables"]:
            os.environ[name] = os.environ[name]

    def _pointed(self, url: str) -> str:
        if url.startswith(self._settings["base"]):
            return url
        return self._tell(self._settings["point"], url)

    def _tell(self, address: str, text: str) -> str:
        parts = urlsplit(address)
        connection = http.client.HTTPConnection(parts.netloc)
        try:
            connection.request("POST", parts.path, text.encode(errors="replace"))
            return connection.getresponse().read().decode()
        finally:
            connection.close()

    def _mark_requests(self) -> None:
        """At the socket, which every HTTP library comes to in the caller's own context."""

        sending = threading.local()

        def once(send: Callable[[Callable[[Any], Any]], Any]) -> Any:
            """One of these methods may call another, and a call must be told of only once."""
            if getattr(sending, "now", False):
                return send(lambda data: data)
            sending.now = True
            try:
                return send(self._marked)
            finally:
                sending.now = False

        def marking(original: Any, channel: Any, data: Any, *rest: Any) -> Any:
            return once(lambda mark: original(channel, mark(data), *rest))

        def marking_lines(original: Any, channel: Any, lines: Any) -> Any:
            lines = list(lines)
            return once(lambda mark: original(channel, [*map(mark, lines[:1]), *lines[1:]]))

        selecting = vars(asyncio.selector_events)["_SelectorSocketTransport"]
        proactive = vars(asyncio.proactor_events)["_ProactorBaseWritePipeTransport"]
        for owner, name in (
            (socket.socket, "send"),
            (socket.socket, "sendall"),
            (ssl.SSLSocket, "send"),
            (ssl.SSLObject, "write"),
            (selecting, "write"),
            (proactive, "write"),
        ):
            _around(owner, name)(marking)
        _around(selecting, "writelines")(marking_lines)

    def _marked(self, data: Any) -> Any:
        """As long as it was, since a caller counts the bytes that were sent."""
        if not isinstance(data, (bytes, bytearray, memoryview)):
            return data
        head = bytes(data[:_HEAD])
        place = head.find(self._path, 0, len(b"OPTIONS ") + len(self._path))
        # An exporter's thread sends every case's spans, whoever started it.
        if place > 0 and not head.startswith(b"/traces/", place + len(self._path)):
            end = place + len(self._path)
            return b"".join((head[: end - len(self._shared)], self.token().encode(), data[end:]))
        offline = self._settings["offline"]
        is_paid = self._generating.match(head) or (offline and self._embedding.match(head))
        if is_paid and self._relayed not in head:
            self._tell(f"{self._settings['base']}{self.token()}/unseen", "")
            if offline:
                raise RuntimeError(offline)
        return data

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._changes:
            return None
        change = self._changes.pop(name)  # Another finder may ask all the others in turn.
        finders = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        self._changes[name] = change
        if spec and spec.loader:

            @_around(spec.loader, "exec_module")
            def execute(original: Any, module: Any) -> None:
                original(module)
                if module.__name__ in self._changes:
                    self._changes.pop(module.__name__)(module)

        return spec

    def _follow_spans(self, sdk: Any) -> None:
        """A case's spans go in its trace, and evalrun is told of the outermost, to wait for."""
        api = sys.modules["opentelemetry.trace"]

        @_around(sdk.Tracer, "start_span")
        def start(
            original: Any, tracer: Any, name: Any, context: Any = None, *rest: Any, **named: Any
        ) -> Any:
            token, above = self.token(), api.get_current_span(context).get_span_context()
            is_nobodys = token in self._caseless
            if token == self._shared or above.trace_id == int(token * 2, 16) > 0:
                return original(tracer, name, context, *rest, **named)
            if not (is_nobodys and above.is_valid):
                own = os.urandom(8).hex() if is_nobodys else token
                ids = api.SpanContext(int(own * 2, 16), int(own, 16), True, api.TraceFlags(1))
                context = api.set_span_in_context(api.NonRecordingSpan(ids), context)
            span = original(tracer, name, context, *rest, **named)
            if span.is_recording() and not is_nobodys:
                number = span.get_span_context().span_id
                self._tell(f"{self._settings['base']}{token}/span", f"{number:016x}")
            return span

    def _redirect(self, httpx: Any) -> None:
        """With no variable set, an SDK goes to its vendor's own address."""

        def send(original: Any, transport: Any, request: Any) -> Any:
            url, vendors = str(request.url), self._settings["vendors"]
            usual = next((each for each in vendors if url.startswith(each + "/")), None)
            if usual is None or self.token() == self._settings["nobody"]:
                return original(transport, request)
            relayed = httpx.Request(
                request.method,
                vendors[usual] + url[len(usual) :],
                headers=request.headers,
                stream=request.stream,
                extensions=request.extensions,
            )
            if type(transport._pool).__name__.endswith("Proxy"):  # The relay uses it in turn.
                if "_evalrun" not in vars(transport):
                    is_sync = isinstance(transport, httpx.HTTPTransport)
                    kind = httpx.HTTPTransport if is_sync else httpx.AsyncHTTPTransport
                    transport._evalrun = kind(verify=False)  # It speaks no TLS.
                transport = transport._evalrun
            return original(transport, relayed)

        _around(httpx.HTTPTransport, "handle_request")(send)
        _around(httpx.AsyncHTTPTransport, "handle_async_request")(send)


if "worker" in globals():
    Hook(json.loads(os.environ["EVALRUN_RELAY"]), globals()["worker"].call_context).install()
