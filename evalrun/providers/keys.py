"""Reading keys and addresses from the environment."""

import os
from collections.abc import Iterable, Sequence

from evalrun.providers.urls import fits_header


def first_set(variables: Iterable[str]) -> tuple[str, str]:
    """The name and trimmed value of the first variable that is not blank."""
    found = ((name, os.environ.get(name, "").strip()) for name in variables)
    return next(((name, value) for name, value in found if value), ("", ""))


def key_problem(variables: Sequence[str], *, required: bool) -> str:
    variable, key = first_set(variables)
    if not fits_header(key):
        return f"{variable} holds a line break or a non-ASCII character"
    return f"{' or '.join(variables)} is not set" if variables and required and not key else ""
