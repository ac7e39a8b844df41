"""Files that map case ids to answers that exist already."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from evalrun import datasets
from evalrun.config.document.nodes import Map, Mistakes, Seq, bare
from evalrun.config.document.parsing import parse_document, read_text
from evalrun.config.document.scalars import as_variables
from evalrun.core.errors import Place, UsageError
from evalrun.core.text import as_text
from evalrun.providers.recorded import split_samples

_EXTRAS = (
    "tool_calls",
    "messages",
    "context",
    "metadata",
    "usage",
    "cost",
    "latency",
    "finish_reason",
)
_SHAPE = 'write {"case id": "answer"}, or rows with the columns id and output'

Found = Iterator[tuple[str, Any, Place]]


def read_answers(
    source: Path | Map,
    named_at: Place | None,
    mistakes: Mistakes,
    encoding: str | None = None,
    samples: bool | None = None,
) -> tuple[dict[str, Any], dict[str, Place]]:
    """The answers by case id, and where each id stands. Raises UsageError.

    With `samples`, each is a list, to which a further row with that id adds.
    """
    answers: dict[str, Any] = {}
    places: dict[str, Place] = {}
    for case_id, written, place in _entries(source, named_at, mistakes, encoding):
        if case_id in places and not samples:
            hint = f"the first is at {places[case_id]}; for one a repeat, say samples: true"
            mistakes.add(f"a second answer for case '{case_id}'", place, hint)
        places.setdefault(case_id, place)
        if samples:
            listed = written if isinstance(written, list) else [written]
            for record in map(_answer, listed):
                answers.setdefault(case_id, []).extend(split_samples(record))
        elif (answer := _answer(written)) is not None:
            answers[case_id] = answer
    if not places and isinstance(source, Path):
        raise UsageError("there are no answers here", named_at, _SHAPE)
    return answers, places


def _answer(written: Any) -> Any:
    """Text, a list, or a mapping with `output` and what else was recorded. None is no answer."""
    if not (isinstance(written, dict) and _is_record(written)):
        return written if written is None or isinstance(written, list) else as_text(written)
    extras = {key: written[key] for key in _EXTRAS if written.get(key) not in (None, "")}
    output = written.get("output")
    output = output if output is None or isinstance(output, list) else as_text(output)
    return {"output": output, **extras} if extras else output


def _is_record(row: dict[str, Any]) -> bool:
    return "output" in row or "messages" in row or "tool_calls" in row


def _entries(
    source: Path | Map, named_at: Place | None, mistakes: Mistakes, encoding: str | None
) -> Found:
    document: Any = source
    if isinstance(source, Path):
        if datasets.format_of(source) not in (".json", *datasets.YAML):
            (path, *_) = datasets.expand(str(source), source.parent, named_at)
            wanted = frozenset({"id", "output"})
            return _of_rows(datasets.read_rows(path, wanted=wanted, encoding=encoding))
        document = parse_document(read_text(source, named_at, encoding), str(source), mistakes)
    wrapped = document.get("outputs") if isinstance(document, Map) else None
    if isinstance(wrapped, Map) and "output" not in wrapped:  # As in OmniRoute's requests and runs.
        document = wrapped
    if isinstance(document, Map):
        values = bare(as_variables(document))
        return ((key, value, document.where_key(key)) for key, value in values.items())
    if isinstance(document, Seq):
        rows = bare(as_variables(document))
        return _of_rows((row, document.where(index)) for index, row in enumerate(rows))
    raise UsageError("there are no answers here", Place(str(source)), _SHAPE)


def _of_rows(rows: Iterable[tuple[Any, Place]]) -> Found:
    for row, place in rows:
        if not isinstance(row, dict) or not _is_record(row) or row.get("id") in (None, ""):
            raise UsageError("this row needs an id and an output", place, _SHAPE)
        yield as_text(row["id"]).strip(), row, place
