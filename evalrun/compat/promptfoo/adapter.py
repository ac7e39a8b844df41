"""The files beside the evalfile, through which promptfoo-style functions are called."""

import ast
import builtins
import json
import keyword
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

from evalrun.compat.promptfoo.findings import NotCarried
from evalrun.compat.promptfoo.names import REFERENCE, Names
from evalrun.core.codec import well_formed

_HEAD = '"""Lets evalrun call Python code that was written for promptfoo."""'


_OWN, _AT_IMPORT = "// THE PROJECT'S OWN\n", "\n// ONLY WHILE IMPORTING"
_RESERVED = "arguments case class debugger delete do enum eval extends finally instanceof interface"
_RESERVED += " package private protected public static super switch var void while with yield"


def is_python(step: str) -> bool:
    """Of a reference to a file, or of a transform, which may also be inline JavaScript."""
    return re.fullmatch(r"[^\n]+\.py(:[\w.]+)?", step) is not None


class Adapters:
    def __init__(self, evalfile: Path, root: str) -> None:
        """`root` is the path from the evalfile's folder to the promptfoo config's."""
        stem = re.sub(r"\W", "_", evalfile.stem) + "_adapter"
        self.python, self.node = _Python(f"{stem}.py", root), _Node(f"{stem}.mjs", root)
        self._folder = evalfile.parent

    def of(self, reference: str) -> "_Python | _Node":
        return self.python if is_python(reference) else self.node

    def transform(self, steps: list[str], **options: Any) -> str:
        """A function that takes an answer through these steps. Raises NotCarried."""
        options = {key: value for key, value in options.items() if value}
        in_python = [step.startswith("file://") and is_python(step) for step in steps]
        if not any(in_python):
            return self.node.define("transform", "transform", {"steps": steps, **options})
        if not all(in_python) or options.keys() & {"calls", "context"}:
            raise NotCarried("a Python transform together with one in JavaScript, or with tools")
        return self.python.transform([step.removeprefix("file://") for step in steps], options)

    def sources(self, code: list[str]) -> dict[Path, str]:
        """Those that are used. `code` holds the paths of the files that they call."""
        texts = {self.python.file_name: self.python.source()}
        texts[self.node.file_name] = self.node.source(code)
        return {self._folder / name: text for name, text in texts.items() if text}


class _Node:
    language = "javascript"

    def __init__(self, file_name: str, root: str) -> None:
        self.file_name, self._root = file_name, root
        self._is_used = False
        self._functions: dict[str, str] = {}
        source = files(__package__).joinpath("adapter.mjs").read_text("utf-8")
        self._library = source.partition(_AT_IMPORT)[0]
        code = re.sub(r"/\*\*.*|//.*", "", self._library)
        self._names = Names("_", taken={*re.findall(r"\w+", code), *_RESERVED.split()})

    def helper(self, name: str) -> str:
        self._is_used = True
        return f"{self.file_name}:{name}"

    def prompt(self, name: str, function: str, config: Any, provider: Any) -> str:
        return self.define(name, "prompt", function, {"config": config, "provider": provider})

    def define(self, name: str, maker: str, *values: Any) -> str:
        """A reference to the function that the library's `maker` gives for these values."""
        listed = ", ".join(json.dumps(value, ensure_ascii=False) for value in values)
        if (call := well_formed(f"{maker}({listed})")) not in self._functions:
            self._functions[call] = self._names.new(_identifier(name), "function")
        return self.helper(self._functions[call])

    def source(self, code: list[str]) -> str:
        own = [f"export const {name} = {call};\n" for call, name in self._functions.items()]
        if typed := next((file for file in code if file.endswith("ts")), None):
            # So that a missing tool stops the run at its start.
            own.insert(0, f"await evalrun.allowTypeScript(path.resolve(ROOT, {_text(typed)}));\n")
        text = self._library.replace('url)), ".")', f"url)), {_text(self._root)})", 1)
        return text.replace(_OWN + "\n", "".join(own) + "\n" * bool(own)) if self._is_used else ""


class _Python:
    language = "python"

    def __init__(self, file_name: str, root: str) -> None:
        self.file_name, self._root = file_name, root
        self._used: set[str] = set()
        self._functions: dict[tuple[str, str], str] = {}
        source = files(__package__).joinpath("adapter.py.in").read_text("utf-8")
        self._library = _statements(source)
        words = {*re.findall(r"\w+", source), *keyword.kwlist, *dir(builtins)}
        self._names = Names("_", taken=words)

    def helper(self, name: str) -> str:
        """A reference to one of the library's functions."""
        self._used.add(name)
        return f"{self.file_name}:{name}"

    def provider(self, name: str, kind: str, what: str | list[str], config: dict[str, Any]) -> str:
        call = f"{kind}_provider({_literal(what)}, prompt, vars, config={_literal(config)})"
        return self._define(name, "prompt, vars", call)

    def prompt(self, name: str, function: str, config: Any, provider: Any) -> str:
        given = f"config={_literal(config)}, provider={_literal(provider)}"
        return self._define(name, "vars", f"python_prompt({_literal(function)}, vars, {given})")

    def transform(self, steps: list[str], options: dict[str, Any]) -> str:
        given = "answer, vars, messages, metadata"
        call = f"transformed({given}, {_literal({'steps': steps, **options})})"
        return self._define("transform", given, call)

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
        functions = [text for text in kept if text.startswith("def ")]
        root = "" if self._root == "." else f" / {_literal(self._root)}"
        constants = [f"ROOT = Path(__file__).parent{root}"] if "ROOT" in needed else []
        constants += [text for text in kept if text.startswith("_")]
        top = "\n\n".join(filter(None, [_HEAD, "\n".join(imports), "\n".join(constants)]))
        return "\n\n\n".join([top, *own, *functions]) + "\n"

    def _define(self, name: str, parameters: str, call: str) -> str:
        if (parameters, call) not in self._functions:
            self._functions[parameters, call] = self._names.new(_identifier(name), "function")
        return f"{self.file_name}:{self._functions[parameters, call]}"


def _identifier(name: str) -> str:
    return re.sub(r"^[\d_]+", "", re.sub(r"[^a-z0-9]+", "_", name.lower()))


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
