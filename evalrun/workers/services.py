"""A service that evalrun starts: on a free port, watched while it runs, and always ended."""

import asyncio
import os
import re
import socket
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress

from evalrun.core.errors import UserCodeError
from evalrun.core.secrets import LONGEST_FORM, mask_message
from evalrun.workers.commands import environment_in, find_program, shown_command
from evalrun.workers.trees import NEW_TREE, Tree, how_it_ended

PORT = "${PORT}"  # It stands in a target's settings until the service is started.
LEAST_TO_START = 60.0  # Seconds.

_TO_STOP = 2.0
_OUTPUT_KEPT = 8000
_IN_A_STACK = re.compile(r"\s|Traceback \(most")
_ports: set[int] = set()  # Given out, though perhaps not yet bound.


class StartedService(asyncio.SubprocessProtocol):
    def __init__(self, command: Sequence[str], folder: str) -> None:
        self.port = _free_port()
        self._command, self._folder = command, folder
        self._name = shown_command(command)
        self._output = b""
        self._process: asyncio.SubprocessTransport | None = None
        self._exited, self._silent = asyncio.Event(), asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._tree = Tree(transport.get_extra_info("subprocess").pid)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._output = (self._output + data)[-_OUTPUT_KEPT - LONGEST_FORM :]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._silent.set()

    def process_exited(self) -> None:
        self._exited.set()

    async def start(self, host: str, added: Mapping[str, str], timeout: float) -> None:
        """Return once it answers. Raises UserCodeError."""
        program, *arguments = (word.replace(PORT, str(self.port)) for word in self._command)
        # Python would else hold back the last words of a service that hangs.
        own = {"PORT": str(self.port), "PYTHONUNBUFFERED": "1"}
        try:
            self._process, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self,
                find_program(program, self._folder) or program,
                *arguments,
                cwd=self._folder,
                env={**(environment_in(self._folder) or os.environ), **added, **own},
                stdin=asyncio.subprocess.DEVNULL,
                stderr=asyncio.subprocess.STDOUT,
                **NEW_TREE,
            )
        except (OSError, ValueError) as error:
            raise UserCodeError(f"cannot start {self._name}: {error}") from None
        timeout, pause = max(timeout, LEAST_TO_START), 0.01
        try:
            async with asyncio.timeout(timeout):
                while not (self._exited.is_set() or await self._answers(host)):
                    await asyncio.sleep(pause := min(pause * 1.2, 0.25))
        except TimeoutError:
            why = f"did not answer within {timeout:g}s on port {self.port}, which is its {PORT}"
            raise self._failure(why) from None
        finally:
            self._tree.survey()
        await self.require_running("before it answered")

    async def require_running(self, when: str = "during the run", grace: float = 0) -> None:
        """Raises UserCodeError. Its connections drop before its exit is told: hence `grace`."""
        assert self._process
        if grace:
            await _at_most(grace, self._exited)
        if self._exited.is_set():
            await _at_most(0.5, self._silent)
            code = self._process.get_returncode() or 0
            advice = "" if code else " (it must stay in the foreground)"
            raise self._failure(f"{how_it_ended(code)} {when}{advice}")

    async def stop(self) -> None:
        """It is asked first, as only then does a command such as `docker run` clean up."""
        _ports.discard(self.port)
        if process := self._process:
            try:
                self._tree.survey()
                with suppress(ProcessLookupError):
                    process.terminate()
                await _at_most(_TO_STOP, self._exited)
            finally:
                self._tree.end()
                await _at_most(_TO_STOP, self._exited)
                process.close()

    async def _answers(self, host: str) -> bool:
        """An open port is not enough: servers open it before they load the app."""
        try:
            reader, writer = await asyncio.open_connection(host, self.port)
            with closing(writer):
                name = f"[{host}]" if ":" in host else host
                head = f"OPTIONS / HTTP/1.1\r\nHost: {name}:{self.port}\r\nConnection: close"
                writer.write(head.encode() + b"\r\n\r\n")
                reply = await reader.readexactly(len(b"HTTP/1.1 200"))
                with suppress(OSError, TimeoutError):  # Hanging up early makes it log an error.
                    await asyncio.wait_for(reader.read(1 << 16), 0.1)
        except (OSError, EOFError):
            return False
        return reply.startswith(b"HTTP/") and not reply.endswith(b"503")

    def _failure(self, what: str) -> UserCodeError:
        lines = mask_message(self._output.decode(errors="replace"))[-_OUTPUT_KEPT:].splitlines()
        # An error is shown on one line, where a stack of calls would bury its cause.
        words = [line for line in lines if line.strip() and not _IN_A_STACK.match(line)]
        said = " | ".join((words or lines)[-4:])[-500:]
        return UserCodeError(f"the service {self._name} {what}" + (said and f": {said}"))


async def _at_most(seconds: float, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


def _free_port() -> int:
    while True:
        with socket.create_server(("127.0.0.1", 0)) as trial:
            port: int = trial.getsockname()[1]
        if port not in _ports:
            _ports.add(port)
            return port
