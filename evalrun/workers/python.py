"""The process that runs the user's Python functions. `protocol` says what passes to and fro.

It is run as a script by the app's own interpreter, so it uses the standard library alone, and
nothing that Python 3.9 lacks.
"""

from __future__ import annotations

import contextvars
import faulthandler
import functools
import importlib.util
import inspect
import json
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from queue import SimpleQueue
from types import ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Message = dict[str, Any]

# What evalrun says of the call under way. It flows into the tasks that the call starts.
call_context: contextvars.ContextVar[Any] = contextvars.ContextVar("call_context", default=None)

_LONGEST_REPLY = 256 << 20
_HERE = os.path.dirname(os.path.realpath(__file__))
_FRAMEWORKS = ("pydantic_ai", "langchain_core", "agents")
_QUICK = 0.0002
_MOST_FILES = 100_000
_WAIT_FOR_THREADS = 2.0
_INSTALLED = ("site-packages", "dist-packages")
_WRITING = os.O_WRONLY | os.O_RDWR
_SPAWNING = frozenset({"subprocess.Popen", "os.fork", "os.posix_spawn", "os.system", "os.spawn"})
_WATCHED = _SPAWNING | {"open", "os.rename", "os.remove", "sqlite3.connect", "os.putenv"}
# Many folders hold one of these, and no app imports them.
_NEVER_IMPORTED = ("__", "conftest", "setup", "test_", "tests", "docs", "examples")


class Function:
    """A callable, and which of the offered values it gets."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._signature: inspect.Signature | None = None
        with suppress(ValueError, TypeError):  # A built-in may have none.
            self._signature = inspect.signature(function)
        self._parameters = list(self._signature.parameters.values()) if self._signature else []
        self._by_name = [
            p for p in self._parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
        ]
        # Calling an `async def` runs none of it, so that needs no thread.
        flags = function.__code__.co_flags if inspect.isfunction(function) else 0
        self.is_async = bool(flags & inspect.CO_COROUTINE)
        takes_any = any(p.kind is p.VAR_KEYWORD for p in self._parameters)
        self.names = None if takes_any else [p.name for p in self._by_name]

    def arguments(self, values: Any, offered: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        """`def answer(messages)` means the messages, wherever that name stands."""
        if not offered:
            return values, {}
        named = {k: v for k, v in offered.items() if self.names is None or k in self.names}
        first = self._parameters[: len(values)]
        if not any(p.name in named and p in self._by_name for p in first):
            return values, named
        places = [p.name for p in self._by_name if p.name not in named and p.default is p.empty]
        return (), {**named, **dict(zip(places, values))}  # noqa: B905

    def mismatch(self, values: Any, named: Mapping[str, Any]) -> str:
        try:
            if self._signature:
                self._signature.bind(*values, **named)
        except TypeError as error:
            return str(error)
        return ""

    def described(self, offered: Any) -> Message:
        """The reply to `load`."""
        if offered is None:
            return {"names": self.names}
        trial = self.arguments((None,), dict.fromkeys(offered))
        return {"names": self.names, "mismatch": self.mismatch(*trial)}


class _ReadUnknown(BaseException):
    """Not an Exception, which the function might catch."""


class _Unreported(dict):  # type: ignore[type-arg]
    """`metadata` that the target did not give: it may be passed on or tested, but not read."""

    def _read(self, *args: Any) -> Any:
        raise _ReadUnknown("metadata")

    get = items = keys = values = copy = __getitem__ = __contains__ = __iter__ = _read
    __len__ = __eq__ = __ne__ = _read

    def __bool__(self) -> bool:
        return False


class Calls:
    """Sync functions each get a thread. Async ones share the loop that their clients met first."""

    def __init__(self, on_exit: Callable[[BaseException], None], flush: Callable[[], None]) -> None:
        """`flush` sends what `done` has gathered."""
        self.loop: Any = None
        self._on_exit, self._flush = on_exit, flush
        self._jobs: deque[tuple[Function, Message, Callable[[Message], None]]] = deque()
        self._wake_up: SimpleQueue[None] = SimpleQueue()
        self._idle = 0
        self._one_is_coming = False
        self._awaited: dict[int, Any] = {}
        self._to_begin: list[tuple[int, Any, contextvars.Context]] = []
        self._lock = threading.Lock()

    def start(self, function: Function, call: Message, done: Callable[[Message], None]) -> None:
        if not function.is_async:
            self._jobs.append((function, call, done))
            self._send_for_one()
        elif reply := contextvars.copy_context().run(self._call, function, call, done):
            done(reply)
            self._flush()

    def cancel(self, number: int) -> None:
        def stop() -> None:
            if task := self._awaited.get(number):
                task.cancel()

        if self.loop:
            self.loop.call_soon_threadsafe(stop)

    def _send_for_one(self) -> None:
        with self._lock:
            if not self._one_is_coming:
                self._one_is_coming = True
                if self._idle:
                    self._idle -= 1
                    self._wake_up.put(None)
                    return
                threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        """One thread does quick calls in a row. Another is always on its way, lest one blocks."""
        while True:
            self._one_is_coming = False
            self._flush()
            unsent = False
            with suppress(IndexError):
                while True:
                    function, call, done = self._jobs.popleft()
                    if self._jobs or unsent:
                        self._send_for_one()
                    # A copy, so that what one call sets does not reach the next on this thread.
                    if reply := contextvars.copy_context().run(self._call, function, call, done):
                        done(reply)
                        # The next call may end the process, and this one may have been paid for.
                        unsent = reply.get("seconds", 1) < _QUICK
                        if not unsent:
                            self._flush()
            self._flush()
            with self._lock:
                self._idle += 1
            self._wake_up.get()

    def _call(self, function: Function, call: Message, done: Any) -> Message | None:
        number, offered = call["id"], call["offered"]
        if "metadata" in call.get("unknown", ()):
            offered["metadata"] = _Unreported()
        values, named = function.arguments(call["values"], offered)
        if call.get("exact") and (slip := function.mismatch((), offered)):
            return {"id": number, "mismatch": slip}
        call_context.set(call.get("context"))
        began = time.perf_counter()
        try:
            value = function.function(*values, **named)
        except BaseException as error:
            return {"id": number, **raised(error)}
        if isinstance(value, str) or not inspect.isawaitable(value):
            return {"id": number, "value": value, "seconds": time.perf_counter() - began}
        self._await(number, value, done)
        return None

    def _await(self, number: int, awaitable: Any, done: Callable[[Message], None]) -> None:
        import asyncio

        async def finish() -> None:
            began = time.perf_counter()
            try:
                reply = {"value": await awaitable, "seconds": time.perf_counter() - began}
            except BaseException as error:
                reply = raised(error)
            done({"id": number, **reply})
            self._flush()

        with self._lock:
            if self.loop is None:
                self.loop = asyncio.new_event_loop()
                threading.Thread(target=self._keep_looping, daemon=True).start()
            self._to_begin.append((number, finish(), contextvars.copy_context()))
            is_first = len(self._to_begin) == 1
        if is_first:
            self.loop.call_soon_threadsafe(self._begin)

    def _begin(self) -> None:
        """All the calls that have come since the loop was woken."""
        with self._lock:
            calls, self._to_begin = self._to_begin, []
        for number, call, context in calls:
            self._awaited[number] = task = context.run(self.loop.create_task, call)
            task.add_done_callback(functools.partial(self._awaited.pop, number))

    def _keep_looping(self) -> None:
        while True:
            try:
                self.loop.run_forever()
            except BaseException as error:  # sys.exit() in a background task.
                self._on_exit(error)


def raised(error: BaseException) -> Message:
    """What went wrong, and the last line that it passed in the user's own file."""
    if isinstance(error, _ReadUnknown):
        return {"unknown": str(error)}
    places, trace = [], error.__traceback__
    while trace:
        if trace.tb_frame.f_globals is not globals():
            places.append((trace.tb_frame.f_code.co_filename, trace.tb_lineno))
        trace = trace.tb_next
    own = [place for place in places if place[0] == places[0][0]]
    said = "(it cannot be printed)"
    with suppress(Exception):
        said = str(error)
    return {"raised": f"{type(error).__name__}: {said}", "at": own[-1] if own else None}


def _as_answer(value: Any) -> Any:
    """What a framework's result object says, as a dict."""
    return _adapter()(value) if any(map(sys.modules.get, _FRAMEWORKS)) else value


@functools.cache
def _adapter() -> Any:
    names: dict[str, Any] = {}
    with open(os.path.join(_HERE, "frameworks.py"), "rb") as source:
        exec(compile(source.read(), source.name, "exec"), names)
    return names["as_answer"]


def as_data(value: Any) -> Any:
    """JSON data for an object. A mere repr is no answer, so that is a TypeError."""
    kind = type(value)
    bases = {f"{base.__module__}.{base.__name__}" for base in kind.__mro__}
    for method in ("model_dump", "tolist", "isoformat"):
        if callable(convert := getattr(value, method, None)):
            return convert()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (set, frozenset)):
        return list(value)
    if isinstance(value, (bytes, bytearray)):
        import base64

        return base64.b64encode(value).decode()
    if "enum.Enum" in bases:
        return value.value
    if "numbers.Real" in bases:
        return float(value)
    if hasattr(kind, "__dataclass_fields__"):
        import dataclasses

        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(kind, "__attrs_attrs__"):
        return {field.name: getattr(value, field.name) for field in kind.__attrs_attrs__}
    if hasattr(kind, "__struct_fields__"):
        return sys.modules["msgspec"].to_builtins(value, enc_hook=as_data)
    if not any("__str__" in vars(base) for base in kind.__mro__[:-1]):
        raise TypeError(f"it holds a {kind.__name__}")
    return str(value)


def _as_data_or_text(value: Any) -> Any:
    try:
        return as_data(value)
    except TypeError:
        return str(value)


def _with_text_keys(value: Any, default: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {
            k if isinstance(k, (str, int, float)) else str(default(k)): _with_text_keys(v, default)
            for k, v in value.items()
        }
    if isinstance(value, (list, tuple)):
        return [_with_text_keys(item, default) for item in value]
    if value is None or isinstance(value, (str, int, float)):
        return value
    return _with_text_keys(default(value), default)


_STRICT, _LENIENT = (json.JSONEncoder(default=each) for each in (as_data, _as_data_or_text))


class Modules:
    """The user's files, imported as their own folders see them."""

    def __init__(self) -> None:
        self._modules: dict[str, ModuleType] = {}
        self._folders: dict[str, set[str]] = {}  # What each file put on the import path.
        self.functions: dict[tuple[str, str], Function] = {}

    def load(self, file: str, name: str, offered: Any) -> Message:
        if file not in self._modules and (refusal := self._import(file)):
            return refusal
        found: Any = self._modules[file]
        try:
            for depth, part in enumerate(name.split(".")):
                owner, found = found, getattr(found, part, None)
                is_last = depth == name.count(".")
                if found is None or (is_last and not callable(found)):
                    return {"missing": part, "known": _callables(owner) if is_last else dir(owner)}
        except (Exception, SystemExit) as error:  # A property may raise.
            return raised(error)
        function = self.functions[file, name] = Function(found)
        return function.described(offered)

    def _import(self, file: str) -> Message | None:
        folder, base = os.path.split(file)
        before = set(sys.path)
        sys.path[:] = [folder, *(each for each in sys.path if each != folder)]
        if self._clashes({folder}):
            sys.path[:] = [each for each in sys.path if each in before]
            return {"clash": "before"}
        name, failure = os.path.splitext(base)[0], None
        module: Any = sys.modules.get(name)
        if getattr(module, "__file__", None) != file:  # Else another of the files imported it.
            is_free = module is None and name not in getattr(sys, "stdlib_module_names", ())
            name = name if is_free else f"_evalrun_user_{len(self._modules)}"
            spec: Any = importlib.util.spec_from_file_location(name, file)
            module = sys.modules[name] = importlib.util.module_from_spec(spec)
            try:
                with open(file, "rb") as source:
                    code = compile(source.read(), file, "exec", dont_inherit=True)
                exec(code, vars(module))
            except (Exception, SystemExit) as error:
                sys.modules.pop(name, None)
                failure = raised(error)
        own = {folder, *(os.path.abspath(each) for each in sys.path if each not in before)}
        if len(own) > 1 and self._clashes(own):
            return {"clash": "after"}
        if failure is None:
            self._modules[file], self._folders[file] = module, own
        return failure

    def _clashes(self, own: set[str]) -> bool:
        """Whether a name would mean one module to this file, and another to an earlier one."""
        unshared = {folder for theirs in self._folders.values() for folder in own ^ theirs}
        path = {os.path.abspath(each) for each in sys.path} if unshared else ()
        return any(
            os.path.isfile(os.path.join(other, name + ".py")) or _is_package(other, name)
            for folder in unshared
            for name in _module_names(folder)
            for other in path
            if other != folder
        )


def _module_names(folder: str) -> list[str]:
    names = [name for name in _listed(folder) if not name.startswith(_NEVER_IMPORTED)]
    packages = [name for name in names if name.isidentifier() and _is_package(folder, name)]
    return [*packages, *(name[:-3] for name in names if name.endswith(".py"))]


def _is_package(folder: str, name: str) -> bool:
    return any(each.endswith(".py") for each in _listed(os.path.join(folder, name)))


def _listed(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _callables(owner: Any) -> list[str]:
    names = (name for name in dir(owner) if not name.startswith("__"))
    return [n for n in names if inspect.isroutine(inspect.getattr_static(owner, n, None))]


def homes_of(name: str) -> list[str]:
    """Where a top-level module of the project lies, less its suffix. Nothing is imported."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    places = spec.submodule_search_locations or [(spec.origin or "").removesuffix(".py")]
    return [place for place in places if place and not _is_installed(place)]


def _is_installed(path: str) -> bool:
    return any(part in _INSTALLED for part in path.split(os.sep))


class _Worker:
    def __init__(self) -> None:
        # Private copies, which no child inherits. The user's code reads nothing, and prints to
        # the log.
        self._requests, self._replies, self._log = os.dup(0), os.dup(1), os.dup(2)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._leave_to_parent)
        self._lock = threading.RLock()
        self._calls = Calls(self._exit, self._flush)
        self._unsent: list[str] = []
        self._modules = Modules()
        self._told: set[tuple[str, str]] = set()
        self._foreign = (os.path.dirname(os.__file__) + os.sep, "/proc/", "/sys/", "/dev/")

    def serve(self) -> None:
        unread = bytearray()
        while chunk := os.read(self._requests, 1 << 16):
            unread += chunk
            if b"\n" in chunk:
                whole, _, unread = unread.rpartition(b"\n")
                for request in json.loads(b"[" + whole.replace(b"\n", b",") + b"]"):
                    getattr(self, "_on_" + request["op"])(request)

    def _on_start(self, request: Message) -> None:
        os.chdir(request["cwd"])
        for name in os.environ.keys() - request["env"].keys():
            del os.environ[name]
        os.environ.update({k: v for k, v in request["env"].items() if os.environ.get(k) != v})
        sys.path[:] = [*request["front"], *(request["path"] or sys.path)]
        for script in request["setup"]:
            with open(script, "rb") as source:
                exec(compile(source.read(), script, "exec"), {"worker": sys.modules[__name__]})
        sys.addaudithook(self._audit)

    def _on_load(self, request: Message) -> None:
        reply = self._modules.load(request["file"], request["name"], request["offered"])
        self._say({"id": request["id"], **reply})

    def _on_find(self, request: Message) -> None:
        self._say({"id": request["id"], "value": homes_of(request["name"])})

    def _on_call(self, request: Message) -> None:
        function = self._modules.functions[request["file"], request["name"]]
        self._calls.start(function, request, self._answer if request["strict"] else self._reply)

    def _on_cancel(self, request: Message) -> None:
        self._calls.cancel(request["call"])

    def _on_ping(self, request: Message) -> None:
        def pong() -> None:
            self._say({"pong": time.process_time()})

        if self._calls.loop:
            self._calls.loop.call_soon_threadsafe(pong)
        else:
            pong()

    def _answer(self, reply: Message) -> None:
        self._reply(reply, _STRICT)

    def _reply(self, reply: Message, encoder: json.JSONEncoder = _LENIENT) -> None:
        try:
            if encoder is _STRICT and not isinstance(reply.get("value", ""), str):
                reply["value"] = _as_answer(reply["value"])
            try:
                line = encoder.encode(reply)
            except TypeError:  # A key may be a date or an enum.
                line = encoder.encode(_with_text_keys(reply, encoder.default))
            if len(line) > _LONGEST_REPLY:
                raise ValueError(f"it is over {_LONGEST_REPLY >> 20} MB")
        except BaseException as error:  # The value's own methods are the user's code.
            line = _STRICT.encode({"id": reply["id"], "unfit": str(error)})
        with self._lock:
            self._unsent.append(line)

    def _say(self, message: Message) -> None:
        with self._lock:
            self._unsent.append(_STRICT.encode(message))
        self._flush()

    def _flush(self) -> None:
        if not self._unsent:
            return
        with self._lock:
            data = "".join(line + "\n" for line in self._unsent).encode()
            self._unsent.clear()
            try:
                while data:
                    data = data[os.write(self._replies, data) :]
            except OSError:  # evalrun has gone, or this is a forked child that ran on.
                os._exit(1)

    def _audit(self, event: str, details: tuple[Any, ...]) -> None:
        # As the interpreter ends, it sets the globals to None.
        if event not in (_WATCHED or ()) or self._replies < 0:
            return
        if event in _SPAWNING:
            self._say({"spawned": True})
        elif event == "open":
            self._note("wrote" if details[2] & _WRITING else "read", details[0])
        elif event == "os.rename":
            self._note("wrote", details[1])
        elif event == "os.putenv":
            self._say({"set": [os.fsdecode(each) for each in details]})
            os.write(self._log, b"\xff")
        else:
            self._note("wrote", details[0])

    def _note(self, deed: str, given: Any) -> None:
        with suppress(TypeError, ValueError, OSError):  # It may be a number, and no path.
            path = os.path.abspath(os.fsdecode(given))
            if path.startswith(self._foreign) or _is_installed(path):
                return
            if os.path.basename(os.path.dirname(path)) == "__pycache__":
                if deed == "wrote":
                    return
                cached, path = path, importlib.util.source_from_cache(path)
                # Python tells by whole seconds whether bytecode is current, so can miss an edit.
                with suppress(OSError):
                    if os.stat(cached).st_mtime_ns < os.stat(path).st_mtime_ns:
                        os.unlink(cached)
            if (deed, path) not in self._told and len(self._told) < _MOST_FILES:
                self._told.add((deed, path))
                self._say({deed: path})

    def _leave_to_parent(self) -> None:
        if self._replies >= 0:
            os.close(self._requests)
            os.close(self._replies)
        self._requests, self._replies, self._lock = -1, -1, threading.RLock()

    def _exit(self, error: BaseException) -> None:
        code = getattr(error, "code", 1) or 0
        os._exit(code if isinstance(code, int) else 1)


def _leave_threads() -> None:
    if any(not t.daemon and t is not threading.main_thread() for t in threading.enumerate()):
        os._exit(0)


def main() -> None:
    worker = _Worker()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(  # type: ignore[union-attr]
            encoding="utf-8", errors="backslashreplace", line_buffering=True, write_through=True
        )
    faulthandler.enable(all_threads=False)
    del sys.argv[1:]
    try:
        worker.serve()
    finally:
        timer = threading.Timer(_WAIT_FOR_THREADS, _leave_threads)
        timer.daemon = True
        timer.start()


if __name__ == "__main__":
    sys.path[:] = [each for each in sys.path if each != _HERE]
    main()
