"""How much a case file may hold. docs/case-files.md states the same figures."""

from evalrun.core.errors import Place, UsageError

MEGABYTE = 1024 * 1024

MAX_ROW = 16 * MEGABYTE  # Characters in one row.
MAX_COLUMNS = 16_384
MAX_DEPTH = 100  # Of lists and objects in a row.
MAX_JSON_FILE = 64 * MEGABYTE  # It is the one format that is read whole.
MAX_UNPACKED = 256 * MEGABYTE  # Of a workbook, or of one Parquet row group.
MAX_PACKING = 500  # Unpacked over packed size of a big part of a workbook. Real ones are near 10.
MAX_SHEET_ROWS = 1_048_576  # Excel's own.
HEADER_ROWS = 50  # How far down the header may stand.


def megabytes(size: int) -> str:
    return f"{size // MEGABYTE:,} MB"


def row_too_long(place: Place, hint: str = "") -> UsageError:
    return UsageError(f"this row is longer than the limit of {megabytes(MAX_ROW)}", place, hint)
