"""The viewer as one page: with its documents inside it, or bare, to get them from a server."""

import base64
import hashlib
import html
import zlib
from collections.abc import Iterable, Iterator
from importlib.resources import files

# A name such as "runs/3f2a9c1b/grid", and its JSON in pieces.
Document = tuple[str, Iterable[bytes]]

# They share one scope, and the last one starts the page.
_SCRIPTS = (
    *("dom", "address", "source", "words", "answers", "overview", "filters", "grid", "cases"),
    *("case", "compare", "charts", "runs", "label", "app"),
)


def render(title: str, documents: Iterable[Document] | None) -> Iterator[str]:
    """With None for `documents`, the page asks the server that sent it."""
    style = _static("viewer.css") + _static("label.css")
    script = '"use strict";\n' + "\n".join(_static(f"{name}.js") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_allowed(script)}; style-src {_allowed(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    if documents is None:
        policy += "; connect-src 'self'"
    head, _, tail = _static("page.html").partition("{documents}")
    yield head.format(title=html.escape(title), policy=policy, style=style)
    for name, pieces in documents or ():
        yield f'<script type="application/octet-stream" data-name="{html.escape(name)}">'
        yield from _packed(pieces)
        yield "</script>\n"
    yield tail.format(script=script)


def _static(name: str) -> str:
    return files("evalrun.reports.viewer").joinpath("static", name).read_text("utf-8")


def _allowed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _packed(pieces: Iterable[bytes]) -> Iterator[str]:
    """Deflated, then Base64: small, and with no character that means anything to HTML."""
    deflater = zlib.compressobj(3)
    waiting = b""
    for piece in pieces:
        waiting += deflater.compress(piece)
        if whole := len(waiting) // 3 * 3:
            yield base64.b64encode(waiting[:whole]).decode()
            waiting = waiting[whole:]
    yield base64.b64encode(waiting + deflater.flush()).decode()
