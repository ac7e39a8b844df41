"""The `http` provider: the user's own service answers."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlencode

from evalrun.core.calls import Answer, Request
from evalrun.core.codec import encode, well_formed
from evalrun.core.errors import TargetError, TemplateError
from evalrun.core.plan import TargetSpec
from evalrun.core.prompts import target_variables
from evalrun.core.templates import is_template, render, render_data
from evalrun.core.text import Variables, as_text
from evalrun.providers import faults, urls
from evalrun.providers.base import Description, Problems, Provider
from evalrun.providers.outputs import answer_from_fields
from evalrun.providers.replies import json_or_text, load
from evalrun.providers.urls import first_set, key_problem

_PATHS = ("answer", "tool_calls", "messages", "context", "metadata", "usage", "cost")
_JSON_START = re.compile(r'\s*(\[\s*\{?|\{)\s*"')
_FORM = "application/x-www-form-urlencoded"


class Service(Provider):
    takes = ("url", "method", "headers", "api_key_env", "query", "body", *_PATHS)
    requires = ("url",)

    def __init__(self, spec: TargetSpec) -> None:
        from evalrun.providers.http import Connection

        super().__init__(spec)
        settings, described = spec.settings, self.describe(spec)
        parts = urls.parse(settings["url"])
        self._problem = described.missing_key if parts else urls.bad_url("'url'")
        self._url, self._query = described.endpoint, parts.query if parts else ""
        self._paths = {key: _compiled(settings[key]) for key in _PATHS if key in settings}
        headers = (urls.basic_auth(parts) if parts else {}) | _headers(spec)
        self._is_form = _content_type(spec) == _FORM
        self._connection = Connection(self._url, headers, described.secrets, self._query)

    @classmethod
    def describe(cls, spec: TargetSpec) -> Description:
        url, named = spec.settings.get("url", ""), spec.settings.get("api_key_env")
        return Description(
            kind="code",
            endpoint=urls.shown(url),
            secrets=urls.secrets_in(urls.parse(url), _headers(spec) | _fixed_query(spec)),
            missing_key=key_problem([named], required=True) if named else "",
        )

    @classmethod
    def validate(cls, spec: TargetSpec) -> Problems:
        settings = spec.settings
        if is_template(settings["url"]):
            yield "url", "'url' is not a template: put what varies under 'query' or 'body'"
        elif not urls.parse(settings["url"]):
            yield "url", urls.bad_url("'url'")
        if "body" in settings and settings.get("method") == "GET":
            yield "body", "a GET request has no body: use 'query'"
        if "body" not in settings and "query" not in settings:
            yield "url", "nothing of a case would be sent: add a 'body' or a 'query'"
        if problem := _body_problem(settings.get("body"), _content_type(spec)):
            yield "body", problem
        yield from urls.header_problems(settings.get("headers", {}))
        for key in (key for key in _PATHS if key in settings):
            try:
                _compiled(settings[key])
            except (ValueError, RecursionError):
                hint = "write it like choices[0].message.content"
                yield key, f"'{settings[key]}' is not a JMESPath: {hint}"

    @classmethod
    def templates(cls, spec: TargetSpec) -> Iterator[str]:
        return _strings([spec.settings.get("query"), spec.settings.get("body")])

    async def ask(self, request: Request) -> Answer:
        if self._problem:
            raise TargetError(self._problem, fatal=True)
        try:
            return await self._call(request)
        except TemplateError as error:
            raise TargetError(f"cannot build the request: {error}") from None
        except TargetError as error:
            if isinstance(error, faults.Refused) and error.status in (400, 403, 404):
                error.fatal = False  # The user's service may mean it of this case alone.
            raise self._connection.presentable(error) from None

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def _call(self, request: Request) -> Answer:
        variables = {"params": request.params, **target_variables(request)}
        method = self.spec.settings.get("method", "POST")
        response = await self._connection.send(
            method, self._address(variables), self._content(variables)
        )
        body = await self._connection.read(response)
        if not self._paths:
            faults.raise_if_only_error(json_or_text(body), response.headers)
            return answer_from_fields(
                {"output": _text(body, response.encoding)}, "the service", request
            )
        reply = load(body)
        fields = {key: _found(path, reply) for key, path in self._paths.items()}
        fields["output"] = fields.get("answer", _text(body, response.encoding))
        if fields["output"] == [] and self._paths["answer"].parsed["type"].endswith("projection"):
            fields["output"] = None  # That is how a path such as parts[].text finds nothing.
        if fields["output"] is None and not fields.get("tool_calls"):
            faults.raise_if_error(reply, response.headers)
            path = self.spec.settings["answer"]
            raise TargetError(f"'answer: {path}' finds nothing in the reply: {as_text(reply)}")
        return answer_from_fields(fields, "the service", request, self.reasoning_tags)

    def _address(self, variables: Variables) -> str:
        rendered = _urlencoded(self.spec.settings.get("query", {}), variables)
        query = "&".join(filter(None, (self._query, rendered)))
        return f"{self._url}?{query}" if query else self._url

    def _content(self, variables: Variables) -> bytes:
        body = self.spec.settings.get("body", "")
        if isinstance(body, str):
            return well_formed(render(body, variables)).encode()
        if self._is_form and isinstance(body, dict):
            return _urlencoded(body, variables).encode()
        return encode(render_data(body, variables, keep_types=True))


def _headers(spec: TargetSpec) -> dict[str, str]:
    settings, headers = spec.settings, {}
    if (body := settings.get("body")) is not None:
        is_text = isinstance(body, str) and not _JSON_START.match(body)
        headers["content-type"] = "text/plain; charset=utf-8" if is_text else "application/json"
    if "api_key_env" in settings and (key := first_set([settings["api_key_env"]])[1]):
        headers["authorization"] = f"Bearer {key}"
    return headers | urls.tidy(settings.get("headers", {}))


def _fixed_query(spec: TargetSpec) -> dict[str, str]:
    return {k: v for k, v in spec.settings.get("query", {}).items() if not is_template(v)}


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
    return body.decode(charset or "utf-8", "replace").removeprefix("\ufeff")


def _compiled(path: str) -> Any:
    import jmespath

    return jmespath.compile(path)


def _found(path: Any, reply: Any) -> Any:
    try:
        return path.search(reply)
    except (ValueError, TypeError) as error:
        raise TargetError(f"'{path.expression}' does not fit the reply: {error}") from None


def _strings(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _strings(item)
