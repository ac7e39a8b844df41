"""Addresses, headers and keys: reading them, whether they can be sent, and which are secret."""

import base64
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

_SECRET_NAME = re.compile(
    r"auth(?!or$)|key$|token$|secret|passw|cookie|credential|signature|^(sig|code)$", re.IGNORECASE
)
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")
_FRAMING_HEADERS = ("content-length", "transfer-encoding")


def parse(url: str) -> SplitResult | None:
    """The parts of an http or https URL, or None if it is not one."""
    url = url.strip()
    # Parsers disagree on where the host ends at a backslash, which could misdirect a key.
    if re.search(r"[\x00-\x20\x7f\\\ud800-\udfff]", url):
        return None
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return None
    return parts if usable else None


def origin(parts: SplitResult) -> str:
    """Scheme, host and port, in one spelling."""
    host = parts.netloc.rpartition("@")[2].lower()
    return f"{parts.scheme}://{host.removesuffix(':443' if parts.scheme == 'https' else ':80')}"


def shown(url: str) -> str:
    """The URL without its credentials and query."""
    parts = parse(url)
    return origin(parts) + parts.path if parts else ""


def bad_url(subject: str) -> str:
    # The value is left out, since it may hold a password.
    return f"{subject} must be an http:// or https:// address with no spaces"


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def fits_header(value: str) -> bool:
    return _HEADER_VALUE.fullmatch(value) is not None


def header_problems(headers: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            yield "headers", f"{name!r} is not a valid header name"
        elif name.lower() in _FRAMING_HEADERS:
            yield "headers", f"the header '{name}' is set for each request; remove it"
        elif not fits_header(value.strip()):
            yield "headers", f"the header '{name}' holds a line break or a non-ASCII character"


def tidy(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value.strip() for name, value in headers.items()}


def basic_auth(parts: SplitResult) -> dict[str, str]:
    """The header for a URL's `user:password@`, if it has one."""
    if not (parts.username or parts.password):
        return {}
    pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
    return {"authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}


def secrets_in(parts: SplitResult | None, named: Mapping[str, str]) -> tuple[str, ...]:
    """A URL's credentials, and the values of query parameters and headers with telling names."""
    pairs = list(named.items())
    if parts:
        password = unquote(parts.password or parts.username or "")
        pairs += [*parse_qsl(parts.query), *basic_auth(parts).items(), ("password", password)]
    values = (value.strip() for name, value in pairs if is_secret_name(name))
    # A server echoes the token more often than the scheme before it.
    bare = (re.sub(r"^(?i:bearer|basic|token) +", "", value) for value in values)
    return tuple(dict.fromkeys(filter(None, bare)))


def first_set(variables: Iterable[str]) -> tuple[str, str]:
    """The name and trimmed value of the first variable that is not blank."""
    found = ((name, os.environ.get(name, "").strip()) for name in variables)
    return next(((name, value) for name, value in found if value), ("", ""))


def key_problem(variables: Sequence[str], *, required: bool) -> str:
    variable, key = first_set(variables)
    if not fits_header(key):
        return f"{variable} holds a line break or a non-ASCII character"
    return f"{' or '.join(variables)} is not set" if variables and required and not key else ""
