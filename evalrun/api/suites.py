"""The suites that a SUITE argument can name: declared, built-in, registered and stored."""

import uuid
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any, Literal

from msgspec import Struct

from evalrun import config
from evalrun.api.workspace import Workspace, registered_suites
from evalrun.core.errors import UsageError, did_you_mean
from evalrun.core.plan import Case, CheckSpec, Selection, Suite
from evalrun.core.prompts import as_dict
from evalrun.store.runs import timestamp

SuiteKind = Literal["declared", "built-in", "custom"]


class SuiteEntry(Struct, frozen=True, kw_only=True):
    id: str
    name: str
    description: str
    source: SuiteKind
    case_count: int
    cases: tuple[dict[str, Any], ...] = ()  # As in a suite file.
    settings: dict[str, Any] = {}  # The rest of a custom suite, such as its prompt.
    created_at: str | None = None
    updated_at: str | None = None


def list_suites(workspace: Workspace, *, most_cases: int = 0) -> list[SuiteEntry]:
    """Where names clash, the suite that a run would take. Declared ones list only `most_cases`."""
    found: dict[str, SuiteEntry] = {}
    for entry in _all(workspace, most_cases):
        found.setdefault(entry.id, entry)
    return list(found.values())


def exists(workspace: Workspace, name: str) -> bool:
    """Whether a suite has this name, which is then never taken for a file's."""
    declared = config.declared_suites(workspace.evalfile) if workspace.evalfile else ()
    groups = (declared, config.builtin_names(), registered_suites, workspace.store.suites)
    return any(name in group for group in groups)


def find_suite(workspace: Workspace, name: str) -> SuiteEntry | None:
    if workspace.evalfile and name in config.declared_suites(workspace.evalfile):
        return next(_declared(workspace, (name,), None))
    if name in config.builtin_names():
        return _builtin(name)
    return find_custom(workspace, name)


def find_custom(workspace: Workspace, name: str) -> SuiteEntry | None:
    if name in registered_suites:
        return _custom(name, registered_suites[name], None, None)
    stored = workspace.store.suites
    document = stored.get(name)
    return None if document is None else _custom(name, document, *stored.dates(name))


def get_suite(workspace: Workspace, name: str) -> SuiteEntry:
    if found := find_suite(workspace, name):
        return found
    hint = did_you_mean(name, [entry.id for entry in list_suites(workspace)])
    raise UsageError(f"unknown suite '{name}'", hint=hint or "`evalrun suites list` shows them")


def create_suite(workspace: Workspace, document: dict[str, Any]) -> SuiteEntry:
    """Store a suite that config has validated, in place of any with its id."""
    name = _free_name(workspace, document)
    stored = workspace.writable_store.suites
    stored.put(name, {**document, "id": name}, timestamp())
    return _custom(name, stored[name], *stored.dates(name))


def register_suite(document: dict[str, Any]) -> SuiteEntry:
    """Keep a suite that config has validated, which may hold functions, for this process."""
    name = _free_name(None, document)
    registered_suites[name] = {**document, "id": name}
    return _custom(name, registered_suites[name], None, None)


def delete_suite(workspace: Workspace, name: str) -> None:
    """Its past runs stay."""
    if name not in workspace.store.suites:
        kind = get_suite(workspace, name).source
        raise UsageError(f"'{name}' is a {kind} suite; only stored ones can be deleted")
    workspace.writable_store.suites.delete(name)


def _free_name(workspace: Workspace | None, document: dict[str, Any]) -> str:
    """A suite that another one would hide could never run, so it is refused."""
    name: str = document.get("id") or str(uuid.uuid4())
    evalfile = workspace and workspace.evalfile
    if name in config.builtin_names() or (evalfile and name in config.declared_suites(evalfile)):
        kind = "built-in" if name in config.builtin_names() else "declared"
        raise UsageError(f"'{name}' is the name of a {kind} suite", hint="give it another id")
    return name


def _all(workspace: Workspace, most_cases: int) -> Iterator[SuiteEntry]:
    if workspace.evalfile:
        yield from _declared(workspace, (), most_cases)
    yield from map(_builtin, config.builtin_names())
    for name in (*registered_suites, *workspace.store.suites):
        if entry := find_custom(workspace, name):
            yield entry


def _declared(
    workspace: Workspace, names: tuple[str, ...], most_cases: int | None
) -> Iterator[SuiteEntry]:
    plan = workspace.plan(Selection(suites=names, models=("echo",)), calling=False)
    return (_planned(suite, "declared", most_cases) for suite in plan.suites if not suite.skipped)


@cache
def _builtin(name: str) -> SuiteEntry:
    plan = config.load(None, Selection(suites=(name,), models=("echo",)), calling=False)
    return _planned(plan.suites[0], "built-in", None)


def _planned(suite: Suite, source: SuiteKind, most_cases: int | None) -> SuiteEntry:
    return SuiteEntry(
        id=suite.name,
        name=suite.title or suite.name,
        description=suite.description,
        source=source,
        case_count=suite.total,
        cases=tuple(
            map(_case_as_written, islice((c for c in suite.cases if not c.planted), most_cases))
        ),
    )


def _custom(
    name: str, document: dict[str, Any], created: str | None, updated: str | None
) -> SuiteEntry:
    own = ("id", "name", "description", "cases")
    return SuiteEntry(
        id=name,
        name=document.get("name") or name,
        description=document.get("description", ""),
        source="custom",
        case_count=len(document["cases"]),
        cases=tuple(document["cases"]),
        settings={key: value for key, value in document.items() if key not in own},
        created_at=created,
        updated_at=updated,
    )


def _case_as_written(case: Case) -> dict[str, Any]:
    """A case that stands alone, with its suite's prompt and checks filled in."""
    asked: dict[str, Any] = {"input": {"messages": [*map(as_dict, case.messages)], **case.params}}
    if case.turns:
        turns = [
            {"input": turn.message.content, "expect": [*map(_check_as_written, turn.checks)]}
            for turn in case.turns
        ]
        asked = {"turns": turns}
    elif not case.messages:
        asked = {"vars": case.vars}
    if user := case.user:
        asked["user"] = {"goal": user.goal, "persona": user.persona, "max_turns": user.max_turns}
    optional = {"model": case.model or None, "extract": case.extract, "pass_score": case.pass_score}
    return {
        "id": case.id,
        "name": case.name or case.id,
        **asked,
        "expect": [*map(_check_as_written, case.checks)],
        "tags": list(case.tags),
        **{key: value for key, value in optional.items() if value is not None},
    }


def _check_as_written(spec: CheckSpec) -> dict[str, Any]:
    children = [*map(_check_as_written, spec.children)]
    value = children[0] if spec.kind == "not" else children or spec.value
    plain = CheckSpec(kind=spec.kind)
    common = {
        key: getattr(spec, key)
        for key in ("name", "weight", "gate", "extract", "field")
        if getattr(spec, key) != getattr(plain, key)
    }
    return {spec.kind: value, **spec.options, **common}
