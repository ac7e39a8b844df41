"""What runs on a Dask worker: unpacking the user's code, and calling it as any run does."""

import asyncio
import os
import shutil
import signal
import sys
import tempfile
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import distributed

from evalrun.core import imports, usercode
from evalrun.core.errors import UserCodeError

PLUGIN = "evalrun"


class ProjectCode(distributed.WorkerPlugin):  # type: ignore[misc]
    """The user's Python files, by folder. Dask hands them to every worker, later ones too."""

    def __init__(self, folders: dict[str, dict[str, bytes]], *, is_local: bool) -> None:
        self.id = uuid.uuid4().hex
        self._folders = folders
        self._is_local = is_local
        self.homes: dict[str, Path] = {}  # Where each folder is, on this worker.

    def setup(self, worker: Any) -> None:
        if self._is_local:
            os.dup2(2, 1)  # It shares stdout, which may be carrying JSON.
            signal.signal(signal.SIGINT, lambda *_: None)  # On Ctrl-C the run will close it.
        self._import_path = list(sys.path)
        self._scratch = Path(tempfile.mkdtemp(dir=worker.local_directory))
        for number, (folder, files) in enumerate(self._folders.items()):
            # A worker that sees the same files uses them in place, with the data beside them.
            home = Path(folder)
            if not all(_holds(home / name, content) for name, content in files.items()):
                home = self._scratch / str(number)
                for name, content in files.items():
                    (home / name).parent.mkdir(parents=True, exist_ok=True)
                    (home / name).write_bytes(content)
            self.homes[folder] = home
        imports.refresh()
        self._forget_imports()

    def teardown(self, worker: Any) -> None:
        self._forget_imports()
        added = set(map(str, self.homes.values())).difference(self._import_path)
        sys.path[:] = [entry for entry in sys.path if entry not in added]
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _forget_imports(self) -> None:
        """A worker outlives a run, and must not answer the next with this one's code."""
        usercode.forget(
            {home / name for folder, home in self.homes.items() for name in self._folders[folder]}
        )


def call_on_worker(
    code_id: str,
    reference: str,
    values: tuple[Any, ...],
    offered: Mapping[str, Any],
    timeout: float,
) -> Any:
    code = distributed.get_worker().plugins.get(PLUGIN)
    if code is None or code.id != code_id:
        raise UserCodeError("the Dask worker no longer holds this run's code")
    homes = code.homes
    file = usercode.file_of(reference)
    if file and str(file.parent) in homes:
        reference = f"{homes[str(file.parent)] / file.name}:{reference.rpartition(':')[2]}"
    return asyncio.run(usercode.run_locally(reference, values, offered, timeout))


def _holds(path: Path, content: bytes) -> bool:
    try:
        return path.read_bytes() == content
    except OSError:
        return False
