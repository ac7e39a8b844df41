"""Storing, reading and deleting suites."""

from typing import Any

from starlette.exceptions import HTTPException

from evalrun import config
from evalrun.api import suites
from evalrun.api.suites import SuiteEntry
from evalrun.compat.omniroute import shapes, shaping
from evalrun.core.errors import Mistake, Place, UsageError
from evalrun.server.endpoints import Call, Operation, bad

Document = dict[str, Any]

# Ids that a route of the same path would hide.
_RESERVED = ("suites", "scorecard")


def list_suites(call: Call) -> shapes.SuiteList:
    """The declared, built-in and stored suites, without their cases."""
    found = suites.list_suites(call.workspace)
    return shapes.SuiteList(items=[shaping.suite(entry, with_cases=False) for entry in found])


def create(call: Call) -> shapes.OneSuite:
    """Store a suite, ours or OmniRoute's, in place of any with its id."""
    return _store(call, call.body(Document))


def get(call: Call) -> shapes.OneSuite:
    """A stored suite."""
    return shapes.OneSuite(suite=shaping.suite(_stored(call)))


def update(call: Call) -> shapes.OneSuite:
    """Replace a stored suite. The id in the path wins."""
    return _store(call, call.body(Document) | {"id": _stored(call).id})


def delete(call: Call) -> shapes.Success:
    """Remove a stored suite. Its past runs stay."""
    suites.delete_suite(call.workspace, _stored(call).id)
    return shapes.Success()


def _stored(call: Call) -> SuiteEntry:
    if found := suites.find_custom(call.workspace, call.id):
        return found
    raise HTTPException(404, f"Suite not found: {call.id}")


def _store(call: Call, posted: Document) -> shapes.OneSuite:
    mistakes = _unnamed(posted)
    try:
        document = config.validate_suite(posted, trusted=False)
    except UsageError as error:
        raise UsageError([*mistakes, *error.mistakes]) from None
    if mistakes:
        raise UsageError(mistakes)
    name = document.get("id", "")
    if name in _RESERVED or "/" in name or name.startswith("builtin:"):
        raise bad("id", f"'{name}' cannot be an id, as no path could reach it")
    return shapes.OneSuite(suite=shaping.suite(suites.create_suite(call.workspace, document)))


def _unnamed(posted: Document) -> list[Mistake]:
    """OmniRoute's own form requires a name on the suite and on each case."""
    cases = posted["cases"] if isinstance(posted.get("cases"), list) else []
    theirs = {
        f"cases.{number}.name": case
        for number, case in enumerate(cases)
        if isinstance(case, dict) and "expected" in case
    }
    return [
        Mistake("a name is required", Place(field))
        for field, part in ({"name": posted} | theirs if theirs else {}).items()
        if not str(part.get("name") or "").strip()
    ]


OPERATIONS = [
    Operation("GET", "/api/evals/suites", list_suites, (shapes.SuiteList,)),
    Operation("POST", "/api/evals/suites", create, (shapes.OneSuite,), Document, status=201),
    Operation("GET", "/api/evals/suites/{id}", get, (shapes.OneSuite,)),
    Operation("PUT", "/api/evals/suites/{id}", update, (shapes.OneSuite,), Document),
    Operation("DELETE", "/api/evals/suites/{id}", delete, (shapes.Success,)),
]
