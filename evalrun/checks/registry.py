"""Which file holds each kind of check, and making a written check ready to run."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from evalrun.checks.extraction import answer_key, extract, validate_extract
from evalrun.checks.records import Check, Ungradable, quoted
from evalrun.checks.status import GROUPS
from evalrun.core.errors import TemplateError, UserCodeError, shown_path
from evalrun.core.fragments import Fragment, among, defined, mapping, typed
from evalrun.core.plan import Case, CheckSpec
from evalrun.core.templates import data_renderer, is_template, render_data, strings_in
from evalrun.core.text import Variables, as_text

# Each kind, and the file in kinds/ whose CHECKS declares it. A file is imported when it is used.
_FILES = {
    "exact": "text",
    "contains": "text",
    "contains_any": "text",
    "contains_all": "text",
    "starts_with": "text",
    "ends_with": "text",
    "length": "text",
    "regex": "regex",
    "number": "number",
    "choice": "choice",
    "math": "math",
    "run_tests": "code",
    "sql": "sql",
    "ranking": "ranking",
    "class": "label",
    "json": "json",
    "json_schema": "json_schema",
    "json_subset": "json",
    "json_equals": "json",
    "contains_json": "json_schema",
    "latency": "call",
    "cost": "call",
    "tokens": "call",
    "steps": "call",
    "finish_reason": "call",
    "refusal": "refusal",
    "edit_distance": "metrics",
    "f1": "metrics",
    "rouge": "metrics",
    "bleu": "metrics",
    "similar": "metrics",
    "tool_called": "tools",
    "tool_sequence": "tools",
    "tool_errors": "tools",
    "loops": "tools",
    "judge": "judged",
    "factual": "judged",
    "faithful": "judged",
    "relevant": "judged",
    "context_recall": "judged",
    "context_precision": "judged",
    "python": "custom",
    "javascript": "custom",
    "exec": "custom",
    "todo": "custom",
}

KINDS = (*_FILES, *GROUPS)

COMMON_OPTIONS = {
    "name": typed(
        "string", "A name for reports. A threshold can select it with `check`.", minLength=1
    ),
    "weight": typed("number", "Its weight in the case's score. Default 1.", minimum=0),
    "extract": defined("extract", "Narrows the answer first, in place of the case's own extract."),
    "field": among(
        ["context", "tool_calls", "tool_results", "metadata"],
        "Look at this in place of the answer.",
    ),
    "gate": typed("boolean", "false: reported, but no part of the case's status or score."),
}
_READ = typed(
    "array",
    "Files that the check's code loads or reads by name. An edit to one is an edit to the check.",
    items={"type": "string", "minLength": 1},
    minItems=1,
)
_TRANSFORM = defined("function", "A function whose result this check takes for the answer.")


@cache
def check_for(kind: str) -> Check:
    if kind in GROUPS:
        return GROUPS[kind]
    if kind == "injection":
        from evalrun.checks.injection import INJECTION

        return INJECTION
    if kind not in _FILES:
        from evalrun.checks.kinds.custom import plug_in

        return plug_in(kind)
    check: Check = import_module(f"evalrun.checks.kinds.{_FILES[kind]}").CHECKS[kind]
    return check


def needs(kind: str) -> Literal["judge", "embedder"] | None:
    """The model that a check of this kind calls. A plug-in, which calls none, is not loaded."""
    return check_for(kind).needs if kind in _FILES else None


def are_plain(specs: Iterable[CheckSpec]) -> bool:
    """Whether they give no more than a status: no name, judge, class or reading for votes."""
    for spec in specs:
        if spec.name or spec.judges or spec.children or _reads_answers(spec.kind):
            return False
    return True


def are_instant(specs: Iterable[CheckSpec], extract: Any = None) -> bool:
    """Whether grading a short answer waits for nothing. A pattern to extract by may."""
    for spec in specs:
        if spec.field or "transform" in spec.options or isinstance(spec.extract or extract, dict):
            return False
        if not (are_instant(spec.children) if spec.children else check_for(spec.kind).instant):
            return False
    return True


@cache
def _reads_answers(kind: str) -> bool:
    return kind in _FILES and bool(check_for(kind).label or check_for(kind).states)


def votes_on(case: Case) -> dict[str, Any] | None:
    """The check whose reading of an answer votes compare, without its right answer."""
    spec = _first_stating(case.checks or (case.turns[-1].checks if case.turns else ()))
    return {"kind": spec.kind, "options": spec.options, "extract": spec.extract} if spec else None


def _first_stating(specs: Iterable[CheckSpec]) -> CheckSpec | None:
    for spec in specs:
        if not spec.gate or spec.field:
            continue
        if not spec.children:
            states = spec.kind in _FILES and check_for(spec.kind).states
            if states and "transform" not in spec.options:
                return spec
        elif spec.kind != "not" and (child := _first_stating(spec.children)):
            return replace(child, extract=child.extract or spec.extract)
    return None


def expected_classes(specs: Iterable[CheckSpec], name: str = "") -> tuple[tuple[str, str], ...]:
    """The name and the label of each check that feeds the class metrics."""
    found: tuple[tuple[str, str], ...] = ()
    for spec in specs:
        if spec.kind == "all":
            found += expected_classes(spec.children, spec.name or name)
        elif spec.kind in _FILES and (label := check_for(spec.kind).label):
            found += ((spec.name or name, label(spec)),)
    return found


def stated(text: str, check: dict[str, Any], case_extract: Any) -> str | None:
    """What `check`, which `votes_on` gave, reads in an answer; None if that is unclear."""
    states, how = check_for(check["kind"]).states, check["extract"] or case_extract
    part = extract(text, how)
    if part is None or states is None:
        return None
    is_extracted = how not in (None, "none")
    said = states(part, is_extracted, check["options"])
    return answer_key(part, None) if said is None and is_extracted else said


def check_schema() -> Fragment:
    """The `check` of evalfile.schema.json. It imports every kind, so a run reads the file."""
    declared = {kind: check_for(kind) for kind in KINDS}
    properties = {kind: check.value for kind, check in declared.items()} | COMMON_OPTIONS
    for kind, check in declared.items():
        for name, fragment in _options_of(check).items():
            known = properties.setdefault(name, fragment)
            if name in declared or known | {"description": ""} != fragment | {"description": ""}:
                raise ValueError(f"the option '{name}' of '{kind}' has another type elsewhere")
            if fragment["description"] not in known["description"]:
                both = f"{known['description']} {kind}: {fragment['description']}"
                properties[name] = known | {"description": both}
    return {
        "description": "One key names the check; its options are its siblings.",
        **mapping(**properties),
        "dependentSchemas": {
            kind: {"propertyNames": {"enum": [kind, *_options_of(check), *COMMON_OPTIONS]}}
            for kind, check in declared.items()
        },
        "anyOf": [{"required": [kind]} for kind in declared],
    }


def _options_of(check: Check) -> dict[str, Fragment]:
    reads_text = check.run is not None and check.reads != "facts"
    return {**check.options, **({"transform": _TRANSFORM, "files": _READ} if reads_text else {})}


def validate(spec: CheckSpec) -> str:
    """Why this rendered check, its children aside, is refused, or ""."""
    check = check_for(spec.kind)
    if (spec.extract or spec.field or spec.options) and (problem := _misfit(spec, check)):
        return problem
    try:
        return check.validate(spec)
    except (Ungradable, UserCodeError) as error:
        return str(error)


def _misfit(spec: CheckSpec, check: Check) -> str:
    """What is wrong with the options that all kinds share."""
    if spec.extract and (problem := validate_extract(spec.extract)):
        return problem
    if check.reads == "facts" and (spec.field or spec.extract not in (None, "none")):
        option = "field" if spec.field else "extract"
        return f"'{spec.kind}' does not look at text, so '{option}' does not apply"
    if spec.field and "transform" in spec.options:
        return "'transform' changes the answer, which a check with 'field' does not look at"
    runs_code = check.code or check.needs or "transform" in spec.options
    if "files" in spec.options and spec.kind in KINDS and not runs_code:
        return f"'{spec.kind}' runs no code of yours, so 'files' does not apply"
    if by_case := [key for key in check.paths if isinstance(spec.options.get(key), dict)]:
        return f"'{by_case[0]}' is a template only in a suite's 'expect'"
    return ""


def render(spec: CheckSpec, variables: Variables) -> CheckSpec:
    """The check and its children with their templates filled in. Raises TemplateError."""
    return renderer(spec)(variables)


def renderer(spec: CheckSpec) -> Callable[[Variables], CheckSpec]:
    """`render` for a check that many cases have. Raises TemplateError."""
    check = check_for(spec.kind)
    value, options, narrowing = _templated(spec)
    fill = data_renderer(value, keep_types=check.templates == "data") if value else None
    children = [renderer(child) for child in spec.children]

    def rendered(variables: Variables) -> CheckSpec:
        made = spec
        if options:
            filled = spec.options | render_data(options, variables, keep_types=True)
            for key in check.paths:
                if isinstance(filled.get(key), dict):
                    filled[key] = _below(filled[key]["folder"], as_text(filled[key]["name"]))
            made = replace(made, options=filled)
        if fill:
            made = replace(made, value=fill(variables))
        if narrowing:
            made = replace(made, extract=render_data(narrowing, variables))
        if children:
            made = replace(made, children=tuple([child(variables) for child in children]))
        return made

    return rendered


def _below(folder: str, name: str) -> str:
    """A case's values are data, and must not reach the user's other files, by a link or not."""
    path, inside = Path(os.path.normpath(Path(folder, name.replace("\\", "/")))), False
    if "\0" not in name:
        real, top = Path(os.path.realpath(path)), os.path.realpath(folder)
        inside = real.is_relative_to(top) and "/." not in f"/{real.relative_to(top).as_posix()}"
    if not inside:
        problem = f"{quoted(name)} is hidden, or outside the folder {shown_path(Path(folder))}"
        raise TemplateError(problem)
    return str(path)


def templates(spec: CheckSpec) -> Iterator[str]:
    """The template sources in a check and its children."""
    yield from filter(is_template, strings_in(_templated(spec)))
    for child in spec.children:
        yield from templates(child)


def _templated(spec: CheckSpec) -> tuple[Any, dict[str, Any], Any]:
    """The value, options and extract, without paths and notes, which are never templates."""
    check = check_for(spec.kind)
    if options := spec.options:
        fixed = ["folder", "transform", "files"] if spec.kind in KINDS else ["folder", "transform"]
        # A path that differs by case is a {folder, name}.
        fixed += [key for key in check.paths if not isinstance(options.get(key), dict)]
        options = {key: value for key, value in options.items() if key not in fixed}
    return None if check.templates == "never" else spec.value, options, spec.extract
