"""`import logs`: a case for each logged conversation, masked, and none twice."""

import hashlib
import json
import os
import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from evalrun import datasets
from evalrun.compat.logs import sampling
from evalrun.compat.logs.personal import Masker
from evalrun.compat.logs.reading import Chat, Skipped, chats_in
from evalrun.config.environment import read_dotenv
from evalrun.core.calls import Answer, Message, Record, Step, ToolCall
from evalrun.core.codec import digest, encode
from evalrun.core.errors import Place, TargetError, UsageError
from evalrun.core.files import find_evalfile, require_writable, write_file
from evalrun.core.prompts import as_input
from evalrun.core.secrets import remember_variables
from evalrun.core.steps import logged_call, tool_steps, with_steps
from evalrun.core.text import as_text, plural, shorten
from evalrun.datasets.source import MAX_ROW, megabytes
from evalrun.observe import conventions
from evalrun.observe.otlp import Span
from evalrun.observe.traces import with_spans
from evalrun.providers.histories import Entry, steps_in
from evalrun.providers.replies import as_list, require_shallow
from evalrun.reports.literal import line

Location = str | os.PathLike[str]

_DUPLICATE = "a duplicate"
_CONTINUED = "the start of a longer chat"
_ABOVE_ARGUMENTS = 8  # Levels of a row that lie around a call's arguments, and some to spare.
_TO_PASTE = """
To grade the logged answers, put this in evalfile.yaml, with checks of your own:

targets:
  logged:
    provider: recorded
    output: "{{ output }}"
    tool_calls: "{{ tool_calls }}"
    context: "{{ context }}"
suites:
  logs:
    cases: FILE
    targets: [logged]
    expect: [{refusal: false}]

To replay the histories, put your own target in the place of [logged].
"""


class Skip(Record, frozen=True, kw_only=True):
    """The records that were left out for one reason."""

    reason: str
    count: int
    first: str  # Its file and line.
    detail: str = ""


class ImportedLogs(Record, frozen=True, kw_only=True):
    file: str
    cases: int  # Those that were written,
    chats: int  # and those that `sample` chose from.
    skipped: tuple[Skip, ...]
    masked: dict[str, int]  # By kind: secret, email, phone and card.


def import_logs(
    files: Location | Sequence[Location],
    output: Location,
    *,
    sample: int | None = None,
    keep_personal: bool = False,
    encoding: str = "utf-8",
    force: bool = False,
) -> ImportedLogs:
    """Write the conversations in `files` to `output`, a JSONL case file. Raises UsageError."""
    names = [files] if isinstance(files, str | os.PathLike) else files
    paths = [path for name in names for path in datasets.expand(os.fspath(name), Path(), None)]
    _require_room(target := Path(output), paths, force=force)
    if sample is not None and sample < 1:
        raise UsageError("a sample must have at least one case")
    read_dotenv(evalfile.parent if (evalfile := find_evalfile(None)) else Path.cwd())
    remember_variables(os.environ)
    maker = _RowMaker(Masker(personal=not keep_personal))
    try:
        with closing(sqlite3.connect("")) as db:
            rows = _Rows(db, sampled=sample is not None)
            for chat in chats_in(list(dict.fromkeys(paths)), encoding):
                rows.add(chat if isinstance(chat, Skipped) else maker.make(chat))
            if not (chats := rows.finish()):
                found = "; ".join(map(_described, rows.skipped)) or "they are empty"
                hint = "each line must hold a chat's `messages`, or be an OTLP export"
                raise UsageError(f"these logs hold no chat with a reply: {found}", hint=hint)
            write_file(target, rows.lines(sample))
    except sqlite3.OperationalError as error:
        raise UsageError(f"cannot keep the chats in the temporary folder: {error}") from None
    return ImportedLogs(
        file=str(target),
        cases=min(chats, sample or chats),
        chats=chats,
        skipped=rows.skipped,
        masked=dict(+maker.masker.counts),
    )


def summary(imported: ImportedLogs) -> Iterator[str]:
    """What was written and left out, and the lines that make a suite of it."""
    cases, chats, skipped = imported.cases, imported.chats, imported.skipped
    picked = f", picked for variety from {chats:,} chats" if cases < chats else ""
    lines = [f"Wrote {plural(cases, 'case')} to {imported.file}{picked}."]
    if skipped:
        lines.append(f"Skipped {sum(skip.count for skip in skipped):,}:")
        lines += (f"  {_described(skip)}" for skip in skipped)
    if masked := sorted(imported.masked.items()):
        lines.append(f"Masked {', '.join(plural(count, kind) for kind, count in masked)}.")
    yield from (line(text) + "\n" for text in lines)
    evalfile = find_evalfile(None)
    path = Path(imported.file).absolute()
    name = path.as_posix()
    with suppress(ValueError):  # It may be on another drive.
        name = Path(os.path.relpath(path, evalfile.parent if evalfile else Path.cwd())).as_posix()
    yield _TO_PASTE.replace("FILE", name if re.fullmatch(r"[\w./-]+", name) else json.dumps(name))


def _described(skip: Skip) -> str:
    where = f"{'first ' * (skip.count > 1)}at {skip.first}{skip.detail and f': {skip.detail}'}"
    return f"{skip.reason}: {skip.count:,} ({where})"


def _require_room(target: Path, logs: list[Path], *, force: bool) -> None:
    if target.suffix.lower() not in (".jsonl", ".ndjson"):
        raise UsageError(f"the cases are JSON lines, so {target} must end in .jsonl")
    if target.exists() and any(map(target.samefile, logs)):
        raise UsageError(f"{target} is one of the logs", hint="write the cases to another file")
    if target.exists() and not force:
        raise UsageError(f"{target} exists already", hint="--force replaces it")
    require_writable(target)


class _Row(Record, frozen=True, kw_only=True):
    place: Place
    fields: dict[str, Any]
    hashes: list[str]  # Of the chat up to each reply, and last of all of it.
    question: str
    turns: int


class _RowMaker:
    """Only its own keys reach a row, so no log can give a case a check, a file or a function."""

    def __init__(self, masker: Masker) -> None:
        self.masker = masker
        self._system = lru_cache(maxsize=8)(masker.text)

    def make(self, chat: Chat) -> _Row | Skipped:
        entries = chat.entries
        roles = [entry.message.role for entry in entries]
        replied = max((n for n, e in enumerate(entries) if _is_reply(e.message)), default=0)
        asked = [n for n, role in enumerate(roles[:replied]) if role == "user"]
        if not asked:
            return Skipped(chat.place, "no reply" if "user" in roles else "no question")
        end = next((n for n in range(replied, len(roles)) if roles[n] == "user"), len(roles))
        question = entries[asked[-1]].message
        if not (question.content.strip() or question.images):
            return Skipped(chat.place, "no question")
        images = (url for n in asked for url in entries[n].message.images)
        if not all(url.startswith(("data:", "https://", "http://")) for url in images):
            return Skipped(chat.place, "an image that the log does not hold")
        try:
            entries = [self._masked(entry) for entry in entries[:end]]
            calls, context = self._deeds(entries, chat)
        except (TargetError, RecursionError):
            return Skipped(chat.place, "nested too deeply")
        messages = [entry.message for entry in entries]
        said = (m.content for m in messages[: asked[-1] : -1] if m.role == "assistant")
        if not (output := next(filter(None, said), "")) and not calls:
            return Skipped(chat.place, "no reply")
        hashes = _hashes(messages)
        tags = [self.masker.text(t) for t in as_list(chat.tags) if isinstance(t, str)]
        fields = {
            "id": hashes[-1],
            **({"tags": tags} if tags else {}),
            "input": as_input(_replayable(messages[: asked[-1] + 1])),
            "output": output,
            "tool_calls": calls,
            "context": context,
            "metadata": self.masker.data(chat.metadata),
            "source": f"{Path(chat.place.file).name}:{chat.place.line}",
        }
        words = " ".join(messages[n].content[:300] for n in dict.fromkeys((asked[0], asked[-1])))
        return _Row(
            place=chat.place, fields=fields, hashes=hashes, question=words, turns=len(asked)
        )

    def _masked(self, entry: Entry) -> Entry:
        message, masker = entry.message, self.masker
        content = (self._system if message.role == "system" else masker.text)(message.content)
        if content is message.content and not (message.tool_calls or message.images):
            return entry
        calls = (replace(c, arguments=self._data(c.arguments)) for c in message.tool_calls)
        images = (url if url.startswith("data:") else masker.text(url) for url in message.images)
        shown = tuple(images) if message.role == "user" else ()
        message = replace(message, content=content, tool_calls=tuple(calls), images=shown)
        return replace(entry, message=message)

    def _data(self, arguments: Any) -> Any:
        """Raises TargetError for what would be too deep for a case file."""
        nested = arguments
        for _ in range(_ABOVE_ARGUMENTS):
            nested = [nested]
        require_shallow(nested)
        return self.masker.data(arguments)

    def _deeds(self, entries: list[Entry], chat: Chat) -> tuple[Any, list[str] | None]:
        """The tool calls and the context. Either is None where the log does not tell it all."""
        context = None if isinstance(chat.context, dict | None) else as_list(chat.context)
        steps: list[Step] | None
        try:
            steps = [step for step in steps_in(entries) if step.kind == "tool"]
        except TargetError:  # A result whose call was cut off.
            steps = None
        if chat.spans is not None:
            spans = [replace(s, attributes=self._attributes(s.attributes)) for s in _doers(chat)]
            answer = with_spans(with_steps(Answer(), steps or ()), spans)
            is_known = steps is not None and "tool_arguments" not in answer.unreported
            # An agent's span alone says nothing of what happened within it.
            is_known &= any(conventions.kind_of(s) in ("model", "tool") for s in chat.spans)
            steps = tool_steps(answer) if is_known else None
            is_whole = answer.context is not None and "context" not in answer.unreported
            context = list(answer.context or ()) if is_whole else None
        passages = context and [self.masker.text(as_text(each)) for each in context]
        if steps and chat.spans:
            text = self.masker.text
            steps = [replace(s, input=self._data(s.input), error=text(s.error)) for s in steps]
        return steps and list(map(logged_call, steps)), passages

    def _attributes(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Masked before they are compared with the history, which is."""
        return {
            key: value if key.endswith(".id") else self.masker.data(value)
            for key, value in attributes.items()
        }


def _doers(chat: Chat) -> Iterator[Span]:
    return (s for s in chat.spans or () if conventions.kind_of(s) in ("tool", "retrieval"))


def _is_reply(message: Message) -> bool:
    return message.role == "assistant" and bool(message.content.strip() or message.tool_calls)


def _hashes(messages: Iterable[Message]) -> list[str]:
    """The ids of calls are left out, as they differ between chats that are otherwise the same."""
    running, found = hashlib.blake2b(digest_size=8), []
    for message in messages:
        calls = message.tool_calls and digest([(c.name, c.arguments) for c in message.tool_calls])
        running.update(encode((message.role, message.content, message.images, calls)))
        if message.role == "assistant":
            found.append(running.hexdigest())
    return list(dict.fromkeys([*found, running.hexdigest()]))


def _replayable(messages: list[Message]) -> list[Message]:
    """As model APIs demand: no empty turn, and each tool call followed by its result."""
    kept: list[Message] = []
    waiting: list[ToolCall] = []
    asker = number = 0
    for message in messages:
        if message.role == "tool":
            by_id = (call for call in waiting if call.id == message.tool_call_id)
            by_name = (call for call in waiting if message.tool_name in ("", call.name))
            if call := next(by_id, next(by_name, None)):
                waiting.remove(call)
                call = replace(call, id=f"call{(number := number + 1):05}")
                kept[asker] = replace(kept[asker], tool_calls=(*kept[asker].tool_calls, call))
                kept.append(replace(message, tool_call_id=call.id, tool_name=call.name))
        elif waiting and message.role == "assistant" and asker == len(kept) - 1:
            text = "\n\n".join(filter(None, (kept[asker].content, message.content)))
            kept[asker] = replace(kept[asker], content=text)
            waiting += message.tool_calls
        else:
            asker, waiting = len(kept), list(message.tool_calls)
            kept.append(replace(message, tool_calls=()))
    return [m for m in kept if m.role == "tool" or m.content.strip() or m.images or m.tool_calls]


class _Rows:
    """They wait in a nameless database, which SQLite moves to disk as it grows."""

    def __init__(self, db: sqlite3.Connection, *, sampled: bool) -> None:
        self._db, self._sampled = db, sampled
        self._counts: Counter[str] = Counter()
        self._firsts: dict[str, tuple[str, str]] = {}
        db.execute("CREATE TABLE chats (id UNIQUE, file, line, kind, sketch)")
        db.execute("CREATE TABLE rows (json)")  # Apart, so that choosing reads none of them.
        db.execute("CREATE TABLE starts (id PRIMARY KEY) WITHOUT ROWID")

    @property
    def skipped(self) -> tuple[Skip, ...]:
        return tuple(
            Skip(reason=why, count=count, first=self._firsts[why][0], detail=self._firsts[why][1])
            for why, count in self._counts.most_common()
        )

    def add(self, row: _Row | Skipped) -> None:
        if isinstance(row, Skipped):
            self._skip(row)
            return
        text, place = encode(row.fields) + b"\n", row.place
        if len(text) > MAX_ROW:
            self._skip(Skipped(place, f"over {megabytes(MAX_ROW)}"))
            return
        tools = (call["name"] for call in row.fields["tool_calls"] or ())
        sketch = sampling.sketch(row.question, tools, row.turns) if self._sampled else (0, b"")
        chat = (row.hashes[-1], os.fsencode(place.file), place.line, *sketch)
        if self._db.execute("INSERT OR IGNORE INTO chats VALUES (?, ?, ?, ?, ?)", chat).rowcount:
            self._db.execute("INSERT INTO rows VALUES (?)", (text,))
            self._db.executemany("INSERT OR IGNORE INTO starts VALUES (?)", zip(row.hashes[:-1]))
        else:
            self._skip(Skipped(place, _DUPLICATE))

    def finish(self) -> int:
        """How many are left. A log of requests has a conversation once for each of its turns."""
        continued = "FROM chats WHERE id IN starts"
        for file, number in self._db.execute(f"SELECT file, line {continued} ORDER BY rowid"):
            self._skip(Skipped(Place(os.fsdecode(file), number), _CONTINUED))
        self._db.execute(f"DELETE {continued}")
        return int(self._db.execute("SELECT count(*) FROM chats").fetchone()[0])

    def lines(self, sample: int | None) -> Iterator[bytes]:
        """In the order of the logs."""
        numbers: Iterable[tuple[int]] = self._db.execute("SELECT rowid FROM chats ORDER BY rowid")
        if sample:
            # One of each kind, then a second of each; by id, which is as good as at random.
            turn = "row_number() OVER (PARTITION BY kind ORDER BY id)"
            query = f"SELECT rowid, sketch FROM chats ORDER BY {turn}, id LIMIT ?"
            pool = self._db.execute(query, (max(sample, sampling.POOL),)).fetchall()
            numbers = sorted(pool[n][:1] for n in sampling.varied([p[1] for p in pool], sample))
        for number in numbers:
            yield self._db.execute("SELECT json FROM rows WHERE rowid = ?", number).fetchone()[0]

    def _skip(self, skipped: Skipped) -> None:
        self._counts[skipped.reason] += 1
        if skipped.reason not in self._firsts:
            detail = shorten(Masker(personal=True).text(skipped.detail), 160)
            self._firsts[skipped.reason] = str(skipped.place), detail
