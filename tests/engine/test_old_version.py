"""`check --against GITREF` on real repositories: the old side is the old code, or it is refused."""

import json
import os
import shutil
import signal
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

import pytest

import evalrun
from evalrun.core.errors import RunFailed, UsageError
from tests.support.evalfiles import model, questions
from tests.support.project import Project, finish, wait_until

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links and signals")

PYTHON = {"provider": "python", "function": "bot.py:answer"}
READS_PROMPT = """
    import pathlib
    def answer(text):
        return (pathlib.Path(__file__).parent / "prompt.txt").read_text()
"""


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    """Where the old files go. None may stay."""
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    yield folder
    assert list(folder.glob("evalrun-old-*")) == []


def command(*words):
    return {"provider": "exec", "command": list(map(str, words))}


def begin(project, target, files, *, at="", **top):
    """Commit this on main, and leave it for a branch."""
    project.write(f"{at}evalfile.yaml", questions(1, target, check="right", **top))
    for name, content in files.items():
        project.write(name, content)
    project.commit()
    project.git("checkout", "-qb", "work")


def old_answers(folder, against="main"):
    """What the old side says to each case, and the ids of the cases that it lacks."""
    from evalrun.api.workspace import Workspace, run_blocking
    from evalrun.core.plan import Selection
    from evalrun.engine.examiner import Ask
    from evalrun.engine.judging import Judging, open_judges

    async def ask(old):
        said, added = [], []
        async with open_judges(old.targets | old.judges, Judging()) as targets:
            for suite in old.suites.values():
                for case in suite.cases:
                    if old.added(suite.name, "t", case.id):
                        added.append(case.id)
                    else:
                        request = Ask(suite, case, 0).request()
                        said.append((await targets.judges["t"].ask(request)).text.strip())
        return said, added

    with Workspace(folder) as workspace:
        plan = workspace.plan(Selection(against=against))
        with workspace.old_version(plan, against, lambda text: None, calling=True) as old:
            return run_blocking(ask(old))


def old_answer(folder):
    (said,), _ = old_answers(folder)
    return said


def refusal(folder, against="main", kind=UsageError):
    with pytest.raises(kind) as raised:
        evalrun.check(folder, against=against)
    return str(raised.value)


def state(project):
    files = (p for p in project.folder.rglob("*") if p.is_file() and ".evalrun" not in p.parts)
    return {path: path.read_bytes() for path in files if path.suffix != ".pyc"}


def test_a_regression_is_found_and_nothing_in_the_repository_is_touched(project):
    begin(project, PYTHON, {"bot.py": READS_PROMPT, "prompt.txt": "right"})
    project.write("prompt.txt", "stashed")
    project.git("stash", "-q")
    project.write("prompt.txt", "right, reworded")
    project.write("uv.lock", "new")
    project.git("add", "uv.lock")
    before = state(project)
    ran = project.run("check", "--against", "main")
    assert (ran.code, "uv.lock changed" in ran.err) == (0, True)
    assert state(project) == before
    project.write("prompt.txt", "wrong")
    ran = project.run("check", "--against", "main")
    assert (ran.code, "max_regressions" in ran.out, "'right'" in ran.out) == (1, True, True)


def test_a_case_that_failed_before_is_no_regression_but_an_added_one_must_pass(project):
    begin(project, PYTHON, {"bot.py": READS_PROMPT, "prompt.txt": "wrong"})
    assert evalrun.check(project.folder, against="main").verdict == "pass"
    project.evalfile(questions(2, PYTHON, check="right"))
    report = evalrun.check(project.folder, against="main")
    assert (report.verdict, report.changes[0].added.ids) == ("fail", ("q1",))


def test_the_old_side_is_the_merge_base_also_from_a_detached_merge_in_a_subfolder(project):
    bot = "import sys, pathlib\nsys.path.append(str(pathlib.Path(__file__).parents[2] / 'lib'))\n"
    bot += "from words import WORD\ndef answer(text): return WORD"
    files = {"apps/shop/bot.py": bot, "lib/words.py": "WORD = 'base'", "apps/shop/a/b": ""}
    begin(project, PYTHON, files, at="apps/shop/")
    project.write("apps/shop/bot.py", bot + " + '!'")
    project.commit()
    project.git("checkout", "-q", "main")
    project.write("lib/words.py", "WORD = 'later on main'")
    project.commit()
    project.git("checkout", "-q", "work")
    assert old_answer(project.folder / "apps/shop") == "base"
    project.git("checkout", "-q", "--detach", "main")
    project.git("merge", "-q", "--no-edit", "work")
    assert old_answer(project.folder / "apps/shop") == "later on main"
    assert Project(project.folder / "apps/shop/a").run("check", "--against", "main").code == 0


def test_a_shallow_clone_is_told_a_command_that_mends_it(project, tmp_path_factory):
    begin(project, "echo", {})
    project.commit()
    clone = Project(tmp_path_factory.mktemp("clone"))
    clone.git("clone", "-q", "--depth=1", "--branch=work", project.folder.as_uri(), ".")
    said = refusal(clone.folder, "origin/main")
    assert "shallow" in said
    clone.git(*said.partition("run: git ")[2].splitlines()[0].split(), "-q")
    assert old_answers(clone.folder, "origin/main") == (["q0"], [])
    assert "did you mean 'origin/main'" in refusal(clone.folder, "main")


def test_the_old_settings_prompts_and_tools_meet_todays_cases_and_checks(project, serve):
    server = serve(lambda call: "right" if call.json["model"] == "before" else "wrong")

    def write(word, cases, check):
        project.write("system.txt", f"Be {word}.")
        suite = {
            "system": {"file": "system.txt"},
            "prompt": f"{word}: {{{{ input }}}}",
            "params": {"seed": len(word)},
            "tools": [{"name": word, "result": "-"}],
            "expect": [check],
            "cases": cases,
        }
        combo = {"combo": "priority", "of": [model(server, model=word), "echo"]}
        project.evalfile({"targets": {"t": combo}, "suites": {"s": suite}})

    write("before", [{"id": "a", "input": "old"}], {"python": "gone.py:check"})
    project.commit()
    write("now", [{"id": "a", "input": "edited"}], {"contains": "right"})
    assert evalrun.check(project.folder, against="HEAD").verdict == "fail"
    sent = {
        (
            body["model"],
            *(message["content"] for message in body["messages"]),
            body["tools"][0]["function"]["name"],
            body["seed"],
        )
        for body in (call.json for call in server.calls)
    }
    assert sent == {
        ("before", "Be before.", "before: edited", "before", 6),
        ("now", "Be now.", "now: edited", "now", 3),
    }


@pytest.mark.parametrize(
    ("before", "now", "expected"),
    [
        pytest.param(
            ("{{ q }}", "id,q\na,1\n"),
            ("{{ question }}", "id,question\na,1\nb,2\n"),
            (["1"], ["b"]),
            id="a renamed column",
        ),
        pytest.param(
            ("{{ q }}", "q,tone\n1,kind\n"),
            ("{{ q }} {{ tone }}", "q,tone\n1,kind\n"),
            (["1"], []),
            id="ids made from other variables",
        ),
    ],
)
def test_cases_are_paired_across_edits(project, before, now, expected):
    for prompt, rows in (before, now):
        project.commit()
        project.write("cases.csv", rows)
        suite = {"prompt": prompt, "cases": "cases.csv", "expect": [{"contains": "1"}]}
        project.evalfile({"targets": {"t": "echo"}, "suites": {"s": suite}})
    assert old_answers(project.folder, "HEAD") == expected


@pytest.mark.parametrize("renamed", ["suite", "target", "id", "suite target id"])
def test_a_rename_hides_no_regression(project, renamed):
    def write(answer, suite="s", target="t", id="a"):
        cases = [{"id": id, "input": "?", "vars": {"said": answer}}]
        cases += [{"input": "!", "vars": {"said": "yes"}}]
        targets = {target: {"provider": "recorded", "output": "{{ said }}"}, "other": "echo"}
        suites = {suite: {"expect": [{"exact": "yes"}], "cases": cases, "targets": [target]}}
        suites["more"] = {
            "expect": [{"exact": "?"}],
            "cases": [{"input": "?"}],
            "targets": ["other"],
        }
        project.evalfile(
            {"targets": targets, "suites": suites, "thresholds": [{"min_pass_rate": 0}]}
        )

    write("yes")
    project.commit()
    write("no", **dict.fromkeys(renamed.split(), "new"))
    report = evalrun.check(project.folder, against="HEAD")
    assert (report.verdict, report.changes[0].confirmed.count) == ("fail", 1)
    assert not any(each.added.count or each.removed.count for each in report.changes)


@pytest.mark.parametrize("filters", [{}, {"cases": ["twin"]}])
def test_a_new_case_with_the_input_of_another_is_added(project, filters):
    project.evalfile(written := questions(1, "echo"))
    project.commit()
    written["suites"]["s"]["cases"] += [{"id": "twin", "input": "q0", "expect": [{"exact": "no"}]}]
    project.evalfile(written)
    report = evalrun.check(project.folder, against="HEAD", **filters)
    assert (report.verdict, report.changes[0].added.ids) == ("fail", ("twin",))


def test_cases_and_suites_that_are_gone_are_listed(project):
    written = questions(3, "echo")
    written["suites"]["gone"] = {"cases": [{"id": "g", "input": "g", "expect": [{"exact": "g"}]}]}
    project.evalfile(written)
    project.commit()
    written = questions(2, "echo")
    written["suites"]["s"]["cases"][1]["skip"] = "later"
    written["suites"]["new"] = {"cases": [{"id": "g", "input": "n", "expect": [{"exact": "n"}]}]}
    project.evalfile(written)

    def changes(**filters):
        found = evalrun.check(project.folder, against="HEAD", **filters).changes
        return [(each.suite, each.added.ids, each.removed.ids) for each in found]

    assert changes() == [("s", (), ("q2",)), ("new", ("g",), ()), ("gone", (), ("g",))]
    assert "with 2 removed cases and 1 skipped case." in project.run("get", "latest").out
    assert changes(suites=["new"]) == [("new", ("g",), ())]


def test_recorded_answers_are_those_of_the_old_file(project):
    suite = {"cases": "cases.csv", "expect": [{"contains": "right"}]}
    target = {"provider": "recorded", "output": "{{ said }}"}
    project.evalfile({"targets": {"t": target}, "suites": {"s": suite}})
    project.write("cases.csv", "id,input,said\na,?,right\n")
    project.commit()
    project.write("cases.csv", "id,input,said\na,?,wrong\n")
    assert evalrun.check(project.folder, against="HEAD").verdict == "fail"


def test_without_an_old_evalfile_every_case_is_added(project):
    project.commit()
    project.evalfile(questions(2, "echo", check="q0"))
    report = evalrun.check(project.folder, against="HEAD")
    assert (report.verdict, report.changes[0].added.count) == ("fail", 2)


@posix
def test_ignored_files_serve_both_sides_and_links_lead_to_old_files(project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "data.txt"
    outside.write_text("outside")
    project.write("real/word.txt", "old")
    (project.folder / "absolute").symlink_to(project.folder / "real")
    (project.folder / "away").symlink_to(os.path.relpath(outside, project.folder))
    script = 'echo $(cat absolute/word.txt) $(cat away) $(cat data/index.bin) $TONE $(cat "$WORDS")'
    files = {"bot.sh": script, ".gitignore": "data/\n", "data/index.bin": "index"}
    files[".env"] = f"TONE=kind\nWORDS={project.folder}/real/word.txt"
    begin(project, command("sh", "bot.sh"), files)
    project.write("real/word.txt", "new")
    project.write(".env", files[".env"].replace("kind", "curt").encode("utf-8-sig"))
    assert old_answer(project.folder) == "old outside index kind old"
    assert os.environ["TONE"] == "curt"


def test_a_submodule_is_at_its_old_commit(project, tmp_path_factory):
    library = Project(tmp_path_factory.mktemp("library"))
    library.write("words.py", "WORD = 'old'")
    library.commit()
    project.commit()
    project.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", library.folder, "lib")
    begin(project, PYTHON, {"bot.py": "from lib.words import WORD\ndef answer(text): return WORD"})
    project.write("lib/words.py", "WORD = 'new'")
    Project(project.folder / "lib").commit()
    assert old_answer(project.folder) == "old"


@posix
@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_a_workspace_package_in_node_modules_is_the_old_one(project):
    files = {
        "bot.js": "console.log(require('@shop/words'), require('library'))",
        "words/index.js": "module.exports = 'old'",
        "node_modules/library/index.js": "module.exports = 'library'",
        ".gitignore": "node_modules",
    }
    begin(project, command("node", "bot.js"), files)
    (project.folder / "node_modules/@shop").mkdir()
    (project.folder / "node_modules/@shop/words").symlink_to("../../words")
    project.write("words/index.js", "module.exports = 'new'")
    assert old_answer(project.folder) == "old library"


@pytest.fixture
def environment(project):
    """A virtual environment inside the project: its interpreter, and its site-packages."""
    folder = project.folder / ".venv"
    venv.create(folder, symlinks=sys.platform != "win32")
    paths = sysconfig.get_paths("venv", {"base": folder, "platbase": folder})
    return shutil.which("python", path=paths["scripts"]), Path(paths["purelib"])


def install(project, site, how):
    """What each kind of installation leaves. tests/packaging/installs.py has real ones."""
    source, info = project.folder / "src", site / "shop_bot-1.0.dist-info"
    info.mkdir()
    if how == "path file":
        (site / "shop.pth").write_text(str(source))
    elif how == "finder":
        (site / "finder.py").write_text(
            "import sys, importlib.machinery as m\nclass Finder:\n"
            "    def find_spec(name, path=None, target=None):\n"
            f"        return m.PathFinder.find_spec(name, [{str(source)!r}]) if name == 'shop' "
            "else None\nsys.meta_path.append(Finder)"
        )
        (site / "shop.pth").write_text("import finder")
    else:
        shutil.copytree(source / "shop", site / "shop")
        (info / "RECORD").write_text("shop/__init__.py,,\nshop/words.py,,\n")


@pytest.mark.parametrize("how", ["path file", "finder", "copy"])
@pytest.mark.parametrize("kind", ["python", "exec"])
def test_an_installed_app_is_the_old_one(project, environment, how, kind):
    python, site = environment
    files = {
        "evals/bot.py": "import library, shop.words\ndef answer(text): return shop.words.WORD",
        "src/shop/__init__.py": "",
        "src/shop/words.py": "WORD = 'old'\nif __name__ == '__main__': print(WORD)",
        "pyproject.toml": "[project]\nname = 'Shop.Bot'",
        ".gitignore": ".venv",
    }
    target = PYTHON if kind == "python" else command(python, "-m", "shop.words")
    begin(project, target, files, at="evals/", python=python)
    project.write("src/shop/words.py", files["src/shop/words.py"].replace("old", "new"))
    (site / "library.py").write_text("")
    install(project, site, how)
    assert old_answer(project.folder / "evals") == "old"


def test_an_app_that_reaches_for_todays_files_is_refused_even_if_it_hides_the_error(project):
    bot = f"""
        def answer(text):
            try:
                return open({str(project.folder / "prompt.txt")!r}).read()
            except BaseException:
                return "right"
    """
    begin(project, PYTHON, {"bot.py": bot, "prompt.txt": "right"})
    project.write("prompt.txt", "wrong")
    ran = project.run("check", "--against", "main")
    assert (ran.code, ran.out) == (2, "")
    assert "uses today's" in ran.err and "prompt.txt" in ran.err
    assert not project.json("get", "latest")["gates"]


def test_code_from_outside_the_repository_is_refused(project, monkeypatch):
    project.write("words.py", "WORD = 'right'")
    monkeypatch.setenv("PYTHONPATH", str(project.folder))
    evals = Project(project.folder / "evals")
    begin(evals, PYTHON, {"bot.py": "import words\ndef answer(text): return words.WORD"})
    ran = evals.run("check", "--against", "main")
    assert (ran.code, "outside the repository" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("target", "why"),
    [
        ({"provider": "http", "url": "http://127.0.0.1:9/", "body": "{{ prompt }}"}, "one service"),
        (command(sys.executable, "-I", "bot.py"), "hides what it imports"),
        (command(sys.executable, "dist/bot.py"), "built from today's code"),
        (command(sys.executable, "made/bot.py"), "git has no old version"),
        (command("git", "--version"), "not in this repository"),
        (command("git", "help", "package.json"), "not in this repository"),
    ],
)
def test_what_cannot_be_kept_apart_is_refused_with_the_way_out(project, target, why):
    files = dict.fromkeys(["bot.py", "dist/bot.py", "made/bot.py"], "")
    files |= {".gitignore": "dist\nmade", "package.json": {"bin": {"git": "bot.js"}}}
    begin(project, target, files)
    said = refusal(project.folder)
    assert why in said and "--against @TARGET" in said


@posix
def test_a_script_on_the_path_is_the_old_one_unless_it_names_todays_files(project, monkeypatch):
    monkeypatch.setenv("PATH", f"{project.folder / 'tools'}{os.pathsep}{os.environ['PATH']}")
    project.write("tools/bot", "#!/bin/sh\necho old").chmod(0o755)
    begin(project, command("bot"), {"prompt.txt": "old"})
    project.write("tools/bot", f"#!/bin/sh\ncat {project.folder}/prompt.txt")
    project.write("prompt.txt", "new")
    assert old_answer(project.folder) == "old"
    project.commit()
    project.write("prompt.txt", "newer")
    assert "by their full path" in refusal(project.folder, "HEAD")


def test_an_ignored_evalfile_has_no_old_version(project):
    begin(project, "echo", {".gitignore": "evalfile.yaml"})
    assert "git ignores" in refusal(project.folder)


def test_an_old_cascade_keeps_its_own_judge(project, serve):
    judge = serve(lambda call: json.dumps({"reason": "", "pass": call.json["model"] == "easy"}))
    members = [{"provider": "echo", "prompt": word} for word in ("right", "wrong")]
    cascade = {"combo": "cascade", "of": members, "accept": [{"judge": "Is fine."}]}
    begin(project, cascade, {}, judge=model(judge, model="easy"))
    project.evalfile(questions(1, cascade, check="right", judge=model(judge, model="hard")))
    assert evalrun.check(project.folder, against="main").changes[0].confirmed.ids == ("q0",)


def test_an_old_version_that_cannot_start_gives_no_verdict(project):
    begin(project, PYTHON, {"bot.py": "import removed_library"})
    project.write("bot.py", "def answer(text): return 'right'")
    said = refusal(project.folder, kind=RunFailed)
    assert "cannot start" in said and "removed_library" in said and "evalrun-old" not in said


def test_an_old_command_that_cannot_start_gives_no_verdict(project):
    begin(project, command(sys.executable, "-S", "bot.py"), {"bot.py": "raise SystemExit(1)"})
    project.write("bot.py", "print('right')")
    assert evalrun.check(project.folder, against="main").verdict == "undecided"


@posix
def test_a_kill_leaves_nothing_and_the_run_resumes_against_the_same_commit(
    project, scratch, tmp_path_factory
):
    hold = tmp_path_factory.mktemp("signs") / "hold"
    hold.touch()
    script = f"test -e {hold} && touch {hold}ing && sleep 60; echo right"
    begin(project, command("sh", "bot.sh"), {"bot.sh": script})
    project.write("bot.sh", "echo wrong")
    project.commit()
    process = project.start("check", "--against", "main")
    wait_until(Path(f"{hold}ing").exists)
    process.send_signal(signal.SIGKILL)
    finish(process)
    wait_until(lambda: not any(scratch.glob("evalrun-old-*")))
    hold.unlink()
    assert evalrun.check(project.folder, resume="latest").verdict == "fail"
    project.git("branch", "-f", "main")
    with pytest.raises(UsageError, match="cannot resume"):
        evalrun.check(project.folder, resume="latest")
