"""What targets promise, seen through the installed command and the real store."""

import threading
import time
from collections import Counter

from tests.support.server import Reply

KEY = "sk-made-up-0123456789"


def declare(project, server, cases, **settings):
    target = {"provider": "openai", "model": "m", "base_url": server.url, **settings}
    suite = {"cases": [{"input": f"q{n}"} for n in range(cases)], "expect": [{"contains": "q"}]}
    project.evalfile({"targets": {"m": target}, "suites": {"s": suite}})


def test_after_a_hard_kill_only_the_calls_in_flight_are_repeated(project, serve):
    released = threading.Event()

    def respond(call):
        if len(server.calls) > 10:
            released.wait(20)
        return call.prompt

    server = serve(respond)
    declare(project, server, 20, concurrency=1)
    process = project.start("check")
    while len(server.calls) < 11 and process.poll() is None:
        time.sleep(0.01)
    time.sleep(0.5)  # Answers are written in batches, milliseconds apart.
    process.kill()
    process.communicate()
    released.set()
    assert project.json("check", "--resume", "latest")["scores"][0]["passed"] == 20
    asked = Counter(call.prompt for call in server.calls)
    assert [prompt for prompt, times in asked.items() if times > 1] == ["q10"]


def test_offline_needs_no_key_and_a_miss_gives_no_verdict(project, serve):
    server = serve()
    declare(project, server, 3, api_key_env="MY_KEY")
    unset = project.run("check")
    assert (unset.code, "MY_KEY" in unset.err, server.calls) == (2, True, [])
    assert project.run("check", env={"MY_KEY": KEY}).code == 0
    assert project.run("check", "--offline").code == 0
    declare(project, server, 4, api_key_env="MY_KEY")
    assert project.run("check", "--offline").code == 3
    assert project.run("check", "--cache", env={"MY_KEY": KEY}).code == 0
    assert len(server.calls) == 4


def test_a_bad_key_ends_a_long_run_early_and_is_stored_nowhere(project, serve):
    server = serve(lambda call: Reply({"error": {"message": f"bad key {KEY}"}}, 401))
    declare(project, server, 500, api_key_env="MY_KEY")
    ran = project.run("check", env={"MY_KEY": KEY})
    assert ran.code == 3 and len(server.calls) <= 8
    assert ran.err.count("m is not called again") == 1
    stored = b"".join(
        p.read_bytes() for p in (project.folder / ".evalrun").rglob("*") if p.is_file()
    )
    assert b"bad key" in stored
    assert KEY not in ran.out + ran.err + stored.decode("latin-1")


def test_a_spent_budget_gives_no_verdict_and_the_run_can_be_resumed(project, serve):
    server = serve()
    declare(project, server, 20, price={"input": 500, "output": 1000})  # A cent a call.
    ran = project.run("check", "--budget", "0.05")
    assert (ran.code, len(server.calls)) == (3, 5)
    assert "budget" in ran.out + ran.err
    assert project.run("check", "--resume", "latest").code == 0
    assert len(server.calls) == 20
