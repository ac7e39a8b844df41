"""Running the user's Python functions on Dask workers.

Only the functions move. Limits, the budget, sharing and the store stay in this process, so they
hold across workers with nothing to coordinate, and Dask does the scheduling.
"""

import logging
import os
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from evalrun import targets
from evalrun.core import usercode
from evalrun.core.errors import UsageError, UserCodeError, missing_extra, shown_path
from evalrun.core.plan import Plan
from evalrun.engine.describing import all_checks

try:
    import distributed
except ImportError:
    raise missing_extra("--dask", "dask") from None

from evalrun.engine.cluster_worker import ProjectCode, call_on_worker

MAX_CODE_BYTES = 64 * 1024 * 1024
_CONNECT_WAIT = 10
_WORKER_WAIT = 60


@asynccontextmanager
async def on_cluster(address: str, plan: Plan) -> AsyncIterator[int]:
    """Send the user's functions to the cluster. Yields how many calls keep it busy."""
    is_local = address == "local"
    code = ProjectCode(_code_files(plan), quiet=is_local)
    async with AsyncExitStack() as stack:
        where = await stack.enter_async_context(_local_cluster()) if is_local else address
        try:
            client = await stack.enter_async_context(
                distributed.Client(
                    where, asynchronous=True, set_as_default=False, timeout=_CONNECT_WAIT
                )
            )
            await client.wait_for_workers(1, timeout=_WORKER_WAIT)
            await client.register_plugin(code, name=code.name)
        except (OSError, ValueError, ImportError) as error:
            hint = "it needs a running scheduler, and workers with this evalrun installed"
            raise UsageError(f"cannot use the Dask cluster {address}: {error}", hint=hint) from None

        async def run_remotely(
            reference: str, values: tuple[Any, ...], offered: Mapping[str, Any], timeout: float
        ) -> Any:
            # Inside a closure, where Dask cannot take the user's data for keys or tasks.
            call = client.submit(
                lambda: call_on_worker(name, reference, values, offered, timeout), pure=False
            )
            try:
                return await call
            except UserCodeError:
                raise
            except Exception as error:  # A worker that dies at every try, or a lost cluster.
                raise UserCodeError(
                    f"{usercode.shown(reference)} failed on Dask: {error!r}"
                ) from None
            finally:
                call.release()

        name = code.name
        token = usercode.remote_runner.set(run_remotely)
        try:
            # Twice the threads, so that each has its next call waiting.
            yield max(4, 2 * sum((await client.nthreads()).values()))
        finally:
            usercode.remote_runner.reset(token)
            if client.status == "running":
                await client.unregister_worker_plugin(name)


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
    for spec in (*plan.targets.values(), *plan.judges.values()):
        functions = (leaf.settings.get("function") for leaf in targets.leaves(spec))
        yield from filter(None, functions)
    for suite in plan.suites:
        yield from (tool.function for tool in suite.tools if tool.function)
        yield from {c.value for case in suite.cases for c in all_checks(case) if c.kind == "python"}


def _python_files(folder: Path) -> Iterator[Path]:
    for parent, below, names in os.walk(folder):
        below[:] = [
            name
            for name in below
            if name.isidentifier() and not Path(parent, name, "pyvenv.cfg").exists()
        ]
        yield from (Path(parent, name) for name in names if name.endswith(".py"))
