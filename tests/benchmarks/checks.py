"""CPU time of each deterministic check: on 1 KB answers, and its growth from 100 KB to 1 MB."""

import asyncio
import json
import time

from evalrun import checks
from tests.checks.support import spec, subject

SCHEMA = {"type": "array", "items": {"type": "object", "required": ["id"]}}
CHECKS = [
    {"exact": "Oslo"},
    {"contains": "Oslo"},
    {"contains_all": ["Oslo", "Lima", "Rome"]},
    {"ends_with": "Oslo"},
    {"length": 50, "unit": "words"},
    {"regex": r"\b\d+ weeks\b"},
    {"regex": r"\b\d+ weeks\b", "flavor": "javascript"},
    {"number": "1300"},
    {"number": "1300", "extract": {"regex": "(.+)"}},
    {"choice": "B"},
    {"refusal": True},
    {"json": True},
    {"json_schema": SCHEMA},
    {"json_subset": [{"id": 2}]},
    {"json_equals": [1]},
    {"contains_json": True},
    {"exact": "x", "extract": "code_block"},
    {"edit_distance": "Returns are accepted for 30 days."},
    {"f1": "Returns are accepted for 30 days."},
]
HOSTILE = ["9", "1,", "1 ", "-", " ", "\n", "[", '{"a":', '{"a":x', "```\n", "B ", "answer: ", "雪"]


def answers(size):
    """Two ordinary answers, then those that repeat one awkward piece."""
    yield "prose", ("You may return the shoes within 30 days, for $4.50. " * size)[:size]
    yield "records", json.dumps([{"id": 1, "name": "walking shoes"}] * (size // 36))
    yield from ((repr(piece), piece * (size // len(piece))) for piece in HOSTILE)


async def measure(written, text, rounds):
    specs, answer = [spec(written)], subject(text)
    started = time.process_time()
    for _ in range(rounds):
        graded = await checks.grade(specs, answer, {})
    return (time.process_time() - started) / rounds, graded.status


async def main():
    seconds, _ = await measure({"contains": "30 days"}, "within 30 days", 20_000)
    print(f"one check through grade: {seconds * 1e6:.1f} us")
    print(f"{'check':52}{'1 KB':>8}{'hostile':>9}{'1 MB':>9}  growth (10 is linear), worst answer")
    for written in CHECKS:
        await measure(written, "{}", 1)
        small = [(await measure(written, text, 10))[0] for _, text in answers(1000)]
        large = [(*await measure(written, text, 1), name) for name, text in answers(1_000_000)]
        seconds, status, name = max(large)
        tenth, _ = await measure(written, dict(answers(100_000))[name], 1)
        growth = "deadline" if status == "error" else f"{seconds / tenth:.0f}"
        print(
            f"{written!s:52.50}{max(small[:2]) * 1e3:6.2f}ms{max(small[2:]) * 1e3:7.2f}ms"
            f"{seconds * 1e3:7.0f}ms  {growth}, {name}",
            flush=True,
        )


if __name__ == "__main__":
    asyncio.run(main())
