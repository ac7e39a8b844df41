"""How much of a run is under way at once."""

import asyncio
from collections import Counter
from itertools import pairwise
from types import SimpleNamespace

import pytest

import evalrun
from evalrun.engine import session, stream
from evalrun.engine.examiner import Examiner
from tests.support.evalfiles import model as served
from tests.support.evalfiles import questions


@pytest.fixture
def counts(monkeypatch):
    """How many results were under way as each began."""
    examine, under_way, counts = Examiner.examine, set(), []

    async def counted(self, ask, target):
        under_way.add(asyncio.current_task())
        counts.append(len(under_way))
        try:
            return await examine(self, ask, target)
        finally:
            under_way.remove(asyncio.current_task())

    monkeypatch.setattr(Examiner, "examine", counted)
    return counts


def test_cases_that_only_call_one_model_never_queue_for_a_slot(project, serve, counts, monkeypatch):
    monkeypatch.setattr(stream, "_TURN_BESIDE_CALLS", 0)  # Workers rest, and slots stand idle.
    project.evalfile(questions(300, served(serve())))
    assert evalrun.run(project.folder, concurrency=32).scores[0].passed == 300
    assert max(counts) == 32


@pytest.mark.parametrize(("in_flight", "most"), [(0, 22), (1, 4)])
def test_work_that_never_waits_keeps_no_reply_waiting_for_every_worker(
    monkeypatch, in_flight, most
):
    """Recorded and cached answers would else add to the latency of the calls beside them."""
    done, seen = [], []
    clock = SimpleNamespace(monotonic=lambda: len(done) / 1000)  # A job takes a millisecond.
    monkeypatch.setattr(stream, "time", clock)
    targets = SimpleNamespace(idle=256, width=256, in_flight=in_flight)

    async def work(job):
        done.append(job)

    async def run():
        draining = asyncio.create_task(stream.drain(range(3000), work, targets, lambda _: False))
        while not draining.done():
            seen.append(len(done))
            await asyncio.sleep(0)

    asyncio.run(run())
    assert done == list(range(3000))
    assert max(after - before for before, after in pairwise(seen)) <= most


def test_a_matrix_keeps_every_slot_busy_without_starting_all_its_cases(project, serve, counts):
    model = {"provider": "openai", "model": "m", "base_url": serve(lambda call: "yes").url}
    project.evalfile(questions(10, model | {"matrix": {"params.seed": [*range(20)]}}, "yes"))
    report = evalrun.run(project.folder, concurrency=4)
    assert [score.passed for score in report.scores] == [10] * 20
    assert 20 < max(counts) < 30  # Eight cases at once would be 160.


def test_a_large_matrix_gets_every_result_once_with_few_under_way(project, monkeypatch):
    monkeypatch.setattr(session, "MOST", 20)  # For 40 at once, where the slots would allow 400.
    examine, under_way, counts, asked = Examiner.examine, set(), [], Counter()

    async def counted(self, ask, target):
        asked[key := (ask.case.id, target)] += 1
        under_way.add(key)
        counts.append(len(under_way))
        try:
            return await examine(self, ask, target)
        finally:
            under_way.remove(key)

    monkeypatch.setattr(Examiner, "examine", counted)
    project.write("app.py", "def answer(prompt, params): return prompt")
    app = {"provider": "python", "function": "app.py:answer"}
    project.evalfile(questions(3, app | {"matrix": {"params.seed": [*range(100)]}}))
    report = evalrun.run(project.folder)
    assert [score.passed for score in report.scores] == [3] * 100
    assert (len(asked), set(asked.values())) == (300, {1})
    assert 40 <= max(counts) <= 80


_PATIENT_CHECK = """
import pathlib, time

def waits(answer):
    deadline = time.monotonic() + 10
    while not pathlib.Path(__file__).with_name("full").exists():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True
"""


def test_slots_are_filled_again_while_every_answer_so_far_is_in_a_slow_check(project, serve):
    def respond(call):
        if len(server.calls) >= 48:  # Twice the slots, and no check has ended yet.
            project.write("full", "")
        return "q"

    project.write("slow.py", _PATIENT_CHECK)
    evalfile = questions(48, served(server := serve(respond)))
    evalfile["suites"]["s"]["expect"] = [{"python": "slow.py:waits"}]
    project.evalfile(evalfile)
    assert evalrun.run(project.folder, concurrency=24).scores[0].passed == 48


_CROWDED_CHECK = """
import threading

all_there = threading.Barrier(24, timeout=10)

def meets(answer):
    all_there.wait()
    return True
"""


def test_concurrency_holds_for_the_checks_of_answers_that_call_nothing(project):
    project.write("checks.py", _CROWDED_CHECK)
    cases = [{"input": f"q{n}"} for n in range(48)]
    suite = {"cases": cases, "expect": [{"python": "checks.py:meets"}]}
    project.evalfile({"targets": {"t": {"provider": "echo"}}, "suites": {"s": suite}})
    assert evalrun.run(project.folder, concurrency=24).scores[0].passed == 48
