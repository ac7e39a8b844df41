"""Reading prompts, in all the forms that promptfoo takes."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from evalrun import datasets
from evalrun.core.errors import Place, UsageError
from evalrun.importers.promptfoo import javascript as js
from evalrun.importers.promptfoo.files import DATA_SUFFIXES, Files
from evalrun.importers.promptfoo.findings import quoted
from evalrun.importers.promptfoo.placed import entries, field, place_of, shaped

_FILE_NAME = re.compile(
    r"(?:file://)?(?P<path>[^\n{]+\.(?:txt|md|j2|jsonl?|ya?ml|csv|py|[cm]?[jt]s|sh|rb|pl))"
    r"(?::(?P<function>[\w.]+))?"
)
_ELSEWHERE = ("exec:", "portkey://", "langfuse://", "helicone://")
_DIVIDER = re.compile(r"^[ \t]*---[ \t]*$", re.MULTILINE)


class Prompt(Struct, frozen=True, kw_only=True):
    title: str  # What its suite is named after, if anything.
    labels: tuple[str, ...]  # What a `prompts` filter may call it.
    config: dict[str, Any]
    place: Place
    source: str = ""  # A Nunjucks template,
    file: Path | None = None  # perhaps from a file;
    function: str = ""  # or Python code;
    problem: str = ""  # or something that cannot be carried.


def read(declared: Any, files: Files, near: Place) -> list[Prompt]:
    items = entries(declared or "{{prompt}}", near)
    if isinstance(declared, dict) and declared:
        items = [({"raw": k, "label": v}, place_of(declared, k, near)) for k, v in declared.items()]
    prompts: list[Prompt] = []
    for item, place in items:
        item = shaped({"raw": item} if isinstance(item, str) else item, dict, "a prompt", place)
        raw = field(item, "raw", str, place) or field(item, "id", str, place)
        if not raw.strip():
            raise UsageError("this prompt is empty", place, "give it text, a `raw` or an `id`")
        config = shaped(files.filled(item.get("config") or {}, place), dict, "`config`", place)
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
        if suffix == ".py":
            files.code[path] = None
            yield function or path.stem, name, {"function": name}
        elif suffix in (".txt", ".md", ".j2", ".jsonl", ".csv", *DATA_SUFFIXES):
            for label, source in _in_file(path, files, place):
                if source.strip():
                    content = {"source": source, "file": path}
                    yield label or path.stem, label or f"{name}: {source}", content
        else:
            yield path.stem, name, {"problem": f"the prompt {quoted(name)} is not text or Python"}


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
