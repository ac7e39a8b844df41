"""The relay: it passes an app's model calls on to where they would have gone, and shows each to
the case that made it.

Its addresses read /SECRET/TOKEN/PLACE/..., where TOKEN says whose call it is, and PLACE is the
number of an upstream address that was registered before, or the name of one of `routes`.
"""

import asyncio
import hmac
import io
import json
import os
import re
import secrets
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Protocol
from urllib.parse import unquote

from msgspec.structs import replace

from evalrun import workers
from evalrun.core.calls import Answer
from evalrun.core.errors import TargetError
from evalrun.core.files import up_to_repository
from evalrun.core.secrets import remember, remember_in_url
from evalrun.observe import traces
from evalrun.observe.calls import GENERATING, Call, Reply
from evalrun.observe.server import LARGEST_REQUEST, Headers, Server, Visit
from evalrun.providers import urls
from evalrun.providers.transport import Transport
from evalrun.providers.vendors import VENDORS

SETTINGS = "EVALRUN_RELAY"  # The variable from which a worker's hook learns of the relay.
NOBODY = "0" * 16  # The token of calls that are not an observed app's, such as a check's.
STARTING = "1" * 16  # Of those that an app makes as it is imported.
OFFLINE = "offline, and no reply to this model request is stored"

# The variables that SDKs take their address from, each with its vendor.
VARIABLES = {
    "OPENAI_BASE_URL": "openai",
    "OPENAI_API_BASE": "openai",  # LangChain and LlamaIndex
    "ANTHROPIC_BASE_URL": "anthropic",
    "ANTHROPIC_API_URL": "anthropic",  # LangChain
    "AZURE_OPENAI_ENDPOINT": "azure",
    "GOOGLE_GEMINI_BASE_URL": "gemini",
}
_DEFAULTS = {VENDORS[v].url_variables[0]: VENDORS[v] for v in ("openai", "anthropic", "gemini")}

# These belong to one connection. Bodies arrive decompressed.
_OF_THE_HOP = frozenset(
    {"connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding"}
)
_NOT_SENT_ON = _OF_THE_HOP | {"host", "content-length", "accept-encoding", "expect"}
_ADDRESS = re.compile(r"/\w+/(\w+)/(\w+)([/?].*|)")


class Refusal(Exception):
    """The call is not to be made. The app is told why."""


class Listener(Protocol):
    """Whoever answers for a call. The relay calls these on `loop`."""

    loop: asyncio.AbstractEventLoop

    def waves_through(self, call: Call) -> bool:
        """Take on a call that needs no `admit`, which saves it two changes of thread. This alone
        is called in the relay's thread.
        """

    async def admit(self, call: Call) -> Reply | None:
        """Return when the call may go out, or with the reply to give in its place."""

    def settle(self, call: Call) -> None:
        """Once for each call that was admitted or waved through, however it has ended."""


Route = Callable[[Visit, str, str], Awaitable[None]]  # With the token, and the rest of the path.


class Relay:
    def __init__(self) -> None:
        self._secret = secrets.token_hex(16)
        remember([self._secret])
        self.workers_token = new_token()  # In the variables of workers, which many cases share.
        self.listeners: dict[str, Listener] = {}  # By token.
        self.latecomers: Listener | None = None  # For the tokens of cases that have ended.
        self.routes: dict[str, Route] = {"point": self._point}
        # An app is imported before there is a run. Its calls are replayed from `recall`, and those
        # that were bought wait in `unbilled` for the run to pay for them.
        self.recall: Callable[[str], Answer | None] = lambda key: None
        self.unbilled: deque[Call] = deque()
        self.offline = False
        self.runs = 0  # Those that are under way.
        self.used = False
        self._pointer = new_token()  # Only a worker's hook has it, so no address gives it away.
        self._places: dict[str, int] = {}
        self._upstreams: list[_Upstream] = []
        self._lock = threading.Lock()
        self._server = Server(self._admits, self._handle)

    @property
    def serving(self) -> bool:
        return self._server.serving

    def close(self) -> None:
        self._server.close()

    def address(self, token: str, place: str | int) -> str:
        return f"{self._server.origin}/{self._secret}/{token}/{place}"

    def pointed(self, url: str, token: str) -> str:
        """The address that stands for `url`. What is no URL stays, for the app to complain of."""
        if not urls.parse(url.strip()) or url.startswith(self._server.origin + "/"):
            return url
        with self._lock:
            if url not in self._places:
                self._places[url] = len(self._upstreams)
                self._upstreams.append(_Upstream(url.strip()))
        return self.address(token, self._places[url]) + "/" * url.endswith("/")

    def variables(self, token: str, known: Mapping[str, str]) -> dict[str, str]:
        """What to add to the environment of a process that would else go by `known`.

        A vendor's usual address is assumed only where its key is known: with none, the app may
        well have a default of its own.
        """
        usual = {
            name: vendor.url
            for name, vendor in _DEFAULTS.items()
            if any(map(known.get, vendor.key_variables))
            and not any(n in known for n, v in VARIABLES.items() if VENDORS[v] is vendor)
        }
        named = {name: known[name] for name in VARIABLES if known.get(name)}
        found = {name: self.pointed(url, token) for name, url in (usual | named).items()}
        return found | _past_proxies(known)

    def in_workers(self, runtime: workers.Runtime) -> workers.Runtime:
        """`runtime` with the hook that says whose call each is. The hook sees where a call is
        bound, so a variable that is not set can stay so.
        """
        token = self.workers_token
        variables = self.variables(token, os.environ)
        usual = {
            name: variables.pop(name) for name in _DEFAULTS.keys() & variables - os.environ.keys()
        }
        settings = {
            "base": self.address(token, "").removesuffix(f"{token}/"),
            "token": token,
            "nobody": NOBODY,
            "starting": STARTING,
            "caseless": [NOBODY, STARTING, workers.OF_A_TOOL],
            "offline": self.offline and f"evalrun: {OFFLINE}",
            "point": self.address(self._pointer, "point"),
            "variables": list(VARIABLES),
            "vendors": {v.url: self.pointed(v.url, token) for v in _DEFAULTS.values()},
            "for_children": usual,
            "generating": GENERATING,
            "traces": traces.variables(self.address(token, "traces"), os.environ),
        }
        variables[SETTINGS] = json.dumps(settings, sort_keys=True)
        hooks = (str(Path(__file__).with_name(name)) for name in ("in_python.py", "in_node.cjs"))
        return replace(
            runtime, env=(*runtime.env, *variables.items()), setup=(*runtime.setup, *hooks)
        )

    def _admits(self, target: str) -> bool:
        start = f"/{self._secret}/".encode()
        return hmac.compare_digest(target.encode()[: len(start)], start)

    async def _handle(self, visit: Visit) -> None:
        found = _ADDRESS.fullmatch(visit.target)
        token, place, rest = found.groups() if found else ("", "", "")
        steps = re.split(r"[/\\]", unquote(rest.partition("?")[0]))
        if place in self.routes:
            await self.routes[place](visit, token, rest)
        elif place.isdecimal() and int(place) < len(self._upstreams) and ".." not in steps:
            await self._relay(visit, token, self._upstreams[int(place)], rest)
        else:
            visit.refuse(404, "the relay forwards only to the addresses that the app was given")

    async def _point(self, visit: Visit, token: str, rest: str) -> None:
        """The app has set one of the variables itself, as it does when it loads a .env file."""
        if hmac.compare_digest(token.encode(), self._pointer.encode()):
            url = visit.body.decode(errors="replace")
            visit.reply(200, self.pointed(url, self.workers_token).encode())
        else:
            visit.refuse(403, "this address is not that of a run")

    async def _relay(self, visit: Visit, token: str, upstream: "_Upstream", rest: str) -> None:
        call = Call(visit.method, upstream.url_of(rest), visit.headers, bytes(visit.body))
        listener = self.listeners.get(token, None if token == NOBODY else self.latecomers)
        is_early = not listener and token in (STARTING, self.workers_token)
        try:
            if not listener:
                stored = await self._outside_a_run(call, is_early=is_early)
            else:
                stored = None if listener.waves_through(call) else await _admitted(listener, call)
        except Refusal as refusal:
            visit.refuse(400, str(refusal))
            return
        try:
            if stored:
                visit.reply(stored.status, stored.body, stored.headers)
            elif visit.oversized:
                raise TargetError(f"a request is over {LARGEST_REQUEST >> 20} MB", fatal=True)
            elif visit.header("upgrade").lower() == "websocket":
                raise TargetError("it does not carry WebSockets", fatal=True)
            else:
                await upstream.forward(call, visit)
        except TargetError as error:
            # The app meets a server that is down, or that breaks off, as a dropped connection.
            call.error, call.relay_broke = str(error), not error.retry
            call.sent = not (error.unreachable or error.fatal)
            if call.relay_broke and not call.reply:
                visit.refuse(502, f"the relay failed: {error}")
        except Exception as error:
            call.error, call.relay_broke = repr(error), True
        finally:
            call.ended = time.perf_counter()
            if listener:
                with suppress(RuntimeError):  # Its run is over.
                    listener.loop.call_soon_threadsafe(listener.settle, call)
            elif is_early and not stored:
                self.unbilled.append(call)

    async def _outside_a_run(self, call: Call, *, is_early: bool) -> Reply | None:
        """Raises Refusal."""
        replayable = is_early and call.is_repeatable
        if replayable and (record := await asyncio.to_thread(self.recall, call.key())):
            return Reply.stored_as(record)
        if self.offline:
            raise Refusal(OFFLINE)
        return None


async def _admitted(listener: Listener, call: Call) -> Reply | None:
    """`admit`, on its own loop. A call that the app gives up meanwhile is settled unsent."""
    loop = asyncio.get_running_loop()
    outcome: asyncio.Future[Reply | None] = loop.create_future()

    def deliver(task: asyncio.Task[Reply | None]) -> None:
        error = Refusal("the run is over") if task.cancelled() else task.exception()
        if not outcome.cancelled():
            outcome.set_exception(error) if error else outcome.set_result(task.result())
        elif not error:
            abandon()

    def abandon() -> None:
        call.sent, call.ended = False, time.perf_counter()
        with suppress(RuntimeError):
            listener.loop.call_soon_threadsafe(listener.settle, call)

    def done(task: asyncio.Task[Reply | None]) -> None:
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(deliver, task)

    def start() -> None:
        listener.loop.create_task(listener.admit(call)).add_done_callback(done)

    try:
        listener.loop.call_soon_threadsafe(start)
    except RuntimeError:
        raise Refusal("the run is over") from None
    try:
        return await outcome
    except asyncio.CancelledError:
        if not outcome.cancelled() and not outcome.exception():
            abandon()
        raise


class _Upstream:
    """A base URL that the app would have used."""

    def __init__(self, url: str) -> None:
        parts = urls.parse(url)
        assert parts
        remember_in_url(url)
        self._base, self._query = urls.origin(parts) + parts.path.rstrip("/"), parts.query
        self._own = urls.basic_auth(parts)
        self._transport = Transport(urls.origin(parts), {}, ("NODE_EXTRA_CA_CERTS",), streams=True)

    def url_of(self, rest: str) -> str:
        path, _, query = rest.partition("?")
        query = "&".join(filter(None, (self._query, query)))
        return self._base + path + (query and f"?{query}")

    async def forward(self, call: Call, visit: Visit) -> None:
        headers = [*_without(call.headers, _NOT_SENT_ON.union(self._own)), *self._own.items()]
        call.began = time.perf_counter()
        response = await self._transport.send(call.method, call.url, call.body, headers)
        async with aclosing(response):
            passed = _without(response.header_lines, _OF_THE_HOP)
            call.reply = reply = Reply(response.status, passed)
            visit.start(reply.status, passed)
            length, received = response.headers.get("content-length"), 0
            async for chunk in response:
                visit.write(chunk)
                reply.chunks.append(chunk)
                # An app may hang up on the last byte, which ends this call before the stream ends.
                received += len(chunk)
                reply.whole = str(received) == length
            reply.whole = True
            visit.end()


def _without(headers: Headers, names: frozenset[str]) -> Headers:
    return [(name, value) for name, value in headers if name not in names]


def _past_proxies(known: Mapping[str, str]) -> dict[str, str]:
    """A proxy could not reach the relay, and must not see its secret."""
    if not any(name.lower() in ("http_proxy", "all_proxy") and known[name] for name in known):
        return {}
    listed = known.get("no_proxy") or known.get("NO_PROXY") or ""
    listed = listed if listed == "*" else f"{listed},127.0.0.1".lstrip(",")
    return {"no_proxy": listed, "NO_PROXY": listed}


def new_token() -> str:
    return secrets.token_hex(len(NOBODY) // 2)


def in_dotenv_files(folders: Iterable[Path]) -> dict[str, str]:
    """The addresses and keys that an app in these folders may load for itself.

    It does not let them override what is set, so the relay must know them first. Where two files
    disagree on an address, it is "": the app is then left to find its own way, unobserved.
    """
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    keys = {key for vendor in _DEFAULTS.values() for key in vendor.key_variables}
    found: dict[str, str] = {}
    for folder in folders:
        chain = up_to_repository(folder)
        for path in (each / name for each in chain for name in (".env", ".env.local")):
            with suppress(OSError, ValueError):
                # The app may complain of a line that cannot be read, if it loads the file at all.
                lines = parse_stream(io.StringIO(path.read_text("utf-8-sig")))
                text = "".join(line.original.string for line in lines if not line.error)
                for name, value in dotenv_values(stream=io.StringIO(text)).items():
                    if value and name in keys:
                        found[name] = value
                    elif value and name in VARIABLES:
                        found[name] = value if found.get(name, value) == value else ""
    return found


def relay_of(pool: workers.Pool, *, unused: bool = False) -> Relay:
    """The project's relay, which ends with its workers. An `unused` one has served no run."""
    relay = pool.attached.get("relay")
    if not isinstance(relay, Relay) or (unused and relay.used):
        if isinstance(relay, Relay) and relay.runs:
            pool.attached[new_token()] = relay
        elif relay:
            relay.close()
        relay = pool.attached["relay"] = Relay()
    relay.offline, relay.recall = pool.offline, pool.recall
    return relay
