"""Comparing two LaTeX expressions with math-verify, in a process of its own.

SymPy can spend hours inside one C call, on 9^{9^{9^9}} for one, and only ending its process stops
that. The process is this file, run as a script; it starts on first use and serves every check.
"""

import asyncio
import atexit
import faulthandler
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

SECONDS = 10.0

Comparison = Literal["equal", "different", "unread expected", "unread answer", "stopped", "broken"]

_one_at_a_time = ThreadPoolExecutor(1, "evalrun-math")
_process: "subprocess.Popen[bytes] | None" = None


async def compare(expected: str, answer: str) -> Comparison:
    return await asyncio.wrap_future(_one_at_a_time.submit(_ask, expected, answer))


def _ask(expected: str, answer: str) -> Comparison:
    from evalrun.workers.trees import NEW_TREE  # Not at the top: the script needs none of evalrun.

    global _process
    is_ready = _process is not None
    if _process is None:
        # It reads what a model wrote, so it gets none of the keys in the environment.
        kept = ("PYTHON", "PATH", "SYSTEMROOT", "LD_", "DYLD_", "HOME", "APPDATA")
        _process = subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={name: value for name, value in os.environ.items() if name.startswith(kept)},
            **NEW_TREE,
        )
    assert _process.stdin and _process.stdout
    with suppress(OSError):
        if is_ready := is_ready or bool(_process.stdout.readline()):
            _process.stdin.write(json.dumps([expected, answer, SECONDS]).encode() + b"\n")
            _process.stdin.flush()
            if line := _process.stdout.readline():
                said: Comparison = json.loads(line)
                return said
    _end()
    return "stopped" if is_ready else "broken"


@atexit.register
def _end() -> None:
    global _process
    process, _process = _process, None
    if process:
        with suppress(OSError), process:
            process.kill()


def _serve() -> None:
    replies, sys.stdout = sys.stdout, sys.stderr
    from math_verify import LatexExtractionConfig, parse, verify

    # As LaTeX only: the library's other reader hands text to eval. And it would drop the t of 4t
    # as a unit.
    usual = LatexExtractionConfig().normalization_config
    config = [
        LatexExtractionConfig(
            boxed_match_priority=0, normalization_config=replace(usual, units=False)
        )
    ]

    def read(latex: str) -> Any:
        return parse(f"\\boxed{{{latex}}}", config, "no_fallback", "first_match", None)

    read("x+1")  # The grammar loads on first use, which is no part of an answer's time.
    print("ready", file=replies, flush=True)
    for line in sys.stdin.buffer:
        expected, answer, seconds = json.loads(line)
        # This timer needs neither the interpreter nor a living parent.
        faulthandler.dump_traceback_later(seconds, exit=True)
        said: Comparison
        if not (wanted := read(expected)):
            said = "unread expected"
        elif not (given := read(answer)):
            said = "unread answer"
        else:
            is_equal = verify(wanted, given, float_rounding=12, timeout_seconds=None)
            said = "equal" if is_equal else "different"
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(said), file=replies, flush=True)


if __name__ == "__main__":
    _serve()
