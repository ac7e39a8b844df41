"""A first evalfile for the user's function, framework agent, command or service."""

import json
import os
import re
import shlex
import textwrap
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from evalrun import workers
from evalrun.config.environment import read_dotenv
from evalrun.core.errors import UsageError, UserCodeError
from evalrun.providers.code import OFFERED
from evalrun.workers.commands import find_program

QUESTION = "Hello! What can you help me with?"

_TEMPLATE = Path(__file__).parents[1] / "starter" / "agent.yaml.template"
_FILE = r"[^\n]*\.(?:py|[cm]?[jt]s)"
_REFERENCE = re.compile(rf"({_FILE}):([\w.$]+)")

# By a method that only its agents have: the framework, and the function that asks one.
_FRAMEWORKS = {
    "run_sync": (
        "a Pydantic AI agent",
        """
        histories = {}


        async def answer(question, conversation_id):
            result = await AGENT.run(question, message_history=histories.get(conversation_id))
            histories[conversation_id] = result.all_messages()
            return result
        """,
    ),
    "ainvoke": (
        "a LangGraph graph",
        """

        async def answer(messages, conversation_id):
            # A graph with a checkpointer remembers the earlier turns itself.
            has_begun = any(message["role"] == "assistant" for message in messages)
            if has_begun and getattr(AGENT, "checkpointer", None):
                messages = messages[-1:]
            config = {"configurable": {"thread_id": conversation_id}}
            return await AGENT.ainvoke({"messages": messages}, config)
        """,
    ),
    "get_all_tools": (
        "an agent of the OpenAI Agents SDK",
        """
        from agents import Runner


        async def answer(messages):
            return await Runner.run(AGENT, messages)
        """,
    ),
}


class Start(NamedTuple):
    """How evalrun will reach an agent."""

    target: dict[str, Any]
    note: str  # What was found, for the user to confirm.
    python: str = ""
    adapter: str = ""  # The source of eval_target.py, if it needs one.

    def files(self) -> dict[str, str]:
        keys = (f"    {key}: {_yaml(value)}" for key, value in self.target.items())
        slots = {
            "PYTHON": f"python: {_yaml(self.python)}\n\n" if self.python else "",
            "TARGET": "\n".join(keys),
            "QUESTION": _yaml(QUESTION),
        }
        text = re.sub("|".join(slots), lambda m: slots[m[0]], _TEMPLATE.read_text("utf-8"))
        return {"evalfile.yaml": text} | ({"eval_target.py": self.adapter} if self.adapter else {})


def start_from(agent: str, folder: Path, api_key_env: str | None = None) -> Start:
    """Paths in `agent` are relative to the working folder. Raises UsageError."""
    if re.match(r"https?://", agent, re.IGNORECASE):
        from evalrun.api.probing import probe

        read_dotenv(folder.absolute())
        return Start(*probe(agent, QUESTION, api_key_env))
    if api_key_env:
        raise UsageError("--api-key-env applies only to a URL")
    found = _REFERENCE.fullmatch(agent)
    if found and (Path(found[1]).is_file() or " " not in agent):
        return _from_code(Path(found[1]).absolute(), found[2], folder)
    return _from_command(agent, folder)


def _from_code(file: Path, name: str, folder: Path) -> Start:
    if not file.is_file():
        raise UsageError(f"there is no file {os.path.relpath(file)}")
    is_python = file.suffix == ".py"
    venv, python = next(_environments(file), ("", "")) if is_python else ("", "")
    where = venv and _relative(Path(venv), folder)
    used = f" It runs in {where}." if where else ""
    for each in (folder.absolute(), Path.cwd()):
        read_dotenv(each)
    with closing(workers.Pool()) as pool:
        pool.prepare(workers.Runtime(python=python))
        try:
            for method, (kind, source) in _FRAMEWORKS.items() if is_python else ():
                if _has(pool, f"{file}:{name}.{method}"):
                    target = _function("python", "eval_target.py:answer")
                    note = f"{name} is {kind}, which eval_target.py calls.{used}"
                    return Start(target, note, where, _adapter(source, file, name, folder))
            pool.load(f"{file}:{name}", OFFERED)
        except UserCodeError as error:
            hint = "name a function that takes the question, or a framework's agent"
            raise UsageError(str(error), hint=hint * ("importing" not in str(error))) from None
    target = _function("python" if is_python else "javascript", f"{_relative(file, folder)}:{name}")
    return Start(target, f"{name} gets each question, and returns the answer.{used}", where)


def _has(pool: workers.Pool, reference: str) -> bool:
    """Raises UserCodeError if its file cannot be imported."""
    try:
        pool.load(reference)
    except UserCodeError as error:
        if "has no function" not in str(error):
            raise
        return False
    return True


def _function(provider: str, reference: str) -> dict[str, Any]:
    return {"provider": provider, "function": reference, "observe": True}


def _environments(file: Path) -> Iterator[tuple[str, str]]:
    """The app's virtual environments with their interpreters, nearest first, within its project."""
    for home in file.parents:
        for venv in (home / ".venv", home / "venv"):
            for program in ("bin/python", "Scripts/python.exe"):
                if found := find_program(str(venv / program), str(home)):
                    yield str(venv), found
        if home == Path.cwd() or (home / ".git").exists():
            return


def _adapter(source: str, file: Path, name: str, folder: Path) -> str:
    home, parts = file.parent, [] if file.stem == "__init__" else [file.stem]
    while (home / "__init__.py").is_file():
        home, parts = home.parent, [home.name, *parts]
    if (module := ".".join(parts)) == "eval_target":
        raise UsageError("eval_target.py is the name of the file that init writes; rename yours")
    lines = ['"""How evalrun asks your agent. Pass it here whatever else it needs."""', ""]
    if (path := _relative(home, folder)) != ".":
        lines += ["import sys", "from pathlib import Path", ""]
        lines += [f"sys.path.insert(0, str((Path(__file__).parent / {path!r}).resolve()))", ""]
    if all(map(str.isidentifier, parts)):
        first, dot, rest = name.partition(".")
        lines.append(f"from {module} import {first} as tested")
        agent = f"tested{dot}{rest}"
    else:
        lines += ["from importlib import import_module", ""]
        lines.append(f"tested = import_module({module!r}).{name}")
        agent = "tested"
    return "\n".join([*lines, textwrap.dedent(source).replace("AGENT", agent)])


def _from_command(command: str, folder: Path) -> Start:
    try:
        words = [word.strip('"') for word in shlex.split(command, posix=os.name != "nt")]
    except ValueError as error:
        raise UsageError(f"cannot read the command: {error}") from None
    if not words or "\0" in command or not find_program(words[0], str(Path.cwd())):
        hint = "give FILE.py:NAME, FILE.js:NAME, a URL, or a command such as 'python agent.py'"
        raise UsageError(f"'{command}' is no function, URL or program that may be run", hint=hint)
    if shell := {"|", "&&", "||", ";", "<", ">"}.intersection(words):
        hint = "put it in a script, and name that"
        raise UsageError(
            f"the command runs without a shell, so '{min(shell)}' cannot work", hint=hint
        )
    for number, word in enumerate(words):  # It will run in the evalfile's folder.
        is_path = "/" in word or (number > 0 and os.path.isfile(word))  # noqa: PTH113
        if is_path and os.path.exists(word) and not Path(word).is_absolute():  # noqa: PTH110
            moved = _relative(Path(word), folder)
            words[number] = moved if number or "/" in moved else f"./{moved}"
    note = "The command gets each question on stdin, and prints the answer."
    return Start({"provider": "exec", "command": words, "observe": True}, note)


def _relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def _yaml(value: Any) -> str:
    is_word = isinstance(value, str) and value in ("python", "javascript", "exec", "http")
    return value if is_word else json.dumps(value, ensure_ascii=False)
