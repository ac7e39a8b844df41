"""What a branch has changed, for --changed."""

import os
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import chain
from pathlib import Path

from evalrun.core.errors import UsageError
from evalrun.core.git import GitError, merge_base
from evalrun.core.project_files import is_output, matcher, real


class BranchChanges:
    """All that differs from where this branch left `revision`, committed or not.

    What evalrun wrote is no change, nor is an untracked file among those `written` by the app.
    """

    def __init__(self, revision: str, folder: Path, written: Collection[str] = ()) -> None:
        self._repository, base = merge_base("--changed", revision, folder)
        try:
            tracked, untracked = self._repository.differing(base), self._repository.untracked()
        except GitError as error:
            raise UsageError(f"--changed: {error}") from None
        new = self._real(untracked) - {real(folder / name) for name in written}
        self._paths = {path for path in self._real(tracked) | new if not is_output(path)}

    def touch(self, files: Iterable[Path], patterns: Iterable[str] = ()) -> bool:
        for file in map(real, files):
            # A submodule whose old commit is not at hand is listed as its folder.
            if any(f"{file}/".startswith(f"{path}/") for path in self._paths):
                return True
        return any(any(map(matcher(pattern).fullmatch, self._paths)) for pattern in patterns)

    def reach_beyond(self, patterns: Iterable[str]) -> bool:
        """Whether some file changed that none of the patterns matches."""
        globs = list(map(matcher, patterns))
        return any(not any(glob.fullmatch(path) for glob in globs) for path in self._paths)

    def could_touch(self, pattern: str) -> bool:
        """Whether the pattern matches any file that git knows of."""
        return any(map(matcher(pattern).fullmatch, chain(self._paths, self._tracked)))

    @cached_property
    def _tracked(self) -> list[str]:
        top = real(self._repository.top)
        names = self._repository.names("ls-files", "--recurse-submodules")
        return [f"{top}/{os.path.normcase(name).replace(os.sep, '/')}" for name in names]

    def _real(self, names: Iterable[str]) -> set[str]:
        return {real(self._repository.top / name) for name in names}
