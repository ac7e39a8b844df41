"""Numbers as people read them, and records as scripts do. Rounding never changes a meaning."""

from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from evalrun.analysis.records import Cases
from evalrun.core import numbers
from evalrun.core.errors import Place, shown_path
from evalrun.core.results import Run

NOTHING = "-"


def rate(value: float | None) -> str:
    return NOTHING if value is None else numbers.percent(value)


def points(change: float | None) -> str:
    """A difference of two rates, in signed percentage points."""
    if change is None:
        return NOTHING
    return ("+" if change > 0 else "") + rate(change).removesuffix("%")


def interval(bounds: tuple[float, float] | None) -> str:
    """To a tenth of a point, unless that would make an end 0% or 100%."""
    if bounds is None:
        return NOTHING
    return " to ".join(f"{end:.1%}" if 0.001 <= end <= 0.999 else rate(end) for end in bounds)


def points_interval(bounds: tuple[float, float] | None) -> str:
    return NOTHING if bounds is None else " to ".join(f"{end * 100:+.1f}" for end in bounds)


def score(value: float | None) -> str:
    """A score from 0 to 1. Only a perfect one reads as 1, and only none at all as 0."""
    if value is None:
        return NOTHING
    return f"{value:.0f}" if value in (0, 1) else f"{min(max(value, 0.001), 0.999):.3g}"


def dollars(value: float | None) -> str:
    return "unknown" if value is None else numbers.dollars(value)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NOTHING
    if seconds < 0.001:
        return "<1ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def count(value: int | None) -> str:
    return NOTHING if value is None else f"{value:,}"


def moment(timestamp: str | None) -> str:
    """An ISO 8601 time on the reader's own clock, to the minute."""
    if not timestamp:
        return NOTHING
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M}"


def plain(value: Any) -> Any:
    """Every field is there, even at its default. `Cases` become counts; `case_ids` has the ids."""
    if isinstance(value, Place):
        return {"file": shown_path(value.file), "line": value.line, "column": value.column}
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if not isinstance(value, Struct):
        return value
    fields = dict(zip(value.__struct_encode_fields__, astuple(value), strict=True))
    if isinstance(value, Run):
        del fields["app"]  # Hashes of files, which only evalrun has a use for.
    ids = {name: field.ids for name, field in fields.items() if isinstance(field, Cases)}
    shown = {name: field.count if name in ids else plain(field) for name, field in fields.items()}
    return shown | {"case_ids": ids} if ids else shown
