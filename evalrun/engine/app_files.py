"""Whether the user's app is still the one that gave a run's answers.

What an app depends on is not guessed. Every file that git tracks counts, with those that `paths`
names and those that its worker read. An app that runs out of sight, as a command or a service,
also answers for the untracked files around it. Only what is written, not read, is left out.
"""

import hashlib
import os
import re
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from evalrun.core.codec import digest
from evalrun.core.git import GitError, Repository
from evalrun.core.plan import Plan
from evalrun.core.project_files import (
    SOURCE_CODE,
    files_under,
    is_output,
    is_set_aside,
    matcher,
    matching,
    real,
)
from evalrun.core.results import AppFiles
from evalrun.providers.urls import is_secret_name
from evalrun.workers import Pool

_MOST_HASHED = 2000  # Of untracked files. Those further off are known by their times.
_MOST_UNTRACKED = 20_000
_LARGEST_HASHED = 16 << 20  # A larger file is known by its size and time, so on one machine only.
_LARGEST_UNTRACKED_HASHED = 256 << 10
_GONE = "-"
_LOGS = (".log", ".out", ".err", ".pid", ".tmp")
_STATE = re.compile(
    r"(?:^|[\W_])(?:logs?|cached?|state|history|sessions?|traces?|tmp)(?:[\W_]|$)"
    r"|\.(?:db|sqlite3?|out|err|pid|pi?c?kle?)(?:-\w+)?$"
)
_BY_PEOPLE = re.compile(r"prompt|instruction|system|\.(?:md|ya?ml|toml|ini|j2|jinja2?)$")


class Unknown(Exception):
    """Why it cannot be told whether the app has changed."""


class ProjectFiles:
    """A plan's files as they are now. They are named from its root, the same on every machine."""

    def __init__(self, plan: Plan) -> None:
        self.sources = plan.app
        self.root = real(plan.root)
        self.repository = Repository.find(plan.root)
        self.place = digest(_host(), self.root, plan.root.stat().st_ino)
        self._evals = [matcher(pattern) for pattern in plan.app.eval_globs]
        self._eval_files = set(map(real, plan.app.eval_files))
        self._hashes: dict[str, tuple[object, str]] = {}

    def name(self, path: str | Path) -> str:
        """A link keeps its own name, as it may come to point elsewhere."""
        spelt = os.path.normcase(path)
        with suppress(ValueError):  # On another drive.
            spelt = os.path.relpath(spelt, self.root)
        return spelt.replace(os.sep, "/")

    def path(self, name: str) -> str:
        return os.path.normpath(Path(self.root, name)).replace(os.sep, "/")

    def is_eval_file(self, name: str) -> bool:
        """Edits to these are judged by what they do to cases, checks and targets."""
        path = real(self.path(name))
        return path in self._eval_files or any(glob.fullmatch(path) for glob in self._evals)

    def hash(self, name: str, largest: int = _LARGEST_HASHED) -> str:
        path = Path(self.path(name))
        try:
            status = path.stat()
            stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns, largest
            if status.st_size > largest or not path.is_file():
                return f"{status.st_size}@{status.st_mtime_ns}"
            known = self._hashes.get(name)
            # Two quick edits can bear one time.
            if known is None or known[0] != stamp or time.time() - status.st_ctime < 2:
                content = path.read_bytes().replace(b"\r\n", b"\n")
                content = _without_keys(content) if _is_dotenv(name) else content
                self._hashes[name] = stamp, hashlib.blake2b(content, digest_size=8).hexdigest()
        except OSError:
            return _without_file(name)
        return self._hashes[name][1]

    def is_same(self, name: str, then: str) -> bool:
        return self.hash(name, -1 if "@" in then else _LARGEST_HASHED) == then

    def has_only_grown(self, name: str, then: AppFiles) -> bool:
        """Whether all its lines are as they were, as in a log."""
        was = (then.edited | then.named | then.local | then.untracked).get(name)
        with suppress(OSError, GitError):
            if was is None and self.repository:
                asked = "--numstat", then.tree, "--", self.path(name)
                counts = self.repository.names("diff-index", *asked)
                return all(count.split("\t")[1] == "0" for count in counts)
            file = Path(self.path(name))
            if was and "@" in was:
                return file.stat().st_size > int(was.partition("@")[0])
            so_far = hashlib.blake2b(digest_size=8)
            with file.open("rb") as lines:
                for line in lines:
                    if so_far.hexdigest() == was:
                        return True
                    so_far.update(line.replace(b"\r\n", b"\n"))
        return False

    def named_by(self, patterns: Iterable[str]) -> set[str]:
        found = (path for pattern in patterns for path in matching(self.path(pattern)))
        return {self.name(path) for path in found if not is_output(path)}

    def has_other_paths(self, then: AppFiles, today: Collection[str]) -> bool:
        """`today` is what the plan's own `paths` name now."""
        known = then.edited | then.named | then.local
        globs = [matcher(self.path(pattern)) for pattern in then.paths]
        names = {n for n in (*known, *today) if any(g.fullmatch(self.path(n)) for g in globs)}
        return any(not self.is_same(n, known.get(n, _GONE)) for n in names - set(then.written))

    def differing(self, tree: str) -> set[str]:
        """The tracked files that are not as in `tree`. Raises Unknown."""
        if not tree:
            return set()
        if self.repository is None:
            raise Unknown("it ran in a git repository, and git finds none here")
        try:
            return {self.name(self.repository.top / n) for n in self.repository.differing(tree)}
        except GitError:
            raise Unknown("it ran at a commit that this clone does not have") from None

    def unlisted(self, most: int) -> tuple[list[str], list[str]]:
        """What `differing` cannot see: files that git was told to pass over, and untracked ones."""
        listed = []
        if self.repository:
            with suppress(GitError):
                kinds = ("-v", "--cached", "--others", "--exclude-standard")
                listed = self.repository.names("ls-files", *kinds)
        top = self.repository.top if self.repository else Path(self.root)
        passed_over = [
            self.name(top / line[2:]) for line in listed if line[0].islower() or line[0] == "S"
        ]
        untracked: Iterable[Path] = files_under(Path(self.root))
        # A folder that git ignores as a whole is as good as outside the repository.
        if any(f"{top.as_posix()}/{line[2:]}".startswith(f"{self.root}/") for line in listed):
            names = (line[2:] for line in listed if line[0] == "?")
            kept = (name for name in names if not any(map(is_set_aside, name.split("/"))))
            untracked = (top / name for name in sorted(kept, key=lambda name: name.count("/")))
        nearest = list(map(self.name, islice(untracked, most + 1)))
        return [name for name in passed_over if Path(self.path(name)).exists()], nearest

    def may_be_read(self, name: str) -> bool:
        """An empty file is most likely where a shell is about to send some output."""
        path = self.path(name)
        with suppress(OSError):
            is_blank = not Path(path).stat().st_size and not SOURCE_CODE.search(name)
            return not (is_blank or name.endswith(_LOGS) or is_output(path))
        return False

    def further_off(self, then: AppFiles) -> str:
        """Stands for the untracked files that `then` has no hash of, and that are no newer."""
        names = self.unlisted(_MOST_UNTRACKED)[1]
        if len(names) > _MOST_UNTRACKED:
            return _GONE
        rest = (name for name in names if name not in then.untracked)
        old = (name for name in rest if _changed_at(self.path(name)) < then.taken)
        return digest(sorted(filter(self.may_be_read, old)))

    def require_same_further_off(self, then: AppFiles) -> None:
        """Raises Unknown."""
        if then.further_off and then.place == self.place:
            hint = "name the app's files in the suite's `paths`"
            if then.further_off == _GONE:
                raise Unknown(f"it lies among over {_MOST_UNTRACKED:,} untracked files; {hint}")
            if then.further_off != self.further_off(then):
                raise Unknown(f"one of the many untracked files around it has; {hint}")

    def changes(self, then: AppFiles) -> list[str]:
        """The files that make this another app than it was. Raises Unknown."""
        is_here = then.place == self.place
        local = then.local | then.untracked if is_here else {}
        known = then.edited | then.named | local
        changed = {name for name, was in known.items() if not self.is_same(name, was)}
        if not is_here:  # What git does not bring need not be here.
            changed -= {n for n in changed - then.edited.keys() if self.hash(n) == _GONE}
        others = self.differing(then.tree) | self.named_by(then.paths if is_here else ())
        for name in others - known.keys():
            # A file that has only been added to git since is as it was.
            if not (is_here and 0 < _changed_at(self.path(name)) < then.taken):
                changed.add(name)
        return sorted(
            name
            for name in changed.difference(then.written)
            if not is_output(self.path(name))
            and (name in then.inputs or not self.is_eval_file(name))
        )


class FileWatch:
    """Notes the app's files as a run begins, and what the app reads and writes as it goes.

    `before` is what an earlier part of the same run noted, and `written` what earlier runs wrote.
    """

    def __init__(
        self, project: ProjectFiles, pool: Pool, before: AppFiles | None, written: Collection[str]
    ) -> None:
        self._project, self._pool, self._written_before = project, pool, written
        self._seen: set[Path] = set()
        self._saw_all = self._is_early = True
        self._looking = threading.Lock()
        sources, repository = project.sources, project.repository
        taken, tree = time.time(), repository.head_tree() if repository else ""
        passed_over, self._untracked = project.unlisted(_MOST_HASHED)
        paths = tuple(project.name(real(pattern)) for pattern in sources.paths)
        own = {project.name(real(file)) for file in sources.files}
        self.files = AppFiles(
            place=project.place,
            taken=taken,
            tree=tree,
            paths=paths,
            edited={name: project.hash(name) for name in sorted(project.differing(tree))},
            local={name: project.hash(name) for name in [*passed_over, ".env"]},
        )
        self._add(project.named_by(paths), are_inputs=False)
        self._add(own | {name for name in paths if Path(project.path(name)).is_file()})
        if sources.out_of_sight or (before and before.untracked):
            self._note_untracked()
        if before:
            self._add(before.inputs)
            self._write_off(before.written)

    def look(self, *, answered: bool = False, last: bool = False) -> AppFiles:
        """`answered`: the app has just given its first answer."""
        with self._looking:
            self._look(last)
            self._is_early &= not answered
            return self.files

    def _look(self, last: bool) -> None:
        project = self._project
        if self._pool.has_spawned or self._pool.remote:
            self._note_untracked()
        self._write_off(self._own(self._pool.files_written()))
        read = self._pool.files_read()
        names, self._seen = self._own(read - self._seen), read
        # Checks run in the same worker, so their code is read too.
        self._add(n for n in names if not (SOURCE_CODE.search(n) and project.is_eval_file(n)))
        with suppress(Unknown):
            self._write_off(
                name
                for name in project.changes(self.files)
                if name not in self.files.inputs and self._is_apps_writing(name)
            )
        if last and len(self._untracked) <= _MOST_HASHED:
            made = set(project.unlisted(_MOST_HASHED)[1]).difference(self._untracked)
            self._write_off(name for name in made if not is_output(project.path(name)))

    def _is_apps_writing(self, name: str) -> bool:
        """Of a file that changed in the run. In doubt it was edited, which only refuses reuse."""
        if name in self._written_before:
            return True
        if SOURCE_CODE.search(name):
            return False
        if self._saw_all:  # The worker has not read it.
            return True
        if _BY_PEOPLE.search(name.lower()):
            return False
        files = self.files
        # An app that keeps a log has begun it by its first answer.
        is_unhashed = files.untracked.get(name) == _GONE
        is_log = self._is_early and (is_unhashed or self._project.has_only_grown(name, files))
        return is_log or bool(_STATE.search(name.lower())) or self._is_new(name)

    def _is_new(self, name: str) -> bool:
        files = self.files
        known = files.edited | files.named | files.local | files.untracked
        return name not in known and name not in self._project.differing(files.tree)

    def _own(self, files: Iterable[Path]) -> set[str]:
        """Not an old version's, nor a tool's settings, credentials and caches, as in ~/.aws."""
        project = self._project
        top = real(project.repository.top) if project.repository else project.root
        copies = tuple(real(folder.parents[1]) for folder in list(self._pool.runtimes))
        return {
            project.name(path)
            for path in map(real, files)
            if (path.startswith(f"{top}/") or "/." not in path)
            and not (path.startswith(copies) or is_output(path))
        }

    def _note_untracked(self) -> None:
        """Once it is known that the app may read unseen, unless `paths` says what."""
        project = self._project
        if self._saw_all and project.sources.is_open:
            names = filter(project.may_be_read, self._untracked)
            hashes = {name: project.hash(name, _LARGEST_UNTRACKED_HASHED) for name in names}
            # What has changed by now would else pass for having been so from the start.
            hashes |= {n: _GONE for n in hashes if _changed_at(project.path(n)) > self.files.taken}
            self.files = replace(self.files, untracked=hashes)
            if len(self._untracked) > _MOST_HASHED:
                self.files = replace(self.files, further_off=project.further_off(self.files))
        self._saw_all = False

    def _add(self, names: Iterable[str], *, are_inputs: bool = True) -> None:
        files, project = self.files, self._project
        named, local, added = dict(files.named), dict(files.local), set(names)
        shared = set(self._untracked) if added else set()  # Git speaks for the tracked ones.
        for name in sorted(added - named.keys() - local.keys()):
            hashed = project.hash(name)
            (named if name in shared and "@" not in hashed else local)[name] = hashed
        inputs = tuple(sorted(added.union(files.inputs))) if are_inputs else files.inputs
        self.files = replace(files, named=named, local=local, inputs=inputs)

    def _write_off(self, names: Iterable[str]) -> None:
        """Of a great many new files, only those that could be taken for a change need be kept."""
        files = self.files
        known = files.edited.keys() | files.named.keys() | files.local.keys()
        new = sorted(set(names).difference(files.written))
        room = max(0, _MOST_HASHED - len(files.written))
        kept = [name for n, name in enumerate(new) if n < room or name in known]
        self.files = replace(files, written=(*files.written, *kept))


def disagreements(one: AppFiles, other: AppFiles, written: Collection[str]) -> Iterator[str]:
    """The files by which two shards, perhaps of two machines, ran different apps."""
    first, second = one.edited | one.named, other.edited | other.named
    if one.place == other.place:
        first, second = first | one.local | one.untracked, second | other.local | other.untracked
    names = (first.keys() & second.keys()) | (one.edited.keys() ^ other.edited.keys())
    return (name for name in sorted(names - set(written)) if first.get(name) != second.get(name))


def joined(parts: list[AppFiles]) -> AppFiles:
    """The files of a run that is merged from shards."""
    first = parts[0]
    return replace(
        first,
        named={name: hashed for part in parts for name, hashed in part.named.items()},
        local={n: h for part in parts if part.place == first.place for n, h in part.local.items()},
        inputs=tuple(sorted({name for part in parts for name in part.inputs})),
        written=tuple(sorted({name for part in parts for name in part.written})),
    )


def _is_dotenv(name: str) -> bool:
    return name.rpartition("/")[2].partition(".env")[:2] == ("", ".env")


def _without_keys(dotenv: bytes) -> bytes:
    """Mending a key is the usual reason to resume, and makes no other app."""
    lines = (line.strip() for line in dotenv.decode(errors="replace").splitlines())
    settings = (line for line in lines if line and not line.startswith("#"))
    return "\n".join(s for s in settings if not is_secret_name(s.split("=")[0].strip())).encode()


def _without_file(name: str) -> str:
    return hashlib.blake2b(b"", digest_size=8).hexdigest() if _is_dotenv(name) else _GONE


def _changed_at(path: str) -> float:
    try:
        status = os.lstat(path)
    except OSError:
        return 0
    return max(status.st_mtime, status.st_ctime)


def _host() -> str:
    import socket

    return socket.gethostname()
