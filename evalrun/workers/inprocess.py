"""Callables that a program passes to the API, and plug-ins: they are part of this process.

They keep their closures and side effects. One that overruns is given up, but cannot be ended.
"""

import asyncio
import itertools
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import cache

from evalrun.core.errors import UserCodeError
from evalrun.workers import functions
from evalrun.workers.functions import Call
from evalrun.workers.protocol import Message, is_late, set_results
from evalrun.workers.python import Calls, Function

_numbers = itertools.count()
_calls = Calls(on_exit=lambda error: None, flush=lambda: None)


@cache
def function(reference: str) -> Function:
    if reference not in functions.callables:
        raise UserCodeError("this function belonged to another process; register the suite again")
    return Function(functions.callables[reference])


def start(call: Call, done: Callable[[Message], None]) -> int:
    called = function(call.reference)
    # Copies, so that a function which changes them cannot change what the checks see.
    offered = {
        name: deepcopy(value)
        for name, value in call.offered.items()
        if call.exact or called.names is None or name in called.names
    }
    number = next(_numbers)
    request = {"id": number, "values": call.values, "offered": offered, "exact": call.exact}
    _calls.start(called, {**request, "context": call.context, "unknown": call.unknown}, done)
    return number


async def run(call: Call) -> Message:
    loop = asyncio.get_running_loop()
    future: asyncio.Future[Message] = loop.create_future()

    def done(reply: Message) -> None:
        with suppress(RuntimeError):  # The loop has closed since.
            loop.call_soon_threadsafe(set_results, [(future, reply)])

    number = start(call, done)
    try:
        with suppress(TimeoutError):
            if not is_late(reply := await asyncio.wait_for(future, call.timeout), call.timeout):
                return reply
        return {"overdue": call.timeout}
    finally:
        if future.cancelled():
            _calls.cancel(number)
