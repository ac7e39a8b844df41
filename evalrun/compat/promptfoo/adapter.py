"""The Python file beside the evalfile, through which promptfoo-style functions are called."""

import ast
import builtins
import json
import keyword
import re
from importlib.resources import files
from typing import Any

from evalrun.compat.promptfoo.names import REFERENCE, Names
from evalrun.core.codec import well_formed

_HEAD = '"""Lets evalrun call Python code that was written for promptfoo."""'


class Adapter:
    def __init__(self, file_name: str, root: str) -> None:
        """`root` is the path from the adapter's folder to the promptfoo config's."""
        self._file_name, self._root = file_name, root
        self._used: set[str] = set()
        self._functions: dict[tuple[str, str], str] = {}
        source = files(__package__).joinpath("adapter.py.in").read_text("utf-8")
        self._library = _statements(source)
        words = {*re.findall(r"\w+", source), *keyword.kwlist, *dir(builtins)}
        self._names = Names("_", taken=words)

    def helper(self, name: str) -> str:
        """A reference to one of the library's functions."""
        self._used.add(name)
        return f"{self._file_name}:{name}"

    def provider(self, name: str, kind: str, what: str | list[str], config: dict[str, Any]) -> str:
        call = f"{kind}_provider({_literal(what)}, prompt, vars, config={_literal(config)})"
        return self._define(name, "prompt, vars", call)

    def prompt(self, name: str, function: str, config: dict[str, Any]) -> str:
        call = f"python_prompt({_literal(function)}, vars, config={_literal(config)})"
        return self._define(name, "vars", call)

    def source(self) -> str:
        """The file, with only those parts of the library that are used; "" if none is."""
        own = [
            f"def {name}({parameters}):\n    return {call}"
            for (parameters, call), name in self._functions.items()
        ]
        needed = self._used.union(*(_names_read(text) for text in own))
        if not needed:
            return ""
        while more := {n for m in needed for n in _names_read(self._library.get(m, ""))} - needed:
            needed |= more
        kept = [text for name, text in self._library.items() if name in needed]
        imports = [text for text in kept if text.startswith(("import ", "from "))]
        imports = [
            f"\n{text}" if text.endswith(("sandbox", "evalrun")) else text for text in imports
        ]
        functions = [text for text in kept if text.startswith("def ")]
        root = "" if self._root == "." else f" / {_literal(self._root)}"
        constants = [f"ROOT = Path(__file__).parent{root}"] if "ROOT" in needed else []
        constants += [text for text in kept if text.startswith("_")]
        top = "\n\n".join(filter(None, [_HEAD, "\n".join(imports), "\n".join(constants)]))
        return "\n\n\n".join([top, *own, *functions]) + "\n"

    def _define(self, name: str, parameters: str, call: str) -> str:
        if (parameters, call) not in self._functions:
            identifier = re.sub(r"^[\d_]+", "", re.sub(r"[^a-z0-9]+", "_", name.lower()))
            self._functions[parameters, call] = self._names.new(identifier, "function")
        return f"{self._file_name}:{self._functions[parameters, call]}"


def _statements(source: str) -> dict[str, str]:
    """Each top-level statement, by the name that it defines."""
    lines, found = source.splitlines(), {}
    for statement in ast.parse(source).body:
        text = "\n".join(lines[statement.lineno - 1 : statement.end_lineno])
        found[re.split(r"^def |^(?:from \w+ )?import |^", text, maxsplit=1)[1].split()[0]] = text
    return {re.split(r"\W", name)[0]: text for name, text in found.items()}


def _names_read(source: str) -> set[str]:
    names = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    return names | {"Path"} if "ROOT" in names else names


def _literal(value: Any) -> str:
    """Python source for a setting, in which `${NAME}` reads the environment."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_text(k)}: {_literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_literal, value)) + "]"
    if not isinstance(value, str):
        return re.sub(r"inf|nan", r'float("\g<0>")', repr(value))
    parts, start = [], 0
    for found in REFERENCE.finditer(value):
        default = "" if found[2] is None else _text(found[2])
        read = f'os.getenv("{found[1]}", {default})' if default else f'os.environ["{found[1]}"]'
        parts += [_text(value[start : found.start()]), read]
        start = found.end()
    return " + ".join(part for part in [*parts, _text(value[start:])] if part != '""') or '""'


def _text(text: str) -> str:
    return json.dumps(well_formed(text), ensure_ascii=False)
