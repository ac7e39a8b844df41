"""A target's `matrix`: one target for each combination of values, named after them."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import product, takewhile
from operator import eq
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from evalrun.config.document.nodes import Map, Plain, Seq
from evalrun.config.document.schema import free_form, keys_of
from evalrun.config.target_keys import declared_form
from evalrun.core.errors import Place, UsageError, did_you_mean
from evalrun.core.text import as_text

MAX_COMBINATIONS = 1000

_LONGEST_LABEL = 24
_SHAPE = "write matrix: {model: [a, b], params.temperature: [0, 1]}"


class Variant(NamedTuple):
    name: str
    written: Map
    factors: dict[str, str]  # The label of each key's value.


def variants(name: str, target: Map) -> Iterator[Variant]:
    """Raises UsageError."""
    matrix = target["matrix"]
    if not isinstance(matrix, Map) or not matrix:
        raise UsageError("a matrix maps keys to lists of values", target.where("matrix"), _SHAPE)
    levels = {key: _levels(matrix, key, target) for key in matrix}
    if (count := math.prod(map(len, levels.values()))) > MAX_COMBINATIONS:
        message = f"this matrix makes {count:,} targets; the limit is {MAX_COMBINATIONS:,}"
        raise UsageError(message, target.where_key("matrix"))
    ends = [key.rpartition(".")[2] for key in matrix]
    shown = {
        key: end if ends.count(end) == 1 else key for key, end in zip(matrix, ends, strict=True)
    }
    for labels in product(*levels.values()):
        factors, written = dict(zip(matrix, labels, strict=True)), _copy(target)
        del written["matrix"]
        for key, label in factors.items():
            values, at = matrix[key], levels[key][label]
            if not _is_null(values[at]):
                _put(written, key.split("."), values[at], matrix.where_key(key), values.where(at))
        words = (v if k == "model" else f"{shown[k]}={v}" for k, v in factors.items())
        yield Variant(f"{name}[{','.join(words)}]", written, factors)


def _levels(matrix: Map, key: str, target: Map) -> dict[str, Any]:
    """Where each value of a key stands in its list or mapping, by label."""
    values, at = matrix[key], matrix.where_key(key)
    first, known = key.partition(".")[0], keys_of("target_settings").keys() - {"matrix"}
    if first not in known and (hint := did_you_mean(first, sorted(known))):
        raise UsageError(f"a target has no key '{first}'", at, hint)
    if not isinstance(values, Map | Seq) or not values:
        raise UsageError(f"'{key}' needs a list of values", matrix.where(key), _SHAPE)
    if _holds(target, key.split(".")):
        raise UsageError(f"'{key}' is also set beside the matrix", at, "keep one")
    if inner := next((other for other in matrix if other.startswith(f"{key}.")), None):
        raise UsageError(f"'{inner}' is a part of '{key}'", at, "keep one")
    if isinstance(values, Map):
        return {label: label for label in values}
    levels: dict[str, Any] = {}
    for index, value in enumerate(values):
        if value in values[:index]:
            raise UsageError(f"'{key}' has this value twice", values.where(index))
        label = _label(key, value, values)
        levels[f"{label}-{index + 1}" if label in levels else label] = index
    return levels


def _label(key: str, value: Any, rivals: Sequence[Any] = ()) -> str:
    if isinstance(value, Map) and list(value) in (["file"], ["python"], ["javascript"]):
        file, _, function = str(next(iter(value.values()))).partition(":")
        return function or PurePosixPath(file).stem
    if _is_null(value) or value == "":
        return "none"
    # Names are stored and shown, so they are made from the value without its credentials.
    alone = Map(Place(""))
    _put(alone, key.split("."), value, alone.place, alone.place)
    safe = declared_form(alone)
    for step in key.split("."):
        safe = safe[step] if isinstance(safe, dict) else safe
    text = str(value) if isinstance(value, Plain) and not isinstance(safe, str) else as_text(safe)
    if re.fullmatch(r"[^\s,\[\]{}@]{1,64}", text):
        return text
    own = _words(text)
    # Prompts often differ only after a long opening. Such a one is named from where it parts.
    others = (_words(other) for other in rivals if isinstance(other, str) and other != value)
    alike = [other for other in others if _joined(other) == _joined(own)]
    start = max((sum(takewhile(bool, map(eq, own, other))) for other in alike), default=0)
    return _joined(own[start:] or own)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+(?:\.\d+)?", text.lower())


def _joined(all_words: list[str]) -> str:
    words: list[str] = []
    for word in all_words:
        if words and len("-".join([*words, word])) > _LONGEST_LABEL:
            break
        words.append(word[:_LONGEST_LABEL])
    return "-".join(words) or "value"


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, Plain) and free_form(value) is None)


def _holds(node: Any, path: list[str]) -> bool:
    """Whether setting `path` would replace something."""
    if not path or not isinstance(node, Map):
        return True
    return path[0] in node and _holds(node[path[0]], path[1:])


def _put(node: Map, path: list[str], value: Any, key_place: Place, place: Place) -> None:
    step, *rest = path
    if rest:
        inner = _copy(node[step]) if step in node else Map(key_place)
        _put(inner, rest, value, key_place, place)
        value = inner
    node[step] = value
    node.places.setdefault(step, place)
    node.key_places.setdefault(step, key_place)


def _copy(node: Map) -> Map:
    twin = Map(node.place)
    twin.update(node)
    twin.places, twin.key_places = dict(node.places), dict(node.key_places)
    return twin
