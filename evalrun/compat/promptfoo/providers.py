"""Providers as targets."""

import json
import re
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl

from msgspec import Struct
from msgspec.structs import replace

from evalrun import providers
from evalrun.compat.promptfoo import files as settings
from evalrun.compat.promptfoo import models, nunjucks
from evalrun.compat.promptfoo import values as js
from evalrun.compat.promptfoo.adapter import Adapter
from evalrun.compat.promptfoo.files import (
    Files,
    entries,
    field,
    python_function,
    shaped,
    transform_function,
)
from evalrun.compat.promptfoo.findings import Check, Findings, NotCarried, quoted
from evalrun.compat.promptfoo.names import Keys, Names, without_keys
from evalrun.compat.promptfoo.templates import to_jinja
from evalrun.core.errors import Place, UsageError
from evalrun.core.plan import TargetSpec

_STEP = r"""\??\.([A-Za-z_]\w*)|(?:\?\.)?\[(?:(\d+)|'([^'\\]*)'|"([^"\\]*)")\]"""
_PATH = re.compile(rf"(?:json|data)((?:{_STEP})*)")
_CARRIED = {"url", "method", "headers", "body", "queryParams", "maxRetries"}
_CARRIED |= {"transformResponse", "responseParser"}

_COMMAND_WORD = re.compile(r"""([^\s"']+)|"([^"]*)"|'([^']*)'""")


def http_target(url: str, config: dict[str, Any], keys: Keys) -> tuple[dict[str, Any], str]:
    """The target, and what it still lacks. Raises NotCarried."""
    url = keys.settings(js.text(config.get("url")) or url, "url")
    method = js.text(config.get("method") or "GET").upper()
    if not url or method not in ("GET", "POST", "PUT", "PATCH"):
        raise NotCarried("an HTTP provider with no `url`, or with an unusual `method`")
    query = _texts(config.get("queryParams"), keys)
    if "{{" in url.partition("?")[2]:
        url, _, written = url.partition("?")
        query = dict(parse_qsl(re.sub(r"\s*\|\s*urlencode", "", written))) | query
    headers = _texts(config.get("headers"), keys)
    if any("{{" in text for text in (url, *headers.values())):
        raise NotCarried("an HTTP provider with variables in its path or headers")
    target: dict[str, Any] = {"provider": "http", "url": url, "method": method}
    if headers:
        target["headers"] = headers
    if query:
        target["query"] = _templates(query)
    if method != "GET" and isinstance(body := config.get("body"), dict | list | str):
        target["body"] = _templates(keys.settings(_parsed(body)))
    gaps = [f"`{key}` is not carried" for key in config if key not in _CARRIED]
    parser = js.text(config.get("transformResponse") or config.get("responseParser")).strip()
    if (path := _PATH.fullmatch(parser)) and not parser.endswith(".length"):
        if path[1]:
            target["answer"] = _jmespath(path[1])
    elif parser not in ("", "text"):
        gaps.append(f"write the JavaScript {quoted(parser)} as `answer`, a JMESPath")
    if type(retries := config.get("maxRetries")) is int and retries >= 0:
        target["retries"] = retries
    return target, "; ".join(gaps)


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
    if "sessionId" in nunjucks.names_in(value):
        raise NotCarried("an HTTP provider with sessions")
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
    transform: Any = None
    todo: Check | None = None  # Why it is not, or not fully, carried.
    place: Place

    @property
    def takes_messages(self) -> bool:
        """Otherwise it gets a conversation as JSON text."""
        return "model" in self.target

    @property
    def variables(self) -> set[str]:
        """The variables that an HTTP request reads."""
        return nunjucks.printed_names(repr([self.target.get("body"), self.target.get("query")]))

    @property
    def gives_json(self) -> bool:
        """Whether promptfoo hands Python assertions its output parsed."""
        wanted = self.target.get("params", {}).get("response_format")
        whole_reply = self.target["provider"] == "http" and "answer" not in self.target
        return whole_reply or (isinstance(wanted, dict) and wanted.get("type") == "json_schema")


class Providers:
    def __init__(
        self, files: Files, env: dict[str, Any], adapter: Adapter, findings: Findings
    ) -> None:
        self._files, self._env, self._adapter, self._findings = files, env, adapter, findings
        self._named: dict[str, Provider] = {}
        self.names = Names()
        self.tested: list[Provider] = []
        self.transform = ""  # The Python function that all their output goes through.

    def read_tested(self, declared: Any, place: Place) -> None:
        self.tested = self._read(declared, place)
        if not self.tested:
            raise UsageError("this config has no `providers`", place)
        first = self.tested[0]
        # Checks are the same on every target, so only a transform that all share can join them.
        if all(provider.transform == first.transform for provider in self.tested):
            with suppress(NotCarried):
                self.transform = transform_function(first.transform, self._files, first.place)
        if not self.transform:
            self.tested = [self._without_transform(provider) for provider in self.tested]

    @cached_property
    def recorded(self) -> Provider:
        """For the tests that bring their own output."""
        target = {"provider": "recorded", "output": "{{ provider_output }}"}
        name = self.names.new("recorded", "")
        return Provider(name=name, labels=(), target=target, place=self.tested[0].place)

    def _without_transform(self, provider: Provider) -> Provider:
        if not provider.transform or provider.todo:
            return provider
        problem = f"target {provider.name}: its `transform` is not carried"
        todo = self._findings.todo(problem, provider.place, js.text(provider.transform))
        return replace(provider, todo=todo)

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
            self._named[key] = self._without_transform(found[0])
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
        todo = None
        try:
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
            transform=item.get("transform"),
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
            return {"provider": "echo"}, ""
        if kind in ("http", "https") or (identifier.startswith("{{") and "/" in identifier):
            return http_target(identifier if rest or "{{" in kind else "", config, keys)
        if kind == "exec":
            command = ["".join(word) for word in _COMMAND_WORD.findall(rest)]
            if not command:
                raise NotCarried("an `exec` provider with no command")
            function = self._adapter.provider(
                name, "exec", keys.command(command), keys.settings(config)
            )
            return {"provider": "python", "function": function}, ""
        if reference := python_function(identifier.removeprefix("python:"), "call_api"):
            self._files.require(reference, place)
            if "pythonExecutable" in config:
                self._findings.note("Python providers now run in evalrun's own Python", place)
            function = self._adapter.provider(name, "python", reference, keys.settings(config))
            return {"provider": "python", "function": function}, ""
        if kind == "file" or identifier.endswith(js.SUFFIXES):
            raise NotCarried(f"the provider {quoted(identifier)} is not written in Python")
        target, gap, dropped = models.model_target(identifier, config, env, keys)
        if dropped:
            self._findings.note(f"target {name} does without: {', '.join(dropped)}", place)
        return target, gap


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
            given[key] = "http://localhost"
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
