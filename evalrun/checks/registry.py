"""Which file holds each kind of check, and making a written check ready to run."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any, Literal

from msgspec.structs import replace

from evalrun.checks.extraction import validate_extract
from evalrun.checks.records import Check, Ungradable
from evalrun.core.errors import UserCodeError
from evalrun.core.plan import CheckSpec
from evalrun.core.templates import is_template, render_data
from evalrun.core.text import Variables

GROUPS = ("not", "any", "all")

_JUDGED = ("judge", "factual", "faithful", "relevant", "context_recall", "context_precision")
_FAMILIES = {
    "text": (
        "exact",
        "contains",
        "contains_any",
        "contains_all",
        "starts_with",
        "ends_with",
        "length",
    ),
    "regex": ("regex",),
    "number": ("number",),
    "choice": ("choice",),
    "json": ("json", "json_subset", "json_equals", "contains_json", "json_schema"),
    "call": ("latency", "cost", "finish_reason"),
    "refusal": ("refusal",),
    "metrics": ("edit_distance", "f1", "rouge", "bleu", "similar"),
    "tools": ("tool_called", "tool_sequence"),
    "judged": _JUDGED,
    "custom": ("python", "exec", "todo"),
}
_FAMILY_OF = {kind: family for family, kinds in _FAMILIES.items() for kind in kinds}

KINDS = (*_FAMILY_OF, *GROUPS)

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


@cache
def check_for(kind: str) -> Check:
    if kind not in _FAMILY_OF:
        from evalrun.checks.kinds.custom import plug_in

        return plug_in(kind)
    check: Check = import_module(f"evalrun.checks.kinds.{_FAMILY_OF[kind]}").CHECKS[kind]
    return check


def needs(kind: str) -> Literal["judge", "embedder"] | None:
    """The model that a check of this kind calls."""
    return "judge" if kind in _JUDGED else "embedder" if kind == "similar" else None


def validate(spec: CheckSpec) -> str:
    """Why this rendered check, its children aside, is refused, or ""."""
    if spec.extract and (problem := validate_extract(spec.extract)):
        return problem
    if spec.kind in GROUPS:
        if any(child.gate for child in spec.children):
            return ""
        return f"'{spec.kind}' tests nothing: every check in it has gate: false"
    check = check_for(spec.kind)
    if check.reads == "facts" and (spec.field or spec.extract not in (None, "none")):
        option = "field" if spec.field else "extract"
        return f"'{spec.kind}' does not look at text, so '{option}' does not apply"
    try:
        return check.validate(spec)
    except (Ungradable, UserCodeError) as error:
        return str(error)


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
