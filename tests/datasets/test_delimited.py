import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalrun.datasets import number_doubt

CLEAN = [{"q": "Café, please", "want": "007"}, {"q": "b", "want": "NA"}]
PLAIN = 'q,want\n"Café, please",007\nb,NA\n'
SEMICOLONS = "q;want\nCafé, please;007\nb;NA\n"

SAVED = {
    "plain": PLAIN,
    "byte-order-mark-and-crlf": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "cr-only": PLAIN.replace("\n", "\r"),
    "no-last-line-break": PLAIN.rstrip(),
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "excel-separator-line": "\ufeffsep=|\r\n" + SEMICOLONS.replace(";", "|"),
    "empty-rows": '\n,\nq,want\n\n"Café, please",007\n , \nb,NA\n,\n\n',
    "empty-columns": ',q,want,,\n,"Café, please",007,,\n,b,NA,,\n',
    "index-column": ',q,want\n0,"Café, please",007\n1,b,NA\n',
    "title": "Our cases\n\n" + PLAIN,
    "title-with-commas": "Cases, March, draft;\nBy;us\n" + SEMICOLONS,
    "title-that-is-a-column-name": "Q,\n" + PLAIN,
    "header-case-and-spaces": PLAIN.replace("q,want", " Q\u00a0, WANT "),
    "space-after-each-comma": 'q, want\n"Café, please", "007"\nb, NA\n',
    "all-quoted": '\ufeff"q","want"\n"Café, please","007"\n"b","NA"\n',
    "two-files-joined": 'q,want\n"Café, please",007\n\ufeffq,want\nb,NA\n',
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("name", ["cases.csv", "CASES.TSV"])
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, name, content):
    assert read.rows(name, content) == CLEAN


@pytest.mark.parametrize(
    "cell",
    ["a,b", "a\nb", "a\r\nb", 'say "hi"', "a|b;c\td", " a ", "=1+1", "a\u2028b", "x" * 200_000],
    ids=lambda cell: ascii(cell[:12]),
)
def test_a_quoted_cell_arrives_unchanged(read, cell):
    quoted = cell.replace('"', '""')
    assert read.rows("a.csv", f'q,want\n"{quoted}",1\n') == [{"q": cell, "want": "1"}]


def test_a_space_before_a_cell_is_kept(read):
    assert read.rows("a.csv", "q,want\na, b\n") == [{"q": "a", "want": " b"}]


def test_a_quoted_cell_may_follow_a_space_in_a_file_typed_with_spaces(read):
    assert read.rows("a.csv", 'q, want\na, "1,300"\n') == [{"q": "a", "want": "1,300"}]


def test_a_quoted_cell_needs_no_space_in_a_file_typed_with_spaces(read):
    rows = read.rows("a.csv", 'q, want\na,"1,300"\nb, 7\n')
    assert [row["want"] for row in rows] == ["1,300", "7"]


def test_a_row_is_placed_at_its_first_line(read):
    assert read.lines("a.csv", 'sep=,\nTitle\nq,want\n"a\nb",1\n\nc,2\n') == [4, 7]


def test_columns_take_the_names_that_the_suite_uses(read):
    content = "ID,Tags,Expected Answer,Other Note\n1,x,a,b\n"
    assert read.rows("a.csv", content, wanted=["expected_answer"]) == [
        {"id": "1", "tags": "x", "expected_answer": "a", "Other Note": "b"}
    ]


def test_an_exact_name_wins_over_another_spelling(read):
    assert read.rows("a.csv", "Q,q\n1,2\n") == [{"Q": "1", "q": "2"}]


def test_a_cell_that_looks_like_a_column_name_is_not_the_header(read):
    content = "field,value\nsize,9\nname,tags\n"
    assert len(read.rows("a.csv", content, wanted=[])) == 2
    assert len(read.rows("a.csv", "q,note\na,b\nq,c\n", wanted=["q"])) == 2


def test_title_and_separator_are_found_when_the_suite_names_no_column(read):
    assert read.rows("a.csv", "Cases\n" + SEMICOLONS, wanted=[]) == CLEAN


def test_one_column_is_not_split_at_a_semicolon(read):
    assert read.rows("a.csv", "input\na; b\nc; d\n", wanted=[]) == [
        {"input": "a; b"},
        {"input": "c; d"},
    ]


def test_a_named_separator_is_used(read):
    assert read.rows("a.csv", SEMICOLONS.replace(";", "|"), separator="|") == CLEAN
    assert "cannot be a separator" in read.refusal("a.csv", PLAIN, separator='"')


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("q,want\na,1\nb,2\nc\n", ":4: error: this row has 1 cell, but the header on line 1 has 2"),
        ("q,want\na,1\nb,2\nc,d,3\n", ":4: error: this row has 3 cells"),
        ("q,want\na,1\nb,2\nHello, you,\n", ":4: error: this row has 3 cells"),
        ('q,want\na,1\nb,2\n"c,3\nd,4\n', ":4: error: a quote in this row is never closed"),
        ('q,want\na,1\nb,2\n"c,3\n"d",4\n', ":4: error: a quote in this row is not closed"),
        ('q,want\n"a" b,1\n', ":2: error: text follows the closing quote"),
        ("q,want,q\n1,2,3\n", ":1: error: 2 columns are named 'q'"),
        ("q,Want,WANT\n1,2,3\n", "'Want' and 'WANT' could both be 'want'"),
        ("q,want\n", "no rows of data"),
        ("q,want\n,\n", "no rows of data"),
        ("", "no rows of data"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(read, content, message):
    assert message in read.refusal("a.csv", content)


@pytest.mark.parametrize(("encoding", "place"), [("cp1252", ":2:5:"), ("utf-16", ":1:1:")])
def test_another_encoding_must_be_named(read, encoding, place):
    content = PLAIN.encode(encoding)
    message = read.refusal("a.csv", content)
    assert f"a.csv{place} error: this file is not UTF-8 text" in message
    assert f"`encoding: {encoding}`" in message
    assert read.rows("a.csv", content, encoding=encoding) == CLEAN


def test_a_bad_byte_far_down_is_placed(read):
    assert "a.csv:20002:2:" in read.refusal("a.csv", b"q,want\n" + b"a,b\n" * 20_000 + b"a\xe9,b\n")


@pytest.mark.parametrize("encoding", ["ansi-ish", "hex", "a\0b"])
def test_an_unknown_encoding_is_refused(read, encoding):
    assert "unknown encoding" in read.refusal("a.csv", PLAIN, encoding=encoding)


def test_a_workbook_named_csv_is_recognised(read):
    assert "end its name in .xlsx" in read.refusal("a.csv", b"PK\x03\x04\x14\x00\x00\x00")


@pytest.mark.parametrize("number", ["1,300", "1.300", "-12,500", "€ 999,000", "1,300 %"])
def test_a_mark_that_could_be_either_is_in_doubt_only_with_semicolons(read, number):
    [semicolons] = read.rows("a.csv", f"q;want\na;{number}\n")
    [commas] = read.rows("a.csv", f'q,want\na,"{number}"\n')
    assert "decimal_mark" in number_doubt(semicolons, number)
    assert number_doubt(commas, number) == ""


@pytest.mark.parametrize("number", ["1300", "3,5", "0,250", "1.300,50", "1300,125", "1,300,000"])
def test_a_number_with_one_reading_is_not_in_doubt(read, number):
    [row] = read.rows("a.csv", f"q;want\na;{number}\n")
    assert number_doubt(row, number) == ""


@given(
    cells=st.lists(st.text(st.sampled_from('ab ,;\t"\r\n雪')), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_a_csv_writer_saves_comes_back(read, cells, separator, quoting):
    rows = [{"q": cell, "want": f"{cell}!"} for cell in cells]
    file = io.StringIO()
    writer = csv.DictWriter(file, ["q", "want"], delimiter=separator, quoting=quoting)
    writer.writeheader()
    writer.writerows(rows)
    assert read.rows("a.csv", file.getvalue()) == rows
