"""Reading prompts in all their forms, and what promptfoo would send for one."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from evalrun import datasets
from evalrun.compat.promptfoo import models, nunjucks
from evalrun.compat.promptfoo import values as js
from evalrun.compat.promptfoo.files import (
    DATA_SUFFIXES,
    Files,
    entries,
    field,
    parse_yaml,
    place_of,
    shaped,
)
from evalrun.compat.promptfoo.findings import Findings, NotCarried, quoted
from evalrun.compat.promptfoo.templates import Variables, literal, to_jinja
from evalrun.core.errors import Place, UsageError

_FILE_NAME = re.compile(
    r"(?:file://)?(?P<path>[^\n{]+\.(?:txt|md|j2|jsonl?|ya?ml|csv|py|[cm]?[jt]s|sh|rb|pl))"
    r"(?::(?P<function>[\w.$]+))?"
)
_SOURCES = ("function", "raw", "id")
_ELSEWHERE = ("exec:", "portkey://", "langfuse://", "helicone://")
_PROVIDER = re.compile(r"""\bprovider(\??\.(id|label)\b|\[)|["']provider["'][\])]""")
_DIVIDER = re.compile(r"^[ \t]*---[ \t]*$", re.MULTILINE)

Sent = str | list[dict[str, Any]]  # Text, or messages.

_PROMPT = "{{ prompt }}"
_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}


class Prompt(Struct, frozen=True, kw_only=True):
    title: str  # What its suite is named after, if anything.
    labels: tuple[str, ...]  # What a `prompts` filter may call it.
    config: dict[str, Any]
    place: Place
    source: str = ""  # A Nunjucks template,
    file: Path | None = None  # perhaps from a file;
    function: str = ""  # or code;
    problem: str = ""  # or something that cannot be carried.
    reads_provider: bool = False


def read(declared: Any, files: Files, near: Place, findings: Findings) -> list[Prompt]:
    items = entries(declared or "{{prompt}}", near)
    if isinstance(declared, dict) and declared:
        items = [({"raw": k, "label": v}, place_of(declared, k, near)) for k, v in declared.items()]
    prompts: list[Prompt] = []
    for item, place in items:
        item = shaped({"raw": item} if isinstance(item, str) else item, dict, "a prompt", place)
        raw = next(filter(None, (field(item, key, str, place) for key in _SOURCES)), "")
        if not raw.strip():
            raise UsageError("this prompt is empty", place, "give it text, a `raw` or an `id`")
        config = shaped(files.filled(item.get("config") or {}, place), dict, "`config`", place)
        unknown = [key for key in item if key not in (*_SOURCES, "label", "config")]
        findings.left_out(
            "a prompt's", [*unknown, *(f"config.{key}" for key in models.not_params(config))], place
        )
        label, identifier = js.text(item.get("label")), js.text(item.get("id"))
        for title, own_label, parts in _parts(raw, files, place):
            labels = (f"{label}: {own_label}" if label else own_label, identifier)
            prompts.append(
                Prompt(title=label or title, labels=labels, config=config, place=place, **parts)
            )
    if not prompts:
        raise UsageError("the prompt files hold no prompt", near)
    return prompts


def _parts(raw: str, files: Files, place: Place) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """For each prompt that `raw` holds or names: a title, promptfoo's label, and its content."""
    named = _FILE_NAME.fullmatch(raw)
    if raw.startswith(_ELSEWHERE):
        yield "", raw, {"problem": f"the prompt {quoted(raw)} comes from another program"}
        return
    pattern = named["path"] if named else raw
    is_glob = re.fullmatch(r"[\w./-]*/[\w*.]*\*[\w*./]*", raw)
    # "Summarise notes.txt" is a prompt, unless there is such a file.
    is_path = named and (" " not in raw or os.path.isfile(files.root / pattern))  # noqa: PTH113
    if not (raw.startswith("file://") or is_glob or is_path):
        yield "", raw, {"source": raw}
        return
    function = named and named["function"]
    for path in files.find(pattern, place):
        shown = path.relative_to(files.root) if path.is_relative_to(files.root) else path
        name = shown.as_posix() + (f":{function}" if function else "")
        suffix = path.suffix.lower()
        if suffix in (".py", *js.SUFFIXES):
            files.code[path] = None
            parts = {"function": name, "reads_provider": bool(_PROVIDER.search(files.text(path)))}
            yield path.stem if "." in (function or ".") else function or "", name, parts
        elif suffix in (".txt", ".md", ".j2", ".jsonl", ".csv", *DATA_SUFFIXES):
            for label, source in _in_file(path, files, place):
                if source.strip():
                    content = {"source": source, "file": path}
                    yield label or path.stem, label or f"{name}: {source}", content
        else:
            yield (
                path.stem,
                name,
                {"problem": f"the prompt {quoted(name)} is not text, JavaScript or Python"},
            )


def _in_file(path: Path, files: Files, place: Place) -> list[tuple[str, str]]:
    """Each prompt's own label, if it has one, and its template."""
    text, suffix = files.text(path), path.suffix.lower()
    if suffix == ".txt":
        return [("", piece.strip()) for piece in _DIVIDER.split(text)]
    if suffix == ".jsonl" or (suffix == ".csv" and "," not in text):
        lines = text.split("\n")
        return [("", line) for line in lines[lines[0].strip().lower() == "prompt" :]]
    if suffix == ".csv":
        rows = datasets.read_rows(path, wanted=frozenset({"prompt", "label"}))
        return [(row.get("label", "").strip(), row.get("prompt", "").strip()) for row, _ in rows]
    if suffix in DATA_SUFFIXES:
        try:
            data = files.loaded(str(path), place)
        except UsageError:  # It may parse only once it is rendered.
            return [("", text)]
        return [("", json.dumps(files.filled(data, place), ensure_ascii=False))]
    return [("", text)]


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
