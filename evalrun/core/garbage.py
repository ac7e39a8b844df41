"""How often the command's process looks for garbage in cycles."""

import atexit
import gc

_usual: list[tuple[int, ...]] = []


def collect_rarely() -> None:
    """Our code makes next to none, and looking is a fifth of a run: most of all, at the exit."""
    _usual.append(gc.get_threshold())
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def collect_as_usual() -> None:
    """Before other people's code runs. It may need collecting, if only to flush a file."""
    if _usual:
        gc.set_threshold(*_usual.pop())
        atexit.unregister(gc.freeze)
