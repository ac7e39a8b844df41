"""Providers and checks that other installed packages add through entry points."""

from functools import cache
from typing import Any, Literal

from evalrun.core.errors import UsageError

Group = Literal["evalrun.providers", "evalrun.checks"]


def names(group: Group) -> list[str]:
    """Scanning installed packages is slow, so ask only about a name that is not built in."""
    return list(_entry_points(group))


@cache
def load(group: Group, name: str) -> Any:
    try:
        return _entry_points(group)[name].load()
    except Exception as error:
        raise UsageError(f"the plug-in '{name}' cannot be loaded: {error!r}") from None


@cache
def _entry_points(group: Group) -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=group)}
