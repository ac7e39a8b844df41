"""Tables as the bytes of a workbook or a Parquet file."""

import io
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet


def workbook(number_format=None, hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
        if number_format:
            sheet["B2"].number_format = number_format
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def with_sheet_edited(content, edit):
    file = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            data = old.read(name)
            new.writestr(name, edit(data) if name.endswith("sheet1.xml") else data)
    return file.getvalue()


def parquet(columns, **options):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), file, **options)
    return file.getvalue()
