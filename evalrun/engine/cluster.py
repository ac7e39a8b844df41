"""Running the user's Python functions on Dask workers.

Only the functions move. Limits, the budget, sharing and the store stay in this process, so they
hold across workers with nothing to coordinate, and Dask does the scheduling.
"""

import logging
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from evalrun import targets
from evalrun.checks import check_for
from evalrun.core import usercode
from evalrun.core.errors import UsageError, UserCodeError, missing_extra, shown_path
from evalrun.core.plan import Plan, all_checks

try:
    import distributed
except ImportError:
    raise missing_extra("--dask", "dask") from None

from evalrun.engine.cluster_worker import PLUGIN, ProjectCode, call_on_worker

MAX_CODE_BYTES = 64 * 1024 * 1024
_CONNECT_WAIT = 10
_WORKER_WAIT = 60


@asynccontextmanager
async def on_cluster(address: str, plan: Plan, notify: Callable[[str], None]) -> AsyncIterator[int]:
    """Send the user's functions to the cluster. Yields how many calls it can make at once."""
    is_local = address == "local"
    code = ProjectCode(_code_files(plan), is_local=is_local)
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
            await stack.enter_async_context(_sole_use(client, code, notify))
        except (OSError, ValueError, ImportError) as error:
            hint = "it needs a running scheduler, and workers with this evalrun installed"
            raise UsageError(f"cannot use the Dask cluster {address}: {error}", hint=hint) from None
        token = usercode.remote_runner.set(partial(_run_remotely, client, code.id))
        stack.callback(usercode.remote_runner.reset, token)
        # No more than the threads: time in Dask's queue would count as latency, and as timeout.
        yield max(1, sum((await client.nthreads()).values()))


@asynccontextmanager
async def _sole_use(
    client: Any, code: ProjectCode, notify: Callable[[str], None]
) -> AsyncIterator[None]:
    """A worker holds one module of each name, so two runs at once would mix their code."""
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


async def _run_remotely(client: Any, code_id: str, reference: str, *arguments: Any) -> Any:
    if client.status != "running":  # It would take the call, and never end it.
        raise UserCodeError("the connection to the Dask cluster is lost")
    try:
        # Inside a closure, where Dask cannot take the user's data for keys or tasks.
        call = client.submit(lambda: call_on_worker(code_id, reference, *arguments), pure=False)
        try:
            return await call
        finally:
            call.release()
    except UserCodeError:
        raise
    except Exception as error:  # A worker that dies at every try, or a lost cluster.
        raise UserCodeError(f"{usercode.shown(reference)} failed on Dask: {error!r}") from None


def _local_cluster() -> Any:
    return distributed.LocalCluster(
        host="127.0.0.1",
        threads_per_worker=1,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
        asynchronous=True,
    )


def _code_files(plan: Plan) -> dict[str, dict[str, bytes]]:
    """For each folder that holds a function of the plan, the Python files in and below it."""
    folders = {file.parent for file in map(usercode.file_of, _references(plan)) if file}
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


def _references(plan: Plan) -> Iterator[str]:
    for spec in plan.called:
        functions = (leaf.settings.get("function") for leaf in targets.leaves(spec))
        yield from filter(None, functions)
    for suite in plan.suites:
        yield from (tool.function for tool in suite.tools if tool.function)
        specs = (spec for case in suite.cases for spec in all_checks(case))
        yield from {spec.value for spec in specs if check_for(spec.kind).code == "function"}


def _python_files(folder: Path) -> Iterator[Path]:
    for parent, below, names in os.walk(folder):
        below[:] = [
            name
            for name in below
            if name.isidentifier() and not Path(parent, name, "pyvenv.cfg").exists()
        ]
        yield from (Path(parent, name) for name in names if name.endswith(".py"))
