import csv
import io
import json
import re
from html import unescape

import click
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from evalrun.reports import formats, literal, tables
from evalrun.reports.tables import Column

PIECES = [
    *"`|\\*_[]()<>#@$&~!:-+=\"' \n\r\t\0\x1b\x85\u2028雪a1.",
    "::",
    "##[",
    "```",
    "<b>",
    "&lt;",
]
awkward = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
to_html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render


def text_of(html):
    return " ".join(unescape(re.sub("</?code>", "", html)).split())


def spaced(text):
    return " ".join(literal.line(text).split())


@given(awkward)
@example("  ::error::boom")
@example("fine\n::stop-commands::x ##[error]boom ###[group] ##vso[task.complete]")
def test_a_line_can_steer_neither_a_terminal_nor_a_ci_runner(text):
    for shown in (literal.line(text), literal.quoted(text), literal.quoted(text, 6)):
        assert not re.search(r"[\x00-\x1f\x7f-\x9f]|##(vso)?\[", shown)
        assert not shown.lstrip().startswith("::")


def test_ordinary_text_is_left_alone():
    assert literal.line("std::vector [/b] 雪 ## Title") == "std::vector [/b] 雪 ## Title"
    assert literal.markdown("17 of 20 (85%) passed, by max_drop.") == (
        "17 of 20 (85%) passed, by max_drop."
    )


def test_a_long_answer_keeps_its_end():
    assert literal.quoted("First. " + "x" * 500 + " So 42", 14) == "'First. ' ... 'x So 42'"


@given(awkward)
@example("a\\|b `c` <script>alert(1)</script> ![x](http://a.test/x.png)")
def test_a_markdown_cell_renders_as_its_text(text):
    html = to_html("".join(tables.render([Column("a"), Column("b")], [[text, "z"]], "markdown")))
    first, second = re.findall("<td>(.*?)</td>", html)
    assert (text_of(first), second) == (spaced(text), "z")
    assert set(re.findall(r"<(\w+)", first)) <= {"code"}


@given(awkward.map(str.strip).filter(bool))
@example("1. one")
@example("- one")
def test_a_markdown_bullet_renders_as_its_text(text):
    (item,) = re.findall("<li>(.*)</li>", to_html("".join(literal.bullets([text]))), re.DOTALL)
    assert text_of(item) == spaced(text)


@pytest.mark.parametrize("word", ["@octocat", "#12", ":tada:", "www.a.test", "https://a.test"])
def test_what_github_would_link_goes_in_a_code_span(word):
    assert literal.markdown(f"see {word} now") == f"see `{word}` now"


def test_nothing_closes_a_code_block_early():
    html = to_html(literal.code_block(["```", "````", "# @everyone"]))
    assert html == '<pre><code class="language-text">```\n````\n# @everyone\n</code></pre>\n'


@given(awkward | st.text())
def test_json_is_inert_ascii_that_decodes_to_the_same_text(text):
    for chunks in (literal.json_list([text]), literal.json_document([text])):
        written = "".join(chunks)
        assert json.loads(written) == [text]
        assert written.isascii()
        assert "##[" not in written


def test_json_survives_a_lone_surrogate_and_an_empty_list():
    assert json.loads("".join(literal.json_list(["\ud800"]))) == ["\ufffd"]
    assert json.loads("".join(literal.json_list([]))) == []


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-2+3", "'-2+3"),
        ("\t=1", "'\t=1"),
        ("-8", "-8"),
        (-0.25, "-0.25"),
        (None, ""),
        ('a,"b"\r\nc', 'a,"b"\nc'),
        ("\0\ud800", "\\x00\\ud800"),
    ],
)
def test_csv_runs_no_formula_and_keeps_numbers(value, cell):
    written = "".join(tables.render([Column("a"), Column("b")], [[value, 1]], "csv"))
    assert list(csv.reader(io.StringIO(written))) == [["a", "b"], [cell, "1"]]


def test_a_table_keeps_number_like_names_and_aligns_numbers():
    columns = [Column("case"), Column("pass_rate", formats.rate)]
    written = "".join(tables.render(columns, [["007", 0.5], ["1.10", 0.8999]], "table"))
    assert click.unstyle(written) == "case  pass rate\n007         50%\n1.10     89.99%\n"
