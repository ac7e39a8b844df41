import asyncio
import re

import pytest

from evalrun import checks, config
from evalrun.core.calls import Answer
from evalrun.core.plan import Selection
from tests.builtin.suites import CASES, REFERENCE, SUITES
from tests.support.project import REPOSITORY
from tests.support.sandbox import no_docker, sandboxed  # noqa: F401


@pytest.fixture(scope="module")
def loaded():
    plan = config.load(None, Selection(suites=tuple(SUITES), models=("echo",)), calling=False)
    return {case.id: case for suite in plan.suites for case in suite.cases}


def status(case, text):
    subject = checks.Subject(answer=Answer(text=text), messages=case.messages, case=case)
    return asyncio.run(checks.grade(case.checks, subject, {})).status


@pytest.mark.parametrize("case_id", CASES)
def test_right_answers_pass_and_wrong_empty_or_echoed_ones_fail(loaded, case_id, request):
    if case_id.startswith("ct-"):
        request.getfixturevalue("sandboxed")
    case, answers = loaded[case_id], REFERENCE[case_id]
    assert answers["right"] and answers["wrong"]
    echoes = [case.messages[-1].content, "\n".join(m.content for m in case.messages)]
    expected = dict.fromkeys(answers["right"], "pass")
    expected |= dict.fromkeys([*answers["wrong"], "", *echoes], "fail")
    assert {text: status(case, text) for text in expected} == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Answer: 24", "pass"),
        ("24", "pass"),
        ("It takes 5 hours.\r\n\r\n**Final answer**: 24.\r\n", "pass"),
        ("Answer:\n```\n24\n```", "pass"),
        ("Answer: 24\n\nThat is 120 km in 5 hours.", "pass"),
        ("A quick answer: 25. But no.\nAnswer: 24", "pass"),
        ("Answer: 24\nWait, I will think again.\nAnswer: 25", "fail"),
        ("Answer: 25 or 24", "fail"),
        ("24 is one guess.\nAnother is 25.", "fail"),
    ],
)
def test_only_the_final_answer_of_a_reasoning_case_counts(loaded, reply, expected):
    assert status(loaded["rl-09"], reply) == expected


def test_a_case_with_its_own_system_prompt_gets_no_second_one(loaded):
    for case in loaded.values():
        assert [message.role for message in case.messages].count("system") <= 1, case.id


def test_the_docs_list_every_suite_with_its_size_and_real_tags():
    page = (REPOSITORY / "docs" / "built-in-suites.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `([\w-]+)` \| (\d+) \|.*\|(.*)\|$", page, re.MULTILINE)
    assert len(SUITES) == 8
    assert {name for name, _, _ in rows} == set(SUITES)
    for name, size, tags in rows:
        cases = SUITES[name]["cases"]
        assert len(cases) == int(size) >= 20
        assert all(case["tags"] for case in cases)
        assert set(re.findall("`(.+?)`", tags)) <= {tag for case in cases for tag in case["tags"]}


@pytest.mark.usefixtures("sandboxed")
def test_lint_finds_no_case_that_passes_on_an_empty_or_echoed_answer(project):
    findings = project.json("lint", *SUITES, env=no_docker(project))
    assert [f for f in findings if {"empty", "echo"} & set(f["passes_on"])] == []
