import sys
from urllib.parse import parse_qs

import pytest

from evalrun import providers
from evalrun.core.calls import Usage
from evalrun.workers import reference_to
from tests.providers.asking import ask, failure, target
from tests.support.server import Reply

AWKWARD = 'it\'s "$HOME" \\ {{ 2+2 }}\n雪&a=b'


def returning(value):
    return target("python", function=reference_to(lambda text: value))


def script(code, **settings):
    return target("exec", command=[sys.executable, "-X", "utf8", "-c", code], **settings)


@pytest.mark.parametrize(
    ("value", "text"), [(0, "0"), (False, "false"), ("", ""), ({"output": {"a": 1}}, '{"a": 1}')]
)
def test_any_json_value_is_an_answer(value, text):
    assert ask(returning(value)).text == text


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "gave nothing"),
        ({"answer": "a"}, "no 'output'"),
        ({"output": None}, "null"),
        ({"output": "a", "cost": -1}, "'cost'"),
        ({"output": "a", "tool_calls": [7]}, "'tool_calls'"),
        (object(), "not JSON data"),
    ],
)
def test_what_is_no_answer_is_never_graded(value, cause):
    assert cause in str(failure(returning(value)))


def test_a_total_alone_is_unknown_usage_and_costs_no_answer():
    answer = ask(returning({"output": "a", "usage": {"total_tokens": 7}}))
    assert (answer.text, answer.usage) == ("a", None)


def test_as_a_judge_a_function_or_command_may_give_its_verdict_as_data():
    command = script("""print('{"pass": true}')""", format="json")
    for judge in (returning({"pass": True}), command):
        assert ask(judge, schema={"type": "object"}).text == '{"pass": true}'


def test_a_function_gets_what_it_names_and_may_report_more():
    async def answer(text, vars, case_id):
        vars["sizes"].clear()
        return {
            "output": f"{text} {case_id}\ud800",
            "tool_calls": [{"function": {"name": "f", "arguments": '{"a": 1}'}}],
            "context": "passage",
            "usage": {"prompt_tokens": 3, "completion_tokens": 4},
            "cost": 0.5,
        }

    variables = {"sizes": ["S"]}
    got = ask(target("python", function=reference_to(answer)), case_id="c", vars=variables)
    assert (got.text, got.context, got.cost) == ("hi c\ufffd", ("passage",), 0.5)
    assert (got.tool_calls[0].arguments, got.usage) == ({"a": 1}, Usage(input=3, output=4))
    assert variables == {"sizes": ["S"]}


def test_a_command_gets_the_prompt_unchanged():
    code = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read() + b'\\n')"
    assert ask(script(code), AWKWARD).text == AWKWARD


def test_a_failed_command_is_an_error_with_its_stderr():
    assert "exited with 1: broke" in str(failure(script("print('a'); exit('bro' + 'ke')")))


def test_a_json_command_gets_the_case_and_keeps_its_metadata():
    code = "import json; print(json.dumps({'output': 'a', 'metadata': json.loads(input())}))"
    assert ask(script(code, format="json"), vars={"n": 1}, case_id="c").metadata == {
        "messages": [{"role": "user", "content": "hi"}],
        "vars": {"n": 1},
        "case_id": "c",
        "conversation_id": "",
    }
    assert "one JSON value" in str(failure(script("print('hello')", format="json")))


def test_a_service_decodes_the_values_that_were_sent(serve):
    server = serve(lambda call: Reply({"data": [{"text": call.json["q"]}], "docs": ["d"]}))
    spec = target(
        "http",
        url=server.url,
        query={"q": "{{ prompt }}"},
        body={"q": "{{ prompt }}", "n": "{{ n }}"},
        answer="data[0].text",
        context="docs",
    )
    answer = ask(spec, AWKWARD, vars={"n": 3})
    assert (answer.text, answer.context, server.calls[0].json["n"]) == (AWKWARD, ("d",), 3)
    assert parse_qs(server.calls[0].path.partition("?")[2]) == {"q": [AWKWARD]}


@pytest.mark.parametrize(
    "body", [{"q": "{{ prompt }}", "n": [1, 2]}, "q={{ prompt | urlencode }}&n=1&n=2"]
)
def test_a_service_decodes_the_form_that_was_sent(serve, body):
    server = serve(lambda call: Reply("a"))
    headers = {"Content-Type": "application/x-www-form-urlencoded; charset=UTF-8"}
    spec = target("http", url=server.url, headers=headers, body=body)
    assert list(providers.validate(spec)) == []
    ask(spec, AWKWARD)
    assert parse_qs(server.calls[0].body.decode()) == {"q": [AWKWARD], "n": ["1", "2"]}


@pytest.mark.parametrize(
    ("content_type", "body", "cause"),
    [
        ("application/x-www-form-urlencoded", "q={{ prompt }}", "would break this form"),
        ("application/x-www-form-urlencoded", ["{{ prompt }}"], "must be a mapping"),
        ("multipart/form-data", {"q": "{{ prompt }}"}, "not supported"),
    ],
)
def test_a_body_that_would_not_be_of_its_content_type_is_refused(content_type, body, cause):
    headers = {"content-type": content_type}
    spec = target("http", url="http://127.0.0.1/", headers=headers, body=body)
    assert cause in dict(providers.validate(spec))["body"]


@pytest.mark.parametrize("path", ["b", "parts[].txt", "parts[?type=='answer'].text"])
def test_a_path_that_finds_nothing_is_an_error(serve, path):
    server = serve(lambda call: Reply({"parts": [{"text": "a"}], "names": []}))
    spec = target("http", url=server.url, body={}, answer=path)
    assert f"'answer: {path}' finds nothing" in str(failure(spec))
    assert ask(target("http", url=server.url, body={}, answer="names")).text == "[]"


def test_without_a_path_the_whole_reply_is_the_answer(serve):
    spec = target("http", url=serve(lambda call: Reply(call.body)).url, body="{{ prompt }}")
    assert ask(spec, AWKWARD).text == AWKWARD


def test_recorded_answers_are_data_and_free():
    spec = target("recorded", output="{{ a }}", context="{{ c }}")
    answer = ask(spec, vars={"a": AWKWARD, "c": '["x", "y"]'})
    assert (answer.text, answer.context, answer.cost) == (AWKWARD, ("x", "y"), 0)


def test_a_missing_recording_is_an_error():
    spec = target("recorded", answers={"a": ""})
    assert ask(spec, case_id="a").text == ""
    assert "case 'b'" in str(failure(spec, case_id="b"))


def test_a_plug_in_answers_through_the_command(project):
    project.write("site/shout-1.dist-info/METADATA", "Name: shout\nVersion: 1\n")
    project.write(
        "site/shout-1.dist-info/entry_points.txt", "[evalrun.providers]\nshout = shout:Shout\n"
    )
    project.write(
        "site/shout.py",
        """
        class Shout:
            schema = {"properties": {"mark": {"type": "string"}}, "required": ["mark"]}

            def __init__(self, spec):
                self.mark = spec.settings["mark"]

            async def ask(self, request):
                return request.last_user_text.upper() + self.mark
        """,
    )
    project.evalfile("""
        targets: {loud: {provider: shout, mark: "!"}}
        suites: {s: {cases: [{input: hi, expect: [{exact: "HI!"}]}]}}
    """)
    ran = project.run("check", env={"PYTHONPATH": str(project.folder / "site")})
    assert ran.code == 0, ran.err
