"""Records as the JSON that scripts read."""

from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from evalrun.analysis.records import Cases
from evalrun.core.errors import Place, shown_path


def plain(value: Any) -> Any:
    """Every field is there, even at its default. `Cases` become counts; `case_ids` has the ids."""
    if isinstance(value, Place):
        return {"file": shown_path(value.file), "line": value.line, "column": value.column}
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if not isinstance(value, Struct):
        return value
    fields = asdict(value)
    ids = {name: field.ids for name, field in fields.items() if isinstance(field, Cases)}
    shown = {name: field.count if name in ids else plain(field) for name, field in fields.items()}
    return shown | {"case_ids": ids} if ids else shown
