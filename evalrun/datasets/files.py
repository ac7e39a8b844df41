"""Finding case files, and handing each to the reader of its format."""

import glob
from contextvars import ContextVar
from pathlib import Path
from pkgutil import resolve_name

from evalrun.core.errors import Place, UsageError, did_you_mean
from evalrun.datasets.source import CaseFile, Rows, format_of

_READERS = {
    ".csv": "delimited:read",
    ".tsv": "delimited:read",
    ".tab": "delimited:read",
    ".txt": "delimited:read",  # What Excel calls a file with tabs.
    ".json": "json:read_document",
    ".jsonl": "json:read_lines",
    ".ndjson": "json:read_lines",
    ".xlsx": "workbook:read",
    ".xlsm": "workbook:read",
    ".parquet": "parquet:read",
}
SUFFIXES = frozenset(_READERS)
YAML = (".yaml", ".yml")
HUB = "hf://"

_DELIMITED = (".csv", ".tsv", ".tab", ".txt")
_TEXT = (*_DELIMITED, ".json", ".jsonl", ".ndjson", *YAML)
# The formats that each option of a case file bears on.
OPTIONS = {
    "encoding": _TEXT,
    "key": (".json", *YAML),
    "sheet": (".xlsx", ".xlsm"),
    "separator": _DELIMITED,
}

# Office's lock files, LibreOffice's, and the resource forks of macOS.
_LITTER = ("~$", ".~lock.", "._")

# Whether only what has been fetched before may be read.
offline = ContextVar("offline", default=False)


def read_rows(
    path: Path,
    *,
    wanted: frozenset[str] = frozenset(),
    encoding: str | None = None,
    key: str | None = None,
    sheet: str | None = None,
    separator: str | None = None,
) -> Rows:
    """Stream the rows of a file, each with its place. Raises UsageError, also if it has none.

    `wanted` holds the variables that the suite uses. They tell the header from a title, and a
    column that spells one of them in another way is given under the wanted name.
    """
    source = CaseFile(
        path=path, wanted=wanted, encoding=encoding, key=key, sheet=sheet, separator=separator
    )
    reader = _READERS.get(format_of(path))
    if reader is None:
        hint = "save it as .csv, .tsv, .json, .jsonl, .yaml, .xlsx or .parquet"
        raise UsageError("this kind of file cannot be read", source.place(), hint)
    if path.suffix.lower() == ".gz" and format_of(path) not in _TEXT:
        raise UsageError("only a text file can be read gzipped", source.place(), "unpack it")
    try:
        rows: Rows = resolve_name(f"evalrun.datasets.{reader}")(source)
        first = next(rows, None)
        if first is None:
            raise UsageError("this file has no rows of data", source.place())
        yield first
        yield from rows
    except MemoryError:
        raise UsageError("a row of this file does not fit in memory", source.place()) from None
    except OSError as error:
        raise UsageError(f"cannot read it: {error.strerror or error}", source.place()) from None


def expand(pattern: str, folder: Path, place: Place | None) -> list[Path]:
    """The files that a path or glob names, sorted. Raises UsageError if there are none."""
    if pattern.startswith(HUB):
        from evalrun.datasets.hub import fetch

        return fetch(pattern, place, offline=offline.get())
    path = folder / pattern
    try:
        if path.is_file():  # Before globbing: a real name may hold brackets.
            return [path]
        if path.is_dir():
            hint = f"name its files, as in {pattern.rstrip('/')}/*.csv"
            raise UsageError(f"'{pattern}' is a folder", place, hint)
        # Unlike Path.glob, this takes absolute patterns and passes over hidden folders.
        names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
        matches = {folder / name for name in names}
        found = [file for file in matches if file.is_file() and not file.name.startswith(_LITTER)]
        if found:
            return sorted(found, key=lambda file: file.parts)
        if glob.has_magic(pattern):
            raise UsageError(f"no file matches '{pattern}'", place)
        beside = [file.name for file in path.parent.glob(f"*{glob.escape(path.suffix)}")]
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot look for '{pattern}': {error}", place) from None
    raise UsageError(f"there is no file '{pattern}'", place, did_you_mean(path.name, beside))
