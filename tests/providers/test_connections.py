import threading
import time

from tests.providers.asking import ask, target
from tests.providers.samples import STREAMED
from tests.support.server import Reply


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
