"""A real HTTP server on loopback, whose replies a test scripts."""

import json
import socket
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DROP = object()  # Reply with this to close the connection without an answer.


@dataclass
class Call:
    method: str
    path: str
    headers: dict  # Names in lower case.
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def prompt(self):
        """The last message of a Chat Completions request."""
        return self.json["messages"][-1]["content"]


@dataclass
class Reply:
    """`body` is JSON data, text or bytes; `chunks` are sent one by one in its place."""

    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    chunks: Iterable | None = None


def chat(text, *, finish_reason="stop", usage=(10, 5), **message):
    """A Chat Completions reply."""
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", "content": text, **message},
    }
    body = {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}
    if usage:
        names = ("prompt_tokens", "completion_tokens", "total_tokens")
        body["usage"] = dict(zip(names, (*usage, sum(usage)), strict=True))
    return Reply(body)


class Server(ThreadingHTTPServer):
    """`respond(call)` returns a Reply, DROP, or text for a chat reply. By default it echoes."""

    daemon_threads = True
    block_on_close = False
    request_queue_size = 1024

    def __init__(self, respond=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond or (lambda call: call.prompt)
        self.calls = []
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        try:
            super().handle()
        except ConnectionError:  # The client gave up, as it does at a deadline.
            self.close_connection = True

    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        call = Call(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        with server.lock:
            server.calls.append(call)
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        try:
            reply = server.respond(call)
        finally:
            with server.lock:
                server.in_flight -= 1
        if reply is DROP:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
        else:
            self._send(chat(reply) if isinstance(reply, str) else reply)

    do_GET = do_PUT = do_PATCH = do_POST

    def _send(self, reply):
        self.send_response(reply.status)
        kind = "application/json" if reply.chunks is None else "text/event-stream"
        for name, value in {"content-type": kind, **reply.headers}.items():
            self.send_header(name, value)
        if reply.chunks is None:
            body = _as_bytes(reply.body)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
            return
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for chunk in map(_as_bytes, reply.chunks):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


def _as_bytes(body):
    if isinstance(body, bytes):
        return body
    return (body if isinstance(body, str) else json.dumps(body)).encode()
