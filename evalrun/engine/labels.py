"""Reading a file of labelled answers, each with the judged check to put it to."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from evalrun import checks, datasets
from evalrun.config.documents import Map, Seq, bare
from evalrun.config.mistakes import Mistakes
from evalrun.config.reading import read_document
from evalrun.core.calls import Answer, Message
from evalrun.core.errors import Mistake, Place, UsageError, did_you_mean
from evalrun.core.plan import Case, CheckSpec
from evalrun.core.results import Status
from evalrun.core.templates import TemplateError, names_in
from evalrun.core.text import as_text, shorten

_LABELS: dict[str, Status] = {
    **dict.fromkeys(("pass", "true", "yes", "1", "1.0"), "pass"),
    **dict.fromkeys(("fail", "false", "no", "0", "0.0"), "fail"),
}


class Labelled(Struct, frozen=True):
    case: Case
    answer: Answer
    label: Status
    place: Place


class LabelFile(Struct, frozen=True):
    """Each iteration reads the file anew. `output`, `label` and `input` name its columns."""

    path: Path
    check: CheckSpec  # A template over the columns.
    output: str
    label: str
    input: str

    def validate(self) -> None:
        """Raises UsageError with the mistakes of all rows."""
        mistakes: dict[str, Mistake] = {}
        for position, (row, place) in enumerate(self._rows()):
            try:
                self._labelled(position, row, place)
            except UsageError as error:
                mistakes.setdefault(error.mistakes[0].message, error.mistakes[0])
        if mistakes:
            raise UsageError(mistakes.values())

    def __iter__(self) -> Iterator[Labelled]:
        return (self._labelled(position, *found) for position, found in enumerate(self._rows()))

    def _rows(self) -> Iterator[tuple[dict[str, Any], Place]]:
        try:
            used = {name for source in checks.templates(self.check) for name in names_in(source)}
        except TemplateError as error:
            raise UsageError(f"the rubric is not a valid template: {error}") from None
        if self.path.suffix.lower() in (".yaml", ".yml"):
            return _yaml_rows(self.path)
        wanted = frozenset({self.output, self.label, *used} - {"vars"})
        return datasets.read_rows(self.path, wanted=wanted)

    def _labelled(self, position: int, row: dict[str, Any], place: Place) -> Labelled:
        for option, column in (("--output", self.output), ("--label", self.label)):
            if row.get(column) is None:
                hint = f"name its column with {option}; {did_you_mean(column, row)}".rstrip("; ")
                raise UsageError(f"this row has no '{column}'", place, hint)
        written = as_text(row[self.label]).strip()
        if written.lower() not in _LABELS:
            hint = "write pass or fail, true or false, yes or no, 1 or 0"
            raise UsageError(f"{shorten(written, 40)!r} is not a label", place, hint)
        try:
            check = checks.render(self.check, row)
        except TemplateError as error:
            if not error.undefined:
                raise UsageError(f"the rubric cannot be rendered: {error}", place) from None
            hint = "add that column, or give --rubric text that does not use it"
            raise UsageError(f"this row has no '{error.undefined}'", place, hint) from None
        if problem := checks.validate(check):
            raise UsageError(problem, place)
        if self.input != "input" and self.input not in row:
            raise UsageError(
                f"this row has no '{self.input}'", place, did_you_mean(self.input, row)
            )
        question, context = as_text(row.get(self.input)), row.get("context")
        passages = context if isinstance(context, list) else [context]
        case = Case(
            id=as_text(row.get("id")) or f"row {position + 1}",
            position=position,
            messages=(Message(role="user", content=question),) if question else (),
            checks=(check,),
        )
        answer = Answer(
            text=as_text(row[self.output]),
            context=None if context is None else tuple(filter(None, map(as_text, passages))),
        )
        return Labelled(case, answer, _LABELS[written.lower()], place)


def _yaml_rows(path: Path) -> Iterator[tuple[dict[str, Any], Place]]:
    mistakes = Mistakes()
    rows = read_document(path, None, mistakes)
    mistakes.raise_any()
    if not isinstance(rows, Seq) or not rows or not all(isinstance(row, Map) for row in rows):
        raise UsageError("this file is not a list of labelled answers", Place(str(path)))
    return ((bare(row), rows.where(index)) for index, row in enumerate(rows))
