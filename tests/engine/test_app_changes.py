"""No old answer of the user's own app passes for a new one, and what is written is no change."""

import shutil
import signal
import sys

import pytest

import evalrun
from evalrun.core.errors import UsageError
from evalrun.engine import app_files
from tests.support.evalfiles import model, questions
from tests.support.project import Project, finish, wait_until

# It finds its prompt in a way that no reading of its imports would reveal, and keeps a log.
BOT = """
    import pathlib
    here = pathlib.Path(__file__).parent

    def answer(text):
        with (here / "calls.txt").open("a") as log:
            log.write("call\\n")
        return text + (here / "prompt.txt").read_text()

    if __name__ == "__main__":
        print(answer(input()))
"""
TARGETS = {
    "python": {"provider": "python", "function": "bot.py:answer"},
    "exec": {"provider": "exec", "command": [sys.executable, "-S", "-m", "bot"]},
}


def app(project, kind="python", *, suite=(), **settings):
    project.write("bot.py", BOT)
    project.write("prompt.txt", "right")
    project.write("calls.txt", "start\n")
    evalfile = questions(2, TARGETS[kind] | settings, check="right")
    evalfile["suites"]["s"].update(suite)
    project.evalfile(evalfile)
    return evalfile


def calls(project):
    return (project.folder / "calls.txt").read_text().count("call")


def verdict(project, **options):
    """In this process, which is quicker. A refusal gives its message."""
    try:
        return evalrun.check(project.folder, **options).verdict
    except UsageError as error:
        return str(error)


@pytest.mark.parametrize(("flags", "settings"), [(["--cache"], {}), ([], {"cache": "7d"})])
def test_without_a_version_the_app_is_asked_again_and_the_user_is_told(project, flags, settings):
    app(project, **settings)
    assert verdict(project) == "pass"
    project.write("prompt.txt", "wrong")
    ran = project.run("check", *flags)
    assert ran.code == 1
    assert ran.err.count("give it a `version`") == 1


def test_answers_are_reused_for_one_version_only(project, monkeypatch):
    app(project, version="${APP_VERSION}")
    monkeypatch.setenv("APP_VERSION", "1.10")
    assert [verdict(project), verdict(project, cache=True)] == ["pass", "pass"]
    assert (verdict(project, offline=True), calls(project)) == ("pass", 2)
    monkeypatch.setenv("APP_VERSION", "1.1")
    assert verdict(project, offline=True) == "undecided"
    assert "other settings" in verdict(project, resume="latest~1")
    assert (verdict(project, cache=True), calls(project)) == ("pass", 4)


def test_an_edit_under_paths_ends_reuse_but_the_apps_own_log_does_not(project):
    app(project, version="1", suite={"paths": ["*.txt"]})
    assert [verdict(project, cache=True) for _ in range(3)] == ["pass"] * 3
    assert calls(project) == 2
    project.write("prompt.txt", "wrong")
    assert [verdict(project, cache=True) for _ in range(2)] == ["fail"] * 2
    assert calls(project) == 4


@pytest.mark.parametrize("role", ["target", "member", "judge"])
def test_offline_refuses_an_app_without_a_version_in_any_role(project, role):
    evalfile = app(project)
    if role == "member":
        evalfile["targets"] = {"t": {"combo": "priority", "of": ["echo", TARGETS["python"]]}}
    if role == "judge":
        evalfile |= {"targets": {"t": "echo"}, "judge": TARGETS["python"]}
        evalfile["suites"]["s"]["expect"] = [{"judge": "Is polite."}]
    project.evalfile(evalfile)
    assert "--offline cannot tell" in verdict(project, offline=True)


def test_a_model_beside_the_app_is_still_reused(project, serve):
    server = serve(lambda call: '{"reason": "", "pass": true}')
    evalfile = app(project) | {"judge": model(server)}
    evalfile["suites"]["s"]["expect"] = [{"judge": "Is polite."}]
    project.evalfile(evalfile)
    assert [verdict(project, cache=True) for _ in range(2)] == ["pass"] * 2
    assert (calls(project), len(server.calls)) == (4, 2)


@pytest.mark.parametrize("in_git", [True, False], ids=["git", "no git"])
@pytest.mark.parametrize("kind", TARGETS)
def test_a_stored_run_stands_until_a_file_of_the_app_changes(project, kind, in_git):
    evalfile = app(project, kind)
    project.write("report.xml", '<?xml version="1.0"?>\n<testsuites name="evalrun">')
    if in_git:
        project.commit()
    assert verdict(project, label="old") == "pass"
    assert verdict(project) == "pass"  # The app's log grows.
    project.write("report.xml", '<?xml version="1.0"?>\n<testsuites name="evalrun" tests="2">')
    project.write("prompt.txt", "right")  # Only touched.
    project.write(".env", "OPENAI_API_KEY=a-key-that-has-been-mended\n")
    project.write("notes.md", "New since.")
    project.evalfile(evalfile | {"thresholds": [{"min_pass_rate": "50%"}]})
    assert [verdict(project, run="old"), verdict(project, resume="old")] == ["pass", "pass"]

    project.write("prompt.txt", "wrong")
    for way in ("run", "resume"):
        assert "the app has changed (" in (said := verdict(project, **{way: "old"}))
        assert "prompt.txt)" in said
    project.write("prompt.txt", "right")
    assert verdict(project, run="old") == "pass"


CHANGES = {
    "committed": lambda p: (p.write("far/config.toml", "b"), p.commit()),
    "deleted": lambda p: (p.folder / "far/config.toml").unlink(),
    "added": lambda p: (p.write("far/new.py", "b"), p.git("add", "far/new.py")),
    "edited again": lambda p: p.write("far/dirty.txt", "c"),
    "edit undone": lambda p: p.git("checkout", "far/dirty.txt"),
    "hidden from git": lambda p: p.write("far/assumed.txt", "b"),
    "ignored, but in paths": lambda p: p.write("build/index.bin", "b"),
    "new under paths": lambda p: p.write("build/more.bin", "b"),
    "a setting in .env": lambda p: p.write(".env", "TONE=curt"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_each_kind_of_change_is_seen(project, change, monkeypatch):
    monkeypatch.setenv("TONE", "kind")
    app(project, suite={"paths": ["build/*.bin"]})
    for name in ("far/config.toml", "far/dirty.txt", "far/assumed.txt", "build/index.bin"):
        project.write(name, "a")
    project.write(".gitignore", "build\n.env\n")
    project.commit()
    project.git("update-index", "--assume-unchanged", "far/assumed.txt")
    project.write("far/dirty.txt", "b")
    assert verdict(project) == "pass"
    CHANGES[change](project)
    assert "the app has changed" in verdict(project, run="latest")


@pytest.mark.parametrize("reader", ["the worker", "a child process"])
def test_outside_git_what_python_code_read_counts_however_it_read_it(project, reader):
    app(project)
    project.write("notes.md", "Unread.")
    if reader == "a child process":
        project.write("child.py", BOT)
        child = [sys.executable, "-S", str(project.folder / "child.py")]
        run = f"subprocess.check_output({child}, input=b'q').decode()"
        project.write("bot.py", f"import subprocess\ndef answer(text): return {run}")
    assert verdict(project) == "pass"
    project.write("notes.md", "Edited.")
    assert (verdict(project, run="latest") == "pass") == (reader == "the worker")
    project.write("prompt.txt", "wrong")
    assert "prompt.txt" in verdict(project, run="latest")


def test_committing_what_was_run_and_its_baseline_is_no_change(project):
    project.git("init", "-q")
    app(project)
    assert project.run("run").code == 0
    assert project.run("baseline", "save", "--run", "latest", "-o", "kept.json").code == 0
    project.commit()
    index = (project.folder / ".git/index").read_bytes()
    project.write("prompt.txt", "right")
    assert verdict(project, run="latest") == "pass"
    assert (project.folder / ".git/index").read_bytes() == index


def test_neither_a_regrade_nor_a_baseline_makes_old_answers_current(project):
    app(project)
    project.commit()
    verdict(project)
    project.write("prompt.txt", "wrong")
    assert project.run("regrade", "latest").code == 0
    assert "the app has changed" in verdict(project, run="latest")
    assert project.run("baseline", "save", "--run", "latest").code == 2


def test_code_that_is_edited_during_a_run_is_not_taken_for_the_apps_writing(project):
    app(project, "exec")
    project.write("bot.py", "print('right', input()); open('words.py', 'a').write('#')")
    project.write("words.py", "WORD = 1")
    project.commit()
    assert verdict(project) == "pass"
    assert "words.py" in verdict(project, run="latest")


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_run_resumes_though_its_app_wrote_a_tracked_file(project):
    app(project, "exec")
    project.evalfile(questions(12, TARGETS["exec"] | {"concurrency": 1}, check="right"))
    project.commit()
    process = project.start("check")
    wait_until(lambda: calls(project) >= 3)
    process.send_signal(signal.SIGKILL)
    finish(process)
    project.write("prompt.txt", "wrong")
    assert "prompt.txt" in verdict(project, resume="latest")
    project.write("prompt.txt", "right")
    assert verdict(project, resume="latest") == "pass"


@pytest.mark.parametrize("in_git", [True, False], ids=["git", "no git"])
def test_shards_merge_across_folders_unless_their_apps_differ(project, tmp_path_factory, in_git):
    app(project, suite={"paths": ["prompt.txt"]})
    if in_git:
        project.commit()
    machines = [Project(tmp_path_factory.mktemp("machine") / "work") for _ in range(3)]
    for machine, shard in zip(machines, (1, 2, 2), strict=True):
        shutil.copytree(project.folder, machine.folder)
        machine.write("setup.txt", str(machine.folder))
        machine.write("prompt.txt", "wrong" if machine is machines[2] else "right")
        evalrun.run(machine.folder, shard=(shard, 2))
        machine.run("export", "latest", "-o", "shard.jsonl")
    one, two, other = (machine.folder / "shard.jsonl" for machine in machines)
    assert "another version of the app (prompt.txt)" in project.run("merge", one, other).err
    assert project.run("merge", one, two).code == 0
    assert verdict(project, run="latest") == "pass"
    project.write("prompt.txt", "wrong")
    assert "the app has changed" in verdict(project, run="latest")


def test_changed_runs_an_apps_suite_for_all_but_other_cases_and_output(project):
    evalfile = app(project)
    (project.folder / "calls.txt").unlink()
    project.write("other.csv", "input\nright\n")
    evalfile["targets"]["parrot"] = "echo"
    evalfile["suites"]["s"]["targets"] = ["t"]
    evalfile["suites"] |= {
        "narrow": evalfile["suites"]["s"] | {"paths": ["prompt.txt"]},
        "other": {"targets": ["parrot"], "cases": "other.csv", "expect": [{"contains": "r"}]},
    }
    project.evalfile(evalfile)
    project.commit()

    def suites():
        return [score.suite for score in evalrun.run(project.folder, changed="HEAD").scores]

    reports = ("--junit", "a", "--html", "b", "--markdown", "c", "--db", "d")
    assert project.run("check", *reports).code == 0
    (project.folder / "calls.txt").unlink()
    verdict(project)
    assert suites() == []
    project.write("other.csv", "input\nright again\n")
    assert suites() == ["other"]
    project.write("far/away.toml", "")
    assert suites() == ["s", "other"]
    project.write("prompt.txt", "right!")
    assert suites() == ["s", "narrow", "other"]


@pytest.mark.parametrize("in_git", [True, False], ids=["git", "no git"])
@pytest.mark.parametrize(
    ("name", "mode", "call", "is_edit"),
    [
        ("facts.json", "w", 1, True),
        ("facts.csv", "a", 3, True),
        ("prompt.txt", "a", 1, True),
        ("seen.txt", "a", 1, False),
        ("cache.json", "w", 3, False),
    ],
)
def test_a_data_file_that_changes_under_a_command(project, in_git, name, mode, call, is_edit):
    app(project, "exec")
    project.evalfile(questions(3, TARGETS["exec"] | {"concurrency": 1}, check="right"))
    nth = f"open('calls.txt').read().count('call') == {call}"
    project.write(
        "bot.py",
        "import time; print('right'); open('calls.txt', 'a').write('call\\n')\n"
        f"if {nth}: time.sleep({0.2 * (call > 1)}); open({name!r}, {mode!r}).write('new\\n')",
    )
    project.write(name, "old\n")
    if in_git:
        project.commit()
    assert verdict(project) == "pass"
    said = verdict(project, run="latest")
    assert name in said if is_edit else said == "pass"


@pytest.mark.parametrize("change", ["edit", "delete", "add", "too many"])
def test_untracked_files_beyond_those_that_are_hashed_count_too(project, monkeypatch, change):
    monkeypatch.setattr(app_files, "_MOST_HASHED", 5)
    monkeypatch.setattr(app_files, "_MOST_UNTRACKED", 8 if change == "too many" else 50)
    app(project, "exec")
    far = [project.write(f"a/b/{n}.txt", "old") for n in range(9)][-1]
    assert verdict(project) == "pass"
    if change == "delete":
        far.unlink()
    elif change != "too many":
        project.write("a/b/8.txt" if change == "edit" else "a/b/9.txt", "new")
    for way in ("run", "resume"):
        said = verdict(project, **{way: "latest"})
        assert said == "pass" if change == "add" else "untracked files" in said
