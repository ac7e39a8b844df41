"""HTTP for every provider that needs it: a 2xx response, or a TargetError that is safe to show."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress

from evalrun.core.codec import well_formed
from evalrun.core.errors import TargetError
from evalrun.core.secrets import MASK, remember
from evalrun.core.version import __version__
from evalrun.providers import faults, urls
from evalrun.providers.transport import Response, Transport

_LONGEST_MESSAGE = 600
_LONGEST_DRAIN = 0.05  # Seconds, about what a new TLS connection costs.


class Connection:
    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        secrets: Iterable[str],
        query: str,
        *,
        streams: bool = False,
        direct: bool = False,
        ca_variables: tuple[str, ...] = (),
    ) -> None:
        parts = urls.parse(url)
        origin = urls.origin(parts) if parts else ""
        self._transport = Transport(
            origin,
            {"user-agent": f"evalrun/{__version__}", **headers},
            ca_variables,
            streams=streams,
            direct=direct,
        )
        self._query = query
        remember(secrets)

    async def send(
        self, method: str, url: str, content: bytes, headers: Mapping[str, str] | None = None
    ) -> Response:
        """The response with its body unread, for the caller to read whole or to close."""
        response = await self._transport.send(method, url, content, headers)
        if 200 <= response.status < 300:
            return response
        try:
            body = await response.read()
        except TargetError:
            body = b""  # The status says enough.
        raise faults.from_status(response.status, response.headers, body, url)

    async def drain(self, response: Response) -> None:
        """Wait a moment for the end of a body, as only then can its connection be used again."""
        with suppress(TargetError, TimeoutError):
            async with asyncio.timeout(_LONGEST_DRAIN):
                async for _ in response:
                    pass

    def presentable(self, error: TargetError, hint: str = "") -> TargetError:
        """`error`, on one line and of modest length. Masking comes first: a cut can split a key."""
        masked = str(error).replace(self._query, MASK) if len(self._query) > 7 else str(error)
        message = " ".join(well_formed(masked)[:10_000].split())
        if len(message) > _LONGEST_MESSAGE:
            message = message[:_LONGEST_MESSAGE].rpartition(" ")[0] + " ..."
        error.args = (f"{message} ({hint})" if hint else message,)
        return error

    async def aclose(self) -> None:
        await self._transport.aclose()
