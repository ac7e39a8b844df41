"""Grading one answer that the caller already has. Nothing is stored."""

from collections.abc import Iterable

from evalrun import checks, targets
from evalrun.core.calls import Answer
from evalrun.core.errors import TargetError, UsageError
from evalrun.core.plan import Case, TargetSpec
from evalrun.core.results import Result
from evalrun.core.secrets import Secrets
from evalrun.providers.outputs import answer_from


class _Unrecorded:
    def record(self, key: str, answer: Answer) -> None: ...

    def recall(self, key: str, max_age: float | None) -> Answer | None: ...


async def grade_answer(
    case: Case, output: object, judges: dict[str, TargetSpec], secrets: Iterable[str]
) -> Result:
    """`output` is text, or a dict as a python target returns."""
    if case.turns:
        raise UsageError("a case with turns needs a target: one answer cannot stand for them all")
    try:
        answer = answer_from(output, "the caller")
    except TargetError as error:
        raise UsageError(f"the output cannot be graded: {error}") from None
    targets.require_keys(judges.values())
    masked = Secrets([*secrets, *targets.secrets_of(judges.values())])
    pool = targets.Targets((), judges=judges, journal=_Unrecorded(), secrets=masked, notify=_ignore)
    async with pool:
        subject = checks.Subject(answer, case.messages, case)
        grade = await checks.grade(case.checks, subject, pool.judges, pass_score=case.pass_score)
    return Result(
        suite="",
        target="",
        case=case.id,
        position=0,
        status=grade.status,
        score=grade.score,
        error=grade.error,
        answer=answer,
        checks=grade.checks,
    )


def _ignore(notice: str) -> None: ...
