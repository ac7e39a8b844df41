import asyncio
import re
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from evalrun.core.errors import TargetError
from evalrun.providers import handover, transport
from tests.providers.asking import ask, target
from tests.providers.samples import STREAMED
from tests.support.evalfiles import model, questions
from tests.support.project import finish
from tests.support.server import DROP, Reply


def test_a_connection_is_used_again_when_the_body_ends_after_the_last_event(serve):
    connections = set()

    def chunks():
        connections.add(threading.current_thread())
        yield from STREAMED["chat"]
        time.sleep(0.005)

    server = serve(lambda call: Reply(chunks=chunks()))
    ask(target(base_url=server.url, stream=True), times=20)
    assert len(connections) <= 5  # A busy machine may miss a few.


def test_a_body_that_never_ends_does_not_hold_up_its_answer(serve):
    answered = threading.Event()

    def chunks():
        yield from STREAMED["chat"]
        answered.wait()

    server = serve(lambda call: Reply(chunks=chunks()))
    assert ask(target(base_url=server.url, stream=True)).text
    answered.set()


@pytest.mark.parametrize(
    "body",
    [b"plain", "\ufeffé\r\n😀\0".encode(), b"\xff\xfe", b"\xed\xa0\x80", "é".encode() * 40_000],
    ids=["ascii", "utf-8", "binary", "surrogate", "long"],
)
def test_a_body_arrives_byte_for_byte_and_with_no_type_but_the_callers(serve, body):
    server = serve(lambda call: Reply(""))
    sender = transport.Transport(server.origin, {}, (), direct=True, streams=False)

    async def send():
        for headers in (None, {"content-type": "image/png"}):
            await (await sender.send("POST", server.url, body, headers)).read()
        await sender.aclose()

    asyncio.run(send())
    assert [call.body for call in server.calls] == [body, body]
    assert [call.headers.get("content-type") for call in server.calls] == [None, "image/png"]


@pytest.mark.parametrize(("at_once", "pauses"), [(8, False), (100, True)])
def test_only_many_calls_in_flight_pause_to_gather_their_replies(
    serve, monkeypatch, at_once, pauses
):
    slept, all_here = [], threading.Barrier(at_once)
    clock = SimpleNamespace(perf_counter=lambda: 1.0, sleep=slept.append)  # All come together.
    monkeypatch.setattr(handover, "time", clock)

    def respond(call):
        all_here.wait(30)
        return Reply(call.body)

    server = serve(lambda call: respond(call) if call.body else DROP)
    sender = transport.Transport(server.origin, {}, (), direct=True, streams=False)

    async def echo(body):
        return await (await sender.send("POST", server.url, body, None)).read()

    async def run(bodies):
        for _ in range(70):  # A call that failed is no longer in flight.
            with pytest.raises(TargetError):
                await echo(b"")
        replies = await asyncio.gather(*map(echo, bodies))
        await sender.aclose()
        return replies

    bodies = [b"%d" % number for number in range(at_once)]
    assert asyncio.run(run(bodies)) == bodies
    assert bool(slept) == pauses


def test_after_many_calls_reqwests_thread_keeps_its_state_and_the_loop_is_as_it_was(serve):
    of_thread, visits, all_here = threading.local(), [], threading.Barrier(100)

    class Loop(asyncio.SelectorEventLoop):
        def call_soon_threadsafe(self, *arguments, **keywords):
            of_thread.visits = getattr(of_thread, "visits", 0) + 1
            visits.append(of_thread.visits)
            return super().call_soon_threadsafe(*arguments, **keywords)

    server = serve(lambda call: Reply(b"%d" % all_here.wait(30)))
    sender = transport.Transport(server.origin, {}, (), direct=True, streams=False)

    async def call():
        return int(await (await sender.send("POST", server.url, b"?", None)).read())

    async def run():
        for _ in range(2):
            assert sorted(await asyncio.gather(*(call() for _ in range(100)))) == [*range(100)]
        await sender.aclose()
        return vars(asyncio.get_running_loop())

    with asyncio.Runner(loop_factory=Loop) as runner:
        assert "call_soon_threadsafe" not in runner.run(run())
    assert max(visits) > 50


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux stalls as that table grows")
def test_the_table_of_open_files_has_room_for_a_wide_run_before_its_first_call(project, serve):
    def respond(call):
        status = Path(f"/proc/{process.pid}/status").read_text()
        sizes.append(int(re.search(r"FDSize:\s+(\d+)", status)[1]))
        return "q"

    sizes = []
    project.evalfile(questions(1, model(serve(respond))))
    process = project.start("check")
    assert finish(process).code == 0
    assert sizes[0] >= 1024
