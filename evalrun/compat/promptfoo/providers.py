"""Providers as targets."""

import json
import re
from functools import cached_property
from typing import Any, TypeGuard
from urllib.parse import parse_qsl

from msgspec import Struct

from evalrun import providers
from evalrun.compat.promptfoo import models, nunjucks, settings
from evalrun.compat.promptfoo import values as js
from evalrun.compat.promptfoo.adapter import Adapters
from evalrun.compat.promptfoo.files import (
    Files,
    entries,
    field,
    javascript_function,
    python_function,
    shaped,
    transform_step,
)
from evalrun.compat.promptfoo.findings import Check, Findings, NotCarried, quoted
from evalrun.compat.promptfoo.names import Keys, Names, without_keys
from evalrun.compat.promptfoo.templates import to_jinja
from evalrun.compat.promptfoo.testcases import Test
from evalrun.core import templates
from evalrun.core.errors import Place, TemplateError, UsageError
from evalrun.core.plan import TargetSpec

_STEP = r"""\??\.([A-Za-z_]\w*)|(?:\?\.)?\[(?:(\d+)|'([^'\\]*)'|"([^"\\]*)")\]"""
_PATH = re.compile(rf"(?:json|data)((?:{_STEP})*)")
_CARRIED = {"url", "method", "headers", "body", "queryParams", "maxRetries"}
_CARRIED |= {"transformResponse", "responseParser", "request", "useHttps", "auth"}
_SHAPE_THE_REQUEST = ("transformRequest", "signatureAuth", "auth", "tls", "multipart", "session")
_REQUEST = ("url", "headers", "query", "body")
_READS_TEST = re.compile(r"""\btest\b[^\n]{0,20}\b(metadata|description)\b|["']test["'][\],)]""")
_NEEDS_NODE = re.compile(
    r"javascript'|'(transform|postprocess|contextTransform)': .(?!file://.*\.py)"
)

_COMMAND_WORD = re.compile(r"""([^\s"']+)|"([^"]*)"|'([^']*)'""")


def http_target(url: str, config: dict[str, Any], keys: Keys) -> dict[str, Any]:
    """The request. Raises NotCarried."""
    if isinstance(config.get("request"), str):
        config = config | _raw_request(config["request"], bool(config.get("useHttps")))
    url = keys.settings(js.text(config.get("url")) or url, "url")
    method = js.text(config.get("method") or "GET").upper()
    if not url or method not in ("GET", "POST", "PUT", "PATCH"):
        raise NotCarried("an HTTP provider with no `url`, or with an unusual `method`")
    query = _texts(config.get("queryParams"), keys)
    if "{{" in url.partition("?")[2]:
        url, _, written = url.partition("?")
        query = dict(parse_qsl(re.sub(r"\s*\|\s*urlencode", "", written))) | query
    headers = _texts(config.get("headers"), keys)
    if _is_bearer(auth := config.get("auth")):
        headers |= _texts({"Authorization": f"Bearer {auth.get('token')}"}, keys)
    target: dict[str, Any] = {"provider": "http", "url": _templates(url), "method": method}
    if headers:
        target["headers"] = _templates(headers)
    if query:
        target["query"] = _templates(query)
    if method != "GET" and isinstance(body := config.get("body"), dict | list | str):
        target["body"] = _templates(keys.settings(_parsed(body)))
    if type(retries := config.get("maxRetries")) is int and retries >= 0:
        target["retries"] = retries
    return target


def _is_bearer(auth: Any) -> TypeGuard[dict[str, Any]]:
    return isinstance(auth, dict) and auth.get("type") == "bearer"


def _raw_request(text: str, secure: bool) -> dict[str, Any]:
    """The settings that a request, written out as it is sent, stands for."""
    head, _, body = text.replace("\r\n", "\n").strip().partition("\n\n")
    first, *lines = head.split("\n")
    method, _, path = re.sub(r"\s+HTTP/\S+$", "", first.strip()).partition(" ")
    pairs = (line.partition(":") for line in lines)
    headers = {name.strip().lower(): value.strip() for name, _, value in pairs}
    host, _ = headers.pop("host", ""), headers.pop("content-length", "")
    url = path if "://" in path else f"{'https' if secure else 'http'}://{host}{path}"
    return {"url": url, "method": method, "headers": headers, "body": body or None}


def _parsed(body: Any) -> Any:
    """A body written as JSON text becomes data, so that every value in it is escaped."""
    try:
        parsed = json.loads(nunjucks.quote_dumps(body)) if isinstance(body, str) else body
    except (ValueError, RecursionError):
        return body
    return parsed if isinstance(parsed, dict | list) else body


def _texts(mapping: Any, keys: Keys) -> dict[str, str]:
    pairs = mapping.items() if isinstance(mapping, dict) else ()
    return {name: keys.settings(js.text(value), name) for name, value in pairs}


def _templates(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _templates(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_templates(item) for item in value]
    if not isinstance(value, str):
        return value
    nunjucks.names_in(value)  # It raises if the template cannot be translated.
    return to_jinja(value, ())


def _jmespath(steps: str) -> str:
    path = ""
    for name, index, *spelt in re.findall(_STEP, steps):
        path += f"[{index}]" if index else "." + (name or json.dumps("".join(spelt)))
    return path.removeprefix(".")


class Provider(Struct, frozen=True, kw_only=True):
    name: str
    labels: tuple[str, ...]  # What a test's `providers` may call it.
    target: dict[str, Any]
    prompts: list[Any] | None = None  # The only prompts that it gets.
    transform: str = ""  # What its output goes through.
    gives_json: bool = False  # Whether promptfoo hands code its output parsed.
    reads_test: bool = False  # Whether its code reads a test's description or metadata.
    todo: Check | None = None  # Why it is not, or not fully, carried.
    place: Place

    @property
    def takes_messages(self) -> bool:
        """Otherwise it gets a conversation as JSON text."""
        return "model" in self.target

    @property
    def variables(self) -> set[str]:
        """The variables that an HTTP request reads."""
        return nunjucks.printed_names(repr([self.target.get(key) for key in _REQUEST]))

    @property
    def calls(self) -> str:
        """In whose form promptfoo gives its tool calls as the output, if it has tools."""
        if not self.target.get("params", {}).get("tools"):
            return ""
        return "anthropic" if self.target["provider"] == "anthropic" else "openai"

    @property
    def identity(self) -> dict[str, str]:
        """As the user's code sees it."""
        return dict(zip(("id", "label"), map(without_keys, self.labels), strict=False))


class Providers:
    def __init__(
        self, files: Files, env: dict[str, Any], adapters: Adapters, findings: Findings
    ) -> None:
        self._files, self._env, self._adapters, self._findings = files, env, adapters, findings
        self._named: dict[str, Provider] = {}
        self._tests: list[Test] = []
        self._keeps_types = False
        self.names = Names()
        self.tested: list[Provider] = []

    def read_tested(self, declared: Any, place: Place, tests: list[Test]) -> None:
        self._tests = tests
        # JavaScript that looks at an output can tell an object from its JSON.
        written = (declared, *([test.assertions, test.options] for test in tests))
        self._keeps_types = any(_NEEDS_NODE.search(repr(each)) for each in written)
        self.tested = self._read(declared, place)
        if not self.tested:
            raise UsageError("this config has no `providers`", place)

    @cached_property
    def recorded(self) -> Provider:
        """For the tests that bring their own output."""
        target = {"provider": "recorded", "output": "{{ provider_output }}"}
        name = self.names.new("recorded", "")
        return Provider(name=name, labels=(), target=target, place=self.tested[0].place)

    def _read(self, declared: Any, near: Place) -> list[Provider]:
        found = []
        for item, place in entries(declared, near):
            if isinstance(item, str) and re.fullmatch(r"file://.*\.(ya?ml|json)", item):
                for path in self._files.find(item, place):
                    listed = entries(self._files.data(path), Place(str(path)))
                    found += [self._one(*entry) for entry in listed]
            else:
                found.append(self._one(item, place))
        return found

    def named(self, declared: Any, place: Place) -> Provider:
        """A grader, or a test's own provider: the same one each time that it is named."""
        if (key := repr(declared)) not in self._named:
            found = self._read(declared, place) or [self._one("", place)]
            self._named[key] = found[0]
        return self._named[key]

    def _one(self, item: Any, place: Place) -> Provider:
        if isinstance(item, str):
            item = {"id": item}
        shaped(item, dict, "a provider", place)
        key, inner = next(iter(item.items()), ("", None))
        if len(item) == 1 and key != "id" and isinstance(inner, dict):  # The id as a key.
            item = {"label": inner.get("id"), **inner, "id": key}
        identifier = field(item, "id", str, place).strip()
        label = js.text(item.get("label"))
        name = self.names.new(label or _short_name(without_keys(identifier)), "target")
        env = {**self._env, **field(item, "env", dict, place)}
        keys = Keys(name, env, self._findings, place)
        config = self._files.filled(item.get("config") or {}, place)
        shaped(config, dict, "`config`", place)
        known = ("id", "label", "config", "env", "delay", "prompts", "transform")
        self._findings.left_out("a provider's", [key for key in item if key not in known], place)
        if names := ", ".join(field(item, "env", dict, place)):
            self._findings.note(f"a provider's `env` is not copied; put it in .env: {names}", place)
        todo, transform = None, ""
        try:
            transform = transform_step(item.get("transform"), self._files, place)
            target, gap = self._target(name, identifier, config, env, keys, place)
            _refuse_if_invalid(target)
        except NotCarried as error:
            target, gap = {"provider": "echo"}, f"{error}; `echo` stands in for it"
        if gap:
            todo = self._findings.todo(f"target {name}: {gap}", place)
        if (delay := field(item, "delay", float, place)) and delay > 0:
            target["rpm"] = settings.per_minute(delay)
        return Provider(
            name=name,
            labels=(identifier, label),
            target=target,
            prompts=field(item, "prompts", list, place) if "prompts" in item else None,
            transform=transform,
            gives_json=_gives_json(target, config),
            reads_test="function" in target and self._reads_test(identifier, place),
            todo=todo,
            place=place,
        )

    def _target(
        self,
        name: str,
        identifier: str,
        config: dict[str, Any],
        env: dict[str, Any],
        keys: Keys,
        place: Place,
    ) -> tuple[dict[str, Any], str]:
        """The target, and what it still lacks. Raises NotCarried."""
        kind, _, rest = identifier.partition(":")
        if identifier == "echo":
            self._findings.left_out("echo's", list(config), place)
            return {"provider": "echo"}, ""
        if kind in ("http", "https") or (identifier.startswith("{{") and "/" in identifier):
            return self._service(
                name, identifier if rest or "{{" in kind else "", config, keys, place
            )
        if kind == "webhook":
            body = {"prompt": "{{prompt}}", "config": config}
            return http_target(rest, {"method": "POST", "body": body}, keys) | {
                "answer": "output"
            }, ""
        python = self._adapters.python
        if kind == "exec":
            command = ["".join(word) for word in _COMMAND_WORD.findall(rest)]
            if not command:
                raise NotCarried("an `exec` provider with no command")
            function = python.provider(name, "exec", keys.command(command), keys.settings(config))
            return {"provider": "python", "function": function}, ""
        if reference := python_function(identifier.removeprefix("python:"), "call_api"):
            self._files.require(reference, place)
            if "pythonExecutable" in config:
                self._findings.note("to choose a provider's Python, set `python`", place)
            function = python.provider(name, "python", reference, keys.settings(config))
            return {"provider": "python", "function": function}, ""
        if reference := javascript_function(identifier):
            self._files.require(reference, place)
            options = {"id": identifier, "config": keys.settings(config)}
            function = self._adapters.node.define(name, "provider", reference, options)
            return {"provider": "javascript", "function": function}, ""
        if kind == "file":
            raise NotCarried(f"the provider {quoted(identifier)} is neither JavaScript nor Python")
        target, gap, dropped = models.model_target(identifier, config, env, keys)
        if dropped:
            self._findings.note(f"target {name} does without: {', '.join(dropped)}", place)
        return target, gap

    def _reads_test(self, identifier: str, place: Place) -> bool:
        written = identifier.removeprefix("python:")
        reference = python_function(written, "call_api") or javascript_function(written)
        if not reference or identifier.startswith("exec:"):
            return False
        return bool(_READS_TEST.search(self._files.text(self._files.require(reference, place))))

    def _service(
        self, name: str, url: str, config: dict[str, Any], keys: Keys, place: Place
    ) -> tuple[dict[str, Any], str]:
        target = http_target(url, config, keys)
        _require_rendered(target, self._tests)
        parser = js.text(config.get("transformResponse") or config.get("responseParser")).strip()
        path = None if parser.endswith(".length") else _PATH.fullmatch(parser)
        if path and path[1] and not self._keeps_types:
            target["answer"] = _jmespath(path[1])
        elif parser not in ("", "text", "json"):
            step = transform_step(parser, self._files, place)
            if step.startswith("file://") and not javascript_function(step):
                raise NotCarried("a `transformResponse` in Python")
            target["transform"] = self._adapters.node.define(name, "response", step)
        shaping = [key for key in _SHAPE_THE_REQUEST if config.get(key)]
        gaps = [key for key in shaping if not _is_bearer(config[key])]
        idle = [key for key in config if key not in _CARRIED and key not in shaping]
        idle += ["body"] * ("body" in config and target["method"] == "GET")
        self._findings.left_out("an HTTP provider's", idle, place)
        return target, "; ".join(f"`{key}` is not carried" for key in gaps)


def _require_rendered(target: dict[str, Any], tests: list[Test]) -> None:
    """Jinja fails on some of what Nunjucks lets pass, and the evalfile would then not load."""
    for source in templates.strings_in([target.get(key) for key in _REQUEST]):
        if templates.is_template(nunjucks.PLAIN_NAME.sub("", source)):
            empty = dict.fromkeys(nunjucks.printed_names(source), "")
            try:
                for test in tests:
                    templates.render(source, empty | test.vars)
            except TemplateError:
                raise NotCarried(
                    f"the template {quoted(without_keys(source))} fails for some tests"
                ) from None


def _gives_json(target: dict[str, Any], config: dict[str, Any]) -> bool:
    if target["provider"] == "http":
        is_text = js.text(config.get("transformResponse")).strip() == "text"
        return not (is_text or target.keys() & {"answer", "transform"})
    wanted = target.get("params", {}).get("response_format")
    return isinstance(wanted, dict) and wanted.get("type") == "json_schema"


def is_named(labels: tuple[str, ...], references: list[Any] | None) -> bool:
    """Whether a `prompts` or `providers` filter lets through what has these labels."""
    return references is None or any(
        label == name
        or label.startswith(f"{name}:")
        or (name.endswith("*") and label.startswith(name[:-1]))
        for name in map(js.text, references)
        for label in labels
        if label
    )


def _refuse_if_invalid(target: dict[str, Any]) -> None:
    """Settings that evalrun would refuse must not keep the rest of the evalfile from loading."""
    checked = ("url", "base_url", "method", "headers", "query", "body", "answer")
    given = {key: target[key] for key in checked if key in target}
    for key in ("url", "base_url"):
        if "${" in given.get(key, ""):  # It is known only at run time.
            given[key] = "http://localhost/" + "".join(re.findall(r"\{\{.*?\}\}", given[key]))
    spec = TargetSpec(name="", provider=target["provider"], settings=given)
    for key, problem in providers.validate(spec):
        if key in given:
            raise NotCarried(without_keys(problem))


def _short_name(identifier: str) -> str:
    if identifier.startswith(("http", "{{")):
        return "service"
    if script := re.search(r"([\w-]+)\.(py|[cm]?[jt]s|sh|rb|go)\b", identifier[:1000]):
        return script[1]
    return "exec" if identifier.startswith("exec:") else models.split(identifier)[2] or identifier
