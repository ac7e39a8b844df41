"""Checks on steps, and on what nobody reported."""

import pytest
from msgspec.json import decode

from evalrun.core.calls import Answer, Request
from evalrun.core.steps import joined
from evalrun.providers.outputs import answer_from
from tests.checks.support import Scripted, check, refusal


def app(*calls, **fields):
    return answer_from({"output": "Done.", "tool_calls": list(calls), **fields}, "the app")


LOOK = {"name": "look", "arguments": {"id": 1}, "result": "In transit"}
BROKEN = {"name": "look", "arguments": {"id": 2}, "error": "no such order"}
SILENT = answer_from("Done.", "the app")
USED = app("refund", usage={"input": 7, "output": 3}, context=["30 days"])
PARTLY = joined(SILENT, [USED, SILENT])
OPPOSITE = {"pass": "fail", "fail": "pass", "error": "error"}


@pytest.mark.parametrize(
    ("written", "answer", "status"),
    [
        ({"tool_called": "refund"}, SILENT, "error"),
        ({"tool_called": "refund"}, app(), "fail"),
        ({"tool_called": "refund"}, PARTLY, "pass"),
        ({"tool_called": "look"}, PARTLY, "error"),
        ({"tool_called": "refund", "times": 0}, SILENT, "error"),
        ({"tool_called": "refund", "times": 0}, PARTLY, "fail"),
        ({"tool_called": "refund", "times": 1}, PARTLY, "error"),
        ({"tool_called": "look", "times": {"max": 1}}, app(), "pass"),
        ({"tool_called": "look", "times": {"max": 1}}, app(LOOK, LOOK), "fail"),
        ({"tool_called": "look", "times": {"min": 2}}, app(LOOK, LOOK), "pass"),
        ({"tool_called": "look", "result": "in transit"}, app(BROKEN, LOOK), "pass"),
        ({"tool_called": "look", "result": "lost"}, app(LOOK), "fail"),
        ({"tool_called": "look", "result": "lost"}, app("look"), "error"),
        ({"tool_sequence": ["refund"]}, PARTLY, "pass"),
        ({"tool_sequence": ["refund"], "only": True}, PARTLY, "error"),
        ({"tool_sequence": [], "only": True}, SILENT, "error"),
        ({"tool_errors": 0}, app(LOOK), "pass"),
        ({"tool_errors": 0}, app("look", BROKEN), "fail"),
        ({"tool_errors": 0}, app("look"), "error"),
        ({"tool_errors": 0}, SILENT, "error"),
        ({"loops": False}, app(LOOK, LOOK, BROKEN, LOOK), "pass"),
        ({"loops": False}, app(BROKEN, LOOK, LOOK, LOOK), "fail"),
        ({"loops": False}, SILENT, "error"),
        ({"steps": 1}, app(messages=[{"role": "assistant", "content": "a"}]), "pass"),
        ({"steps": 1}, app(messages=[{"role": "assistant", "content": "a"}] * 2), "fail"),
        ({"steps": 1}, app(LOOK), "error"),
        ({"tokens": 10}, USED, "pass"),
        ({"tokens": 9}, PARTLY, "fail"),
        ({"tokens": 10}, PARTLY, "error"),
        ({"tokens": 10}, SILENT, "error"),
        ({"cost": 1.0}, Answer(cost=0.0, unreported=("cost",)), "error"),
        ({"latency": 1.0}, SILENT, "error"),
        ({"finish_reason": "length"}, SILENT, "error"),
        ({"contains": "transit", "field": "tool_results"}, app(LOOK, "log"), "pass"),
        ({"contains": "lost", "field": "tool_results"}, app(LOOK, "log"), "error"),
        ({"contains": "lost", "field": "tool_results"}, app(LOOK), "fail"),
        ({"contains": "refund", "field": "tool_calls"}, SILENT, "error"),
        ({"exact": "[]", "field": "tool_calls"}, SILENT, "error"),
        ({"contains": "30", "field": "context"}, PARTLY, "pass"),
        ({"contains": "60", "field": "context"}, PARTLY, "error"),
    ],
)
def test_what_was_seen_decides_and_what_was_not_is_an_error(written, answer, status):
    assert check(written, answer).status == status
    assert check({"not": written}, answer).status == OPPOSITE[status]


def test_an_answer_stored_before_steps_keeps_its_meaning():
    none = decode('{"text": "a"}', type=Answer)
    some = decode('{"tool_calls": [{"name": "refund"}]}', type=Answer)
    assert [check({"tool_called": "refund"}, a).status for a in (none, some)] == ["fail", "pass"]
    assert check({"steps": 5}, some).status == "error"


@pytest.mark.parametrize("more", [{"times": {}}, {"times": {"min": 2, "max": 1}}, {"result": " "}])
def test_a_bound_that_tests_nothing_is_refused(more):
    assert refusal({"tool_called": "look", **more})


@pytest.mark.parametrize(
    ("written", "answer", "section"),
    [
        ({"judge": "Is right"}, app(LOOK), "tool_results"),
        ({"faithful": True}, app(LOOK), "context"),
        ({"faithful": True}, app(LOOK, context=["30 days"]), "tool_results"),
    ],
)
def test_a_judge_sees_a_tools_result_once(written, answer, section):
    judge = Scripted({"reason": "r", "pass": True})
    assert check(written, answer, judge).status == "pass"
    before, _ = judge.prompt.split("In transit")
    assert before.rpartition("<")[2].startswith(section)


def test_a_judge_sees_every_turn_of_a_recorded_history():
    said = zip(("user", "assistant") * 2, ("Cancel", "Sure?", "Go ahead", "Done."), strict=True)
    history = [{"role": role, "content": text} for role, text in said]
    judge = Scripted({"reason": "r", "pass": True})
    check({"judge": "Asks first"}, answer_from({"messages": history}, "log", Request()), judge)
    assert "assistant: Sure?\nuser: Go ahead" in judge.prompt
