"""A change to what the user's code imports is a change to that code."""

import os
import sys

import pytest

import evalrun
from tests.support.evalfiles import counts, questions

BOT = {"provider": "python", "function": "bot.py:answer"}
LAYOUTS = {
    "sibling": ("words.py", "import os, words as w\nanswer = lambda _: w.WORD"),
    "on use": ("words.py", "def answer(_):\n    from words import WORD\n    return WORD"),
    "package": ("app/words.py", "from app import (\n  words,\n)\nanswer = lambda _: words.WORD"),
    "relative": ("app/words.py", "from app.core import WORD\nanswer = lambda _: WORD"),
    "on the path": (
        "src/words.py",
        "import sys\nsys.path.append(__file__[:-6] + 'src')\n"
        "import words\nanswer = lambda _: words.WORD",
    ),
}


def bot(project, layout="sibling"):
    """Returns what breaks the app, within the same second and at the same size."""
    file, source = LAYOUTS[layout]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    project.write("bot.py", source)
    project.write("app/core.py", "from .words import WORD")
    path = project.write(file, "WORD = 'q'")
    project.evalfile(questions(2, BOT))

    def break_it():
        second = path.stat().st_mtime_ns // 10**9
        path.write_text("WORD = 'x'")
        os.utime(path, ns=(0, (second + 1) * 10**9 - 1))
        for bytecode in project.folder.rglob("*.pyc"):
            os.utime(bytecode, (second, second))

    return break_it


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_answer_is_reused_once_an_imported_file_has_changed(project, layout):
    break_it = bot(project, layout)
    assert project.run("check").code == 0
    break_it()
    assert counts(project.json("check", "--cache")) == (0, 2, 0)


def test_resume_and_changed_see_imported_files(project):
    break_it = bot(project)
    project.commit()
    project.run("check", "--label", "old")
    assert project.json("check", "--changed", "HEAD")["scores"] == []
    assert project.run("check", "--resume", "old").code == 0
    break_it()
    assert project.run("check", "--changed", "HEAD").code == 1
    assert project.run("check", "--resume", "old").code == 2


def test_the_imports_of_a_commands_python_script_count_too(project):
    break_it = bot(project)
    project.write("main.py", "import words\nprint(words.WORD)")
    project.evalfile(questions(2, {"provider": "exec", "command": [sys.executable, "main.py"]}))
    assert project.run("check").code == 0
    break_it()
    assert project.run("check", "--cache").code == 1


def test_grades_are_not_resumed_once_a_checks_helper_has_changed(project):
    break_it = bot(project)
    project.write("grade.py", "import words\nfits = lambda answer: words.WORD in answer")
    evalfile = questions(2, "echo")
    evalfile["suites"]["s"]["expect"] = [{"python": "grade.py:fits"}]
    project.evalfile(evalfile)
    assert project.run("check").code == 0
    break_it()
    assert project.run("check", "--resume", "latest").code == 2


@pytest.mark.parametrize("layout", ["sibling", "on use", "relative"])
def test_a_second_check_in_one_process_runs_the_edited_code(project, layout):
    break_it = bot(project, layout)
    assert evalrun.check(project.folder).verdict == "pass"
    break_it()
    assert evalrun.check(project.folder).verdict == "fail"


@pytest.mark.parametrize("layout", ["sibling", "on use"])
def test_two_versions_of_an_app_each_get_their_own_modules(project, layout):
    for version, word in (("old", "q"), ("new", "x")):
        project.write(f"{version}/bot.py", LAYOUTS[layout][1])
        project.write(f"{version}/words.py", f"WORD = '{word}'")
    targets = {name: BOT | {"function": f"{name}/bot.py:answer"} for name in ("old", "new")}
    project.evalfile(questions(2, BOT) | {"targets": targets})
    assert [score["passed"] for score in project.json("check")["scores"]] == [2, 0]
