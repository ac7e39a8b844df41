"""How much a case file may hold. docs/case-files.md states the same figures."""

MEGABYTE = 1024 * 1024

MAX_ROW = 16 * MEGABYTE  # Characters in one line or cell.
MAX_COLUMNS = 16_384
MAX_DEPTH = 100  # Of lists and objects in a row.
MAX_JSON_FILE = 64 * MEGABYTE  # It is the one format that is read whole.
MAX_UNPACKED = 256 * MEGABYTE  # Of a workbook, or of one Parquet row group.
MAX_SHEET_ROWS = 1_048_576  # Excel's own.
HEADER_ROWS = 50  # How far down the header may stand.


def megabytes(size: int) -> str:
    return f"{size // MEGABYTE:,} MB"
