"""Answers that wait a moment to be graded as a block, which is quicker when they pour in."""

import asyncio
from collections import deque
from collections.abc import Awaitable
from time import monotonic

from evalrun.core.blocks import LONGEST, MOST_ITEMS
from evalrun.core.errors import Stopped
from evalrun.engine.conversation import Conversation
from evalrun.engine.examiner import Ask
from evalrun.engine.session import Session
from evalrun.engine.stream import together

_Answered = tuple[Ask, str, Conversation]


class Backlog:
    """Not for the user's own app, whose checks must join each conversation in its process."""

    def __init__(self, session: Session) -> None:
        self._session, self._examiner, self._writer = session, session.examiner, session.writer
        self._block: deque[_Answered] = deque()
        self._room = 1  # It grows while checks are quick, and wait for nothing.
        self._due = 0.0
        self._is_minded = False

    def put(self, ask: Ask) -> Awaitable[object]:
        """Put it to its suite's targets. Once every such job has ended, all results are stored."""
        if len(targets := ask.suite.targets) == 1:
            return self._examine(ask, targets[0])
        return self._session.put(ask, targets, self._examine)

    async def _examine(self, ask: Ask, target: str) -> None:
        try:
            held = await self._examiner.answered(ask, target)
        except Stopped:
            return
        block, now = self._block, monotonic()
        if not block:
            self._due = now + LONGEST
        block.append((ask, target, held))
        if len(block) >= self._room or now > self._due:
            await self._grade_block()
        elif not self._is_minded:
            self._is_minded = True
            await asyncio.sleep(LONGEST)
            self._is_minded = False
            await self._grade_block()

    async def _grade_block(self) -> None:
        block, self._block = self._block, deque()
        others: list[asyncio.Task[None]] = []

        def hand_out() -> None:
            """The loop has its turn, so a check waits, as for a judge. No other waits behind it."""
            self._room = 1
            while block:
                others.append(asyncio.create_task(self._grade_in_turn(deque([block.popleft()]))))

        if_one_waits = asyncio.get_running_loop().call_soon(hand_out)
        self._room, due = min(2 * self._room, MOST_ITEMS), monotonic() + 2 * LONGEST
        try:
            await self._grade_in_turn(block)
        except BaseException:
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
            raise
        finally:
            if_one_waits.cancel()
        if monotonic() > due:
            self._room = 1
        await together(others)

    async def _grade_in_turn(self, block: deque[_Answered]) -> None:
        results, graded = [], self._examiner.graded
        try:
            while block:
                ask, target, held = block.popleft()
                try:
                    results.append(await graded(ask, target, held))
                except Stopped:
                    continue
        finally:
            self._writer.add(*results)
