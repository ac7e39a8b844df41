"""A repository's files as they were at a commit, in a scratch folder that does not outlast us.

Ignored files are linked in, so that they serve both versions; but not what was built from today's
code, and not the links in node_modules that lead back to it.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path

from evalrun.core.errors import UsageError, shown_path
from evalrun.core.git import LINK, SUBMODULE, GitError, Repository
from evalrun.core.project_files import SOURCE_CODE, files_under
from evalrun.store.liveness import Claim, is_claimed
from evalrun.workers import old_code
from evalrun.workers.trees import NEW_TREE

_PREFIX = "evalrun-old-"
# It waits for our end of a pipe to close. A dying worker may still be writing, hence the retry.
_REMOVER = 'read -r _; rm -rf -- "$1"; sleep 1; rm -rf -- "$1"'
_NO_SIDE_EFFECTS = ("core.splitIndex=false", "core.fsmonitor=false", f"core.hooksPath={os.devnull}")

_NEVER_SHARED = re.compile(r"__pycache__|\.evalrun|.*\.pyc|.*\.egg-info")
_BUILD_FOLDERS = re.compile(r"_?(build|dist)([-_].*)?|bin|lib|out")
_BUILD_TOOLS_FOLDERS = re.compile(r"target|obj|\.(next|nuxt|output|svelte-kit|build)")
_COMPILED = re.compile(r"\.(so|pyd|dll|dylib|exe|jar|class|wasm|node)$")
_MOST_LOOKED_AT = 2000
_SETUP_NAME = re.compile(r"""(?:\[metadata\]|\bsetup\().*?\bname\s*=\s*["']?([\w.-]+)""", re.DOTALL)


class OldFiles:
    def __init__(self, repository: Repository, commit: str, scratch: Path) -> None:
        self.today, self.commit, self.scratch = repository.top, commit, scratch
        self.top = scratch / "tree" / (self.today.name or "root")
        self.shared: list[Path] = []  # Today's ignored files and folders that are linked in,
        self.built: list[Path] = []  # and those that are not.
        self._names: list[Path] = []
        self._packages: dict[str, Path] = {}
        self._spelt = re.compile(rf"(?<![\w.-]){re.escape(str(self.today))}(?![\w.-])[^:;\s\"']*")
        repositories = list(self._check_out(repository, commit))
        for manifest in (name for name in self._names if name.name == "package.json"):
            with suppress(OSError, ValueError, LookupError, TypeError):
                self._packages[json.loads(manifest.read_bytes())["name"]] = manifest.parent
        for each in repositories:
            ignored = ("--others", "--ignored", "--exclude-standard", "--directory")
            listed = sorted(each.names("ls-files", *ignored))
            # Git also lists a folder in which there is nothing but ignored files, then those.
            for name, following in zip(listed, [*listed[1:], ""], strict=False):
                if not (name.endswith("/") and following.startswith(name)):
                    self._share(each.top / name)
        new = (name for name in repository.untracked() if SOURCE_CODE.search(name))
        self.changed = sorted({*repository.differing(commit), *new})

    def of(self, path: Path) -> Path | None:
        """The old place of a path in the working tree."""
        if not path.is_relative_to(self.today):
            path = path.resolve()
        return self.top / path.relative_to(self.today) if path.is_relative_to(self.today) else None

    def is_shared(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.shared))

    def translated(self, text: str) -> str:
        """A setting or variable, with its paths into the working tree turned to the old files."""

        def moved(found: re.Match[str]) -> str:
            path = Path(found[0])
            if self.is_shared(path) or path.is_relative_to(self.scratch):
                return found[0]
            return str(self.top) + found[0].removeprefix(str(self.today))

        return self._spelt.sub(moved, text)

    def hard_coded_path(self) -> str:
        """An old source file, not Python's, that names something changed by its path here."""
        changed = [self.today / name for name in self.changed]
        try:
            search = ("-l", "-I", "-F", "-e", str(self.today), self.commit)
            found = Repository(self.today).names("grep", *search)
        except GitError:  # That is how it says that there is none.
            return ""
        for name in (each.partition(":")[2] for each in found):
            if is_program(file := self.top / name) and file.suffix != ".py":
                named = self._spelt.findall(file.read_text("utf-8", "replace"))
                if any(path.is_relative_to(each) for each in named for path in changed):
                    return name
        return ""

    def builds(self, program: str) -> bool:
        """Whether a program of this name is one that the project installs."""
        if any(file.parent.parts[-2:] == ("cmd", program) for file in self._names):
            return True
        named = re.compile(rf"""(name"?\s*[=:]\s*|"bin":\s*\{{[^}}]*)"{re.escape(program)}\"""")
        manifests = (f for f in self._names if f.name in ("package.json", "Cargo.toml"))
        return any(named.search(file.read_text("utf-8", "replace")) for file in manifests)

    def shown(self, text: str) -> str:
        """A message, with old files named as git names them."""
        return text.replace(f"{self.top}{os.sep}", f"{self.commit[:7]}:")

    def guard(self) -> tuple[dict[str, str], Path]:
        """The variables that make every Python process run the guard, and its script."""
        folder = self.scratch / "guard"
        folder.mkdir()
        script = Path(shutil.copyfile(old_code.__file__, folder / "sitecustomize.py"))
        projects = {
            old_code.project_name(name): str(file.parent)
            for file in sorted(self._names, key=lambda file: -len(file.parts))
            if file.name in ("pyproject.toml", "setup.cfg", "setup.py") and file.is_file()
            if (name := _project_name(file))
        }
        ours = [Path(__file__).resolve().parents[1], folder]
        settings = {
            "today": str(self.today),
            "old": str(self.top),
            "shared": [*map(str, self.shared), *(str(p.resolve()) for p in self.shared + ours)],
            "changed": [
                str(path)
                for path in (self.today / name for name in self.changed)
                if not path.is_relative_to(ours[0])
            ],
            "projects": projects,
            "refusals": str(self.scratch / "refusals"),
        }
        (folder / "settings.json").write_text(json.dumps(settings), "utf-8")
        search = filter(None, [str(folder), self.translated(os.getenv("PYTHONPATH", ""))])
        return {
            "PYTHONPATH": os.pathsep.join(search),
            old_code.SETTINGS: str(folder / "settings.json"),
            # Else `uv run` would install the old version into the environment that both use.
            "UV_NO_SYNC": "1",
        }, script

    def refusal(self) -> str:
        """Why the guard ended a process, if it has."""
        file = self.scratch / "refusals"
        return file.read_text("utf-8").partition("\n")[0] if file.exists() else ""

    def _check_out(self, repository: Repository, commit: str) -> Iterator[Repository]:
        """Through an index of our own. It yields the repository, and its submodules."""
        top = self.top / repository.top.relative_to(self.today)
        (top / ".git").mkdir(parents=True)  # An app may find its root by this.
        index = {"GIT_INDEX_FILE": str(top / ".git" / "index")}
        quietly = [word for setting in _NO_SIDE_EFFECTS for word in ("-c", setting)]
        repository.run(*quietly, "read-tree", commit, env=index)
        repository.run(*quietly, "checkout-index", "--all", f"--prefix={top}/", env=index)
        yield repository
        for entry in repository.names("ls-tree", "-r", commit):
            description, _, name = entry.partition("\t")
            mode, _, content = description.split()
            self._names.append(top / name)
            if mode == LINK and (top / name).is_symlink():
                self._mend_link(top / name, repository.top / name)
            elif mode == SUBMODULE:
                yield from self._submodule(repository.top / name, content)

    def _submodule(self, folder: Path, commit: str) -> Iterator[Repository]:
        name = shown_path(folder)
        if not folder.is_dir():
            hint = "gate this one change against a baseline file, or with --against @TARGET"
            raise UsageError(f"--against: the old version needs the submodule {name}", hint=hint)
        if (folder / ".git").exists():  # Else neither version has it.
            if not Repository(folder).object(f"{commit}^{{commit}}"):
                hint = f"run: git -C {name} fetch origin {commit}"
                raise UsageError(f"--against: the submodule {name} lacks its old commit", hint=hint)
            yield from self._check_out(Repository(folder), commit)

    def _mend_link(self, link: Path, original: Path) -> None:
        """It must lead where it would have, or to the old place of that."""
        meant = Path(os.path.normpath(original.parent / link.readlink()))
        link.unlink()
        link.symlink_to(self.of(meant) or meant)

    def _share(self, path: Path) -> None:
        link = self.top / path.relative_to(self.today)
        if _NEVER_SHARED.fullmatch(path.name) or self.scratch.is_relative_to(path):
            return
        if os.path.lexists(link) or not link.parent.resolve().is_relative_to(self.top):
            return
        if _is_built(path):
            self.built.append(path)
            return
        with suppress(FileExistsError, NotADirectoryError):  # A file stood where a folder is now.
            link.parent.mkdir(parents=True, exist_ok=True)
            if path.name == "node_modules" and path.is_dir():
                self._share_modules(path, link)
            else:
                link.symlink_to(self._old_target(path) or path, path.is_dir())
            self.shared.append(path)

    def _share_modules(self, folder: Path, copy: Path, scope: str = "") -> None:
        """One by one, as the packages of a workspace are among them."""
        copy.mkdir()
        for path in folder.iterdir():
            if not scope and path.is_dir() and (path.name[0] == "@" or path.name == ".bin"):
                self._share_modules(path, copy / path.name, f"{path.name}/")
            else:
                old = self._old_target(path) or self._packages.get(scope + path.name)
                (copy / path.name).symlink_to(old or path, path.is_dir())

    def _old_target(self, link: Path) -> Path | None:
        """For an ignored link to a part of the project, the old place of that part."""
        if not link.is_symlink():
            return None
        old = self.of(link.resolve())
        return None if old is None or "node_modules" in old.parts[len(self.top.parts) :] else old


def _project_name(file: Path) -> str:
    text = file.read_text("utf-8-sig", "replace")
    if file.suffix != ".toml":
        return found[1] if (found := _SETUP_NAME.search(text)) else ""
    with suppress(ValueError, LookupError, TypeError):
        settings = tomllib.loads(text)
        return str(settings.get("project", {}).get("name") or settings["tool"]["poetry"]["name"])
    return ""


def _is_built(path: Path) -> bool:
    """Whether an ignored file or folder is a program that a build has left."""
    if path.is_symlink():
        return False
    if path.is_file():  # A lone Python file is more likely local settings, or a version number.
        return path.suffix != ".py" and path.name[0] != "." and is_program(path)
    if _BUILD_FOLDERS.fullmatch(path.name):
        return any(map(is_program, islice(files_under(path), _MOST_LOOKED_AT)))
    return bool(_BUILD_TOOLS_FOLDERS.fullmatch(path.name))


def is_program(file: Path) -> bool:
    if SOURCE_CODE.search(file.name) or _COMPILED.search(file.name):
        return True
    return not file.suffix and os.access(file, os.X_OK)


@contextmanager
def checked_out(repository: Repository, commit: str) -> Iterator[OldFiles]:
    """Raises UsageError."""
    with ExitStack() as stack:
        try:
            files = OldFiles(repository, commit, _scratch(stack))
        except (GitError, OSError) as error:
            raise UsageError(f"--against cannot lay out the old version: {error}") from None
        yield files


def _scratch(stack: ExitStack) -> Path:
    parent = Path(tempfile.gettempdir()).resolve()
    for left in parent.glob(f"{_PREFIX}*"):  # By a run whose remover was killed with it.
        with suppress(OSError):
            if time.time() - left.stat().st_ctime > 2 and not is_claimed(left / "use", "0"):
                shutil.rmtree(left)
    folder = parent / f"{_PREFIX}{os.urandom(6).hex()}"
    if sys.platform != "win32":
        remover = subprocess.Popen(
            ["/bin/sh", "-c", _REMOVER, "sh", folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            **NEW_TREE,
        )
        stack.enter_context(remover)
        stack.callback(remover.kill)
    folder.mkdir(mode=0o700)
    stack.callback(shutil.rmtree, folder, ignore_errors=True)
    stack.callback(Claim(folder / "use", "0").release)
    return folder
