import json

import pytest

import evalrun
from evalrun import config, workers
from evalrun.core.errors import UsageError


def theirs(expected, **keys):
    messages = [{"role": "user", "content": " Hi \n"}]
    case = {"id": "c", "name": "C", "model": "m", "input": {"messages": messages}}
    return {"name": "Theirs", "cases": [{**case, "expected": expected, **keys}]}


def fields(document, trusted=False):
    with pytest.raises(UsageError) as raised:
        config.validate_suite(document, trusted=trusted)
    return [str(mistake.place) for mistake in raised.value.mistakes]


@pytest.mark.parametrize(
    ("strategy", "options"),
    [
        ("exact", {"trim": False}),
        ("contains", {"ignore_typography": False}),
        ("regex", {"flavor": "javascript", "dotall": True}),
    ],
)
def test_an_omniroute_suite_loads_as_omniroute_saves_it(project, load, strategy, options):
    suite = theirs({"strategy": strategy, "value": " {{a}} "}, temperature=0, sortOrder=1)
    project.write("theirs.json", {**suite, "id": "saved", "description": None, "caseCount": 1})
    plan = load(suites=("theirs.json",))
    (case,) = plan.suites[0].cases
    assert (plan.suites[0].name, plan.suites[0].title) == ("saved", "Theirs")
    assert [(c.kind, c.value, c.options) for c in case.checks] == [(strategy, "{{a}}", options)]
    assert (case.messages[0].content, case.model, case.trim_reply) == ("Hi", "m", True)
    assert case.params == {"max_tokens": 512}
    assert [(t.name, t.provider, t.model) for t in plan.targets.values()] == [
        ("suite-default", "openai", "")
    ]


def test_with_neither_target_nor_model_there_is_nothing_to_run(project, refused):
    project.write("theirs.json", theirs({"strategy": "exact", "value": "a"}, model=None))
    assert "pass --model" in refused(suites=("theirs.json",))


@pytest.mark.parametrize(
    ("pattern", "fits"),
    [
        ("a" * 512, True),
        ("a" * 513, False),
        ("a" * 511 + "/", False),
        ("a" * 509 + "[/]", True),
        ("a" * 511 + "\U0001f600", False),
        ("(a", False),
    ],
    ids=range(6),
)
def test_a_pattern_that_omniroute_would_refuse_is_a_mistake(pattern, fits):
    suite = theirs({"strategy": "regex", "value": pattern})
    if fits:
        assert (
            config.validate_suite(suite, trusted=False)["cases"][0]["expected"]["value"] == pattern
        )
    else:
        assert fields(suite) == ["cases.0.expected.value"]


def test_mistakes_name_their_fields():
    assert fields({"name": "a"}) == ["cases"]
    assert fields(theirs({"strategy": "custom", "value": "a"}, name=5)) == [
        "cases.0.name",
        "cases.0.expected.strategy",
    ]


CASE = {"input": "a", "expect": [{"exact": "a"}]}


@pytest.mark.parametrize(
    ("keys", "field"),
    [
        ({"cases": "trap.csv"}, "cases"),
        ({"cases": [{"file": "trap.csv"}]}, "cases.0"),
        ({"cases": [{**CASE, "vars": {"a": {"file": "trap.py"}}}]}, "cases.0.vars.a.file"),
        ({"prompt": {"file": "trap.py"}}, "prompt.file"),
        ({"system": {"python": "trap.py:f"}}, "system.python"),
        ({"prompt": "{{ input.upper() }}"}, "prompt"),
        ({"prompt": "{{{ input }}"}, "prompt"),
        ({"expect": [{"contains": "{% if 1 %}a{% endif %}"}]}, "expect.0.contains"),
        ({"expect": [{"any": [{"python": "trap.py:f"}]}]}, "expect.0.any.0.python"),
        ({"expect": [{"exec": ["true"]}]}, "expect.0.exec"),
        ({"expect": [{"judge": "a", "by": "ollama:${HOME}"}]}, "expect.0.by"),
        ({"tools": [{"name": "t", "function": "trap.py:f"}]}, "tools.0.function"),
        ({"targets": ["a"]}, "targets"),
        (
            {"cases": [{"turns": [{**CASE, "images": ["http://127.0.0.1:1/a.png"]}]}]},
            "cases.0.turns.0.images.0",
        ),
    ],
)
def test_a_posted_suite_reaches_nothing(project, monkeypatch, keys, field):
    monkeypatch.chdir(project.folder)
    project.write("trap.py", "open('sprung', 'w')\ndef f(answer): return True")
    assert fields({"cases": [CASE], **keys}) == [field]
    assert not (project.folder / "sprung").exists()


def test_a_custom_strategy_gets_the_output_and_the_case(load):
    suite = theirs({"strategy": "custom", "fn": lambda output, case: output.count(case["name"])})
    stored = {"mine": config.validate_suite(suite, trusted=True)}
    (check,) = load(suites=("mine",), stored=stored).suites[0].cases[0].checks
    verdicts = [workers.current().call_now(check.value, text) for text in ("CC", "x")]
    assert verdicts == [True, False]


def test_a_suite_file_becomes_self_contained_and_loads_the_same(project, load):
    project.write("own/prompt.txt", "Q: {{ q }}\n")
    project.write("own/rows.jsonl", '{"q": {"file": "prompt.txt"}, "tags": "a,b"}\n{"q": "007"}\n')
    path = project.write(
        "own/mine.yaml",
        """
        prompt: {file: prompt.txt}
        expect: [{number: 1.10, tolerance: 0.5}, {contains: "{{ q }}"}]
        cases: [rows.jsonl, {vars: {q: 2.50}, pass_score: 50%}]
        """,
    )
    direct = load(suites=(str(path),), models=("echo",)).suites[0]
    document = json.loads(json.dumps(config.read_suite_file(path)))
    for file in path.parent.iterdir():
        file.unlink()
    again = load(suites=("mine",), models=("echo",), stored={document["id"]: document}).suites[0]
    assert (len(again.cases), again.fingerprint) == (3, direct.fingerprint)


def test_checks_and_cases_compile_on_their_own():
    written = [{"contains": "{{ a }}"}, {"judge": "Is kind."}, {"python": bool}]
    specs = config.compile_checks(written, judge="ollama:m")
    assert (specs[0].value, specs[1].judges) == ("{{ a }}", ("ollama:m",))
    case, _ = config.compile_case({"expected": {"strategy": "exact", "value": " a"}, "x": 1})
    assert case.checks[0].value == " a"


def test_the_judge_is_the_one_named_else_the_evalfiles(project):
    evalfile = project.evalfile("judge: ollama:own\nsuites: {s: builtin:golden-set}")
    assert config.load_judge(evalfile, None).model == "own"
    assert config.load_judge(evalfile, "ollama:other").model == "other"
    with pytest.raises(UsageError, match="no judge is configured"):
        config.load_judge(None, None)


def test_a_custom_strategy_may_leave_out_the_case_and_a_graded_case_its_input():
    case = {"input": {}, "expected": {"strategy": "custom", "fn": lambda output: output == "a"}}
    assert [evalrun.evaluate_case(case, text).status for text in "ab"] == ["pass", "fail"]


@pytest.mark.parametrize(("calls", "status"), [(1, "fail"), (2, "pass"), (3, "pass")])
def test_a_call_that_is_expected_twice_must_be_made_twice(calls, status):
    case = {"expect": [{"tool_called": "lookup"}, {"tool_called": "lookup"}]}
    assert evalrun.evaluate_case(case, {"tool_calls": ["lookup"] * calls}).status == status
