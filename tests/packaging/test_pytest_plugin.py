import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.support.project import Ran

APP = """
from pathlib import Path

def answer(question):
    with Path(__file__).with_name("calls.txt").open("a") as calls:
        calls.write(question + "\\n")
    if question == "crash":
        raise RuntimeError("the app is down")
    return question
"""
EVALFILE = """
targets:
  app: {provider: python, function: "app.py:answer", retries: 0}
suites:
  good: {cases: [{input: hello, tags: [greeting], expect: [{contains: hello}]}]}
  bad: {cases: [{id: window, input: two weeks, expect: [{contains: 30 days}]}]}
  down: {cases: [{input: crash, expect: [{contains: crash}]}]}
thresholds:
  - {suite: good, min_pass_rate: 50%}
  - {suite: good, min_pass_rate: 100%}
  - {suite: good, tag: greeting, min_score: 1}
"""
OUTCOMES = {
    "good.app.min_pass_rate": "passed",
    "good.app.min_pass_rate #2": "passed",
    "good.app.min_score (tag greeting)": "passed",
    "bad.app.min_pass_rate (default)": "failure",
    "down.app.min_pass_rate (default)": "error",
}


@pytest.fixture
def gated(project):
    project.write("app.py", APP)
    project.evalfile(EVALFILE)
    return project


def run_pytest(project, *arguments):
    """Other packages' plugins stay out, as they would only slow this down."""
    plugins = ["-p", "evalrun", *(["-p", "xdist"] if "-n" in arguments else [])]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *plugins, "--junitxml=out.xml", *arguments],
        cwd=project.folder,
        env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    assert "INTERNALERROR" not in done.stdout
    return Ran(done.returncode, done.stdout, done.stderr)


def outcomes(project):
    tests = ElementTree.parse(project.folder / "out.xml").iter("testcase")
    return {
        f"{test.get('classname')}.{test.get('name')}".rpartition(".yaml.")[2]: (
            test[0].tag if len(test) else "passed"
        )
        for test in tests
    }


def calls(project):
    log = project.folder / "calls.txt"
    return sorted(log.read_text().splitlines()) if log.exists() else []


@pytest.mark.parametrize("workers", [[], ["-n", "2"]], ids=["one-process", "xdist"])
def test_each_gate_is_a_test_and_each_case_is_asked_once(gated, workers):
    ran = run_pytest(gated, "--evalrun", *workers)
    assert ran.code == 1
    assert outcomes(gated) == OUTCOMES
    assert calls(gated) == ["crash", "hello", "two weeks"]
    assert "the app is down" in ran.out


def test_the_last_failures_are_all_that_is_paid_for_again(gated):
    run_pytest(gated, "--evalrun")
    run_pytest(gated, "--evalrun", "--last-failed")
    assert sorted(outcomes(gated).values()) == ["error", "failure"]
    assert calls(gated) == ["crash", "crash", "hello", "two weeks", "two weeks"]


def test_a_failed_gate_shows_what_check_shows(gated):
    ran = run_pytest(gated, "evalfile.yaml::bad::app", "--evalrun")
    failure = gated.run("check", "--run", "latest").out.partition("\n\n")[0]
    assert "expected: text containing '30 days'" in failure
    assert failure in ran.out
    assert calls(gated) == ["two weeks"]


@pytest.mark.parametrize("selection", [["--collect-only"], ["-m", "not evalrun"]])
def test_nothing_runs_unless_a_gate_is_selected(gated, selection):
    assert "collected 5 items" in run_pytest(gated, "--evalrun", *selection).out
    assert calls(gated) == []
    assert not (gated.folder / ".evalrun").exists()


def test_other_runs_collect_and_import_nothing(gated):
    gated.write(
        "test_other.py",
        """
        import sys

        def test_modules():
            assert {name for name in sys.modules if name.startswith(("evalrun", "msgspec"))} == {
                "evalrun", "evalrun.core", "evalrun.core.version", "evalrun.pytest_plugin"
            }
        """,
    )
    assert run_pytest(gated).code == 0
    assert outcomes(gated) == {"test_other.test_modules": "passed"}


def test_the_ini_file_can_opt_in_and_a_baseline_sets_the_gates(project):
    project.write("pytest.ini", "[pytest]\nevalrun = true\nevalrun_files = *.eval.yaml")
    project.write("app.py", APP)
    project.write(
        "shop.eval.yaml",
        """
        targets: {app: {provider: python, function: "app.py:answer"}}
        baseline: baseline.json
        suites: {s: {cases: [{input: hello, expect: [{contains: hello}]}]}}
        """,
    )
    assert project.run("baseline", "save", "-f", "shop.eval.yaml").code == 0
    project.write("app.py", "def answer(question): return 'goodbye'")
    assert "REGRESSED" in run_pytest(project).out
    assert outcomes(project) == {
        "s.app.max_regressions (default)": "failure",
        "s.app.max_drop (default)": "failure",
    }


def test_a_gate_can_fail_beside_a_matrix(project):
    targets = {"plain": "echo", "grid": {"provider": "echo", "matrix": {"system": ["a", "b"]}}}
    cases = [{"input": "hi", "expect": [{"exact": "bye"}]}]
    project.evalfile({"targets": targets, "suites": {"s": {"cases": cases}}})
    run_pytest(project, "--evalrun")
    assert list(outcomes(project).values()) == ["failure"] * 3


def test_a_wrong_evalfile_is_a_collection_error(gated):
    gated.evalfile(EVALFILE.replace("{contains: hello}", "{contians: hello}"))
    ran = run_pytest(gated, "--evalrun")
    assert ran.code == pytest.ExitCode.INTERRUPTED
    assert gated.run("validate").err in ran.out
    assert calls(gated) == []


@pytest.mark.parametrize("workers", [[], ["-n", "1"]], ids=["one-process", "xdist"])
def test_an_evalfile_outside_the_test_paths_is_not_passed_over(gated, workers):
    gated.write("tests/test_other.py", "def test_other(): assert True")
    ran = run_pytest(gated, "--evalrun", "tests", *workers)
    assert ran.code in (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.TESTS_FAILED)
    assert "no evalfile was found in tests" in ran.out


def test_a_missing_key_is_an_error_only_once_the_gate_runs(project, serve):
    project.evalfile(f"""
        targets:
          m: {{provider: openai, model: m, base_url: "{serve().url}", api_key_env: SHOP_KEY}}
        suites: {{s: {{cases: [{{input: hello, expect: [{{contains: hello}}]}}]}}}}
    """)
    assert "SHOP_KEY" in run_pytest(project, "--evalrun").out
    assert outcomes(project) == {"s.m.min_pass_rate (default)": "error"}


def test_a_run_that_dies_is_not_paid_for_again(gated):
    gated.write(
        "app.py", APP.replace("return question", "import os; os.kill(os.getppid(), 9); os._exit(0)")
    )
    assert "before it reached a verdict" in run_pytest(gated, "--evalrun", "-k", "good").out
    assert list(outcomes(gated).values()) == ["error"] * 3
    assert calls(gated) == ["hello"]


def test_evalfiles_see_fixtures_but_not_each_other(project):
    project.write(
        "conftest.py",
        """
        import pytest

        @pytest.fixture(autouse=True)
        def service(monkeypatch):
            monkeypatch.setenv("SERVICE", "up")
        """,
    )
    for name in ("a", "b"):
        project.write(f"{name}/.env", f"WHO={name}")
        project.write(f"{name}/helper.py", f"NAME = '{name}'")
        project.write(
            f"{name}/app.py",
            """
            import os, helper
            def answer(question): return helper.NAME + os.environ["WHO"] + os.environ["SERVICE"]
            """,
        )
        project.write(
            f"{name}/evalfile.yaml",
            f"""
            targets: {{app: {{provider: python, function: "app.py:answer"}}}}
            suites: {{s: {{cases: [{{input: who, expect: [{{exact: {name}{name}up}}]}}]}}}}
            """,
        )
    assert "2 passed" in run_pytest(project, "--evalrun").out


def test_check_answer_gives_the_result_of_a_pass(check_answer):
    result = check_answer("It takes 30 days.", {"contains": "days"}, {"number": 30})
    assert [check.status for check in result.checks] == ["pass", "pass"]


def test_check_answer_shows_both_sides_of_a_failure(check_answer):
    with pytest.raises(AssertionError, match=r"(?s)How long\?.*'30 days'.*'two weeks'"):
        check_answer("two weeks", {"contains": "30 days"}, input="How long?")


@pytest.mark.parametrize(
    ("checks", "message"),
    [
        ([], "has no check"),
        ([{"contians": "x"}], "did you mean 'contains'"),
        ([{"python": lambda answer: 1 / 0}], "no grade: .*ZeroDivisionError"),
        ([{"judge": "Is polite."}], "judge"),
    ],
)
def test_check_answer_without_a_grade_is_no_assertion_error(check_answer, checks, message):
    with pytest.raises(pytest.fail.Exception, match=message):
        check_answer("x", *checks)
