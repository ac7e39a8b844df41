"""Telling secrets from ordinary values, and masking them in all that is stored or shown.

The process keeps one list of them, so that no code has to be handed it. `shorten`, the store and
the text of evalrun's errors all mask by themselves: cut text in no other way, as half a key no
longer matches.
"""

import base64
import os
import re
import threading
from array import array
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, TypeVar, cast
from urllib.parse import unquote

from msgspec import Struct, json
from msgspec.structs import asdict, replace

from evalrun.core.calls import Step, ToolCall
from evalrun.core.codec import encode, encode_row

T = TypeVar("T")

MASK = "[secret]"
LONGEST_FORM = 1 << 13  # Characters that a key may take, however it is encoded.

# What local servers and examples are given in place of a key.
_PLACEHOLDER = re.compile(
    r"none|null|empty|dummy|fake|test|testing|example|unused|placeholder|changeme|default|local"
    r"|true|false|yes|off|any(thing)?|(api.?)?key|token|secret|pass(word)?|admin|root|user|bearer"
    r"|basic|postgres|mysql|redis|ollama|vllm|lm.?studio|not.?(needed|used|required)|no.?key|n/?a",
    re.IGNORECASE,
)
_WORD = re.compile(
    r"(?:[A-Z]?[a-z]{1,20}|[A-Z]{1,15})(?:[A-Z][a-z]{2,15}){0,3}|[A-Z][a-z]{2,15}[A-Z]{2,4}"
)
_UNSPEAKABLE = re.compile(r"[^aeiouy]{6}|^[^aeiouy]{5}|q[^uladw]", re.IGNORECASE)
_KEY_PREFIX = (
    r"(?:sk-|glpat-|AIza|A[KS]IA(?=[A-Z0-9]{16})"
    # Names in code begin like these too. Hugging Face's keys have no digit.
    r"|(?:[sr]k_|gsk_|xai-|hf_|gh[pousr]_|github_pat_|xox[a-z]-)"
    r"(?=[\w-]{0,60}\d|\w{0,5}[A-Za-z]{24}))"
)
KEY_SHAPE = rf"\b{_KEY_PREFIX}[\w-]{{16,}}"
_VENDOR_KEY = re.compile(rf"{_KEY_PREFIX}[\w-]{{12,}}", re.ASCII)
_TELLING = r"(?:key|token|secret|passw(?:or)?d|pwd|authorization)"

_CREDENTIAL_VARIABLE = re.compile(
    r"(?:APIKEY|(?:^|_)(?:KEY|TOKEN|PASS|PAT)|SECRET|PASS(?:WORD|WD|PHRASE)|_PWD)(?:_?\d+)?$",
    re.IGNORECASE,
)
_SUSPECT_VARIABLE = re.compile(
    r"KEYS?(?:_|$)|TOKENS?(?:_|$)|SECRET|PASSW|CREDENTIAL|(?:^|_)(?:AUTH|SALT|COOKIE|BEARER)(?:_|$)"
    r"|WEBHOOK|DSN$",
    re.IGNORECASE,
)
_OTHER_SENSE = re.compile(
    r"(?:^|_)(?:(?:SORT|PARTITION|PRIMARY|FOREIGN|CACHE|INDEX|PROJECT|OUTPUT|INPUT)_KEY"
    r"|(?:STOP|START|END|EOS|BOS|PAD)_TOKEN)$",
    re.IGNORECASE,
)
_PUBLIC_VARIABLE = re.compile(
    r"(?:^|_)(?:ID|MODEL|VERSION|REGION|SHA|COMMIT|NAME|HOST|PATH|DIR|FILE|ENV|TAG)$", re.IGNORECASE
)
_URL = re.compile(r"\w://(?:(?P<user>[^/?#\s]*)@)?[^/?#\s]*(?P<rest>\S*)")
_IN_CONNECTION_STRING = re.compile(r"(?i:password|pwd|accountkey)=([^;&\s]+)")
# A credential by its place: password=..., "api_key": "...", Bearer ..., user:...@host.
_BEFORE_CREDENTIAL = rf"(?i:{_TELLING}[\\\"']{{0,4}} ?[:=] ?[\\\"']{{0,4}}|\b(?:bearer|basic) )"
_LABELLED = re.compile(rf"{_BEFORE_CREDENTIAL}(?!(?i:bearer|basic) )([\w+/.~%-]{{8,}}=*)", re.ASCII)
_UNLISTED = re.compile(
    rf"({KEY_SHAPE})|://[^/?#\s:@]*:([^/?#\s@$\[]+)@|{_LABELLED.pattern}", re.ASCII
)

# Characters of a key that are masked, though the rest is missing. An answer needs more, as a public
# id may share ten with a key of its account, and a masked answer cannot be reused.
_IN_MESSAGE, _IN_ANSWER = 10, 12
_RUN = re.compile(rf"[!#-\[\]-~]{{{_IN_MESSAGE},}}")  # Of what JSON leaves as it is, less spaces.
_AS_RUNS = bytes(ord("a" if _RUN.match(chr(n) * _IN_ANSWER) else " ") for n in range(256))
_SYMBOL = re.compile(r"[!#$%^&*()~]")
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos", "/": "sol", "+": "plus"}
_ESCAPES = {"\n": r"\\+n", "\r": r"\\+r", "\t": r"\\+t", " ": r"\+"}

# Gates, baselines and resumes find their cases by these fields, so they stay as they are.
_NAMES = frozenset(
    {"id", "ids", "name", "label", "tags", "exclude_tags", "check", "check_names", "kind", "rule"}
    | {"suite", "suites", "case", "cases", "target", "targets", "filtered_targets", "members"}
    | {"models", "combos", "judge", "served_by", "status", "role", "file", "evalfile", "group"}
    | {"fingerprint", "asking_hash", "input_hash", "grading_hash", "git_commit", "changed"}
)


def is_ordinary(value: str) -> bool:
    """Whether it reads as words, numbers, a version or a path, and not as something random."""
    if _VENDOR_KEY.match(value):
        return False
    if re.fullmatch(r"[+-]?\d{1,12}|\d{4}-\d\d-\d\dT[\d:.+-]{5,21}Z?", value):
        return True
    return _is_path(value) or all(map(_is_plain, re.findall(r"[^\W_]+", value)))


def _is_path(value: str) -> bool:
    if not value.startswith(("/", "~", "./", "../")):
        return False
    # Base64 may begin with a slash too. Path.exists would raise on too long a name.
    return os.path.exists(value.rpartition("/")[0] or value)  # noqa: PTH110


def _is_plain(part: str) -> bool:
    if part.isdigit():
        return len(part) <= 7 or bool(re.fullmatch(r"20\d\d[01]\d[0-3]\d", part))
    return len(part) <= 3 or _is_word(re.sub(r"\d{1,4}[a-z]?$", "", part) or part)


def _is_word(text: str) -> bool:
    if not text.isascii():
        return text.isalpha()
    return bool(_WORD.fullmatch(text)) and not _UNSPEAKABLE.search(text)


class _Form:
    """One way that a secret is written. `anchor` is in every match, and is quick to look for."""

    def __init__(self, text: str, before: str = "", after: str = "", *, b64: bool = False) -> None:
        self.anchor = max(re.findall(r"[A-Za-z0-9]*", text), key=len)[:16]
        self._parts = text, before, after, b64

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        text, before, after, b64 = self._parts
        twins = {"+": "-", "/": "_"} if b64 else {}
        body = "".join(_any_spelling(letter, twins.get(letter)) for letter in text)
        return re.compile(f"{before}(?P<secret>{body}{'[A-Za-z0-9+/_-]?=*' if b64 else ''}){after}")


def _any_spelling(letter: str, twin: str | None) -> str:
    """A character as it is, or escaped for a URL, JSON, Python or HTML, even twice over."""
    if letter.isascii() and letter.isalnum():
        return letter
    data, units = letter.encode(errors="replace"), letter.encode("utf-16-be", "replace").hex(" ", 2)
    named = f"|{_ENTITIES[letter]}" if letter in _ENTITIES else ""
    spellings = [
        "".join(f"%(?:25)?{byte:02x}" for byte in data),
        "".join(rf"\\{{1,4}}u{unit}" for unit in units.split()),
        "".join(rf"\\{{1,4}}x{byte:02x}" for byte in data),
        f"&(?:amp;)?(?:#0*{ord(letter)}|#x0*{ord(letter):x}{named});",
        *filter(None, [_ESCAPES.get(letter), twin]),
    ]
    return rf"(?:(?i:{'|'.join(spellings)})|\\{{0,7}}{re.escape(letter)})"


def _in_base64(value: str) -> Iterator[str]:
    """The characters that depend on it alone, at each of the three alignments."""
    data = value.encode(errors="replace")
    for shift, skipped in enumerate((0, 2, 3)):
        whole = base64.b64encode(bytes(shift) + data).decode()
        if len(core := whole[skipped : (shift + len(data)) * 4 // 3]) >= 7:
            yield core


class _Known:
    """What other threads may be looping over is replaced, and never changed."""

    def __init__(self) -> None:
        self.values: set[tuple[str, bool]] = set()
        self.forms: tuple[_Form, ...] = ()
        self.words: tuple[_Form, ...] = ()  # Masked in messages alone.
        self.pieces: set[str] = set()
        self.short_anchors: tuple[bytes, ...] = ()
        self.eights: set[int] = set()  # Of the pieces and the other anchors.

    def add(self, value: str, *, wordlike: bool) -> None:
        with _adding:
            if (value, wordlike) in self.values:
                return
            self.values.add((value, wordlike))
            encoded = list(_in_base64(value))
            forms = [_Form(core, b64=True) for core in encoded]
            alone = r"(?:(?<![^\W_])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))", r"(?![^\W_])"
            pieces: set[str] = set()
            if wordlike:
                forms += [_Form(value, _BEFORE_CREDENTIAL, alone[1]), _Form(value, ":", "(?=@)")]
                self.words += (_Form(value, *alone),) if len(value) > 3 else ()
            else:
                forms.append(_Form(value, *alone) if len(value) < 6 else _Form(value))
                if len(value) >= _IN_MESSAGE and not is_ordinary(value):
                    hexed = value.encode(errors="replace").hex()
                    forms += map(_Form, {value.lower(), value.upper(), hexed} - {value})
                pieces = {p for t in (value, *encoded) for p in _cut(t) if not _in_words(p, value)}
            anchors = {form.anchor for form in forms}
            short = {anchor for anchor in anchors if len(anchor) < _IN_ANSWER}
            sought = pieces | (anchors - short)
            eights = {text[at : at + 8] for text in sought for at in range(len(text) - 7)}
            self.eights.update(array("Q", "".join(eights).encode()))
            self.short_anchors = tuple({*self.short_anchors, *map(str.encode, short)})
            self.pieces |= pieces
            self.forms += tuple(forms)


def _cut(text: str) -> Iterator[str]:
    for run in _RUN.findall(text):
        for size in (_IN_MESSAGE, _IN_ANSWER):
            yield from (run[at : at + size] for at in range(len(run) - size + 1))


def _in_words(piece: str, value: str) -> bool:
    return piece in value and is_ordinary(piece) and not _SYMBOL.search(piece)


def _eights(data: bytes, step: int) -> Iterable[int]:
    """The eight bytes from every `step`th on, as numbers. Each copy lies `step` further on."""
    return array("Q", data.ljust(len(data) + (step - len(data)) % 8) * (8 // step))


_adding = threading.Lock()
_known = _Known()


def remember(credentials: Iterable[str]) -> None:
    """Mask these keys and passwords from now on, however short.

    One that is also a word or a small number is masked in errors and logs, but in an answer only
    where it stands as a credential.
    """
    for value in map(str.strip, credentials):
        if not value or value == MASK or _PLACEHOLDER.fullmatch(value):
            continue
        small_number = len(value) <= 8 and value.replace(".", "").isdigit()
        wordlike = len(value) < 4 or small_number or (len(value) <= 14 and _is_word(value))
        _known.add(value, wordlike=wordlike)
        if "\n" in value:  # A private key, which a log shows line by line.
            remember(run for run in re.findall(r"[\w+/=]{16,}", value) if not is_ordinary(run))


def remember_if_secret(value: str, name: str = "", *, sent: bool = False) -> None:
    """Judge a value by its looks and its variable. `sent`: a target's settings hold it."""
    value = value.strip()
    name = "" if _OTHER_SENSE.search(name) else name
    telling = _SUSPECT_VARIABLE.search(name)
    remember(_IN_CONNECTION_STRING.findall(value))
    if "://" in value:
        remember_in_url(value)
    if _is_path(value) or re.fullmatch(r"[\w+]+://\S*", value):
        return
    if _CREDENTIAL_VARIABLE.search(name):
        remember([value])
    elif _PUBLIC_VARIABLE.search(name) and not telling:
        remember(_VENDOR_KEY.findall(value))
        return
    # A list of keys, a connection string or JSON is used, and so leaks, in parts.
    parts = re.split(r"[\s,;\"']+|\\n|(?<=[a-z])=(?=[^=])", value)
    for part in (part for part in parts if len(part) >= 8 and "://" not in part):
        phrase = re.fullmatch(r"[^\W_]+(?:[-_][^\W_]+)+", part)
        if not is_ordinary(part):
            remember([part] if telling or len(parts) == 1 or len(part) >= 16 else [])
        elif phrase and (telling or re.search(_TELLING, part, re.IGNORECASE)):
            remember([part] if part == value else [])
        elif sent and re.fullmatch(r"[a-zA-Z]+(?:[-_][a-zA-Z]+){2,}", value):
            _known.add(part, wordlike=True)  # It may be a phrase that serves as a key.


def remember_in_url(url: str, *, guess: bool = True) -> None:
    """An address's password and, with `guess`, whatever in its path or query looks like a token."""
    for found in _URL.finditer(url):
        user, colon, password = (found["user"] or "").partition(":")
        secrets = [password] if colon and password else [] if is_ordinary(user) else [user]
        secrets += _LABELLED.findall(found["rest"])
        parts = re.split(r"[/?&=#]", found["rest"]) if guess else []
        secrets += [part for part in parts if len(part) >= 12 and not is_ordinary(unquote(part))]
        remember([*secrets, *map(unquote, secrets)])


def remember_variables(variables: Mapping[str, str], *, private: bool = False) -> None:
    """What the user's own code may read and let slip, though no target names it.

    With `private`, as for a .env file, a value that looks random needs no telling name.
    """
    for name, value in variables.items():
        telling = _CREDENTIAL_VARIABLE.search(name) or _SUSPECT_VARIABLE.search(name)
        if private or telling or _VENDOR_KEY.match(value):
            remember_if_secret(value, name)
        elif "://" in value:
            remember_in_url(value, guess=False)
        else:
            remember(_IN_CONNECTION_STRING.findall(value))


def forget() -> None:
    global _known
    _known = _Known()


def mask(text: str) -> str:
    """For inputs and answers, where a guess would garble what checks read."""
    return _without(text, _spans(text, _known.forms) + _pieces(text, _IN_ANSWER))


def mask_message(text: str) -> str:
    """For errors and logs: also shorter parts, and what looks like a key that nobody declared."""
    return _without(text, _message_spans(text))


def _message_spans(text: str) -> list[tuple[int, int]]:
    spans = _spans(text, _known.forms + _known.words)
    for found in _UNLISTED.finditer(text):
        group = found.lastindex or 0
        if group == 2 or not is_ordinary(found[group]):
            spans.append(found.span(group))
    return spans + _pieces(text, _IN_MESSAGE)


def _pieces(text: str, size: int) -> list[tuple[int, int]]:
    pieces = _known.pieces
    if not pieces or not _may_hold_piece(text.encode(errors="replace"), size):
        return []
    starts = (at for run in _RUN.finditer(text) for at in range(run.start(), run.end() - size + 1))
    return [(at, at + size) for at in starts if text[at : at + size] in pieces]


def _may_hold_piece(data: bytes | bytearray, size: int) -> bool:
    """False is sure. It takes as long however many keys there are, and skips most of any prose."""
    shape, shortest, runs, end = data.translate(_AS_RUNS) + b" ", b"a" * size, [], 0
    while (start := shape.find(shortest, end)) >= 0:
        end = shape.find(b" ", start)
        runs.append(data[start:end])
    # A piece holds `size - 7` eights in a row, so a step no longer than that meets one.
    step = 4 if size - 7 >= 4 else 2
    return bool(runs) and not _known.eights.isdisjoint(_eights(b"".join(runs), step))


def _spans(text: str, forms: Iterable[_Form]) -> list[tuple[int, int]]:
    present = (form for form in forms if form.anchor in text)
    return [found.span("secret") for form in present for found in form.pattern.finditer(text)]


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    """All are found before any is replaced, as secrets may overlap."""
    kept, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            kept += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*kept, text[done:]]) if kept else text


def encode_masked(record: object) -> bytearray:
    """A record as JSON, masked in all but its names, ids and tags."""
    data = encode_row(record)
    return encode_row(_masked(record)) if _known.forms and may_hold_secret(data) else data


def masked(record: T) -> T:
    """The same for a record that is handed back, and not stored."""
    return cast(T, _masked(record)) if holds_secret(record) else record


def holds_secret(record: object) -> bool:
    if not _known.forms:
        return False
    data = encode(record)
    return may_hold_secret(data) and encode(_masked(record)) != data


def may_hold_secret(data: bytes | bytearray) -> bool:
    """Of a record's JSON. False is sure."""
    if not _known.forms:
        return False
    for anchor in _known.short_anchors:  # Several times a result, and `any` is slower.
        if data.find(anchor) >= 0:
            return True
    return _may_hold_piece(data, _IN_ANSWER)


def _masked(value: Any, field: str = "") -> Any:
    if isinstance(value, str):
        return value if field in _NAMES else mask(value)
    if isinstance(value, Struct):
        is_apps = isinstance(value, Step | ToolCall)  # A span may be named for an address.
        fields = ((name, item) for name, item in asdict(value).items() if item)
        return replace(value, **{n: _masked(item, "." if is_apps else n) for n, item in fields})
    if isinstance(value, list | tuple):
        items = [_masked(item, field) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, dict):
        return {_masked(key): _masked(item) for key, item in value.items()}
    if isinstance(value, int) and not field and 10**8 < value < 10**40:  # No field's type binds it.
        return value if mask(str(value)) == str(value) else MASK
    if value is None or isinstance(value, int | float):
        return value
    return _masked(json.decode(encode(value)), field)


class MaskedStream:
    """Masks output that arrives in pieces, by holding back a line until it is whole."""

    _LONGEST_LINE = 1 << 16

    def __init__(self) -> None:
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        data = self._held + chunk
        cut = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if len(data) - cut <= self._LONGEST_LINE:
            self._held = data[cut:]
            return _bytes(mask_message(_text(data[:cut])))
        text = _text(data)
        spans, cut = sorted(_message_spans(text)), len(text) - LONGEST_FORM
        for start, end in spans:
            cut = end if start < cut < end else cut
        self._held = _bytes(text[cut:])
        return _bytes(_without(text[:cut], [span for span in spans if span[0] < cut]))

    def end(self) -> bytes:
        data, self._held = self._held, b""
        return _bytes(mask_message(_text(data)))


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
