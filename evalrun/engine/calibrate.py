"""Putting labelled answers to a judge."""

from evalrun import checks
from evalrun.analysis.calibrate import Calibration, Judged, Tally
from evalrun.core.calls import last_user_text
from evalrun.core.errors import Stopped
from evalrun.core.plan import TargetSpec
from evalrun.core.results import Status
from evalrun.engine.judging import Judging, open_judges
from evalrun.engine.labels import LabelFile, Labelled
from evalrun.engine.stream import drain


async def calibrate(
    labels: LabelFile,
    judge: TargetSpec,
    secrets: tuple[str, ...],
    how: Judging,
) -> Calibration:
    labels.validate()
    tally = Tally()

    async def hear(row: Labelled) -> None:
        case = row.case
        verdict: Status
        try:
            subject = checks.Subject(row.answer, case.messages, case)
            graded = await checks.grade(case.checks, subject, pool.judges)
            verdict, reason = graded.status, graded.checks[0].reason
        except Stopped as stop:
            verdict, reason = "error", f"not asked: {stop}"
        judged = Judged(
            case=case.id,
            label=row.label,
            verdict=verdict,
            reason=masked.mask(reason),
            input=masked.mask(last_user_text(case.messages)),
            output=masked.mask(row.answer.text),
            place=row.place,
        )
        tally.add(case.position, judged)

    async with open_judges({judge.name: judge}, secrets, how) as (pool, masked):
        await drain(labels, hear, lambda: pool.width)
    return tally.calibration(judge.name, pool.spend)
