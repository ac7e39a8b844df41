import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

ROWS = [{"q": "雪: a", "want": 1}, {"q": "b", "want": ["S", "M"]}]
FIRST, SECOND = (json.dumps(row, ensure_ascii=False) for row in ROWS)


@pytest.fixture(params=["a.json", "a.jsonl"])
def second_line(request):
    """A file of either format, as (name, content), whose line 2 is the given row."""
    layout = "[{},\n{}]" if request.param == "a.json" else "{}\n{}\n"
    return lambda row: (request.param, layout.format(FIRST, row))


def test_jsonl_takes_a_byte_order_mark_crlf_and_blank_lines(read):
    content = f"\ufeff{FIRST}\r\n\r\n \r\n\ufeff{SECOND}"
    assert read.rows("a.jsonl", content) == ROWS
    assert read.lines("a.jsonl", content) == [1, 4]


def test_a_line_separator_in_a_string_does_not_end_the_row(read):
    assert read.rows("a.jsonl", '{"q": "a\u2028b\x85c"}\n') == [{"q": "a\u2028b\x85c"}]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("2.50", "2.50"),
        ("1e3", "1e3"),
        ("1e999", "1e999"),
        ("0.12345678901234567890", "0.12345678901234567890"),
        ("2.5", 2.5),
        ("42", 42),
        ("123456789012345678901234567890", 123456789012345678901234567890),
        ('{"price": [2.50]}', {"price": [2.5]}),
        (r'"a\ud83d"', "a\ufffd"),
        (r'"\ud83d\ude00"', "😀"),
        ("null", None),
    ],
)
def test_values_arrive_as_written(read, second_line, written, value):
    found = read.rows(*second_line(f'{{"want": {written}}}'))[1]["want"]
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("[7]", "a row must be an object, not a list"),
        ('{"q": 1, "q": 2}', "the key 'q' appears twice"),
        ('{"q": {"a" : "x:y", "a" : 2}}', "the key 'a' appears twice"),
        ('{"Q": 1, " q": 2}', "could both be 'q'"),
        ('{"q": NaN}', "NaN is not JSON: write null"),
        ("{'q': 1}", "this is not JSON: expecting property name"),
        ('{"q": ' + "9" * 5000 + "}", "too many digits"),
        ('{"q": ' + "[" * 100 + "]" * 100 + "}", "deeper than the limit of 100"),
        ('{"q": ' + "[" * 100_000, "deeper than the limit of 100"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_row_is_refused_with_its_line(read, second_line, row, message):
    name, content = second_line(row)
    refusal = read.refusal(name, content)
    assert f"{name}:2:" in refusal
    assert message in refusal


def test_many_brackets_are_not_deep_nesting(read, second_line):
    row = {"q": "[" * 200, "want": [[1]] * 200}
    assert read.rows(*second_line(json.dumps(row)))[1] == row


def test_keys_take_the_names_that_the_suite_uses(read, second_line):
    assert read.rows(*second_line('{"ID": 1, "Q ": 2}'))[1] == {"id": 1, "q": 2}


@pytest.mark.parametrize(
    ("document", "key"),
    [
        (ROWS, None),
        ({"name": "Mine", "tags": ["a"], "cases": ROWS}, None),
        ({"data": {"count": 2, "items": ROWS}}, None),
        ({"train": [{"q": 0}], "test": ROWS}, "test"),
        ({"data": {"items": ROWS}}, "data.items"),
        ({"v1.2": ROWS}, "v1.2"),
    ],
)
def test_the_list_may_lie_under_a_key(read, document, key):
    assert read.rows("a.json", "\ufeff" + json.dumps(document, indent=2), key=key) == ROWS


@pytest.mark.parametrize("case", [ROWS[0], {"input": "a", "expect": [{"exact": "b"}]}])
def test_a_file_may_be_one_case(read, case):
    assert read.rows("a.json", json.dumps(case)) == [case]


def test_rows_of_a_json_file_know_their_lines(read):
    assert read.lines("a.json", f'{{"cases": [\r\n{FIRST},\r\n\r\n{SECOND}]}}') == [2, 4]


@pytest.mark.parametrize(
    ("name", "content", "key", "message"),
    [
        ("a.json", '{"a": [{"q": 1}], "b": [{"q": 2}]}', None, "could be under a or b"),
        ("a.json", '{"a": [{"q": 1}], "a": [{"q": 2}]}', None, "'a' appears twice"),
        ("a.json", '{"items": []}', "itemz", "did you mean 'items'?"),
        ("a.json", '{"items": 3}', "items", "'items' is not a list"),
        ("a.json", '{"items": 3}', None, "no list of objects"),
        ("a.json", "[]", None, "no rows of data"),
        ("a.json", f"[{FIRST},]", None, "comma"),
        ("a.json", f"// Mine\n[{FIRST}]", None, "JSON has no comments"),
        ("a.jsonl", f"```json\n{FIRST}\n```", None, "remove the Markdown fence"),
        ("a.json", f"[{FIRST} {SECOND}]", None, "expecting ',' or ']'"),
        ("a.json", f"[{FIRST}]\n[{SECOND}]", None, "a.json:2: error: text follows"),
        ("a.json", f"{FIRST}\n{SECOND}", None, "end the file's name in .jsonl"),
        ("a.jsonl", json.dumps(ROWS, indent=1), None, "end its name in .json"),
        ("a.jsonl", f"{FIRST},\n{SECOND}", None, "with no comma"),
        ("a.jsonl", b'{"q": 1}\n{"q": "\xe9"}', None, "a.jsonl:2:8: error: this file is not UTF-8"),
        ("a.json", b'[\n{"q": "\xe9"}]', None, "a.json:2:8: error: this file is not UTF-8"),
    ],
)
def test_a_file_of_the_wrong_shape_says_what_to_do(read, name, content, key, message):
    assert message in read.refusal(name, content, key=key)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=6,
)


@given(values=st.lists(VALUES, min_size=1, max_size=3), escaped=st.booleans())
def test_whatever_a_json_writer_saves_comes_back(read, values, escaped):
    rows = [{"q": value} for value in values]
    lines = [json.dumps(row, ensure_ascii=escaped) for row in rows]
    assert read.rows("a.jsonl", "\n".join(lines)) == rows
    assert read.rows("a.json", f"[{','.join(lines)}]") == rows
