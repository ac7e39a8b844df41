"""The command lines that shut a program in: bubblewrap, a container, or nothing at all."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from evalrun.core.errors import EvalrunError

MEMORY = 1 << 30  # Bytes.
PROCESSES = 64  # Threads count too.
_DISK = 128 << 20  # Of each folder that can be written.
_OPEN_FILES = 256

_HOME = "/sandbox"
_WRITABLE = (_HOME, "/tmp", "/dev/shm")
# The same hashes on every run, and no pool of threads sized for the whole machine.
_VARIABLES = {"LANG": "C.UTF-8", "TZ": "UTC", "PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1"}
# Not all of /usr: projects live in /usr/src and /usr/local.
_SYSTEM = (
    *("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/lib"),
    *("/usr/share/nodejs", "/usr/share/zoneinfo", "/etc/alternatives", "/etc/ld.so.cache"),
)
# Each prints its program, what that needs to run, and the folders of its installed packages.
_DESCRIBE = {
    "python": (
        "-Ic",
        "import json, os, site, sys; real = os.path.realpath; print(json.dumps(["
        "real(getattr(sys, '_base_executable', sys.executable)),"
        "[real(sys.base_prefix) + '/lib', real(sys.base_prefix) + '/lib64',"
        " real(sys.prefix) + '/pyvenv.cfg'],"
        "[real(folder) for folder in site.getsitepackages() if folder != sys.prefix]]))",
    ),
    "javascript": (
        "-p",
        "JSON.stringify([process.execPath, process.report.getReport().sharedObjects, []])",
    ),
}


class NoSandbox(EvalrunError):
    """The sandbox did not do its part, which says nothing about the answer."""


class Launch(NamedTuple):
    command: list[str]  # It ends with the interpreter.
    env: dict[str, str]
    packages: list[str] = []
    remove: list[str] = []  # Ends what is no child of the command,
    inspect: list[str] = []  # and prints the /proc stat lines of its threads.


def bare(language: str, python: str, folder: str) -> Launch:
    program, _, packages = _interpreter(language, python)
    kept = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    return Launch([program], {**_VARIABLES, **kept, "HOME": folder}, packages)


def bubblewrap(language: str, python: str, private: tuple[Path, ...], number: int) -> Launch:
    """`private` folders stay unseen wherever they lie. No two runs at once share a `number`."""
    program, _, packages = _interpreter(language, python)
    command = [*_walls(_installed("bwrap"), language, python, private)]
    if _is_root():
        # The kernel never limits root's processes, and counts those of others by their user.
        user = 2**30 + number
        command += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "setpriv"]
        command += [f"--reuid={user}", f"--regid={user}", "--clear-groups", "--inh-caps=-all"]
    else:
        command += ["--unshare-user", *_if_known(command[0], "--disable-userns")]
    # Not the address space, of which Node reserves gigabytes.
    command += ["prlimit", f"--data={MEMORY}", f"--nproc={PROCESSES}", f"--fsize={_DISK}"]
    command += [f"--nofile={_OPEN_FILES}", "--core=0", program]
    return Launch(command, {**_VARIABLES, "HOME": _HOME, "PATH": "/usr/bin:/bin"}, packages)


def container(engine: str, language: str, image: str, name: str, cpu_seconds: int) -> Launch:
    program = _installed(engine)
    command = [program, "run", "--rm", "--interactive", f"--name={name}", "--pull=never"]
    command += ["--network=none", "--read-only", "--user=65534:65534", "--cap-drop=ALL"]
    command += ["--security-opt=no-new-privileges", "--log-driver=none", "--workdir=/tmp"]
    command += [f"--memory={MEMORY}", f"--memory-swap={MEMORY}", f"--pids-limit={PROCESSES}"]
    command += [f"--tmpfs=/tmp:rw,mode=1777,size={_DISK}", f"--ulimit=nofile={_OPEN_FILES}"]
    # These hold where there are no cgroups, and where evalrun is killed.
    command += [f"--ulimit=data={MEMORY}", "--ulimit=nproc=2048", f"--ulimit=cpu={cpu_seconds}"]
    command += [f"--timeout={cpu_seconds + 900}"] * (engine == "podman")
    # Both would hand on the user's proxies, whose URLs may hold passwords.
    proxies = [f"{kind}_proxy" for kind in ("http", "https", "ftp", "all", "no")]
    blank = dict.fromkeys([*proxies, *map(str.upper, proxies)], "")
    command += [f"--env={k}={v}" for k, v in {**_VARIABLES, **blank, "HOME": "/tmp"}.items()]
    command += [f"--entrypoint={'python3' if language == 'python' else 'node'}", image]
    return Launch(
        command,
        dict(os.environ),  # For the client, which passes none of it on.
        remove=[program, "kill", name],
        inspect=[program, "exec", name, "sh", "-c", "exec cat /proc/[0-9]*/task/*/stat"],
    )


@cache
def _walls(bwrap: str, language: str, python: str, private: tuple[Path, ...]) -> list[str]:
    program, needed, packages = _interpreter(language, python)
    command = [bwrap, "--die-with-parent", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
    command += [f"--unshare-{kind}" for kind in ("net", "pid", "ipc", "uts", "cgroup-try")]
    for folder in _WRITABLE:
        command += ["--perms", "1777", *_if_known(bwrap, "--size", str(_DISK)), "--tmpfs", folder]
    command += _mounts([*_SYSTEM, program, *needed, *packages], private)
    return [*command, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", _HOME]


def _mounts(shown: list[str], private: tuple[Path, ...]) -> Iterator[str]:
    """Outermost first, so that a path is seen or not as the nearest one above it says."""
    paths = {Path(os.path.normpath(name)) for name in shown if name.startswith("/")}
    seen: dict[Path, bool] = {}
    for path in sorted(path for path in {*paths, *private} if path.exists()):
        is_seen = next((seen[above] for above in path.parents if above in seen), False)
        seen[path] = path in paths
        if is_seen and path not in paths:
            yield from ("--tmpfs", str(path))
        elif path in paths and not is_seen:
            if path.is_symlink() and path.resolve() in paths:
                yield from ("--symlink", str(path.resolve()), str(path))
            else:
                # bubblewrap would make the folders above for their owner alone.
                yield from ("--dir", str(path.parent), "--ro-bind", str(path), str(path))


@cache
def _interpreter(language: str, python: str) -> tuple[str, list[str], list[str]]:
    if language == "javascript":
        name = _installed("node")
    else:
        name = python or (_installed("python3") if hasattr(sys, "frozen") else sys.executable)
    try:
        said = subprocess.run(
            [name, *_DESCRIBE[language]], stdin=subprocess.DEVNULL, capture_output=True, timeout=120
        )
        program, needed, packages = json.loads(said.stdout.splitlines()[-1])
    except (OSError, ValueError, IndexError, subprocess.TimeoutExpired):
        raise NoSandbox(f"{name} does not run") from None
    return program, needed, [folder for folder in packages if Path(folder).is_dir()]


def _installed(name: str) -> str:
    if not (found := shutil.which(name)):
        raise NoSandbox(f"{name} is not installed")
    return found


def _if_known(bwrap: str, *option: str) -> tuple[str, ...]:
    """Ubuntu 22.04's bubblewrap lacks the newer options."""
    return option if f"{option[0]} ".encode() in _help(bwrap) else ()


@cache
def _help(bwrap: str) -> bytes:
    return subprocess.run([bwrap, "--help"], capture_output=True).stdout


@cache
def _is_root() -> bool:
    """Of the whole machine, and not only of a user namespace."""
    if sys.platform == "linux" and os.geteuid() == 0:
        with suppress(OSError):
            return Path("/proc/self/uid_map").read_text().split() == ["0", "0", "4294967295"]
    return False
