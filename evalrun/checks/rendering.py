"""Filling a case's variables into a suite's checks."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from evalrun.checks.registry import KINDS
from evalrun.core.plan import CheckSpec
from evalrun.core.templates import Variables, is_template, render_data

# Where a lone `{{ expression }}` gives a list or mapping as it is, rather than its text.
_DATA_KINDS = frozenset(
    {
        "contains_any",
        "contains_all",
        "json_schema",
        "json_subset",
        "json_equals",
        "contains_json",
        "tool_sequence",
    }
)


def render(spec: CheckSpec, variables: Variables) -> CheckSpec:
    """The check and its children with their templates filled in. Raises TemplateError."""
    keep_types = spec.kind in _DATA_KINDS or spec.kind not in KINDS
    value, options, extract = _templated(spec)
    return replace(
        spec,
        value=render_data(value, variables, keep_types=keep_types) if value else spec.value,
        options=spec.options | render_data(options, variables, keep_types=True),
        extract=extract and render_data(extract, variables),
        children=tuple([render(child, variables) for child in spec.children]),
    )


def templates(spec: CheckSpec) -> Iterator[str]:
    """The template sources in a check and its children."""
    yield from _sources(_templated(spec))
    for child in spec.children:
        yield from templates(child)


def _templated(spec: CheckSpec) -> tuple[Any, dict[str, Any], Any]:
    """The value, options and extract, without paths and notes, which are never templates."""
    value = None if spec.kind in ("python", "todo") else spec.value
    return value, {k: v for k, v in spec.options.items() if k != "folder"}, spec.extract


def _sources(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        if is_template(data):
            yield data
    elif isinstance(data, dict | list | tuple):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _sources(item)
