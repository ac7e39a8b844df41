"""The floor: the same calls and check on bare sockets, with nothing validated or stored."""

import asyncio
import json
import os
from pathlib import Path

HEAD = b"POST /v1/chat/completions HTTP/1.1\r\nhost: x\r\ncontent-length: %d\r\n\r\n"


async def count_passes(cases):
    reader, writer = await asyncio.open_connection("127.0.0.1", int(os.environ["PORT"]))
    passed = 0
    for case in cases:
        messages = [{"role": "user", "content": case["question"]}]
        body = json.dumps({"model": "m", "messages": messages}).encode()
        writer.write(HEAD % len(body) + body)
        head = await reader.readuntil(b"\r\n\r\n")
        reply = json.loads(await reader.readexactly(int(head.split()[-1])))
        passed += case["wanted"] in reply["choices"][0]["message"]["content"]
    writer.close()
    return passed


async def main():
    cases = map(json.loads, Path("cases.jsonl").read_bytes().splitlines())
    slots = range(int(os.environ["IN_FLIGHT"]))
    counts = await asyncio.gather(*(count_passes(cases) for _ in slots))
    print(sum(counts))


asyncio.run(main())
