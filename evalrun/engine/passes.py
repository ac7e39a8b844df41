"""The passes that a run makes over its cases. Extra asks are in `evidence`."""

import random
from array import array
from bisect import bisect_right
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, islice

from msgspec.structs import replace

from evalrun.core.calls import total_cost
from evalrun.core.plan import Case, Suite
from evalrun.core.results import SETTLED, CaseRow, Result, UserPart, share_of
from evalrun.engine.backlog import Backlog
from evalrun.engine.examiner import Ask, is_masked
from evalrun.engine.session import Examine, Session
from evalrun.store import StoredRun

_FIRST_SAMPLE = 32
_MANY_RESULTS = 500


async def ask_all(session: Session) -> None:
    """Get every result that the run, or its shard, still lacks."""
    suites, shard = session.plan.suites, session.writer.stored.run.shard
    shares = [share_of(shard, number) for number in range(len(suites))]
    asks = (
        Ask(suite, case, repeat)
        for suite, is_ours in zip(suites, shares, strict=True)
        for case in suite.cases
        if not shard or is_ours(case.position)
        for repeat in range(suite.repeats)
    )
    writer = session.writer
    is_large = writer.stored.run.expected >= _MANY_RESULTS
    if is_large and not (writer.resumed or session.plan.app.is_run):
        await session.work_through(asks, Backlog(session).put)
    else:
        await session.work_through(asks, _completing(session))


async def ask_until_settled(
    session: Session,
    is_settled: Callable[[Sequence[CaseRow]], bool],
    has_failed: Callable[[], Awaitable[bool]] | None,
) -> None:
    """Take cases in a seeded random order, and stop once `is_settled` says so.

    It sees cases in the order drawn, not the order finished: slow answers are often the wrong
    ones, and leaving them out would flatter the target. `has_failed` may make extra asks, so it is
    awaited only each time that the sample has doubled.
    """
    complete = _completing(session)
    finished: dict[int, Sequence[CaseRow]] = {}
    seen = 0

    def stop() -> None:
        if seen < total and not session.targets.stopped:
            session.settled = True
            session.targets.stop(f"{SETTLED} after {seen:,} of {total:,} cases")

    async def work(job: tuple[int, tuple[Suite, Case]]) -> None:
        nonlocal seen
        number, (suite, case) = job
        for repeat in range(suite.repeats):
            await complete(Ask(suite, case, repeat))
        session.writer.flush()
        stored = session.writer.stored
        finished[number] = [stored.row(suite.name, t, case.position) for t in suite.targets]
        while seen in finished and not session.targets.stopped:
            seen += 1
            if is_settled(finished.pop(seen - 1)):
                stop()

    total = sum(len(suite.cases) for suite in session.plan.suites)
    jobs = enumerate(_shuffled(session.plan.suites))
    while seen < total and not session.targets.stopped:
        await session.work_through(
            islice(jobs, max(_FIRST_SAMPLE, seen) if has_failed else None), work
        )
        if has_failed and seen < total and await has_failed():
            stop()


async def regrade_all(session: Session, old: StoredRun) -> None:
    """Grade the answers of `old` by today's checks. A case that is new or edited stays missing."""

    async def work(job: tuple[Suite, Case]) -> None:
        suite, case = job
        position = old.find_case(suite.name, case.id)
        if position is None:
            return
        for info, result in list(old.results(suite=suite.name, position=position)):
            if info.input_hash == case.input_hash and result.target in suite.targets:
                # The prompt may have been reworded since: keep what was really asked.
                asked = result.transcript or old.case_input(suite.name, position).messages
                reused = replace(
                    result,
                    answer=result.answer and replace(result.answer, cached=True),
                    transcript=() if asked == case.messages else asked,
                    user=result.user and _reused(result.user),
                )
                ask = Ask(suite, case, result.repeat)
                await session.put(
                    ask, [result.target], _regrading(session, {result.target: reused})
                )

    jobs = ((suite, case) for suite in session.plan.suites for case in suite.cases)
    await session.work_through(jobs, work)


def _reused(user: UserPart) -> UserPart:
    cost = total_cost((user.cost, user.reused_cost))
    return replace(user, usage=None, cost=0.0, reused_cost=cost)


def _completing(session: Session) -> Callable[[Ask], Awaitable[list[Result]]]:
    """What gets an ask's results that the run lacks."""
    put, examine = session.put, session.examiner.examine
    if session.writer.resumed:
        return partial(_resume, session)
    return lambda ask: put(ask, ask.suite.targets, examine)


async def _resume(session: Session, ask: Ask) -> list[Result]:
    stored, suite = session.writer.stored, ask.suite
    before = {t: stored.result(suite.name, t, ask.case.position, ask.repeat) for t in suite.targets}
    lacking = [name for name, old in before.items() if old is None or old.status == "error"]
    answered = {
        name: old for name, old in before.items() if old and old.checks and not is_masked(old)
    }
    return await session.put(ask, lacking, _regrading(session, answered))


def _regrading(session: Session, answered: dict[str, Result]) -> Examine:
    """Grade the answers at hand, and ask only the other targets."""
    examiner = session.examiner
    return lambda ask, target: (
        examiner.regrade(ask, answered[target])
        if target in answered
        else examiner.examine(ask, target)
    )


def _shuffled(suites: Sequence[Suite]) -> Iterator[tuple[Suite, Case]]:
    """The same order for the same cases, so that a rerun can reuse cached answers."""
    starts = [0, *accumulate(len(suite.cases) for suite in suites)]
    order = array("L", range(starts[-1]))
    random.Random("".join(suite.fingerprint for suite in suites)).shuffle(order)
    for index in order:
        number = bisect_right(starts, index) - 1
        yield suites[number], suites[number].cases[index - starts[number]]
