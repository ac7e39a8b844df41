"""Which process runs each of the user's functions, and what happens when one dies or stalls."""

import asyncio
import atexit
import os
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from contextvars import ContextVar
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalrun.core.codec import digest
from evalrun.core.errors import UserCodeError, shown_path
from evalrun.workers import functions, imports, inprocess
from evalrun.workers.functions import NODE_WORKER, Call, Returned, file_of, is_javascript, name_of
from evalrun.workers.protocol import Message, Worker
from evalrun.workers.python import homes_of

CALLS_AT_ONCE = 4  # Of each target, and of all checks, unless `concurrency` says otherwise.

_IMPORT_SECONDS = 600.0
_MOST_APART = 4
_MOST_FRESH = 8
# Node cannot move its own stdin and stdout out of the app's way, so a shell does that first.
_PIPES_ASIDE = ("/bin/sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh")
_TIME_TO_MAKE_WAY = 15.0


class Runtime(Struct, frozen=True, kw_only=True):
    """How a worker is started. The defaults are evalrun's own interpreter, folder and variables."""

    python: str = ""
    command: tuple[str, ...] = ()  # Node's worker, in place of Python's.
    cwd: str = ""
    front: tuple[str, ...] = ()  # Goes first on the import path.
    env: tuple[tuple[str, str], ...] = ()
    setup: tuple[str, ...] = ()  # Scripts that get `worker` before any import; .cjs ones in Node.

    @property
    def is_own(self) -> bool:
        """Whether it is evalrun's interpreter, in evalrun's folder."""
        return not (self.python or self.command or self.cwd)


class _Process:
    def __init__(self, worker: Worker, runtime: Runtime) -> None:
        self.worker, self.runtime = worker, runtime
        self.loads: dict[str, Future[Message]] = {}
        self.ready: dict[str, Message] = {}  # The replies to those, while none is under way.
        self.last_load: Future[Message] | None = None
        self.busy = 0  # Calls under way.
        self.holds = 0  # Those, and the cases that have a conversation in it.
        self.retired = False  # It takes no new case, and ends with its last hold.
        self.proven = False  # It has imported what a call needed.
        self.apart = self.reported = False

    @property
    def usable(self) -> bool:
        return not (self.retired or self.worker.ended or self.worker.spoilt)


class _Group:
    """Functions that share a process, or several processes that are all alike."""

    def __init__(self, runtime: Runtime, references: list[str]) -> None:
        self.runtime = runtime
        self.references = references
        self.shared: dict[int, dict[int, _Process]] = {}  # By `Call.fresh`, then by number.
        self.one_at_a_time = False  # Its import takes a port or a lock, which only one can hold.
        self.started: list[_Process] = []
        self.spare: list[_Process] = []  # Idle ones, for calls that are asked apart.


class _Stay(Struct):
    """Where a conversation is held, and its calls so far."""

    pool: "Pool"
    group: _Group
    process: _Process
    calls: list[Call]


class one_case:
    """A block in which each conversation keeps its process, and the checks join it there."""

    __slots__ = ("_token",)

    def __enter__(self) -> None:
        self._token = _stays.set({})

    def __exit__(self, *_: object) -> None:
        for stay in (_stays.get() or {}).values():
            stay.pool._release(stay.group, stay.process)
        _stays.reset(self._token)


_stays: ContextVar[dict[str, _Stay] | None] = ContextVar("stays", default=None)
_current: ContextVar["Pool | None"] = ContextVar("pool", default=None)


class Pool:
    """The processes of one project. They start when needed, and all end at `close`."""

    def __init__(self) -> None:
        self.runtime = Runtime()
        self.runtimes: dict[Path, Runtime] = {}  # For the files below these folders.
        self.notify: Callable[[str], None] = lambda text: None
        self.remote: Callable[[Call], Awaitable[Returned]] | None = None
        # Held by each of the user's checks, which would else be as many as a model's calls.
        self.check_slots: AbstractAsyncContextManager[Any] = nullcontext()
        self.sandbox: dict[str, Any] = {}  # The evalfile's `sandbox`, and its folder: `project`.
        self.offline = False
        # The stored reply to a model call that an observed app makes as it is imported.
        self.recall: Callable[[str], Any] = lambda key: None
        self.has_spawned = False  # What a child process reads is out of sight.
        self.attached: dict[str, Any] = {}  # What serves the processes, and is closed after them.
        self.closed = False
        self._lock = threading.RLock()
        self._groups: dict[tuple[str, tuple[tuple[str, str], ...]], _Group] = {}
        self._processes: list[_Process] = []
        self._warm: Worker | None = None
        self._semaphores: dict[tuple[asyncio.AbstractEventLoop, int], asyncio.Semaphore] = {}
        self._checked: set[tuple[str, Any]] = set()
        self._names: dict[str, list[str] | None] = {}
        self._imports: dict[Path, tuple[Path, ...]] = {}
        self._read: dict[str, int] = {}  # With when each had last changed.
        self._wrote: set[str] = set()
        self._setting: object = None

    def activate(self) -> None:
        """Make this the pool of `current`, here and in the tasks that start from here."""
        _current.set(self)

    def warm_up(self) -> None:
        """Start an interpreter now, which the first function will find ready."""
        with self._lock, suppress(UserCodeError):
            if not (self._warm or self._processes):
                self._warm = self._spawn(Runtime())

    def prepare(self, runtime: Runtime | None) -> None:
        """Call it before loading a project: processes that are out of date are not used again.

        With no runtime, an active pool keeps its own.
        """
        runtime = runtime or (self.runtime if self is _current.get() else Runtime())
        # pytest changes that variable for each test.
        setting = runtime, {**os.environ, "PYTEST_CURRENT_TEST": ""}, Path.cwd(), list(sys.path)
        with self._lock:
            self._imports.clear()
            if setting != self._setting or any(
                _changed(file) != then
                for file, then in list(self._read.items())
                if file not in self._wrote
            ):
                self.renew()
                self._groups.clear()
                self._checked.clear()
                self._read.clear()
            self.runtime, self._setting = runtime, setting

    def renew(self) -> None:
        """Cases that begin from now on get new processes, with nothing in their memory."""
        with self._lock:
            for process in self._processes:
                self._retire(process)

    def close(self) -> None:
        with self._lock:
            self.closed = True
            workers = [*(each.worker for each in self._processes), *filter(None, [self._warm])]
            self._processes, self._warm = [], None
        _end(workers)
        while self.attached:
            self.attached.popitem()[1].close()

    def drop(self, folder: Path) -> None:
        """End the processes of one of `runtimes`, so that its files can be removed."""
        with self._lock:
            gone = self.runtimes.pop(folder, None)
            theirs = [
                each.worker for each in self._processes if gone and each.runtime.setup == gone.setup
            ]
        _end(theirs)

    @property
    def references(self) -> list[str]:
        """The functions that have been loaded from files."""
        return [reference for reference, env in self._groups if not env]

    def files_read(self) -> set[Path]:
        """What workers have imported or read, but not written. Installed packages are left out."""
        return {Path(file) for file in self._read.copy()} - self.files_written()

    def files_written(self) -> set[Path]:
        return {Path(file) for file in self._wrote.copy()}

    def load(self, reference: str, offered: tuple[str, ...] | None = None) -> None:
        """Import a function, which must take one value and any of `offered`, unless that is None.

        Raises UserCodeError.
        """
        if (reference, offered) in self._checked:
            return
        if (file := file_of(reference)) is None:
            reply = inprocess.function(reference).described(offered)
        elif not file.is_file():
            raise UserCodeError(f"there is no file {shown_path(file)}")
        else:
            with self._lock:
                reply = self._place(reference, file, offered)
        functions.require_loaded(reference, reply, offered or ())
        self._checked |= {(reference, offered), (reference, None)}
        self._names[reference] = reply["names"]

    def named(self, reference: str, offered: Sequence[str]) -> tuple[str, ...]:
        """Those of `offered` that the function gets. Raises UserCodeError."""
        self.load(reference)
        names = self._names[reference]
        return tuple(name for name in offered if names is None or name in names)

    def imported_by(self, file: Path) -> tuple[Path, ...]:
        """The project's files that a file names in its imports, at any depth."""

        @cache
        def homes(name: str) -> list[str]:
            groups = (g for (known, _), g in list(self._groups.items()) if file_of(known) == file)
            if (group := next(groups, None)) is None:  # A command's script.
                return homes_of(name)
            asked = self._shared(group, 1).worker.ask({"op": "find", "name": name}, _IMPORT_SECONDS)
            return list(asked.result().get("value", ()))

        if file not in self._imports and is_javascript(file):
            self._imports[file] = imports.imported_by_javascript(file)
        elif file not in self._imports:
            self._imports[file] = imports.imported_by(file, homes) if file.suffix == ".py" else ()
        return self._imports[file]

    def fingerprint(self, reference: str, *, nearby_only: bool = False) -> str:
        """A hash of the function's name, file and that file's imports, the same on every machine.

        `nearby_only` leaves out imports from beyond the file's folder.
        """
        name = name_of(reference)
        if file := file_of(reference):
            others = self.imported_by(file)
            files = [file, *(f for f in others if not nearby_only or f.is_relative_to(file.parent))]
            return digest(name, *(each.read_bytes().replace(b"\r\n", b"\n") for each in files))
        code = getattr(functions.callables[reference], "__code__", None)
        return digest(name, getattr(code, "co_code", b""))

    def call_now(self, reference: str, *values: Any) -> Any:
        """Call a function and wait, for work that is done before a run. Raises UserCodeError."""
        call = Call(reference, values)
        if file_of(reference) is None:
            future: Future[Message] = Future()
            inprocess.start(call, future.set_result)
        else:
            process = self._shared(self._group(reference, ()), 1)
            loaded = self._loading(process, reference).result()
            future = process.worker.ask(_request(call, loaded), call.timeout)
        return functions.returned(reference, future.result()).value

    async def call(self, call: Call) -> Returned:
        """Raises UserCodeError."""
        if file_of(call.reference) is None:
            return functions.returned(call.reference, await inprocess.run(call))
        if self.remote and not is_javascript(file_of(call.reference)):
            return await self.remote(call)
        group, stays = self._group(call.reference, call.env), _stays.get()
        stay = stays.get(call.conversation) if stays else None
        earlier = stay.calls if stay else []
        if stays and not call.conversation:
            living = (each for each in stays.values() if not each.process.worker.ended)
            stay = next((each for each in living if each.group is group), None)
        if stay:
            with self._lock:
                process = stay.process
                process.holds += 1
        else:
            process = await self._hold(group, call, apart=False)
        held = True
        try:
            reply = await self._send(process, call)
            if reply.get("doubt"):
                if not process.reported:
                    process.reported, how = True, reply.get("ended", "was held up")
                    self.notify(f"your code's process {how}; its calls are asked again, apart")
                self._release(group, process)
                held = False
                if stay and stays is not None and stays.get(call.conversation) is stay:
                    self._release(group, stays.pop(call.conversation).process)
                async with self._turns(_MOST_APART):
                    process, held = await self._hold(group, call, apart=True), True
                    call = replace(call, context=call.again()) if call.again else call
                    # What the app remembered of this conversation is gone, so it is told again.
                    for each in (*earlier, call):
                        if "value" not in (reply := await self._send(process, each)):
                            break
            if stays is not None and call.conversation:
                before = stays.get(call.conversation)
                stays[call.conversation] = _Stay(self, group, process, [*earlier, call])
                with self._lock:
                    process.holds += 1
                if before:
                    self._release(group, before.process)
        finally:
            if held:
                self._release(group, process)
        return functions.returned(call.reference, reply)

    async def _send(self, process: _Process, call: Call) -> Message:
        process.busy += 1
        try:
            reference = call.reference
            loaded = process.ready.get(reference) or await self._loaded(process, reference)
            return await process.worker.call(_request(call, loaded), call.timeout)
        finally:
            process.busy -= 1

    async def _loaded(self, process: _Process, reference: str) -> Message:
        loading = self._loading(process, reference)
        # Imports come in order, and their time is not the call's.
        if process.last_load and not process.last_load.done():
            await asyncio.wrap_future(process.last_load)
        reply = loading.result() if loading.done() else await asyncio.wrap_future(loading)
        if process.last_load is None or process.last_load.done():
            process.ready[reference] = reply
        return reply

    async def _hold(self, group: _Group, call: Call, *, apart: bool) -> _Process:
        """A process for the call. If an import that worked once now fails, the others make way."""
        if not group.one_at_a_time:
            process = await self._try(group, call, apart)
            if process.proven or call.processes > 1:
                return process
            group.one_at_a_time = process.retired = True
            self._release(group, process)
        async with self._turns(1):
            usual = None if apart else group.shared.get(call.fresh, {}).get(0)
            if not (usual and usual.usable and usual.proven):
                with self._lock:
                    for other in group.started:
                        self._retire(other)
                deadline = time.monotonic() + call.timeout + _TIME_TO_MAKE_WAY
                while time.monotonic() < deadline and not all(p.worker.gone for p in group.started):
                    await asyncio.sleep(0.01)
            return await self._try(group, call, apart)

    async def _try(self, group: _Group, call: Call, apart: bool) -> _Process:
        with self._lock:
            if apart:
                group.spare = [process for process in group.spare if process.usable]
                reuse = group.spare and not call.fresh
                process = group.spare.pop() if reuse else self._start(group)
                process.apart = True
            else:
                process = self._shared(group, call.processes, call.fresh)
            process.holds += 1
        if not process.proven:
            process.busy += 1
            try:
                process.proven = "names" in await self._loaded(process, call.reference)
            except BaseException:
                self._release(group, process)
                raise
            finally:
                process.busy -= 1
        return process

    def _group(self, reference: str, env: tuple[tuple[str, str], ...]) -> _Group:
        if (reference, env) not in self._groups:
            with self._lock:
                self.load(reference)
                usual = self._groups[reference, ()]
                runtime = replace(usual.runtime, env=usual.runtime.env + env)
                twins = (g for g in self._groups.values() if g.references is usual.references)
                twin = next((g for g in twins if g.runtime == runtime), None)
                self._groups[reference, env] = twin or _Group(runtime, usual.references)
        return self._groups[reference, env]

    def _place(self, reference: str, file: Path, offered: tuple[str, ...] | None) -> Message:
        """Load it into the first group in which no module's name would have two meanings."""
        runtime = self._runtime_for(file)
        usual = [group for (_, env), group in self._groups.items() if not env]
        groups = [group for group in dict.fromkeys(usual) if group.runtime == runtime]
        groups.sort(key=lambda group: file not in map(file_of, group.references))
        for group in (*groups, _Group(runtime, [])):
            process = self._shared(group, 1)
            loading = process.worker.ask(_load_request(reference, offered), _IMPORT_SECONDS)
            reply = loading.result()
            if reply.get("clash") == "after" or not group.references:
                process.retired = "names" not in reply
            if "names" in reply:
                process.loads[reference] = loading
                group.references += [] if reference in group.references else [reference]
                self._groups[reference, ()] = group
            if process.retired:
                self._retire(process)
            if "clash" not in reply:
                break
        return reply

    def _runtime_for(self, file: Path) -> Runtime:
        nearest = next((folder for folder in file.parents if folder in self.runtimes), None)
        runtime = self.runtimes[nearest] if nearest else self.runtime
        return replace(runtime, command=self._node) if is_javascript(file) else runtime

    @cached_property
    def _node(self) -> tuple[str, ...]:
        import shutil

        if not (node := shutil.which("node")):
            raise UserCodeError("JavaScript needs Node 20 or later, and `node` is not on the PATH")
        return (*(() if sys.platform == "win32" else _PIPES_ASIDE), node, str(NODE_WORKER))

    def _shared(self, group: _Group, count: int, fresh: int = 0) -> _Process:
        """The least busy of the group's first `count` processes."""
        with self._lock:
            if fresh not in group.shared and len(group.shared) > _MOST_FRESH:
                for old in group.shared.pop(next(filter(None, group.shared))).values():
                    self._retire(old)
            chosen, shared = None, group.shared.setdefault(fresh, {})
            for number in range(count):
                process = shared.get(number)
                if not (process and process.usable):
                    if process:
                        self._retire(process)
                    process = shared[number] = self._start(group)
                if chosen is None or process.busy < chosen.busy:
                    chosen = process
                if fresh and not chosen.busy:  # Few calls may come, so no more are started.
                    break
            assert chosen
            return chosen

    def _turns(self, at_once: int) -> asyncio.Semaphore:
        """A pool may outlast an event loop, which a semaphore cannot."""
        known = {key: each for key, each in self._semaphores.items() if not key[0].is_closed()}
        self._semaphores = known
        return known.setdefault((asyncio.get_running_loop(), at_once), asyncio.Semaphore(at_once))

    def _release(self, group: _Group, process: _Process) -> None:
        with self._lock:
            process.holds -= 1
            if process.holds or (process.usable and not process.apart):
                return
            if process.usable and len(group.spare) < _MOST_APART:
                group.spare.append(process)
            else:
                self._retire(process)

    def _retire(self, process: _Process) -> None:
        process.retired = True
        if not process.holds:
            process.worker.close()

    def _start(self, group: _Group) -> _Process:
        runtime = group.runtime
        if self._warm and runtime.is_own:
            worker, self._warm = self._warm, None
        else:
            worker = self._spawn(runtime)
        worker.tell(
            {
                "op": "start",
                "cwd": runtime.cwd or str(Path.cwd()),
                "env": {**os.environ, **dict(runtime.env)},
                "front": runtime.front,
                "setup": [s for s in runtime.setup if s.endswith(".cjs") == bool(runtime.command)],
                # A program that calls the Python API may have added to its path.
                "path": sys.path if runtime.is_own else None,
            }
        )
        process = _Process(worker, runtime)
        self._processes = [*(each for each in self._processes if not each.worker.gone), process]
        group.started = [*(each for each in group.started if not each.worker.gone), process]
        for reference in group.references:
            self._loading(process, reference)
        return process

    def _spawn(self, runtime: Runtime) -> Worker:
        env = {**os.environ, **dict(runtime.env)}
        script = str(Path(__file__).with_name("python.py"))
        command: Sequence[str] = runtime.command or (runtime.python or sys.executable, script)
        if getattr(sys, "frozen", False) and not (runtime.command or runtime.python):
            command = (sys.executable, "--worker")
            # It ends before this process does, so it can use the files that are unpacked already.
            env.pop("PYINSTALLER_RESET_ENVIRONMENT", None)
            env["LD_LIBRARY_PATH"] = vars(sys)["_MEIPASS"]
        try:
            return Worker(command, env, self._note)
        except OSError as error:
            raise UserCodeError(f"cannot start {command[0]}: {error}") from None

    def _loading(self, process: _Process, reference: str) -> Future[Message]:
        if reference not in process.loads:
            request = _load_request(reference, None)
            process.last_load = process.worker.ask(request, _IMPORT_SECONDS)
            process.loads[reference] = process.last_load
            process.ready.clear()
        return process.loads[reference]

    def _note(self, deed: str, file: Any) -> None:
        if deed == "spawned":
            self.has_spawned = True
        elif deed == "wrote":
            self._wrote.add(file)
        elif file not in self._read:
            self._read[file] = _changed(file)


def current() -> Pool:
    """The pool of the project in hand; outside any, one that lasts as long as this process."""
    pool = _current.get()
    return pool if pool and not pool.closed else _lasting(os.getpid())


@cache
def _lasting(pid: int) -> Pool:
    pool = Pool()
    atexit.register(lambda: pool.close() if os.getpid() == pid else None)
    return pool


def _end(workers: list[Worker]) -> None:
    """All are told first, so that their exit handlers run side by side."""
    for worker in workers:
        worker.close()
    for worker in workers:
        worker.wait()


def _changed(file: str) -> int:
    try:
        return Path(file).stat().st_mtime_ns
    except (OSError, ValueError):
        return 0


def _load_request(reference: str, offered: tuple[str, ...] | None) -> Message:
    file, _, name = reference.rpartition(":")
    return {"op": "load", "file": file, "name": name, "offered": offered}


def _request(call: Call, loaded: Message) -> Message:
    """Only what the function names is sent."""
    if "names" not in loaded:
        functions.require_loaded(call.reference, loaded)
    names, offered = loaded["names"], call.offered
    if names is not None and not call.exact:
        offered = {name: offered[name] for name in names if name in offered}
    file, _, name = call.reference.rpartition(":")
    return {
        "op": "call",
        "file": file,
        "name": name,
        "values": call.values,
        "offered": offered,
        "strict": call.strict,
        "exact": call.exact,
        "context": call.context,
        "unknown": call.unknown,
    }
