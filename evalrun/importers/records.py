"""What an import gives: the files to write, and what its user should know."""

from pathlib import Path

from msgspec import Struct

from evalrun.core.errors import Place


class Finding(Struct, frozen=True):
    message: str
    place: Place
    todo: bool  # Not carried, so marked by a `todo` check. Otherwise a note.


class Imported(Struct, frozen=True, kw_only=True):
    files: dict[Path, str]  # The evalfile first.
    findings: tuple[Finding, ...]
    targets: int
    suites: int
    cases: int
