"""Reading a git repository. Nothing here writes to it, not even to refresh its index."""

import os
import shlex
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

from evalrun.core.errors import EvalrunError, UsageError, did_you_mean

SUBMODULE = "160000"
LINK = "120000"

# Git sets these for a hook, and they would hold for a submodule or another repository too.
_SET_FOR_HOOKS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")


class GitError(EvalrunError):
    """In git's own words, if it had any."""


class Repository:
    """Files are named as git names them: from `top`, with forward slashes."""

    def __init__(self, top: Path) -> None:
        self.top = top

    @classmethod
    def around(cls, folder: Path) -> Self:
        return cls(Path(cls(folder).line("rev-parse", "--show-toplevel")).resolve())

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        """None outside a repository, and where git is missing or refuses to read it."""
        try:
            return cls.around(folder) if _is_in_repository(folder) else None
        except GitError:
            return None

    def run(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] = {}) -> str:
        inherited = {k: v for k, v in os.environ.items() if k not in _SET_FOR_HOOKS}
        try:
            done = subprocess.run(
                ["git", "--no-optional-locks", *arguments],
                cwd=self.top,
                capture_output=True,
                input=stdin,
                env={**inherited, **env},
            )
        except (OSError, ValueError) as error:
            raise GitError(f"git cannot be run: {error}") from None
        if done.returncode:
            raise GitError(done.stderr.decode(errors="replace").strip().removeprefix("fatal: "))
        return os.fsdecode(done.stdout)

    def line(self, *arguments: str) -> str:
        return self.run(*arguments).rstrip("\r\n")

    def names(self, command: str, *arguments: str) -> list[str]:
        return self.run(command, "-z", *arguments).split("\0")[:-1]

    def object(self, revision: str) -> str:
        """Its id, or "" if this clone has no such thing."""
        try:
            return self.line("rev-parse", "--verify", "--quiet", "--end-of-options", revision)
        except GitError:
            return ""

    def head_tree(self) -> str:
        """Before the first commit, that is the empty tree."""
        return self.object("HEAD^{tree}") or self.line("hash-object", "-t", "tree", "--stdin")

    def untracked(self) -> list[str]:
        """Less what is ignored."""
        return self.names("ls-files", "--others", "--exclude-standard")

    def differing(self, tree: str) -> set[str]:
        """The tracked files, those of submodules too, whose content is not as in `tree`."""
        found, doubtful = set(), {}
        for name, mode, before in self._suspects(tree):
            path = self.top / name
            if mode == SUBMODULE and (path / ".git").exists():
                inner = Repository(path)
                is_known = inner.object(f"{before}^{{tree}}")
                found |= {f"{name}/{n}" for n in inner.differing(before)} if is_known else {name}
            elif mode == LINK and path.is_symlink():
                if self.run("cat-file", "blob", before) != str(path.readlink()):
                    found.add(name)
            elif mode.startswith("100") and path.is_file() and not {"\n", '"'} & set(name):
                doubtful[name] = before
            else:
                found.add(name)
        if doubtful:
            listed = os.fsencode("\n".join(doubtful))
            ids = self.run("hash-object", "--stdin-paths", stdin=listed).split()
            found.update(n for n, now in zip(doubtful, ids, strict=True) if doubtful[n] != now)
        return found

    def _suspects(self, tree: str) -> Iterator[tuple[str, str, str]]:
        """Name, old mode and old id. A file that was merely touched is among them."""
        fields = self.names("diff-index", "--no-renames", "--ignore-submodules=untracked", tree)
        for entry, name in zip(fields[::2], fields[1::2], strict=True):
            mode, _, before, *_ = entry.removeprefix(":").split()
            yield name, mode, before


def head_commit(folder: Path) -> str:
    """The commit that is checked out, or "" if there is none."""
    return Repository(folder).object("HEAD") if _is_in_repository(folder) else ""


def _is_in_repository(folder: Path) -> bool:
    """It spares starting git."""
    real = folder.resolve()
    return any((parent / ".git").exists() for parent in (real, *real.parents))


def merge_base(flag: str, revision: str, folder: Path) -> tuple[Repository, str]:
    """The repository, and the commit at which its HEAD left `revision`. Raises UsageError."""
    if not revision or revision.startswith("-"):
        raise UsageError(f"{flag} needs a git revision, not '{revision}'")
    try:
        repository = Repository.around(folder)
    except GitError as error:
        raise UsageError(f"{flag} needs git and a repository: {error}") from None
    try:
        return repository, repository.line("merge-base", revision, "HEAD")
    except GitError:
        raise _no_merge_base(flag, revision, repository) from None


def _no_merge_base(flag: str, revision: str, repository: Repository) -> UsageError:
    if not repository.object("HEAD"):
        return UsageError(f"{flag}: this repository has no commit yet")
    is_shallow = repository.line("rev-parse", "--is-shallow-repository") == "true"
    is_known = repository.object(f"{revision}^{{commit}}")
    remotes = repository.run("remote").split()
    remote, _, branch = revision.partition("/")
    if remote not in remotes:
        remote, branch = "origin" if "origin" in remotes else "".join(remotes[:1]), ""
    words = ["git", "fetch", *["--unshallow"] * is_shallow, remote]
    # A clone of one branch fetches no other unless it is told where to keep it.
    words += [f"+refs/heads/{branch}:refs/remotes/{revision}"] if branch else []
    fetch = shlex.join(words)
    if is_shallow:
        lack = "where HEAD left" if is_known else "the revision"
        hint = f'run: {fetch}\n  or check out with fetch-depth: 0 (GitHub), GIT_DEPTH: "0" (GitLab)'
        return UsageError(f"{flag}: this shallow clone lacks {lack} '{revision}'", hint=hint)
    if is_known:
        return UsageError(f"{flag}: HEAD and '{revision}' share no history")
    refs = repository.run("for-each-ref", "--format=%(refname:short)").split()
    hint = f"run: {fetch}" if branch else did_you_mean(revision, refs)
    if f"{remote}/{revision}" in refs:
        hint = f"did you mean '{remote}/{revision}'?"
    return UsageError(f"{flag}: there is no revision '{revision}'", hint=hint)
