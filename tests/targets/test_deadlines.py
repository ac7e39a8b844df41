"""Calls that share one timer each get their own time."""

import asyncio

from evalrun.targets.deadlines import Deadlines
from tests.targets.simulation import _Loop


def ends_of(*calls):
    """When each (start, seconds) ended under a limit of 10 seconds, and whether it was cut."""

    async def call(deadlines, start, seconds):
        clock = asyncio.get_running_loop().time
        await asyncio.sleep(start)
        try:
            async with asyncio.timeout(None) as limit:
                deadlines.set(limit, clock())
                try:
                    await asyncio.sleep(seconds)
                finally:
                    deadlines.clear(limit)
        except TimeoutError:
            return round(clock()), "cut"
        return round(clock()), "answered"

    async def run():
        deadlines = Deadlines(10)
        return await asyncio.gather(*(call(deadlines, *each) for each in calls))

    with asyncio.Runner(loop_factory=_Loop) as runner:
        return runner.run(run())


def test_each_call_is_cut_at_its_own_time():
    ends = ends_of((0, 99), (0, 99), (3, 99), (9, 99), (50, 99))
    assert ends == [(10, "cut"), (10, "cut"), (13, "cut"), (19, "cut"), (60, "cut")]


def test_the_timer_of_an_earlier_call_cuts_no_later_one():
    ends = ends_of((0, 1), (8, 9), (9, 99), (12, 9))
    assert ends == [(1, "answered"), (17, "answered"), (19, "cut"), (21, "answered")]
