import json

import pytest

from evalrun.config.document.parsing import MAX_FILE_BYTES

EVALFILE = """\
targets: {t: echo}
suites:
  s:
    system: |
      One.
      Two 雪.
    cases:
      - {input: hi, expect: [{contains: hi}]}
"""


@pytest.mark.parametrize(
    "text", ["0", "0042", "no", "2.50", "2031-04-05", "true", "null", "1e3", "0x1F", "12:30", "~"]
)
def test_text_stays_as_written(cases, text):
    (case,) = cases(f"{{cases: [{{id: {text}, input: {text}, expect: [{{exact: {text}}}]}}]}}")
    assert (case.id, case.messages[0].content, case.checks[0].value) == (text, text, text)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("3", 3), ("-2.5", -2.5), ("true", True), ("null", None), ("'3'", "3")],
        *[(text, text) for text in ("007", "1.10", "no", "True", "1e3", "+1", "2024-01-05")],
        ("[S, 01, 2]", ["S", "01", 2]),
    ],
)
def test_a_variable_is_typed_only_where_it_prints_as_written(cases, text, value):
    (case,) = cases(f"{{prompt: x, expect: [exact: a], cases: [vars: {{v: {text}}}]}}")
    assert case.vars == {"v": value}
    assert type(case.vars["v"]) is type(value)


def test_free_form_data_and_numeric_keys_get_yaml_types(load):
    plan = load("""
        targets: {t:
          {provider: vllm, model: m, params: {temperature: 0.70, stop: no, n: 010}, timeout: 1.50}}
        suites:
          s: {cases: [{input: a, expect: [{number: 1.10, tolerance: 0.010}]}]}
    """)
    assert plan.targets["t"].params == {"temperature": 0.7, "stop": "no", "n": 10}
    assert plan.targets["t"].timeout == 1.5
    (check,) = plan.suites[0].cases[0].checks
    assert (check.value, check.options) == ("1.10", {"tolerance": 0.01})


def test_a_whole_number_may_have_a_point(load):
    plan = load(EVALFILE.replace("echo", "{provider: vllm, model: m, retries: 2.0}"))
    assert repr(plan.targets["t"].retries) == "2"


def test_a_byte_order_mark_and_crlf_change_nothing(load):
    clean = load(EVALFILE).suites[0]
    saved = load(b"\xef\xbb\xbf" + EVALFILE.replace("\n", "\r\n").encode()).suites[0]
    assert list(saved.cases) == list(clean.cases)
    assert clean.cases[0].messages[0].content == "One.\nTwo 雪.\n"


@pytest.mark.parametrize("encoding", ["utf-16", "shift-jis"])
def test_another_encoding_is_named(refused, encoding):
    assert "this file is not UTF-8" in refused(EVALFILE.encode(encoding))


def test_anchors_and_merge_keys_are_typed_where_they_are_used(load):
    plan = load("""
        x-limit: &limit 0.50
        x-base: &base {provider: vllm, model: m, retries: 1, timeout: *limit}
        targets:
          a: {<<: *base, retries: 2}
        suites:
          s: {cases: [{input: a, expect: [{exact: *limit}]}]}
    """)
    assert (plan.targets["a"].retries, plan.targets["a"].timeout) == (2, 0.5)
    assert plan.suites[0].cases[0].checks[0].value == "0.50"


def test_a_quoted_merge_key_is_an_ordinary_key(cases):
    (case,) = cases("{prompt: x, expect: [exact: a], cases: [vars: {'<<': shift}]}")
    assert case.vars == {"<<": "shift"}


@pytest.mark.parametrize(
    ("text", "hint"), [("```json\n{}\n```", "Markdown fence"), ("// Mine\n{}", "no comments")]
)
def test_a_slip_in_a_json_suite_file_is_named(project, refused, text, hint):
    project.write("s.json", text)
    assert hint in refused(suites=("s.json",), models=("echo",))


def test_a_json_suite_file_is_read_by_the_rules_of_json(project, load):
    text = "a\u2028b \U0001f600 \x85"
    suite = {"cases": [{"id": 7, "input": text, "expect": [{"contains": text}]}]}
    project.write("escaped.json", json.dumps(suite, indent="\t").encode())
    project.write("raw.json", json.dumps(suite, ensure_ascii=False).encode())
    for suite in load(suites=("escaped.json", "raw.json"), models=("echo",)).suites:
        assert (suite.cases[0].id, suite.cases[0].messages[0].content) == ("7", text)


def alias_bomb():
    levels = [f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30)]
    return "\n".join(["x-0: &a0 ha", *levels])


def alias_tower():
    return "\n".join(["x-0: &a0 ha", *(f"x-{n}: &a{n} [*a{n - 1}]" for n in range(1, 5000))])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        pytest.param("suites: " + "[" * 500_000, "nested more than 64", id="flow"),
        pytest.param("suites:\n" + "- " * 500_000, "nested more than 64", id="block"),
        pytest.param(alias_bomb(), "aliases repeat more than 1,000,000", id="bomb"),
        pytest.param(alias_tower(), "nested more than 64", id="tower"),
        pytest.param("x-a: &a [*a]", "no anchor &a is complete", id="loop"),
        pytest.param("suites: !!python/object/apply:os.getcwd []", "not supported", id="tag"),
        pytest.param("suites: {}\n---\nsuites: {}", "a second YAML document", id="documents"),
        pytest.param("", "this is not an evalfile", id="empty"),
    ],
)
def test_input_past_a_limit_is_refused(refused, text, said):
    assert said in refused(text.encode())


def test_an_oversized_file_is_refused_unread(project, refused):
    with project.evalfile("").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    assert "larger than 32 MB" in refused()


def test_deep_json_is_refused(project, refused):
    project.write("deep.json", b"[" * 200_000)
    assert "nested more than 64" in refused(suites=("deep.json",))
