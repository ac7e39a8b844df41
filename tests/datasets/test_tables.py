import re
import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pyarrow
import pytest

from tests.datasets.saving import parquet, with_sheet_edited, workbook

TABLE = [["q", "want"], ["a", 1]]
ROWS = [{"q": "a", "want": "1"}]


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (42.0, None, "42"),
        (100.0, None, "100"),
        (0.1 + 0.2, None, "0.3"),
        (0.0000001, None, "0.0000001"),
        (2.5, "0.00", "2.50"),
        (2.5, "0", "3"),
        (2.675, "0.00", "2.68"),
        (2.5, "0.0#", "2.5"),
        (42, "00000", "00042"),
        (0.35, "0%", "35%"),
        (1300, "#,##0", "1,300"),
        (-1300, '"$"#,##0.00_);[Red]\\("$"#,##0.00\\)', "-$1,300.00"),
        (4.9, "#,##0.00\\ [$€-407]", "4.90 €"),
        (4.9, '_("$"* #,##0.00_)', "$4.90"),
        (1.25, "# ?/?", "1.25"),
        (1500, "0.00E+00", "1500"),
        (1500, "#,##0,", "1500"),
        (7, "@", "7"),
        ("007", None, "007"),
        ("a_x000D_\nb", None, "a\r\nb"),
        (True, None, "TRUE"),
        (date(2031, 4, 5), "m/d/yy", "2031-04-05"),
        (datetime(2031, 4, 5, 9, 30), None, "2031-04-05 09:30:00"),
        (time(9, 30), None, "09:30:00"),
        (timedelta(hours=26, seconds=5), None, "26:00:05"),
        (None, "0.00", ""),
    ],
)
def test_a_workbook_cell_is_the_text_that_the_user_sees(read, value, number_format, text):
    content = workbook(number_format, Cases=[["q", "want"], ["a", value]])
    assert read.rows("a.xlsx", content) == [{"q": "a", "want": text}]


def test_a_sheet_may_have_a_title_gaps_and_notes_beside_it(read):
    sheet = [["Our cases"], [], [None, " Q", "Want"], [None, "a", 1, None, "hm"], [], [None, "b"]]
    assert read.rows("a.xlsx", workbook(Cases=sheet)) == [*ROWS, {"q": "b", "want": ""}]
    assert read.lines("a.xlsx") == [4, 6]


def test_a_formula_needs_a_stored_value(read):
    content = workbook(Cases=[*TABLE, ["b", "=1+1"]])
    assert "a.xlsx:3: error: the formula in B3 has no stored value" in read.refusal(
        "a.xlsx", content
    )
    for stored, text in [(b"><f>1+1</f><v>2</v>", "2"), (b' t="str"><f>""</f><v></v>', "")]:
        cell = b'<c r="B3"' + stored + b"</c>"
        saved = with_sheet_edited(content, lambda xml, c=cell: re.sub(b'<c r="B3".*?</c>', c, xml))
        assert read.rows("a.xlsx", saved)[1] == {"q": "b", "want": text}


def test_a_wrongly_declared_size_drops_no_row(read):
    content = with_sheet_edited(workbook(Cases=TABLE), lambda xml: xml.replace(b"A1:B2", b"A1:A1"))
    assert read.rows("a.xlsx", content) == ROWS


def test_the_sheet_with_the_columns_is_read(read):
    content = workbook(Notes=[["Read me"]], Cases=TABLE, Old=TABLE, Empty=[], hidden=["Old"])
    assert read.rows("a.xlsx", content) == ROWS


def test_one_of_two_fitting_sheets_must_be_named(read):
    content = workbook(March=[["q", "want"], ["b", 2]], April=TABLE)
    assert "could be on March or April" in read.refusal("a.xlsx", content)
    assert read.rows("a.xlsx", sheet="April") == ROWS
    assert "did you mean 'April'?" in read.refusal("a.xlsx", sheet="Apirl")


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ([42.0], "42"),
        ([1e16], "10000000000000000"),
        ([2**63 - 1], "9223372036854775807"),
        (pyarrow.array([0.1], pyarrow.float32()), "0.1"),
        ([Decimal("2.50")], "2.50"),
        ([float("nan")], ""),
        ([None], ""),
        ([True], "true"),
        ([date(2031, 4, 5)], "2031-04-05"),
        (pyarrow.array([datetime(2031, 4, 5)], pyarrow.timestamp("ns")), "2031-04-05"),
        (["雪".encode()], "雪"),
        (pyarrow.array(["a"]).dictionary_encode(), "a"),
        ([["S", "M"]], ["S", "M"]),
        ([{"n": 1.5, "on": date(2031, 4, 5)}], {"n": 1.5, "on": "2031-04-05"}),
        (pyarrow.array([[("k", 1)]], pyarrow.map_(pyarrow.string(), pyarrow.int8())), {"k": 1}),
    ],
    ids=lambda value: repr(value) if isinstance(value, str) else "",
)
def test_a_parquet_cell_is_text_unless_it_is_a_list_or_a_record(read, column, cell):
    content = parquet({"Q": ["a"], "want": column})
    assert read.rows("a.parquet", content) == [{"q": "a", "want": cell}]


def test_parquet_rows_are_numbered_across_row_groups(read):
    content = parquet({"q": ["a", None, "c", "d", "e"]}, row_group_size=2)
    assert read.lines("a.parquet", content) == [1, 3, 4, 5]


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_another_format_under_the_name_is_refused(read, name):
    assert "this is not a readable" in read.refusal(name, "q,want\na,1\n")


@pytest.mark.parametrize(("name", "library"), [("a.xlsx", "openpyxl"), ("a.parquet", "pyarrow")])
def test_a_missing_library_names_the_extra(read, monkeypatch, name, library):
    content = workbook(Cases=TABLE)
    monkeypatch.setitem(sys.modules, library, None)
    assert "needs the 'tables' extra" in read.refusal(name, content)
