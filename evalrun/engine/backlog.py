"""Answers that wait a moment to be graded as a block, which is quicker when they pour in."""

import asyncio
from collections import deque
from collections.abc import Awaitable
from time import monotonic

from evalrun.checks import are_instant
from evalrun.core.blocks import LONGEST, MOST_ITEMS
from evalrun.core.results import Result
from evalrun.engine.conversation import Conversation
from evalrun.engine.examiner import Ask
from evalrun.engine.session import Session

_LONGEST_ANSWER = 4000  # Characters. Longer ones gain nothing, and would fill memory.


class Backlog:
    """Only answers whose checks wait for nothing join it, so none is held up by another.

    It is not for the user's own app, whose checks must join each conversation in its process.
    """

    def __init__(self, session: Session) -> None:
        self._session, self._examiner, self._writer = session, session.examiner, session.writer
        self._block: deque[tuple[Ask, str, Conversation]] = deque()
        self._due = 0.0
        self._is_minded = False

    def put(self, ask: Ask) -> Awaitable[object]:
        """Put it to its suite's targets. Once every such job has ended, all results are stored."""
        return self._session.put(ask, ask.suite.targets, self._examine)

    async def _examine(self, ask: Ask, target: str) -> Result | None:
        """None if the answer joins the block, which stores its own results."""
        held, case = await self._examiner.answered(ask, target), ask.case
        if (
            held.answer is None
            or len(held.answer.text) > _LONGEST_ANSWER
            or held.transcript
            or case.turns
            or not are_instant(case.checks, case.extract)
        ):
            return await self._examiner.graded(ask, target, held)
        block, now = self._block, monotonic()
        if not block:
            self._due = now + LONGEST
        block.append((ask, target, held))
        if len(block) < MOST_ITEMS and now < self._due:
            if self._is_minded:
                return None
            self._is_minded = True
            try:
                await asyncio.sleep(LONGEST)
            finally:
                self._is_minded = False
        while not await self._grade_some():
            await asyncio.sleep(0)
        return None

    async def _grade_some(self) -> bool:
        """Returns whether that was all."""
        block, graded, results, due = self._block, self._examiner.graded, [], monotonic() + LONGEST
        try:
            while block and monotonic() < due:
                ask, target, held = block.popleft()
                results.append(await graded(ask, target, held))
        finally:
            self._writer.add(*results)
        return not block
