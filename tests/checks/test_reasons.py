"""What a check says that it expected, and why it came out as it did."""

import pytest

from evalrun.core.calls import Answer, ToolCall
from tests.checks.support import check
from tests.support.evalfiles import service
from tests.support.server import Reply

A, B, C = ({"contains": letter} for letter in "abc")
HAS_A, HAS_B, HAS_C = (f"text containing '{letter}'" for letter in "abc")
ALIKE = "only look-alike characters differ, such as a no-break space or a separate accent"
FIND_1 = {"tool_called": "find", "args": {"id": 1}}


def called(*names, arguments=None):
    return Answer(tool_calls=tuple(ToolCall(name=name, arguments=arguments) for name in names))


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ({"any": [{"all": [A, B]}, {"not": C}]}, f"({HAS_A} and {HAS_B}) or not {HAS_C}"),
        ({"any": [A, {"latency": 1, "gate": False}]}, HAS_A),
        ({"all": [A, B], "pass_score": 0.6}, f"a score of at least 0.6 over {HAS_A} and {HAS_B}"),
        ({"length": 3}, "at most 3 characters"),
        ({"length": {"min": 2, "max": 3}}, "2 to 3 characters"),
        ({"length": {"min": 1, "max": 1}, "unit": "words"}, "exactly 1 word"),
        ({"number": " 8 "}, "the number 8"),
        ({"number": "8", "relative": 0.25, "tolerance": 1}, "the number 8, within 25%"),
        ({"number": "8", "relative": 0.25, "tolerance": 3}, "the number 8, within 3"),
        ({"tool_called": "f", "times": 2}, "exactly 2 calls to f"),
        ({"tool_sequence": ["f", "g"], "only": True}, "only calls to f, then g"),
        ({"tool_sequence": ["f", "g"], "ordered": False}, "calls to f and g"),
    ],
)
def test_what_was_expected(written, expected):
    assert check(written, "a").expected == expected


@pytest.mark.parametrize(
    ("written", "answer", "reason"),
    [
        ({"all": [A, B, C]}, "a", f"missed: {HAS_B}; {HAS_C}"),
        ({"all": [A, B]}, "ab", ""),
        ({"all": [A, B], "pass_score": 0.6}, "a", "the score is 0.5"),
        ({"not": {"contains_any": ["a", "b"]}}, "a", "found 'a'"),
        (
            {"not": {"any": [A], "extract": "code_block"}},
            "b",
            "nothing to check: extract found no code block",
        ),
        ({**A, "extract": "last_number"}, "a", "nothing to check: extract found no number"),
        ({"exact": "Ab"}, "aB", "only letter case differs (ignore_case: true would pass)"),
        ({"exact": "a b"}, "a\nb", "only whitespace differs"),
        ({"exact": "\xe9"}, "e\u0301", ALIKE),
        ({"contains": "a b", "ignore_case": False}, "a\xa0b", ALIKE),
        *[({kind: "a"}, answer, "") for kind in ("exact", "contains") for answer in "ab"],
        ({"contains_any": ["a"]}, "b", ""),
        ({"contains_all": ["a"]}, "a", ""),
        ({"contains_all": ["a", "b"]}, "a", "missing 'b'"),
        ({"number": "1", "decimal_mark": "."}, "1.300,5", "unclear: '1.300,5' is no plain number"),
        ({"number": "1", "extract": {"regex": ":(.*)"}}, "A: 2", "read 2"),
        ({"choice": "A"}, "B", "it picks 'B'"),
        ({"choice": "A"}, "B or C", "unclear: it names several options: B, C"),
        ({"choice": "A"}, "No idea", "unclear: it picks no option"),
        ({"contains_json": {"required": ["a"]}}, "none", "no JSON object was found"),
        (
            {"contains_json": {"required": ["a", "b"]}},
            '{"a": 1} {"b": 1}',
            "$: 'b' is a required property",
        ),
        ({"tool_called": "find"}, called("find"), ""),
        ({"tool_called": "find", "times": 1}, called("find", "find"), "2 matched"),
        (FIND_1, called("pay"), "find was not called"),
        (FIND_1, called("find"), "find.id is missing"),
        (FIND_1, called("find", arguments="{"), "the arguments of find are not a JSON object"),
        ({"tool_sequence": ["f", "f"]}, called("f"), "f was called too few times"),
        ({"tool_sequence": ["f"], "only": True}, called("f", "g"), "it made 1 other call"),
        ({"tool_sequence": ["f"], "only": True}, called("g", "g"), "f was not called"),
    ],
)
def test_the_reason(written, answer, reason):
    assert check(written, answer).reason == reason


def test_the_first_twenty_tool_calls_are_shown():
    twenty = ", ".join(["f({})"] * 20)
    shown = [check(FIND_1, called(*"f" * count)).actual for count in (0, 20, 23)]
    assert shown == ["no tool calls", twenty, f"{twenty} and 3 more"]


def test_a_failure_that_cannot_be_seen_is_explained(project):
    project.evalfile(r"""
        targets: {a: echo}
        suites:
          s:
            cases:
              - {input: "In 30\u202fdays", expect: [{contains: 0 d, ignore_typography: false}]}
              - {input: "Cafe\u0301", expect: [exact: "Caf\u00e9"]}
              - {input: Cafe, expect: [contains: "Caf\u00e9"]}
    """)
    out = project.run("check").out
    assert "0 passed, 3 failed" in out
    assert out.count("only look-alike characters differ") == 2


def test_a_context_path_that_finds_nothing_is_suspected(project, serve):
    server = serve(lambda call: Reply(body={"text": "fine", "sources": [{"text": "x"}]}))
    service(project, server, answer="text, context: sources.text", more="judge: echo")
    evalfile = project.folder / "evalfile.yaml"
    project.evalfile(evalfile.read_text("utf-8").replace("contains: fine", "faithful: true"))
    assert "see that its `context` is set, and finds the passages" in project.run("check").out


@pytest.mark.parametrize("kind", ["exact", "contains", "starts_with", "ends_with"])
def test_a_value_too_long_to_quote_is_shown_where_it_differs(kind):
    start = "the same words " * 30
    reason = check({kind: start + "30 days"}, start + "14 days").reason
    assert reason.startswith("at character 451 it should read")
    assert "30 days', and reads" in reason and reason.endswith("14 days'")


def test_two_nots_cancel_out():
    assert check({"not": {"not": A}}, "b").expected == HAS_A
