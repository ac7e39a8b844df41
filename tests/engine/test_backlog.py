"""Large runs, whose answers are graded and stored a block at a time."""

import random
import signal
import threading
from collections import Counter

import pytest

import evalrun
from evalrun import checks
from evalrun.core.calls import Answer, Usage
from evalrun.engine import passes
from evalrun.engine.backlog import _LONGEST_ANSWER
from evalrun.engine.examiner import Examiner
from evalrun.store import RunWriter
from tests.checks.support import spec, subject
from tests.support.evalfiles import counts, model, questions
from tests.support.judging import likes_please
from tests.support.keys import vendor_keys
from tests.support.project import finish, wait_until
from tests.support.server import Reply

MANY = passes._MANY_RESULTS + 100
_FINE = '{"reason": "fine", "pass": true}'


@pytest.fixture
def block_sizes(monkeypatch):
    add, sizes = RunWriter.add, []

    def counted(self, *results):
        sizes.append(len(results))
        add(self, *results)

    monkeypatch.setattr(RunWriter, "add", counted)
    return sizes


def _grades(project):
    fields = ("case", "target", "repeat", "status", "score", "output", "error", "checks")
    return [{name: result.get(name) for name in fields} for result in project.json("results")]


@pytest.mark.parametrize("targets", [["recorded"], ["model"], ["recorded", "model", "echo"]])
def test_blocks_give_the_results_of_one_case_at_a_time(
    project, serve, monkeypatch, block_sizes, targets
):
    draw = random.Random(1).choice
    written = [{"contains": "yes"}] * 30 + [
        {"judge": "It is polite."},
        {"python": "own.py:is_short"},
        {"any": [{"regex": "^n"}, {"extract": {"regex": "[a-z]+$"}, "exact": "yes"}]},
    ]
    said = ["yes", "yes please", "no", "no\nyes", "down"]
    cases = [
        {"id": f"c{n}", "input": f"{n} {(a := draw(said))}", "expect": [draw(written)]}
        | {"vars": {"a": None if a == "down" else a}}
        for n in range(MANY // 2)
    ]
    app = serve(lambda call: Reply("down", 400) if "down" in call.prompt else call.prompt)
    known = {
        "recorded": {"provider": "recorded", "output": "{{ a }}"},
        "model": model(app),
        "echo": "echo",
    }
    project.write("own.py", "def is_short(answer): return len(str(answer)) < 8")
    suites = {name: {"cases": cases} for name in ("first", "second")}
    judge = model(serve(likes_please))
    project.evalfile({"targets": {t: known[t] for t in targets}, "judge": judge, "suites": suites})

    evalrun.run(project.folder, concurrency=32)
    in_blocks = _grades(project)
    assert max(block_sizes) > 1

    block_sizes.clear()
    monkeypatch.setattr(passes, "_MANY_RESULTS", 10**9)
    evalrun.run(project.folder, concurrency=32)
    assert max(block_sizes) == 1
    assert in_blocks == _grades(project)
    assert len(in_blocks) == MANY * len(targets)
    assert {result["status"] for result in in_blocks} == {"pass", "fail", "error"}


def test_no_judge_waits_for_another_after_many_quick_cases(project, serve):
    all_there = threading.Barrier(16, timeout=20)

    def verdict(call):
        all_there.wait()
        return _FINE

    evalfile = questions(MANY, "echo", judge=model(serve(verdict), concurrency=16))
    for case in evalfile["suites"]["s"]["cases"][-200:-184]:
        case["expect"] = [{"judge": "It is fine."}]
    project.evalfile(evalfile)
    assert counts(project.json("check")) == (MANY, 0, 0)


def test_results_are_stored_while_a_judge_among_them_is_silent(project, serve):
    release = threading.Event()
    evalfile = questions(MANY, "echo", judge=model(serve(lambda call: release.wait(60) and _FINE)))
    evalfile["suites"]["s"]["cases"][400]["expect"] = [{"judge": "It is fine."}]
    project.evalfile(evalfile)
    process = project.start("check")
    try:
        wait_until(lambda: [run["done"] for run in project.json("list")] == [MANY - 1], 20)
    finally:
        release.set()
    assert finish(process).code == 0


@pytest.mark.parametrize(
    ("written", "extract"),
    [
        ({"regex": "a"}, None),
        ({"math": "x"}, None),
        ({"judge": "It is fine."}, None),
        ({"not": {"any": [{"exact": "a"}, {"python": "own.py:check"}]}}, None),
        ({"contains": "a", "transform": "own.py:clean"}, None),
        ({"contains": "a", "field": "context"}, None),
        ({"all": [{"contains": "a"}], "extract": {"regex": "a+"}}, None),
        ({"not": {"contains": "a"}}, {"regex": "a+"}),
    ],
)
def test_a_check_that_may_wait_joins_no_block(written, extract):
    assert checks.are_instant([spec({"not": {"contains": "a"}})], "last_number")
    assert not checks.are_instant([spec({"exact": "a"}), spec(written)], extract)


@pytest.mark.parametrize("kind", [kind for kind in checks.KINDS if checks.check_for(kind).instant])
def test_a_check_that_says_it_is_instant_needs_no_event_loop(kind):
    value = {"number": "1", "choice": "A", "json": True, "refusal": True, "finish_reason": ["stop"]}
    is_limit = kind in ("length", "latency", "cost", "tokens", "steps")
    specs = [spec({kind: 1 if is_limit else value.get(kind, "a")})]
    for piece in ("a", "1,", "[", "(A) ", "\\boxed{", "I cannot "):
        text = (piece * _LONGEST_ANSWER)[:_LONGEST_ANSWER]
        answer = Answer(text=text, latency=1, cost=1, usage=Usage(), finish_reason="stop")
        with pytest.raises(StopIteration) as ended:
            checks.grade(specs, subject(answer), {}).send(None)
        assert "RuntimeError" not in ended.value.value.error


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_answers_are_stored_though_their_block_never_fills(project, serve, sent):
    release, answered = threading.Event(), Counter()

    def respond(call):
        if int(call.prompt[1:]) >= 301:
            release.wait(60)
        answered[call.prompt] += 1
        return call.prompt

    project.evalfile(questions(MANY, model(serve(respond), concurrency=16)))
    process = project.start("check")
    try:
        wait_until(lambda: len(answered) == 301 and project.json("list")[0]["done"] == 301)
        process.send_signal(sent)
        if sent == signal.SIGINT:
            next(line for line in process.stderr if line.startswith("Stopping"))
    finally:
        release.set()
    finish(process)
    in_flight = 16 if sent == signal.SIGINT else 0
    assert len(project.json("results")) == 301 + in_flight
    assert counts(project.json("check", "--resume", "latest")) == (MANY, 0, 0)
    assert {answered[f"q{n}"] for n in range(301 + in_flight)} == {1}


def test_every_answer_that_a_spent_budget_paid_for_is_a_result(project, serve):
    server = serve()
    project.evalfile(questions(MANY, model(server, price={"input": 1e5, "output": 0})))
    assert project.run("check", "--budget", 300).code == 3  # Each call costs a dollar.
    assert 200 < len(server.calls) == len(project.json("results")) <= 300


def test_a_bug_in_the_middle_of_a_block_keeps_the_results_before_it(project, monkeypatch):
    graded = Examiner.graded

    def broken(self, ask, target, held):
        if ask.case.id == "q400":
            raise ZeroDivisionError
        return graded(self, ask, target, held)

    monkeypatch.setattr(Examiner, "graded", broken)
    project.evalfile(questions(MANY, "echo"))
    with pytest.raises(ZeroDivisionError):
        evalrun.run(project.folder)
    assert project.json("list")[0]["status"] == "failed"
    stored = {result["case"] for result in project.json("results")}
    assert "q400" not in stored
    assert len(stored & {f"q{n}" for n in range(400)}) == 400


def test_a_key_in_one_case_of_a_block_is_masked_and_its_neighbours_are_not(project):
    key = vendor_keys(1)[0]
    evalfile = questions(MANY, "echo")
    for number in (0, 255, 256, 400, MANY - 1):
        evalfile["suites"]["s"]["cases"][number]["input"] = f"q {key}"
    project.evalfile(evalfile)
    assert project.run("check", env={"OPENAI_API_KEY": key}).code == 0
    outputs = [result["output"] for result in project.json("results")]
    assert [n for n, text in enumerate(outputs) if text != f"q{n}"] == [0, 255, 256, 400, MANY - 1]
    assert outputs[400] == "q [secret]"
    stored = [path for path in (project.folder / ".evalrun").rglob("*") if path.is_file()]
    assert stored
    assert not any(key[-20:].encode() in path.read_bytes() for path in stored)


def test_the_checks_of_an_app_still_join_each_conversation_in_its_process(project):
    source = """
        import os
        def answer(prompt): return str(os.getpid())
        def is_here(answer): return str(answer) == str(os.getpid())
    """
    project.write("app.py", source)
    evalfile = questions(MANY, {"provider": "python", "function": "app.py:answer", "processes": 2})
    evalfile["suites"]["s"]["expect"] = [{"python": "app.py:is_here"}]
    project.evalfile(evalfile)
    assert counts(project.json("check")) == (MANY, 0, 0)
    assert len({result["output"] for result in project.json("results")}) == 2
