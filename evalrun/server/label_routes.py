"""Labelling a run's answers one by one, as the viewer does."""

from itertools import islice
from typing import Annotated

from msgspec import Meta, Struct

from evalrun.api import labelling
from evalrun.core.errors import StoreError, UsageError
from evalrun.server.endpoints import Call, Operation, bad
from evalrun.store import labels_file
from evalrun.store.labels_file import Label, Mark

_Index = Annotated[int, Meta(ge=0, le=10**12)]


class AnswerPlace(Struct, frozen=True, forbid_unknown_fields=True):
    answer: str
    suite: str
    target: str
    position: _Index
    repeat: _Index


class AnswerToLabel(Struct, frozen=True):
    place: AnswerPlace
    shown: labelling.Shown


class AnswersToLabel(Struct, frozen=True):
    check: str
    checks: list[str]
    by: str
    total: int  # Different answers.
    labelled: int
    next: list[AnswerToLabel]


class NewLabel(Struct, frozen=True, forbid_unknown_fields=True):
    place: AnswerPlace
    check: str
    label: Mark
    by: Annotated[str, Meta(max_length=200)] = ""
    note: Annotated[str, Meta(max_length=10_000)] = ""
    random: bool = False  # The answer was the next in the order given.


class KeptLabel(Struct, frozen=True):
    verdict: str
    reason: str
    labels: list[Label]  # Everyone's, on this answer.


def to_label(call: Call) -> AnswersToLabel:
    """The run's next answers without a label, in random order and without their verdicts."""
    whole = call.workspace.store.get(call.id)
    whole.require(suite=None, target=(target := call.query.get("target") or None))
    stored = whole.only(target) if target else whole
    if not (checks := labelling.check_names(stored)):
        raise UsageError(f"run {stored.run.id} has no graded answer")
    check = call.query.get("check") or checks[0]
    held = labels_file.read(labelling.labels_path(call.workspace))
    left, answers, done = labelling.to_label(stored, check, held)
    waiting = [
        AnswerToLabel(
            AnswerPlace(one.answer, one.suite, one.target, one.position, one.repeat),
            labelling.shown(*labelling.result_of(stored, one), check),
        )
        for one in islice(left, call.number("limit", 50, 1, 1000))
    ]
    by = labelling.labeller(call.workspace)
    return AnswersToLabel(check, checks, by, answers, done, waiting)


def add_label(call: Call) -> KeptLabel:
    """Keep a label in evalrun.labels.jsonl, and tell the verdict that the check gave."""
    given, stored = call.body(NewLabel), call.workspace.store.get(call.id)
    at = given.place
    result = stored.result(at.suite, at.target, at.position, at.repeat)
    asked = stored.case_input(at.suite, at.position)
    if not result or not result.answer or labelling.answer_key(asked, result) != at.answer:
        raise bad("place", f"run {stored.run.id} has no such answer")
    statuses = {one.status for one in labelling.checks_named(result.checks, given.check)}
    if not statuses:
        raise bad("check", f"this answer has no check '{given.check}'")
    label = Label(
        check=given.check,
        answer=at.answer,
        label=given.label,
        by=given.by.strip() or labelling.labeller(call.workspace),
        random=given.random,
        case=result.case,
        note=given.note.strip(),
    )
    try:
        labelling.add(call.workspace, [label])
    except UsageError as error:
        (mistake,) = error.mistakes  # In the file, and not in the request.
        raise StoreError(f"{mistake.place or ''} {mistake.message}".strip()) from None
    kept = labels_file.read(labelling.labels_path(call.workspace))
    return KeptLabel(
        next(status for status in ("fail", "error", "skipped", "pass") if status in statuses),
        labelling.reason(result, given.check),
        labels_file.by_answer(kept, given.check)[at.answer],
    )


OPERATIONS = [
    Operation(
        "GET", "/api/labels/{id}", to_label, (AnswersToLabel,), query=("check", "target", "limit")
    ),
    Operation("POST", "/api/labels/{id}", add_label, (KeptLabel,), NewLabel),
]
