"""What `suites list` and `suites get` print. Both take suites in their JSON form."""

import shutil
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from evalrun.core.text import as_text, plural, shorten
from evalrun.reports import formats, literal, tables
from evalrun.reports.tables import Column

_NARROWEST_DESCRIPTION = 30


def render_list(suites: Sequence[dict[str, Any]], format: str) -> Iterator[str]:
    if format == "json":
        return literal.json_list(suites)
    rows = [[s["id"], s["source"], s["case_count"], _about(s)] for s in suites]
    if format == "table":
        taken = max(len(s["id"]) for s in suites) + len("  declared  10,000  ")
        room = max(_NARROWEST_DESCRIPTION, shutil.get_terminal_size((100, 24)).columns - taken)
        rows = [[*row, shorten(about, room)] for *row, about in rows]
    columns = [Column("id"), Column("source"), Column("cases", formats.count)]
    return tables.render([*columns, Column("description")], rows, format)


def render(suite: dict[str, Any], format: str) -> Iterator[str]:
    if format == "json":
        return literal.json_document(suite)
    if format == "table":
        title = f"{suite['name']} ({suite['source']}, {plural(suite['case_count'], 'case')})"
        shared = _labelled(suite, "system", "prompt", "expect")
        heading = [title, *filter(None, [suite["description"]]), *shared]
        sections = chain([heading], map(_case_lines, suite["cases"]))
        return tables.paragraphs(map(literal.line, lines) for lines in sections)
    rows = (
        [
            case["id"],
            ", ".join(case.get("tags", ())),
            as_text(_asked(case)),
            as_text(case.get("expected") or case.get("expect")),
        ]
        for case in suite["cases"]
    )
    return tables.render([*map(Column, ("id", "tags", "input", "expect"))], rows, format)


def _about(suite: dict[str, Any]) -> str:
    return str(suite["description"] or ("" if suite["name"] == suite["id"] else suite["name"]))


def _asked(case: dict[str, Any]) -> Any:
    given = case.get("input")
    if isinstance(given, dict):
        return given["messages"][-1]["content"]
    return case.get("turns") or case.get("vars") if given is None else given


def _case_lines(case: dict[str, Any]) -> Iterator[str]:
    name = f" ({case['name']})" if case.get("name", case["id"]) != case["id"] else ""
    tags = f" [{', '.join(case['tags'])}]" if case.get("tags") else ""
    yield f"{case['id']}{name}{tags}"
    for turn in case.get("turns", ()):
        yield from _labelled(turn, "input", "expect")
    if not case.get("turns"):
        yield from _labelled({"input": _asked(case)}, "input")
    yield from _labelled(case, "expect", "expected")


def _labelled(source: dict[str, Any], *keys: str) -> Iterator[str]:
    """A line for each of these keys that has a value, or for each item of its list."""
    for key in keys:
        value = source.get(key)
        for item in filter(None, value if isinstance(value, list) else [value]):
            yield f"  {key + ':':7} {shorten(_written(item), 300)}"


def _written(value: Any, *, nested: bool = False) -> str:
    """Much as an evalfile has it, with no JSON escapes to spoil a pattern."""
    if isinstance(value, dict):
        pairs = ", ".join(f"{key}: {_written(item, nested=True)}" for key, item in value.items())
        return f"{{{pairs}}}" if nested else pairs
    if isinstance(value, list | tuple):
        return f"[{', '.join(_written(item, nested=True) for item in value)}]"
    return f"'{value}'" if isinstance(value, str) else "null" if value is None else as_text(value)
