"""Finding and calling the user's Python functions.

A reference is text, so that a plan stays data: `/absolute/file.py:name`, or what
`reference_to` made for a function that came through the Python API.
"""

import importlib.util
import inspect
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from evalrun.core import garbage, imports, threads
from evalrun.core.codec import digest
from evalrun.core.errors import UserCodeError, did_you_mean, shown_path

_LIVE = "<function>"

Runner = Callable[[str, tuple[Any, ...], Mapping[str, Any], float], Awaitable[Any]]

# Set for a run whose functions execute elsewhere, such as on Dask workers.
remote_runner: ContextVar[Runner | None] = ContextVar("remote_runner", default=None)
# Held by each of the user's own checks, which would else be as many at once as a model's calls.
check_slots: ContextVar[AbstractAsyncContextManager[Any]] = ContextVar(
    "check_slots",
    default=nullcontext(),  # noqa: B039 - it has no state.
)

_live_functions: dict[str, Callable[..., Any]] = {}
_modules: dict[str, tuple[object, ModuleType]] = {}
_import_lock = threading.RLock()


def reference_to(function: Callable[..., Any]) -> str:
    name = getattr(function, "__qualname__", type(function).__name__)
    reference = f"{_LIVE}{id(function)}:{name}"
    _live_functions[reference] = function
    return reference


def file_of(reference: str) -> Path | None:
    return None if reference.startswith(_LIVE) else Path(reference.rpartition(":")[0])


def shown(reference: str) -> str:
    file, name = file_of(reference), reference.rpartition(":")[2]
    return f"{shown_path(file)}:{name}" if file else name


def fingerprint(reference: str, *, nearby_only: bool = False) -> str:
    """A hash of the function's name, its file and that file's imports, the same on every machine.

    `nearby_only` leaves out imports from beyond the file's folder.
    """
    file, name = file_of(reference), reference.rpartition(":")[2]
    if file:
        others = imports.imported_by(file)
        files = [file, *(f for f in others if not nearby_only or f.is_relative_to(file.parent))]
        return digest(name, *(each.read_bytes().replace(b"\r\n", b"\n") for each in files))
    return digest(name, getattr(getattr(load(reference), "__code__", None), "co_code", b""))


def load(reference: str) -> Callable[..., Any]:
    """Import the function, anew if its file has changed. Raises UserCodeError."""
    file, name = file_of(reference), reference.rpartition(":")[2]
    if file is None:
        return _live_functions[reference]
    module = _import(file)
    function: Any = getattr(module, name, None)
    if not callable(function):
        hint = did_you_mean(name, (n for n, v in vars(module).items() if inspect.isfunction(v)))
        raise UserCodeError(f"{shown_path(file)} has no function '{name}'" + (hint and f"; {hint}"))
    _live_functions[reference] = function
    return _live_functions[reference]


def forget(files: Collection[Path]) -> None:
    """Drop what was imported from `files`, so that the next use reads them again."""
    names = set(map(str, files))
    with _import_lock:
        for name, module in list(sys.modules.items()):
            if getattr(module, "__file__", None) in names and name.partition(".")[0] != "evalrun":
                del sys.modules[name]
        for reference in [known for known in _live_functions if str(file_of(known)) in names]:
            del _live_functions[reference]
        for name in names & _modules.keys():
            del _modules[name]


def mismatch(reference: str, offered: tuple[str, ...]) -> str:
    """Why the function cannot take one value plus any of the `offered` names, or ""."""
    function = load(reference)
    try:
        signature = inspect.signature(function)
        values, named = _arguments(function, (None,), dict.fromkeys(offered))
        signature.bind(*values, **named)
    except TypeError as error:
        names = f", then any of {', '.join(offered)} by name" if offered else ""
        return f"{shown(reference)} cannot be called ({error}): it gets one value{names}"
    except ValueError:  # A built-in with no signature.
        pass
    return ""


def wrong_arguments(reference: str, arguments: Mapping[str, Any]) -> str:
    """Why the function cannot be called with just these named arguments, or ""."""
    try:
        inspect.signature(_live_functions.get(reference) or load(reference)).bind(**arguments)
    except TypeError as error:
        return str(error)
    return ""


async def call(
    reference: str, *values: Any, offered: Mapping[str, Any] | None = None, timeout: float
) -> Any:
    """Call a function, sync or async, off the event loop. Raises UserCodeError.

    It gets `values`, and those of `offered` that it names.
    """
    runner = remote_runner.get() if file_of(reference) else None
    return await (runner or run_locally)(reference, values, offered or {}, timeout)


async def run_locally(
    reference: str, values: tuple[Any, ...], offered: Mapping[str, Any], timeout: float
) -> Any:
    function = _live_functions.get(reference) or load(reference)
    values, named = _arguments(function, values, offered)
    try:
        returned, raised = await threads.run(lambda: function(*values, **named), timeout)
    except TimeoutError:
        raise UserCodeError(f"{shown(reference)} timed out after {timeout:g}s") from None
    if raised:
        raise UserCodeError(_describe(shown(reference), raised))
    return returned


def call_here(reference: str, value: Any) -> Any:
    """Call a function in this thread, for work done before a run. Raises UserCodeError."""
    function = _live_functions.get(reference) or load(reference)
    try:
        returned = function(value)
        return threads.wait_for(returned) if inspect.isawaitable(returned) else returned
    except (Exception, SystemExit) as error:
        raise UserCodeError(_describe(shown(reference), error)) from None


def _arguments(
    function: Callable[..., Any], values: tuple[Any, ...], offered: Mapping[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    wanted, places = _wanted(function, len(values), tuple(offered))
    named = {name: offered[name] for name in wanted}
    if places is None:
        return values, named
    return (), named | dict(zip(places, values, strict=False))


@lru_cache(maxsize=1024)
def _wanted(
    function: Callable[..., Any], taken: int, offered: tuple[str, ...]
) -> tuple[tuple[str, ...], tuple[str, ...] | None]:
    """The offered names that it gets; and the parameters for the values, unless they come first.

    `def answer(messages)` means the messages, wherever that name stands.
    """
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        return (), None
    by_name = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    wanted = tuple(name for name in offered if takes_any or any(p.name == name for p in by_name))
    if not any(p.name in offered for p in parameters[:taken] if p in by_name):
        return wanted, None
    return wanted, tuple(p.name for p in by_name if p.name not in offered and p.default is p.empty)


def _import(file: Path) -> ModuleType:
    with _import_lock:
        if not file.is_file():
            raise UserCodeError(f"there is no file {shown_path(file)}")
        changed = file.stat().st_mtime_ns, imports.edits
        known = _modules.get(str(file))
        if known and known[0] == changed:
            return known[1]
        if known:
            sys.modules.pop(known[1].__name__, None)
        # Two projects may each have a bot.py, yet what a Dask worker pickles must be found here.
        source = file.read_bytes()
        name = f"_evalrun_user_{digest(file.name, source)}"
        spec = importlib.util.spec_from_file_location(name, file)
        if spec is None:
            raise UserCodeError(f"{shown_path(file)} is not a Python file")
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        imports.make_way_for(file)
        garbage.collect_as_usual()
        try:
            # From source: bytecode is keyed by whole seconds, so it can miss a quick edit.
            exec(compile(source, file, "exec"), vars(module))
        except (Exception, SystemExit) as error:
            raise UserCodeError(_describe(f"importing {shown_path(file)}", error)) from None
        _modules[str(file)] = changed, module
        return module


def _describe(subject: str, error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    ours = Path(__file__).parent
    theirs = [f for f in frames if Path(f.filename).parent != ours]
    own = [f for f in theirs if f.filename == theirs[0].filename]
    where = f" ({shown_path(own[-1].filename)}:{own[-1].lineno})" if own else ""
    return f"{subject} raised {type(error).__name__}: {error}{where}"
