"""A target as a run stores it: as written, with ${VAR} unexpanded and no credential."""

from typing import Any

from evalrun.config.documents import Map, bare
from evalrun.config.environment import without_credentials
from evalrun.config.schema import free_form


def declared_form(written: Any) -> Any:
    if isinstance(written, list):
        return [declared_form(item) for item in written]
    if not isinstance(written, Map):
        return str(written)
    return {key: _setting(key, value) for key, value in written.items()}


def _setting(key: str, value: Any) -> Any:
    if key in ("of", "judge", "model"):
        return declared_form(value)
    if key == "accept":
        return _checks(value)
    return without_credentials(key, bare(free_form(value)), all_headers=True)


def _checks(written: Any) -> Any:
    """A check's judge is a target, and may hold credentials too."""
    if isinstance(written, dict):
        return {k: declared_form(v) if k == "by" else _checks(v) for k, v in written.items()}
    return [_checks(item) for item in written] if isinstance(written, list) else bare(written)
