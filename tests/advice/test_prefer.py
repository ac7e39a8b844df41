"""`diff --prefer`."""

import json

import pytest

from tests.support.judging import judged_by, section


def likes_long(call):
    longer = len(section(call, "first")) > len(section(call, "second"))
    return json.dumps({"reason": "longer", "winner": "first" if longer else "second"})


@pytest.mark.parametrize(
    ("respond", "counts", "rate", "code"),
    [
        (likes_long, [7, 0, 1, 0], 0.5 / 8, 1),
        (lambda call: '{"reason": "it came first", "winner": "first"}', [0, 0, 8, 0], 0.5, 0),
        (lambda call: '{"winner": "both"}', [0, 0, 1, 7], 0.5, 3),
    ],
)
def test_prefer_needs_a_win_in_both_orders(project, serve, respond, counts, rate, code):
    server = serve(respond)
    project.write("c.json", [{"input": f"q{n}", "a": "x" * (n + 1), "b": "x"} for n in range(8)])
    targets = {side: {"provider": "recorded", "output": f"{{{{ {side} }}}}"} for side in "ab"}
    suite = {"cases": "c.json", "expect": [{"contains": "x"}]}
    project.evalfile(judged_by(server, targets=targets, suites={"s": suite}))
    project.run("run")
    command = ("diff", "latest@a", "latest@b", "--prefer", "Is thorough.", "--exit-code")
    ran = project.run(*command, "--format", "json")
    (pair,) = ran.json["prefer"]["pairs"]
    assert [pair[key] for key in ("wins_a", "wins_b", "ties", "errored")] == counts
    assert (pair["win_rate"], ran.code, ran.json["pairs"][0]["paired"]) == (rate, code, 8)
    assert len(server.calls) == (28 if code == 3 else 14)
    assert "B's win rate" in project.run(*command).out


def test_a_conversation_that_broke_off_neither_wins_nor_loses(project, serve):
    server = serve(likes_long)
    project.write("app.py", "def answer(prompt): return {'hi': 'x'}[prompt]")
    targets = {"a": "echo", "b": {"provider": "python", "function": "app.py:answer"}}
    case = {"turns": ["hi", "and now?"], "expect": [{"contains": "now"}]}
    project.evalfile(judged_by(server, targets=targets, suites={"s": {"cases": [case]}}))
    assert project.run("run").code == 3
    (pair,) = project.json("diff", "latest@a", "latest@b", "--prefer", "Long.")["prefer"]["pairs"]
    assert (pair["compared"], pair["errored"], server.calls) == (0, 1, [])


def test_the_judge_reads_every_turn_of_a_conversation(project, serve):
    server = serve(likes_long)
    project.write("app.py", "def answer(prompt): return {'hi': 'Go away.'}.get(prompt, prompt)")
    targets = {"a": "echo", "b": {"provider": "python", "function": "app.py:answer"}}
    case = {"turns": ["hi", "and now?"], "expect": [{"contains": "now"}]}
    project.evalfile(judged_by(server, targets=targets, suites={"s": {"cases": [case]}}))
    project.run("run")
    (pair,) = project.json("diff", "latest@a", "latest@b", "--prefer", "Long.")["prefer"]["pairs"]
    assert pair["wins_b"] == 1
    assert {section(call, "first") for call in server.calls} == {
        f"assistant: {reply}\nuser: and now?\nassistant: and now?" for reply in ("hi", "Go away.")
    }


def test_the_judge_reads_what_a_simulated_user_opened_with(project, serve):
    server = serve(likes_long)
    user = serve(lambda call: "[END]" if "so far" in call.prompt else "A refund?")
    project.write("app.py", "def answer(prompt): return 'No refund is possible.'")
    targets = {"a": "echo", "b": {"provider": "python", "function": "app.py:answer"}}
    suites = {"s": {"cases": [{"user": {"goal": "A refund"}, "expect": [{"contains": "refund"}]}]}}
    model = {"provider": "openai", "model": "u", "base_url": user.url}
    project.evalfile(judged_by(server, targets=targets, suites=suites, user_model=model))
    assert project.run("run").code == 0
    project.run("diff", "latest@a", "latest@b", "--prefer", "Long.")
    assert {section(call, "first") for call in server.calls} == {
        f"user: A refund?\nassistant: {reply}" for reply in ("A refund?", "No refund is possible.")
    }
