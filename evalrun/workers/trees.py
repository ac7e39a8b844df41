"""Starting a process so that it, and all that it starts, can be ended: even once evalrun is killed.

On POSIX a tree is a session, and a small shell ends the listed ones when evalrun's pipe to it
closes. On Windows it is a job, which the system ends when its handle closes.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

# Arguments for Popen. They also keep the terminal's Ctrl-C from reaching the process.
NEW_TREE: dict[str, Any] = {
    "start_new_session": True,
    "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
}


def how_it_ended(code: int) -> str:
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-code).name}"
    return f"exited with {code}"


if sys.platform == "win32":

    class Tree:
        def __init__(self, pid: int) -> None:
            import ctypes
            from ctypes.wintypes import HANDLE

            self._system = system = ctypes.WinDLL("kernel32")
            system.CreateJobObjectW.restype = system.OpenProcess.restype = HANDLE
            self._job: HANDLE | None = HANDLE(system.CreateJobObjectW(None, None))
            # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, whose fifth word is LimitFlags.
            limits = (ctypes.c_uint32 * (36 if sys.maxsize > 2**32 else 28))()
            limits[4] = 0x2000  # JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
            system.SetInformationJobObject(self._job, 9, limits, ctypes.sizeof(limits))
            process = HANDLE(system.OpenProcess(0x0101, False, pid))  # SET_QUOTA | TERMINATE
            system.AssignProcessToJobObject(self._job, process)
            system.CloseHandle(process)

        def survey(self) -> None:
            """No process can leave a job."""

        def end(self) -> None:
            job, self._job = self._job, None
            if job:
                self._system.CloseHandle(job)

else:
    _KEEPER = "while read -r line; do groups=$line; done; kill -s KILL -- $groups"
    _groups: set[int] = set()
    _lock = threading.RLock()

    class Tree:
        def __init__(self, pid: int) -> None:
            self._pid = pid
            self._own: set[int] = set()
            self._keep({pid})

        def survey(self) -> None:
            """Take in the descendants that have made process groups of their own."""
            table = list(processes())
            with _lock:
                found, count = set(self._own), 0
                while (members := {p for p, _, group in table if group in found}) and (
                    len(members) > count
                ):
                    count = len(members)
                    found |= {group for _, parent, group in table if parent in members}
                # The number of a group that has ended may go to a stranger.
                living = {group for _, _, group in table} | {self._pid}
                self._keep((found & living) - {os.getpgrp()})

        def end(self) -> None:
            with _lock:
                for group in self._own:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(group, signal.SIGKILL)
                self._keep(set())

        def _keep(self, groups: set[int]) -> None:
            with _lock:
                if groups != self._own:
                    _groups.difference_update(self._own)
                    _groups.update(groups)
                    self._own = groups
                    with suppress(OSError):  # With no shell, only a kill of evalrun leaves them.
                        line = " ".join(f"-{group}" for group in _groups) + "\n"
                        os.write(_keeper()[0], line.encode())

    @cache
    def _keeper() -> tuple[int, object]:
        theirs, ours = os.pipe()
        try:
            quiet = subprocess.DEVNULL
            shell = subprocess.Popen(
                ["/bin/sh", "-c", _KEEPER], stdin=theirs, stdout=quiet, stderr=quiet, **NEW_TREE
            )
        except OSError:
            os.close(ours)
            raise
        finally:
            os.close(theirs)
        shell.returncode = 0  # It is meant to outlive us, so Popen must not warn of that.
        return ours, shell

    def _leave_to_parent() -> None:
        """A fork of a program that uses the API must not hold the pipe open, or edit the list."""
        if _keeper.cache_info().currsize:
            os.close(_keeper()[0])
        _keeper.cache_clear()
        _groups.clear()

    os.register_at_fork(after_in_child=_leave_to_parent)

    def processes() -> Iterator[tuple[int, int, int]]:
        """Each process's id, parent and group."""
        if sys.platform == "linux":
            for status in Path("/proc").glob("[0-9]*"):
                with suppress(OSError, IndexError):
                    fields = (status / "stat").read_bytes().rpartition(b")")[2].split()
                    yield int(status.name), int(fields[1]), int(fields[2])
        else:
            command = ["/bin/ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid="]
            for line in subprocess.run(command, capture_output=True).stdout.splitlines():
                pid, parent, group = map(int, line.split())
                yield pid, parent, group
