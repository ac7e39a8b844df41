"""Finding the conversations in log files, one at a time."""

import io
import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import msgspec
from msgspec.structs import replace

from evalrun.core.codec import encode
from evalrun.core.errors import Place, TargetError, UsageError
from evalrun.datasets import unpacked
from evalrun.datasets.source import MAX_JSON_FILE, megabytes
from evalrun.observe import conventions, otlp
from evalrun.observe.otlp import Span
from evalrun.providers.histories import Entry, read_history
from evalrun.providers.replies import at, json_or_text, load

_HISTORY_KEYS = ("messages", "conversation", "history", "input", "prompt")
_REQUEST_KEYS = ("request", "request_body", "body", "params", "input", "inputs")
_REPLY_KEYS = ("response", "response_body", "output", "outputs", "completion", "result")
_SYSTEM_KEYS = ("system", "instructions")
_LIST_KEYS = ("data", "logs", "chats", "conversations")
_READ = frozenset({*_HISTORY_KEYS, *_REQUEST_KEYS, *_REPLY_KEYS, *_SYSTEM_KEYS, "context", "tags"})
_SPREAD_OUT = re.compile(r"\[?\s*\{?|\[\s*\{.*,")  # The first line of JSON that takes many.
_LONGEST_FIELD = 2000


class Chat(NamedTuple):
    place: Place
    entries: list[Entry]
    metadata: dict[str, Any]  # The short fields that were logged beside it.
    context: Any = None
    tags: Any = None
    spans: list[Span] | None = None  # Of a trace, those that are steps.


class Skipped(NamedTuple):
    place: Place
    reason: str
    detail: str = ""


def chats_in(paths: list[Path], encoding: str) -> Iterator[Chat | Skipped]:
    """Traces come last, as the spans of one may lie in any lines. Raises UsageError."""
    with closing(sqlite3.connect("")) as db:
        db.execute("CREATE TABLE spans (trace, id, file, line, span, UNIQUE (trace, id))")
        for number, path in enumerate(paths):
            for place, record in _records(path, encoding):
                if isinstance(record, Skipped):
                    yield record
                elif at(record, "resourceSpans") is None:
                    yield _chat(record, place)
                else:
                    try:
                        rows = [
                            (span.trace, span.id, number, place.line, encode(_lean(span)))
                            for span in otlp.from_json(record)
                        ]
                        db.executemany("INSERT OR IGNORE INTO spans VALUES (?, ?, ?, ?, ?)", rows)
                    except ValueError as error:
                        yield Skipped(place, "a malformed trace", str(error))
        first = "min(rowid) OVER (PARTITION BY trace)"
        query = f"SELECT {first}, file, line, span FROM spans ORDER BY 1, rowid"
        for _, group in groupby(db.execute(query), key=lambda row: row[0]):
            found = list(group)
            spans = [msgspec.json.decode(row[3], type=Span) for row in found]
            yield _of_trace(spans, Place(str(paths[found[0][1]]), found[0][2]))


def _records(path: Path, encoding: str) -> Iterator[tuple[Place, Any]]:
    name = str(path)
    try:
        with unpacked(path) as file, io.TextIOWrapper(file, encoding, "surrogateescape") as text:
            if (whole := _read_whole(text, name, encoding)) is not None:
                yield from whole
                return
            read = partial(text.readline, MAX_JSON_FILE)
            for number, line in enumerate(iter(read, ""), 1):
                place = Place(name, number)
                if len(line) == MAX_JSON_FILE and not line.endswith("\n"):
                    while line and not line.endswith("\n"):
                        line = read()
                    yield place, Skipped(place, f"over {megabytes(MAX_JSON_FILE)}")
                elif line := line.lstrip("\ufeff").strip():
                    yield from _listed(_parsed(line, place, encoding), place)
    except LookupError:
        hint = "common ones are utf-8, cp1252 and utf-16"
        raise UsageError(f"unknown encoding '{encoding}'", hint=hint) from None
    except UnicodeError:
        raise UsageError(f"this file is not {encoding} text", Place(name)) from None
    except OSError as error:
        raise UsageError(f"cannot read it: {error.strerror or error}", Place(name)) from None


def _read_whole(text: TextIO, name: str, encoding: str) -> Iterator[tuple[Place, Any]] | None:
    """JSON that is spread over lines. For any other file None, and `text` is at its start."""
    starts = (text.readline(1 << 16).lstrip("\ufeff").strip() for _ in range(100))
    first = next(filter(None, starts), "")
    if "\0" in first.strip("\0") or first.startswith("\x1f\udc8b"):
        is_packed = first.startswith("\x1f")
        hint = "add .gz to its name" if is_packed else "if it is UTF-16, give --encoding utf-16"
        raise UsageError(f"this file is not {encoding} text", Place(name), hint)
    text.seek(0)
    if not first or not _SPREAD_OUT.fullmatch(first):
        return None
    whole = text.read(MAX_JSON_FILE + 1).lstrip("\ufeff")
    text.seek(0)
    if re.match(r"\s*\{\s*\n\{", whole):  # Only the first of its lines is broken.
        return None
    if len(whole) >= MAX_JSON_FILE:
        problem = f"a JSON file that is not JSON lines may have {megabytes(MAX_JSON_FILE)}"
        raise UsageError(problem, Place(name), "put each record on one line, as jq -c '.[]' does")
    return _spread_out(whole, name, encoding)


def _spread_out(whole: str, name: str, encoding: str) -> Iterator[tuple[Place, Any]]:
    decoder, end, line = json.JSONDecoder(), 0, 1
    while start := re.compile(r"\S").search(whole, end):
        place = Place(name, line + whole.count("\n", end, start.start()))
        try:
            _, stop = decoder.raw_decode(whole, start.start())
        except (ValueError, RecursionError) as error:
            problem = f"this is not JSON: {getattr(error, 'msg', 'it is too deep or too large')}"
            raise UsageError(problem, Place(name, getattr(error, "lineno", 0))) from None
        line, end = line + whole.count("\n", end, stop), stop
        yield from _listed(_parsed(whole[start.start() : end], place, encoding), place)


def _parsed(text: str, place: Place, encoding: str) -> Any:
    try:
        return load(text.encode())
    except UnicodeError:
        return Skipped(place, f"not {encoding} text", "--encoding names another")
    except TargetError:
        return Skipped(place, "not JSON")


def _listed(value: Any, place: Place) -> Iterator[tuple[Place, Any]]:
    """A record, or each of a list of them."""
    if isinstance(value, dict) and "messages" not in value:
        value = next((value[key] for key in _LIST_KEYS if isinstance(value.get(key), list)), value)
    is_many = isinstance(value, list) and value and not _is_history(value)
    for record in value if is_many else [value]:
        yield place, record


def _is_history(value: Any) -> bool:
    return isinstance(value, list) and any(
        isinstance(item, dict) and ("role" in item or item.get("type") in ("human", "ai"))
        for item in value
    )


def _chat(record: Any, place: Place) -> Chat | Skipped:
    if isinstance(record, list):
        record = {"messages": record}
    if not isinstance(record, dict):
        return Skipped(place, "no messages")
    requests = (record, *(_opened(record[key]) for key in _REQUEST_KEYS if key in record))
    request, history = next(_histories(requests), ({}, None))
    if history is None:
        return Skipped(place, "no messages")
    system = [
        {"role": "system", "content": request[key]} for key in _SYSTEM_KEYS if request.get(key)
    ]
    key = next((key for key in _REPLY_KEYS if record.get(key)), None)
    reply = _reply(record[key]) if key else _reply(record) if "choices" in record else []
    # Some loggers give the reply in the history as well, or the history again with the reply.
    if reply[: len(history)] == history:
        history = []
    try:
        entries, replies = read_history([*system, *history]), read_history(reply)
    except TargetError as error:
        return Skipped(place, "a message in an unknown form", str(error))
    if [entry.message for entry in entries[-1:]] != [entry.message for entry in replies]:
        entries += replies
    beside = {"model": request.get("model"), **record}
    fields = {key: value for key, value in beside.items() if key not in _READ}
    if isinstance(own := record.get("metadata"), dict):
        fields |= own
    return Chat(place, entries, _short(fields), record.get("context"), record.get("tags"))


def _histories(requests: tuple[Any, ...]) -> Iterator[tuple[dict[str, Any], list[Any]]]:
    """Lists of messages, and then bare questions."""
    found = [
        (request, key, request[key])
        for request in requests
        if isinstance(request, dict)
        for key in _HISTORY_KEYS
        if request.get(key)
    ]
    for request, _, value in found:
        if _is_history(history := _opened(value)):
            yield request, history
    for request, key, value in found:
        if key in ("input", "prompt") and isinstance(value, str):
            yield request, [{"role": "user", "content": value}]


def _reply(given: Any) -> list[Any]:
    """The messages in a response of any of the APIs, or in a bare text."""
    said = _opened(given)
    said = _opened(at(said, "body")) or said  # As in the output of a batch.
    if message := at(said, "choices", 0, "message") or (at(said, "role") and said):
        return [{"role": "assistant", **message} if isinstance(message, dict) else message]
    if _is_history(messages := at(said, "messages") or said):
        return list(messages)
    if isinstance(items := at(said, "output"), list):
        return items
    if at(said, "error") or at(said, "choices") is not None:
        return []
    if isinstance(given, list) and at(given, 0, "type") in ("reasoning", "function_call"):
        return given
    content = given if isinstance(given, str | list) else at(said, "content") or at(said, "text")
    return [{"role": "assistant", "content": content}] if content else []


def _opened(value: Any) -> Any:
    """A table of logs holds its bodies as text."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        return json_or_text(value.encode())
    return value


def _short(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in fields.items()
        if isinstance(value, int | float)
        or (isinstance(value, str) and len(value) < _LONGEST_FIELD)
    }


def _lean(span: Span) -> Span:
    return span if conventions.kind_of(span) else replace(span, attributes={})


def _of_trace(spans: list[Span], place: Place) -> Chat | Skipped:
    """The last call of a model has the whole history. Failing that, an agent may have its ends."""
    steps, metadata = conventions.of_steps(spans), {"trace": spans[0].trace}
    models = [span for span in steps if conventions.kind_of(span) == "model"]
    agents = [span for span in spans if conventions.kind_of(span) == "agent"]
    if not (models or agents):
        return Skipped(place, "a trace with no model call")
    last = sorted(models, key=lambda span: span.end)[-1:]
    for span in (*last, *sorted(agents, key=lambda span: span.start)[:1]):
        asked, said = (conventions.messages(span, side) for side in ("input", "output"))
        ends = {side: span.attributes.get(f"{side}.value") for side in ("input", "output")}
        if not asked and isinstance(chat := _chat(ends, place), Chat):
            asked, said = chat.entries, None
        if asked:
            model = conventions.reply_of(span).model
            metadata |= {"model": model} if model else {}
            return Chat(place, [*asked, *(said or ())], metadata, spans=steps)
    return Skipped(place, "a trace without the messages", "let the instrumentation capture content")
