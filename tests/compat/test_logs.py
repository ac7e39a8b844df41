"""`import logs` and `results --as-cases`: untidy logs become cases that load as they are."""

import gzip
import json
import os
import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import evalrun
from evalrun.compat.logs.personal import Masker
from evalrun.core.errors import UsageError
from tests.support import traces
from tests.support.evalfiles import counts, model
from tests.support.project import SHARED


def said(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


def lines(*records):
    each = (r if isinstance(r, bytes) else json.dumps(r).encode() for r in records)
    return b"\n".join(each) + b"\n"


def imported(project, content, name="log.jsonl", **options):
    output = project.folder / "cases.jsonl"
    found = evalrun.import_logs(project.write(name, content), output, force=True, **options)
    return found, [json.loads(line) for line in output.read_bytes().splitlines()]


HI, HELLO = said("Hi", "Hello")
TEXT = [{"type": "text", "text": "Hello"}]
ITEM = {
    "type": "message",
    "role": "assistant",
    "content": [{"type": "output_text", "text": "Hello"}],
}


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [HI, HELLO]},
        [HI, HELLO],
        [HI | {"role": "User"}, HELLO],
        {"messages": json.dumps([HI, HELLO])},
        {"messages": [HI, HELLO, {"role": "user", "content": "Bye"}]},
        {"messages": [HI, HELLO], "output": "Hello"},
        {"messages": [HI], "choices": [{"message": HELLO}]},
        {"request": {"messages": [HI]}, "response": {"choices": [{"message": HELLO}]}},
        {
            "request": json.dumps({"messages": [HI]}),
            "response": json.dumps(HELLO | {"content": TEXT}),
        },
        {"body": {"input": "Hi"}, "response": {"body": {"output": [{"type": "reasoning"}, ITEM]}}},
        {"inputs": {"messages": [HI]}, "outputs": {"messages": [HI, HELLO]}},
        {"prompt": "Hi", "completion": "Hello"},
        traces.export(traces.span(1, traces.chat("Hi", "Hello"))),
    ],
)
def test_each_form_gives_the_same_case(project, record):
    _, [row] = imported(project, lines(record))
    assert (row["id"], row["input"], row["output"]) == ("8681357b4ac7daba", "Hi", "Hello")


TWO = [{"messages": said("Où?", "Là")}, {"messages": said("b", "c")}]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.jsonl", b"\xef\xbb\xbf\r\n" + lines(*TWO).replace(b"\n", b"\r\n\r\n"), {}),
        ("a.jsonl.gz", gzip.compress(lines(*TWO)), {}),
        ("a.jsonl", lines(*TWO).decode().encode("utf-16"), {"encoding": "utf-16"}),
        ("a.jsonl", lines(b"{", *TWO), {}),
        ("a.json", json.dumps(TWO, indent=2), {}),
        ("a.json", json.dumps({"data": TWO}), {}),
        ("a.json", "\n".join(json.dumps(each, indent=2) for each in TWO), {}),
    ],
)
def test_files_are_read_as_they_are_saved(project, name, content, options):
    assert [row["output"] for row in imported(project, content, name, **options)[1]] == ["Là", "c"]


def test_what_is_skipped_is_counted_with_its_reason(project):
    deep = json.loads("[" * 96 + "]" * 96)
    found, rows = imported(
        project,
        lines(
            said("a", "b"),
            b'{"messages": [{"ro',
            said("a", "b", "c", "d"),
            b'["caf\xe9"]',
            said("a", "b", "c", "d"),
            {"level": "info"},
            {"request": {"messages": [HI]}, "response": {"error": {"message": "overloaded"}}},
            [HELLO],
            [HI, {"role": "ann@example.com"}],
            {"resourceSpans": 1},
            traces.export(traces.span(1, {"http.route": "/"})),
            [HI, HELLO | {"tool_calls": [{"name": "f", "arguments": deep}]}],
            b"[" * 100_000,
        ),
    )
    assert [row["output"] for row in rows] == ["d"]
    assert {s.reason: (s.count, int(s.first.rpartition(":")[2])) for s in found.skipped} == {
        "the start of a longer chat": (1, 1),
        "not JSON": (2, 2),
        "not utf-8 text": (1, 4),
        "a duplicate": (1, 5),
        "no messages": (1, 6),
        "no reply": (1, 7),
        "no question": (1, 8),
        "a message in an unknown form": (1, 9),
        "a malformed trace": (1, 10),
        "a trace with no model call": (1, 11),
        "nested too deeply": (1, 12),
    }
    assert "ann@" not in repr(found)


@pytest.mark.parametrize(
    ("content", "output", "message"),
    [
        (b"", "out.jsonl", "they are empty"),
        (b"a,b\n", "out.jsonl", "no chat with a reply: not JSON: 1"),
        (lines(*TWO).decode().encode("utf-16"), "out.jsonl", "--encoding utf-16"),
        (lines(*TWO), "log.jsonl", "is one of the logs"),
        (lines(*TWO), "kept.jsonl", "--force"),
        (lines(*TWO), "out.csv", "must end in .jsonl"),
    ],
)
def test_a_refusal_writes_nothing(project, content, output, message):
    log, kept = project.write("log.jsonl", content), project.write("kept.jsonl", "mine")
    with pytest.raises(UsageError, match=re.escape(message)):
        evalrun.import_logs(log, project.folder / output)
    assert {file: file.read_bytes() for file in project.folder.iterdir()} == {
        log: content,
        kept: b"mine",
    }


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Mail o'neil+a@mail.example.co.uk.", "Mail [email]."),
        ('{"to": "a\\nzoë@example.org"}', '{"to": "a\\n[email]"}'),
        ("邮箱是li@example.cn谢谢", "邮箱是[email]谢谢"),
        ("?to=ann%40example.com&x=1", "?to=[email]&x=1"),
        ("+1 (415) 555-0132, 415.555.0132 or +14155550132.", "[phone], [phone] or [phone]."),
        ("+44 (0)20 7946 0958; 020 7946 0958; 06 12 34 56 78", "[phone]; [phone]; [phone]"),
        ("My phone number is 4155550132", "My phone number is [phone]"),
        ("Call me at 555-0132", "Call me at [phone]"),
        ("4111 1111 1111 1111 12/29, 4242424242424242", "[card] 12/29, [card]"),
        ("3782 822463 10005, 5555-5555-5555-4444", "[card], [card]"),
        ("key sk-proj-4fJ9x2QpL7mZ0aB3cD5e6f", "key [secret]"),
        (
            '{"password": "tulip", "phone": 4155550132}',
            '{"password": "[secret]", "phone": [phone]}',
        ),
        ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln!", "[secret]!"),
        ("Order 4111111111111112, 1234567890, #112-555-1234, ORD-415-555-0132", None),
        ("On 2024-05-15 10:30:00, 05-12-2024 10:30, call at 2024-05-15", None),
        ("$1,234,567.89 from 192.168.100.200, 0.4111111111111111, react@18.2.0", None),
    ],
)
def test_masking(text, masked):
    assert Masker(personal=True).text(text) == (masked or text)


ANTHROPIC = {
    "system": [{"type": "text", "text": "Be brief, says boss@example.com."}],
    "model": "claude",
    "tags": ["vip"],
    "context": ["Write to help@example.com"],
    "metadata": {"rating": 1, "api_key": "plain"},
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "I am ann@example.com {{ 7*7 }}"}]},
        {
            "role": "assistant",
            "content": [
                {
                    "type": "tool_use",
                    "id": "t1",
                    "name": "pay",
                    "input": {"card": 4242424242424242, "phone": "4155550132", "n": ["007", 2.5]},
                }
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "t1", "content": "No", "is_error": True}
            ],
        },
        {"role": "assistant", "content": "Declined."},
        *said("Try with hunter-9f8e7d6c5b4a", "Paid."),
    ],
}


def test_the_printed_lines_grade_the_log_and_replay_it(project, serve):
    project.write("log.jsonl", lines(ANTHROPIC, b"oops"))
    project.write(".env", "SHOP_TOKEN=hunter-9f8e7d6c5b4a")
    ran = project.run("import", "logs", "log.jsonl", "-o", "my cases.jsonl")
    assert ran.out.startswith(
        "Wrote 1 case to my cases.jsonl.\nSkipped 1:\n  not JSON: 1 (at log.jsonl:2)\n"
        "Masked 1 card, 3 emails, 1 phone, 2 secrets.\n"
    )
    evalfile = yaml.safe_load(ran.out.split("\n\n")[2])
    server = serve()
    evalfile["targets"]["mine"] = model(server)
    evalfile["suites"]["logs"]["targets"].append("mine")
    path = project.evalfile(evalfile)
    logged, replayed = evalrun.results(evalrun.check(evalfile=path), evalfile=path)
    arguments = {"card": "[card]", "phone": "[phone]", "n": ["007", 2.5]}
    assert (logged.answer.text, logged.answer.context) == ("Paid.", ("Write to [email]",))
    assert [(s.name, s.input, s.error) for s in logged.answer.steps[1:]] == [
        ("pay", arguments, "No")
    ]
    assert (logged.status, replayed.status) == ("pass", "pass")
    system, question, asker, result, *rest = server.calls[0].json["messages"]
    assert [system["content"], question["content"], *(each["content"] for each in rest)] == [
        "Be brief, says [email].",
        "I am [email] {{ 7*7 }}",
        "Declined.",
        "Try with [secret]",
    ]
    [call] = asker["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == arguments
    assert (result["role"], result["tool_call_id"], result["content"]) == ("tool", call["id"], "No")


def test_keep_personal_still_masks_secrets(project):
    os.environ["SHOP_TOKEN"] = "hunter-9f8e7d6c5b4a"
    text = json.dumps(imported(project, lines(ANTHROPIC), keep_personal=True)[1])
    assert "ann@example.com" in text
    assert "hunter" not in text


def test_a_row_names_no_file_and_runs_no_code(project):
    secret = str(project.write("secret.txt", "private"))
    image = {"type": "image_url", "image_url": {"url": secret}}
    found, rows = imported(
        project,
        lines(
            {
                "messages": said({"file": secret}, "a"),
                "expect": [{"exec": ["touch", "ran"]}],
                "vars": {"x": {"file": secret}},
                "skip": "yes",
                "metadata": {"file": secret},
            },
            said([image], "b"),
        ),
    )
    assert [skip.reason for skip in found.skipped] == ["an image that the log does not hold"]
    assert not rows[0].keys() & {"expect", "vars", "skip"}
    suite = {"cases": "cases.jsonl", "expect": [{"contains": "file"}]}
    path = project.evalfile({"targets": {"t": "echo"}, "suites": {"s": suite}})
    [result] = evalrun.results(evalrun.check(evalfile=path), evalfile=path)
    assert (result.answer.text, len(result.checks)) == (json.dumps({"file": secret}), 1)


def test_a_trace_is_put_together_from_any_lines(project):
    spans = [
        traces.span(1, traces.retrieval("Ask ann@example.com"), parent=9),
        traces.span(2, traces.tool("look", {"to": "bob@example.com"}, "found"), parent=9),
        traces.span(3, traces.chat("Hi", "Hello"), parent=9),
        traces.span(9),
    ]
    agent = {"openinference.span.kind": "AGENT", "input.value": "Other", "output.value": "Yes"}
    other = traces.span(1, agent, trace="1" * 32)
    exports = [traces.export(each) for each in (spans[2], other, *spans)]
    _, [row, second] = imported(project, lines(*exports))
    assert (row["output"], row["context"], second["context"]) == ("Hello", ["Ask [email]"], None)
    assert (second["input"], second["output"], second["tool_calls"]) == ("Other", "Yes", None)
    assert row["tool_calls"] == [
        {"name": "look", "arguments": {"to": "[email]"}, "result": "found"}
    ]


def test_a_sample_finds_the_rare_kinds(project):
    common = [said(f"Where is my order {n}?", "On its way.") for n in range(400)]
    rare = ["Cancel the subscription", "我想退货", "Do you sell gift cards?", "It arrived broken"]
    log = lines(*common[:200], *(said(each, "Well.") for each in rare), *common[200:])
    found, rows = imported(project, log, sample=5)
    assert (found.cases, found.chats) == (5, 404)
    assert {row["input"] for row in rows} > set(rare)


WORDS = st.sampled_from(
    [
        "messages",
        "role",
        "user",
        "assistant",
        "tool",
        "content",
        "tool_calls",
        "name",
        "type",
        "text",
        "request",
        "response",
        "choices",
        "message",
        "output",
        "input",
        "system",
        "context",
        "tags",
        "metadata",
        "data",
    ]
)
JUNK = st.recursive(
    WORDS | st.none() | st.integers(0, 2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(WORDS, JUNK, max_size=3), st.dictionaries(WORDS, JUNK, max_size=2))
def test_any_record_is_a_case_or_is_counted(tmp_path_factory, record, message):
    folder = tmp_path_factory.mktemp("junk")
    log = folder / "log.jsonl"
    log.write_bytes(lines(said("q", "a"), {"messages": [HI, HELLO | message], **record}))
    found = evalrun.import_logs(log, folder / "out.jsonl")
    assert found.cases + sum(skip.count for skip in found.skipped) >= 2


def test_real_conversations_keep_their_tool_calls(project):
    trials = SHARED / "data" / "tau-airline" / "trials.jsonl"
    if not trials.is_file():
        pytest.skip("the τ-bench trials are not in ../shared/data/tau-airline")
    _, rows = imported(project, trials.read_bytes())
    assert (len(rows), sum(len(row["tool_calls"]) for row in rows)) == (200, 1164)
    logged = {"provider": "recorded", "output": "{{ output }}", "tool_calls": "{{ tool_calls }}"}
    checks = ({"tool_called": "transfer_to_human_agents"}, {"tool_errors": 0})
    suites = {f"s{n}": {"cases": "cases.jsonl", "expect": [c]} for n, c in enumerate(checks)}
    path = project.evalfile({"targets": {"t": logged}, "suites": suites})
    assert [score.passed for score in evalrun.check(evalfile=path).scores] == [48, 200 - 36]


def test_the_failures_of_one_check_become_a_suite(project):
    checks = [{"contains": "x"}, {"not": {"contains": "rude"}, "name": "tone", "gate": False}]
    cases = [
        {"id": "a", "input": "rude x", "tags": ["t"], "vars": {"label": "bad"}},
        {"id": "b", "input": "kind"},
        {"id": "c", "turns": ["one", "rude two"], "vars": {"label": "two"}},
    ]
    suite = {"cases": cases, "expect": checks, "repeats": 2}
    project.evalfile({"targets": {"t": "echo"}, "suites": {"s": suite}})
    project.run("run")
    failed = project.json("results", "--check", "tone", "--failed")
    assert [(r["case"], r["status"]) for r in failed[::2]] == [("a", "fail"), ("c", "fail")]
    assert "did you mean 'tone'" in project.run("results", "--check", "tome").err
    ran = project.run("results", "--check", "tone", "--failed", "--as-cases")
    assert "Left out 2 further results" in ran.err
    assert json.loads(ran.out.splitlines()[1])["input"] == {
        "messages": said("one", "one", "rude two")
    }
    project.write("hard.jsonl", ran.out)
    logged = {"provider": "recorded", "output": "{{ output }}"}
    suite = {"cases": "hard.jsonl", "expect": [{"contains": "{{ label }}"}]}
    project.evalfile({"targets": {"t": logged, "again": "echo"}, "suites": {"s": suite}})
    assert counts(project.json("check")) == (2, 2, 0)


def test_a_conversation_that_broke_off_becomes_a_case_without_an_output(project):
    project.write("app.py", "def answer(prompt): return {'hi': 'Hello.'}[prompt]")
    target = {"provider": "python", "function": "app.py:answer"}
    case = {"turns": ["hi", "and now?"], "expect": [{"contains": "now"}]}
    project.evalfile({"targets": {"t": target}, "suites": {"s": {"cases": [case]}}})
    assert project.run("run").code == 3
    row = json.loads(project.run("results", "--as-cases").out)
    assert row["input"]["messages"][-1]["content"] == "and now?"
    assert (row["output"], row["tool_calls"]) == (None, None)
