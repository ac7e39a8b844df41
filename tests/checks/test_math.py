import asyncio
import subprocess
import sys

import pytest

from evalrun import checks
from evalrun.checks import algebra
from tests.checks.support import check, refusal, shared_rows, spec, subject


@pytest.mark.parametrize(
    ("value", "right", "wrong"),
    [
        (r"\frac{1}{2}", ["so 0.5", r"\boxed{\dfrac12}", "2/4"], ["0.51", r"\boxed{\frac{1}{2}x}"]),
        ("x^2+2x+1", ["The answer is (x+1)^2.", "$1+2x+x^2$"], ["(x-1)^2", "(X+1)^2"]),
        (r"\sqrt{8}", ["2*sqrt(2)", "2√2"], ["8", "2.83"]),
        (r"2\pi", [r"It is $2 \pi$.", "2π"], ["2", r"It is $3\pi$ or $2\pi$."]),
        ("[1,2)", [r"\boxed{\left[1, 2\right)}"], [r"\boxed{[1,2]}", r"\boxed{(2,1)}"]),
        ("1,2", [r"\boxed{2} and \boxed{1}"], [r"\boxed{2}", "12"]),
        ("4t", [r"\boxed{t \cdot 4}"], [r"\boxed{4}"]),
        (
            "5",
            [r"\boxed{x=5}", r"\boxed{5\text{ cm}}", "We need 5 cups."],
            [rf"\boxed{{{x}}}" for x in ("x>5", "5t", "5!", r"\sqrt{5}", r"5\text{ million}")],
        ),
        ("10^{-7}", ["0.0000001"], ["0.0000002"]),
        (r"50\%", [r"\boxed{0.5}", "50%"], ["5%"]),
        (r"\text{east}", [r"\boxed{\text{east}}"], [r"\boxed{\text{seat}}"]),
    ],
)
def test_equal_answers_pass_and_near_misses_fail(value, right, wrong):
    statuses = {answer: check({"math": value}, answer).status for answer in right + wrong}
    assert statuses == dict.fromkeys(right, "pass") | dict.fromkeys(wrong, "fail")


@pytest.mark.parametrize("answer", ["I don't know.", r"\boxed{3", r"\boxed{+*}", ""])
def test_an_unreadable_answer_does_not_pass_by_negation(answer):
    result = check({"not": {"math": "x+1"}}, answer)
    assert (result.status, result.reason[:8]) == ("fail", "unclear:")


def test_an_expected_value_that_says_nothing_is_no_fail():
    assert "is empty" in refusal({"math": " "})
    assert check({"math": "+*"}, "x").status == "error"


def test_an_endless_comparison_is_stopped_and_the_next_is_made(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(algebra, "SECONDS", 0.5)
        result = check({"math": "7"}, r"\boxed{9^{9^{9^{9}}}}")
    assert (result.status, "stopped after 0.5s" in result.reason) == ("error", True)
    assert check({"math": "2x"}, "x+x").status == "pass"


@pytest.mark.skipif(sys.platform == "win32", reason="it signals a process group")
def test_ctrl_c_spares_the_comparisons_of_answers_that_are_in_flight():
    program = (
        "import asyncio, os, signal\n"
        "from evalrun.checks.algebra import compare\n"
        "signal.signal(signal.SIGINT, lambda *_: None)\n"
        "asyncio.run(compare('2x', 'x+x'))\n"
        "os.killpg(0, signal.SIGINT)\n"
        "print(asyncio.run(compare('3x', 'x+2x')))"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, start_new_session=True
    )
    assert done.stdout == "equal\n"


def test_sympy_stays_out_of_evalruns_process():
    script = (
        "import sys, evalrun.checks as c; from evalrun.core.plan import CheckSpec as S;"
        "assert not c.validate(S(kind='math', value='x')); assert 'sympy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(("kind", "answers"), [("math", 400), ("number", 368)])
def test_every_stored_verdict_on_math_is_reproduced(kind, answers):
    async def agreements():
        found = []
        for row in shared_rows("math/samples.jsonl"):
            if not checks.validate(one := spec({kind: row["answer"]})):
                for response, score in zip(row["response"], row["score"], strict=True):
                    graded = await checks.grade([one], subject(response), {})
                    found.append(graded.status == ("pass" if score else "fail"))
        return found

    assert asyncio.run(agreements()) == [True] * answers
