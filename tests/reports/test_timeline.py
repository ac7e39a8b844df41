"""A failed agent's steps in the terminal, alone and beside another version's."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalrun.analysis.timeline import align, first_difference
from evalrun.core.calls import Answer, Step
from evalrun.core.results import Result
from evalrun.core.steps import with_steps
from evalrun.reports import timeline


def tool(name, output="ok", **arguments):
    return Step(kind="tool", name=name, input=arguments, output=output)


def said(text):
    return Step(kind="model", output=text)


def result(*steps, **more):
    answer = with_steps(Answer(**more), steps)
    return Result(suite="s", target="t", case="c", position=0, status="fail", answer=answer)


@pytest.mark.parametrize(
    ("before", "after", "first", "differing"),
    [
        ([tool("a"), tool("b")], [tool("a"), tool("b")], None, 0),
        ([tool("a", x=1, y=2)], [tool("a", y=2, x=1)], None, 0),
        ([tool("a"), tool("b"), tool("c")], [tool("a"), tool("c")], 1, 1),
        ([tool("a"), tool("b", x=1)], [tool("a"), tool("b", x=2)], 1, 1),
        ([tool("a", "one")], [tool("a", "two")], 0, 1),
        ([tool("a", "one")], [tool("a", None)], None, 0),
        ([said("Hi"), tool("a")], [said("Hello"), tool("b")], 1, 1),
        ([tool("a"), said("Yes")], [tool("a"), said("No")], 1, 0),
        ([tool("a"), tool("b")], [tool("a"), tool("x"), tool("a"), tool("b")], 1, 2),
    ],
)
def test_the_first_difference(before, after, first, differing):
    rows = align(before, after)
    assert (first_difference(rows), sum(row.differs for row in rows)) == (first, differing)


STEPS = st.lists(st.sampled_from([tool("a"), tool("b"), tool("a", x=1), said("x")]))


@given(STEPS, STEPS, st.sampled_from([1, 150]))
def test_an_alignment_keeps_every_step_in_order(before, after, times):
    before *= times
    rows = align(before, after)
    assert [row.before for row in rows if row.before] == before
    assert [row.after for row in rows if row.after] == after


def test_a_long_timeline_keeps_its_ends_and_its_failures():
    steps = [tool(f"t{n}", "line\n::error::\x1b[2J") for n in range(100)]
    steps[50] = Step(kind="tool", name="pay", error="declined")
    lines = list(timeline.lines(result(*steps)))
    text = "\n".join(lines)
    assert len(lines) < 20
    assert all(part in text for part in ("1 tool  t0()", "pay() -> failed: declined", "t99()"))
    assert "\x1b[2J" not in text and not any("\n" in each for each in lines)


def test_unknown_steps_are_not_said_to_differ():
    unknown = result(text="Hi", unreported=("tool_calls",))
    text = "\n".join(timeline.beside(unknown, result(tool("a")), ("before", "now")))
    assert "before: the steps are unknown" in text and "differs" not in text


def test_check_and_diff_mark_the_first_step_that_differs(project):
    project.write(
        "app.py",
        """
        def old(question, order=7):
            calls = [("find", {"name": "Ann"}, "orders 7, 8"), ("refund", {"order": order}, "done")]
            calls = [{"name": n, "arguments": a, "result": r} for n, a, r in calls]
            return {"output": f"Refunded {order}.", "tool_calls": calls}

        def new(question):
            return old(question, 8)
        """,
    )
    project.evalfile(
        """
        targets:
          old: {provider: python, function: "app.py:old"}
          new: {provider: python, function: "app.py:new"}
        suites:
          s: {cases: [{id: c, input: Refund me, expect: [{contains: "7"}]}]}
        """
    )
    alone = project.run("check").out
    assert "'Refunded 8.' (2 tool calls)" in alone
    assert '2 tool  refund({"order": 8}) -> done' in alone
    diff = project.run("diff", "latest@old", "latest@new").out
    against = project.run("check", "--target", "new", "--against", "@old", "--format", "markdown")
    for text in (diff, against.out):
        (marked,) = (each for each in text.splitlines() if each.startswith("  >"))
        assert marked.index('"order": 7') < marked.index("|") < marked.index('"order": 8')
