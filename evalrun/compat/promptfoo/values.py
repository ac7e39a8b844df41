"""How JavaScript prints, converts and compares JSON values. None is null or undefined."""

import json
import math
import re
from decimal import Decimal
from typing import Any

SUFFIXES = (".js", ".cjs", ".mjs", ".ts", ".cts", ".mts")
_DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def text(value: Any) -> str:
    """`String(value)`, except that null is nothing, as it is in a template."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return ",".join(map(text, value))
    if isinstance(value, dict):
        return "[object Object]"
    if isinstance(value, float) and 1e-6 <= abs(value) < 1e21:
        return format(Decimal(repr(whole(value))), "f")
    return "" if value is None else re.sub(r"(e[-+])0", r"\1", json.dumps(whole(value)))


def stringify(value: Any, indent: int | None = None) -> str:
    separators = None if indent else (",", ":")
    return json.dumps(value, ensure_ascii=False, indent=indent or None, separators=separators)


def whole(value: Any) -> Any:
    """1.0 as 1: JavaScript has one kind of number."""
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e21
    return int(value) if is_whole else value


def number(value: Any) -> float:
    if isinstance(value, int | float):
        return float(value)
    digits = text(value).strip() or "0"
    return float(digits) if value is not None and _DECIMAL.fullmatch(digits) else math.nan


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300


def truthy(value: Any) -> bool:
    return isinstance(value, list | dict) or (bool(value) and value == value)


def comparable(left: Any, right: Any) -> tuple[Any, Any]:
    """Two texts as they are, and anything else as numbers."""
    if isinstance(left, str) and isinstance(right, str):
        return left, right
    return number(left), number(right)


def loosely_equal(left: Any, right: Any) -> bool:
    if left is None or right is None:
        return left is right
    left, right = comparable(left, right)
    return bool(left == right)
