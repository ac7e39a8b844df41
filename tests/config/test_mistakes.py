import json

import jsonschema
import pytest

from evalrun import checks, config, providers
from tests.support.evalfiles import service


def test_a_mistake_shows_its_line_and_a_suggestion(refused):
    assert refused("""
        targets: {t: echo}
        suites:
          refunds:
            cases:
              - input: How long?
                expect:
                  - contians: 30 days
    """) == (
        "evalfile.yaml:7:13: error: unknown check 'contians'\n"
        "  7 |           - contians: 30 days\n"
        "    |             ^^^^^^^^ did you mean 'contains'?"
    )


def test_all_mistakes_come_at_once_in_file_order(refused):
    said = refused("""
        targets:
          a: opnai:gpt-4o
          b: {provider: echo, timeot: 1s}
        suites:
          s:
            cases:
              - {input: a, expect: [{regex: "(a"}]}
              - {input: b, expct: []}
              - {input: c, input: d, expect: [{contains: d}]}
          t: missing.yaml
        thresholds:
          - min_pass_rate: 90
          - {suite: z, min_score: 1}
    """)
    lines = [line.split(":")[1] for line in said.splitlines() if ": error: " in line]
    assert lines == ["2", "3", "7", "8", "9", "10", "12", "13"]
    assert "did you mean 90%?" in said


@pytest.mark.parametrize(
    ("check", "said"),
    [
        ("{contains: a, tolerance: 1}", "'tolerance' is not an option of 'contains'"),
        ("{contains: a, ignorecase: true}", "did you mean 'ignore_case'?"),
        ("{contains: a, exact: b}", "one entry holds two checks"),
        ("{contains: Oslo, Norway}", "text that holds a comma needs quotes"),
        ("{contains: [a, b]}", "'contains' must be text, not a list"),
        ("{contains: [a, b]}", "write contains_any or contains_all"),
        ("json", "write json: true"),
        ("{refusal: }", "write refusal: true"),
        ("{length: 9, min: 1}", "write length: {min: 1, max: 200}"),
        ("{length: {max: 9, unit: words}}", "beside the check: {length: ..., unit: ...}"),
        ("{tool_called: {name: f, args: {}}}", "beside the check: {tool_called: ..., args: ...}"),
        ("{choice: A, choices: [A, B]}", "did you mean 'options'?"),
        ("{contains: }", "'contains' has no value"),
        ("{equals: a}", "did you mean 'exact'?"),
        ("{not-contains: a}", "write not: {contains: ...}"),
        ("{json: yes}", "must be true or false, not 'yes'"),
        ("{name: a}", "names no check"),
        ("hello", "must be a check"),
        ("{not: {contans: a}}", "did you mean 'contains'?"),
        ("{latency: 2 seconds}", "must be a time"),
        ("{latency: 0s}", "must be a time"),
        ("{python: grade.py}", "file.py:name"),
        ("{exec: node grade.js}", "no shell is used"),
        ("{contains: a, extract: lastnumber}", "did you mean 'last_number'?"),
        ("{contains: {{ a }}}", "put the whole text in quotes"),
        ("{contains: a, gate: false}", "only checks with gate: false"),
        ("{judge: Is polite.}", "needs a top-level 'judge'"),
        ("{similar: Hello}", "needs a top-level 'embedder'"),
    ],
)
def test_a_wrong_check_is_one_mistake(refused_suite, check, said):
    error = refused_suite(f"{{cases: [{{input: a, expect: [{check}]}}]}}")
    assert said in error
    assert error.count(": error: ") == 1
    assert error.startswith("evalfile.yaml:3:")


@pytest.mark.parametrize("check", ["contains: ''", "regex: ''", "not: {contains: ''}"])
def test_a_check_that_cannot_fail_is_refused(refused_suite, check):
    assert refused_suite(f"{{cases: [{{input: a, expect: [{check}]}}]}}").startswith(
        "evalfile.yaml:3:"
    )


@pytest.mark.parametrize(
    ("case", "said"),
    [
        ("{input: a, expct: [contains: a]}", "did you mean 'expect'?"),
        ("{vars: {q: a, expect: [contains: a]}}", "'expect' is under 'vars'"),
        ("{input: a, contains: a}", "checks go in a list"),
        ("{input: a, expect: {contains: a}}", "must be a list of checks"),
        ("{input: {messages: [{role: User, content: a}]}}", "did you mean 'user'?"),
        ("{question: a}", "a variable goes under vars"),
    ],
)
def test_a_wrong_case_is_refused_although_the_suite_has_checks(refused_suite, case, said):
    assert said in refused_suite(f"{{prompt: x, expect: [exact: a], cases: [{case}]}}")


def test_a_valid_case_does_not_vouch_for_a_similar_wrong_one(refused_suite):
    good = "{input: a, pass_score: 1, expect: [{f1: a, min: 50%, field: context}]}"
    for bad in (good.replace(*pair) for pair in [("1,", "2,"), ("50%", "50"), ("context", "x")]):
        assert refused_suite(f"{{cases: [{good}, {bad}]}}").count(": error: ") == 1


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("```", "remove the Markdown fence"),
        ("    prompt:\xa0a\n    name: b", "no-break space"),
        ("\tprompt: a", "indent with spaces"),
        ("    prompt: Question: what", "put text that holds ': ' in quotes"),
        ("    prompt: {{ q }} and more", "put the whole text in quotes"),
        ('    prompt: "\\d+"', "use single quotes"),
        ('    prompt: "never closed', "this quote is never closed"),
    ],
)
def test_broken_yaml_gets_a_hint(refused, line, said):
    error = refused(f"suites:\n  s:\n    cases: a.csv\n{line}\n".encode())
    assert error.startswith("evalfile.yaml:4:")
    assert said in error


def test_one_mistake_in_many_rows_is_shown_once_with_a_count(project, refused_suite):
    project.write("rows.csv", "q,twon\n" + "".join(f"{n},a\n" for n in range(200)))
    error = refused_suite("{cases: rows.csv, prompt: '{{ q }} {{ twon.x }}', expect: [exact: a]}")
    assert error.startswith("rows.csv:2: error: ")
    assert error.count(": error: ") == 1
    assert "(and 199 more cases)" in error


def test_the_schema_is_valid_and_names_what_the_code_has():
    schema = json.loads(config.schema_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    definitions = schema["$defs"]
    assert set(definitions["check"]["dependentSchemas"]) == set(checks.KINDS)
    named = definitions["target_settings"]["properties"]["provider"]["enum"]
    assert set(named) == set(providers.NAMES)


def test_a_missing_key_says_where_keys_go(project, serve):
    service(project, serve(), answer="text, api_key_env: APP_TOKEN")
    ran = project.run("check")
    assert ran.code == 2
    assert "APP_TOKEN is not set" in ran.err
    assert ".env beside the evalfile" in ran.err


def test_a_case_that_only_reports_is_refused_before_any_call(project, serve):
    server = serve()
    service(project, server)
    evalfile = (project.folder / "evalfile.yaml").read_text("utf-8")
    project.evalfile(evalfile.replace("contains: fine", "contains: fine, gate: false"))
    ran = project.run("check")
    assert (ran.code, server.calls) == (2, [])
    assert "only checks with gate: false" in ran.err
