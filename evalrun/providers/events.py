"""A reply that comes in pieces: server-sent events, or lines of JSON."""

import codecs
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from evalrun.core.errors import TargetError
from evalrun.core.text import as_text
from evalrun.providers import faults
from evalrun.providers.histories import call_id
from evalrun.providers.replies import as_list, json_or_text

_LINES_TYPE = re.compile(r"nd-?json|jsonl|json-lines|json-seq|stream\+json")
_EVENTS_START = re.compile(rb"(\xef\xbb\xbf)?\s*(:[^\n]*\n\s*)*(data|event|id|retry):")
_EVENT_LINE = re.compile(rb"(data|event|id|retry|):.*|")
_JSON_LINES_START = re.compile(rb"\s*\{[^\n]*\}\r?\n\s*\{")
_LINE_END = re.compile(r"\r\n|\r|\n")
_NO_WORDS = ("ping", "heartbeat", "keepalive", "start", "done", "end", "close", "metadata")


class Event(NamedTuple):
    name: str
    text: str
    data: Any  # The text as JSON, if it is JSON.
    at: float  # Seconds since the request.

    @property
    def fields(self) -> Any:
        """What a path looks into: the JSON, with the event's name as `event`."""
        if isinstance(self.data, dict):
            return {"event": self.name, **self.data} if self.name else self.data
        return self.data if isinstance(self.data, list) else {"event": self.name, "data": self.text}


class Splitter:
    """Cuts a body into events as it arrives. Each is a name, which may be "", and a text."""

    def __init__(self, *, lines: bool = False) -> None:
        self._lines = lines
        self._decode = codecs.getincrementaldecoder("utf-8-sig")("replace").decode
        self._unread: list[str] = []
        self._after_cr = False
        self._name = ""
        self._data: list[str] = []

    def feed(self, chunk: bytes) -> list[tuple[str, str]]:
        text = self._decode(chunk)
        if text:
            text, self._after_cr = text[self._after_cr and text[0] == "\n" :], text[-1] == "\r"
        *lines, rest = _LINE_END.split(text) if "\r" in text else text.split("\n")
        if lines:
            lines[0], self._unread = "".join([*self._unread, lines[0]]), []
        self._unread.append(rest)
        return [*filter(None, map(self._take, lines))]

    def end(self, *, retry: bool = False) -> list[tuple[str, str]]:
        """The last event, which may lack its blank line. Raises TargetError if it is cut."""
        rest = "".join(self._unread) + self._decode(b"", True)
        last = rest.removeprefix("data:").strip()
        is_whole = last == "[DONE]" or isinstance(json_or_text(last.encode()), dict | list)
        if rest.strip() and not is_whole:
            raise TargetError("the stream ended in the middle of an event", retry=retry)
        return [*filter(None, map(self._take, (rest, "")))]

    def _take(self, line: str) -> tuple[str, str] | None:
        if self._lines:
            return ("", text) if (text := line.strip("\x1e \t")) else None
        if not line:
            name, data, self._name, self._data = self._name, self._data, "", []
            return (name, "\n".join(data)) if data or name == "error" else None
        field, _, value = line.partition(":")
        if field == "data":
            self._data.append(value.removeprefix(" "))
        elif field == "event":
            self._name = value.strip()
        return None


class Reader:
    """Takes a body as it arrives, and notes when each event did."""

    def __init__(self, headers: Mapping[str, str], *, lines: bool) -> None:
        self.events: list[Event] = []
        self.ended = False
        self._headers = headers
        self._lines = lines
        self._splitter = Splitter(lines=lines)

    @classmethod
    def declared(cls, headers: Mapping[str, str]) -> "Reader | None":
        kind = headers.get("content-type", "").lower()
        if "event-stream" in kind:
            return cls(headers, lines=False)
        return cls(headers, lines=True) if _LINES_TYPE.search(kind) else None

    @classmethod
    def undeclared(cls, headers: Mapping[str, str], body: bytes) -> "Reader | None":
        """For a stream that is sent as plain text or as JSON, as frameworks do by default."""
        if _EVENTS_START.match(body):
            framed = b"data:" in body and (b"\n\n" in body or b"\r\n\r\n" in body)
            if framed and all(map(_EVENT_LINE.fullmatch, body.splitlines()[1:])):
                return cls(headers, lines=False)
        elif _JSON_LINES_START.match(body):
            return cls(headers, lines=True)
        return None

    def feed(self, chunk: bytes, at: float) -> None:
        for name, text in self._splitter.feed(chunk):
            self._add(name, text, at)

    def end(self, at: float) -> None:
        """Raises TargetError if the stream broke off, or held nothing."""
        for name, text in () if self.ended else self._splitter.end():
            self._add(name, text, at)
        if not self.events:
            raise TargetError("the stream held no event")

    def _add(self, name: str, text: str, at: float) -> None:
        self.ended |= text.strip() == "[DONE]"
        if self.ended:
            return
        data = json_or_text(text.encode())
        if self._lines and data == text:
            raise TargetError(f"a line of the stream is not JSON: {text}")
        faults.raise_if_error(data, self._headers)
        if isinstance(data, dict):
            name = name or as_text(data.get("event"))
        kind = as_text(data.get("type")) if isinstance(data, dict) else ""
        if name.lower() == "error" or kind in ("RUN_ERROR", "response.failed", "abort"):
            faults.raise_if_error({"error": data or "an error"}, self._headers)
        self.events.append(Event(name, text, data, at))


def plain_pieces(events: list[Event]) -> Iterator[tuple[str, float]]:
    """The words of a stream for which no path is given."""
    said = [event for event in events if event.name not in _NO_WORDS]
    structured = (e for e in said if isinstance(e.data, dict | list) and e.data)
    if odd := next(structured, None) or next((e for e in said if e.name != said[0].name), None):
        example = as_text(odd.fields)
        raise TargetError(
            f"the reply is a stream: set 'answer' to a path into events like {example}"
        )
    quoted = all(isinstance(event.data, str) and event.data != event.text for event in said)
    return ((event.data if quoted else event.text, event.at) for event in said)


def gathered(key: str, found: list[Any]) -> Any:
    """One value of `key` from what its path found in each event. None if it never found any."""
    if not found:
        return None
    if key == "tool_calls":
        return _whole_calls([call for each in found for call in as_list(each)])
    if key in ("context", "messages"):
        whole: list[Any] = []
        for each in found:
            # A list that starts with all that came before is a snapshot.
            again = isinstance(each, list) and each[: len(whole)] == whole
            whole += each[len(whole) :] if again else as_list(each)
        return whole
    if all(isinstance(each, dict) for each in found):
        return {name: value for each in found for name, value in each.items()}
    return found[-1]


def _whole_calls(pieces: list[Any]) -> list[Any]:
    """A call's arguments may come in fragments, and its result in an event of its own."""
    calls: list[Any] = []
    known: dict[Any, dict[str, Any]] = {}  # By id, and by index.
    for piece in pieces:
        if not isinstance(piece, dict):
            calls.append(piece)
            continue
        inner = piece.get("function")
        fields = piece | inner | {"function": None} if isinstance(inner, dict) else piece
        fields = {name: value for name, value in fields.items() if value is not None}
        id, index = call_id(fields), ("index", as_text(fields.get("index")))
        continues = "index" in fields and not fields.get("name")
        call = known.get(id) if id else known.get(index) if continues else None
        name = fields.get("name")
        if call is None or (name and call.get("name", name) != name):
            calls.append(call := {})
        elif isinstance(more := fields.get("arguments"), str):
            before = call.get("arguments", "")
            if isinstance(before, str) and isinstance(json_or_text(before.encode()), str):
                fields["arguments"] = before + more
        call |= {name: value for name, value in fields.items() if value != "" or name not in call}
        known[id] = known[index] = call
    return calls
