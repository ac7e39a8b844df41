"""Whether an app can be run as it was. If today's code might answer instead, --against refuses."""

import os
import re
from contextlib import suppress
from pathlib import Path

from evalrun import providers, workers
from evalrun.config.old_files import OldFiles, is_program
from evalrun.core.errors import Mistake, UsageError, shown_path
from evalrun.core.plan import Plan, TargetSpec
from evalrun.targets import apps_among
from evalrun.workers.commands import find_program

WAY_OUT = "declare the old version as another target and use --against @TARGET, or save a baseline"
_PYTHON = re.compile(r"(python|pypy)[\d.]*w?")
# These run what they find in the working folder.
_RUNNERS = re.compile(
    r"node|np[mx]|pnpm|yarn|bunx?|deno|tsx|go|cargo|make|just|task|uv|poetry|pdm|hatch|pipenv"
    r"|dotnet|mvn|gradle|bundle|mix|(ba|da|z)?sh"
)
_REMOTE = re.compile(r"docker(-compose)?|podman|kubectl|ssh|curl|wget")


def refuse_unversioned(plan: Plan, top: Path) -> None:
    """Of these, git has no old version to give."""
    mistakes = []
    if plan.selection.outputs is not None:
        mistakes.append(Mistake("--outputs has no old version for --against", hint=WAY_OUT))
    for app in apps_among(plan.targets.values()):
        file = workers.file_of(app.settings["function"]) if "function" in app.settings else None
        if "url" in app.settings and "start" not in app.settings:
            why = "is one service, which would answer for both versions"
        elif app.provider not in providers.NAMES:
            why = "is a plug-in, which is installed in one version only"
        elif "function" in app.settings and not (file and file.resolve().is_relative_to(top)):
            why = "is not in this repository"
        else:
            continue
        mistakes.append(Mistake(f"--against: '{app.name}' {why}", app.place, WAY_OUT))
    if mistakes:
        raise UsageError(mistakes)


def refuse_built(plan: Plan, files: OldFiles) -> None:
    """Before the old evalfile is read, which would merely find such a program missing."""
    for app in apps_among(plan.targets.values()):
        words = app.settings.get("command") or app.settings.get("start") or ()
        for path in (Path(os.path.normpath(Path(app.folder).resolve() / w)) for w in words):
            if any(map(path.is_relative_to, files.built)):
                why = f"runs {shown_path(path)}, which is built from today's code"
                hint = f"build it within the command; or {WAY_OUT}"
                raise UsageError(f"--against: '{app.name}' {why}", app.place, hint)


def doubt_about(app: TargetSpec, files: OldFiles) -> str:
    """Why it cannot be ensured that this target runs the old code, or ""."""
    if "function" in app.settings:
        file = workers.file_of(app.settings["function"])
        is_old = file and file.resolve().is_relative_to(files.top)
        # Node's worker guards itself, but not the programs that it starts.
        if is_old and workers.is_javascript(file) and (name := files.hard_coded_path()):
            return f"may run {name}, which names today's files by their full path"
        return "" if is_old else "is in no file that git tracked"
    command = app.settings.get("command") or app.settings.get("start")
    if not command:
        return "was a service or a plug-in, of which only today's version is at hand"
    return _doubt_about_command(command, app.folder, files)


def _doubt_about_command(command: list[str], folder: str, files: OldFiles) -> str:
    program = Path(find_program(command[0], folder) or command[0])
    name = program.name.lower().removesuffix(".exe").removesuffix(".cmd")
    arguments = (Path(folder, word.rpartition("=")[2]) for word in command[1:])
    paths = [p.resolve() for p in (program, *arguments) if os.path.exists(p)]  # noqa: PTH110
    for path in paths:
        if path.is_relative_to(files.today) and not path.is_relative_to(files.scratch):
            if not files.is_shared(path):
                return f"runs today's {shown_path(path)}"
            if path.is_file() and is_program(path) and not _is_library(path):
                return f"runs {shown_path(path)}, of which git has no old version"
    if _REMOTE.fullmatch(name):
        return f"is reached through {name}, which would lead to today's version"
    if _PYTHON.fullmatch(name) or _is_python_script(program):
        flags = command[1:3] if _PYTHON.fullmatch(name) else ()
        hiding = [word for word in flags if re.fullmatch(r"-[a-zA-Z]*[IE][a-zA-Z]*", word)]
        return f"runs Python with {hiding[0]}, which hides what it imports" if hiding else ""
    if file := files.hard_coded_path():
        return f"may run {file}, which names today's files by their full path"
    is_ours = [path.is_relative_to(files.top) for path in paths]
    if is_ours[0] or _RUNNERS.fullmatch(name) or (any(is_ours) and not files.builds(name)):
        return ""
    return f"runs {command[0]}, which is not in this repository"


def _is_python_script(program: Path) -> bool:
    """As pip installs them, which for a long path takes a second line."""
    with suppress(OSError), program.open("rb") as opened:
        return bool(re.match(rb"#!(.*python|/bin/sh\n\'\'\'exec.*python)", opened.read(1000)))
    return False


def _is_library(file: Path) -> bool:
    marks = ("pyvenv.cfg", "conda-meta")
    if {"node_modules", "vendor"}.intersection(file.parts):
        return True
    return any((folder / mark).exists() for folder in file.parents for mark in marks)
