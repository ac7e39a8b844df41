"""HTTP over reqwest, whose cost per call does not grow with the calls in flight."""

import os
import sys
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from evalrun.core.calls import MAX_ANSWER_BYTES
from evalrun.core.errors import TargetError
from evalrun.providers import urls
from evalrun.providers.handover import MANY_CALLS, Handover

# reqwest's allocator reads this as it loads. Without it, Linux gives it some 10 MB of huge pages.
_LEAN = "MIMALLOC_ARENA_EAGER_COMMIT"
_was_set = _LEAN in os.environ
os.environ.setdefault(_LEAN, "0")
from pyreqwest import response as native  # noqa: E402
from pyreqwest import runtime  # noqa: E402
from pyreqwest.client import Client, ClientBuilder  # noqa: E402
from pyreqwest.exceptions import BuilderError, ConnectTimeoutError, PyreqwestError  # noqa: E402
from pyreqwest.http import Url  # noqa: E402
from pyreqwest.request import RequestBuilder, StreamRequest  # noqa: E402

if not _was_set:
    del os.environ[_LEAN]

# More threads would only queue for the GIL, which each needs to hand over a reply.
with suppress(RuntimeError):  # The calling program has started them already.
    runtime.runtime_worker_threads(1)

Headers = Mapping[str, str] | Sequence[tuple[str, str]]

_LONGEST_URL = 65_534
_LONGEST_COPIED = 1 << 16  # Bytes of a request's body.
_CONNECT_TIMEOUT = timedelta(seconds=10)
# Below the 5 s after which uvicorn and Node close an idle connection, perhaps as we write to it.
_IDLE_TIMEOUT = timedelta(seconds=4)
_PROXY_VARIABLES = ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy")
_CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


class Transport:
    """Sends to one origin and follows no redirect. Bodies arrive decompressed and bounded."""

    def __init__(
        self,
        origin: str,
        headers: dict[str, str],
        ca_variables: tuple[str, ...],
        *,
        direct: bool = False,
        streams: bool,
    ) -> None:
        self._ca_variables = _CA_VARIABLES + ca_variables
        self._origin = origin
        self._direct = direct  # Past any proxy.
        self._streams = streams
        self._headers = headers
        self._client: Client | None = None
        self._in_flight = 0
        self._handover = Handover()

    async def send(
        self, method: str, url: str, content: bytes, headers: Headers | None
    ) -> "Response":
        """The response with its body unread, for the caller to read whole or to close."""
        self._in_flight += 1
        try:
            self._client = self._client or self._connect()
            builder = self._client.request(method, _parsed(url))
            if headers:
                builder = builder.headers(headers)
            if content:
                builder = _with_body(builder, content)
            if self._streams:  # With no buffer, the first token is seen when it arrives.
                builder = builder.streamed_read_buffer_limit(0)
            call = builder.build_streamed()
            response = await call.__aenter__()
        except PyreqwestError as error:
            raise _translated(error, self._origin) from None
        finally:
            self._in_flight -= 1
        if self._in_flight >= MANY_CALLS:
            self._handover.replied()
        return Response(call, response, self._origin)

    async def aclose(self) -> None:
        if self._client:
            await self._client.close()
            self._client = None

    def _connect(self) -> Client:
        proxies = (os.environ.get(name, "").lower() for name in _PROXY_VARIABLES)
        if self._origin.startswith("http:") and not any(p.startswith("https:") for p in proxies):
            # No TLS will be spoken, and this is the only way not to load the system's CAs.
            return self._builder().danger_accept_invalid_certs(True).build()
        builder = self._builder()
        for bundle in _trusted_bundles(self._ca_variables):
            builder = builder.add_root_certificate_pem(bundle)
        return builder.build()

    def _builder(self) -> ClientBuilder:
        direct = self._direct or _bypasses_proxy(self._origin)
        builder = ClientBuilder().no_proxy() if direct else ClientBuilder()
        return (
            builder.default_headers(self._headers)
            # The other runtime takes half as long again to get many calls out.
            .runtime_multithreaded(True)
            .follow_redirects(False)
            .connect_timeout(_CONNECT_TIMEOUT)
            .pool_idle_timeout(_IDLE_TIMEOUT)
        )


class Response:
    """Iterating over it gives the pieces of its body."""

    def __init__(self, call: StreamRequest, response: native.Response, origin: str) -> None:
        self.status = response.status
        self._call = call
        self._response = response
        self._origin = origin
        self._size = 0

    def header(self, name: str) -> str:
        """Its first value, which is quicker to get than `headers`."""
        try:
            return self._response.get_header(name) or ""
        except ValueError:
            return ""

    @cached_property
    def header_lines(self) -> list[tuple[str, str]]:
        """Those that are ASCII, as all that we read are. reqwest cannot give the others as text."""
        headers, readable = self._response.headers, []
        for name in dict.fromkeys(headers):
            with suppress(ValueError):
                readable += [(name, value) for value in headers.getall(name)]
        return readable

    @cached_property
    def headers(self) -> dict[str, str]:
        """By their names in lower case, with the values of a repeated one joined."""
        joined: dict[str, str] = {}
        for name, value in self.header_lines:
            joined[name] = f"{joined[name]}, {value}" if name in joined else value
        return joined

    async def read(self) -> bytes:
        """The whole body. Nothing is then left to close."""
        # In one await if it cannot be too large, as each hands the GIL to reqwest's threads.
        # A body that is decompressed has no length, and one that comes in chunks need not keep it.
        length = "" if self.header("transfer-encoding") else self.header("content-length")
        try:
            if length.isdigit() and int(length) <= MAX_ANSWER_BYTES:
                return bytes(await self._response.body_reader.bytes())
            return b"".join([chunk async for chunk in self])
        except BaseException as error:
            await self.aclose()
            if isinstance(error, PyreqwestError):
                raise _translated(error, self._origin) from None
            raise

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        reader = self._response.body_reader
        try:
            while (chunk := await reader.read_chunk()) is not None and not len(chunk):
                pass  # Readers take an empty chunk for the end.
        except PyreqwestError as error:
            raise _translated(error, self._origin) from None
        if chunk is None:
            raise StopAsyncIteration
        self._size += len(chunk)
        if self._size > MAX_ANSWER_BYTES:
            raise TargetError(f"the reply is over {MAX_ANSWER_BYTES >> 20} MB")
        return bytes(chunk)

    async def aclose(self) -> None:
        await self._call.__aexit__(None, None, None)


@cache
def load_httpx() -> Any:
    """It takes a tenth of a small run to import, and only the `http` provider needs it."""
    # httpx imports its own command line, and with it rich and pygments, unless that import fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    import httpx

    if sys.modules["httpx._main"] is None:
        del sys.modules["httpx._main"]
    return httpx


def _with_body(builder: RequestBuilder, content: bytes) -> RequestBuilder:
    """reqwest copies text but borrows bytes, and its thread must win the GIL to give them back."""
    try:
        if len(content) <= _LONGEST_COPIED:
            return builder.body_text(content.decode())
    except UnicodeDecodeError:
        pass
    return builder.body_bytes(content)


@lru_cache(maxsize=64)
def _parsed(url: str) -> Url:
    with suppress(ValueError):
        if len(str(parsed := Url(url))) <= _LONGEST_URL:
            return parsed
    raise TargetError(f"the address at {urls.shown(url)} is too long or malformed")


def _bypasses_proxy(origin: str) -> bool:
    """reqwest reads NO_PROXY too, but knows no ports, and its `*` leaves out IP addresses."""
    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if not (listed and origin):
        return False
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    parts = urlsplit(origin)
    usual_port = "" if parts.port else ":443" if parts.scheme == "https" else ":80"
    names = listed.replace(",", " ").split()
    return "*" in names or bool(
        proxy_bypass_environment(parts.netloc + usual_port, {"no": ",".join(names)})
    )


def _trusted_bundles(variables: tuple[str, ...]) -> Iterator[bytes]:
    """CAs to trust beside the system's. Only on Linux does reqwest read SSL_CERT_* itself."""
    named = {name: value for name in variables if (value := os.environ.get(name))}
    if not any(name.startswith("SSL_CERT") for name in named):
        import certifi  # A slim container has no CAs of its own.

        named["certifi's CAs"] = certifi.where()
    bundles: set[bytes] = set()
    for name, value in named.items():
        try:
            if name == "SSL_CERT_DIR" or Path(value).is_dir():
                folders = map(Path, filter(None, value.split(os.pathsep)))
                bundles |= {p.read_bytes() for f in folders for p in f.glob("*") if p.is_file()}
            else:
                bundles.add(Path(value).read_bytes())
        except OSError as error:
            raise TargetError(f"cannot read {name}: {error}", fatal=True) from None
    return (bundle for bundle in bundles if b"BEGIN CERTIFICATE" in bundle)


def _translated(error: PyreqwestError, origin: str) -> TargetError:
    causes = getattr(error, "details", {}).get("causes") or [{"message": error.message}]
    # The outermost cause holds the whole URL; the innermost says what happened.
    cause = causes[-1]["message"].partition(" for url")[0]
    if isinstance(error, BuilderError):
        return TargetError(f"cannot make a request to {origin}: {cause}", fatal=True)
    if "certificate" in cause:
        hint = "; for a private CA, set SSL_CERT_FILE" if "UnknownIssuer" in cause else ""
        return TargetError(f"cannot trust {origin}: {cause}{hint}", fatal=True)
    # ConnectError also covers a connection that was made and then dropped.
    if isinstance(error, ConnectTimeoutError) or any("(Connect)" in c["message"] for c in causes):
        return TargetError(f"cannot connect to {origin}: {cause}", unreachable=True)
    return TargetError(f"the reply from {origin} broke off: {cause}", retry=True)
