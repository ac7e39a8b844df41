"""How much of a run is under way at once."""

import asyncio

import evalrun
from evalrun.engine.examiner import Examiner
from tests.support.evalfiles import questions


def test_a_matrix_keeps_every_slot_busy_without_starting_all_its_cases(project, serve, monkeypatch):
    examine, under_way, counts = Examiner.examine, set(), []

    async def counted(self, ask, target):
        under_way.add(asyncio.current_task())
        counts.append(len(under_way))
        try:
            return await examine(self, ask, target)
        finally:
            under_way.remove(asyncio.current_task())

    monkeypatch.setattr(Examiner, "examine", counted)
    model = {"provider": "openai", "model": "m", "base_url": serve(lambda call: "yes").url}
    project.evalfile(questions(10, model | {"matrix": {"params.seed": [*range(20)]}}, "yes"))
    report = evalrun.run(project.folder, concurrency=4)
    assert [score.passed for score in report.scores] == [10] * 20
    assert 20 < max(counts) < 30  # Eight cases at once would be 160.
