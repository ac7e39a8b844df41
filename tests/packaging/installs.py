"""Every documented way to install, tried for real on the last commit.

It needs a package index and several minutes, so it runs only by hand:

    pytest tests/packaging/installs.py

Other Python versions are tried when `python3.12` or `python3.13` is on PATH.
"""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.evalfiles import questions
from tests.support.project import REPOSITORY, Project, wait_until

SCRIPTS = "Scripts" if sys.platform == "win32" else "bin"


def run(*command, cwd=None, env=None, code=0):
    done = subprocess.run(
        command,
        cwd=cwd,
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    run(sys.executable, "-m", "venv", folder)
    run(folder / SCRIPTS / "pip", "install", "uv", "pipx", "pre-commit")
    return folder / SCRIPTS


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    run("git", "clone", REPOSITORY, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(tools, clone):
    run(tools / "uv", "build", cwd=clone)  # By way of the source archive.
    (built,) = (clone / "dist").glob("*.whl")
    return built


@pytest.fixture
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("installed")


def install_in_venv(tools, folder, *arguments, python=sys.executable):
    run(tools / "uv", "venv", "--python", python, folder)
    run(tools / "uv", "pip", "install", "--python", folder, *arguments)
    return folder / SCRIPTS


def use(evalrun, project, serve):
    """The quickstart, then each file that ships inside and each library that is loaded on use."""

    def command(*arguments):
        return run(evalrun, *arguments, cwd=project.folder)

    command("init")
    assert json.loads(command("check", "--format", "json"))["verdict"] == "pass"
    assert "$defs" in json.loads(command("schema"))
    assert "golden-set" in command("suites", "list")

    server = serve(lambda call: '{"days": 30}')
    project.write("wide/.env", f"MODEL_URL={server.url}")
    project.write("wide/cases.csv", "input\nHow long?")
    project.write(
        "wide/evalfile.yaml",
        """
        targets: {model: {provider: openai, model: gpt-4o-mini, base_url: "${MODEL_URL}"}}
        suites:
          s:
            cases: cases.csv
            prompt: "{{ input | upper }}"
            expect:
              - {number: 30, extract: {json: days}}
              - {json_schema: {type: object, required: [days]}}
              - {regex: 'd.ys'}
              - {edit_distance: '{"days": 31}', min: 0.8}
        """,
    )
    command("check", "-f", "wide")
    assert [call.prompt for call in server.calls] == ["HOW LONG?"]

    project.write("old/check.py", "def get_assert(output, context): return output == 'hi'")
    assertion = {"type": "python", "value": "file://check.py"}
    config = {"prompts": ["hi"], "providers": ["echo"], "tests": [{"assert": [assertion]}]}
    project.write("old/promptfooconfig.json", config)
    command("import", "promptfoo", "old/promptfooconfig.json", "-o", "old/evalfile.yaml")
    command("check", "-f", "old")

    command("check", "--html", "page.html")
    assert "<script" in (project.folder / "page.html").read_text("utf-8")


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("installer", ["pip", "pipx", "uv"])
def test_installer(installer, source, tools, wheel, clone, folder, project, serve):
    what = wheel if source == "wheel" else f"git+{clone.as_uri()}"
    scripts = folder / SCRIPTS
    if installer == "pip":
        run(sys.executable, "-m", "venv", folder)
        run(scripts / "pip", "install", what)
        assert len(run(scripts / "pip", "freeze").splitlines()) <= 40
    elif installer == "pipx":
        places = {"PIPX_HOME": folder / "home", "PIPX_BIN_DIR": scripts, "PIPX_MAN_DIR": folder}
        run(tools / "pipx", "install", what, env=places)
    else:
        places = {"UV_TOOL_DIR": folder / "home", "UV_TOOL_BIN_DIR": scripts}
        run(tools / "uv", "tool", "install", "--python", sys.executable, what, env=places)
    use(scripts / "evalrun", project, serve)


@pytest.mark.parametrize("python", ["python3.12", "python3.13"])
def test_newer_python(python, tools, wheel, folder, project, serve):
    found = shutil.which(python) or pytest.skip(f"{python} is not on PATH")
    use(install_in_venv(tools, folder, wheel, python=found) / "evalrun", project, serve)


def test_oldest_declared_libraries(tools, clone, folder, project, serve):
    oldest = ["--resolution", "lowest-direct", "-r", clone / "pyproject.toml", clone]
    use(install_in_venv(tools, folder, *oldest) / "evalrun", project, serve)


def test_single_file_executable(tools, clone, folder, tmp_path, serve):
    scripts = install_in_venv(tools, folder / "venv", f"{clone}[executable,server]")
    run(scripts / "pyinstaller", clone / ".ci" / "executable.spec", cwd=folder)
    shutil.rmtree(folder / "venv")
    evalrun = folder / "dist" / "evalrun"

    project = Project(folder / "detached")
    run(evalrun, "init", project.folder)
    project.write(
        "eval_target.py",
        """
        import os, time

        def answer(question):
            time.sleep(3)  # Until the process that started this one has gone.
            import tomllib, wave, xml.dom.minidom, logging.handlers, lzma
            assert "_MEI" not in os.environ.get("LD_LIBRARY_PATH", "")
            return "$4.95" if "cost" in question else "I do not know: 30 days?"
        """,
    )
    detached = run(evalrun, "run", "--detach", cwd=project.folder).strip()
    wait_until(lambda: project.json("get", detached)["run"]["status"] not in ("queued", "running"))
    assert [result["status"] for result in project.json("results", detached)] == ["pass"] * 3

    use(evalrun, Project(tmp_path), serve)


@pytest.mark.parametrize("options", ["", "-e", "--config-settings editable_mode=strict -e"])
@pytest.mark.parametrize("backend", ["setuptools.build_meta", "hatchling.build"])
@pytest.mark.parametrize("layout", ["src/shop", "shop"])
def test_against_runs_the_old_version_of_an_installed_app(tools, project, options, backend, layout):
    project.write(
        "pyproject.toml",
        f"""
        build-system = {{requires = ["{backend.partition(".")[0]}"], build-backend = "{backend}"}}
        project = {{name = "shop", version = "1", scripts = {{shop-bot = "shop.core:main"}}}}
        """,
    )
    core = "def answer(text): return 'right'\ndef main(): print(answer(''))"
    project.write(f"{layout}/__init__.py", "")
    project.write(f"{layout}/core.py", core)
    project.write("tests/bot.py", "from shop.core import answer")
    project.write(
        f"{layout}/web.py",
        """
        import os, wsgiref.simple_server as server
        from shop.core import answer
        def app(request, start):
            start("200 OK", [("content-type", "text/plain")])
            return [answer("").encode()]
        server.make_server("127.0.0.1", int(os.environ["PORT"]), app).serve_forever()
        """,
    )
    project.write(".gitignore", ".venv\nbuild\n*.egg-info\n__pycache__")
    scripts = project.folder / ".venv" / SCRIPTS
    targets = {
        "function": {"provider": "python", "function": "tests/bot.py:answer"},
        "script": {"provider": "exec", "command": [str(scripts / "shop-bot")]},
        "service": {
            "provider": "http",
            "start": [str(scripts / "python"), "-m", "shop.web"],
            "url": "http://127.0.0.1:${PORT}/{{ prompt }}",
        },
    }
    project.evalfile(questions(1, None, "right", python=str(scripts / "python"), targets=targets))
    project.commit()
    project.write(f"{layout}/core.py", core.replace("right", "wrong"))
    install_in_venv(tools, scripts.parent, *options.split(), project.folder)
    changes = project.json("check", "--against", "HEAD")["changes"]
    assert [each["confirmed"] for each in changes] == [1, 1, 1]


def test_pre_commit_hook(tools, clone, folder, project):
    revision = run("git", "rev-parse", "HEAD", cwd=clone).strip()
    repository = {"repo": str(clone), "rev": revision, "hooks": [{"id": "evalrun-validate"}]}
    project.write(".pre-commit-config.yaml", {"repos": [repository]})
    project.run("init")
    run("git", "init", cwd=project.folder)

    def hook(code):
        run("git", "add", ".", cwd=project.folder)
        env = {"PRE_COMMIT_HOME": folder}
        return run(tools / "pre-commit", "run", cwd=project.folder, env=env, code=code)

    assert "Passed" in hook(0)
    project.write("eval_target.py", "def renamed(question): ...")
    assert "has no function 'answer'" in hook(1)
