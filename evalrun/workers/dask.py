"""Running the user's Python functions on Dask workers.

Only the functions move. Limits, the budget, sharing and the store stay in this process, so they
hold across workers with nothing to coordinate, and Dask does the scheduling.
"""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from evalrun.core.errors import UsageError, UserCodeError, missing_extra, shown_path
from evalrun.workers.functions import Call, Returned, file_of, is_javascript, shown
from evalrun.workers.pool import Pool

try:
    import distributed
except ImportError:
    raise missing_extra("--dask", "dask") from None

from evalrun.workers.dask_worker import PLUGIN, ProjectCode, call_on_worker

MAX_CODE_BYTES = 64 * 1024 * 1024
_CONNECT_WAIT = 10
_WORKER_WAIT = 60
_WAIT_FOR_NEW_WORKERS = 10


@asynccontextmanager
async def on_cluster(address: str, pool: Pool) -> AsyncIterator[int]:
    """Send the pool's functions to the cluster. Yields how many calls it can make at once."""
    is_local = address == "local"
    in_python = [each for each in pool.references if not is_javascript(file_of(each))]
    if in_python != pool.references:
        pool.notify("JavaScript runs on this machine, and only Python on the Dask cluster")
    code = ProjectCode(_code_files(in_python), pool.runtime.python, is_local)
    async with AsyncExitStack() as stack:
        # Dask logs tracebacks for what the run reports in its own words.
        stack.enter_context(distributed.utils.silence_logging_cmgr(logging.CRITICAL))
        try:
            where = await stack.enter_async_context(_local_cluster()) if is_local else address
            if not is_local:  # A client that is given a malformed address cannot be closed.
                distributed.comm.get_address_host_port(address)
            client = await stack.enter_async_context(
                distributed.Client(
                    where, asynchronous=True, set_as_default=False, timeout=_CONNECT_WAIT
                )
            )
            await client.wait_for_workers(1, timeout=_WORKER_WAIT)
            await stack.enter_async_context(_sole_use(client, code, pool.notify))
        except (OSError, ValueError, ImportError) as error:
            hint = "it needs a running scheduler, and workers with this evalrun installed"
            raise UsageError(f"cannot use the Dask cluster {address}: {error}", hint=hint) from None
        cluster = _Cluster(client, code.id)
        stack.callback(asyncio.create_task(cluster.watch()).cancel)
        pool.remote = cluster.call
        stack.callback(setattr, pool, "remote", None)
        # No more than the threads: time in Dask's queue would count as latency, and as timeout.
        yield max(1, sum((await client.nthreads()).values()))


@asynccontextmanager
async def _sole_use(
    client: Any, code: ProjectCode, notify: Callable[[str], None]
) -> AsyncIterator[None]:
    """Calls that queue behind another run's would time out, and a worker holds one run's code."""
    turn = distributed.Lock(PLUGIN, scheduler_rpc=client.scheduler, loop=client.loop)
    if not await turn.acquire(blocking=False):
        notify("waiting for another run to finish with the Dask cluster")
        await turn.acquire()
    try:
        # This replaces, and so cleans up after, the plug-in of a run that was killed.
        await client.register_plugin(code, name=PLUGIN)
        yield
    finally:
        if client.status == "running":
            with suppress(OSError, ValueError):  # The cluster is going, or never took the code.
                await client.unregister_worker_plugin(PLUGIN)
            with suppress(OSError, RuntimeError):
                await turn.release()


class _Cluster:
    def __init__(self, client: Any, code_id: str) -> None:
        self._client, self._code_id = client, code_id
        self._lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def watch(self) -> None:
        """Dask itself would keep the calls for ever, for workers that may never come."""
        empty_for = 0
        with suppress(OSError):  # The scheduler is lost, and Dask fails the calls.
            while empty_for < _WAIT_FOR_NEW_WORKERS:
                await asyncio.sleep(1)
                empty_for = 0 if await self._client.nthreads() else empty_for + 1
            self._lost.set_result(f"the Dask cluster has had no worker for {empty_for}s")

    async def call(self, call: Call) -> Returned:
        if self._client.status != "running":  # It would take the call, and never end it.
            raise UserCodeError("the connection to the Dask cluster is lost")
        if self._lost.done():
            raise UserCodeError(self._lost.result())
        code_id = self._code_id
        # Inside a closure, where Dask cannot take the user's data for keys or tasks.
        submitted = self._client.submit(lambda: call_on_worker(code_id, call), pure=False)
        ending: asyncio.Future[Any] = asyncio.ensure_future(_ending(submitted, call))
        try:
            await asyncio.wait([ending, self._lost], return_when=asyncio.FIRST_COMPLETED)
            returned: Returned | UserCodeError = (
                ending.result() if ending.done() else UserCodeError(self._lost.result())
            )
        finally:
            ending.cancel()
            submitted.release()
        if isinstance(returned, UserCodeError):
            raise returned
        return returned


async def _ending(submitted: Any, call: Call) -> Any:
    try:
        return await submitted
    except UserCodeError as error:
        return error
    except Exception as error:  # A worker that dies at every try, or a lost cluster.
        return UserCodeError(f"{shown(call.reference)} failed on Dask: {error!r}")


def _local_cluster() -> Any:
    return distributed.LocalCluster(
        host="127.0.0.1",
        threads_per_worker=1,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
        asynchronous=True,
    )


def _code_files(references: Iterable[str]) -> dict[str, dict[str, bytes]]:
    """For each folder that holds a function, the Python files in and below it."""
    folders = {file.parent for file in map(file_of, references) if file}
    code: dict[str, dict[str, bytes]] = {}
    size = 0
    for folder in sorted(folders):
        files = code[str(folder)] = {}
        for file in _python_files(folder):
            files[file.relative_to(folder).as_posix()] = content = file.read_bytes()
            if (size := size + len(content)) > MAX_CODE_BYTES:
                message = f"{shown_path(folder)} holds over {MAX_CODE_BYTES >> 20} MB of Python"
                raise UsageError(message, hint="install large packages on the workers instead")
    return code


def _python_files(folder: Path) -> Iterator[Path]:
    for parent, below, names in os.walk(folder):
        below[:] = [
            name
            for name in below
            if name.isidentifier() and not Path(parent, name, "pyvenv.cfg").exists()
        ]
        yield from (Path(parent, name) for name in names if name.endswith(".py"))
