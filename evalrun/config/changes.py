"""Which files differ from a git revision, for --changed."""

import os
import re
import subprocess
from collections.abc import Iterable
from functools import cached_property
from itertools import chain
from pathlib import Path

from evalrun.core.errors import UsageError

_WILDCARD = re.compile(r"\*\*/|\*\*|\*|\?|\[(!?)([^\]\[\\/]+)\]")
_MEANINGS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Changes:
    """All that differs from where this branch left `revision`, committed or not."""

    def __init__(self, revision: str, folder: Path) -> None:
        if not revision or revision.startswith("-"):
            raise UsageError(f"--changed needs a git revision, not '{revision}'")
        top = Path(_git(folder, "rev-parse", "--show-toplevel").rstrip("\r\n"))
        hint = "in CI, fetch the history too: fetch-depth: 0, or git fetch --unshallow"
        base = _git(top, "merge-base", revision, "HEAD", hint=hint).strip()
        names = _git(top, "diff", "--name-only", "--no-renames", "-z", base, "--")
        names += _git(top, "ls-files", "--others", "--exclude-standard", "-z")
        self._top = top
        self._paths = {_real(top / name) for name in names.split("\0") if name}

    def touch(self, files: Iterable[Path], patterns: Iterable[str] = ()) -> bool:
        """A pattern that matches a folder matches all that lies in it."""
        for file in map(_real, files):
            # A changed submodule is listed as its folder.
            if any(f"{file}/".startswith(f"{path}/") for path in self._paths):
                return True
        return any(any(map(_matcher(pattern).fullmatch, self._paths)) for pattern in patterns)

    def could_touch(self, pattern: str) -> bool:
        """Whether the pattern matches any file that git knows of."""
        return any(map(_matcher(pattern).fullmatch, chain(self._paths, self._tracked)))

    @cached_property
    def _tracked(self) -> list[str]:
        top, names = _real(self._top), _git(self._top, "ls-files", "-z").split("\0")
        return [f"{top}/{os.path.normcase(name).replace(os.sep, '/')}" for name in names if name]


def _matcher(pattern: str) -> re.Pattern[str]:
    real = _real(Path(pattern))
    return re.compile(f"(?:{re.escape(real)}|{_expression(real)})(?:/.*)?", re.DOTALL)


def _real(path: Path) -> str:
    return os.path.normcase(os.path.realpath(path)).replace(os.sep, "/")


def _expression(pattern: str) -> str:
    parts, end = [], 0
    for found in _WILDCARD.finditer(pattern):
        members = re.sub(r"(.)-(.)", lambda r: r[0] if r[1] <= r[2] else "", found[2] or "")
        choice = f"[{'^' if found[1] else ''}\0{re.escape(members).replace(chr(92) + '-', '-')}]"
        parts += [re.escape(pattern[end : found.start()]), _MEANINGS.get(found[0], choice)]
        end = found.end()
    return "".join(parts) + re.escape(pattern[end:])


def _git(folder: Path, *arguments: str, hint: str = "") -> str:
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, capture_output=True, stdin=subprocess.DEVNULL
        )
    except (OSError, ValueError) as error:
        raise UsageError(f"--changed needs git: {error}") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
        raise UsageError(f"--changed: {said or 'the two revisions share no history'}", hint=hint)
    return os.fsdecode(done.stdout)
