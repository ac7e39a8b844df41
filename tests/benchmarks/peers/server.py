"""An echoing Chat Completions server, light enough not to be the limit.

`GET /tally` tells what it has seen since the last time.
"""

import asyncio
import re
import time

import msgspec

from tests.support.server import chat

_LENGTH = re.compile(rb"(?i)content-length: *(\d+)")


class Tally(msgspec.Struct):
    prompts: list[str] = []
    in_flight: int = 0
    most_in_flight: int = 0
    first_call: float = 0.0  # On the monotonic clock, which all processes share.


class Echo(asyncio.Protocol):
    tally = Tally()

    def __init__(self, delay):
        self.delay = delay
        self.received = b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.received += data
        head, whole, body = self.received.partition(b"\r\n\r\n")
        length = _LENGTH.search(head)
        if not whole or (length and len(body) < int(length[1])):
            return
        self.received = b""
        tally = Echo.tally
        if head.startswith(b"GET /tally"):
            Echo.tally = Tally()
            self.send(tally)
            return
        prompt = msgspec.json.decode(body)["messages"][-1]["content"]
        tally.prompts.append(prompt)
        tally.first_call = tally.first_call or time.monotonic()
        tally.in_flight += 1
        tally.most_in_flight = max(tally.most_in_flight, tally.in_flight)
        asyncio.get_running_loop().call_later(self.delay, self.answer, prompt, tally)

    def answer(self, prompt, tally):
        tally.in_flight -= 1
        self.send(chat(prompt).body)

    def send(self, reply):
        body = msgspec.json.encode(reply)
        head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
        self.transport.write(head % len(body) + body)


def serve(listener, delay):
    async def run():
        loop = asyncio.get_running_loop()
        server = await loop.create_server(lambda: Echo(delay), sock=listener, backlog=1024)
        await server.serve_forever()

    asyncio.run(run())
