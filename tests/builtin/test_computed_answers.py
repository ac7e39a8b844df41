"""The reference answers that can be worked out are worked out here."""

import contextlib
import io
import json
import math
import re
import shutil
import sqlite3
import subprocess
from datetime import date, timedelta
from fractions import Fraction
from itertools import combinations, permutations, product

import pytest

from tests.builtin.suites import CASES, REFERENCE


def only(solutions):
    [solution] = solutions
    return solution


def weekday_after(name, days):
    week = [date(2031, 1, day) for day in range(1, 8)]
    return f"{only(day for day in week if f'{day:%A}' == name) + timedelta(days):%A}"


def third_to_finish():
    return only(
        order[2]
        for order in permutations(["Ana", "Ben", "Cleo", "Dev"])
        if order.index("Ana") < order.index("Ben") < order.index("Dev") < order.index("Cleo")
    )


def truth_teller():
    honest = only(
        {"Ivo": ivo, "Jun": jun, "Kai": kai}
        for ivo, jun, kai in product([True, False], repeat=3)
        if (ivo, jun, kai) == (not jun, not kai, not ivo and not jun)
    )
    return only(name for name in honest if honest[name])


COMPUTED = {
    "gs-02": 2 + 2,
    "gs-09": len(re.findall(r"\w+", "The small dog barked at the moon")),
    "gs-11": 13 * 7,
    "gs-12": 60 * Fraction(5, 2),
    "gs-17": ", ".join(map(str, sorted([19, 4, 27, 8]))),
    "gs-19": weekday_after("Friday", 3),
    "rl-03": third_to_finish(),
    "rl-04": truth_teller(),
    "rl-05": only(
        box
        for box in ("red", "blue", "green")
        if (box == "red") + (box != "blue") + (box != "red") == 1
    ),
    "rl-06": 50 - 4 * 3 - 3 * 7,
    "rl-07": only(mug for mug in range(46) if mug + (mug + 40) == 46),
    "rl-08": 1 / (Fraction(1, 12) + Fraction(1, 6)),
    "rl-09": 120 / (Fraction(60, 30) + Fraction(60, 20)),
    "rl-10": only(age for age in range(100) if 4 * age + 18 == 2 * (age + 18)),
    "rl-11": [3 + n * n for n in range(7)][-1],
    "rl-12": 2 * 47 + 1,
    "rl-13": max(7.8, 7.75, 7.125),
    "rl-14": max(Fraction(5, 8), Fraction(2, 3), Fraction(7, 11)),
    "rl-15": 200 * Fraction(130, 100) * Fraction(70, 100),
    "rl-16": 68 / Fraction(85, 100),
    "rl-17": len(list(combinations(range(9), 2))),
    "rl-18": len(range(0, 42 + 1, 3)),
    "rl-19": sum(n % 4 == 0 or n % 6 == 0 for n in range(1, 101)),
    "rl-20": sum(sum(dice) >= 9 for dice in product(range(1, 7), repeat=2)),
    "rl-21": weekday_after("Wednesday", 100),
    "rl-22": (date(2028, 3, 5) - date(2028, 2, 20)).days,
    "ml-14": 70 + 15,
    "ml-16": 12 - 5,
    "ml-17": 7 * 3,
    "if-02": [n for n in range(10, 21) if math.factorial(n - 1) % n == n - 1],
    "if-06": "|".join(sorted(["pear", "apple", "mango"])),
    "if-19": f"<answer>{6 * 9}</answer>",
    "if-22": "garden"[::-1],
}


def reference(case_id):
    """The first right answer, without the reasoning or markup around it."""
    return REFERENCE[case_id]["right"][0].rpartition("Answer:")[2].strip(" $*.")


@pytest.mark.parametrize("case_id", COMPUTED)
def test_the_reference_answer_is_what_the_sum_gives(case_id):
    assert reference(case_id) == str(COMPUTED[case_id])


def run_python(code):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, {})
    return printed.getvalue()


def run_javascript(code):
    node = shutil.which("node") or pytest.skip("Node is not installed")
    return subprocess.run([node], input=code, capture_output=True, text=True, check=True).stdout


def run_sql(code):
    setup, _, query = code.strip().rpartition("\n")
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        return json.dumps(database.executescript(setup).execute(query).fetchone()[0])


@pytest.mark.parametrize("case_id", [id for id, case in CASES.items() if "tracing" in case["tags"]])
def test_the_reference_answer_is_what_the_snippet_in_the_prompt_prints(case_id):
    language, code = re.search(r"```(\w+)\n(.*)```", CASES[case_id]["input"], re.DOTALL).groups()
    run = {"python": run_python, "javascript": run_javascript, "sql": run_sql}[language]
    assert run(code).strip() == reference(case_id)
