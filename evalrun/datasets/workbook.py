"""Excel workbooks."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice
from typing import Any

from evalrun.core.errors import UsageError, did_you_mean, missing_extra
from evalrun.datasets.columns import (
    Line,
    cell_text,
    filled,
    find_header,
    formatted_number,
    table_rows,
)
from evalrun.datasets.source import (
    HEADER_ROWS,
    MAX_PACKING,
    MAX_ROW,
    MAX_SHEET_ROWS,
    MAX_UNPACKED,
    CaseFile,
    Rows,
    megabytes,
    row_too_long,
)


def read(source: CaseFile) -> Rows:
    try:
        with ExitStack() as files:
            _check_size(source)
            book = _Workbook(source, files)
            yield from table_rows(source, _padded(book.lines(book.choose_sheet())))
    except (UsageError, MemoryError):
        raise
    except Exception as error:  # A damaged file makes openpyxl raise almost anything.
        if isinstance(error, OSError) and error.errno:
            raise
        problem = f"this is not a readable xlsx workbook ({error})"
        raise UsageError(problem, source.place(), "save it again, with no password") from None


def _check_size(source: CaseFile) -> None:
    """zipfile unpacks no more than a member declares, so the declared sizes are a true bound."""
    with zipfile.ZipFile(source.path) as archive:
        parts = archive.infolist()
    hint = "save the sheet as CSV"
    if sum(part.file_size for part in parts) > MAX_UNPACKED:
        problem = f"unpacked, this workbook is over the limit of {megabytes(MAX_UNPACKED)}"
        raise UsageError(problem, source.place(), hint)
    if any(part.file_size > max(MAX_ROW, MAX_PACKING * part.compress_size) for part in parts):
        problem = f"this workbook unpacks past the limit of {MAX_PACKING} times its size"
        raise UsageError(problem, source.place(), hint)


def _padded(lines: Iterator[Line]) -> Iterator[Line]:
    """A sheet's rows end at their last cell. Make them as wide as the widest near the top."""
    top = list(islice(filled(lines), HEADER_ROWS))
    width = max((len(cells) for _, cells in top), default=0)
    for rows in (top, lines):
        for number, cells in rows:
            yield number, cells[:width] + [""] * (width - len(cells))


class _Workbook:
    def __init__(self, source: CaseFile, files: ExitStack) -> None:
        self.source, self.files = source, files
        self.values = self._open(values=True)

    def choose_sheet(self) -> str:
        """The named sheet, else the only visible one that has the suite's columns."""
        sheets, place = self.values.worksheets, self.source.place()
        if (named := self.source.sheet) is not None:
            titles = [sheet.title for sheet in sheets]
            if named not in titles:
                raise UsageError(f"there is no sheet '{named}'", place, did_you_mean(named, titles))
            return named
        visible: list[str] = [sheet.title for sheet in sheets if sheet.sheet_state == "visible"]
        if len(visible) > 1:
            fits = {title: self._fit(title) for title in visible}
            best = max(fits.values())
            visible = [title for title in visible if fits[title] == best]
            if len(visible) > 1 and best >= 0:
                hint = f"name one: cases: {{file: {self.source.path.name}, sheet: {visible[0]}}}"
                raise UsageError(f"the cases could be on {' or '.join(visible)}", place, hint)
        return visible[0] if visible else str(sheets[0].title)

    def lines(self, title: str, *, check_formulas: bool = True) -> Iterator[Line]:
        from openpyxl.cell.read_only import EMPTY_CELL

        formulas = self._formula_rows(title)
        for number, cells in self._rows(self.values, title):
            # A formula that gave "" is marked "str". One that was never worked out is not.
            blank = [
                index
                for index, cell in enumerate(cells)
                if cell is not EMPTY_CELL and cell.value is None and cell.data_type == "n"
            ]
            if blank and check_formulas:
                written = next(row for line, row in formulas if line == number)
                self._refuse_formulas([written[index] for index in blank])
            texts = [_text(cell) for cell in cells]
            if sum(map(len, texts)) > MAX_ROW:
                raise row_too_long(self.source.place(number))
            yield number, texts

    def _fit(self, title: str) -> int:
        top = list(islice(filled(self.lines(title, check_formulas=False)), HEADER_ROWS))
        return find_header(top, self.source.wanted).matches if top else -1

    def _refuse_formulas(self, cells: list[Any]) -> None:
        for cell in cells:
            if cell.data_type == "f":
                raise UsageError(
                    f"the formula in {cell.coordinate} has no stored value",
                    self.source.place(cell.row),
                    "open the workbook in a spreadsheet program and save it, or write values",
                )

    def _formula_rows(self, title: str) -> Iterator[tuple[int, Any]]:
        """openpyxl gives values or formulas, so the sheet is read twice if a cell is in doubt."""
        yield from self._rows(self._open(values=False), title)

    def _rows(self, book: Any, title: str) -> Iterator[tuple[int, Any]]:
        sheet = book[title]
        sheet.reset_dimensions()  # Some programs declare a wrong size, which would drop rows.
        rows = self.files.enter_context(closing(sheet.iter_rows()))
        for number, cells in enumerate(rows, 1):
            if number > MAX_SHEET_ROWS:
                problem = f"this sheet has more than the limit of {MAX_SHEET_ROWS:,} rows"
                raise UsageError(problem, self.source.place())
            if cells:
                yield number, cells

    def _open(self, *, values: bool) -> Any:
        try:
            import openpyxl
        except ImportError:
            raise missing_extra("reading xlsx", "tables", self.source.place()) from None
        # They are about styles, drop-down lists and the like, which it would drop on saving.
        warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
        file = self.files.enter_context(self.source.path.open("rb"))
        return openpyxl.load_workbook(file, read_only=True, data_only=values, keep_links=False)


def _text(cell: Any) -> str:
    value = cell.value
    if type(value) is str:
        # How a workbook stores a carriage return; openpyxl leaves it as it is.
        return value.replace("_x000D_", "\r")
    if type(value) is bool:
        return str(value).upper()
    if type(value) in (int, float):
        return formatted_number(value, cell.number_format)
    return cell_text(value)
