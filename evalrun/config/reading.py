"""Reading YAML and JSON files into documents."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalrun.config.documents import building
from evalrun.config.mistakes import Mistakes
from evalrun.config.parsing import Builder, parse_json, parse_yaml
from evalrun.core.errors import Place, UsageError, did_you_mean, shown_path

MAX_FILE_BYTES = 32 * 1024 * 1024


def read_bytes(path: Path, named_at: Place | None) -> bytes:
    try:
        if not path.is_file():
            near = [other.name for other in path.parent.glob("*")]
            hint = did_you_mean(path.name, near)
            hint = hint if hint.startswith("did") else ""
            raise UsageError(f"there is no file {shown_path(path)}", named_at, hint)
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UsageError(
                f"{shown_path(path)} is larger than {MAX_FILE_BYTES >> 20} MB",
                named_at,
                "keep large sets of cases in JSONL, CSV or Parquet, which are streamed",
            )
        return path.read_bytes()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"{shown_path(path)} cannot be read: {cause}", named_at) from None


def read_text(path: Path, named_at: Place | None, encoding: str | None = None) -> str:
    """A file's text, without a byte-order mark and with plain line feeds."""
    data = read_bytes(path, named_at)
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        name = encoding or "UTF-8"
        hint = "save it as UTF-8"
        raise UsageError(f"this file is not {name}", Place(str(path), line), hint) from None
    except (LookupError, ValueError):
        raise UsageError(f"unknown encoding '{encoding}'", named_at) from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_document(path: Path, named_at: Place | None, mistakes: Mistakes) -> Any:
    """The file's content; None if it has none. Raises UsageError if it does not parse."""
    return parse_document(read_text(path, named_at), str(path), mistakes)


def parse_document(text: str, file: str, mistakes: Mistakes) -> Any:
    builder = Builder(mistakes)
    with building():
        if file.lower().endswith(".json"):
            parse_json(text, file, builder)
        else:
            deque(parse_yaml(text, file, builder), maxlen=0)
    return builder.top[0] if builder.top else None


def stream_yaml(
    path: Path, named_at: Place | None, mistakes: Mistakes, encoding: str | None
) -> Iterator[tuple[Any, Place | None]]:
    """The items of a list one by one, with their places; any other document whole, with None."""
    builder, is_list = Builder(mistakes), False
    for _ in parse_yaml(read_text(path, named_at, encoding), str(path), builder):
        if item := builder.take():
            is_list = True
            yield item
    if not is_list:
        yield builder.top[0] if builder.top else None, None
