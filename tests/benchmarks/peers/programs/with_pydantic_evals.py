"""The work in pydantic-evals. It prints no table of cases, which would only slow it."""

import json
import os
import sys
from pathlib import Path

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains

if "function" in sys.argv:
    import functions

    answer = getattr(functions, sys.argv[-1])
else:
    from openai import AsyncOpenAI, DefaultAioHttpClient

    client = AsyncOpenAI(http_client=DefaultAioHttpClient() if "aiohttp" in sys.argv else None)

    async def answer(question):
        messages = [{"role": "user", "content": question}]
        reply = await client.chat.completions.create(model="m", messages=messages)
        return reply.choices[0].message.content


cases = [
    Case(name=row["id"], inputs=row["question"], evaluators=(Contains(value=row["wanted"]),))
    for row in map(json.loads, Path("cases.jsonl").read_bytes().splitlines())
]
report = Dataset(name="echo", cases=cases).evaluate_sync(
    answer, max_concurrency=int(os.environ["IN_FLIGHT"]), progress=False
)
print(sum(case.assertions["Contains"].value for case in report.cases))
