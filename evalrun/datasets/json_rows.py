"""What JSON and JSONL share: one JSON value as a row, with nothing lost on the way."""

import json
import math
import re
from collections import Counter
from typing import Any, NoReturn

from evalrun.core.codec import encode
from evalrun.core.errors import Place, UsageError
from evalrun.datasets.columns import spellings
from evalrun.datasets.limits import MAX_DEPTH, MAX_ROW, row_too_long
from evalrun.datasets.source import Row

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_SLIPS = {
    **dict.fromkeys("]}", "is there a comma too many before this?"),
    **dict.fromkeys("/#", "JSON has no comments"),
    "`": "remove the Markdown fence",
    "'": "JSON has only double quotes",
}
_KINDS = {list: "a list", str: "text", bool: "true or false", type(None): "null"}


class Refused(ValueError):
    """Python's parser would take this, and lose or invent something."""


def parse_row(text: str, start: int, place: Place) -> tuple[Row, int]:
    """The object at `start`, and where it ends. The caller places a JSONDecodeError."""
    try:
        value, end = _decoder.raw_decode(text, start)
    except json.JSONDecodeError:
        raise
    except Refused as error:
        raise UsageError(str(error), place) from None
    except ValueError:
        raise UsageError("a number has too many digits", place, "put it in quotes") from None
    except RecursionError:
        raise too_deep(place) from None
    if end - start > MAX_ROW:
        raise row_too_long(place)
    if not isinstance(value, dict):
        kind = _KINDS.get(type(value), "a number")
        raise UsageError(f"a row must be an object, not {kind}", place, 'as in {"input": "Hello"}')
    if text.count("[", start, end) + text.count("{", start, end) > MAX_DEPTH:
        _check_depth(value, place)
    row = {key: cell.text if type(cell) is _Spelled else cell for key, cell in value.items()}
    if any(type(cell) in (list, dict) for cell in row.values()):
        row = _plain(row)
    return (json.loads(encode(row)) if _SURROGATE.search(text, start, end) else row), end


def too_deep(place: Place) -> UsageError:
    return UsageError(f"lists and objects nest deeper than the limit of {MAX_DEPTH}", place)


def not_json(error: json.JSONDecodeError, place: Place, hint: str = "") -> UsageError:
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    hint = hint or _SLIPS.get(error.doc[error.pos : error.pos + 1], "")
    return UsageError(f"this is not JSON: {cause[0].lower()}{cause[1:]}", place, hint)


def keeps_its_form(number: str) -> bool:
    return repr(float(number)) == number


class Keys:
    """Gives the keys of each row the names that the suite uses."""

    def __init__(self, wanted: frozenset[str]) -> None:
        self._wanted = wanted
        self._written: tuple[str, ...] = ()
        self._given: list[str] | None = None

    def rename(self, row: Row, place: Place) -> Row:
        if (written := tuple(row)) != self._written:
            given = spellings(written, self._wanted, place)
            self._written, self._given = written, None if tuple(given) == written else given
        return dict(zip(self._given, row.values(), strict=True)) if self._given else row


class _Spelled:
    """A number such as 2.50, which would print as something else."""

    def __init__(self, text: str) -> None:
        self.text = text


def _plain(value: Any) -> Any:
    """Inside lists and objects a number is data, to be compared by its value."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, _Spelled):
        return number if math.isfinite(number := float(value.text)) else value.text
    return value


def _check_depth(row: Row, place: Place) -> None:
    level: list[Any] = [row]
    for _ in range(MAX_DEPTH):
        inner = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for items in inner for item in items if isinstance(item, list | dict)]
        if not level:
            return
    raise too_deep(place)


def _object(pairs: list[tuple[str, Any]]) -> Row:
    if len(members := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise Refused(f"the key '{key}' appears twice in one object")
    return members


def _constant(name: str) -> NoReturn:
    raise Refused(f'{name} is not JSON: write null for a missing value, or "{name}" for the text')


_decoder = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_float=lambda text: float(text) if keeps_its_form(text) else _Spelled(text),
    parse_constant=_constant,
)
