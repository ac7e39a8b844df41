"""A user's project in a scratch folder, driven through the installed command."""

import json
import os
import shutil
import subprocess
import sysconfig
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
SHARED = REPOSITORY.parent / "shared"
COMMAND = shutil.which("evalrun", path=sysconfig.get_path("scripts"))


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Project:
    def __init__(self, folder):
        self.folder = folder

    def write(self, name, content):
        """Text is dedented, bytes go as they are, and anything else is written as JSON."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        elif not isinstance(content, bytes):
            content = json.dumps(content, indent=1).encode()
        path.write_bytes(content)
        return path

    def evalfile(self, content):
        return self.write("evalfile.yaml", content)

    def git(self, *arguments):
        who = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
        command = ["git", *who, *map(str, arguments)]
        return subprocess.check_output(command, cwd=self.folder, encoding="utf-8").strip()

    def commit(self):
        """Everything, in a new repository if there is none."""
        if not (self.folder / ".git").exists():
            self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "work")

    def start(self, *arguments, env=None):
        return subprocess.Popen(
            [COMMAND, *map(str, arguments)],
            cwd=self.folder,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )

    def run(self, *arguments, env=None):
        return finish(self.start(*arguments, env=env))

    def json(self, *arguments, env=None):
        ran = self.run(*arguments, "--format", "json", env=env)
        assert ran.out, ran.err
        return ran.json


def finish(process):
    try:
        out, err = process.communicate(timeout=120)
    finally:
        process.kill()
    assert "Traceback" not in err, err
    return Ran(process.returncode, out, err)


def wait_until(condition, seconds=60):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value
