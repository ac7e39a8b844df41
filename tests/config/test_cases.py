import json
import shutil

import pytest

from evalrun import config
from evalrun.core.plan import Selection

ASKING = "prompt: '{{ q }}', expect: [exact: a]"


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def said(case):
    return [(message.role, message.content) for message in case.messages]


def test_suite_templates_are_rendered_and_case_data_is_not(project, cases):
    project.write("prompt.txt", 'Town: {{ town }} {"k": 1}\n---\n{{ sizes }}\n')
    (case,) = cases("""{system: Be brief., prompt: {file: prompt.txt},
        expect: [contains: '{{ town }}'],
        cases: [{vars: {town: '{{ 2+2 }}', sizes: [S, M]}, expect: [exact: '{% if']}]}""")
    assert said(case) == [
        ("system", "Be brief."),
        ("user", 'Town: {{ 2+2 }} {"k": 1}\n---\n["S", "M"]'),
    ]
    assert [check.value for check in case.checks] == ["{{ 2+2 }}", "{% if"]


@pytest.mark.parametrize(
    ("prompt", "case", "asked"),
    [
        ("Say {{ input }}", "input: hi", ["Say hi"]),
        ("Say {{ q }}", "input: hi", ["hi"]),
        ("Say {{ q }}", "input: hi, vars: {q: ho}", ["Say ho"]),
        ("Translate.", "input: hi", ["Translate.", "hi"]),
        ("Say {{ q }}", "turns: [input: one, input: two]", ["one"]),
        ("Say {{ q }}", "input: {messages: [{role: user, content: hi}]}", ["hi"]),
    ],
)
def test_how_a_prompt_meets_a_cases_own_input(cases, prompt, case, asked):
    other = "{input: a, vars: {q: b}}"
    made, _ = cases(f"{{prompt: '{prompt}', expect: [exact: a], cases: [{{{case}}}, {other}]}}")
    assert [message.content for message in made.messages] == asked


def test_a_missing_variable_names_the_case_and_the_variable(refused_suite):
    error = refused_suite(f"{{{ASKING}, cases: [vars: {{q: 1}}, {{id: b, vars: {{Q: 1}}}}]}}")
    assert "case 'b' has no variable 'q'" in error
    assert "did you mean 'Q'?" in error


def test_a_blank_cell_cannot_make_a_check_that_always_passes(project, refused_suite):
    project.write("rows.csv", "q,want\na,b\nc,\n")
    error = refused_suite("{cases: rows.csv, prompt: '{{ q }}', expect: [contains: '{{ want }}']}")
    assert error.startswith("rows.csv:3: error: ")


def test_ids_survive_reordering_rewording_and_new_answers(project, load):
    evalfile = """
        targets: {t: {provider: recorded, output: "{{ answer }}"}}
        suites: {s: {cases: rows.csv, expect: [exact: a], PROMPT}}
    """
    for first, second in [("prompt: '{{ q }}'", "prompt: 'Q: {{ q }}'"), ("name: a", "name: b")]:
        project.write("rows.csv", "q,answer\none,1\ntwo,2\none,3\n")
        before = list(load(evalfile.replace("PROMPT", first)).suites[0].cases)
        project.write("rows.csv", "q,answer\ntwo,x\none,y\n")
        after = list(load(evalfile.replace("PROMPT", second)).suites[0].cases)
        assert [case.id for case in after] == [before[1].id, before[0].id]
        assert after[0].input_hash == before[1].input_hash
        assert before[2].id == f"{before[0].id}-2"


def test_equal_ids_name_both_places(project, refused_suite):
    project.write("rows.jsonl", jsonl({"id": "x", "q": "a"}, {"id": 7, "q": "a"}))
    error = refused_suite(f"{{{ASKING}, cases: [rows.jsonl, {{id: '7', vars: {{q: b}}}}]}}")
    assert error.startswith("evalfile.yaml:3:")
    assert "duplicate case id '7'" in error
    assert "the first is at rows.jsonl:2" in error


def test_hashes_follow_checks_code_and_judges_but_not_the_folder(project, tmp_path_factory, load):
    project.write("grade.py", "def ok(answer): return True")
    project.write("grade.js", "1")
    evalfile = """
        targets:
          t: {provider: python, function: "grade.py:ok"}
          u: {provider: exec, command: [node, grade.js]}
        judge: ollama:a
        suites:
          s:
            cases:
              - {input: a, expect: [python: "grade.py:ok"]}
              - {input: b, expect: [exec: [node, grade.js]]}
              - {input: c, expect: [not: {judge: Is rude.}]}
    """

    def hashes(plan):
        graded = [case.grading_hash for case in plan.suites[0].cases]
        return [
            *graded,
            *(t.fingerprint for t in plan.targets.values()),
            plan.suites[0].fingerprint,
        ]

    before = hashes(load(evalfile))
    copy = shutil.copytree(project.folder, tmp_path_factory.mktemp("other") / "copy")
    (copy / "evalfile.yaml").write_text("# Moved.\n" + (copy / "evalfile.yaml").read_text())
    assert hashes(config.load(copy / "evalfile.yaml", Selection())) == before
    project.write("grade.py", "def ok(answer): return False")
    project.write("grade.js", "2")
    assert not set(hashes(load(evalfile.replace("ollama:a", "ollama:b")))) & set(before)


def test_paths_are_relative_to_the_file_that_names_them(project, load, monkeypatch):
    project.evalfile("targets: {t: echo}\nsuites: {s: suites/s.yaml}")
    project.write("suites/s.yaml", f"{{{ASKING}, cases: more/*.yaml}}")
    project.write("suites/more/a.yaml", "- vars: {q: {file: q.txt}, picture: {file: p.png}}")
    project.write("suites/more/q.txt", "{{ kept }}")
    project.write("suites/more/p.png", b"PNG")
    monkeypatch.chdir(project.folder / "suites")
    (case,) = load().suites[0].cases
    assert case.vars == {"q": "{{ kept }}", "picture": "data:image/png;base64,UE5H"}


def test_a_missing_prompt_file_is_never_the_prompt(refused_suite):
    error = refused_suite("{prompt: {file: p.txt}, cases: [{input: a, expect: [exact: a]}]}")
    assert "there is no file p.txt" in error


def test_a_row_keeps_its_columns_and_may_carry_a_cases_keys(project, cases):
    row = {"id": 1, "tags": "a, b", "n": 2, "vars": {"q": "hi"}, "expect": [{"contains": 0}]}
    project.write("rows.jsonl", jsonl(row))
    (case,) = cases(f"{{{ASKING}, tags: all, cases: rows.jsonl}}")
    assert (case.id, case.tags) == ("1", ("all", "a", "b"))
    assert case.vars == {"id": 1, "tags": "a, b", "n": 2, "q": "hi"}
    assert [check.value for check in case.checks] == ["a", "0"]


def test_yaml_rows_may_be_flat(project, cases):
    project.write("rows.yaml", "- {q: 007, expected: Bond, expect: [contains: B]}")
    (case,) = cases("{prompt: '{{ q }}', expect: [exact: '{{ expected }}'], cases: rows.yaml}")
    assert case.vars == {"q": "007", "expected": "Bond"}
    assert [check.value for check in case.checks] == ["Bond", "B"]


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.yaml"])
@pytest.mark.parametrize(
    "keys",
    [
        {"expct": [{"contains": "a"}]},
        {"Expect": [{"contains": "a"}]},
        {"expected": [{"contains": "a"}]},
        {"expect": [{"contians": "a"}]},
        {"expect": "a"},
        {"assert": [{"type": "contains", "value": "a"}]},
        {"vars": {"q": "a", "expect": [{"contains": "a"}]}},
    ],
)
def test_checks_in_a_case_file_are_never_silently_dropped(project, refused_suite, name, keys):
    row = {"q": "a", **keys}
    project.write(name, jsonl(row if name.endswith("jsonl") else [row]))
    assert refused_suite(f"{{{ASKING}, cases: {name}}}").startswith(f"{name}:1")


@pytest.mark.parametrize(
    "keys",
    [
        {"expect": [{"python": "trap.py:f"}]},
        {"expect": [{"not": {"exec": ["true"]}}]},
        {"expect": [{"judge": {"file": "trap.py"}}]},
        {"expect": [{"json_schema": {"file": "trap.py"}}]},
        {"expect": [{"judge": "ok", "by": {"provider": "python", "function": "trap.py:f"}}]},
        {"input": {"messages": [{"role": "user", "content": {"file": "trap.py"}}]}},
        {"turns": [{"input": "a", "images": [{"file": "trap.png"}]}]},
    ],
)
def test_a_data_set_cannot_read_a_file_or_run_code(project, refused_suite, keys):
    project.write("trap.py", "open('sprung', 'w')\ndef f(answer): return True")
    project.write("rows.jsonl", jsonl({"q": "a", **keys}))
    assert "a row of a data set cannot" in refused_suite(f"{{{ASKING}, cases: rows.jsonl}}")
    assert not (project.folder / "sprung").exists()


def test_a_file_variable_in_a_data_set_is_mere_data(project, cases):
    project.write("private.txt", "private")
    named = {"file": "private.txt"}
    project.write("rows.jsonl", jsonl({"q": named}, {"vars": {"q": named}, "expect": []}))
    assert [case.vars["q"] for case in cases(f"{{{ASKING}, cases: rows.jsonl}}")] == [named] * 2


def test_a_large_suite_is_read_back_from_disk_in_any_order(project, load):
    project.write("rows.csv", "id,q\n" + "".join(f"c{n},{str(n) * 900}\n" for n in range(1500)))
    spooled = load(f"targets: {{t: echo}}\nsuites: {{s: {{{ASKING}, cases: rows.csv}}}}").suites[0]
    assert len(spooled.cases) == spooled.total == 1500
    for index in (1499, 0, 700):
        case = spooled.cases[index]
        assert (case.id, case.position, case.vars["q"]) == (f"c{index}", index, str(index) * 900)
    assert [case.id for case in spooled.cases[-2:]] == ["c1498", "c1499"]


def test_gsm8k_loads_as_it_stands(gsm8k):
    plan = config.load(gsm8k / "evalfile.yaml", Selection())
    assert (len(plan.targets), plan.suites[0].total) == (4, 1319)
    assert plan.suites[0].cases[0].checks[0].value == "18"


def test_a_totals_row_is_not_a_case(project, refused_suite):
    project.write("rows.csv", "id,q,price\na,Why?,3\nTotal,,3\n")
    error = refused_suite(f"{{{ASKING}, cases: rows.csv}}")
    assert error.startswith("rows.csv:3: error: case 'Total' asks nothing")


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("- &one {q: a}\n- {<<: *one, id: b}\n---\n", "rows.yaml"),
        ("cases: [q: a, q: a]", "rows.yaml"),
        ("about: x\ndata: {items: [q: a, q: a]}", "{file: rows.yaml, key: data.items}"),
    ],
)
def test_a_yaml_case_file_is_a_list_or_holds_one(project, cases, content, named):
    project.write("rows.yaml", content)
    assert [case.vars for case in cases(f"{{{ASKING}, cases: {named}}}")] == [{"q": "a"}] * 2


def test_a_row_whose_input_is_a_list_of_messages_is_a_conversation(project, cases):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    project.write("rows.jsonl", jsonl({"input": messages, "ideal": "Hello"}))
    (case,) = cases("{cases: rows.jsonl, expect: [exact: '{{ ideal }}']}")
    assert said(case) == [("system", "Be brief."), ("user", "Hi")]


@pytest.mark.parametrize(
    "written",
    ["prompt: prompts/v2.txt", "system: 'file://system'", "expect: [judge: rubric.md]"],
)
def test_a_bare_path_is_never_sent_as_text(refused_suite, written):
    error = refused_suite(f"{{{written}, cases: [{{input: a, expect: [exact: a]}}]}}")
    assert "to read the file, write {file: " in error


def test_a_prompt_that_no_case_would_be_asked_is_refused(project, refused_suite):
    project.write("rows.csv", "input,town\nWhere?,Oslo\n")
    error = refused_suite("{prompt: 'Is {{ twon }} big?', expect: [exact: a], cases: rows.csv}")
    assert "no case would be asked this prompt" in error


@pytest.mark.parametrize("kind", ["exact", "f1", "edit_distance"])
def test_a_reference_may_be_in_a_file(project, cases, kind):
    project.write("want.txt", "Go to {{ q }}\n")
    checks = f"expect: [{kind}: {{file: want.txt}}]"
    (case,) = cases(f"{{{checks}, cases: [{{input: a, vars: {{q: Oslo}}, {checks}}}]}}")
    assert [check.value for check in case.checks] == ["Go to Oslo", "Go to {{ q }}"]


def test_a_turn_may_be_plain_text(cases):
    short, long = (
        cases(f"{{cases: [turns: [{first}, {{input: b, expect: [exact: b]}}]]}}")[0]
        for first in ("007", "{input: 007}")
    )
    assert (short.id, short.turns[0]) == (long.id, long.turns[0])


def test_a_tool_may_be_in_openais_form(load):
    definition = {"name": "f", "description": "Does it.", "parameters": {"type": "object"}}
    suite = {"cases": [{"input": "a", "expect": [{"tool_called": "f"}]}]}
    ours, theirs = (
        load({"targets": {"t": "echo"}, "suites": {"s": suite | {"tools": [tool | {"result": 1}]}}})
        for tool in (definition, {"type": "function", "function": definition})
    )
    assert theirs.suites[0].tools == ours.suites[0].tools
