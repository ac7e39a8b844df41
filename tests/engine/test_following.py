"""Gates that read rows during a run must find what they would find after it."""

import random
import time

import pytest

import evalrun
from evalrun.engine import following
from evalrun.gates.verdict import Assessment
from tests.support.evalfiles import counts, model, questions
from tests.support.server import Reply


@pytest.fixture
def read_early(monkeypatch):
    """For each assessment, the position that each suite and target had reached before the end."""
    read, found = Assessment.read, []

    def noted(self, rows):
        found.append(dict(self.unread))
        return read(self, rows)

    monkeypatch.setattr(Assessment, "read", noted)
    monkeypatch.setattr(following, "_LONGEST_TURN", 0.05)  # A busy machine reads some too.
    return found


def _uneven(call):
    """Out of order, with failures and errors that depend on the question alone."""
    time.sleep(random.choice([0, 0, 0.002, 0.03]))
    return random.Random(call.prompt).choice(["yes"] * 12 + ["no", "no", Reply("down", 400)])


@pytest.mark.parametrize("options", [{}, {"tags": ["t1", "t2"]}, {"shard": (1, 2)}, {"repeats": 3}])
def test_the_report_is_that_of_the_stored_run(project, serve, read_early, options):
    cases = [{"input": f"q{n}", "tags": [f"t{n % 3}"]} for n in range(240)]
    suite = {"cases": cases, "expect": [{"contains": "yes", "name": "agrees"}]}
    project.evalfile(
        {
            "targets": {"a": model(serve(_uneven)), "b": model(serve(_uneven))},
            "suites": {"first": suite, "second": suite},
            "thresholds": [{"min_pass_rate": "30%", "max_error_rate": "50%"}],
        }
    )
    during = evalrun.check(project.folder, concurrency=16, **options)
    after = evalrun.check(project.folder, run="latest")
    assert (during.verdict, during.scores, during.gates) == (
        after.verdict,
        after.scores,
        after.gates,
    )
    assert all(score.passed and score.failed and score.errors for score in during.scores)
    assert any(read_early[0].values()) or "shard" in options
    assert not any(read_early[-1].values())


def test_extra_asks_of_rows_that_were_read_early_count(project, serve, read_early):
    broken = set()
    app = serve(lambda call: time.sleep(0.005) or ("no" if call.prompt in broken else "yes"))
    cases = [{"id": f"c{n}", "input": f"q{n}"} for n in range(400)]
    suites = {"s": {"cases": cases, "expect": [{"contains": "yes"}]}}
    project.evalfile({"targets": {"a": model(app)}, "suites": suites, "baseline": "baseline.json"})
    assert project.run("baseline", "save", "--concurrency", 16).code == 0

    broken.add("q3")
    report = evalrun.check(project.folder, concurrency=16)
    assert read_early[0]["s", "a"] > 3
    assert {each.case for gate in report.gates for each in gate.regressions} == {"c3"}
    assert report.verdict == "fail"


def test_a_resumed_run_counts_no_error_that_it_replaces(project, serve):
    down = [True]

    def answer(call):
        if not down and call.prompt == late:
            time.sleep(0.5)
        return Reply("busy", 400) if down else call.prompt

    evalfile = questions(300, model(serve(answer)))
    late = evalfile["suites"]["s"]["cases"][5]["input"]
    project.evalfile(evalfile)
    assert counts(project.json("check")) == (0, 0, 300)
    down.clear()
    assert counts(project.json("check", "--resume", "latest", "--concurrency", 8)) == (300, 0, 0)
