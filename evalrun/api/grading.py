"""Grading one answer that the caller already has. Nothing is stored."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evalrun import checks
from evalrun.api.workspace import Location, run_blocking
from evalrun.config import compile_case, find_evalfile
from evalrun.core.errors import TargetError, UsageError
from evalrun.core.plan import Case, TargetSpec
from evalrun.core.results import Result
from evalrun.core.secrets import masked
from evalrun.engine.judging import Judging, open_judges
from evalrun.providers.outputs import answer_from


def grade_answer(
    written: Mapping[str, Any], output: object, judge: str | None, evalfile: Location | None
) -> tuple[Case, Result]:
    """`output` is text, or a dict as a python target returns."""
    found = find_evalfile(Path(evalfile)) if evalfile else None
    case, judges = compile_case(written, evalfile=found, judge=judge)
    return case, run_blocking(_graded(case, output, judges))


async def _graded(case: Case, output: object, judges: dict[str, TargetSpec]) -> Result:
    if case.turns:
        raise UsageError("a case with turns needs a target: one answer cannot stand for them all")
    try:
        answer = answer_from(output, "the caller")
    except TargetError as error:
        raise UsageError(f"the output cannot be graded: {error}") from None
    async with open_judges(judges, Judging()) as pool:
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
        checks=masked(grade.checks),
    )
