"""Writing a file whole or not at all."""

import os
from collections.abc import Iterable
from pathlib import Path

from evalrun.core.errors import UsageError, shown_path


def write_file(path: Path, chunks: Iterable[str | bytes]) -> None:
    """Write UTF-8, making folders as needed. A failure leaves an older file as it was."""
    try:
        # A device or a pipe, such as /dev/stdout, cannot be replaced.
        in_place = path.exists() and not path.is_file()
        final = path if in_place else path.resolve()
        draft = path if in_place else final.with_name(f".{final.name}.{os.getpid()}.tmp")
        final.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                for chunk in chunks:
                    file.write(chunk.encode(errors="replace") if isinstance(chunk, str) else chunk)
            if not in_place:
                draft.replace(final)
        finally:
            if not in_place:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {shown_path(path)}: {error.strerror}") from None
