import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalrun import checks
from tests.checks.support import check, refusal, spec, subject


@pytest.mark.parametrize(
    ("value", "answer"),
    [
        *[("1300", a) for a in ("$1,300.00", "**1300**", "(1300)!", r"\boxed{1300}", "1.3e3")],
        *[
            ("1300", a)
            for a in ("1300, all told, yes", "1{,}300", r"1\,300", "1'300", "1\u202f300")
        ],
        *[("-8", a) for a in ("-8", "\u22128", "-$8", "$-8", "x=-8.", "**-8**", "是-8")],
        *[("0.75", a) for a in ("3/4", ".75", "¾", r"\frac{3}{4}", "7.5 × 10^-1", "7.5e-1")],
        *[("1.5", a) for a in ("1 1/2 cups", "1½", r"$1\frac{1}{2}$", r"15 \times 10^{-1}")],
        *[("5", a) for a in ("- 5", "well...5", "5 m^2", "from 3 to 5")],
        ("35", "Out of 200, that is 35%"),
        ("123456", "₹1,23,456"),
        ("42", "答案是４２。"),
        ("1300.5", "１３００．５"),
        ("1,300", "1300"),
        ("1/3", "2/6"),
        ("0", "-0.0"),
        (3.5, "3.50"),
    ],
)
def test_the_last_number_is_read_by_value(value, answer):
    assert check({"number": value}, answer).status == "pass"


@pytest.mark.parametrize(
    ("value", "answer"),
    [
        *[("8", a) for a in ("38", "-8", "8.4", "80", "0.8", ".8", "3/8", "1.2.8", "3,8", ",", "")],
        ("2", "in m^2"),
        ("-8", "8"),
        ("-5", "3-5"),
        ("0.35", "Out of 200, that is 35%"),
        ("200", "Out of 200, that is 35%"),
        ("300", "1,300"),
        ("0", "1/0"),
        ("0", "0/0"),
        ("9007199254740993", "9007199254740992"),
        ("1" * 80 + "2", "1" * 80 + "3"),
    ],
)
def test_a_near_miss_fails(value, answer):
    assert check({"number": value}, answer).status == "fail"


def test_a_failure_says_what_was_read():
    assert check({"number": "6"}, "Maybe 6. No, it is 9.").reason == "read 9"
    assert check({"number": "6"}, "no idea").reason == "unclear: no number was found"


@pytest.mark.parametrize(
    ("part", "status"),
    [
        *[(part, "pass") for part in ("18", " **$18.00**. ", r"\(\boxed{18}\)", "18%", "US$18")],
        *[(part, "fail") for part in ("18 or 19", "9+9=18", "not 18", "18k", "<18", "18?")],
    ],
)
def test_after_an_extract_the_whole_text_must_be_the_number(part, status):
    assert check({"number": "18", "extract": {"regex": "A:(.*)"}}, f"A:{part}").status == status


@pytest.mark.parametrize(
    ("options", "answer", "status"),
    [
        ({"tolerance": 0.01}, "3.15", "pass"),
        ({"tolerance": 0.01}, "3.1501", "fail"),
        ({"relative": 0.5}, "4.71", "pass"),
        ({"relative": 0.5}, "4.72", "fail"),
        ({"tolerance": 0.5, "relative": True}, "1.57", "pass"),
        ({"tolerance": 0.1, "relative": True}, "3.5", "fail"),
        ({"tolerance": 0.5, "relative": False}, "1.57", "fail"),
    ],
)
def test_tolerances_include_their_limit(options, answer, status):
    assert check({"number": "3.14", **options}, answer).status == status


@pytest.mark.parametrize("value", ["3,5", "0,300", "1.300,5"])
def test_an_ambiguous_comma_is_refused_and_names_the_option(value):
    assert "decimal_mark" in refusal({"number": value})
    assert refusal({"number": value, "decimal_mark": ","}) == ""


@pytest.mark.parametrize("answer", ["1.300,5 €", "etwa 1 300,50", "1300,5."])
def test_a_decimal_comma_is_read_when_declared(answer):
    assert check({"number": "1300,5", "decimal_mark": ","}, answer).status == "pass"


@pytest.mark.parametrize(
    ("value", "mark", "answer", "status"),
    [
        ("1300", ",", "1.300", "pass"),
        ("1,3", ",", "1.300", "fail"),
        (1.125, ",", "1,125", "pass"),
        ("8", ".", "3,8", "fail"),
    ],
)
def test_a_declared_mark_settles_what_could_be_read_two_ways(value, mark, answer, status):
    assert check({"number": value, "decimal_mark": mark}, answer).status == status


@pytest.mark.parametrize("value", ["", "many", "3 or 4", "NaN", "1/0"])
def test_an_expected_value_that_is_no_number_is_refused(value):
    assert "is not a number" in refusal({"number": value})


@pytest.mark.parametrize("answer", ["9" * 200_000, "1e" + "9" * 5000, "1/" + "7" * 50_000], ids=len)
def test_huge_numbers_are_harmless(answer):
    result = check({"number": "1", "tolerance": 0.1}, answer)
    assert result.status == "fail"
    assert len(result.reason) < 300


@given(
    st.decimals(-(10**12), 10**12, places=2), st.sampled_from(["{:,}", "**{}**.", "is ${:,}, ok"])
)
def test_any_formatted_amount_reads_back(amount, form):
    assert check({"number": str(amount)}, form.format(amount)).status == "pass"


@given(st.text("0123456789.,-/ e^{}½$'\\x", max_size=12))
def test_no_text_makes_an_error(text):
    assert check({"number": "7"}, text).status != "error"


def test_votes_agree_on_value_and_not_on_spelling():
    assert checks.answer_key("1,300", None) == checks.answer_key("$1300.00", None) == "1300"
    assert checks.answer_key("It is 1300.", "last_number") == "1300"
    assert checks.answer_key(" **Paris**.", None) == checks.answer_key("paris", None)
    assert checks.answer_key("-3", None) != checks.answer_key("3", None)
    assert checks.answer_key("none", "last_number") is None
    assert checks.answer_key(" ", None) is None
    assert checks.answer_key("-0.0", "none") == "0"
    assert checks.answer_key("...", None) == "..."
    assert checks.answer_key("m^2", None) == "m^2"
    assert checks.extract(r"So \frac{3}{4}.", "last_number") == r"\frac{3}{4}"


def test_every_published_gsm8k_label_is_reproduced(gsm8k):
    async def agreements():
        for line in (gsm8k / "solutions.jsonl").read_text("utf-8").splitlines():
            row = json.loads(line)
            number = spec({"number": row["ground_truth"].split("A: ")[-1]})
            assert checks.validate(number) == ""
            for model in (value for value in row.values() if isinstance(value, dict)):
                answer = subject(model["solution"], extract={"regex": "A: (.*)"})
                graded = await checks.grade([number], answer, {})
                yield graded.status == ("pass" if model["is_correct"] else "fail")

    async def count():
        return sum([agrees async for agrees in agreements()])

    assert asyncio.run(count()) == 5276
