"""What promptfoo would send for a prompt and a case, and the suite `prompt` that does the same."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from evalrun.core.errors import UsageError
from evalrun.importers.promptfoo import javascript as js
from evalrun.importers.promptfoo import nunjucks
from evalrun.importers.promptfoo.files import parse_yaml
from evalrun.importers.promptfoo.findings import NotCarried
from evalrun.importers.promptfoo.jinja import literal, to_jinja
from evalrun.importers.promptfoo.variables import Variables

Sent = str | list[dict[str, Any]]  # Text, or messages.

_PROMPT = "{{ prompt }}"
_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}


def sent(source: str, variables: Variables, *, to_model: bool) -> Sent:
    """Only a model is sent messages; others get their JSON. Raises NotCarried."""
    if (data := _json(source)) is not None:
        filled = each_text(data, lambda text: nunjucks.render(text, variables.values))
        messages = _messages(filled)
        return messages if len(messages) > (0 if to_model else 1) else js.stringify(filled, 2)
    text = source if nunjucks.is_literal(source) else nunjucks.render(source, variables.rendered)
    may_be_messages = to_model and text.lstrip().startswith(("[", "- role:"))
    return (_messages(_data(text)) or text) if may_be_messages else text


def templates(source: str, rows: Sequence[Mapping[str, Any]]) -> Iterator[Sent]:
    """Jinja templates that may send the same, the most readable first."""
    quoted = nunjucks.quote_dumps(source)
    with suppress(NotCarried):
        if messages := _messages(_data(quoted)):
            yield each_text(messages, lambda text: to_jinja(text, rows))
    if (data := _json(source)) is not None:
        # The printed form of JSON, in which each value that a template gives is escaped.
        marked = each_text(data, lambda text: to_jinja(text, rows))
        yield nunjucks.PLAIN_NAME.sub(r"{{ (\1 | tojson)[1:-1] }}", js.stringify(marked, 2))
        return
    yield literal(source) if nunjucks.is_literal(source) else to_jinja(source, rows)


def given_as_json(target: dict[str, Any], *, always: bool) -> dict[str, Any]:
    """A target that is no model, changed to get a whole conversation as promptfoo gives it."""
    otherwise = "" if always else " if messages | length > 1 else prompt"
    as_json = f"{{{{ messages | tojson(indent=2){otherwise} }}}}"
    if target["provider"] != "http":
        return {**target, "prompt": as_json}
    # A value of a JSON body that is the prompt alone is sent as the list itself.
    as_list = f"{{{{ messages{otherwise} }}}}"
    changes = {
        "body": lambda text: as_list if text == _PROMPT else text.replace(_PROMPT, as_json),
        "query": lambda text: text.replace(_PROMPT, as_json),
    }
    return target | {
        k: each_text(target[k], change) for k, change in changes.items() if k in target
    }


def each_text(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, dict):
        return {key: each_text(item, change) for key, item in data.items()}
    if isinstance(data, list):
        return [each_text(item, change) for item in data]
    return change(data) if isinstance(data, str) else data


@lru_cache(maxsize=256)
def _json(source: str) -> dict[str, Any] | list[Any] | None:
    data = _data(source) if source.lstrip()[:1] in ("[", "{") else None
    return data if isinstance(data, dict | list) else None


def _data(text: str) -> Any:
    """The JSON or the YAML messages that `text` holds, else None."""
    try:
        if text.lstrip().startswith("- role:"):
            return parse_yaml(text)
        return json.loads(text, parse_float=lambda digits: js.whole(float(digits)))
    except (UsageError, ValueError, RecursionError):
        return None


def _messages(data: Any) -> list[dict[str, Any]]:
    """`data` as an evalfile's messages, or none if it is not a conversation."""
    if not isinstance(data, list) or not all(isinstance(m, dict) and "role" in m for m in data):
        return []
    for message in data:
        content = message.get("content")
        plain = isinstance(content, str) or (isinstance(content, list) and all(map(_part, content)))
        if str(message["role"]) not in _ROLES or not plain or message.keys() - {"role", "content"}:
            raise NotCarried("a conversation that holds more than text and images")
    return [{"role": _ROLES[message["role"]], "content": message["content"]} for message in data]


def _part(part: Any) -> bool:
    if not isinstance(part, dict):
        return False
    image = part.get("image_url")
    url = image.get("url") if isinstance(image, dict) else image
    is_image = isinstance(url, str) and url.startswith(("data:", "http://", "https://", "{{"))
    return is_image or isinstance(part.get("text"), str)
