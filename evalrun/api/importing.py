"""Bringing in a project from another tool."""

import os
from pathlib import Path

from evalrun.core.errors import UsageError, shown_path
from evalrun.core.files import write_file
from evalrun.importers import promptfoo
from evalrun.importers.records import Imported

_CONFIG_NAMES = ("promptfooconfig.yaml", "promptfooconfig.yml", "promptfooconfig.json")


def import_promptfoo(
    config: str | Path = ".", output: str | Path = "evalfile.yaml", *, force: bool = False
) -> Imported:
    """Write `output`, and any files that it needs beside it, from a promptfoo config or folder.

    Raises UsageError, with nothing written, if one of them exists and `force` is not set.
    """
    source, destination = (Path(os.path.abspath(path)) for path in (config, output))  # noqa: PTH100
    if source.is_dir():
        candidates = [source / name for name in _CONFIG_NAMES]
        source = next(filter(Path.is_file, candidates), candidates[0])
    if destination.is_dir():
        destination /= "evalfile.yaml"
    if destination.suffix.lower() not in (".yaml", ".yml"):
        raise UsageError(f"the evalfile is YAML, so {destination.name} must end in .yaml")
    if not force:
        _refuse_to_overwrite([destination])
    imported = promptfoo.translate(source, destination)
    if not force:
        _refuse_to_overwrite(list(imported.files))
    # The evalfile comes last, so that it never names a file that could not be written.
    for path, text in reversed(imported.files.items()):
        write_file(path, [text])
    return imported


def _refuse_to_overwrite(paths: list[Path]) -> None:
    if taken := [shown_path(path) for path in paths if os.path.lexists(path)]:
        hint = "give another name with -o, or replace it with --force"
        raise UsageError(f"{taken[0]} exists already", hint=hint)
