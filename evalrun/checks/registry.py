"""Which file holds each kind of check. A file is imported when one of its kinds is used."""

from functools import cache
from importlib import import_module
from typing import Literal

from evalrun.checks.extraction import validate_extract
from evalrun.checks.records import Check, Ungradable
from evalrun.core.errors import UserCodeError
from evalrun.core.plan import CheckSpec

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
    "patterns": ("regex",),
    "numbers": ("number",),
    "choice": ("choice",),
    "structured": ("json", "json_subset", "json_equals", "contains_json"),
    "schemas": ("json_schema",),
    "call": ("latency", "cost", "finish_reason"),
    "refusal": ("refusal",),
    "metrics": ("edit_distance", "f1", "rouge", "bleu"),
    "similar": ("similar",),
    "tools": ("tool_called", "tool_sequence"),
    "judged": _JUDGED,
    "custom": ("python", "exec", "todo"),
}
_FAMILY_OF = {kind: family for family, kinds in _FAMILIES.items() for kind in kinds}

KINDS = (*_FAMILY_OF, *GROUPS)


@cache
def check_for(kind: str) -> Check:
    if kind not in _FAMILY_OF:
        from evalrun.checks.custom import plug_in

        return plug_in(kind)
    check: Check = import_module(f"evalrun.checks.{_FAMILY_OF[kind]}").CHECKS[kind]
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
