"""The HTTP provider as an `http` target."""

import json
import re
from typing import Any
from urllib.parse import parse_qsl

from evalrun.importers.promptfoo import javascript as js
from evalrun.importers.promptfoo import nunjucks
from evalrun.importers.promptfoo.findings import NotCarried, quoted
from evalrun.importers.promptfoo.jinja import to_jinja
from evalrun.importers.promptfoo.keys import Keys

_STEP = r"""\??\.([A-Za-z_]\w*)|(?:\?\.)?\[(?:(\d+)|'([^'\\]*)'|"([^"\\]*)")\]"""
_PATH = re.compile(rf"(?:json|data)((?:{_STEP})*)")
_CARRIED = {"url", "method", "headers", "body", "queryParams", "maxRetries"}
_CARRIED |= {"transformResponse", "responseParser"}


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
