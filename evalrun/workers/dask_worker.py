"""What runs on a Dask worker: it unpacks the user's code, and keeps a pool as any run does."""

import asyncio
import os
import shutil
import signal
import tempfile
import uuid
from pathlib import Path
from typing import Any

import distributed
from msgspec.structs import replace

from evalrun.core.errors import UserCodeError
from evalrun.core.secrets import remember_variables
from evalrun.workers.functions import Call, Returned, file_of, name_of
from evalrun.workers.pool import Pool, Runtime

PLUGIN = "evalrun"


class ProjectCode(distributed.WorkerPlugin):  # type: ignore[misc]
    """The user's Python files, by folder. Dask hands them to every worker, later ones too."""

    def __init__(self, folders: dict[str, dict[str, bytes]], python: str, is_local: bool) -> None:
        self.id = uuid.uuid4().hex
        self._folders = folders
        self._python = python
        self._is_local = is_local
        self.homes: dict[str, Path] = {}  # Where each folder is, on this worker.

    def setup(self, worker: Any) -> None:
        if self._is_local:
            os.dup2(2, 1)  # It shares stdout, which may be carrying JSON.
            signal.signal(signal.SIGINT, lambda *_: None)  # On Ctrl-C the run will close it.
        remember_variables(os.environ, private=True)  # For the log, which stays on this machine.
        self.pool = Pool()
        self.pool.prepare(Runtime(python=self._python))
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

    async def teardown(self, worker: Any) -> None:
        await asyncio.to_thread(self.pool.close)
        shutil.rmtree(self._scratch, ignore_errors=True)


def call_on_worker(code_id: str, call: Call) -> Returned:
    code = distributed.get_worker().plugins.get(PLUGIN)
    if code is None or code.id != code_id:
        raise UserCodeError("the Dask worker no longer holds this run's code")
    file = file_of(call.reference)
    if file and (home := code.homes.get(str(file.parent))):
        call = replace(call, reference=f"{home / file.name}:{name_of(call.reference)}")
    pool: Pool = code.pool
    return asyncio.run(pool.call(call))


def _holds(path: Path, content: bytes) -> bool:
    try:
        return path.read_bytes() == content
    except OSError:
        return False
