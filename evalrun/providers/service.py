"""The `http` provider: the user's own service answers."""

import asyncio
import re
import string
import time
from collections.abc import Iterator, Mapping
from contextlib import aclosing
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote, urlencode

from msgspec.structs import replace

from evalrun import workers
from evalrun.core.calls import Answer, Request
from evalrun.core.codec import encode, well_formed
from evalrun.core.errors import TargetError, TemplateError, UserCodeError
from evalrun.core.plan import TargetSpec
from evalrun.core.prompts import target_variables
from evalrun.core.templates import is_template, names_in, render, render_data, strings_in
from evalrun.core.text import Variables, as_text
from evalrun.providers import events, faults, urls
from evalrun.providers.base import IN_SESSION, Description, Problems, Provider, remembers
from evalrun.providers.outputs import answer_from, answer_from_fields
from evalrun.providers.replies import as_list, json_or_text, load
from evalrun.providers.urls import first_set, key_problem
from evalrun.workers.commands import program_problem
from evalrun.workers.services import PORT, StartedService

if TYPE_CHECKING:
    from evalrun.providers.transport import Response

_PATHS = ("answer", "tool_calls", "messages", "context", "metadata", "usage", "cost")
_JSON_START = re.compile(r'\s*(\[\s*\{?|\{)\s*"')
_FORM = "application/x-www-form-urlencoded"
_EXPRESSION = re.compile(r"(\{\{.*?\}\})", re.DOTALL)
_HOST_THEN_PATH = re.compile(r"\s*[^/]*//[^/?#{]*[/?]")
_PAGE = re.compile(r"\s*(<[?!]|<(html|head|body|title|meta|h[12]|div|center|p)\b)", re.IGNORECASE)
_STARTED_URL = re.compile(
    rf"\s*http://(127\.0\.0\.1|localhost|\[::1\]):{re.escape(PORT)}([/?]|\s*$)"
)
_FITS_HEADER = string.punctuation + " "


class Service(Provider):
    takes = (
        *("url", "method", "headers", "api_key_env", "query", "body", "start", "observe"),
        "transform",
        *_PATHS,
    )
    requires = ("url",)

    def __init__(self, spec: TargetSpec) -> None:
        from evalrun.providers.http import Connection
        from evalrun.providers.transport import load_httpx

        load_httpx()  # Later, its import would count in the time of every call in flight.
        self._started: StartedService | None = None
        self._starting: asyncio.Task[None] | None = None
        if "start" in spec.settings:
            self._started = StartedService(spec.settings["start"], spec.folder)
            spec = _on_port(spec, self._started.port)
        super().__init__(spec)
        settings, described = spec.settings, self.describe(spec)
        parts = urls.parse(_fixed_url(spec))
        self._problem = described.missing_key if parts else urls.bad_url("'url'")
        self._url, self._query = urls.shown(_fixed_url(spec)), parts.query if parts else ""
        self._url_varies = is_template(settings["url"])
        self._paths = {key: _compiled(settings[key]) for key in _PATHS if key in settings}
        headers = (urls.basic_auth(parts) if parts else {}) | _headers(spec)
        self._varying = {name: value for name, value in _own_headers(spec) if is_template(value)}
        self._fixed = {name: value for name, value in headers.items() if name not in self._varying}
        self._remembers = remembers({n for t in self.templates(spec) for n in names_in(t)})
        self._is_form = _content_type(spec) == _FORM
        self._connection = Connection(
            self._url,
            self._fixed,
            described.secrets,
            self._query,
            streams=True,
            direct="start" in settings,
        )

    @classmethod
    def describe(cls, spec: TargetSpec) -> Description:
        url, named = _fixed_url(spec), spec.settings.get("api_key_env")
        named_values = _headers(spec) | spec.settings.get("query", {})
        fixed = {name: value for name, value in named_values.items() if not is_template(value)}
        return Description(
            kind="code",
            endpoint="" if "start" in spec.settings else urls.shown(url),
            secrets=urls.secrets_in(urls.parse(url), fixed),
            missing_key=key_problem([named], required=True) if named else "",
        )

    @classmethod
    def validate(cls, spec: TargetSpec) -> Problems:
        settings = spec.settings
        yield from _template_problems(spec)
        if "start" in settings:
            if problem := program_problem(settings["start"][0], spec.folder):
                yield "start", problem
            if not _STARTED_URL.match(settings["url"]):
                # At any other address, another version of the service might answer.
                yield "url", f"with 'start', the url must begin with http://127.0.0.1:{PORT}"
        if settings.get("observe") and "start" not in settings:
            yield "observe", "only a service that evalrun starts can be observed: add 'start'"
        if "body" in settings and settings.get("method") == "GET":
            yield "body", "a GET request has no body: use 'query'"
        if not (settings.keys() & {"body", "query"} or any(cls.templates(spec))):
            yield "url", "nothing of a case would be sent: add a 'body' or a 'query'"
        if problem := _body_problem(settings.get("body"), _content_type(spec)):
            yield "body", problem
        yield from urls.header_problems(settings.get("headers", {}))
        for key in (key for key in _PATHS if key in settings):
            if "transform" in settings:
                yield key, f"'transform' reads the reply, so '{key}' would do nothing"
            try:
                _compiled(settings[key])
            except (ValueError, RecursionError):
                hint = "write it like choices[0].message.content"
                yield key, f"'{settings[key]}' is not a JMESPath: {hint}"

    @classmethod
    def templates(cls, spec: TargetSpec) -> Iterator[str]:
        keys = ("url", "headers", "query", "body")
        return filter(is_template, strings_in([spec.settings.get(key) for key in keys]))

    async def start(self, variables: Mapping[str, str]) -> None:
        if self._started and not self._problem:
            parts = urls.parse(self._url)
            assert parts and parts.hostname
            self._starting = self._starting or asyncio.create_task(
                self._started.start(parts.hostname, variables, self.spec.timeout)
            )
            try:
                await asyncio.shield(self._starting)
            except UserCodeError as error:
                self._problem = str(error)

    async def ask(self, request: Request) -> Answer:
        if self._problem:
            raise TargetError(self._problem, fatal=True)
        await self._require_running()
        try:
            return await self._in_session(request)
        except TemplateError as error:
            raise TargetError(f"cannot build the request: {error}") from None
        except TargetError as error:
            if isinstance(error, faults.Refused) and error.status in (400, 403, 404):
                error.fatal = False  # The user's service may mean it of this case alone.
            await self._require_running(grace=0.2 if error.retry else 0)
            raise self._connection.presentable(error) from None

    async def aclose(self) -> None:
        try:
            await self._connection.aclose()
        finally:
            if self._started and self._starting:
                self._starting.cancel()
                await asyncio.wait([self._starting])
                await self._started.stop()

    async def _require_running(self, grace: float = 0) -> None:
        """It is not started again, as the sessions that it held would be gone without a word."""
        try:
            if self._started:
                await self._started.require_running(grace=grace)
        except UserCodeError as error:
            raise TargetError(str(error), fatal=True) from None

    async def _in_session(self, request: Request) -> Answer:
        """Cookies are kept with the case, and so last for its one conversation."""
        kept, key = request.shared, f"cookies of {request.conversation_id}"
        if kept is None or not request.conversation_id:
            return await self._call(request, _Cookies())
        if key not in kept:
            kept[key] = _Cookies()
        answer = await self._call(request, kept[key])
        return replace(answer, echo=IN_SESSION) if kept[key].jar or self._remembers else answer

    async def _call(self, request: Request, cookies: "_Cookies") -> Answer:
        variables = {"params": request.params, **target_variables(request)}
        method, url = self.spec.settings.get("method", "POST"), self._address(variables)
        headers = {
            name: _filled(value, variables, "=" if name == "cookie" else _FITS_HEADER).strip()
            for name, value in self._varying.items()
        }
        if request.watch:
            headers["traceparent"] = request.watch.traceparent
        if held := cookies.header(url):
            written = headers.get("cookie", self._fixed.get("cookie", ""))
            names = {pair.partition("=")[0] for pair in held.split("; ")}
            pairs = (pair.strip() for pair in written.split(";"))
            others = [pair for pair in pairs if pair and pair.partition("=")[0] not in names]
            headers["cookie"] = "; ".join([*others, held])
        began = time.perf_counter()
        response = await self._connection.send(method, url, self._content(variables), headers)
        cookies.keep(url, response)
        if "transform" in self.spec.settings:
            return await self._transformed(response, request, began)
        body, stream = await self._read(response, began)
        fields, first = self._of_stream(stream) if stream else (self._of_body(body, response), None)
        answer = answer_from_fields(fields, "the service", request, self.reasoning_tags)
        return answer if first is None else replace(answer, first_token=first)

    async def _transformed(self, response: "Response", request: Request, began: float) -> Answer:
        """The user's function reads the whole reply, which may be a stream."""
        body = await response.read()
        seconds, reference = time.perf_counter() - began, self.spec.settings["transform"]
        text = self._of_body(body, response)["output"]
        offered = {"status": response.status, "headers": dict(response.headers)}
        call = workers.Call(reference, (text,), offered, self.spec.timeout, strict=True)
        try:
            returned, _ = await workers.current().call(call)
        except UserCodeError as error:
            raise TargetError(str(error)) from None
        answer = answer_from(returned, workers.shown(reference), request, self.reasoning_tags)
        return replace(answer, latency=seconds)

    async def _read(self, response: "Response", began: float) -> tuple[bytes, events.Reader | None]:
        stream, chunks = events.Reader.declared(response.headers), []
        async with aclosing(response):
            async for chunk in response:
                if not stream:
                    chunks.append((chunk, time.perf_counter() - began))
                    continue
                stream.feed(chunk, time.perf_counter() - began)
                if stream.ended:
                    await self._connection.drain(response)
                    break
        body = b"".join(chunk for chunk, _ in chunks)
        is_text = self._fixed.get("accept") == "text/plain"
        if not (stream or is_text) and (stream := events.Reader.undeclared(response.headers, body)):
            for chunk, at in chunks:
                stream.feed(chunk, at)
        if stream:
            stream.end(time.perf_counter() - began)
        return body, stream

    def _of_body(self, body: bytes, response: "Response") -> dict[str, Any]:
        text = _text(body, _as_httpx(response).encoding)
        is_html = "html" in response.headers.get("content-type", "html").lower()
        if is_html and _PAGE.match(text) and "html" not in self._fixed.get("accept", ""):
            words = re.sub(r"<[^<>]*>", " ", text)
            advice = "if HTML is the answer, send the header accept: text/html"
            raise TargetError(f"the reply is a web page, not an answer ({advice}): {words}")
        if not self._paths:
            faults.raise_if_only_error(json_or_text(body), response.headers)
            return {"output": text}
        reply = load(body)
        fields = {key: _found(path, reply) for key, path in self._paths.items()}
        if "answer" not in fields:
            faults.raise_if_only_error(reply, response.headers)
            return fields if "messages" in fields else fields | {"output": text}
        output = self._unless_nothing(fields.pop("answer"))
        if output is None and not fields.get("tool_calls"):
            faults.raise_if_error(reply, response.headers)
            raise self._nothing_found(f"the reply: {as_text(reply)}")
        return fields | {"output": output}

    def _of_stream(self, stream: events.Reader) -> tuple[dict[str, Any], float | None]:
        """The fields of the answer, and the seconds to its first words."""
        found: dict[str, list[Any]] = {key: [] for key in self._paths if key != "answer"}
        pieces: list[tuple[str, float]] = []
        for event in stream.events:
            given = event.fields
            for key, path in self._paths.items():
                value = _found(path, given)
                if key != "answer":
                    found[key] += [value] * (value is not None)
                elif value is given and not isinstance(event.data, dict | list):
                    pieces.append(
                        (event.data if isinstance(event.data, str) else event.text, event.at)
                    )
                elif (value := self._unless_nothing(value)) is not None and value is not False:
                    pieces += ((self._words(piece), event.at) for piece in as_list(value))
        fields = {key: events.gathered(key, each) for key, each in found.items()}
        if not self._paths.keys() & {"answer", "messages"}:
            pieces = list(events.plain_pieces(stream.events))
        if pieces:
            fields["output"] = "".join(piece for piece, _ in pieces)
        elif "answer" in self._paths and not fields.get("tool_calls"):
            raise self._nothing_found(f"events such as {as_text(stream.events[0].fields)}")
        return fields, next((at for piece, at in pieces if piece), None)

    def _words(self, piece: Any) -> str:
        if isinstance(piece, dict | list):
            path = self.spec.settings["answer"]
            raise TargetError(f"'answer: {path}' must find text in an event, not {as_text(piece)}")
        return as_text(piece)

    def _unless_nothing(self, found: Any) -> Any:
        """An empty list is how a path such as parts[].text finds nothing."""
        nothing = found == [] and self._paths["answer"].parsed["type"].endswith("projection")
        return None if nothing else found

    def _nothing_found(self, where: str) -> TargetError:
        return TargetError(f"'answer: {self.spec.settings['answer']}' finds nothing in {where}")

    def _address(self, variables: Variables) -> str:
        url, own = self._url, self._query
        if self._url_varies:
            parts = urls.parse(_filled(self.spec.settings["url"], variables))
            if not parts or {".", ".."} & set(map(unquote, parts.path.split("/"))):
                raise TemplateError("a value of . or .. would lead to another path")
            url, own = urls.origin(parts) + parts.path, parts.query
        rendered = _urlencoded(self.spec.settings.get("query", {}), variables)
        query = "&".join(filter(None, (own, rendered)))
        return f"{url}?{query}" if query else url

    def _content(self, variables: Variables) -> bytes:
        body = self.spec.settings.get("body", "")
        if isinstance(body, str):
            return well_formed(render(body, variables)).encode()
        if self._is_form and isinstance(body, dict):
            return _urlencoded(body, variables).encode()
        return encode(render_data(body, variables, keep_types=True))


class _Cookies:
    """httpx's jar, made only once a cookie is set."""

    jar: Any = None

    def header(self, url: str) -> str:
        if not self.jar:
            return ""
        self.jar.set_cookie_header(request := _as_browsers_see(url))
        return str(request.headers.get("cookie", ""))

    def keep(self, url: str, response: "Response") -> None:
        if "set-cookie" in response.headers:
            from evalrun.providers.transport import load_httpx

            self.jar = self.jar or load_httpx().Cookies()
            self.jar.extract_cookies(_as_httpx(response, _as_browsers_see(url)))


def _as_httpx(response: "Response", request: Any = None) -> Any:
    """Its status and headers, for httpx to read cookies and a character set from."""
    from evalrun.providers.transport import load_httpx

    httpx = load_httpx()
    unread = httpx.ByteStream(b"")
    lines = response.header_lines
    return httpx.Response(response.status, headers=lines, stream=unread, request=request)


def _as_browsers_see(url: str) -> Any:
    """A request to `url`, which counts as secure on this machine."""
    from evalrun.providers.transport import load_httpx

    return load_httpx().Request(
        "GET", re.sub(r"^http(?=://(localhost|127\.0\.0\.1|\[::1\])[:/])", "https", url)
    )


def _headers(spec: TargetSpec) -> dict[str, str]:
    settings, headers = spec.settings, {}
    if (body := settings.get("body")) is not None:
        is_text = isinstance(body, str) and not _JSON_START.match(body)
        headers["content-type"] = "text/plain; charset=utf-8" if is_text else "application/json"
    if "api_key_env" in settings and (key := first_set([settings["api_key_env"]])[1]):
        headers["authorization"] = f"Bearer {key}"
    return headers | urls.tidy(settings.get("headers", {}))


def _own_headers(spec: TargetSpec) -> Iterator[tuple[str, str]]:
    return iter(urls.tidy(spec.settings.get("headers", {})).items())


def _fixed_url(spec: TargetSpec) -> str:
    """The URL without what its templates give."""
    url = _EXPRESSION.sub("", spec.settings.get("url", ""))
    return url.replace(PORT, "80") if "start" in spec.settings else url


def _on_port(spec: TargetSpec, port: int) -> TargetSpec:
    url, headers = spec.settings["url"], spec.settings.get("headers", {})
    filled = {
        "url": url.replace(PORT, str(port)),
        "headers": {name: value.replace(PORT, str(port)) for name, value in headers.items()},
    }
    return replace(spec, settings=spec.settings | filled)


def _filled(template: str, variables: Variables, safe: str = "") -> str:
    """`template` with each value percent-encoded, but for the characters in `safe`."""
    parts = _EXPRESSION.split(template)
    for n in range(1, len(parts), 2):
        value = render(parts[n], variables)
        if re.search(r"\|\s*urlencode\s*\}\}$", parts[n]):
            parts[n] = quote(unquote(value), "", errors="replace")
        else:
            parts[n] = quote(value, safe, errors="replace")
    return "".join(parts)


def _template_problems(spec: TargetSpec) -> Problems:
    url = spec.settings["url"]
    if is_template(url) and not _HOST_THEN_PATH.match(url.replace(PORT, "").partition("{{")[0]):
        yield "url", "the host in 'url' is fixed: a template may stand only in its path or query"
    elif not urls.parse(_fixed_url(spec)):
        yield "url", urls.bad_url("'url'")
    for name, value in [("", url), *_own_headers(spec)]:
        key = "headers" if name else "url"
        if is_template(_EXPRESSION.sub("", value)):
            yield key, f"a template in '{key}' may hold only whole {{{{ expressions }}}}"
        elif name in ("host", "content-type") and is_template(value):
            yield key, f"the header '{name}' cannot be a template"


def _content_type(spec: TargetSpec) -> str:
    return _headers(spec).get("content-type", "").partition(";")[0].strip().lower()


def _body_problem(body: Any, content_type: str) -> str:
    """Why the service would not decode the values that the body was given."""
    if isinstance(body, str):
        if _JSON_START.match(body) and _pastes_without("tojson", body):
            return "a quote in a value would break this JSON: write 'body' as a mapping"
        if content_type == _FORM and _pastes_without("urlencode", body):
            return "an & in a value would break this form: write 'body' as a mapping"
    elif content_type.startswith("multipart/"):
        return f"a multipart body is not supported: send JSON, or a form as {_FORM}"
    elif content_type == _FORM and isinstance(body, list):
        return "a form's 'body' must be a mapping"
    return ""


def _pastes_without(escape: str, template: str) -> bool:
    return re.search(rf"\{{\{{(?![^}}]*\b{escape}\b)", template) is not None


def _urlencoded(fields: dict[str, Any], variables: Variables) -> str:
    """A list that is written out repeats its field, as forms do."""
    pairs = [
        (key, as_text(item))
        for key, value in render_data(fields, variables).items()
        for item in (value if isinstance(value, list) else [value])
    ]
    return urlencode(pairs, errors="replace", quote_via=quote)


def _text(body: bytes, charset: str | None) -> str:
    try:
        text = body.decode(charset or "utf-8", "replace")
    except (LookupError, UnicodeError):  # It names no encoding of text.
        text = body.decode(errors="replace")
    return text.removeprefix("\ufeff")


def _compiled(path: str) -> Any:
    import jmespath

    return jmespath.compile(path)


def _found(path: Any, reply: Any) -> Any:
    try:
        return path.search(reply)
    except (ValueError, TypeError) as error:
        raise TargetError(f"'{path.expression}' does not fit the reply: {error}") from None
