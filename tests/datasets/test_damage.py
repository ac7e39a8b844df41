"""Damaged and oversized files end in a message, never in a traceback or in swapping."""

import random
import subprocess
import sys
import zipfile

import pytest

from evalrun.core.codec import encode
from evalrun.core.errors import UsageError
from evalrun.datasets.source import MAX_COLUMNS, MAX_JSON_FILE, MAX_ROW, MAX_UNPACKED, MEGABYTE
from tests.datasets.saving import parquet, with_sheet_edited, workbook

ROW = '{"q": "a\\u00e9: b", "want": 2.50, "more": [1, {"k": null}]}'
BOOK = workbook("0.00", Cases=[["Title"], ["q", "want"], ["a", 1.5], ["b", None]])
SAMPLES = {
    "a.csv": b'sep=;\nTitle\nq;want\r\n"a;""b""\nc";1,5\n\nd;e\n',
    "a.tsv": b'q\twant\na, b\t"c"\n',
    "a.jsonl": f"{ROW}\n\n{ROW}\n".encode(),
    "a.json": f'{{"n": 1, "data": {{"items": [{ROW},\n{ROW}]}}}}'.encode(),
    "a.xlsx": BOOK,
    "a.parquet": parquet({"q": ["a", "b"], "want": [1.5, None], "more": [[1], []]}),
}
SCRAPS = [*(bytes([byte]) for byte in b'",;\t\r\n\0\xff[]{}:\\-e9 '), b"\\ud800", b"NaN", b""]


def damaged(content, chance):
    data = bytearray(content)
    for _ in range(chance.randint(1, 4)):
        start = chance.randrange(len(data) + 1)
        end = start + chance.choice([0, 1, 1, 1, 8])
        scrap = chance.choice([*SCRAPS, data[start // 2 : start], chance.randbytes(end - start)])
        data[start:end] = scrap
    return bytes(data)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_gives_rows_or_a_message(read, name):
    chance, refused = random.Random(name), 0
    for attempt in range(80 if name == "a.xlsx" else 400):
        if name == "a.xlsx" and attempt % 2:
            content = with_sheet_edited(BOOK, lambda xml: damaged(xml, chance))
        else:
            content = damaged(SAMPLES[name], chance)
        try:
            encode(read.rows(name, content))
        except UsageError as error:
            assert name in str(error)
            refused += 1
    assert refused


def endless_line(path):
    with path.open("wb") as file:
        file.write(b"q\n" if path.suffix == ".csv" else b"\n")
        file.truncate(2048 * MEGABYTE)


def zip_bomb(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w") as member,
    ):
        for _ in range(MAX_UNPACKED // MEGABYTE + 1):
            member.write(bytes(MEGABYTE))


def sparse(path):
    with path.open("wb") as file:
        file.truncate(MAX_JSON_FILE + 1)


def holding(make):
    return lambda path: path.write_bytes(make())


def far_row(xml):
    return xml.replace(b'<row r="4"', b'<row r="4000000000"')


def countless_cells(xml):
    return xml.replace(b'<row r="4">', b'<row r="4">' + b"<c/>" * 5_000_000)


def packed_cells(size, count):
    return parquet({"q": ["x" * size] * count}, compression="zstd", use_dictionary=False)


PAST_A_LIMIT = {
    "line.csv": endless_line,
    "line.jsonl": endless_line,
    "cell.csv": holding(lambda: b'q\n"' + (b"x" * 1023 + b"\n") * (MAX_ROW // 1024 + 1)),
    "row.csv": holding(lambda: b"q\n" + (b'"\n"' + b"," * MEGABYTE) * 20),
    "row.json": holding(lambda: b'[{"q": "' + b"x" * MAX_ROW + b'"}]'),
    "columns.csv": holding(lambda: b"q" + b",a" * MAX_COLUMNS),
    "empty-columns.csv": holding(lambda: b"q" + b"," * (MAX_ROW - 2)),
    "depth.jsonl": holding(lambda: b'{"q":' * 1_000_000),
    "depth.json": holding(lambda: b'{"q":' * 1_000_000),
    "size.json": sparse,
    "bomb.xlsx": zip_bomb,
    "cells.xlsx": holding(lambda: with_sheet_edited(BOOK, countless_cells)),
    "rows.xlsx": holding(lambda: with_sheet_edited(BOOK, far_row)),
    "cell.parquet": holding(lambda: packed_cells(MAX_ROW + 1, 1)),
    "bomb.parquet": holding(lambda: packed_cells(MEGABYTE, MAX_UNPACKED // MEGABYTE + 1)),
}

READ_WITH_LITTLE_MEMORY = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
from evalrun.core.errors import UsageError
from evalrun.datasets import read_rows
try:
    for _ in read_rows(pathlib.Path(sys.argv[1]), wanted=frozenset({"q"})):
        pass
except UsageError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and a memory cap")
@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_within_a_gigabyte(tmp_path, name):
    PAST_A_LIMIT[name](tmp_path / name)
    command = [sys.executable, "-c", READ_WITH_LITTLE_MEMORY, tmp_path / name]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=60)
    (tmp_path / name).unlink()
    assert "the limit of" in ran.stdout, ran.stderr
