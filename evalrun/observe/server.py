"""An HTTP server on loopback, in a thread of its own.

It answers while evalrun waits for the app to be imported, when no event loop is running yet.
"""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import h11

from evalrun.core.codec import encode

LARGEST_REQUEST = 128 << 20

Headers = list[tuple[str, str]]

_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_BACKLOG = 1024


class Visit:
    """One request, and the way to its reply."""

    def __init__(self, request: h11.Request, connection: "_Connection") -> None:
        self.method = request.method.decode()
        self.target = request.target.decode("latin-1")
        self.headers: Headers = [(k.decode(), v.decode("latin-1")) for k, v in request.headers]
        self.body = bytearray()
        self.oversized = False  # Then `body` is not all of it.
        self._connection = connection

    def header(self, name: str) -> str:
        return next((value for key, value in self.headers if key == name), "")

    def start(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        reason = _PHRASES.get(status, "")
        self._connection.send(h11.Response(status_code=status, headers=[*headers], reason=reason))

    def write(self, chunk: bytes) -> None:
        self._connection.send(h11.Data(data=chunk))

    def end(self) -> None:
        self._connection.send(h11.EndOfMessage())

    def reply(self, status: int, body: bytes, headers: Iterable[tuple[str, str]] = ()) -> None:
        self.start(status, [*headers, ("content-length", str(len(body)))])
        if body and self.method != "HEAD":
            self.write(body)
        self.end()

    def refuse(self, status: int, why: str) -> None:
        """In the form that the vendors' SDKs show, and do not try again."""
        body = encode({"error": {"type": "evalrun", "message": f"evalrun: {why}"}})
        self.reply(
            status, body, [("content-type", "application/json"), ("x-should-retry", "false")]
        )


class Server:
    """`admits` sees a request's target before its body is read. `handle` is cancelled if the
    client leaves, and the connection is dropped if it returns with its reply unfinished.
    """

    def __init__(
        self, admits: Callable[[str], bool], handle: Callable[[Visit], Awaitable[None]]
    ) -> None:
        self.admits, self.handle = admits, handle
        self.connections: set[_Connection] = set()
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG)
        self.origin = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run, daemon=True, name="evalrun-relay")
        self._thread.start()

    @property
    def serving(self) -> bool:
        return self._thread.is_alive()

    def close(self) -> None:
        with suppress(RuntimeError):  # It has closed already.
            self.loop.call_soon_threadsafe(self._closing.set)
        self._thread.join(5)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        server = await self.loop.create_server(
            lambda: _Connection(self), sock=self._socket, backlog=_BACKLOG
        )
        await self._closing.wait()
        server.close()
        for connection in list(self.connections):
            connection.transport.abort()
        await asyncio.sleep(0)


class _Connection(asyncio.Protocol):
    def __init__(self, server: Server) -> None:
        self._server = server
        self._http = h11.Connection(h11.SERVER, max_incomplete_event_size=1 << 20)
        self._task: asyncio.Task[None] | None = None
        self._unsent: list[bytes] = []

    def connection_made(self, transport: Any) -> None:
        self.transport: asyncio.Transport = transport
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._server.connections.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._server.connections.discard(self)
        if self._task and self._http.our_state not in (h11.DONE, h11.MUST_CLOSE):
            self._task.cancel()

    def data_received(self, data: bytes) -> None:
        self._http.receive_data(data)
        self._read()

    def send(self, event: h11.Event) -> None:
        """What is sent in one turn of the loop goes out in one write."""
        if not self._unsent:
            self._server.loop.call_soon(self._flush)
        self._unsent.append(self._http.send(event) or b"")

    def _flush(self) -> None:
        if not self.transport.is_closing():
            self.transport.write(b"".join(self._unsent))
        self._unsent.clear()

    def _close(self) -> None:
        self._flush()
        self.transport.close()

    def _read(self) -> None:
        try:
            while not self._task and self._take(self._http.next_event()):
                pass
        except h11.RemoteProtocolError:
            self.transport.write(b"HTTP/1.1 400 Bad Request\r\ncontent-length: 0\r\n\r\n")
            self._close()

    def _take(self, event: object) -> bool:
        if isinstance(event, h11.Request):
            self._visit = Visit(event, self)
            if not self._server.admits(self._visit.target):
                self._visit.refuse(403, "this address is not that of a run")
                self._close()
                return False
            if self._http.they_are_waiting_for_100_continue:
                self.send(h11.InformationalResponse(status_code=100, headers=[]))
        elif isinstance(event, h11.Data):
            self._visit.oversized |= len(self._visit.body) + len(event.data) > LARGEST_REQUEST
            if not self._visit.oversized:
                self._visit.body += event.data
        elif isinstance(event, h11.EndOfMessage):
            self._task = self._server.loop.create_task(self._answer(self._visit))
        else:
            return False
        return True

    async def _answer(self, visit: Visit) -> None:
        try:
            await self._server.handle(visit)
        finally:
            self._task = None
            if self._http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                self._http.start_next_cycle()
                self._read()
            else:
                self._close()
