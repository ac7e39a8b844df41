"""Parquet."""

import math
from typing import Any

from evalrun.core.errors import UsageError, missing_extra
from evalrun.datasets.columns import cell_text, spellings
from evalrun.datasets.source import (
    MAX_ROW,
    MAX_UNPACKED,
    CaseFile,
    Rows,
    data_url,
    megabytes,
    row_too_long,
)

_BATCH_ROWS = 512


def read(source: CaseFile) -> Rows:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise missing_extra("reading Parquet", "tables", source.place()) from None
    with source.path.open("rb") as file:
        try:
            yield from _rows(source, pyarrow.parquet.ParquetFile(file, pre_buffer=False))
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            problem = f"this is not a readable Parquet file ({str(error).strip()})"
            raise UsageError(problem, source.place()) from None


def _rows(source: CaseFile, table: Any) -> Rows:
    names = spellings(map(str.strip, table.schema_arrow.names), source.wanted, source.place())
    number = 0
    for group in range(table.num_row_groups):
        batch_rows = _batch_rows(source, table.metadata.row_group(group))
        for batch in table.iter_batches(batch_rows, row_groups=[group], use_threads=False):
            for cells in zip(*map(_cells, batch.columns), strict=True):
                number += 1
                if sum(len(cell) for cell in cells if type(cell) is str) > MAX_ROW:
                    raise row_too_long(source.place(number))
                if any(cell != "" for cell in cells):
                    yield dict(zip(names, cells, strict=True)), source.place(number)


def _batch_rows(source: CaseFile, group: Any) -> int:
    """A value is stored once however often it repeats, so each row may be as big as its group."""
    size = group.total_byte_size  # Not its columns': if they are damaged, pyarrow aborts.
    if size > MAX_UNPACKED:
        problem = f"unpacked, a row group is over the limit of {megabytes(MAX_UNPACKED)}"
        raise UsageError(problem, source.place(), "write it with a smaller row_group_size")
    return int(max(1, min(_BATCH_ROWS, MAX_UNPACKED // max(size, 1))))


def _cells(column: Any) -> list[Any]:
    import pyarrow

    if pyarrow.types.is_float32(column.type):
        # Through text, or 0.1 would widen to 0.10000000149011612.
        column = column.cast(pyarrow.string()).cast(pyarrow.float64())
    values = map(_data, column.to_pylist(maps_as_pydicts="strict"))
    return [value if isinstance(value, list | dict) else cell_text(value) for value in values]


def _data(value: Any) -> Any:
    """A value as JSON could hold it. NaN is how pandas writes a missing number."""
    match value:
        case str() | int() | None:
            return value
        case float() if not math.isinf(value):
            return None if math.isnan(value) else value
        case list():
            return [_data(item) for item in value]
        case dict():
            return {cell_text(key): _data(item) for key, item in value.items()}
        case bytes():
            return data_url(value) or value.decode(errors="replace")
    return cell_text(value)
