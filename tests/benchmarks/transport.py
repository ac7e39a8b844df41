"""CPU per call with 256 in flight: the openai provider, against plain httpx clients."""

import asyncio
import json
import multiprocessing
import re
import socket
import time

from evalrun import providers
from evalrun.core.calls import Message, Request
from evalrun.core.plan import TargetSpec
from tests.support.server import chat

IN_FLIGHT, CALLS_EACH = 256, 20


def serve(listener):
    body = json.dumps(chat("hello").body).encode()
    reply = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)

    async def handle(reader, writer):
        try:
            while head := await reader.readuntil(b"\r\n\r\n"):
                await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
                await asyncio.sleep(0.05)
                writer.write(reply)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def run():
        await (await asyncio.start_server(handle, sock=listener, backlog=1024)).serve_forever()

    asyncio.run(run())


async def cpu_per_call(calls):
    async def repeat(call):
        for _ in range(CALLS_EACH):
            await call()

    await asyncio.gather(*(call() for call in calls))
    started = time.process_time()
    await asyncio.gather(*map(repeat, calls))
    return (time.process_time() - started) / (IN_FLIGHT * CALLS_EACH) * 1000


async def compare(url):
    provider = providers.create(TargetSpec(name="t", provider="openai", settings={"base_url": url}))
    request = Request(model="m", messages=(Message(role="user", content="hi"),))
    ours = await cpu_per_call([lambda: provider.ask(request)] * IN_FLIGHT)
    await provider.aclose()

    import httpx

    clients = [httpx.AsyncClient(verify=False, timeout=60) for _ in range(IN_FLIGHT)]
    plain = await cpu_per_call([lambda c=c: c.post(url, json={"model": "m"}) for c in clients])
    print(f"evalrun {ours:.3f} ms; an httpx client per slot {plain:.3f} ms ({plain / ours:.1f}x)")


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        multiprocessing.Process(target=serve, args=(listener,), daemon=True).start()
        asyncio.run(compare(f"http://127.0.0.1:{listener.getsockname()[1]}/v1"))
