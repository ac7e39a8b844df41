"""Resolved `expect` entries as CheckSpecs, and the units that they are written in."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any, Protocol

from msgspec.structs import replace

from evalrun import checks
from evalrun.checks.registry import COMMON_OPTIONS
from evalrun.config.document.nodes import Map, Mistakes, bare, entries, row_like
from evalrun.config.document.schema import check_kind, keys_of
from evalrun.config.prompts import variables_in
from evalrun.core.errors import Place
from evalrun.core.plan import CheckSpec, walk

_SECONDS = {"ms": "0.001", "s": "1", "m": "60", "h": "3600", "d": "86400"}


class Judges(Protocol):
    def judge(self, role: str, written: Any, place: Place) -> str:
        """The name of the judge or embedder that is `written`, or with None the default one."""


def check_specs(written: Iterable[Map], judges: Judges) -> tuple[CheckSpec, ...]:
    specs: list[CheckSpec] = []
    for check in written:
        spec = _check_spec(check, judges)
        counted = checks.check_for(spec.kind).counts_repeats
        specs.append(_after_its_twins(spec, specs) if counted else spec)
    return tuple(specs)


def _after_its_twins(spec: CheckSpec, earlier: list[CheckSpec]) -> CheckSpec:
    """A call matches once, so a call that is expected again must be made again."""

    def call_of(check: CheckSpec) -> Any:
        return check.kind, check.value, *map(check.options.get, ("args", "result")), check.name

    twins = sum(call_of(other) == call_of(spec) for other in earlier)
    return replace(spec, options=spec.options | {"least": twins + 1}) if twins else spec


def _check_spec(check: Map, judges: Judges) -> CheckSpec:
    kind = check_kind(check)
    place = check.where_key(kind)
    value: Any = check[kind]
    children: tuple[CheckSpec, ...] = ()
    if checks.check_for(kind).run is None:
        value, children = None, check_specs([value] if isinstance(value, Map) else value, judges)
    panel: tuple[str, ...] = ()
    if role := checks.needs(kind):
        named = entries(check, "by") or [(None, place)]
        panel = tuple(judges.judge(role, written, at) for written, at in named)
    spec = CheckSpec(
        kind=kind,
        value=as_number("check", kind, bare(value)),
        options={
            key: as_number("check", key, bare(item))
            for key, item in check.items()
            if key not in (kind, "by", *COMMON_OPTIONS)
        },
        children=children,
        name=check.get("name", ""),
        gate=check.get("gate", True),
        extract=bare(check.get("extract")),
        field=check.get("field", ""),
        judges=panel,
        place=place,
    )
    return replace(spec, weight=float(check["weight"])) if "weight" in check else spec


def check_variables(spec: CheckSpec, mistakes: Mistakes) -> frozenset[str]:
    """The variables that a check's templates read."""
    names = [variables_in(source, spec.place, mistakes) for source in checks.templates(spec)]
    return frozenset().union(*names)


def refuse_idle_options(specs: Iterable[CheckSpec], mistakes: Mistakes) -> None:
    """What a group's checks would ignore, whatever their templates give."""
    for spec in walk(specs):
        if problem := _narrows_nothing(spec) or _weighs_nothing(spec):
            mistakes.add(problem, spec.place, like=row_like(problem, spec.place))


def refuse_invalid(specs: Iterable[CheckSpec], mistakes: Mistakes) -> None:
    """For checks that hold no template, or whose templates are rendered."""
    refuse_idle_options(specs := list(specs), mistakes)
    for spec in walk(specs):
        if problem := checks.validate(spec):
            mistakes.add(problem, spec.place, like=row_like(problem, spec.place))


def _weighs_nothing(group: CheckSpec) -> str:
    if group.kind in ("not", "any") and any(child.weight != 1 for child in group.children):
        return f"'weight' does nothing inside '{group.kind}'; write it beside '{group.kind}'"
    return ""


def _narrows_nothing(group: CheckSpec) -> str:
    if group.children and (group.field or group.extract not in (None, "none")):
        inner = (spec for spec in walk(group.children) if not spec.children)
        if all(checks.check_for(spec.kind).reads == "facts" for spec in inner):
            option = "field" if group.field else "extract"
            return f"no check in this '{group.kind}' looks at text, so '{option}' does not apply"
    return ""


def refuse_bad_extract(parent: Map, mistakes: Mistakes) -> Any:
    """The `extract` of a suite, case or combo."""
    extract = bare(parent.get("extract"))
    if extract and (problem := checks.validate_extract(extract)):
        mistakes.add(problem, parent.where("extract"))
    return extract


def as_number(definition: str, key: str, value: Any) -> Any:
    """The value of `key` as a fraction, seconds or dollars, if the schema says that it is one."""
    schema = keys_of(definition).get(key, {})
    references = [branch.get("$ref", "") for branch in schema.get("anyOf", [schema])]
    units = {reference.rpartition("/")[2] for reference in references}
    if isinstance(value, bool) or not units & {"rate", "duration", "dollars"}:
        return value
    if not isinstance(value, str):
        return float(value)
    # In decimal, so that 55% is exactly what 0.55 is.
    value = value.strip()
    if "rate" in units:
        return float(Decimal(value.rstrip("% ")) / 100)
    if "dollars" in units:
        return float(value.lstrip("$"))
    digits = value.rstrip("mshd")
    return float(Decimal(digits) * Decimal(_SECONDS[value[len(digits) :]]))
