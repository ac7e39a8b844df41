"""How a vote and a cascade choose. `frontier` applies the same rules to stored answers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from evalrun import checks
from evalrun.core.calls import Answer, Request, Target
from evalrun.core.codec import digest
from evalrun.core.plan import Case, CheckSpec
from evalrun.core.prompts import target_variables


def is_empty(answer: Answer) -> bool:
    return not (answer.text.strip() or answer.tool_calls or answer.vectors)


def ballot(answer: Answer, extract: Any) -> str | None:
    """What an answer votes for; None when nothing can be extracted from it."""
    if answer.text.strip():
        return checks.answer_key(answer.text, extract)
    return tool_ballot(answer) if answer.tool_calls else None


def tool_ballot(answer: Answer) -> str:
    return digest([(call.name, call.arguments) for call in answer.tool_calls])


def winner(ballots: Sequence[str | None], quorum: int) -> int | None:
    """The first of the largest group that agrees; between equal groups, the one listed first.

    None when that group is smaller than `quorum`. With no quorum and no ballot, the first.
    """
    counts = Counter(cast for cast in ballots if cast is not None)
    most = max(counts.values(), default=0)
    if most < quorum:
        return None
    return next(
        (i for i, cast in enumerate(ballots) if cast is not None and counts[cast] == most), 0
    )


async def acceptance(
    accept: Sequence[CheckSpec],
    answer: Answer,
    request: Request,
    extract: Any,
    judges: Mapping[str, Target],
) -> checks.Grade:
    """Grade an answer by a cascade's own checks. Raises TemplateError."""
    variables = target_variables(request)
    specs = tuple(checks.render(spec, variables) for spec in accept)
    case = Case(
        id=request.case_id,
        position=request.position,
        messages=request.messages,
        vars=request.vars,
        extract=extract,
    )
    subject = checks.Subject(
        answer=answer,
        messages=request.messages,
        case=case,
        shared=request.shared,
        suite=request.suite,
        repeat=request.repeat,
        fresh=request.fresh,
    )
    return await checks.grade(specs, subject, judges)
