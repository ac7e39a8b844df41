"""Running the user's commands, for `exec` targets and checks."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from evalrun.core.calls import MAX_ANSWER_BYTES
from evalrun.core.errors import UserCodeError
from evalrun.core.secrets import LONGEST_FORM, mask_message
from evalrun.core.text import shorten
from evalrun.workers.pool import current
from evalrun.workers.trees import NEW_TREE, Tree, how_it_ended

_STDERR_KEPT = 2000


def shown_command(command: Sequence[str]) -> str:
    return f"`{shorten(' '.join(command), 80)}`"


def find_program(program: str, folder: str) -> str | None:
    """Windows would look for a path from our own working folder, and find no `npx.cmd` by name."""
    import shutil

    is_path = "/" in program or os.sep in program
    search = (environment_in(folder) or {}).get("PATH")
    return shutil.which(str(Path(folder, program).absolute()) if is_path else program, path=search)


def program_problem(program: str, folder: str) -> str:
    if "\0" not in program and find_program(program, folder):
        return ""
    hint = "; write each argument as an item of its own" if " " in program else ""
    return f"cannot find a program '{program}' that may be run{hint}"


def folders_of(command: Sequence[str], folder: str) -> tuple[Path, ...]:
    """Where it runs, and where the files that it names lie."""
    files = (Path(folder, part) for part in command)
    return Path(folder), *(file.parent for file in files if os.path.isfile(file))  # noqa: PTH113


def environment_in(folder: str) -> dict[str, str] | None:
    """For a process that starts in an old version's files; else None, which is evalrun's own."""
    for top, runtime in current().runtimes.items():
        if Path(folder).is_relative_to(top):
            return {**os.environ, **dict(runtime.env)}
    return None


async def run_command(
    command: Sequence[str],
    stdin: bytes,
    folder: str,
    timeout: float,
    env: dict[str, str] | None = None,
) -> str:
    """Run `command` with no shell and return its stdout. Raises UserCodeError."""
    name = shown_command(command)
    try:
        process = await asyncio.create_subprocess_exec(
            find_program(command[0], folder) or command[0],
            *command[1:],
            cwd=folder,
            env=env or environment_in(folder),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            **NEW_TREE,
        )
    except (OSError, ValueError) as error:
        raise UserCodeError(f"cannot start {name}: {error}") from None
    tree = Tree(process.pid)
    assert process.stdin and process.stdout and process.stderr
    process.stdin.write(stdin)
    process.stdin.close()
    complaints = asyncio.create_task(_tail(process.stderr))
    try:
        async with asyncio.timeout(timeout):
            output = bytearray()
            while chunk := await process.stdout.read(1 << 16):
                output += chunk
                if len(output) > MAX_ANSWER_BYTES:
                    raise UserCodeError(f"{name} printed over {MAX_ANSWER_BYTES >> 20} MB")
            code = await process.wait()
            if code:
                said = await complaints
                raise UserCodeError(f"{name} {how_it_ended(code)}" + (said and f": {said}"))
    except TimeoutError:
        raise UserCodeError(f"{name} timed out after {timeout:g}s") from None
    finally:
        complaints.cancel()
        await _end(process, tree)
    return output.decode(errors="replace")


async def _tail(stream: asyncio.StreamReader) -> str:
    kept = b""
    while chunk := await stream.read(1 << 16):
        kept = (kept + chunk)[-_STDERR_KEPT - LONGEST_FORM :]
    return mask_message(kept.decode(errors="replace"))[-_STDERR_KEPT:].strip()


async def _end(process: asyncio.subprocess.Process, tree: Tree) -> None:
    """Kill the command and whatever it started."""
    if process.returncode is None:
        tree.survey()
    tree.end()
    with suppress(TimeoutError):
        async with asyncio.timeout(1):
            # Unread output keeps the pipe, and so the wait, open.
            while process.stdout and await process.stdout.read(1 << 16):
                pass
            await process.wait()
