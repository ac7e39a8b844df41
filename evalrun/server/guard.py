"""Who may ask: a web page of another site never, and anyone without the token if one is set."""

import hmac
import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

_COOKIE = "evalrun_token"


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


class Guard:
    """`names` are the host names, beside loopback, that requests may be addressed to."""

    def __init__(
        self, app: ASGIApp, token: str | None, names: Collection[str], exposed: bool
    ) -> None:
        self._app = app
        self._token = token
        self._names = {name.lower() for name in names}
        self._exposed = exposed

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self._is_ours(host):
            return _error(403, "this Host is not served; `serve --allow-host NAME` adds one")
        if origin is not None and origin.lower().partition("://")[2] != host.lower():
            return _error(403, "requests from another Origin are refused")
        if self._token is None:
            return None
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        in_address = request.query_params.get("token") if request.scope["path"] == "/" else None
        given = (
            in_address or (scheme.lower() == "bearer" and bearer) or request.cookies.get(_COOKIE)
        )
        if not given:
            message = "send the token as 'Authorization: Bearer TOKEN', or open /?token=TOKEN"
            return _error(401, message, {"WWW-Authenticate": "Bearer"})
        if not hmac.compare_digest(given.encode(), self._token.encode()):
            return _error(403, "the token is wrong")
        if not in_address:
            return None
        # Out of the address bar, and into a cookie that no script or other site can use.
        welcome = RedirectResponse("/", 303)
        welcome.set_cookie(_COOKIE, given, httponly=True, samesite="strict")
        return welcome

    def _is_ours(self, host: str) -> bool:
        try:
            parts = urlsplit(f"//{host}")
        except ValueError:
            return False
        name = parts.hostname if parts.netloc == host and "@" not in host else None
        if name is None:
            return False
        # A bare address cannot be a stranger's name that was pointed at this machine.
        return is_loopback(name) or name in self._names or (self._exposed and bool(_address(name)))


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _error(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": message}, status, headers)
