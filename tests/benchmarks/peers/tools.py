"""How each tool is installed and started, and where it says how many cases passed."""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.support.project import REPOSITORY

# Caches, telemetry and update checks are off.
SETTINGS = {
    "OPENAI_API_KEY": "unused-key",
    "LOCAL_API_KEY": "unused-key",
    "PROMPTFOO_CACHE_ENABLED": "false",
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_SHARING": "1",
    "PROMPTFOO_DISABLE_REMOTE_GENERATION": "1",
    "PROMPTFOO_PASS_RATE_THRESHOLD": "90",
}


@dataclass(frozen=True)
class Tool:
    home: str  # Its folder within the scratch folder.
    command: str  # Relative to its home.
    passes: Callable[[str, Path, Path], int]  # From its output, its project and its home.


def _printed(pattern):
    return lambda output, project, home: int(re.search(pattern, output)[1].replace(",", ""))


def _in_inspect_log(output, project, home):
    (log,) = (project / "logs").glob("*.eval")
    dump = [home / "bin/inspect", "log", "dump", "--header-only", log]
    results = json.loads(subprocess.check_output(dump))["results"]
    accuracy = results["scores"][0]["metrics"]["accuracy"]["value"]
    return round(accuracy * results["completed_samples"])


_COUNT = _printed(r"(?m)^(\d+)$")
_PASSED = _printed(r"([\d,]+) of \S+ passed")
TOOLS = {
    "evalrun": Tool("evalrun", "bin/evalrun check --concurrency {in_flight}", _PASSED),
    "floor": Tool("evalrun", "bin/python bare_sockets.py", _COUNT),
    "pydantic-evals": Tool("pydantic-evals", "bin/python with_pydantic_evals.py", _COUNT),
    # What the openai package advises for many calls at once.
    "pydantic-evals+aiohttp": Tool(
        "pydantic-evals-aiohttp", "bin/python with_pydantic_evals.py aiohttp", _COUNT
    ),
    "promptfoo": Tool(
        "promptfoo",
        "node_modules/.bin/promptfoo eval -j {in_flight} --no-table --no-progress-bar",
        _printed(r"([\d,]+) passed"),
    ),
    "inspect": Tool(
        "inspect-ai",
        "bin/inspect eval with_inspect.py --model openai-api/local/m --display none"
        " --max-connections {in_flight}",
        _in_inspect_log,
    ),
}
ON_A_FUNCTION = {
    "evalrun": Tool("evalrun", "bin/evalrun check -f function.yaml --target {function}", _PASSED),
    "pydantic-evals": Tool(
        "pydantic-evals", "bin/python with_pydantic_evals.py function {function}", _COUNT
    ),
}

_PACKAGES = {
    "evalrun": [REPOSITORY],
    "pydantic-evals": ["pydantic-evals", "openai"],
    "pydantic-evals-aiohttp": ["pydantic-evals", "openai[aiohttp]"],
    "inspect-ai": ["inspect-ai", "openai"],
}


def install(home):
    """A peer that is there already is kept. evalrun is always installed anew."""
    if home.name == "promptfoo":
        _install_promptfoo(home)
        return
    if not (home / "bin/python").exists():
        _run(sys.executable, "-m", "venv", home)
    _run(home / "bin/python", "-m", "pip", "install", "--quiet", *_PACKAGES[home.name])


def version(home):
    if home.name == "promptfoo":
        return json.loads((home / "node_modules/promptfoo/package.json").read_bytes())["version"]
    package = home.name.removesuffix("-aiohttp")
    script = f"import importlib.metadata as m; print(m.version({package!r}))"
    return subprocess.check_output([home / "bin/python", "-I", "-c", script], text=True).strip()


def _install_promptfoo(home):
    node = home.parent / "node"
    if not (node / "bin/npm").exists():
        _run("micromamba", "create", "-qy", "-p", node, "-c", "conda-forge", "nodejs=24")
    if not (home / "node_modules/.bin/promptfoo").exists():
        _run(node / "bin/npm", "install", "--silent", "--prefix", home, "promptfoo")


def _run(*command):
    subprocess.run(command, check=True, stdout=sys.stderr)
