"""Every way in which a document can reach a file or run code, and whether it may.

Resolving a part of a document inlines its `{file:}`s and makes its functions absolute.
"""

import os
import re
from pathlib import Path
from typing import Any, Literal

from evalrun import datasets, workers
from evalrun.checks import KINDS, check_for
from evalrun.config.document.nodes import Map, Mistakes, Seq, located
from evalrun.config.document.parsing import read_bytes, read_document, read_text
from evalrun.config.document.schema import check_kind, free_form
from evalrun.config.prompts import result_templates
from evalrun.core.errors import Place, UsageError, UserCodeError, did_you_mean
from evalrun.core.templates import is_template

# file: written by the user. stored: such a one, made self-contained. row: part of a data set.
# posted: sent to the server.
Trust = Literal["file", "stored", "row", "posted"]

_SUBJECTS = {"stored": "a stored suite", "row": "a row of a data set", "posted": "a posted suite"}
_ROLES = ("system", "user", "assistant")
_ROLE_WITH = {"tool_calls": "assistant", "tool_call_id": "tool", "name": "tool"}
_ATTACHED = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf")
_PLAIN_NAME = re.compile(r"\{\{ *(?!(?i:true|false|none|vars|self|not)\b)[A-Za-z_]\w* *\}\}")
_PATH = re.compile(r"file://[^\s{]+|[\w./\\-]+\.(txt|md|j2|jinja2?|prompt|json|ya?ml)")
_CHECK_ARGUMENTS = (
    "case",
    "vars",
    "messages",
    "tool_calls",
    "context",
    "metadata",
    "steps",
    "usage",
    "options",
)


class Origin:
    """Where a document came from. Its methods raise UsageError."""

    def __init__(
        self, folder: Path, trust: Trust, mistakes: Mistakes, files: set[Path] | None = None
    ) -> None:
        self.folder = folder
        self.trust = trust
        self.mistakes = mistakes
        self.files = set() if files is None else files  # All that it named.
        self.loaded: set[Path] = set()  # Those that a check's code loads, as the app may too.

    def beside(self, file: Path, trust: Trust) -> "Origin":
        self.files.add(file)
        origin = Origin(file.parent, trust, self.mistakes, self.files)
        origin.loaded = self.loaded
        return origin

    def allow(self, deed: str, place: Place, *trusted: Trust) -> None:
        if self.trust != "file" and self.trust not in trusted:
            hint = "write this in the evalfile or a YAML case file"
            raise UsageError(f"{_SUBJECTS[self.trust]} cannot {deed}", place, hint)

    def path(self, name: str, place: Place) -> Path:
        self.allow("read a file", place)
        return self._absolute(name)

    def function(
        self, written: str, place: Place, offered: tuple[str, ...] | None, language: str = ""
    ) -> str:
        """Import a function that takes one value and any of `offered`; None skips that check."""
        self.allow("run code", place, "stored")
        reference = written
        actual = "javascript" if workers.is_javascript(workers.file_of(written)) else "python"
        if language not in ("", actual):
            raise UsageError(
                f"this is not a {language} function", place, f"write '{actual}' for it"
            )
        if file := workers.file_of(written):
            reference = f"{self._absolute(str(file))}:{written.rpartition(':')[2]}"
        pool = workers.current()
        try:
            pool.load(reference, offered)
        except UserCodeError as error:
            raise UsageError(str(error), place) from None
        if file := workers.file_of(reference):
            self.files.update(pool.imported_by(file))
        return reference

    def resolve_suite(self, suite: Map) -> None:
        """All but its cases."""
        for key, deed in (("targets", "name a target"), ("paths", "name a file")):
            if key in suite:
                self.allow(deed, suite.where_key(key), "stored")
        self.resolve_prompts(suite)
        for tool in suite.get("tools", ()):
            if tool.pop("type", None):  # OpenAI's form.
                definition = tool.pop("function")
                tool.update(definition)
                tool.places = {**tool.places, **definition.places}
            elif "function" in tool:
                with self.mistakes.gathering():
                    tool["function"] = self.function(tool["function"], tool.where("function"), None)
        self.resolve_checks(suite.get("expect", ()))
        if self.trust == "posted":
            for key in ("system", "prompt", "expect", "user"):
                self._refuse_logic(suite.get(key), suite.where(key))
            for _, (source, place) in result_templates(suite):
                self._refuse_logic(source, place)

    def resolve_prompts(self, parent: Map) -> None:
        for key in ("system", "prompt"):
            with self.mistakes.gathering():
                value = parent.get(key)
                if isinstance(value, Seq):
                    for message in value:
                        self._resolve_message(message, templated=True)
                elif isinstance(value, Map) and "file" not in value:
                    [(language, name)] = value.items()
                    value[language] = self.function(name, value.where(language), (), language)
                else:
                    self._refuse_path_as_text(parent, key)
                    self._inline_text(parent, key)

    def resolve_case(self, case: Map) -> None:
        variables = case.get("vars", {})
        for name, value in variables.items():
            # Anywhere but in the user's own YAML, this is data like any other mapping.
            if self.trust in ("file", "posted") and _names_file(value):
                is_image = Path(value["file"]).suffix.lower() in _ATTACHED
                place = value.where("file")
                variables[name] = (
                    self._image(value["file"], place)
                    if is_image
                    else read_text(self.path(value["file"], place), place)
                )
        if isinstance(case.get("input"), Map):
            for message in case["input"]["messages"]:
                self._resolve_message(message)
        turns = case.get("turns", ())
        for index, turn in enumerate(turns):
            if isinstance(turn, str):
                turns[index] = located({"input": turn}, turns.where(index), loose=False)
            else:
                self._resolve_images(turn)
                self.resolve_checks(turn.get("expect", ()))
        self.resolve_checks(case.get("expect", ()))

    def resolve_checks(self, checks: Any) -> None:
        for check in checks:
            with self.mistakes.gathering():
                self._resolve_check(check)

    def _resolve_check(self, check: Map) -> None:
        kind = check_kind(check)
        value, place = check[kind], check.where(kind)
        if "by" in check:
            self.allow("name a judge", check.where_key("by"), "stored")
        if kind not in KINDS:  # Before it is loaded.
            self.allow("run a plug-in", check.where_key(kind), "stored")
        declared = check_for(kind)
        if declared.privilege:
            self.allow(declared.privilege, place, "stored")
        for key in check.keys() & declared.paths:
            check[key] = self._path_by_case(check[key], check.where(key))
        if kind in KINDS and "files" in check:
            names = check["files"]
            names[:] = [self._loaded(name, names.where(at)) for at, name in enumerate(names)]
        if kind in KINDS and "transform" in check:
            where = check.where("transform")
            check["transform"] = self.function(check["transform"], where, _CHECK_ARGUMENTS)
        if declared.run is None:
            self.resolve_checks([value] if isinstance(value, Map) else value)
        elif declared.code == "function" and isinstance(value, str):
            check[kind] = self.function(value, place, _CHECK_ARGUMENTS, kind)
        elif declared.code == "command":
            check["folder"] = os.path.normpath(self.folder / check.get("folder", "."))
            self.files.update(command_files(value, Path(check["folder"])))
        elif declared.file in ("text", "prompt"):
            if declared.file == "prompt":
                self._refuse_path_as_text(check, kind)
            self._inline_text(check, kind)
        elif declared.file == "schema" and _names_file(value):
            path = self.path(value["file"], place)
            check[kind] = free_form(read_document(path, place, self.mistakes))
            if not isinstance(check[kind], dict):
                raise UsageError(f"{value['file']} does not hold a JSON Schema", place)

    def _path_by_case(self, name: str, place: Place) -> str | dict[str, str]:
        """A template is kept apart from the folder before it, which no case may lead out of."""
        if not is_template(name):
            return str(self.path(name, place))
        self.allow("read a file", place)
        start = re.split(r"\{[{%#]", name)[0].rfind("/") + 1
        return {"folder": os.path.normpath(self.folder / name[:start]), "name": name[start:]}

    def _loaded(self, name: str, place: Place) -> str:
        self.allow("name a file", place, "stored")
        if not (path := self._absolute(name)).is_file():
            raise UsageError(f"there is no file '{name}'", place)
        self.loaded.update([path, *workers.current().imported_by(path)])
        self.files.update(self.loaded)
        return str(path)

    def _resolve_message(self, message: Map, templated: bool = False) -> None:
        # Servers have roles of their own, so only a near miss of a usual one is a mistake.
        role = message["role"]
        if role not in _ROLES and (hint := did_you_mean(role, _ROLES)).startswith("did"):
            raise UsageError(f"unknown role '{role}'", message.where("role"), hint)
        for key, owner in _ROLE_WITH.items():
            if key in message and (templated or role != owner):
                problem = f"'{key}' applies only to a message with role: {owner} in a case's input"
                raise UsageError(problem, message.where_key(key))
        if isinstance(message["content"], Seq):
            _flatten_parts(message)
        self._inline_text(message, "content")
        if message.get("images") and role != "user":
            raise UsageError("only a user's message can hold images", message.where("role"))
        self._resolve_images(message, templated)

    def _resolve_images(self, message: Map, templated: bool = False) -> None:
        images = message.get("images", ())
        for index, image in enumerate(images):
            place = images.where(index)
            if isinstance(image, Map):
                images[index] = self._image(image["file"], place)
            elif not image.startswith("data:"):
                self.allow("name a URL", place, "stored", "row")
                if not re.match("https?://", image) and not (templated and is_template(image)):
                    hint = f"for a file, write {{file: {image[:60]}}}"
                    raise UsageError("an image must be an https or data URL", place, hint)

    def _image(self, name: str, place: Place) -> str:
        if not (url := datasets.data_url(read_bytes(self.path(name, place), place), name)):
            raise UsageError(f"{name} is not a PNG, JPEG, GIF, WebP or PDF file", place)
        return url

    def _refuse_path_as_text(self, parent: Map, key: str) -> None:
        text = parent.get(key)
        if self.trust == "file" and isinstance(text, str) and _PATH.fullmatch(text):
            hint = f"to read the file, write {{file: {text.removeprefix('file://')}}}"
            raise UsageError("the model would be sent this path as text", parent.where(key), hint)

    def _inline_text(self, parent: Map, key: str) -> None:
        if isinstance(named := parent.get(key), Map):
            path = self.path(named["file"], named.where("file"))
            # The line break that ends a file is the editor's, not the author's.
            parent[key] = read_text(path, named.where("file")).removesuffix("\n")
            parent.places = {**parent.places, key: Place(str(path))}

    def _refuse_logic(self, value: Any, place: Place) -> None:
        if isinstance(value, Map | Seq):
            for key in value if isinstance(value, Map) else range(len(value)):
                self._refuse_logic(value[key], value.where(key))  # type: ignore[index]
        elif isinstance(value, str) and is_template(_PLAIN_NAME.sub("%", value)):
            self.mistakes.add("a posted template can hold only plain names, as {{ name }}", place)

    def _absolute(self, name: str) -> Path:
        path = Path(os.path.normpath(self.folder / name))
        self.files.add(path)
        return path


def command_files(command: list[str], folder: Path) -> list[Path]:
    """The project's own scripts among a command's words, and what they import.

    An interpreter is not one of them.
    """
    paths = [Path(os.path.normpath(folder / word)) for word in command if not Path(word).anchor]
    # os.path, unlike Path, takes a word that is too long to be a name for no file.
    scripts = [path for path in paths if os.path.isfile(path) and not path.is_symlink()]  # noqa: PTH113
    return [*scripts, *(f for script in scripts for f in workers.current().imported_by(script))]


def _names_file(value: Any) -> bool:
    return isinstance(value, Map) and len(value) == 1 and isinstance(value.get("file"), str)


def _flatten_parts(message: Map) -> None:
    """Turn content in OpenAI's form into text and images."""
    parts, texts = message["content"], []
    images = message.setdefault("images", Seq(parts.place))
    for part in parts:
        key = next((key for key in ("text", "image_url", "file") if key in part), None)
        _refuse_extras(part, ("type", key) if key else tuple(part))
        image = part.get("image_url", part.get("file"))
        if isinstance(image, Map):
            _refuse_extras(image, ("url", "file_data", "filename"))
            image = image.get("url", image.get("file_data"))
        if isinstance(part.get("text"), str | int | float):
            texts.append(str(part["text"]))
        elif isinstance(image, str):
            images.append(image)
        else:
            hint = "write {type: text, text: ...} or {type: image_url, image_url: {url: ...}}"
            raise UsageError("this part is neither text nor an image", part.place, hint)
    message["content"] = "\n".join(texts)


def _refuse_extras(part: Map, known: tuple[str, ...]) -> None:
    for key, value in part.items():
        if key not in known and value not in (None, [], "auto"):
            hint = "remove it"
            if key == "cache_control":
                hint = "for Anthropic, cache with params: {cache_control: {type: ephemeral}}"
            raise UsageError(f"'{key}' would not be sent with this part", part.where_key(key), hint)
