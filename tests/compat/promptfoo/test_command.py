import pytest
import yaml

import evalrun
from evalrun.compat.promptfoo.project import import_promptfoo
from tests.compat.promptfoo import comparing
from tests.config.conftest import load  # noqa: F401
from tests.support.node import needs_node

SMALL = """
prompts: ["{{q}}"]
providers: [echo]
tests:
  - vars: {q: 雪}
    assert: [{type: python, value: "output == '雪'"}]
"""


def test_import_then_check_passes(project):
    project.write("promptfooconfig.yaml", SMALL)
    ran = project.run("import", "promptfoo", env={"LC_ALL": "C", "PYTHONUTF8": "0"})
    assert (ran.code, ran.out) == (
        0,
        "Wrote evalfile.yaml, evalfile_adapter.py: 1 case, 1 suite, 1 target.\n"
        "Next: evalrun check --dry-run\n",
    )
    assert project.run("check").code == 0


@pytest.mark.parametrize("name", ["evalfile.yaml", "evalfile_adapter.py"])
def test_a_file_is_replaced_only_with_force(project, name):
    project.write("promptfooconfig.yaml", SMALL)
    mine = project.write(name, "mine")
    ran = project.run("import", "promptfoo")
    assert (ran.code, mine.read_text()) == (2, "mine")
    assert f"{name} exists already" in ran.err
    assert len(list(project.folder.iterdir())) == 2
    assert project.run("import", "promptfoo", "--force").code == 0
    assert mine.read_text("utf-8") != "mine"


def test_force_never_replaces_the_project_itself(project):
    config = project.write("promptfooconfig.yaml", SMALL)
    before = config.read_bytes()
    ran = project.run("import", "promptfoo", "-o", config, "--force")
    assert (ran.code, config.read_bytes()) == (2, before)


def test_what_is_not_carried_is_listed_and_never_green(project):
    project.write(
        "promptfooconfig.yaml",
        """
        prompts: [a]
        providers: [echo]
        tests:
          - threshold: 0
            assert:
              - {type: contains, value: a}
              - {type: ruby, value: output.length > 0, weight: 0}
          - description: bare
          - assert: [{type: ruby, value: "false"}]
          - assert: [{type: contains, value: a}]
        """,
    )
    ran = project.run("import", "promptfoo")
    assert ran.code == 0
    assert ran.out.splitlines()[:2] == [
        "promptfooconfig.yaml:7:9: todo: a ruby assertion (2 places)",
        "promptfooconfig.yaml:8:5: note: a test with no assertion gets the check `answered`, which"
        " any text passes",
    ]
    assert project.json("check", "--dry-run")["results"] == 4
    assert project.run("check").code == 3
    statuses = [result["status"] for result in project.json("results", "latest")]
    assert statuses == ["error", "pass", "error", "pass"]


def test_import_runs_none_of_the_code_that_it_can_call_later(project):
    project.write("code.py", "open('ran', 'w').close()")
    project.write("code.js", "require('fs').writeFileSync('ran', '')")
    project.write(
        "promptfooconfig.yaml",
        """
        prompts: ["file://code.py:prompt", file://code.js]
        providers: [file://code.py, file://code.js, "exec: python code.py"]
        tests:
          - vars: {q: file://code.py}
            options: {transform: file://code.py}
            assert: [{type: python, value: file://code.py}, {type: javascript, value: file://code.js}]
        """,
    )
    assert project.run("import", "promptfoo").code == 0
    assert not (project.folder / "ran").exists()


@needs_node
def test_an_assertion_that_exits_or_hangs_is_an_error_of_its_own_case(project):
    codes = ["true", "process.exit(0)", "true", "(() => { while (true); })()", "true"]
    tests = [{"vars": {"out": "a"}, "assert": [{"type": "javascript", "value": c}]} for c in codes]
    comparing.write_assertions(
        project.folder, [t | {"description": str(n)} for n, t in enumerate(tests)]
    )
    path = next(iter(import_promptfoo(project.folder, project.folder).files))
    evalfile = yaml.safe_load(path.read_text("utf-8"))
    evalfile["suites"]["main"]["cases"][3]["expect"][0]["timeout"] = "1s"
    project.evalfile(evalfile)
    evalrun.run(project.folder)
    statuses = [result.status for result in evalrun.results("latest", evalfile=project.folder)]
    assert statuses == ["pass", "error", "pass", "error", "pass"]


@needs_node
def test_javascript_that_makes_a_config_or_tests_may_fail(project):
    project.write("tests.js", "throw new Error('no database')")
    project.write("promptfooconfig.js", "module.exports = {providers: ['echo'], tests: 'tests.js'}")
    assert (
        "tests.js gave no tests (it raised Error: no database"
        in project.run("import", "promptfoo").out
    )
    ran = project.run("import", "promptfoo", "tests.js", "--force")
    assert (ran.code, "no database (tests.js:1)" in ran.err) == (2, True)


@pytest.mark.parametrize("file", ["bot.py", pytest.param("bot.js", marks=needs_node)])
def test_a_provider_that_reads_its_tests_metadata_gets_it(project, file):
    project.write("bot.py", "def call_api(p, o, c): return {'output': c['test']['metadata']['a']}")
    project.write("bot.js", "module.exports = (p, { test }) => ({ output: test.metadata.a })")
    tests = [{"metadata": {"a": "b"}, "assert": [{"type": "equals", "value": "b"}]}]
    config = {"prompts": ["Hi"], "providers": [f"file://{file}"], "tests": tests}
    project.write("promptfooconfig.json", config)
    import_promptfoo(project.folder, project.folder)
    assert evalrun.check(project.folder).exit_code == 0


def test_code_gets_a_key_that_was_left_out_from_the_environment(project):
    project.write("ask.py", "import json, sys\nprint(json.loads(sys.argv[1])['vars']['q'])")
    project.write(
        "bot.py", "def call_api(p, o, c): return {'output': p + o['config']['token'][:2]}"
    )
    project.write(
        "promptfooconfig.yaml",
        """
        prompts: [file://ask.py]
        providers: [{id: file://bot.py, config: {token: first-secret}}]
        tests:
          - vars: {q: a}
            assert:
              - type: python
                value: output + context["config"]["apiKey"][:2] == "afise"
                config: {apiKey: second-secret}
        """,
    )
    said = project.run("import", "promptfoo").out
    assert "put it in BOT_TOKEN" in said
    assert "put it in CHECK_APIKEY" in said
    assert project.run("check").code == 3
    keys = {"BOT_TOKEN": "first-secret", "CHECK_APIKEY": "second-secret"}
    assert project.run("check", env=keys).code == 0


@pytest.mark.parametrize(
    ("output", "assertion", "status"),
    [
        ("{a: 1}", {"type": "contains-json"}, "fail"),
        ("😀", {"type": "levenshtein", "value": "a", "threshold": 1}, "pass"),
        ("a", {"type": "python", "value": "7"}, "pass"),
        ("a", {"type": "python", "value": "file://broken.py"}, "error"),
    ],
)
def test_differences_that_are_kept_on_purpose(project, output, assertion, status):
    project.write("broken.py", "import not_installed")
    comparing.write_assertions(project.folder, [{"vars": {"out": output}, "assert": [assertion]}])
    import_promptfoo(project.folder, project.folder)
    evalrun.run(project.folder)
    (result,) = evalrun.results("latest", evalfile=project.folder)
    assert result.status == status


def test_a_test_with_no_assertion_needs_an_answer(project):
    tests = [{"vars": {"q": "a"}}, {"vars": {"q": "b"}, "providerOutput": " "}]
    project.write(
        "promptfooconfig.yaml", {"prompts": ["{{q}}"], "providers": ["echo"], "tests": tests}
    )
    assert "todo" not in project.run("import", "promptfoo").out
    assert project.run("check").code == 1
    assert sorted(result["status"] for result in project.json("results")) == ["fail", "pass"]


@needs_node
def test_an_edit_to_a_file_that_only_the_adapter_loads_is_seen(project, load):  # noqa: F811
    sources = {
        "app.js": "module.exports = async () => ({ output: 'a' })",
        "check.js": "module.exports = (output) => require('./rule.js')(output)",
        "rule.js": "module.exports = (output) => output === 'a'",
        "check.py": "get_assert = lambda output, context: output == 'a'",
        "judge.js": "module.exports = async () => ({ output: '{}' })",
        "step.js": "module.exports = (output) => output",
    }
    assertions = [
        {"type": "javascript", "value": "file://check.js"},
        {"type": "python", "value": "file://check.py"},
        {"type": "equals", "value": "a", "transform": "file://step.js"},
        {"type": "llm-rubric", "value": "Kind", "provider": "file://judge.js"},
    ]
    tests = [{"vars": {"q": n}, "assert": [each]} for n, each in enumerate(assertions)]
    config = {"prompts": ["{{q}}"], "providers": ["file://app.js"], "tests": tests}
    for name, content in {**sources, "promptfooconfig.yaml": config}.items():
        project.write(name, content)
    assert project.run("import", "promptfoo").code == 0

    def hashes():
        (suite,) = load().suites
        return [case.grading_hash for case in suite.cases]

    edits = {"app.js": [], "rule.js": [0], "check.py": [1], "step.js": [2], "judge.js": [3]}
    for name, changed in edits.items():
        before = hashes()
        project.write(name, sources[name] + "\n\n")
        assert [n for n, now in enumerate(hashes()) if now != before[n]] == changed
