"""A result's steps in order, and those of two results set side by side."""

from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from evalrun.core.calls import Step, last_user_text
from evalrun.core.codec import digest
from evalrun.core.results import Result
from evalrun.core.steps import steps_of

_MOST_MATCHED = 400  # Matching is quadratic, so the steps after these are paired in order.


class Aligned(NamedTuple):
    """One row of two timelines. None: that side took no such step."""

    before: Step | None
    after: Step | None

    @property
    def differs(self) -> bool:
        """In what was done or found. Wording, time and ids differ between any two runs."""
        before, after = self
        if before is None or after is None or _deed(before) != _deed(after):
            return True
        if bool(before.error) != bool(after.error):
            return True
        outputs = {before.output, after.output} - {None}
        return before.kind != "model" and len(outputs) > 1


def timeline(result: Result) -> list[Step]:
    """Its steps over all turns. What the user said is a step of its own: see `is_user`.

    A model call that only led to the next tool call, with no words or figures, is left out.
    """
    return [
        part
        for step in _with_turns(result)
        for part in _split(step)
        if part.kind != "model" or part.input or part.output or part.error or part.latency
    ]


def is_user(step: Step) -> bool:
    return step.kind == "model" and step.input is not None


def _split(step: Step) -> tuple[Step, ...]:
    if not is_user(step):
        return (step,)
    return Step(kind="model", input=step.input), replace(step, input=None)


def _with_turns(result: Result) -> Iterator[Step]:
    if result.answer is None:
        return
    steps = steps_of(result.answer)
    if not result.earlier:
        yield from steps
        return
    start = 0
    for before, answer in (*result.earlier, (len(result.transcript), result.answer)):
        end = len(steps) if answer is result.answer else start + len(steps_of(answer))
        yield Step(kind="model", input=last_user_text(result.transcript[:before]))
        own, start = steps[start:end], end
        yield from (replace(step, input=None) if is_user(step) else step for step in own)
        # Of a conversation that broke off, the last answer is only a bill.
        is_reply = answer is not result.answer or result.checks
        if is_reply and not any(step.kind == "model" and step.output for step in own):
            yield Step(kind="model", output=answer.text)


def align(before: Sequence[Step], after: Sequence[Step]) -> list[Aligned]:
    """Every step of both, in order. A step that one side added does not shift the rest."""
    ours, theirs = ([*map(_deed, side[:_MOST_MATCHED])] for side in (before, after))
    shared = 0  # The matcher prefers long runs, even at the price of a common start.
    while shared < min(len(ours), len(theirs)) and ours[shared] == theirs[shared]:
        shared += 1
    matcher = SequenceMatcher(None, ours[shared:], theirs[shared:], autojunk=False)
    pairs: list[tuple[Step | None, Step | None]] = [*zip(before[:shared], after, strict=False)]
    for _, i, end_i, j, end_j in matcher.get_opcodes():
        pairs += zip_longest(
            before[shared + i : shared + end_i], after[shared + j : shared + end_j]
        )
    pairs += zip_longest(before[_MOST_MATCHED:], after[_MOST_MATCHED:])
    return [Aligned(*pair) for pair in pairs]


def first_difference(rows: Sequence[Aligned]) -> int | None:
    """The first row in which the sides acted differently, or else said something different."""
    acted = (n for n, row in enumerate(rows) if row.differs)
    said = (
        n
        for n, (a, b) in enumerate(rows)
        if a and b and a.kind == "model" and (a.input, a.output) != (b.input, b.output)
    )
    return next(acted, next(said, None))


def _deed(step: Step) -> Hashable:
    if step.kind == "model":
        return is_user(step)
    return step.kind, step.name, digest(step.input)
