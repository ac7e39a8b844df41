"""`--run` on a run that the evalfile has moved on from, and what a saved baseline keeps."""

import subprocess
import sys
from pathlib import Path

import pytest

import evalrun
from evalrun.store import baseline_file
from tests.support.evalfiles import model, questions
from tests.support.project import COMMAND
from tests.support.server import Reply

CHANGES = {
    "a case": lambda file: file["suites"]["s"]["cases"].append({"id": "new", "input": "x"}),
    "a case less": lambda file: file["suites"]["s"]["cases"].pop(),
    "an input": lambda file: file["suites"]["s"]["cases"][0].update(input="x"),
    "a tag": lambda file: file["suites"]["s"]["cases"][0].update(tags=["policy"]),
    "a check": lambda file: file["suites"]["s"].update(expect=[{"contains": "x"}]),
    "repeats": lambda file: file["suites"]["s"].update(repeats=3),
    "a suite": lambda file: file["suites"].update(more=file["suites"]["s"]),
    "a target": lambda file: file["targets"].update(more="echo"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_run_that_is_not_of_todays_cases_and_checks_is_not_gated(project, change):
    project.evalfile(evalfile := questions(3, "echo"))
    project.run("run")
    CHANGES[change](evalfile)
    project.evalfile(evalfile)
    ran = project.run("check", "--run", "latest")
    assert ran.code == 2
    assert ("evalrun regrade" in ran.err) == (change in ("a case less", "a tag", "a check"))


@pytest.mark.parametrize(
    ("change", "code"),
    [("a case", 3), ("a tag", 0), ("a check", 1), ("a suite", 2), ("a target", 2)],
)
def test_a_regrade_does_not_cover_what_was_never_asked(project, change, code):
    project.evalfile(evalfile := questions(3, "echo"))
    project.run("run")
    CHANGES[change](evalfile)
    project.evalfile(evalfile)
    project.run("regrade", "latest")
    assert project.run("check", "--run", "latest").code == code


def test_one_target_of_a_run_can_be_gated_and_regraded(project):
    project.evalfile(questions(3, "echo") | {"targets": {"a": "echo", "b": "echo"}})
    project.run("run")
    assert project.run("check", "--run", "latest@b").code == 0
    project.run("regrade", "latest@b")
    assert project.run("check", "--run", "latest").code == 0


def test_a_run_is_gated_where_its_judges_address_is_not_set(project, serve):
    judge = serve(lambda call: '{"reason": "", "pass": true}')
    evalfile = questions(2, "echo", judge=model(judge, base_url="${JUDGE_URL}"))
    evalfile["suites"]["s"]["expect"] = [{"judge": "Is polite."}]
    project.evalfile(evalfile)
    project.run("run", env={"JUDGE_URL": judge.url})
    assert project.run("check", "--run", "latest").code == 0
    evalfile["judge"]["model"] = "stricter"
    project.evalfile(evalfile)
    assert project.run("check", "--run", "latest").code == 2


def test_the_answers_of_an_older_target_are_not_gated(project, serve):
    server = serve()
    project.evalfile(questions(2, model(server)))
    project.run("run")
    project.evalfile(questions(2, model(server, model="newer")))
    ran = project.run("check", "--run", "latest")
    assert (ran.code, "target 't' have changed" in ran.err) == (2, True)


@pytest.mark.parametrize("regraded", [False, True])
@pytest.mark.parametrize("edit", ["prompt", "params", "a case's model"])
def test_the_answers_to_an_older_prompt_are_not_gated(project, edit, regraded):
    evalfile = questions(2, "echo")
    (suite := evalfile["suites"]["s"])["system"] = "Be kind."
    project.evalfile(evalfile)
    evalrun.run(project.folder)
    edited = suite["cases"][0] if edit == "a case's model" else suite
    edits = {"prompt": {"system": "Be curt."}, "params": {"params": {"seed": 1}}}
    edited.update(edits.get(edit, {"model": "other"}))
    project.evalfile(evalfile)
    if regraded:
        project.run("regrade", "latest")
    with pytest.raises(evalrun.UsageError, match="parameters of suite 's' have changed"):
        evalrun.check(project.folder, run="latest")


@pytest.mark.parametrize("command", [["check"], ["baseline", "save"]])
def test_a_dry_run_of_a_stored_run_is_refused(project, command):
    project.evalfile(questions(2, "echo", check="x"))
    project.run("run")
    assert project.run(*command, "--run", "latest", "--dry-run").code == 2


@pytest.mark.parametrize(("prompt", "code", "calls"), [("{{ input }}", 0, 32), ("q?", 2, 2)])
def test_a_regraded_run_is_asked_again_if_its_prompt_stands(project, serve, prompt, code, calls):
    server = serve()
    project.evalfile(questions(2, model(server), check="x"))
    project.run("run")
    evalfile = questions(2, model(server))
    evalfile["suites"]["s"]["prompt"] = prompt.replace("?", "? {{ input }}")
    project.evalfile(evalfile)
    project.run("regrade", "latest")
    assert project.run("baseline", "save", "--run", "latest").code == code
    assert len(server.calls) == calls


def test_saving_everything_drops_what_the_evalfile_no_longer_has(project):
    def saved(*arguments):
        assert project.run("baseline", "save", *arguments).code == 0
        return baseline_file.read(project.folder / "evalrun.baseline.json").targets

    evalfile = questions(2, "echo")
    suite = evalfile["suites"]["s"]
    project.evalfile({"targets": {"old": "echo"}, "suites": {"s": suite, "gone": suite}})
    saved()
    project.evalfile(evalfile)
    assert saved("s") == {"gone": ["old"], "s": ["t"]}
    assert saved() == {"s": ["t"]}


def test_an_early_stop_with_every_result_in_is_a_whole_run(project, serve):
    project.evalfile(questions(4, model(serve(), concurrency=8), check="x"))
    report = project.json("check", "--early-stop")
    assert (report["verdict"], report["scores"][0]["failed"]) == ("fail", 4)
    assert report["run"]["status"] == "completed"


def test_calls_that_failed_are_counted(project, serve):
    server = serve(lambda call: Reply(status=500) if call.prompt == "q0" else "q")
    project.evalfile(questions(3, model(server)))
    project.run("run")
    assert project.json("list")[0]["calls"] == len(server.calls) == 3


def test_an_answer_that_leaked_a_key_does_not_pass_once_the_store_has_masked_it(project, serve):
    key = "sk-0123456789abcdefghij"
    evalfile = questions(1, model(serve(lambda call: key)))
    evalfile["suites"]["s"]["expect"] = [{"not": {"contains": "sk-"}}]
    project.evalfile(evalfile)
    assert project.run("check", env={"OPENAI_API_KEY": key}).code == 1
    assert project.run("regrade", "latest").code == 3


def test_a_run_that_skipped_a_suite_with_its_target_can_be_used_everywhere(project):
    evalfile = questions(2, "echo", baseline="base.json")
    evalfile["targets"]["u"] = "echo"
    evalfile["suites"] = {name: evalfile["suites"]["s"] | {"targets": [name]} for name in "tu"}
    project.evalfile(evalfile)
    project.run("baseline", "save")
    files = ["--html=page.html", "--junit=junit.xml", "--markdown=report.md"]
    for command in (
        ["check", "t", *files],
        ["check", "--run", "latest", *files],
        ["baseline", "save", "--run", "latest"],
        ["regrade", "latest", *files],
        ["check", "--run", "latest"],
        ["results", "--detail"],
        ["diff", "--exit-code"],
        ["export", "-o", "run.jsonl"],
        ["merge", "run.jsonl"],
    ):
        ran = project.run(*command)
        assert ran.code == 0, (command, ran.err)


def test_graded_outputs_can_be_gated_and_regraded_without_their_file(project):
    project.evalfile(questions(2, "echo"))
    answers = project.write("answers.json", {"q0": "q", "q1": "x"})
    project.run("run", "--outputs", answers)
    answers.unlink()
    assert project.run("check", "--run", "latest").code == 1
    project.evalfile(questions(2, "echo", check="x"))
    assert project.json("regrade", "latest")["scores"][0]["passed"] == 1


@pytest.mark.parametrize("flag", ["--baseline", "--run", "--resume"])
def test_an_empty_ref_as_from_an_unset_variable_is_refused(project, flag):
    project.evalfile(questions(2, "echo"))
    assert project.run("check", flag, "").code == 2


def test_a_count_beyond_all_use_is_a_mistake_and_no_bug(project):
    assert project.run("list", "--limit", 10**20).code == 2


@pytest.mark.skipif(sys.platform != "linux", reason="it writes to /dev/full")
def test_a_mistake_is_no_failed_gate_when_the_logs_disk_is_full(project):
    with Path("/dev/full").open("w") as full:
        ran = subprocess.run([COMMAND, "check"], cwd=project.folder, stderr=full)
    assert ran.returncode not in (0, 1)
